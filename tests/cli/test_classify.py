import io
import json

import pytest

from deerflow_core._cli import main


@pytest.mark.parametrize(
    ("command", "verdict", "status"), [("ls", "pass", 0), ("", "block", 1), ("halt", "warn", 3)]
)
def test_the_status_gives_the_verdict(command, verdict, status, capsys):
    assert main(["classify", command]) == status
    assert capsys.readouterr().out.splitlines()[0] == verdict


def test_the_span_is_underlined_past_wide_and_control_characters(capsys):
    main(["classify", "ls\necho 中\x1b; rm -rf ~; ls"])
    assert capsys.readouterr().out.splitlines()[3:5] == [
        "  2 | echo 中\\x1b; rm -rf ~; ls",
        "                   ^^^^^^^^",
    ]


def test_a_long_line_is_shortened(capsys):
    main(["classify", "a; " * 999 + "rm -rf ~ " + "b " * 999])
    assert max(map(len, capsys.readouterr().out.splitlines())) < 150


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_json_from_standard_input(encoding, monkeypatch, capsys):
    script = "rm -rf ~\r\necho é\r\n".encode(encoding)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(script)))
    assert main(["classify", "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    [finding] = result["findings"]
    assert (result["version"], result["verdict"]) == (1, "block")
    assert (finding["rule"], finding["start"], finding["end"]) == ("destroy-critical-path", 0, 8)


@pytest.mark.parametrize("arguments", [[], ["-"]])
def test_a_closed_standard_input_is_misuse(arguments, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", None)
    assert main(["classify", *arguments]) == 2
    assert "standard input" in capsys.readouterr().err


def test_an_unquoted_command_is_misuse():
    with pytest.raises(SystemExit) as stop:
        main(["classify", "ls", "x"])
    assert stop.value.code == 2


def test_the_effects_are_shown_as_text_and_as_json(capsys):
    command = "cat a > $'b\\e'; rm -rf *; curl example.com"
    assert main(["classify", "--workspace", "/srv/app", command]) == 3
    lines = capsys.readouterr().out.splitlines()
    assert "(warn, destructive)" in lines[2]
    assert lines[-5:] == [
        "read-only: no",
        "reads: /srv/app/a",
        "writes: /srv/app/b\\x1b",
        "deletes: /srv/app/*",
        "hosts: example.com",
    ]
    main(["classify", "--json", "cat a"])
    result = json.loads(capsys.readouterr().out)
    assert (result["read_only"], result["reads"], result["hosts"]) == (True, ["a"], [])


def test_a_rule_file_can_be_tried(tmp_path, capsys):
    rule = 'reason = "r"\nhint = "h"\nmatch = ["shop wipe"]\nexamples = ["shop wipe"]'
    (tmp_path / "shop.toml").write_text(f"[rules.shop-wipe]\n{rule}")
    assert main(["classify", "--rule-file", str(tmp_path / "shop.toml"), "shop wipe"]) == 3
    assert main(["classify", "--rule-file", str(tmp_path / "none.toml"), "ls"]) == 2
    assert "none.toml" in capsys.readouterr().err
