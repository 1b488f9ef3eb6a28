"""What `create_agent` and its spans accept in place of a wrap hook's method."""

import inspect

from langchain.agents.middleware import AgentMiddleware
from langsmith import tracing_context

from deerflow_core._host.unspanned import Unspanned
from deerflow_core.testing import tool_call
from support import build, returning


def wrap(self, request, handler):
    self.calls.append(("sync", type(request).__name__))
    return handler(request)


async def awrap(self, request, handler):
    self.calls.append(("async", type(request).__name__))
    return await handler(request)


class Recorder(AgentMiddleware):
    wrap_model_call = wrap_tool_call = Unspanned(wrap)
    awrap_model_call = awrap_tool_call = Unspanned(awrap)

    def __init__(self):
        self.calls = []


def test_create_agent_finds_the_hooks_and_awaits_what_a_plain_function_returns(run):
    recorder = Recorder()
    with tracing_context(enabled=False):
        assert not inspect.iscoroutinefunction(recorder.awrap_model_call)
        agent, _ = build([tool_call("fetch"), "Done."], [returning("page")], [recorder])
        assert run(agent)["messages"][-1].text == "Done."
    requests = ["ModelRequest", "ToolCallRequest", "ModelRequest"]
    assert recorder.calls == [(run.mode, request) for request in requests]


def test_with_tracing_on_a_hook_is_an_ordinary_method():
    recorder = Recorder()
    with tracing_context(enabled="local"):
        assert recorder.awrap_model_call == awrap.__get__(recorder)


def test_inspect_takes_the_ready_signature():
    with tracing_context(enabled=False):
        first, second = Recorder().wrap_model_call, Recorder().awrap_tool_call
    assert inspect.signature(first) is inspect.signature(second)
    assert list(inspect.signature(first).parameters) == ["request", "handler"]
