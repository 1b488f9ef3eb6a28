"""What the last release offered must still be there. `scripts/public_api.py` made the snapshot."""

import functools
import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import deerflow_core

TESTS = Path(__file__).parent
RELEASED = json.loads((TESTS / "fixtures" / "released-api.json").read_text())
public_api = SimpleNamespace(**runpy.run_path(str(TESTS.parent / "scripts" / "public_api.py")))


def breaking_changes():
    return public_api.breaking_changes(RELEASED, public_api.snapshot(with_inherited=True))


def test_the_released_api_is_still_there():
    assert breaking_changes() == []


def test_the_check_notices_a_missing_method_and_a_missing_flag(monkeypatch):
    monkeypatch.delattr(deerflow_core.OutputStore, "prune")
    monkeypatch.setattr("deerflow_core._cli.classify.add_arguments", lambda parser: None)
    assert breaking_changes() == [
        "deerflow-core classify --json is gone",
        "deerflow-core classify <1> is gone",
        "deerflow_core.OutputStore.prune is gone",
    ]


def test_a_wrapped_constructor_is_unchanged(monkeypatch):
    original = deerflow_core.Harness.__init__
    wrapper = functools.wraps(original)(lambda *args, **kwargs: original(*args, **kwargs))
    monkeypatch.setattr(deerflow_core.Harness, "__init__", wrapper)
    assert breaking_changes() == []


@pytest.mark.parametrize(
    ("function", "problems"),
    [
        (lambda a, /, b, *, c=1: 0, []),
        (lambda renamed, /, b=0, d=0, *, e=0, c=1, **more: 0, []),
        (lambda a, b, c=1: 0, []),
        (lambda a, /, b: 0, ["c is gone"]),
        (lambda a, /, renamed, *, c=1: 0, ["b is gone"]),
        (lambda a, b, /, *, c=1: 0, ["b is gone"]),
        (lambda a, /, *, b, c=1: 0, ["b has moved"]),
        (lambda a, /, b, *, c=2: 0, ["the default of c is no longer 1"]),
        (lambda a, /, b, *, c: 0, ["the default of c is no longer 1"]),
        (lambda a, /, b, *, c=1, d: 0, ["d is new and required"]),
    ],
)
def test_changes_to_a_signature(function, problems):
    before = {"f": public_api.describe_function(lambda a, /, b, *, c=1: 0)}
    after = {"f": public_api.describe_function(function)}
    assert public_api.breaking_changes(before, after) == [f"f: {each}" for each in problems]


@pytest.mark.parametrize(
    ("name", "entry", "problem"),
    [
        ("deerflow_core.New", ["class"], None),
        ("deerflow_core.SubAgent[new]", ["key", "optional"], None),
        ("deerflow_core.SubAgent[name]", ["key", "optional"], None),
        ("deerflow_core.SubAgent[new]", ["key", "required"], "is new and required"),
        ("deerflow_core.SubAgent[tools]", ["key", "required"], "has lost optional"),
        ("deerflow_core.ReceiptLedger", ["class"], "has lost Sequence"),
        ("deerflow_core.Usage.calls", ["function"], "changed from attribute to function"),
        ("deerflow-core prune <2>", ["argument", "required"], "is new and required"),
    ],
)
def test_other_changes(name, entry, problem):
    found = public_api.breaking_changes(RELEASED, RELEASED | {name: entry})
    assert found == ([f"{name} {problem}"] if problem else [])
