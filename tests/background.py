"""What the tests of background tasks share."""

import json
import operator
import re
from typing import Annotated

from langchain.agents import AgentState
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command

from deerflow_core.testing import ScriptedModel, tool_call
from teams import team


def start(brief="work", agent="worker"):
    return tool_call("start_async_task", description=brief, subagent_type=agent)


def wait(**arguments):
    return tool_call("wait_async_tasks", **arguments)


def ids_in(text):
    return list(dict.fromkeys(re.findall(r"task_id: (t\w+)", text)))


def on_task(name, at=0, **arguments):
    """A turn that calls the tool `name` on one of the tasks that the model has been told of."""
    return lambda request: tool_call(name, task_id=ids_in(request.text)[at], **arguments)


def leading(*turns, **options):
    """A lead that plays `turns` over its thread, and repeats the last. It keeps no position."""

    def reply(request):
        # Only the model's own replies have usage.
        own = [m for m in request.messages if isinstance(m, AIMessage) and m.usage_metadata]
        turn = turns[min(len(own), len(turns) - 1)]
        return turn(request) if callable(turn) else turn

    return ScriptedModel(reply, usage=(100, 10), **options)


def crew(spec, lead, **options):
    return team(spec, lead=lead, background=True, **options)


def replies(state, name):
    return [m.text for m in state["messages"] if isinstance(m, ToolMessage) and m.name == name]


def outcomes(state):
    """Each task that a wait has shown as ended, in order."""
    shown = (
        one for text in replies(state, "wait_async_tasks") for one in json.loads(text)["tasks"]
    )
    return [one for one in shown if one["status"] not in ("pending", "running", "waiting")]


def entered(gate):
    @tool
    def meanwhile() -> str:
        """Works until the sub-agent is at the gate."""
        assert gate.entered.wait(20)
        return "worked"

    return meanwhile


MEANWHILE = tool_call("meanwhile")


class Notes(AgentState):
    notes: Annotated[list[str], operator.add]
    owner: str


@tool
def note(text: str, runtime: ToolRuntime) -> Command:
    """Keeps a note."""
    done = ToolMessage("kept", tool_call_id=runtime.tool_call_id)
    return Command(update={"notes": [text], "owner": "child", "messages": [done]})
