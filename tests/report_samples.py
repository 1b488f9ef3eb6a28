"""Runs for the report's tests."""

import copy

from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool

from deerflow_core import Harness, ReceiptMiddleware
from deerflow_core.testing import ScriptedModel, tool_call

EMAIL = "maria.keller@fastmail.com"
HOSTILE = '</style><script>alert(1)</script><img src=x onerror=alert(1)>"\x1b[2J\u202e\ud800é'


@tool
def bash(command: str) -> str:
    """Pretends to run a command."""
    return "done"


@tool
def fetch(page: str) -> str:
    """Fetches a page."""
    return f"{page} by {EMAIL}\n" + "a long page\n" * 2000


def reader(request):
    if isinstance(last := request.messages[-1], ToolMessage):
        return f"Read it {last.text.rpartition(chr(10))[2]}, and more [r1]."
    return [tool_call("bash", command="rm -rf /"), tool_call("fetch", page="intro")]


def agent(brief="Read the intro.", error="the provider is down", key=None, delay=0.0, **options):
    """A lead whose one child works and cites badly, and whose other child fails."""
    children = {
        "reader": ScriptedModel(reader, usage=(100, 10), delay=delay),
        "writer": ScriptedModel(lambda _: RuntimeError(error), delay=delay),
    }
    turns = [
        [tool_call("task", subagent_type=name, description=brief) for name in children],
        tool_call("bash", command="git reset --hard"),
        "All done [r2].",
    ]
    model = ScriptedModel([*turns, "Nothing more to do."], usage=(1000, 50), delay=delay)
    specs = [{"name": name, "description": name, "model": m} for name, m in children.items()]
    harness = Harness(model=model, subagents=specs, receipts=ReceiptMiddleware(key=key))
    return create_agent(model, [bash, fetch], middleware=[harness], **options)


def with_many_tasks(state, count):
    """`state` with its tasks repeated, one after another."""
    state = copy.deepcopy(state)
    run = state["deerflow_run"]
    run["tasks"] = [
        run["tasks"][n % 25 == 24]
        | {"id": f"t{n}", "agent": f"agent-{n % 7}", "duration": 2.0 + n % 5}
        | {"started_at": run["started_at"] + n / 2}
        for n in range(count)
    ]
    return state
