"""Specs with a `graph_id`, against a stand-in for their server, which can also be made to fail."""

import asyncio
import copy
import json
import logging
import pickle
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from blockbuster import blockbuster_ctx
from langchain.agents import create_agent

import server_graphs
from background import outcomes, replies, start, wait
from deerflow_core import ConfigError, Harness, RunReport, SubAgentMiddleware, SubAgentRegistry
from deerflow_core._delegation.background.server import tasks
from deerflow_core.testing import ScriptedModel, tool_call
from server_cases import *  # noqa: F403
from server_cases import ECHO, deep_agent, shown
from stand_in_server import HTTPError, StandIn
from teams import GO, THREAD, echo, plays, saving, task, team, worker

SPEC = {"name": "worker", "description": "Works", "graph_id": "plain"}
KEY = "sk-live-4f9a1c77e0"


@pytest.fixture
def server(monkeypatch):
    for prefix in ("LANGGRAPH", "LANGSMITH", "LANGCHAIN"):
        monkeypatch.delenv(f"{prefix}_API_KEY", raising=False)
    monkeypatch.setattr(tasks, "_POLL_SECONDS", (0.005, 0.02))
    with closing(StandIn(plain=server_graphs.plain, guarded=server_graphs.guarded)) as server:
        yield server


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(tasks, "_PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr(tasks, "_GLANCE_SECONDS", 0.3)


def refusing(status, detail="No.", path=""):
    def check(method, asked):
        if asked.endswith(path):
            raise HTTPError(status, detail)

    return check


def test_such_a_spec_turns_the_background_tools_on(run):
    lead = plays("done")
    run(create_agent(lead, middleware=[Harness(subagents=[SPEC])]))
    assert "start_async_task" in lead.requests[0].tool_names
    assert "`worker` run on a server" in lead.requests[0].text
    with pytest.raises(ConfigError, match=r"'worker' has a graph_id.*background=False"):
        SubAgentMiddleware(subagents=[SPEC], background=False)


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"graph_id": ""}, "graph_id: expected one line"),
        ({"url": f"user:{KEY}@localhost"}, "url: expected an address"),
        ({"headers": {"Authorization": f"{KEY}\n"}}, "headers: Authorization: expected one line"),
        ({"headers": [KEY]}, "headers: expected a dict"),
        ({"update_strategy": "rollback"}, "update_strategy: expected 'interrupt' or 'enqueue'"),
        ({"system_prompt": "Be brief."}, "system_prompt: has no effect beside `graph_id`"),
        ({"permissions": {"read_only": True}}, "permissions: cannot reach a server"),
        ({"header": {}}, "header: unknown key. Did you mean 'headers'"),
    ],
)
def test_a_mistake_in_a_spec_is_named_and_no_key_is_quoted(fields, error):
    with pytest.raises(ConfigError, match=error) as raised:
        SubAgentMiddleware(subagents=[SPEC | fields])
    assert KEY not in str(raised.value)


def test_permissions_cannot_be_added_later_either():
    with pytest.raises(ConfigError, match="permissions: cannot reach a server"):
        SubAgentRegistry([SPEC], overrides={"worker": {"permissions": {"read_only": True}}})


def test_the_middleware_can_be_copied_after_use(desk):
    spec = SPEC | {"url": desk.url, "notify_parent": False}
    ours = SubAgentMiddleware(subagents=[spec], model=ScriptedModel([]))
    for clone in (copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))):
        for one in (ours, clone(ours)):
            agent = create_agent(plays(task("say hi"), "done"), middleware=[one])
            assert replies(desk.run(agent), "task")[0].startswith("hi")


@pytest.mark.parametrize("call", [start("work"), task("work")])
def test_a_read_only_lead_cannot_start_one(desk, server, call):
    desk.options["stack"] = lambda ours: [Harness(subagents=ours, permissions={"read_only": True})]
    assert "may only read" in desk.turn(call)[0]
    assert server.requests == []


def test_deep_agents_own_background_tools_are_not_silently_replaced(run):
    agent = deep_agent(Harness(subagents=[SPEC]), plays("x"), [], subagents=[SPEC | {"name": "a"}])
    with pytest.raises(ConfigError, match="move the specs with a graph_id"):
        run(agent)


def test_headers_reach_the_server_and_nothing_else(desk, server, caplog):
    caplog.set_level(logging.INFO)
    desk.fields["headers"] = {"Authorization": f"Bearer {KEY}", "X-Api-Key": f"{KEY}-2"}
    desk.fields["webhook"] = f"{server.url}/done?key={KEY}"
    desk.turn(desk.held())
    for _, _, headers in server.requests:
        assert (headers["authorization"], headers["x-api-key"]) == (f"Bearer {KEY}", f"{KEY}-2")
    assert server.threads[desk.id]["runs"][0]["kwargs"]["webhook"] == desk.fields["webhook"]

    server.before = refusing(401, f"The token {KEY} has expired.")
    calls = [start("work"), task("work"), desk.on_task("check"), desk.on_task("cancel"), "Done."]
    modes = ["values", "updates", "custom", "debug"]
    streamed = desk.run.stream(desk.agent(*calls), "go", THREAD, stream_mode=modes)
    assert desk.lead.requests[-1].text.count("401: The token [withheld] has expired.") == 4
    saver = desk.options["agent"]["checkpointer"]
    assert KEY not in f"{streamed} {caplog.text} {saver.storage} {saver.writes} {saver.blobs}"


def test_the_key_comes_from_the_environment_by_default(desk, server, monkeypatch):
    monkeypatch.setenv("LANGGRAPH_API_KEY", f'"{KEY}"')
    server.before = refusing(403, f"{KEY} is not allowed.")
    assert KEY not in desk.turn(start("work"))[0]
    assert server.requests[0][2]["x-api-key"] == KEY


def test_without_a_url_the_lead_must_be_on_a_server(desk, monkeypatch):
    monkeypatch.delitem(sys.modules, "langgraph_api", raising=False)
    desk.fields["url"] = None
    for said in desk.turn(start("work"), task("work")):
        assert "has no url, and this agent is not on LangGraph Server" in said


def test_a_password_in_the_address_is_not_logged(desk, server, caplog):
    caplog.set_level(logging.INFO)
    desk.fields["url"] = server.url.replace("//", f"//me:{KEY}@")
    desk.turn(start("work"), wait())
    assert server.requests[0][2]["authorization"].startswith("Basic ")
    assert KEY not in caplog.text


def test_no_request_blocks_the_event_loop(server):
    lead = plays([start("work"), task("work")], wait(), "done")
    agent = team(SPEC | {"url": server.url}, lead=lead, agent=saving())
    with blockbuster_ctx():
        state = asyncio.run(agent.ainvoke(GO, THREAD))
    assert [one.status for one in RunReport.from_state(state).tasks] == ["completed"] * 2


def test_a_task_counts_towards_the_limit_of_the_run_that_starts_it(desk):
    desk.options["max_per_run"] = 1
    assert "limit of 1 tasks" in desk.turn(desk.held(), start("work"))[1]
    desk.settle()
    assert desk.turn(start("work"))[1].startswith("Launched")


def test_a_sub_agent_can_give_the_server_a_blocking_task(desk):
    middle = worker(plays(task("work"), "Passed on.")) | {"name": "middle"}
    desk.build = lambda spec, lead: team([spec, middle], lead=lead, max_depth=2)
    desk.turn(task("Pass it on.", "middle"))
    assert desk.tasks == [("completed", 2)] * 2


def test_only_an_open_task_costs_a_request(desk, server):
    desk.options["tools"] = [echo]
    desk.turn(ECHO)
    assert server.requests == []
    desk.turn(start("work"), wait())
    server.requests.clear()
    desk.turn(ECHO, desk.on_task("check"), tool_call("list_async_tasks"), wait())
    assert server.requests == []


def test_open_tasks_are_looked_up_side_by_side(desk, server):
    server.queue_is_open.clear()
    desk.turn([start("work"), start("work"), start("work")])
    together = threading.Barrier(3)
    server.before = lambda method, path: together.wait(20)
    server.requests.clear()
    desk.turn()
    assert (len(server.requests), together.broken) == (6, False)


def test_a_task_in_the_servers_queue_is_pending_and_loses_no_message(desk, server):
    server.queue_is_open.clear()
    update = desk.on_task("update", message="work")
    said = desk.turn(start("say a"), desk.on_task("check"), update, desk.on_task("cancel"))
    assert json.loads(said[1])["status"] == "pending"
    server.queue_is_open.set()
    desk.turn(desk.on_task("update", message="recall"), wait())
    assert outcomes(desk.state)[-1]["result"].startswith("I was told: say work recall")


@pytest.mark.parametrize("fault", ["refuses", "hangs", "has no state"])
def test_a_failing_server_does_not_stop_the_lead_or_lose_the_task(
    desk, server, impatient, monkeypatch, fault
):
    if fault != "hangs":  # A slow answer must not be taken for none.
        monkeypatch.setattr(tasks, "_GLANCE_SECONDS", 20)
    desk.options["tools"] = [echo]
    desk.turn(desk.held())
    desk.settle()
    back = threading.Event()
    server.before = {
        "refuses": refusing(503),
        "hangs": lambda method, path: back.wait(20),
        "has no state": refusing(500, path="/state"),
    }[fault]
    server.requests.clear()
    desk.turn(ECHO, tool_call("echo", text="more"))
    assert len(server.requests) == (3 if fault == "has no state" else 1)

    checked, waited = desk.turn(desk.on_task("check"), wait())[-2:]
    assert checked.startswith("Failed to get run status: The server ")
    assert (shown(waited)["status"], "out of date" in waited) == ("running", True)
    back.set()
    server.before = lambda method, path: None
    assert shown(*desk.turn())["result"] == "FOUND"
    assert desk.tasks == [("completed", 3)]


def test_a_server_that_is_down_gets_deep_agents_replies(desk, server):
    desk.turn(desk.held())
    server.go_down()
    update = desk.on_task("update", message="work")
    said = desk.turn(start("work"), desk.on_task("check"), update, desk.on_task("cancel"))
    assert [text.removesuffix(": The server could not be reached.") for text in said] == [
        "Failed to launch async subagent 'worker'",
        "Failed to get run status",
        "Failed to update async subagent",
        "Failed to cancel run",
    ]


def test_without_a_checkpointer_the_lead_gives_up_on_a_server(desk, server, impatient):
    desk.options = {}
    desk.turn(desk.held(), lambda: server.go_down() or "Too early.")
    assert [status for status, _ in desk.tasks] == ["cancelled"]


@pytest.mark.parametrize(("when", "status"), [("before", "error"), ("after", "success")])
def test_a_launch_whose_answer_is_lost_is_still_tracked(desk, server, when, status):
    def lose(method, path):
        if method == "POST" and path.endswith("/runs"):
            raise HTTPError(502, "Bad gateway")

    setattr(server, when, lose)
    said = desk.turn(start("work"), wait())
    assert said[0].startswith("Failed to launch") and "may have started" in said[0]
    assert shown(said[1])["status"] == status


def test_a_follow_up_that_is_refused_does_not_hide_the_outcome(desk, server):
    def update_late():
        desk.settle()
        server.before = refusing(429, path="/threads")
        return desk.on_task("update", message="work")()

    said = desk.turn(desk.held(), update_late)[1]
    assert said.startswith("Failed to update") and "FOUND" in said
    assert desk.tasks == [("completed", 3)]


def test_a_worker_that_lacks_the_spec_leaves_the_task_to_others(desk):
    desk.turn(desk.held())
    desk.settle()
    desk.fields["name"] = "renamed"
    assert "no longer has a spec" in desk.turn(desk.on_task("check"))[0]
    del desk.fields["name"]
    assert shown(*desk.turn())["result"] == "FOUND"


@pytest.mark.parametrize(
    "values",
    [
        None,
        {"answer": 42},
        {"messages": [7, {"type": "ai", "content": "FOUND"}], "deerflow_run": "text"},
        {"messages": "FOUND", "deerflow_run": {"version": 1, "earlier": {"input_tokens": "9"}}},
        {"messages": ["FOUND"], "deerflow_receipts": {"version": 1, "lines": ["{", 3]}},
        {"messages": ["FOUND"], "deerflow_receipts": {"version": 2}},
    ],
)
def test_a_strange_remote_state_does_no_harm(desk, server, monkeypatch, values):
    desk.turn(desk.held())
    desk.settle()
    state = {"values": values, "next": [], "tasks": []}
    monkeypatch.setattr("stand_in_server.shown", lambda _: state)
    assert ("FOUND" in shown(*desk.turn())["result"]) == ("FOUND" in str(values))
    assert (desk.tasks, desk.remote_receipts) == ([("completed", 0)], [])


def test_an_entry_of_the_first_format_is_collected(desk, server):
    saved = json.loads((Path(__file__).parents[1] / "fixtures/server-task-v1.json").read_text())
    (entry,) = saved["deerflow_private"]["task_table"].values()
    desk.id = entry["id"]
    desk.sdk.threads.create(thread_id=desk.id)
    given = {
        "messages": [{"role": "user", "content": "work", "id": f"brief-{entry['attempt_id']}"}]
    }
    tags = {"deerflow_task_id": entry["attempt_id"]}
    desk.sdk.runs.create(desk.id, "guarded", input=given, metadata=tags)
    desk.settle()
    desk.turn()
    desk.agent().update_state(THREAD, saved)
    assert shown(*desk.turn())["result"] == "FOUND"
    assert RunReport.from_state(desk.state).tasks[0].total_tokens == 220
