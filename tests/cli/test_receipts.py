from pathlib import Path

import pytest

from deerflow_core import OutputStore, ReceiptLedger
from deerflow_core._cli import main
from deerflow_core._native import ReceiptSigner

OUTPUT = "line é\r\n\ud800" * 100


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DEERFLOW_RECEIPT_KEY", raising=False)


def export(key=None, stored=OUTPUT):
    close, ref = ReceiptSigner(key).close, OutputStore("outputs").put(stored)
    lines = [close("search", {}, "ok"), close("fetch", {}, OUTPUT, id="r1", output_ref=ref)]
    ledger = ReceiptLedger._from_state(lines, [], key)
    ledger.export("run.jsonl")
    return ledger


@pytest.fixture
def cli(capsys):
    def call(action, *options):
        return main(["receipts", action, "run.jsonl", *options]), *capsys.readouterr()

    return call


def test_a_sound_ledger_is_shown_and_verified(cli):
    ledger = export()
    assert cli("show") == (0, f"{ledger}\n", "")
    assert cli("verify") == (0, f"ok: 2 receipts, unsigned, head {ledger.head}\n", "")
    assert cli("verify", "--head", ledger.head)[0] == 0
    assert cli("verify", "--head", ledger[0].link)[0] == 1


def test_an_altered_ledger_fails_and_is_shown_with_a_warning(cli):
    export()
    Path("run.jsonl").write_text(Path("run.jsonl").read_text().replace("fetch", "deploy"))
    complaint = "deerflow-core: not verified: receipt 1 (r1) was changed\n"
    assert cli("verify") == (1, "", complaint)
    status, out, err = cli("show")
    assert (status, "deploy" in out, err) == (0, True, complaint)


def test_the_key_comes_from_the_environment(cli, monkeypatch):
    export(b"sesame")
    status, _, err = cli("verify")
    assert (status, "DEERFLOW_RECEIPT_KEY" in err) == (1, True)
    for key, status in [("sesame", 0), ("barley", 1)]:
        monkeypatch.setenv("DEERFLOW_RECEIPT_KEY", key)
        assert cli("verify")[0] == status


@pytest.mark.parametrize(
    ("key", "saved", "status"),
    [
        (b"sesame", b"sesame", 0),
        (b"sesame", b"sesame\n", 0),
        (b"sesame", b"\xef\xbb\xbfsesame\r\n", 0),
        (b"\xff\x00\n", b"\xff\x00\n", 0),
        (b"sesame", b"barley\n", 1),
        (None, b"", 2),
        (None, b"\n", 2),
    ],
)
def test_the_key_comes_from_a_file(cli, key, saved, status):
    export(key)
    Path("key").write_bytes(saved)
    assert cli("verify", "--key-file", "key")[0] == status


def test_stored_outputs_are_checked(cli):
    export()
    assert "1 stored output," in cli("verify", "--outputs", "outputs")[1]
    (file,) = Path("outputs").rglob("*.txt")
    for spoil in (lambda: file.write_text("other"), file.unlink):
        spoil()
        status, out, err = cli("verify", "--outputs", "outputs")
        assert (status, out, "receipt 1 (r1)" in err) == (1, "", True)


def test_a_sound_output_that_is_not_the_receipts_fails(cli):
    export(stored="another output")
    status, _, err = cli("verify", "--outputs", "outputs")
    assert (status, "does not match" in err) == (1, True)


def test_misuse_exits_with_2(cli):
    assert cli("verify")[0] == 2
    export()
    assert cli("verify", "--outputs", "nowhere")[0] == 2
    for content in (b"", b"\xff\x00", b'{"a": 1}\n'):
        Path("run.jsonl").write_bytes(content)
        status, _, err = cli("verify")
        assert (status, "not a receipt ledger" in err) == (2, True)
