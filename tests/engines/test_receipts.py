import copy
import hashlib
import json
import os
import pickle
import random
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from deerflow_core import ConfigError, LedgerError, ReceiptLedger
from deerflow_core._native import ReceiptSigner

KEY = b"not a secret"
FIXTURES = Path(__file__).parents[1] / "fixtures"


def sample(key):
    """Two calls by the lead, two by a sub-agent, the sub-agent's task, and one more."""
    close = ReceiptSigner(key).close

    def call(n, tool, **fields):
        fields = {"started_us": 1_767_225_600_000_000 + n, "duration_us": 1500, **fields}
        return close(tool, {"n": n}, "ok", id=f"r{n}abcdefgh", tool_call_id=f"c{n}", **fields)

    child = [
        call(2, "read_file", agent="调查\u2028员\x1b", task="t1", output_ref="0123456789abcdef"),
        call(3, "fetch", agent="scout", task="t1", status="error"),
    ]
    return [
        call(0, "search"),
        call(1, "bash", status="refused", verdicts=[("shell", "block:disk-wipe")]),
        *child,
        call(4, "task", children=child),
        call(5, "write_file"),
    ]


def chained(lines, key):
    return ReceiptLedger._from_state(lines, ReceiptSigner(key).links(None, lines), key)


def fault(ledger):
    with pytest.raises(LedgerError) as caught:
        ledger.verify()
    return caught.value


@pytest.fixture(params=[None, KEY], ids=["unsigned", "signed"])
def key(request):
    return request.param


@pytest.fixture
def path(tmp_path, key):
    chained(sample(key), key).export(tmp_path / "ledger.jsonl")
    return tmp_path / "ledger.jsonl"


@pytest.fixture(params=["state", "export"])
def edited(request, key, path):
    """Gives the sample ledger after an edit to its list of lines."""

    def build(edit):
        if request.param == "state":
            lines = sample(key)
            links = ReceiptSigner(key).links(None, lines)
            edit(lines)
            return ReceiptLedger._from_state(lines, links, key)
        header, *lines = path.read_text("utf-8").splitlines()
        edit(lines)
        copied = path.with_name("edited.jsonl")
        copied.write_text("\n".join([header, *lines]), "utf-8")
        return ReceiptLedger.load(copied, key)

    return build


def test_a_receipt_has_its_fields():
    ledger = chained(sample(None), None)
    receipt = ledger[1]
    assert (receipt.id, receipt.agent, receipt.task) == ("r1abcdefgh", "lead", None)
    assert (receipt.tool_name, receipt.tool_call_id, receipt.status) == ("bash", "c1", "refused")
    assert receipt.verdicts == (("shell", "block:disk-wipe"),)
    assert receipt.started_at == datetime(2026, 1, 1, microsecond=1, tzinfo=UTC)
    assert receipt.args_sha256 == hashlib.sha256(b'{"n":1}').hexdigest()
    assert (receipt.output_sha256, receipt.output_bytes) == (hashlib.sha256(b"ok").hexdigest(), 2)
    assert [r.children for r in ledger] == [0, 0, 0, 0, 2, 0]
    assert ledger[-1].link == ledger.head
    assert ledger[1:3] == [ledger[1], ledger[2]]
    with pytest.raises(IndexError):
        ledger[6]


def test_the_table_has_a_safe_row_for_each_line():
    rows = str(ReceiptLedger._from_state([*sample(None), "{"], [], None)).splitlines()
    assert len(rows) == 8
    assert re.match(r"1 +r1abcdefgh +2026-01-01 00:00:00 +lead +bash +refused +1\.5 +2 ", rows[2])
    assert rows[2].endswith("shell=block:disk-wipe")
    assert "\\x1b" in rows[3]
    assert rows[7].endswith("malformed")


@pytest.mark.parametrize("linked", range(7))
def test_a_tail_without_links_is_chained_as_it_would_be_later(key, linked):
    signer, lines = ReceiptSigner(key), sample(key)
    links = signer.links(None, lines[:linked])
    ledger = ReceiptLedger._from_state(lines, links, key)
    ledger.verify()
    links += signer.links(links[-1] if links else None, lines[linked:])
    assert [receipt.link for receipt in ledger] == links


@pytest.mark.parametrize("index", range(6))
def test_a_change_to_any_field_is_named(edited, index):
    def change(lines, name):
        receipt = json.loads(lines[index])
        value = receipt.get(name, "new")
        if isinstance(value, str):
            receipt[name] = ("1" if value.startswith("0") else "0") + value[1:]
        elif isinstance(value, int):
            receipt[name] += 1
        else:
            del receipt[name]
        lines[index] = json.dumps(receipt)

    for name in [*json.loads(sample(KEY)[index]), "output_ref", "extra"]:
        error = fault(edited(lambda lines, name=name: change(lines, name)))
        assert error.index == index
        assert name == "key_id" or "changed" in str(error)


@pytest.mark.parametrize("index", range(6))
def test_a_removal_is_named(edited, index):
    error = fault(edited(lambda lines: lines.pop(index)))
    assert error.index == index
    assert "removed" in str(error)


@pytest.mark.parametrize(("source", "target"), [(0, 1), (0, 5), (4, 1), (4, 5), (2, 3)])
def test_a_move_is_named(edited, source, target):
    error = fault(edited(lambda lines: lines.insert(target, lines.pop(source))))
    assert error.index == min(source, target)
    assert "out of order" in str(error)


@pytest.mark.parametrize(("source", "target"), [(0, 1), (0, 3), (5, 6), (1, 6)])
def test_a_repeated_receipt_is_named(edited, source, target):
    error = fault(edited(lambda lines: lines.insert(target, lines[source])))
    assert (error.index, error.receipt_id) == (target, f"r{source}abcdefgh")
    assert "inserted" in str(error)


def test_a_forged_receipt_is_named(edited):
    error = fault(edited(lambda lines: lines.insert(2, lines[0].replace("search", "deploy"))))
    assert error.index == 2
    assert "inserted" in str(error)


def test_a_repeated_key_cannot_hide_a_change(edited):
    def shadow(lines):
        lines[1] = lines[1][:-1] + ',"status":"success"}'

    assert fault(edited(shadow)).index == 1


def test_a_task_commits_to_its_children_before_they_are_chained(key):
    lines = sample(key)
    del lines[3]
    error = fault(ReceiptLedger._from_state(lines, [], key))
    assert error.receipt_id == "r4abcdefgh"
    assert "sub-agent" in str(error)


@pytest.mark.parametrize("junk", ["", "{", "[]", "[" * 100_000, "\ud800", None, 3, {"id": "r1"}])
def test_junk_in_state_is_named(key, junk):
    lines = sample(key)
    lines[1] = junk
    ledger = chained(lines, key)
    assert fault(ledger).index == 1
    assert ledger[2].tool_name == "read_file"
    with pytest.raises(LedgerError, match="receipt 1 is malformed"):
        ledger[1]
    links = ReceiptSigner(key).links(None, sample(key))
    links[1] = junk
    assert fault(ReceiptLedger._from_state(sample(key), links, key)).index == 1


@pytest.mark.parametrize("index", [0, 2047, 2048, 4999])
def test_a_fault_in_a_large_ledger_is_found(index):
    signer = ReceiptSigner(KEY)
    lines = [signer.close("search", {}, "ok") for _ in range(5000)]
    links = signer.links(None, lines)
    ReceiptLedger._from_state(lines, links, KEY).verify()
    del lines[index]
    assert fault(ReceiptLedger._from_state(lines, links, KEY)).index == index


@pytest.mark.parametrize(
    ("signed", "given", "message"),
    [(KEY, None, "no key was given"), (KEY, b"other", "wrong key"), (None, KEY, "not signed")],
)
def test_a_key_that_does_not_fit_is_named(tmp_path, signed, given, message):
    chained(sample(signed), signed).export(tmp_path / "ledger")
    for ledger in (
        ReceiptLedger.load(tmp_path / "ledger", given),
        ReceiptLedger._from_state(sample(signed), [], given),
    ):
        assert message in str(fault(ledger))
        assert len(list(ledger)) == 6


def test_a_bad_key_is_refused(path):
    with pytest.raises(TypeError, match="bytes, not str"):
        ReceiptLedger.load(path, "text")
    with pytest.raises(ConfigError, match="empty"):
        ReceiptLedger.load(path, b"")


def test_version_1_is_still_written_and_read(path, key):
    fixture = FIXTURES / f"receipts-v1-{'signed' if key else 'unsigned'}.jsonl"
    ReceiptLedger.load(fixture, key).verify()
    assert ReceiptLedger.load(fixture, key) == chained(sample(key), key)
    assert path.read_bytes().splitlines() == fixture.read_bytes().splitlines()
    state = json.loads((FIXTURES / "receipts-v1-state.json").read_bytes())
    ReceiptLedger._from_state(state["lines"], state["links"], KEY).verify()


def test_the_documented_verifier_agrees(path, key):
    page = (Path(__file__).parents[2] / "docs/reference/receipts.md").read_text("utf-8")
    scope = {}
    exec(re.search(r"```python\n(import hashlib.*?)```", page, re.S)[1], scope)
    scope["verify"](path, key)
    path.write_bytes(path.read_bytes().replace(b"refused", b"success"))
    with pytest.raises(AssertionError):
        scope["verify"](path, key)


def respaced(text):
    return "\n".join(json.dumps(json.loads(line), sort_keys=True) for line in text.splitlines())


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", " \n\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: respaced(text).encode(),
    ],
)
def test_an_export_saved_another_way_still_verifies(path, key, save):
    original = path.read_bytes()
    path.write_bytes(save(original.decode()))
    ReceiptLedger.load(path, key).export(path)
    assert path.read_bytes() == original


def test_an_export_cut_or_damaged_anywhere_fails(path, key):
    data, rng = path.read_bytes().rstrip(), random.Random(1)
    cuts = {*range(0, len(data), 7), *(match.end() for match in re.finditer(b"\n", data))}
    damaged = [data[:cut] for cut in cuts]
    for at in rng.sample(range(len(data)), 400):
        damaged.append(data[:at] + bytes([data[at] ^ 1 << rng.randrange(5)]) + data[at + 1 :])
    for variant in damaged:
        path.write_bytes(variant)
        with pytest.raises(LedgerError):
            ReceiptLedger.load(path, key).verify()


def test_a_new_header_cannot_hide_a_cut(path, key):
    header, *receipts = map(json.loads, path.read_bytes().splitlines())
    header.update(count=5, head=receipts[4]["link"])
    path.write_text("\n".join(map(json.dumps, [header, *receipts[:5]])))
    assert "header was changed" in str(fault(ReceiptLedger.load(path, key)))


def test_a_later_version_is_refused_by_name(path):
    path.write_bytes(path.read_bytes().replace(b'"version":1', b'"version":2'))
    with pytest.raises(LedgerError, match="version 2"):
        ReceiptLedger.load(path)


def test_an_altered_ledger_is_not_exported(edited, path):
    before = path.read_bytes()
    with pytest.raises(LedgerError, match="removed"):
        edited(list.pop).export(path)
    assert path.read_bytes() == before


def test_a_failed_write_leaves_the_earlier_export(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*ledger\.jsonl"):
        ReceiptLedger().export(path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]


def test_an_empty_ledger_round_trips(path, key):
    ReceiptLedger._from_state([], [], key).export(path)
    ledger = ReceiptLedger.load(path, key)
    ledger.verify()
    assert (list(ledger), str(ledger)) == ([], "no receipts")


class Audited(ReceiptLedger):
    pass


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_ledgers_can_be_subclassed_and_copied(path, key, clone):
    for ledger in (Audited.load(path, key), Audited._from_state(sample(key), [], key)):
        twin = clone(ledger)
        twin.verify()
        assert (type(twin), twin) == (Audited, ledger)


@pytest.mark.parametrize("theirs", [None, KEY, b"another key"])
def test_adopted_receipts_keep_their_ids_and_commitments(key, theirs):
    signer, lines = ReceiptSigner(key), sample(theirs)
    lines[3] = "junk"
    adopted = signer.adopt(lines, "helper", "t0")
    ledger = chained([*adopted, signer.close("task", {}, "", id="r9", children=adopted)], key)
    ledger.verify()
    assert [(r.id[:2], r.agent[:2], r.task, r.children) for r in ledger] == [
        ("r0", "he", "t0", 0),
        ("r1", "he", "t0", 0),
        ("r2", "调查", "t1", 0),
        ("r4", "he", "t0", 1),
        ("r5", "he", "t0", 0),
        ("r9", "le", None, 5),
    ]


def test_a_receipt_known_to_be_changed_is_not_adopted(key):
    changed = sample(key)[1].replace("refused", "success")
    assert ReceiptSigner(KEY).adopt([changed], "helper", "t0") == []


def test_ids_are_short_and_distinct():
    ids = {json.loads(ReceiptSigner().close("t", {}, ""))["id"] for _ in range(1000)}
    assert len(ids) == 1000
    assert all(re.fullmatch(r"r\d[0-9a-z]{8}", id) for id in ids)
