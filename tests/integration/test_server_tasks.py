"""Specs with a `graph_id`, against `langgraph dev`."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from deepagents import create_deep_agent

from deerflow_core import RunReport
from deerflow_core.testing import tool_call
from server_cases import *  # noqa: F403
from server_cases import Desk, shown
from services import dev_server, environment
from teams import THREAD, saving

TESTS = Path(__file__).parents[1]
GRAPHS = ["plain", "guarded", "lead", "patient_lead"]
APP = f"""
import sys
sys.path.append({str(TESTS)!r})
from server_graphs import {", ".join(GRAPHS)}
"""
# One turn of a lead, in a process of its own.
TURN = f"""
import sys
sys.path.append({str(TESTS)!r})
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver
from background import leading, start
from deerflow_core import Harness, RunReport

url, brief = sys.argv[1:]
spec = dict(name="worker", description="Works", graph_id="guarded", url=url)
with SqliteSaver.from_conn_string("threads.db") as saver:
    model, harness = leading(start(brief), "Done."), Harness(subagents=[spec])
    agent = create_agent(model, middleware=[harness], checkpointer=saver)
    state = agent.invoke(dict(messages="go"), dict(configurable=dict(thread_id="1")))
print(RunReport.from_state(state).total_tokens, state["messages"][2].text.split()[-1])
"""

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("server")
    (home / "app.py").write_text(APP)
    graphs = {name: f"./app.py:{name}" for name in GRAPHS}
    (home / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    with dev_server(home) as url:
        yield SimpleNamespace(url=url)


@pytest.fixture
def outsider(server, tmp_path):
    """A desk that runs no lead in this process."""
    desk = Desk(server, None, tmp_path)
    with desk.sdk:
        yield desk


def test_another_process_collects_the_task(outsider, tmp_path):
    def turn():
        command = [sys.executable, "-c", TURN, outsider.url, f"hold {outsider.gate}"]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment(tmp_path), capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        tokens, outsider.id = done.stdout.split()
        return int(tokens)

    assert turn() == 220
    outsider.settle()
    assert [turn(), turn()] == [110 + 330, 110]


def test_a_lead_on_the_server_and_a_copy_of_its_thread_each_collect_once(outsider):
    def say(thread, text):
        return sdk.runs.wait(thread, "lead", input={"messages": [("user", text)]})

    sdk = outsider.sdk
    thread = sdk.threads.create()["thread_id"]
    say(thread, f"hold {outsider.gate}")
    (remote,) = sdk.threads.search(metadata={"parent_thread_id": thread})
    outsider.id, copy = remote["thread_id"], sdk.threads.copy(thread)["thread_id"]
    outsider.settle()
    for one in (thread, copy):
        told, after = say(one, "Well?"), say(one, "And?")
        assert shown(told["messages"][-2]["content"])["result"] == "FOUND"
        reports = [RunReport.from_state(state) for state in (told, after)]
        assert [report.total_tokens for report in reports] == [440, 110]
        reports[1].receipts.verify()


def test_a_stateless_run_on_the_server_waits_for_its_task(outsider):
    state = outsider.sdk.runs.wait(None, "lead", input={"messages": [("user", "work")]})
    assert [one.status for one in RunReport.from_state(state).tasks] == ["completed"]


def test_a_lead_on_the_server_hands_on_its_context_and_can_block(outsider):
    given = {"messages": [("user", "who")]}
    state = outsider.sdk.runs.wait(None, "patient_lead", input=given, context={"user": "ada"})
    assert '"result": "ada"' in "".join(one["content"] for one in state["messages"])
    assert [one.total_tokens for one in RunReport.from_state(state).tasks] == [220, 220]


def test_our_replies_have_deep_agents_shapes(desk):
    def later(turn):
        return lambda: desk.settle() or turn()

    def script():
        desk.id = None
        desk.gate.unlink(missing_ok=True)
        desk.gate.with_suffix(".entered").unlink(missing_ok=True)
        check, listing = desk.on_task("check"), tool_call("list_async_tasks")
        agent = desk.agent(
            tool_call("list_async_tasks", status_filter="all"),
            tool_call("check_async_task", task_id="none"),
            desk.held(),
            desk.at_gate(check),
            listing,
            desk.on_task("cancel"),
            desk.on_task("update", message="say FOUND"),
            later(check),
            desk.on_task("update", message="ask"),
            later(check),
            *["Done."] * 2,  # Deep Agents may tell of an outcome again.
        )
        results = (one for one in desk.run(agent, "go", THREAD)["messages"] if one.type == "tool")
        return [
            one.text.replace(desk.id, "ID") for one in results if "wait" not in (one.name or "")
        ]

    ours = script()
    desk.build = lambda spec, lead: create_deep_agent(lead, subagents=[spec], **saving())
    theirs = script()
    for one, other in zip(ours, theirs, strict=True):
        if other.startswith("{"):
            one, other = json.loads(one), json.loads(other)
            assert one.keys() >= other.keys()
            for key in other.keys() - {"note", "interrupts"}:
                assert one[key] == other[key]
            assert [*map(set, one.get("interrupts", ()))] == [
                *map(set, other.get("interrupts", ()))
            ]
        else:
            assert one == other
