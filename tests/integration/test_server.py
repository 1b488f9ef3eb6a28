"""The example app under `langgraph dev`: through the SDK, and as a `RemoteGraph` sub-agent."""

import asyncio
import json
import re
import shutil
import sys
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from langgraph_sdk import get_client, get_sync_client

from deerflow_core import (
    CompiledSubAgent,
    Harness,
    RunReport,
    SubAgentMiddleware,
    TokenBudgetMiddleware,
)
from deerflow_core.testing import ScriptedModel, tool_call
from fake_openai import Completions
from fake_provider import HANG, Reply, call
from services import PATIENCE, dev_server, eventually, process

EMAIL = "maria.keller@fastmail.com"
THREAD = {"configurable": {"thread_id": "1"}}
GO = {"messages": [{"role": "user", "content": f"Order 7 of {EMAIL} is late."}]}
APPROVE = {"decisions": [{"type": "approve"}]}
# A graph that blocks, to show that the server would notice if ours did.
BLOCKER = """
import time
from langgraph.graph import MessagesState, StateGraph

async def block(state):
    time.sleep(0.01)

graph = StateGraph(MessagesState).add_node(block).set_entry_point("block").compile()
"""
# An agent that archives, and that has no cache to hide a fault of the archive.
ARCHIVER = """
import sys
sys.path.append({tests!r})
from long_threads import Desk

graph = Desk().agent(None, summarised=True, cache_bytes=0)
"""
# A lead for a process of its own.
LEAD = """
import sys
from langchain.agents import create_agent
from langgraph.pregel.remote import RemoteGraph
from deerflow_core import CompiledSubAgent, Harness
from deerflow_core.testing import ScriptedModel, tool_call

remote = RemoteGraph("mailer", url=sys.argv[1])
harness = Harness(subagents=[CompiledSubAgent(name="m", description="Writes.", runnable=remote)])
model = ScriptedModel([tool_call("task", subagent_type="m", description="Write.")], usage=(1, 1))
create_agent(model, middleware=[harness]).invoke({"messages": [("user", "go")]})
"""

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("server")
    shutil.copytree(Path(__file__).parents[2] / "examples/server", home, dirs_exist_ok=True)
    (home / "blocker.py").write_text(BLOCKER)
    config = json.loads((home / "langgraph.json").read_text())
    config["graphs"]["blocker"] = "./blocker.py:graph"
    (home / "archiver.py").write_text(ARCHIVER.format(tests=str(Path(__file__).parents[1])))
    config["graphs"]["archiver"] = "./archiver.py:graph"
    (home / "langgraph.json").write_text(json.dumps(config))
    with (
        closing(Completions()) as provider,
        dev_server(home, OPENAI_BASE_URL=f"{provider.url}/v1", OPENAI_API_KEY="none") as url,
    ):
        yield SimpleNamespace(url=url, provider=provider, home=home)


@pytest.fixture
def sdk(server):
    with get_sync_client(url=server.url, api_key=None, timeout=PATIENCE) as client:
        yield client


@pytest.fixture
def provider(server):
    provider = server.provider
    provider.script, provider.requests, provider.rejections, provider.billed = [], [], [], 0
    yield provider
    assert provider.rejections == []
    assert not any(EMAIL in request.text for request in provider.requests)


def task(name):
    return call("task", subagent_type=name, description="See to order 7.")


def letter():
    return call("send_letter", order=7, text="Sorry.")


def hanging():
    """A turn that never ends, and the event of its start."""
    asked = threading.Event()
    return (lambda request: asked.set() or HANG), asked


def last_mailer_run(sdk):
    (thread,) = sdk.threads.search(metadata={"graph_id": "mailer"}, limit=1, sort_by="created_at")
    return max(sdk.runs.list(thread["thread_id"]), key=lambda run: run["created_at"])


def assert_stopped(sdk):
    eventually(lambda: last_mailer_run(sdk)["status"] == "interrupted", "the remote run to stop")


def test_the_server_detects_blocking_calls(sdk):
    with pytest.raises(Exception, match="BlockingError"):
        sdk.runs.wait(None, "blocker", input=GO)


def test_events_a_stored_output_and_the_report(server, sdk, provider):
    def read(request):
        return call("read_output", ref=re.search(r"stored as (\w+)", request.last)[1])

    def answer(request):
        return f"Mail to {request.placeholder} bounced."

    provider.script += [task("analyst"), call("read_log", order=7), read, answer, answer]
    thread = sdk.threads.create()["thread_id"]
    modes = ["custom", "messages-tuple", "updates", "values"]
    parts = list(sdk.runs.stream(thread, "lead", input=GO, stream_mode=modes))
    assert [part.data for part in parts if part.event == "error"] == []
    events = [part.data["type"] for part in parts if part.event == "custom"]
    assert events == ["task_started", *["task_running"] * 5, "task_completed"]
    chunks = [part.data[0] for part in parts if part.event == "messages"]
    streamed = "".join(one["content"] for one in chunks if one["type"] == "AIMessageChunk")
    assert streamed == f"Mail to {EMAIL} bounced."
    assert "attempt 100:" in provider.requests[3].last

    state = sdk.threads.get_state(thread)["values"]
    assert state["messages"][-1]["content"] == f"Mail to {EMAIL} bounced."
    report = RunReport.from_state(state)
    assert report.total_tokens == provider.billed
    assert [r.tool_name for r in report.receipts] == ["read_log", "read_output", "task"]
    report.receipts.verify()
    assert not list(server.home.rglob("out_*"))  # It went to the server's store.


def test_a_copy_of_an_archived_thread_goes_on(sdk):
    def say(thread, text):
        return sdk.runs.wait(thread, "archiver", input={"messages": [("user", text)]})

    thread = sdk.threads.create()["thread_id"]
    say(thread, "go")
    (hidden, *_) = sdk.threads.get_state(thread)["values"]["deerflow_private"]["values"]
    for _ in range(5):
        say(thread, "go")
    copy = sdk.threads.copy(thread)["thread_id"]
    sdk.threads.delete(thread)
    result = say(copy, f"mail {hidden}")
    assert result["messages"][-3]["tool_calls"][0]["args"]["to"].endswith("@corp.org")
    report = RunReport.from_state(result, archived=False)
    report.receipts.verify()
    assert (len(report.receipts), report.to_dict()["ledger"]["count"]) == (1, 19)
    assert all(state["values"] for state in sdk.threads.get_history(copy, limit=20))


def test_clients_can_read_the_graph_and_its_schemas(sdk):
    (assistant,) = sdk.assistants.search(graph_id="lead")
    schemas = sdk.assistants.get_schemas(assistant["assistant_id"])
    assert list(schemas["input_schema"]["properties"]) == ["messages"]
    assert "deerflow_run" in schemas["output_schema"]["properties"]
    assert "messages" in schemas["state_schema"]["properties"]
    assert "tools" in [
        n["id"] for n in sdk.assistants.get_graph(assistant["assistant_id"])["nodes"]
    ]


@pytest.mark.parametrize(
    ("name", "asking", "done"),
    [("analyst", call("refund", order=7), "refunded"), ("mailer", letter(), "in the post")],
)
def test_a_child_is_interrupted_and_resumed(sdk, provider, name, asking, done):
    provider.script += [task(name), asking, "Seen to.", "Done."]
    thread = sdk.threads.create()["thread_id"]
    (asked,) = sdk.runs.wait(thread, "lead", input=GO)["__interrupt__"]
    assert asked["value"]["subagent"]["name"] == name
    assert asked["value"]["action_requests"][0]["name"] == asking.calls[0][0]
    state = sdk.runs.wait(thread, "lead", command={"resume": {asked["id"]: APPROVE}})
    assert done in provider.requests[2].last
    report = RunReport.from_state(state)
    assert (report.total_tokens, report.usage.calls) == (provider.billed, 4)
    assert [r.tool_name for r in report.receipts] == [asking.calls[0][0], "task"]


@pytest.mark.parametrize("name", ["analyst", "mailer"])
def test_a_cancelled_run_is_taken_up_where_its_child_stopped(sdk, provider, name):
    hang, asked = hanging()
    provider.script += [task(name), call("read_log", order=7), hang, "Seen to.", "Done."]
    thread = sdk.threads.create()["thread_id"]
    run = sdk.runs.create(thread, "lead", input=GO, durability="sync")["run_id"]
    assert asked.wait(PATIENCE)
    sdk.runs.cancel(thread, run, wait=True)
    assert sdk.runs.get(thread, run)["status"] == "interrupted"
    if name == "mailer":
        assert_stopped(sdk)
    report = RunReport.from_state(sdk.runs.wait(thread, "lead", input=None))
    assert provider.requests[3].prompt == provider.requests[2].prompt
    assert report.total_tokens == provider.billed
    assert [r.tool_name for r in report.receipts] == ["read_log", "task"]


@pytest.fixture
def lead(server):
    """Builds a lead in this process, with the server's mailer as its sub-agent."""
    saver, mark = InMemorySaver(), f"Case {len(server.provider.stale)}:"

    def build(tasks=1, budget=True, graph="mailer", config=None, **limits):
        def reply(request):
            if request.messages[-1].type == "tool":
                return request.messages[-1].text
            return [
                tool_call("task", subagent_type="mailer", description=f"{mark} {n} {EMAIL}")
                for n in range(tasks)
            ]

        remote = RemoteGraph(
            graph,
            config=config,
            client=get_client(url=server.url, api_key=None),
            sync_client=get_sync_client(url=server.url, api_key=None),
        )
        mailer = CompiledSubAgent(name="mailer", description="Writes.", runnable=remote)
        harness = Harness(
            subagents=SubAgentMiddleware(subagents=[mailer], **limits), token_budget=budget
        )
        model = ScriptedModel(reply, usage=(10, 1))
        return create_agent(model, middleware=[harness], checkpointer=saver)

    yield build
    server.provider.stale.append(mark)


def test_remote_tasks_run_side_by_side_and_report_usage(lead, provider, run):
    together = threading.Barrier(2)

    def reply(request):
        together.wait(PATIENCE)
        assert len(request.body["messages"]) == 2
        return Reply(f"Wrote to {request.placeholder}.", usage=(100, 40, 5))

    provider.script += [reply, reply]
    state = run(lead(tasks=2), config=THREAD)
    assert state["messages"][-1].text == f"Wrote to {EMAIL}."
    report = RunReport.from_state(state)
    assert [(one.status, one.total_tokens) for one in report.tasks] == [("completed", 105)] * 2
    assert (report.total_tokens, report.usage.cache_read_tokens) == (232, 80)


def test_a_remote_task_asks_twice_and_gets_each_answer(lead, provider, run):
    provider.script += [letter(), letter(), "One was sent."]
    (first,) = run(lead(), config=THREAD)["__interrupt__"]
    reject = {"decisions": [{"type": "reject", "message": "Too curt."}]}
    assert run(lead(), Command(resume=reject), THREAD)["__interrupt__"]
    assert "Too curt." in provider.requests[1].last
    # Neither a plain retry nor the first answer, sent again, answers the second question.
    assert run(lead(), None, THREAD)["__interrupt__"]
    assert run(lead(), Command(resume={first.id: APPROVE}), THREAD)["__interrupt__"]
    state = run(lead(), Command(resume=APPROVE), THREAD)
    assert "in the post" in provider.requests[2].last
    assert state["messages"][-1].text == "One was sent."
    assert RunReport.from_state(state).tasks[0].total_tokens == provider.billed


def test_remote_tasks_are_answered_one_at_a_time(lead, provider, run):
    provider.script += [letter(), letter(), "Sent.", "Sent."]
    one, other = run(lead(tasks=2), config=THREAD)["__interrupt__"]
    (left,) = run(lead(tasks=2), Command(resume={one.id: APPROVE}), THREAD)["__interrupt__"]
    assert (left.id, len(provider.requests)) == (other.id, 3)
    report = RunReport.from_state(run(lead(tasks=2), Command(resume={left.id: APPROVE}), THREAD))
    assert sum(task.total_tokens for task in report.tasks) == provider.billed


def test_a_deadline_stops_the_remote_run(lead, sdk, provider, run):
    provider.script += [HANG]
    state = run(lead(timeout_seconds=3), config=THREAD)
    assert [one.status for one in RunReport.from_state(state).tasks] == ["timed_out"]
    assert_stopped(sdk)


def test_cancelling_the_lead_stops_the_remote_run(lead, sdk, provider):
    hang, asked = hanging()
    provider.script += [hang]

    async def cancel():
        running = asyncio.create_task(lead().ainvoke(GO, THREAD))
        assert await asyncio.to_thread(asked.wait, PATIENCE)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    asyncio.run(cancel())
    assert_stopped(sdk)


def test_killing_the_lead_stops_the_remote_run(server, sdk, provider, tmp_path):
    hang, asked = hanging()
    provider.script += [hang]
    with process([sys.executable, "-c", LEAD, server.url], tmp_path):
        assert asked.wait(PATIENCE), (tmp_path / "log").read_text()
    assert_stopped(sdk)


def test_a_chosen_thread_is_shared_and_each_task_pays_for_its_own(lead, sdk, provider, run):
    provider.script += [Reply("One.", usage=(100, 0, 5)), Reply("Two.", usage=(200, 0, 5))]
    chosen = {"configurable": {"thread_id": sdk.threads.create()["thread_id"]}}
    states = [run(lead(config=chosen), config=THREAD) for _ in range(2)]
    assert "One." in provider.requests[1].text
    assert [RunReport.from_state(state).tasks[0].total_tokens for state in states] == [105, 205]


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"max_turns": 1}, "turn_capped"),
        ({"budget": TokenBudgetMiddleware(subagent_limit=6000)}, "token_capped"),
    ],
)
def test_a_cap_stops_the_remote_run(lead, sdk, provider, run, limit, reason):
    provider.script += [Reply(calls=[("read_log", {"order": 7})], usage=(4000, 0, 10)), HANG]
    (ended,) = RunReport.from_state(run(lead(**limit), config=THREAD)).tasks
    assert (ended.stop_reason, ended.total_tokens) == (reason, 4010)
    assert_stopped(sdk)


def test_a_run_cancelled_on_the_server_is_a_failed_task(lead, sdk, provider, run):
    def cancel(request):
        remote = last_mailer_run(sdk)
        sdk.runs.cancel(remote["thread_id"], remote["run_id"])
        return HANG

    provider.script += [cancel]
    (ended,) = RunReport.from_state(run(lead(), config=THREAD)).tasks
    assert ended.status == "failed"


@pytest.mark.parametrize("graph", ["blocker", "absent"])
def test_a_remote_error_is_a_failed_task(lead, run, graph):
    (ended,) = RunReport.from_state(run(lead(graph=graph), config=THREAD)).tasks
    assert ended.status == "failed"
    assert {"blocker": "BlockingError", "absent": "absent"}[graph] in ended.error
