"""How tools and graphs that have only an async form are told apart."""

from contextlib import nullcontext

import pytest
from langchain.agents.middleware import before_model
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.graph import START, MessagesState, StateGraph

from deerflow_core._host.tools import has_own_async_form, is_async_only, lacks_sync_form, needs_loop
from deerflow_core.testing import tool_call
from support import build


def work(text: str):
    """Does nothing."""


async def awork(text: str):
    """Does nothing."""


class SyncTool(BaseTool):
    name: str = "work"
    description: str = "Fails halfway."

    def _run(self):
        self.unfinished()

    def unfinished(self):
        raise NotImplementedError


class AsyncTool(SyncTool):
    def _run(self):
        raise NotImplementedError

    async def _arun(self):
        return "done"


def make_tool(func, coroutine, cls=StructuredTool):
    return cls.from_function(func=func, coroutine=coroutine, name="work", description="Works.")


@pytest.mark.parametrize("cls", [StructuredTool, Tool])
@pytest.mark.parametrize(("func", "coroutine"), [(work, None), (work, awork), (None, awork)])
def test_func_and_coroutine_tell_whether_a_tool_can_be_invoked(cls, func, coroutine):
    tool = make_tool(func, coroutine, cls)
    assert is_async_only(tool) is (func is None)
    assert not has_own_async_form(tool)
    with pytest.raises(NotImplementedError) if func is None else nullcontext():
        tool.invoke({"text": "go"})


def test_a_subclass_has_an_async_form_if_it_overrides_arun():
    assert has_own_async_form(AsyncTool())
    assert not has_own_async_form(SyncTool())


@pytest.mark.parametrize(("cls", "lacks"), [(AsyncTool, True), (SyncTool, False)])
def test_the_error_of_a_tools_run_keeps_its_traceback(cls, lacks):
    tool = cls()
    with pytest.raises(NotImplementedError) as caught:
        tool.invoke({})
    assert lacks_sync_form(tool, caught.value) is lacks


def as_graph(function):
    return StateGraph(MessagesState).add_node("node", function).add_edge(START, "node").compile()


def as_agents_tool(function):
    tool = make_tool(work, None) if function is work else make_tool(None, awork)
    return build([tool_call("work", text="go"), "Done."], [tool])[0]


def as_agents_hook(function):
    def hook(state, runtime):
        pass

    async def ahook(state, runtime):
        pass

    return build(["Done."], middleware=[before_model(hook if function is work else ahook)])[0]


@pytest.mark.parametrize("make", [RunnableLambda, as_graph, as_agents_tool, as_agents_hook])
@pytest.mark.parametrize("function", [work, awork])
def test_a_runnable_needs_a_loop_exactly_if_invoke_fails(make, function):
    runnable = make(function)
    assert needs_loop(runnable) is (function is awork)
    with pytest.raises((TypeError, NotImplementedError)) if function is awork else nullcontext():
        runnable.invoke({"messages": ["go"]})
