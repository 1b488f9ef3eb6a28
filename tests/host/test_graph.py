"""What we rely on among LangGraph's private keys. A new LangGraph release is judged here."""

import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from deerflow_core import StateError
from deerflow_core._host import graph as host
from deerflow_core._host.node import RunningNode

CONFIG = {"configurable": {"thread_id": "1"}}


class State(TypedDict):
    items: Annotated[list, operator.add]


def graph(node, saver=None):
    builder = StateGraph(State).add_node("node", node).add_node("after", lambda state: None)
    return builder.add_edge(START, "node").add_edge("node", "after").compile(saver)


def test_channels_have_the_real_reducers_and_name_the_nodes(run):
    def node(state, config):
        channels = host.channels(config)
        twin = channels["items"].copy()
        twin.update([[2]])
        return {"items": [twin.get(), host.node_names(channels)]}

    assert run(graph(node), {"items": [1]})["items"] == [1, [1, 2], ["node", "after"]]
    assert host.channels({}) == {}


def test_send_writes_beside_the_result(run):
    def node(state, config):
        host.send(config, [("items", ["sent"])])
        return {"items": ["returned"]}

    assert run(graph(node), {"items": []})["items"] == ["sent", "returned"]


@pytest.mark.parametrize("saver", [None, InMemorySaver()])
def test_the_checkpointer_is_found(saver):
    found = []
    compiled = graph(lambda state, config: found.append(host.checkpointer(config)), saver)
    compiled.invoke({"items": []}, CONFIG)
    assert [type(one) for one in found] == [type(saver)]


def test_notes_outlast_a_pause_and_come_back_in_order(run):
    def node(state, config):
        running = RunningNode(config)
        notes = running.notes()
        if len(notes) < 2:
            running.leave_note(len(notes))
            interrupt("pause")
        return {"items": [notes, running.caller_writes()]}

    compiled = graph(node, InMemorySaver())
    run(compiled, {"items": []}, CONFIG)
    run(compiled, None, CONFIG)
    result = run(compiled, Command(update={"items": ["x"]}), CONFIG)
    assert result["items"] == ["x", [0, 1], [("items", ["x"])]]


def test_reading_the_counts_does_not_advance_them():
    def node(state, config):
        running = RunningNode(config)
        task(lambda: None)().result()
        graph(lambda state: None).invoke({"items": []})
        interrupt("pause")
        return {"items": [running.counts(), running.counts()]}

    compiled = graph(node, InMemorySaver())
    compiled.invoke({"items": []}, CONFIG)
    assert compiled.invoke(Command(resume=1), CONFIG)["items"] == [[1, 1, 1], [1, 1, 1]]


@pytest.mark.parametrize("use", [host.channels, RunningNode, lambda config: host.send(config, [])])
def test_an_unknown_langgraph_is_named_in_the_error(use):
    with pytest.raises(StateError, match=r"cannot find .* in langgraph \d"):
        use({"configurable": {"checkpoint_ns": "node:1"}})
