"""Children run in real graphs, under the smallest `task` tool that can carry their state."""

import operator
import random
import threading
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, TypedDict

import pytest
from deepagents.middleware.filesystem import FilesystemState
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.channels import EphemeralValue, Topic, UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Command, Overwrite, interrupt

import features
from deerflow_core._delegation.state import changes, child_input, child_schema, schema_key
from deerflow_core._host import graph as host
from deerflow_core.testing import ScriptedModel, tool_call

THREAD = {"configurable": {"thread_id": "1"}}


def schema(**fields):
    return TypedDict("State", {**AgentState.__annotations__, **fields})


def calling(*calls):
    def reply(request):
        return "done" if request.messages[-1].type == "tool" else list(calls)

    return ScriptedModel(reply, usage=None)


class Family:
    """A parent with one child per job: a write, a function of its state, or a runnable."""

    def __init__(self, state_schema, *jobs):
        self.given, self.changes, self.keys = {}, {}, set()

        @tool
        def work(job: int, runtime: ToolRuntime):
            """Works."""
            writes = jobs[job](runtime.state) if callable(jobs[job]) else jobs[job]
            reply = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
            return Command(update={**writes, "messages": [reply]})

        @tool
        def task(job: int, runtime: ToolRuntime):
            """Delegates."""
            channels = host.channels(runtime.config)
            own = jobs[job] if hasattr(jobs[job], "invoke") else None
            child = own or create_agent(
                calling(tool_call("work", job=job)), [work], state_schema=child_schema(channels)
            )
            self.keys.add(schema_key(channels))
            given = self.given[job] = child_input(runtime.state, channels, own)
            final = child.invoke({**given, "messages": [("user", "brief")]})
            found = self.changes[job] = changes(given, final, channels)
            reply = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
            return Command(update={**found.update, "messages": [reply]})

        model = calling(*(tool_call("task", job=job) for job in range(len(jobs))))
        self.agent = create_agent(
            model, [task], state_schema=state_schema, checkpointer=InMemorySaver()
        )

    def __call__(self, run, **state):
        return run(self.agent, {"messages": [("user", "go")], **state}, THREAD)


def channels_of(**fields):
    graph = StateGraph(TypedDict("State", fields))
    return graph.add_node("n", lambda state: {}).add_edge(START, "n").compile().channels


def deleting(left, right):
    return {key: value for key, value in {**left, **right}.items() if value is not None}


def deep(left, right):
    both = {k: deep(left[k], v) for k, v in right.items() if isinstance(left.get(k), dict)}
    return {**left, **right, **both}


def add_each(left, right):
    return {**left, **{k: left[k] + v if k in left else v for k, v in right.items()}}


def note(id, text="x"):
    return AIMessage(text, id=id)


REDUCERS = {
    "list": (list, operator.add, ["p"], ["a"], ["p"]),
    "prepend": (list, lambda a, b: b + a, [1, 2], [3, 4], [5]),
    "window": (list, lambda a, b: (a + b)[-3:], [1, 2, 3], [4], [5]),
    "one item": (list, lambda a, b: [*a, b], "p", "a", "b"),
    "sum": (int, operator.add, 10, 1, -3),
    "float sum": (float, operator.add, 0.5, 0.25, 2.0),
    "product": (Any, operator.mul, 2, 3, 5),
    "max": (int, lambda a, b: max(a, b), 3, 9, 5),
    "min": (Any, lambda a, b: min(a, b), 7, 2, 5),
    "or": (bool, operator.or_, False, True, False),
    "text": (str, operator.add, "p", "a", "b"),
    "lines": (str, lambda a, b: f"{a}\n{b}", "p", "a", "b"),
    "union": (set, operator.or_, {1}, {2}, {1, 3}),
    "sorted union": (list, lambda a, b: sorted({*a, *b}), [5], [1], [5, 9]),
    "merge": (dict, operator.or_, {"a": 0, "b": 0}, {"a": 1}, {"b": None}),
    "nested merge": (dict, operator.or_, {"a": {"x": 0, "y": 0}}, {"a": {"x": 1}}, {"b": {}}),
    "deleting": (dict, deleting, {"a": 0, "b": 0}, {"a": None}, {"b": 2}),
    "deep": (dict, deep, {"k": {"a": 0, "b": 0}}, {"k": {"a": 1}}, {"k": {"b": 2}}),
    "counters": (dict, add_each, {"n": 5, "l": [0]}, {"n": 1, "l": [1]}, {"n": 2, "l": [2]}),
    "Counter": (Counter, operator.add, Counter(n=5), Counter(n=1), Counter(n=2)),
    "messages": (
        list,
        add_messages,
        [note("1"), note("2"), note("3")],
        [RemoveMessage("1"), note("4")],
        [note("2", "edited")],
    ),
}


@pytest.mark.parametrize("name", REDUCERS)
def test_two_children_end_as_if_they_had_written_to_the_parent(run, name):
    kind, reducer, start, first, second = REDUCERS[name]
    family = Family(schema(key=Annotated[kind, reducer]), {"key": first}, {"key": second})
    seeded = start if kind is Any else reducer(kind(), start)
    assert family(run, key=start)["key"] == reducer(reducer(seeded, first), second)
    assert not any(found.deferred for found in family.changes.values())


def test_deep_agents_files(run):
    def file(text):
        return {"content": text, "encoding": "utf-8"}

    family = Family(
        FilesystemState,
        {"files": {"/a": file("A"), "/gone": None}},
        {"files": {"/b": file("B"), "/new": file("N")}},
    )
    state = family(run, files={"/a": file("a"), "/b": file("b"), "/gone": file("g")})
    assert state["files"] == {"/a": file("A"), "/b": file("B"), "/new": file("N")}


def test_an_accumulating_topic(run):
    fields = schema(key=Annotated[list, Topic(str, accumulate=True)])
    assert Family(fields, {"key": "a"}, {"key": "b"})(run, key=["p"])["key"] == ["p", "a", "b"]


def test_changes_from_before_an_interrupt_count_once(run):
    family = Family(
        schema(key=Annotated[list, operator.add], pair=tuple),
        lambda state: {"key": [interrupt("?")]},
        {"key": ["b"]},
    )
    assert "__interrupt__" in family(run, key=["p"], pair=(1, 2))
    assert run(family.agent, Command(resume="a"), THREAD)["key"] == ["p", "a", "b"]
    assert family.changes[0].deferred == {} and len(family.keys) == 1


def test_keys_without_a_reducer_are_parked_only_if_changed(run):
    family = Family(schema(a=str, b=str, c=NotRequired[int]), {"a": "new", "b": "b"}, {"c": 0})
    family(run, a="a", b="b")
    assert family.changes == {0: ({}, {"a": "new"}), 1: ({}, {"c": 0})}


def test_the_fallback_is_a_parked_overwrite(run, caplog):
    family = Family(schema(key=Annotated[list, operator.add]), {"key": Overwrite(["only"])})
    family(run, key=["p"])
    assert family.changes[0].update == {} and "'key'" in caplog.text
    family.agent.update_state(THREAD, family.changes[0].deferred)
    assert family.agent.get_state(THREAD).values["key"] == ["only"]


def test_private_keys_pass_neither_way(run):
    def batches(left, writes):
        return [*left, *(item for write in writes for item in write)]

    hidden = {
        "plain": NotRequired[Annotated[list, PrivateStateAttr]],
        "inner": Annotated[NotRequired[list], PrivateStateAttr],
        "reduced": Annotated[list, PrivateStateAttr, operator.add],
        "untracked": Annotated[list, UntrackedValue, PrivateStateAttr],
        "ephemeral": Annotated[list, EphemeralValue],
        **dict.fromkeys(("todos", "memory_contents", "skills_metadata", "deerflow_x"), list),
    }
    if features.DeltaChannel:
        hidden["delta"] = Annotated[list, features.DeltaChannel(batches), PrivateStateAttr]
    shared = {"sandbox": list, "result": Annotated[list, OmitFromInput, operator.add]}
    channels = create_agent(calling(), state_schema=schema(**hidden, **shared)).channels
    state = {key: [1] for key in (*hidden, *shared, "messages", "remaining_steps")}
    given = child_input(state, channels)
    assert given == {"sandbox": [1], "result": [1]}
    assert changes(given, {key: [1, 2] for key in state}, channels) == (
        {"result": [2]},
        {"sandbox": [1, 2]},
    )
    child = create_agent(calling(), state_schema=child_schema(channels))
    assert run(child, {**state, "messages": ["go"]}).keys() == {"messages", *shared}


def test_a_live_object_is_lent_and_never_parked(run):
    lock = threading.Lock()
    channels = create_agent(
        calling(), state_schema=schema(k=Annotated[Any, UntrackedValue])
    ).channels
    given = child_input({"k": lock}, channels)
    child = create_agent(calling(), state_schema=child_schema(channels))
    assert run(child, {**given, "messages": ["go"]})["k"] is lock
    assert changes(given, {"k": object()}, channels) == ({}, {})


def test_a_plain_agent_shares_nothing():
    channels = create_agent(calling()).channels
    assert child_input({"messages": [1]}, channels) == {}
    assert child_schema(channels) is AgentState and schema_key(channels) == ()


def test_the_schema_key_tells_reducers_apart():
    reducers = (operator.add, operator.add, lambda a, b: a, lambda a, b: b)
    keys = [schema_key(channels_of(key=Annotated[int, reducer])) for reducer in reducers]
    assert keys[0] == keys[1] and len(set(keys)) == 3


@dataclass
class Plan:
    steps: list


def test_a_child_that_mutates_its_input(run):
    def mutate(state):
        state["data"]["rows"].append(2)
        state["plan"].steps.append("b")
        return {}

    family = Family(schema(data=dict, plan=Plan), mutate)
    state = family(run, data={"rows": [1]}, plan=Plan(["a"]))
    assert (state["data"], state["plan"]) == ({"rows": [1]}, Plan(["a"]))
    assert family.changes[0].deferred == {"data": {"rows": [1, 2]}, "plan": Plan(["a", "b"])}


def test_a_reducer_that_works_in_place():
    channels = channels_of(key=Annotated[list, operator.iadd])
    state = {"key": ["p"]}
    given = child_input(state, channels)
    given["key"] += ["a"]
    assert changes(given, given, channels).update == {"key": ["a"]} and state == {"key": ["p"]}


class Array:
    """Compares as NumPy's arrays do."""

    def __init__(self, *items):
        self.items, self.shape = items, (len(items),)

    def __eq__(self, other):
        return Array(*(a == b for a, b in zip(self.items, other.items, strict=True)))

    def __bool__(self):
        raise ValueError("ambiguous")

    def all(self):
        return all(self.items)


def test_values_that_are_hard_to_compare():
    cycle = []
    cycle.append(cycle)
    channels = channels_of(a=Any, b=Any, nan=Any, cycle=Any, c=Annotated[dict, operator.or_])
    state = {"a": Array(1), "b": Array(1), "nan": [float("nan")], "c": {"x": Array(1, 2)}}
    given = child_input({**state, "cycle": cycle}, channels)
    final = {**given, "a": Array(1), "b": Array(1, 2), "nan": [float("nan")]}
    found = changes(given, {**final, "c": {"x": Array(1, 2), "y": Array(3)}}, channels)
    assert (list(found.deferred), list(found.update["c"])) == (["b"], ["y"])


def test_a_runnable_that_returns_only_its_update_removes_nothing(run):
    fields = schema(files=Annotated[dict, deleting], log=Annotated[list, operator.add])
    child = RunnableLambda(lambda state: {"messages": [], "files": {"b": 2}, "log": ["a"]})
    state = Family(fields, child)(run, files={"a": 1}, log=["p"])
    assert (state["files"], state["log"]) == ({"a": 1, "b": 2}, ["p", "a"])


def test_a_graph_that_does_not_take_a_key_as_input(run):
    own = schema(n=Annotated[int, operator.add], log=list)
    child = StateGraph(own, input_schema=schema(log=list), output_schema=own)
    child.add_node("work", lambda state: {"n": 1, "log": ["a"]}).add_edge(START, "work")
    fields = schema(n=Annotated[int, operator.add], log=Annotated[list, operator.add])
    state = Family(fields, child.compile())(run, n=10, log=["p"])
    assert (state["n"], state["log"]) == (11, ["p", "a"])


@pytest.mark.parametrize(
    ("kind", "reducer", "draw"),
    [
        (list, operator.add, lambda r: r.choices([1, 2, {"a": 1}], k=r.randrange(3))),
        (int, operator.add, lambda r: r.randint(-3, 3)),
        (float, operator.add, lambda r: r.uniform(-1, 1) * 10 ** r.randint(-4, 4)),
        (float, lambda a, b: max(a, b), lambda r: r.random() * 10 ** r.randint(-14, 4)),
        (set, operator.or_, lambda r: set(r.choices(range(9), k=2))),
        (dict, deleting, lambda r: {r.randrange(4): r.choice([None, r.random(), {"x": 1}])}),
    ],
)
def test_random_writes_of_a_child_then_a_sibling(kind, reducer, draw):
    rng, channels = random.Random(5), channels_of(key=Annotated[kind, reducer])
    for _ in range(200):
        start = reducer(reducer(kind(), draw(rng)), draw(rng))
        final = reducer(reducer(start, draw(rng)), draw(rng))
        found = changes(child_input({"key": start}, channels), {"key": final}, channels)
        other = {"other": 1} if kind is dict else draw(rng)
        merged = reducer(reducer(start, other), found.update.get("key", kind()))
        extra = final[len(start) :] if kind is list else None
        expected = start + other + extra if kind is list else reducer(final, other)
        assert not found.deferred
        assert merged == (pytest.approx(expected, abs=1e-9) if kind is float else expected)
