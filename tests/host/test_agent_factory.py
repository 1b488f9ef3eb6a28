"""What we rely on in `create_agent` and in LangChain's own middleware."""

import operator
from typing import Annotated

import pytest
from langchain.agents import middleware as lc
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.types import Command
from pydantic import BaseModel

import features
from deerflow_core import StateError
from deerflow_core._host import agent_factory as host
from deerflow_core.testing import ScriptedModel, tool_call
from support import build, returning


class Notes(lc.AgentState):
    notes: Annotated[list, operator.add]


class Answer(BaseModel):
    """The answer."""

    value: int


class AroundModel(lc.AgentMiddleware):
    state_schema = Notes

    def __init__(self, before=lambda request: request, after=lambda response: response):
        self.before, self.after = before, after

    def wrap_model_call(self, request, handler):
        return self.after(handler(self.before(request)))

    async def awrap_model_call(self, request, handler):
        return self.after(await handler(self.before(request)))


class Inner(AroundModel):
    pass


@pytest.mark.parametrize("others", [[], [Inner()]], ids=["alone", "in a chain"])
def test_create_agent_applies_each_command_of_a_composed_response(run, others):
    def compose(response):
        commands = [Command(update={"notes": [note]}) for note in "ab"]
        composed = host.composed_response(response, commands)
        assert (composed.model_response, composed.commands) == (response, commands)
        assert host.is_composed_response(composed)
        assert not host.is_composed_response(response)
        return composed

    state = run(build(["Done."], middleware=[AroundModel(after=compose), *others])[0])
    assert (state["notes"], state["messages"][-1].text) == (["a", "b"], "Done.")


def test_hook_config_leaves_its_jumps_on_the_hook():
    assert host.declared_jumps(lc.hook_config(can_jump_to=["end"])(lambda: None)) == ["end"]
    assert host.declared_jumps(lc.AgentMiddleware.before_model) is None


@pytest.mark.parametrize("is_answered", [False, True])
def test_whether_a_jump_to_the_tools_is_followed_is_foreseen(run, is_answered):
    foreseen = []

    @lc.before_agent(can_jump_to=["tools"])
    def jump(state, runtime):
        foreseen.append(host.follows_jump_to_tools(state))
        return {"jump_to": "tools"}

    call = tool_call("fetch") | {"id": "one"}
    history = ["go", AIMessage("", tool_calls=[call])]
    history += [ToolMessage("page", tool_call_id="one")] * is_answered
    agent, _ = build(["Done."], [returning("page")], [jump])
    updates = run.stream(agent, {"messages": history}, stream_mode="updates")
    assert foreseen == [any("tools" in update for update in updates)]


@pytest.mark.parametrize(
    ("strategy", "is_native", "with_a_tool"),
    [
        (AutoStrategy, False, True),
        (AutoStrategy, True, False),
        (ToolStrategy, True, True),
        (ProviderStrategy, False, False),
    ],
)
def test_the_strategy_for_a_structured_response_is_foreseen(strategy, is_native, with_a_tool):
    foreseen = []

    def foresee(request):
        foreseen.append(host.answers_with_a_tool(request))
        return request

    def reply(request):
        return tool_call("Answer", value=1) if request.tools else '{"value": 1}'

    agent, model = build(reply, middleware=[AroundModel(foresee)], response_format=strategy(Answer))
    model.profile = {"structured_output": is_native}
    assert agent.invoke({"messages": ["go"]})["structured_response"] == Answer(value=1)
    assert foreseen == [with_a_tool] == [bool(model.requests[0].tools)]


@pytest.mark.parametrize("limit", ["run_limit", "thread_limit"])
def test_the_call_limit_writes_a_notice_that_we_know(run, limit):
    limiter = lc.ModelCallLimitMiddleware(**{limit: 1})
    agent, _ = build([tool_call("fetch")], [returning("page")], [limiter])
    assert host.is_stop_notice(run(agent)["messages"][-1])


def test_the_retry_middleware_writes_a_notice_that_we_know(run):
    retry = lc.ModelRetryMiddleware(max_retries=1, initial_delay=0, jitter=False)
    agent, _ = build([TimeoutError(), TimeoutError()], middleware=[retry])
    assert host.is_stop_notice(run(agent)["messages"][-1])


def test_a_models_own_reply_is_no_stop_notice(run):
    agent, _ = build(["Model call failed after lunch."])
    assert not host.is_stop_notice(run(agent)["messages"][-1])
    assert not host.is_stop_notice(AIMessage("Done."))


def test_override_keeps_the_class_of_a_request():
    reported, fetch = [], returning("page")
    request = host.request_that_reports_tools(reported.append)(model=ScriptedModel([]), messages=[])
    request.override(messages=[]).override(tools=[fetch]).override(tools=[])
    assert reported == [[fetch], []]


def test_an_override_that_drops_the_class_is_an_error(monkeypatch):
    def override(self, **overrides):
        return lc.ModelRequest(model=self.model, messages=self.messages)

    monkeypatch.setattr(lc.ModelRequest, "override", override)
    with pytest.raises(StateError, match=r"ModelRequest\.override"):
        host.request_that_reports_tools(print)


@features.tool_search
@pytest.mark.filterwarnings("ignore:.*is in beta")
def test_tool_search_keeps_the_names_that_it_needs_in_static_names():
    class Subclass(lc.ToolSearchMiddleware):
        pass

    for cls in (lc.ToolSearchMiddleware, Subclass):
        search = cls(searchable_tools=["note", returning("page")])
        assert host.searchable_names(search) == {"note", "fetch"}
    assert host.searchable_names(AroundModel()) == set()


@features.tool_search
@pytest.mark.filterwarnings("ignore:.*is in beta")
def test_tool_search_marks_its_own_tools():
    tools = lc.ToolSearchMiddleware(searchable_tools=["fetch"]).tools
    assert {host.is_search_tool(tool) for tool in tools} == {True}
    assert not host.is_search_tool(returning("page"))
