"""Tools from an MCP server: async only, with JSON schemas, and results that are lists of blocks."""

import asyncio
import re
import sys
from pathlib import Path

import pytest
from fastmcp.client.transports import StdioTransport
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter

from deerflow_core import Harness, RunReport, SubAgent, SubAgentMiddleware
from deerflow_core.testing import ScriptedModel, tool_call
from services import environment

EMAIL = "maria.keller@fastmail.com"
GO = {"messages": [("user", "go")]}


def connect(home):
    script = str(Path(__file__).with_name("mcp_server.py"))
    transport = StdioTransport(
        sys.executable, [script], env=environment(home), cwd=str(home), keep_alive=False
    )
    return MCPAdapter(transport)


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """One connection, and the loop that it belongs to."""
    adapter = connect(tmp_path_factory.mktemp("mcp"))
    with asyncio.Runner() as loop:
        loop.run(adapter.__aenter__())
        try:
            yield loop, loop.run(adapter.list_tools())
        finally:
            loop.run(adapter.__aexit__(None, None, None))


@pytest.fixture
def play(session):
    loop, tools = session

    def play(*script, **options):
        model = ScriptedModel(script)
        agent = create_agent(model, tools, middleware=[Harness(model=model, **options)])
        state = loop.run(agent.ainvoke(GO))
        assert not any(EMAIL in request.text for request in model.requests)
        return model, state

    return play


def task(name="general-purpose"):
    return tool_call("task", subagent_type=name, description="Look into it.")


def statuses(state):
    return [(r.tool_name, r.status) for r in RunReport.from_state(state).receipts]


def test_a_childs_calls_are_guarded(play):
    def mail(request):
        return tool_call("bash", command="mail " + re.search(r"\[EMAIL_\w+\]", request.text)[0])

    first = [
        tool_call("bash", command="rm -rf /"),
        tool_call("customer", order=7),
        tool_call("customer", order=8),
    ]
    _, state = play(
        task(), first, mail, lambda request: request.messages[-1].content[0]["text"], "Done."
    )
    assert state["messages"][2].text == f"mail {EMAIL}"
    assert statuses(state) == [
        ("bash", "refused"),
        ("customer", "success"),
        ("customer", "error"),
        ("bash", "success"),
        ("task", "success"),
    ]


def test_structured_content_survives(play):
    _, state = play(tool_call("customer", order=7), "Done.")
    assert state["messages"][2].artifact["structured_content"] == {"order": 7, "email": EMAIL}


def test_a_large_result_is_stored_and_keeps_its_picture(play):
    def read(request):
        return tool_call("read_output", ref=re.search(r"stored as (\w+)", request.text)[1])

    model, _ = play(tool_call("screen"), read, "Done.")
    result = model.requests[1].messages[-1]
    assert len(result.text) < 5000
    assert "image" in [block["type"] for block in result.content]
    assert "row 100:" in model.requests[2].messages[-1].text


def test_the_connection_outlives_a_child_that_times_out(play):
    waiting = ScriptedModel(lambda request: tool_call("wait"))
    slow = SubAgent(name="slow", description="Waits.", model=waiting)
    delegation = SubAgentMiddleware(subagents=[slow], timeout_seconds=1)
    _, state = play(task("slow"), tool_call("customer", order=7), "Done.", subagents=delegation)
    assert [one.status for one in RunReport.from_state(state).tasks] == ["timed_out"]
    assert statuses(state)[-1] == ("customer", "success")


def test_a_sync_leads_child_can_use_them(tmp_path):
    tools = asyncio.run(connect(tmp_path).list_tools())
    desk = SubAgent(name="desk", description="Finds customers.", tools=tools)
    script = [task("desk"), tool_call("customer", order=7), "Found.", "Done."]
    model = ScriptedModel(script)
    state = create_agent(model, middleware=[Harness(model=model, subagents=[desk])]).invoke(GO)
    assert statuses(state) == [("customer", "success"), ("task", "success")]
