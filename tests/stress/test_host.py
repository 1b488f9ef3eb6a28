"""Until it is used, the package costs its host nothing. Once used, it can still be copied."""

import copy
import os
import pickle
import subprocess
import sys
import textwrap
import threading

import pytest
from langchain.agents import create_agent

import deerflow_core
from deerflow_core import Harness, ReceiptMiddleware, RunJournal, RunReport, ToolOutputMiddleware
from deerflow_core.testing import ScriptedModel, tool_call
from stress.engines import Engines, repeat
from stress.rig import isolated
from stress.world import KEY, export_of
from support import returning

CLONES = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
clones = pytest.mark.parametrize("clone", CLONES, ids=["deepcopy", "pickle"])


def test_the_package_and_its_engines_import_no_langchain(tmp_path):
    code = """
        import os, sys
        import deerflow_core as core
        assert [name for name in sys.modules if "deerflow" in name] == ["deerflow_core"]
        core.ShellClassifier().classify("ls")
        core.Redactor().redact("ana@northwind.com")
        core.TokenCounter().count_messages([{"role": "user", "content": "hello"}])
        store = core.OutputStore(sys.argv[1])
        core.synopsis(store.get(store.put("a,b\\n1,2\\n")))
        core.ReceiptLedger, core.RunJournal(sys.argv[1] + "/runs.db")
        print([name for name in sys.modules if name.startswith(("langc", "langg", "pydantic"))])
        print(len(os.listdir("/proc/self/task")))
    """
    command = [sys.executable, "-c", textwrap.dedent(code), tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n1\n", "")


def idle(folder):
    def held():
        return [len(os.listdir(f"/proc/self/{what}")) for what in ("task", "fd")]

    before = held()
    for name in deerflow_core.__all__:
        getattr(deerflow_core, name)
    model = ScriptedModel([])
    harness = Harness(
        model=model,
        journal=RunJournal(f"{folder}/runs.db"),
        tool_output=ToolOutputMiddleware(directory=f"{folder}/outputs"),
    )
    agent = create_agent(model, [returning("text")], middleware=[harness])
    return before, held(), os.listdir(folder), list(agent.nodes)


def test_an_idle_harness_starts_no_thread_and_opens_no_file(tmp_path):
    before, after, files, nodes = isolated(idle, tmp_path)
    assert (before[0], after, files) == (1, before, [])
    assert nodes == ["__start__", "model", "tools"]


@clones
def test_engines_are_copied_while_other_threads_use_them(clone, tmp_path):
    engines, stop = Engines(tmp_path), threading.Event()
    expected = engines.results()
    busy = repeat(engines.results, stop)
    try:
        twin = clone(clone(engines))
    finally:
        stop.set()
        busy.join()
    assert twin.results() == expected


def reply(request):
    if len(request.messages) > 2:
        return "done"
    if "task" in request.tool_names:
        return tool_call("task", description="Ask ana@northwind.com", subagent_type="worker")
    return tool_call("fetch")


@clones
def test_a_harness_that_has_served_is_copied_with_its_options(clone, run, tmp_path):
    def serve(harness):
        agent = create_agent(ScriptedModel(reply), [returning(export_of)], middleware=[harness])
        report = RunReport.from_state(run(agent), key=KEY)
        report.receipts.verify()
        return report

    with RunJournal(tmp_path / "runs.db") as journal:
        harness = Harness(
            model=ScriptedModel(reply),
            subagents=[{"name": "worker", "description": "Works"}],
            receipts=ReceiptMiddleware(key=KEY),
            journal=journal,
            timings=True,
        )
        first = serve(harness)
        harness.subagents.model.requests.clear()  # They hold the tool, which does not pickle.
        second = serve(clone(harness))
        assert len(journal.runs()) == 2
    assert first.guards == second.guards
    assert [receipt.tool_name for receipt in second.receipts] == ["fetch", "task"]
    assert clone(second).to_dict() == second.to_dict()
