"""A graph that lacks a piece gets an error that names it, and no tool runs unguarded."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent
from langgraph.prebuilt.chat_agent_executor import AgentState
from langgraph_supervisor import create_supervisor

from deerflow_core import ConfigError, Harness, RunReport
from deerflow_core.testing import ScriptedModel, tool_call
from own_graphs import MAIL, bash, loop, model_node, quietly, react, supervisor
from support import THREAD


@pytest.fixture
def script():
    return ScriptedModel([bash("ls"), "Done."])


def test_without_the_state(run, script, tools):
    harness = Harness()
    agent = loop(MessagesState, model_node(harness.wrap_model(script)), harness.tool_node(tools))
    with pytest.raises(ConfigError, match="extend_state"):
        run(agent)
    assert script.requests == []


@pytest.mark.parametrize("kind", ["plain", "with fallbacks", "another harness's", "a function"])
def test_without_the_tool_node(run, script, tools, ran, kind):
    harness, plain = Harness(), ToolNode(tools)
    node = {
        "plain": plain,
        "with fallbacks": plain.with_fallbacks([RunnableLambda(dict)]),
        "another harness's": Harness().tool_node(tools),
        "a function": lambda state: plain.invoke(state),
    }[kind]
    think = model_node(harness.wrap_model(script).bind_tools(tools))
    with pytest.raises(ConfigError, match=r"bash\..*harness\.tool_node"):
        run(loop(harness.extend_state(MessagesState), think, node))
    assert ran == []


@pytest.mark.parametrize("wraps_another", [False, True])
def test_without_the_wrapped_model(run, script, tools, ran, wraps_another):
    harness = Harness()
    if wraps_another:
        harness.wrap_model(ScriptedModel([]))
    node = harness.tool_node(tools, handle_tool_errors=True)
    with pytest.raises(ConfigError, match="wrap_model"):
        run(loop(harness.extend_state(MessagesState), model_node(script), node))
    assert ran == []


def test_calls_from_before_the_harness_are_run(run, script, tools, ran):
    options = {"checkpointer": InMemorySaver(), "interrupt_before": ["act"]}
    run(loop(MessagesState, model_node(script), ToolNode(tools), **options), config=THREAD)
    harness = Harness()
    think, act = model_node(harness.wrap_model(script)), harness.tool_node(tools)
    state = run(loop(harness.extend_state(MessagesState), think, act, **options), None, THREAD)
    assert (ran, len(RunReport.from_state(state).receipts)) == (["ls"], 1)


def test_a_call_that_a_node_has_written_is_run(run, tools, ran):
    harness = Harness()
    graph = StateGraph(harness.extend_state(MessagesState)).add_sequence(
        [
            ("first", lambda _: {"messages": AIMessage("", tool_calls=[bash("ls") | {"id": "1"}])}),
            ("act", harness.tool_node(tools)),
            ("think", model_node(harness.wrap_model(ScriptedModel(["Done."])))),
        ]
    )
    state = run(graph.add_edge(START, "first").compile())
    assert (ran, len(RunReport.from_state(state).receipts)) == (["ls"], 1)


def test_delegation_without_a_tool_node(run, script):
    harness = Harness(model=script)
    schema = harness.extend_state(AgentState)
    agent = quietly(create_react_agent, harness.wrap_model(script), [], state_schema=schema)
    with pytest.raises(ConfigError, match=r"tool_node\(\[\]\)"):
        run(agent)


def test_a_supervisor_with_a_list_of_tools(run, script, tools, ran):
    harness = Harness()
    agent = quietly(
        create_supervisor,
        [react(harness, ScriptedModel([]), [], name="idle")],
        model=harness.wrap_model(script),
        tools=tools,
        state_schema=harness.extend_state(AgentState),
    )
    with pytest.raises(ConfigError, match="unguarded: bash"):
        run(agent.compile())
    assert ran == []


def test_a_supervisor_that_only_hands_off_needs_no_tool_node(run):
    harness = Harness()
    boss = ScriptedModel([tool_call("transfer_to_greeter"), "Done."])
    worker = create_agent(ScriptedModel(["Hello."]), middleware=[harness], name="greeter")
    schema = harness.extend_state(AgentState)
    agent = quietly(
        create_supervisor, [worker], model=harness.wrap_model(boss), state_schema=schema
    )
    assert RunReport.from_state(run(agent.compile())).usage.calls == 3
    assert boss.requests[0].tool_names == ["transfer_to_greeter"]


def test_a_node_that_is_rebuilt_from_ours_stays_guarded(run, tools, ran):
    harness = Harness()
    script = ScriptedModel([[bash("rm -rf /"), bash("ls"), tool_call("bash")], "Done."])
    state = run(supervisor(harness, script, tools))
    assert ran == ["ls"]
    assert [message.status for message in state["messages"][2:5]] == ["error", "success", "error"]


def test_a_worker_without_guards_is_named(run):
    harness = Harness()
    workers = [
        create_agent(ScriptedModel([]), name="bare"),
        create_agent(ScriptedModel([]), middleware=[harness], name="guarded"),
    ]
    with pytest.warns(UserWarning, match=r"no guards: bare\."):
        run(supervisor(harness, ScriptedModel(["Done."]), [], workers))


def test_a_pause_before_the_tools_does_not_reach_sub_agents(run, script, tools):
    options = {"checkpointer": InMemorySaver(), "interrupt_before": ["tools"]}
    with pytest.warns(UserWarning, match="sub-agents call their tools without that pause"):
        run(react(Harness(model=script), script, tools, **options), config=THREAD)


def test_node_hooks_would_not_run(script):
    harness = Harness(middleware=[HumanInTheLoopMiddleware({"bash": True})])
    for piece, given in ((harness.wrap_model, script), (harness.tool_node, [])):
        with pytest.raises(ConfigError, match=r"HumanInTheLoopMiddleware\.after_model"):
            piece(given)


def test_create_agent_is_told_to_take_the_middleware(run, script):
    with pytest.raises(ConfigError, match=r"middleware=\[harness\]"):
        run(create_agent(Harness().wrap_model(script)))


def test_a_node_that_calls_the_hook_is_told_of_the_state(run, script):
    def think(state, runtime):
        request = ModelRequest(model=script, messages=state["messages"], runtime=runtime)
        response = Harness().wrap_model_call(request, lambda _: ModelResponse([AIMessage("Hi.")]))
        assert getattr(response, "model_response", response).result
        return response.command

    with pytest.raises(ConfigError, match="extend_state"):
        run(StateGraph(MessagesState).add_node(think).add_edge(START, "think").compile(), MAIL)
