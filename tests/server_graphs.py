"""Graphs for a server to run. The first word of a brief says what to do. A call uses 110 tokens."""

import asyncio
from pathlib import Path

from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from background import leading, start, wait
from deerflow_core import Harness
from deerflow_core.testing import ScriptedModel, tool_call
from teams import ask, brief_of, echo, forever, plays, task, turn_of

EMAIL = "maria.keller@fastmail.com"
SPLURGE = {"input_tokens": 99_990, "output_tokens": 10, "total_tokens": 100_000}


@tool
async def hold(gate: str) -> str:
    """Leaves a file beside the one named `gate`, and waits until that one exists."""
    await asyncio.to_thread(Path(f"{gate}.entered").touch)
    while not await asyncio.to_thread(Path(gate).exists):
        await asyncio.sleep(0.01)
    return "let through"


@tool
def whoami(runtime: ToolRuntime) -> str:
    """Returns the user that the run's context names."""
    return str((runtime.context or {}).get("user"))


def reply(request):
    calls = [c["id"] for m in request.messages if isinstance(m, AIMessage) for c in m.tool_calls]
    results = [m.tool_call_id for m in request.messages if isinstance(m, ToolMessage)]
    assert sorted(calls) == sorted(results), "a provider would refuse this history"
    verb, _, rest = brief_of(request).splitlines()[-1].partition(" ")
    asked = [m.text.split()[0] for m in request.messages if isinstance(m, HumanMessage)]
    step, held = tool_call("echo", text="x"), tool_call("hold", gate=rest)
    turns = {
        "say": [rest],
        "recall": [f"I was told: {' '.join(asked)}"],
        "work": [step, "FOUND"],
        "hold": [step, held, "FOUND"],
        "both": [[step, held], "FOUND"],
        "spin": [step, step, held, forever(request)],
        "ask": [step, tool_call("ask"), f"They said {request.messages[-1].text}"],
        "fail": [step, RuntimeError("out of ink")],
        "splurge": [AIMessage("FOUND", usage_metadata=SPLURGE)],
        "leak": [f"Write to\n{EMAIL}"],
        "delegate": [task("Look.", "general-purpose"), "FOUND"],
        "who": [tool_call("whoami"), request.messages[-1].text],
    }[verb]
    return turns[min(turn_of(request), len(turns) - 1)]


TOOLS = [echo, hold, ask, whoami]
plain = create_agent(ScriptedModel(reply, usage=(100, 10)), TOOLS)
guarded = create_agent(
    ScriptedModel(reply, usage=(100, 10)),
    TOOLS,
    middleware=[Harness(model=plays(tool_call("echo", text="y"), "Seen."))],
)


def _lead(*turns):
    spec = {"name": "worker", "description": "Works", "graph_id": "guarded"}
    return create_agent(leading(*turns), middleware=[Harness(subagents=[spec])])


# Leads that run on the server, and whose specs have no url.
lead = _lead(lambda request: start(brief_of(request)), "Started.", "Done.")
patient_lead = _lead(lambda request: [start(brief_of(request)), task("work")], wait(), "Done.")
