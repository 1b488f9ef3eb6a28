"""What we rely on in a running node: its scratchpad, its pending writes and its answers."""

import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Interrupt, interrupt
from pydantic import BaseModel, ValidationError

import features
from deerflow_core._host.node import (
    RunningNode,
    as_node,
    forget_callers_answer,
    is_invalid_resume,
    take_answers,
)
from support import THREAD

EMPTY = {"items": []}


class State(TypedDict):
    items: Annotated[list, operator.add]


def graph(*nodes, saves=True, **options):
    steps = [(f"node{index}", node) for index, node in enumerate(nodes)]
    builder = StateGraph(State).add_sequence(steps).add_edge(START, "node0")
    return builder.compile(InMemorySaver() if saves else None, **options)


def in_parts(*parts):
    """A node that runs each part once, and after a pause starts at the part that paused."""

    def node(state, config):
        running = RunningNode(config)
        done = running.notes()
        if done:
            running.skip_parts(done[-1]["counts"])
        for part in parts[len(done) :]:
            done.append({"result": part(), "counts": running.end_part()})
            running.leave_note(done[-1])
        return {"items": [note["result"] for note in done]}

    return node


def test_runnable_callable_fills_in_a_hooks_arguments(run):
    def hook(state, config, store):
        return {"items": [config["metadata"]["langgraph_node"], store]}

    store = InMemoryStore()
    node = as_node(hook, None)
    compiled = graph(lambda state: node.invoke(state), saves=False, store=store)
    assert run(compiled, EMPTY)["items"] == ["node0", store]


@features.answer_schemas
def test_langgraph_marks_an_answer_that_fails_its_schema(run):
    class Answer(BaseModel):
        value: int

    compiled = graph(lambda state: interrupt("pause", response_schema=Answer))
    run(compiled, EMPTY, THREAD)
    with pytest.raises(ValidationError) as refused:
        run(compiled, Command(resume={"value": "many"}), THREAD)
    with pytest.raises(ValidationError) as other:
        Answer(value="many")
    assert is_invalid_resume(refused.value)
    assert not is_invalid_resume(other.value)


@pytest.mark.parametrize("is_nested", [False, True], ids=["own graph", "outer graph"])
@pytest.mark.parametrize("by_id", [False, True], ids=["plain", "by id"])
def test_the_callers_answer_is_found_and_used_once(run, by_id, is_nested):
    questions, answers = [Interrupt("ask", id=digit * 32) for digit in "12"], {}

    def node(state, config):
        for question in questions[len(answers) :]:
            if not (taken := take_answers(config, [question.id])):
                raise GraphInterrupt([question])
            answers.update(taken)

    compiled = graph(graph(node, saves=False)) if is_nested else graph(node)
    run(compiled, EMPTY, THREAD)
    run(compiled, Command(resume={"1" * 32: "yes"} if by_id else "yes"), THREAD)
    assert run(compiled, None, THREAD)["__interrupt__"][0].id == "2" * 32
    assert answers == {"1" * 32: "yes"}


def test_the_scratchpad_counts_down_to_the_recursion_limit(run):
    def node(state, config):
        return {"items": [RunningNode(config).steps_left]}

    compiled = graph(node, node, saves=False)
    assert run(compiled, EMPTY, {"recursion_limit": 10})["items"] == [9, 8]


@pytest.mark.parametrize(("stop", "note"), [("pause", "kept"), ("error", None)])
def test_pending_writes_tell_a_pause_from_an_error(run, stop, note):
    seen = []

    def node(state, config):
        running = RunningNode(config)
        seen.append(running.note_before_pause("name"))
        if len(seen) == 1:
            running.leave_named_note("name", "kept")
            if stop == "error":
                raise LookupError
            interrupt("pause")

    compiled = graph(node)
    if stop == "error":
        with pytest.raises(LookupError):
            run(compiled, EMPTY, THREAD)
    else:
        run(compiled, EMPTY, THREAD)
    run(compiled, None, THREAD)
    assert seen == [None, note]


def test_no_stream_shows_a_note(run):
    def node(state, config):
        RunningNode(config).leave_note("private note")
        return {"items": ["result"]}

    modes = ["updates", "values", "tasks"]
    shown = str(run.stream(graph(node), EMPTY, THREAD, stream_mode=modes))
    assert "result" in shown
    assert "private note" not in shown


def test_a_subgraphs_namespace_comes_from_the_subgraph_counter():
    def node(state, config):
        RunningNode(config).skip_subgraphs(3)
        return child.invoke(EMPTY)

    def name(state, config):
        return {"items": [config["configurable"]["checkpoint_ns"]]}

    child = graph(name, saves=False)
    (namespace,) = graph(node).invoke(EMPTY, THREAD)["items"]
    assert namespace.split("|")[1] == "3"


@pytest.mark.parametrize("by_id", [False, True], ids=["plain", "by id"])
def test_answers_are_matched_to_interrupts_by_count(run, by_id):
    compiled = graph(in_parts(*(lambda name=name: interrupt(name) for name in "abc")))
    state = run(compiled, EMPTY, THREAD)
    for name in "abc":
        (asked,) = state["__interrupt__"]
        assert asked.value == name
        answer = name.upper()
        state = run(compiled, Command(resume={asked.id: answer} if by_id else answer), THREAD)
    assert state["items"] == ["A", "B", "C"]


@pytest.mark.parametrize("by_id", [False, True], ids=["plain", "by id"])
def test_earlier_answers_can_be_told_from_the_new_one(run, by_id):
    seen = []

    def node(state, config):
        running = RunningNode(config)
        seen.append((*running.open_interrupt(), running.collect_answers()))
        return {"items": [interrupt("a"), interrupt("b")]}

    compiled = graph(node)
    state = run(compiled, EMPTY, THREAD)
    for answer in "AB":
        (asked,) = state["__interrupt__"]
        state = run(compiled, Command(resume={asked.id: answer} if by_id else answer), THREAD)
    assert seen == [(None, [], 0), ("a", [], 1), ("b", ["A"], 2)]
    assert state["items"] == ["A", "B"]


def test_the_first_interrupts_id_comes_from_the_nodes_namespace(run):
    def node(state, config):
        interrupt(Interrupt.from_ns(None, config["configurable"]["checkpoint_ns"]).id)

    (asked,) = run(graph(node), EMPTY, THREAD)["__interrupt__"]
    assert asked.id == asked.value


def test_task_results_are_matched_to_calls_by_count():
    @task
    def echo(value):
        return value

    def second():
        result = echo("second").result()
        interrupt("pause")
        return result

    compiled = graph(in_parts(lambda: echo("first").result(), second))
    compiled.invoke(EMPTY, THREAD)
    assert compiled.invoke(Command(resume="go"), THREAD)["items"] == ["first", "second"]


def test_a_resumed_node_has_the_resuming_flag_until_its_part_ends(run):
    def node(state, config):
        running = RunningNode(config)
        interrupt("pause")
        before = config["configurable"].get("__pregel_resuming")
        running.end_part()
        return {"items": [before, config["configurable"].get("__pregel_resuming")]}

    compiled = graph(node)
    run(compiled, EMPTY, THREAD)
    assert run(compiled, Command(resume="go"), THREAD)["items"] == [True, None]


def test_a_later_parts_question_has_the_id_that_newer_releases_give_it(run):
    def node(state, config):
        places.append(config["configurable"]["checkpoint_ns"])
        running = RunningNode(config)
        interrupt("first")
        running.end_part()
        try:
            interrupt("second")
        except GraphInterrupt as error:
            running.number_interrupts(error)
            raise

    places, compiled = [], graph(node)
    (first,) = run(compiled, EMPTY, THREAD)["__interrupt__"]
    (second,) = run(compiled, Command(resume="yes"), THREAD)["__interrupt__"]
    assert first.id != second.id == Interrupt.from_ns(None, f"{places[0]}|1").id


def test_forgetting_an_answer_does_not_repeat_the_update_that_came_with_it(run):
    def node(state, config):
        interrupt("first")
        forget_callers_answer(config)
        forget_callers_answer(config)
        return {"items": [interrupt("second")]}

    compiled = graph(node)
    run(compiled, EMPTY, THREAD)
    run(compiled, Command(resume="yes", update={"items": ["update"]}), THREAD)
    (second,) = run(compiled, None, THREAD)["__interrupt__"]
    assert run(compiled, Command(resume={second.id: "no"}), THREAD)["items"] == ["update", "no"]
