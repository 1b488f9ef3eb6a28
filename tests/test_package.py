import ast
import subprocess
import sys
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path

import pytest

import deerflow_core

# Each of these is a promise. Add a name on purpose, and never take one away.
PUBLIC = {
    "deerflow_core": """
        Classification CompiledSubAgent ConfigError ContextMiddleware DeerflowCoreError Dispatcher
        Finding Guard GuardDecision GuardedCall Harness
        InputLimitError InternalError JournalError JournalRun JournalTask LedgerError
        LoopGuardMiddleware OutputError OutputNotFoundError OutputPage OutputStore PIIBlockedError
        PIIRedactionMiddleware PermissionsMiddleware
        Receipt ReceiptLedger ReceiptMiddleware Redactor RunJournal
        RunReport ShellClassifier ShellGuardMiddleware ShellRule Span StateError SubAgent
        SubAgentConfig SubAgentMiddleware SubAgentRegistry Synopsis TaskReport TokenBudgetError
        TokenBudgetMiddleware TokenCounter ToolOutputMiddleware Usage
        arestore_thread restore_stream restore_thread synopsis
    """,
    "deerflow_core.compat": """
        DeerFlowHarness PIIDetectionError PIIMatch PIIMiddleware PresidioDetector RedactionRule
    """,
    "deerflow_core.testing": """
        RecordedRequest ScriptedModel assert_blocked assert_called assert_never_saw
        assert_not_called tool_call
    """,
}
PACKAGE = Path(deerflow_core.__file__).parent


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names(name):
    module = import_module(name)
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    assert all(hasattr(module, public) for public in module.__all__)


def test_every_other_module_is_private():
    modules = {path.stem for path in PACKAGE.iterdir() if path.is_dir() or path.suffix == ".py"}
    assert {name for name in modules if not name.startswith("_")} == {"compat", "testing"}
    assert list((PACKAGE / "testing").glob("[!_]*.py")) == []


def test_records_take_keywords_only_so_that_they_can_gain_fields():
    modules = (deerflow_core, import_module("deerflow_core.testing"))
    public = [getattr(module, name) for module in modules for name in module.__all__]
    positional = [one.__name__ for one in public if is_dataclass(one) and one.__match_args__]
    assert positional == ["SubAgentConfig"]  # As DeerFlow's is written.


def test_the_stub_exports_the_same_objects():
    stub = ast.parse((PACKAGE / "__init__.pyi").read_text())
    exported = {
        alias.asname: getattr(import_module(node.module), alias.name)
        for node in stub.body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    assert exported == {name: getattr(deerflow_core, name) for name in deerflow_core.__all__}


ENGINES = """
import sys
import deerflow_core as core

folder, ledger = sys.argv[1:]
assert core.ShellClassifier().classify("ls").verdict == "pass"
assert "@" not in core.Redactor().redact("maria.silva@gmail.com")
assert core.TokenCounter().count_messages([{"role": "user", "content": "hello"}]) > 0
assert core.synopsis('{"a": 1}').kind == "json"
store = core.OutputStore(folder)
assert store.get(store.put("text")) == "text"
core.ReceiptLedger.load(ledger).verify()
print([name for name in sys.modules if name.startswith(("lang", "pydantic"))])
"""


def test_the_engines_import_no_langchain_and_raise_no_warning(tmp_path):
    ledger = Path(__file__).parent / "fixtures" / "receipts-v1-unsigned.jsonl"
    command = [sys.executable, "-W", "error", "-c", ENGINES, tmp_path, ledger]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")
