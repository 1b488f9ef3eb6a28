"""A fused node that pauses or fails must resume as separate nodes would."""

import asyncio
import json
import operator
import threading
from collections import Counter
from pathlib import Path
from typing import Annotated, NotRequired

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents import middleware as lc
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Overwrite, interrupt

from deerflow_core import Dispatcher, StateError
from deerflow_core.testing import ScriptedModel, tool_call

CONFIG = {"configurable": {"thread_id": "1"}}
FIXTURE = json.loads((Path(__file__).parents[1] / "fixtures/dispatch_journal_v1.json").read_text())


class State(AgentState):
    trail: NotRequired[Annotated[list, operator.add]]
    last: NotRequired[str]
    hidden: NotRequired[Annotated[str, PrivateStateAttr]]
    handle: NotRequired[Annotated[object, UntrackedValue, PrivateStateAttr]]


class Stack:
    """Builds agents whose `before_model` hooks are the given functions, and counts their runs."""

    def __init__(self, fused=True):
        self.fused = fused
        self.runs = Counter()
        self.saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))

    def agent(self, **hooks):
        stack = [self._hook(name, function) for name, function in hooks.items()]
        return create_agent(
            ScriptedModel(lambda request: "done", usage=None),
            middleware=[Dispatcher(stack)] if self.fused else stack,
            checkpointer=self.saver,
        )

    def _hook(self, name, function):
        @lc.before_model(name=name, state_schema=State)
        def hook(state, runtime):
            self.runs[name] += 1
            return function()

        return hook


@pytest.fixture(params=["fused", "plain"])
def stack(request):
    """The plain list too, which shows that what is expected is LangChain's behaviour."""
    return Stack(request.param == "fused")


def ask(question):
    return lambda: {"trail": [f"{question}: {interrupt(question)}"]}


def question(result):
    [only] = result["__interrupt__"]
    return only


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_finished_hooks_do_not_run_again_in_a_rebuilt_agent(run, stack, durability):
    given = "go"
    for answer in ("yes", "no", "unused"):
        agent = stack.agent(first=lambda: {"trail": ["first"]}, a=ask("a"), b=ask("b"))
        result = run(agent, given, CONFIG, durability=durability)
        given = Command(resume=answer)
    assert result["trail"] == ["first", "a: yes", "b: no"]
    assert stack.runs == {"first": 1, "a": 2, "b": 2}


def test_a_run_resumes_from_a_database(stack, tmp_path):
    for given in ({"messages": ["go"]}, Command(resume="yes"), None, Command(resume="no")):
        with SqliteSaver.from_conn_string(str(tmp_path / "db")) as stack.saver:
            agent = stack.agent(
                first=lambda: {"trail": Overwrite(["first"])}, a=ask("a"), b=ask("b")
            )
            result = agent.invoke(given, CONFIG)
    assert result["trail"] == ["first", "a: yes", "b: no"]
    assert stack.runs["first"] == 1


@pytest.mark.parametrize("by_id", [False, True])
def test_one_hooks_answer_never_goes_to_another(run, stack, by_id):
    agent = stack.agent(a=ask("a"), b=ask("b"))
    first = question(run(agent, "go", CONFIG))
    answer = Command(resume={first.id: "yes"} if by_id else "yes")
    assert question(run(agent, answer, CONFIG)).value == "b"
    # A retry, or the same answer delivered twice.
    for _ in range(2):
        assert question(run(agent, answer if by_id else None, CONFIG)).value == "b"
    assert run(agent, Command(resume="no"), CONFIG)["trail"] == ["a: yes", "b: no"]


@pytest.mark.parametrize("by_id", [False, True])
def test_an_answer_that_is_no_longer_wanted_is_dropped(run, stack, by_id):
    agent = stack.agent(a=lambda: ask("a")() if stack.runs["a"] == 1 else None, b=ask("b"))
    first = question(run(agent, "go", CONFIG))
    answer = Command(resume={first.id: "yes"} if by_id else "yes")
    assert question(run(agent, answer, CONFIG)).value == "b"
    assert run(agent, Command(resume="no"), CONFIG)["trail"] == ["b: no"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("database", [False, True])
def test_each_update_that_comes_with_an_answer_is_applied_once(stack, durability, database):
    with SqliteSaver.from_conn_string(":memory:") as sqlite:
        stack.saver = sqlite if database else stack.saver
        agent = stack.agent(**{name: ask(name) for name in "abcde"})
        agent.invoke({"messages": ["go"]}, CONFIG, durability=durability)
        for update in ({"trail": ["1"], "last": "1"}, None, {"trail": ["2"]}, None, None):
            result = agent.invoke(Command(resume="y", update=update), CONFIG, durability=durability)
    assert result["trail"] == ["1", "a: y", "b: y", "2", "c: y", "d: y", "e: y"]


def test_the_callers_update_lands_after_the_finished_hooks(run, stack):
    def first():
        return {"last": "hook", "trail": ["hook"], "messages": [HumanMessage("hook", id="m")]}

    agent = stack.agent(first=first, a=ask("a"), b=ask("b"))
    run(agent, "go", CONFIG)
    update = {"last": "caller", "trail": ["caller"], "messages": [HumanMessage("caller", id="m")]}
    run(agent, Command(resume="yes", update=update), CONFIG)
    result = run(agent, Command(resume="no"), CONFIG)
    assert result["trail"] == ["hook", "caller", "a: yes", "b: no"]
    assert result["last"] == "caller"
    assert [message.content for message in result["messages"]] == ["go", "caller", "done"]


def test_each_hooks_subgraph_keeps_its_own_checkpoints(run, stack):
    def subgraph(name):
        graph = StateGraph(State).add_node("ask", lambda state: ask(name)()).add_edge(START, "ask")
        return lambda: {"trail": graph.compile().invoke({"messages": []})["trail"]}

    agent = stack.agent(a=subgraph("a"), b=subgraph("b"))
    result = run(agent, "go", CONFIG)
    for answer in ("yes", "no"):
        result = run(agent, Command(resume={question(result).id: answer}), CONFIG)
    assert result["trail"] == ["a: yes", "b: no"]
    assert stack.runs == {"a": 2, "b": 2}


def test_an_untracked_value_is_not_stored(run, stack):
    agent = stack.agent(first=lambda: {"handle": threading.Lock(), "last": "kept"}, a=ask("a"))
    run(agent, "go", CONFIG)
    assert run(agent, Command(resume="yes"), CONFIG)["last"] == "kept"


def test_a_cancelled_run_resumes_at_the_hook_that_was_running():
    async def scenario():
        runs, waiting = Counter(), asyncio.Event()

        @lc.before_model(state_schema=State)
        async def first(state, runtime):
            runs["first"] += 1
            return {"trail": ["first"]}

        @lc.before_model
        async def slow(state, runtime):
            if not waiting.is_set():
                waiting.set()
                await asyncio.Future()

        agent = create_agent(
            ScriptedModel(["done"], usage=None),
            middleware=[Dispatcher([first, slow])],
            checkpointer=InMemorySaver(),
        )
        running = asyncio.create_task(agent.ainvoke({"messages": ["go"]}, CONFIG))
        await waiting.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        return (await agent.ainvoke(None, CONFIG))["trail"], runs

    assert asyncio.run(scenario()) == (["first"], {"first": 1})


def test_the_journal_is_in_no_stream_and_no_state(run):
    agent = Stack().agent(first=lambda: {"hidden": "private words"}, a=ask("a"))
    modes = ["values", "updates", "messages", "tasks", "checkpoints", "debug"]
    assert "private words" not in str(run.stream(agent, "go", CONFIG, stream_mode=modes))
    assert [task.name for task in agent.get_state(CONFIG).tasks] == ["Dispatcher.before_model"]
    assert set(run(agent, Command(resume="yes"), CONFIG)) == {"messages", "trail"}
    assert agent.get_state(CONFIG).values["hidden"] == "private words"


def test_after_update_state_the_node_starts_again_and_still_takes_the_answer(run):
    stack = Stack()
    agent = stack.agent(first=lambda: {"trail": ["first"]}, a=ask("a"))
    run(agent, "go", CONFIG)
    agent.update_state(CONFIG, {"trail": ["edit"]})
    assert run(agent, Command(resume="yes"), CONFIG)["trail"] == ["edit", "first", "a: yes"]
    assert stack.runs["first"] == 2


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_parallel_agents_inside_tool_calls_resume_one_by_one(run, durability):
    effects = Counter()

    @lc.after_model(state_schema=State)
    def count(state, runtime):
        effects[state["messages"][0].content, len(state["messages"])] += 1
        return {"trail": ["counted"]}

    def risky(text: str) -> str:
        """Needs approval."""
        effects[text] += 1
        return "ran"

    def child_turn(request):
        name = request.messages[0].content
        return tool_call("risky", text=name) if len(request.messages) < 5 else name

    child = create_agent(
        ScriptedModel(child_turn, usage=None),
        [risky],
        middleware=[Dispatcher([lc.HumanInTheLoopMiddleware({"risky": True}), count])],
    )

    def work(name: str) -> str:
        """Delegates."""
        return str(child.invoke({"messages": [name]})["trail"])

    async def awork(name):
        return str((await child.ainvoke({"messages": [name]}))["trail"])

    parent = create_agent(
        ScriptedModel([[tool_call("work", name=name) for name in "xyz"], "done"], usage=None),
        [StructuredTool.from_function(work, awork)],
        checkpointer=Stack().saver,
    )
    result = run(parent, "go", CONFIG, durability=durability)
    assert len(result["__interrupt__"]) == 3
    for _ in range(6):
        pending = result["__interrupt__"][-1]
        [action] = pending.value["action_requests"]
        decision = {"type": "reject" if action["args"]["text"] == "y" else "approve"}
        answer = Command(resume={pending.id: {"decisions": [decision]}})
        result = run(parent, answer, CONFIG, durability=durability)
    assert [m.content for m in result["messages"][2:]] == [*[str(["counted"] * 3)] * 3, "done"]
    assert effects == {"x": 2, "z": 2} | {(name, n): 1 for name in "xyz" for n in (2, 4, 6)}


def paused_with(stack, note):
    """An agent paused at its second hook, whose stored journal is swapped for `note`."""
    agent = stack.agent(first=lambda: {"trail": Overwrite(["first"]), "last": "x"}, a=ask("a"))
    agent.invoke({"messages": ["go"]}, CONFIG)
    for writes in stack.saver.writes.values():
        for key, (task, channel, stored, path) in writes.items():
            if channel == "__return__":
                writes[key] = task, channel, stack.saver.serde.dumps_typed(note), path
                return agent, stack.saver.serde.loads_typed(stored)
    raise AssertionError("no journal was stored")


def test_the_stored_format_is_that_of_version_1():
    agent, stored = paused_with(Stack(), FIXTURE)
    assert stored == FIXTURE
    assert agent.invoke(Command(resume="yes"), CONFIG)["trail"] == ["first", "a: yes"]


def test_a_journal_of_another_version_is_refused():
    agent, _ = paused_with(Stack(), {"version": 2})
    with pytest.raises(StateError, match="version 2"):
        agent.invoke(Command(resume="yes"), CONFIG)
