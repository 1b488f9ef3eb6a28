import io
import sys
from pathlib import Path

import pytest

from deerflow_core import TokenCounter
from deerflow_core._cli import main

TEXT = "Grüße aus Köln,\r\nschöne Stadt"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_files_are_listed_with_a_total(capsys):
    Path("a").write_text("one " * 11 + "two")
    Path("b").write_text("")
    assert main(["tokens", "a", "b"]) == 0
    assert capsys.readouterr().out == "12 a\n 0 b\n12 total\n"


def test_standard_input_gives_a_bare_number(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("今天天气很好".encode())))
    assert main(["tokens", "--encoding", "cl100k_base"]) == 0
    assert capsys.readouterr().out == f"{TokenCounter('cl100k_base').count('今天天气很好')}\n"


@pytest.mark.parametrize("charset", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_the_count_does_not_depend_on_how_the_file_was_saved(capsys, charset):
    Path("a").write_bytes(TEXT.encode(charset))
    assert main(["tokens", "a"]) == 0
    out, err = capsys.readouterr()
    assert out == f"{TokenCounter().count(TEXT)} a\n"
    assert ("--charset" in err) == (charset == "cp1252")


def test_a_charset_can_be_named(capsys):
    Path("a").write_bytes("今天天气很好".encode("gbk"))
    assert main(["tokens", "--charset", "gbk", "a"]) == 0
    assert capsys.readouterr() == (f"{TokenCounter().count('今天天气很好')} a\n", "")


def test_an_unreadable_file_does_not_stop_the_rest(capsys):
    Path("a").write_text("one")
    assert main(["tokens", "missing\x1b[2J", ".", "a"]) == 2
    out, err = capsys.readouterr()
    assert out == "1 a\n1 total\n"
    assert "missing\\x1b[2J: No such file" in err
    assert len(err.splitlines()) == 2
