"""Small agents and checks that the guards' tests share."""

import re
from itertools import pairwise

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool

from deerflow_core.testing import ScriptedModel

THREAD = {"configurable": {"thread_id": "one"}}


def build(script, tools=(), middleware=(), *, usage="counted", **options):
    model = ScriptedModel(script, usage=usage)
    return create_agent(model, list(tools), middleware=list(middleware), **options), model


def pretend_shell(name="bash"):
    """A shell tool that only records its commands, and the record."""
    commands = []

    @tool(name)
    def shell(command: str) -> str:
        """Pretends to run a command."""
        commands.append(command)
        return "ran"

    return shell, commands


def returning(value, name="fetch", **options):
    """A tool that returns `value`, or `value(page)`."""

    @tool(name, **options)
    def fetch(page: int = 0):
        """Fetches a page."""
        return value(page) if callable(value) else value

    return fetch


def results(state):
    return [message for message in state["messages"] if isinstance(message, ToolMessage)]


def last_ref(request):
    return re.findall(r"out_\w+", request.text)[-1]


def assert_paired(messages):
    """Each call has exactly one result, right behind it."""
    waiting = []
    for message in messages:
        if isinstance(message, ToolMessage):
            waiting.remove(message.tool_call_id)
            continue
        assert waiting == []
        if isinstance(message, AIMessage):
            waiting = [call["id"] for call in (*message.tool_calls, *message.invalid_tool_calls)]
            assert all(waiting)
    assert waiting == []


def assert_each_extends_the_last(requests):
    def wire(request):
        return [(m.type, m.content, getattr(m, "tool_calls", None)) for m in request.messages]

    assert len(requests) > 1
    for earlier, later in pairwise(requests):
        assert wire(later)[: len(earlier.messages)] == wire(earlier)
        assert later.tools == earlier.tools
