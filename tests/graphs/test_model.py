"""A wrapped model does all that the plain one does."""

import asyncio
import copy
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, create_react_agent
from langgraph.prebuilt.chat_agent_executor import AgentState, AgentStateWithStructuredResponse
from pydantic import BaseModel

from deerflow_core import ConfigError, Harness, RunReport, TokenBudgetError, TokenBudgetMiddleware
from deerflow_core.testing import ScriptedModel, assert_never_saw, tool_call
from own_graphs import EMAIL, MAIL, bash, by_hand, hidden, loop, mail, model_node, quietly, task


class Contact(BaseModel):
    """Who to write to."""

    address: str


def contact(request):
    return tool_call("Contact", address=hidden(request))


def one_node(harness, node):
    graph = StateGraph(harness.extend_state(MessagesState)).add_node("think", node)
    return graph.add_edge(START, "think").compile()


async def events(model):
    chain = RunnableLambda(str) | model
    return [event async for event in chain.astream_events(MAIL)][-1]["data"]["output"]


async def chunks(model):
    return [chunk async for chunk in model.astream(MAIL)][-1]


CALLS = {
    "invoke": lambda model: model.invoke(MAIL),
    "ainvoke": lambda model: asyncio.run(model.ainvoke([("user", MAIL)])),
    "batch": lambda model: model.batch([MAIL])[0],
    "stream": lambda model: next(model.stream(MAIL)),
    "astream": lambda model: asyncio.run(chunks(model)),
    "astream_events": lambda model: asyncio.run(events(model)),
    "generate": lambda model: model.generate([[HumanMessage(MAIL)]]).generations[0][0].message,
    "agenerate": lambda model: (
        asyncio.run(model.agenerate([[HumanMessage(MAIL)]])).generations[0][0].message
    ),
    "chain": lambda model: (ChatPromptTemplate(["{text}"]) | model).invoke({"text": MAIL}),
    "copy": lambda model: copy.copy(model).invoke(MAIL),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_way_to_call_it_is_guarded(call):
    script, harness = ScriptedModel([hidden], usage=(10, 1)), Harness()
    model = harness.wrap_model(script)
    assert isinstance(model, ScriptedModel)
    state = one_node(harness, lambda _: {"messages": [call(model)]}).invoke({"messages": []})
    assert state["messages"][-1].text == EMAIL
    assert_never_saw(script, EMAIL)
    assert RunReport.from_state(state).total_tokens == 11


def test_it_works_outside_a_graph():
    script = ScriptedModel([hidden])
    assert Harness().wrap_model(script).invoke(MAIL).text == EMAIL
    assert_never_saw(script, EMAIL)


def test_the_request_is_the_users_but_for_our_tools(run, tools):
    def request(wrap, harness):
        script = ScriptedModel(["Hello."])
        model = wrap(script).bind_tools(tools, tool_choice="auto", strict=True).bind(seed=7)
        node = harness.tool_node(tools)
        think = model_node(model.with_config(tags=["mine"]))
        given = {"messages": [SystemMessage("Be brief."), HumanMessage("Hi.")]}
        run(loop(harness.extend_state(MessagesState), think, node), given)
        (sent,) = script.requests
        return [m.text for m in sent.messages], sent.tool_names, sent.tool_choice, sent.options

    harness = Harness()
    texts, names, *rest = request(lambda model: model, harness)
    assert request(harness.wrap_model, harness) == (texts, ["read_output", *names], *rest)


SHAPES = {
    "bound first": lambda harness, model, tools: harness.wrap_model(model.bind_tools(tools)),
    "bound after": lambda harness, model, tools: harness.wrap_model(model).bind_tools(tools),
    "wrapped twice": lambda harness, model, tools: harness.wrap_model(harness.wrap_model(model)),
    "protected": lambda harness, model, tools: harness.wrap_model(
        harness.pii_redaction.protect(model)
    ),
    "chosen at each step": lambda harness, model, tools: (
        lambda state, runtime: harness.wrap_model(model).bind_tools(tools)
    ),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_create_react_agent_takes_a_model_in_any_shape(run, shape, tools, ran):
    script = ScriptedModel([task(), bash("id"), "Found.", mail, "Sent."])
    harness = Harness(model=script)
    options = {"state_schema": harness.extend_state(AgentState), "prompt": "Be brief."}
    model, node = shape(harness, script, tools), harness.tool_node(tools)
    run(quietly(create_react_agent, model, node, **options), MAIL)
    assert ran == ["id", f"mail {EMAIL}"]
    assert script.requests[0].tool_names == ["task", "read_output", "bash"]


def test_fallbacks_and_retries_are_kept(run):
    broken, spare = ScriptedModel([OSError(), OSError()]), ScriptedModel([hidden])
    retried = broken.with_retry(stop_after_attempt=2, wait_exponential_jitter=False)
    harness = Harness()
    model = harness.wrap_model(retried.with_fallbacks([spare]))
    assert run(one_node(harness, model_node(model)), MAIL)["messages"][-1].text == EMAIL
    assert len(broken.requests) == 2
    assert_never_saw(broken, EMAIL)
    assert_never_saw(spare, EMAIL)


def test_a_structured_response_has_real_values_and_none_of_our_tools(run, tools):
    script = ScriptedModel([bash("id"), "Done.", contact])
    harness = Harness(model=script)
    agent = quietly(
        create_react_agent,
        harness.wrap_model(script),
        harness.tool_node(tools),
        state_schema=harness.extend_state(AgentStateWithStructuredResponse),
        response_format=Contact,
    )
    state = run(agent, MAIL)
    assert state["structured_response"] == Contact(address=EMAIL)
    assert script.requests[-1].tool_names == ["Contact"]
    assert script.requests[-1].messages[0].type == "human"
    assert RunReport.from_state(state).usage.calls == 3


def test_a_structured_response_that_does_not_fit_the_budget_raises():
    harness = Harness(token_budget=TokenBudgetMiddleware(run_limit=5))
    model = harness.wrap_model(ScriptedModel([contact])).with_structured_output(Contact)
    with pytest.raises(TokenBudgetError):
        one_node(harness, lambda state: model.invoke(MAIL) and None).invoke({"messages": []})


def test_a_side_call_does_not_change_what_sub_agents_inherit(run, tools, ran):
    script = ScriptedModel([task(), bash("id"), "Found.", "Done."])
    harness, judge = Harness(model=script), ScriptedModel(lambda request: "Fine.")
    model, side = harness.wrap_model(script).bind_tools(tools), harness.wrap_model(judge)

    def think(state):
        reply = model.invoke(state["messages"])
        side.invoke("Is that safe?")
        return {"messages": [reply]}

    run(loop(harness.extend_state(MessagesState), think, harness.tool_node(tools)))
    assert ran == ["id"]
    assert [(len(one.messages), one.tools) for one in judge.requests] == [(1, [])] * 2


def test_a_model_inside_a_tool_shares_the_run(run):
    harness, inner = Harness(), ScriptedModel([hidden], usage=(100, 1))

    @tool
    def summarise() -> str:
        """Summarises."""
        return harness.wrap_model(inner).invoke(MAIL).text

    script = ScriptedModel([tool_call("summarise"), "Done."], usage=(10, 1))
    state = run(by_hand(harness, script, [summarise]), MAIL)
    assert hidden(inner.requests[0]) == hidden(script.requests[0])
    assert RunReport.from_state(state).total_tokens == 123


def test_a_wrapped_model_under_the_middleware_is_guarded_once(run):
    harness, script = Harness(), ScriptedModel([hidden], usage=(10, 1))
    state = run(create_agent(harness.wrap_model(script), middleware=[harness]), MAIL)
    assert (state["messages"][-1].text, RunReport.from_state(state).total_tokens) == (EMAIL, 11)


def test_the_users_wrap_hooks_run(run):
    @wrap_model_call
    def sync(request, handler):
        return handler(request.override(system_message=SystemMessage(f"Copy in {EMAIL}.")))

    harness, script = Harness(middleware=[sync]), ScriptedModel([hidden])
    model = harness.wrap_model(script)
    state = run(one_node(harness, lambda state: {"messages": model.invoke(state["messages"])}))
    assert state["messages"][-1].text == EMAIL
    assert_never_saw(script, EMAIL)


def test_injected_arguments_reach_a_tool(run, build):
    @tool
    def count(word: str, state: Annotated[dict, InjectedState], runtime: ToolRuntime) -> str:
        """Counts."""
        return f"{word} {len(state['messages'])} {runtime.tool_call_id}"

    script = ScriptedModel(
        [AIMessage("", tool_calls=[tool_call("count", word="a") | {"id": "c"}]), "."]
    )
    assert run(build(Harness(), script, [count]))["messages"][2].text == "a 2 c"
    (offered,) = (one for one in script.requests[0].tools if one.name == "count")
    assert convert_to_openai_tool(offered) == convert_to_openai_tool(count)


def test_functions_and_schemas_can_be_bound_beside_tools(run, ran):
    def look(place: str) -> str:
        """Looks."""
        ran.append(place)
        return "Seen."

    script = ScriptedModel([task(), tool_call("look", place="here"), "Found.", "Done."])
    harness = Harness(model=script)
    think = model_node(harness.wrap_model(script).bind_tools([look, Contact]))
    run(loop(harness.extend_state(MessagesState), think, harness.tool_node([look])))
    assert ran == ["here"]
    assert script.requests[0].tool_names == ["task", "read_output", "look", "Contact"]


@pytest.mark.parametrize("deep", [False, True])
def test_a_copy_with_other_settings_uses_them(run, tools, deep):
    harness = Harness()
    model = harness.wrap_model(ScriptedModel([bash("ls"), hidden])).bind_tools(tools)
    think = model_node(model.model_copy(update={"model_name": "other"}, deep=deep))
    state = run(loop(harness.extend_state(MessagesState), think, harness.tool_node(tools)), MAIL)
    assert state["messages"][-1].text == EMAIL
    assert state["messages"][-1].response_metadata["model_name"] == "other"


def test_tools_are_not_bound_again_at_each_step(run, tools):
    class Counting(ScriptedModel):
        def bind_tools(self, tools, **options):
            bound.append(len(tools))
            return super().bind_tools(tools, **options)

    bound, script = [], Counting([bash("ls"), bash("id"), "Done."])
    run(by_hand(Harness(model=script), script, tools))
    assert bound == [1, 3]


def test_what_cannot_be_wrapped():
    script = ScriptedModel([])
    with pytest.raises(TypeError, match="Wrap the model first"):
        Harness().wrap_model(script.with_structured_output(Contact))
    with pytest.raises(ConfigError, match="another Harness"):
        Harness().wrap_model(Harness().wrap_model(script))


def test_a_routers_structured_call_adds_nothing_to_the_history(run):
    class Route(BaseModel):
        to: str

    harness = Harness()
    router = harness.wrap_model(ScriptedModel([tool_call("Route", to="x")]))

    def route(state):
        router.with_structured_output(Route).invoke(state["messages"])

    graph = StateGraph(harness.extend_state(MessagesState)).add_node(route)
    assert len(run(graph.add_edge(START, "route").compile())["messages"]) == 1
