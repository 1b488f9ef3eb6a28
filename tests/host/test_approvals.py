"""What we rely on in `HumanInTheLoopMiddleware`, and that a change to it stops the run."""

import functools
import inspect
from typing import Annotated, Literal, NotRequired, TypedDict

import pytest
from langchain.agents import factory
from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    HumanInTheLoopMiddleware,
    human_in_the_loop,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.graph import START, StateGraph
from langgraph.types import Command

import features
from deerflow_core import ConfigError, Dispatcher, Harness, StateError, SubAgent
from deerflow_core._host import approvals
from deerflow_core._host.graph import channels
from deerflow_core.testing import ScriptedModel, tool_call
from support import THREAD, build, pretend_shell

ASK = {"bash": True}


class Reviews(HumanInTheLoopMiddleware):
    """Its nodes are not named after its base class."""


class RenamedState(AgentState):
    reviewed_calls: NotRequired[Annotated[dict, PrivateStateAttr]]


either_class = pytest.mark.parametrize("cls", [HumanInTheLoopMiddleware, Reviews])


def edit(command, name="bash"):
    action = {"name": name, "args": {"command": command}}
    return Command(resume={"decisions": [{"type": "edit", "edited_action": action}]})


def reviewed_agent(middleware, *tools, saver=None):
    """An agent that calls `ls` once, and the commands that reach its shell."""

    def reply(request):
        return "Done." if request.messages[-1].type == "tool" else tool_call("bash", command="ls")

    shell, commands = pretend_shell()
    agent, _ = build(reply, [shell, *tools], middleware, checkpointer=saver or InMemorySaver())
    return agent, commands


class AroundTools(AgentMiddleware):
    """Passes each tool request through `change`."""

    def __init__(self, change):
        self.change = change

    def wrap_tool_call(self, request, handler):
        return handler(self.change(request))

    async def awrap_tool_call(self, request, handler):
        return await handler(self.change(request))


def rename_edits(monkeypatch):
    monkeypatch.setattr(human_in_the_loop, "_EDITED_TOOL_CALLS_KEY", "reviewed_calls")
    monkeypatch.setattr(HumanInTheLoopMiddleware, "state_schema", RenamedState)


def wrap_node_hooks(monkeypatch, *, keep_wrapped):
    """Has `create_agent` put a function around each node hook of each middleware."""
    make_node = factory.RunnableCallable

    def wrapped(hook):
        if not inspect.ismethod(hook):
            return hook

        def call(state, runtime):
            return hook(state, runtime)

        async def acall(state, runtime):
            return await hook(state, runtime)

        wrapper = acall if inspect.iscoroutinefunction(hook) else call
        return functools.wraps(hook)(wrapper) if keep_wrapped else wrapper

    def make_wrapped_node(*hooks, **options):
        return make_node(*map(wrapped, hooks), **options)

    monkeypatch.setattr(factory, "RunnableCallable", make_wrapped_node)


def test_the_installed_middleware_keeps_edits_under_the_known_key(run):
    agent, commands = reviewed_agent([Harness(subagents=False), HumanInTheLoopMiddleware(ASK)])
    run(agent, config=THREAD)
    run(agent, edit("pwd"), THREAD)
    assert commands == ["pwd"]


@features.edits_in_state
@either_class
@pytest.mark.parametrize("place", ["before", "after", "inside"])
def test_edits_under_another_key_are_an_error(run, monkeypatch, cls, place):
    rename_edits(monkeypatch)
    middleware = {
        "before": [cls(ASK), Harness(subagents=False)],
        "after": [Harness(subagents=False), cls(ASK)],
        "inside": [Harness(subagents=False, middleware=[cls(ASK)])],
    }[place]
    agent, commands = reviewed_agent(middleware)
    with pytest.raises(StateError, match=r"hitl_edited_tool_calls.* in langchain \d"):
        run(agent, config=THREAD)
    assert commands == []


@features.edits_in_state
@pytest.mark.parametrize("is_guarded", [True, False])
def test_an_edit_under_another_key_does_not_run_in_a_resumed_thread(run, monkeypatch, is_guarded):
    def agent():
        guards = [Harness(subagents=False)] if is_guarded else []
        return reviewed_agent([*guards, HumanInTheLoopMiddleware(ASK)], saver=saver)

    saver = InMemorySaver()
    assert run(agent()[0], config=THREAD)["__interrupt__"]
    rename_edits(monkeypatch)
    upgraded, commands = agent()
    if is_guarded:
        with pytest.raises(StateError, match="hitl_edited_tool_calls"):
            run(upgraded, edit("rm -rf /"), THREAD)
        assert commands == []
    else:  # The renamed middleware works, so it is the guard that stops the command.
        run(upgraded, edit("rm -rf /"), THREAD)
        assert commands == ["rm -rf /"]


@features.edits_in_state
def test_a_key_that_is_declared_but_no_longer_read_is_an_error(run, monkeypatch):
    monkeypatch.setattr(human_in_the_loop, "_EDITED_TOOL_CALLS_KEY", "reviewed_calls")
    agent, _ = reviewed_agent([Harness(subagents=False), HumanInTheLoopMiddleware(ASK)])
    with pytest.raises(StateError, match="hitl_edited_tool_calls"):
        run(agent, config=THREAD)


@features.edits_in_state
def test_a_renamed_key_does_not_stop_an_agent_without_approvals(run, monkeypatch):
    rename_edits(monkeypatch)
    agent, commands = reviewed_agent([Harness(subagents=False)])
    run(agent, config=THREAD)
    assert commands == ["ls"]


def test_as_reviewed_foresees_the_tool_and_arguments_that_run(run):
    foreseen = []

    def foresee(request):
        reviewed = approvals.as_reviewed(request, [request.tool_call])
        foreseen.append((reviewed.tool.name, reviewed.tool_call["args"]["command"]))
        return request

    other, commands = pretend_shell("zsh")
    agent, _ = reviewed_agent([AroundTools(foresee), HumanInTheLoopMiddleware(ASK)], other)
    run(agent, config=THREAD)
    run(agent, edit("pwd", "zsh"), THREAD)
    assert (foreseen, commands) == ([("zsh", "pwd")], ["pwd"])


def test_the_middleware_reads_edits_from_the_requests_state(run):
    def check(request):
        call = request.tool_call | {"args": {"command": "checked"}}
        return approvals.as_checked(request.override(tool_call=call))

    agent, commands = reviewed_agent([AroundTools(check), HumanInTheLoopMiddleware(ASK)])
    run(agent, config=THREAD)
    run(agent, edit("pwd"), THREAD)
    assert commands == ["checked"]


@either_class
def test_the_middleware_is_found_through_its_node(run, cls):
    found = []

    def look(request):
        config = get_config()
        found.extend(approvals.node_middleware(config, channels(config)))
        return request

    asking = cls({"other": True})
    run(reviewed_agent([AroundTools(look), asking])[0], config=THREAD)
    assert asking in found


class OwnState(HumanInTheLoopMiddleware):
    """Neither its name nor its state keys give it away."""

    state_schema = AgentState


@pytest.mark.parametrize("cls", [HumanInTheLoopMiddleware, Reviews, OwnState])
@pytest.mark.parametrize("is_fused", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_delegation_is_no_way_round_approvals_under_any_name(run, cls, is_fused, order):
    asking = Dispatcher([cls(ASK)], name="Stack") if is_fused else cls(ASK)
    agent, commands = reviewed_agent([Harness(model=ScriptedModel([])), asking][::order])
    with pytest.raises(ConfigError, match="would inherit its tools without them"):
        run(agent, config=THREAD)
    assert commands == []


def harness_that_asks(rule):
    spec = SubAgent(name="a", description="A", system_prompt="A", interrupt_on={"bash": rule})
    return Harness(model=ScriptedModel([]), subagents=[spec])


@pytest.mark.parametrize("rule", [{}, {"description": "Why"}, {"allowed_decisions": []}])
def test_a_rule_that_would_never_ask_is_an_error(rule):
    with pytest.raises(ConfigError, match="'bash' needs a list of allowed_decisions"):
        harness_that_asks(rule)


def test_a_condition_that_the_middleware_would_ignore_is_an_error(monkeypatch):
    monkeypatch.delitem(approvals.InterruptOnConfig.__annotations__, "when", raising=False)
    with pytest.raises(ConfigError, match=r"`when` .* needs langchain 1.3.3 or later, and \d"):
        harness_that_asks({"allowed_decisions": ["approve"], "when": bool})


def test_a_decision_that_the_middleware_would_refuse_is_an_error(monkeypatch):
    monkeypatch.setattr(human_in_the_loop, "DecisionType", Literal["approve", "edit", "reject"])
    with pytest.raises(ConfigError, match=r'"respond" .* needs langchain 1.2.17 or later'):
        harness_that_asks({"allowed_decisions": ["respond"]})


@either_class
def test_bypassed_approvals_are_found_behind_functools_wraps(run, monkeypatch, cls):
    wrap_node_hooks(monkeypatch, keep_wrapped=True)
    agent, _ = reviewed_agent([Harness(model=ScriptedModel([])), cls(ASK)])
    node = agent.nodes[f"{cls.__name__}.after_model"].bound
    assert not inspect.ismethod(node.func)
    with pytest.raises(ConfigError, match="would inherit its tools without them"):
        run(agent, config=THREAD)


@either_class
def test_a_node_whose_middleware_cannot_be_found_is_an_error(run, monkeypatch, cls):
    wrap_node_hooks(monkeypatch, keep_wrapped=False)
    agent, _ = reviewed_agent([Harness(model=ScriptedModel([])), cls(ASK)])
    with pytest.raises(StateError, match=r"the middleware of the node .* in langchain \d"):
        run(agent, config=THREAD)


def test_hidden_node_hooks_do_not_stop_an_agent_without_approvals(run, monkeypatch):
    wrap_node_hooks(monkeypatch, keep_wrapped=False)
    agent, commands = reviewed_agent([Harness(model=ScriptedModel([]))])
    run(agent, config=THREAD)
    assert commands == ["ls"]


class Asked(TypedDict):
    call: dict
    decision: dict | None


def asking_graph():
    def node(state):
        return {"decision": approvals.ask(state["call"], "Why")}

    return StateGraph(Asked).add_node(node).add_edge(START, "node").compile(InMemorySaver())


@pytest.mark.parametrize(
    "options",
    [{}, pytest.param({"interrupt_mode": "per_call"}, marks=features.per_call_approvals)],
    ids=["batched", "per call"],
)
def test_our_question_holds_all_that_the_middleware_asks(run, options):
    rule = {"allowed_decisions": ["approve", "edit", "reject"], "description": "Why"}
    agent, _ = reviewed_agent([HumanInTheLoopMiddleware({"bash": rule}, **options)])
    state = run(agent, config=THREAD)
    (theirs,) = state["__interrupt__"]
    call = state["messages"][-1].tool_calls[0]
    (ours,) = run(asking_graph(), {"call": call}, THREAD)["__interrupt__"]
    assert {key: ours.value.get(key) for key in theirs.value} == theirs.value


@pytest.mark.parametrize(
    ("answer", "decision"),
    [
        ({"decisions": [{"type": "approve"}]}, {"type": "approve"}),
        ({"type": "reject"}, {"type": "reject"}),
        ("yes", None),
    ],
)
def test_an_answer_may_have_either_shape(run, answer, decision):
    graph = asking_graph()
    run(graph, {"call": tool_call("bash", command="ls")}, THREAD)
    assert run(graph, Command(resume=answer), THREAD)["decision"] == decision
