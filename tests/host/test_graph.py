"""What we rely on among LangGraph's private keys. A new LangGraph release is judged here."""

import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict
from unittest.mock import ANY

import pytest
from langchain.agents.middleware import AgentMiddleware, AgentState
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from deerflow_core import StateError
from deerflow_core._host import graph as host
from deerflow_core._host.node import RunningNode
from deerflow_core.testing import tool_call
from support import build, returning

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


def test_a_dict_with_the_overwrite_key_bypasses_the_reducer(run):
    compiled = graph(lambda state: {"items": {host.OVERWRITE: ["new"]}})
    assert run(compiled, {"items": ["old"]})["items"] == ["new"]


def test_langgraphs_own_channels_have_known_prefixes():
    builder = StateGraph(State)
    for name in "abc":
        builder.add_node(name, lambda state: None)
    builder.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "c")
    names = builder.compile().channels
    assert [name for name in names if not name.startswith(host.OWN_PREFIXES)] == ["items"]


def test_a_tool_hooks_writes_can_wait_for_the_nodes_own(run):
    class Items(AgentState):
        items: Annotated[list, operator.add]

    class Writer(AgentMiddleware):
        state_schema = Items

        def wrap_tool_call(self, request, handler):
            config = request.runtime.config
            host.send_with_result(config, [("items", ["held"])])
            made_so_far.extend(writes for _, writes in host.step_tasks(config))
            return handler(request)

        async def awrap_tool_call(self, request, handler):
            return await self.wrap_tool_call(request, handler)

    made_so_far = []
    agent, _ = build([tool_call("fetch"), "Done."], [returning("page")], [Writer()])
    assert run(agent)["items"] == ["held"]
    assert made_so_far == [[]]


@pytest.mark.parametrize(("result", "items"), [({"items": ["own"]}, ["own"]), (None, ["sent"])])
def test_a_write_can_be_taken_back_from_the_running_task(run, result, items):
    def node(state, config):
        sent = ["sent"]
        host.send(config, [("items", sent)])
        host.drop_if_rewritten(config, {"items": sent})
        return result

    assert run(graph(node), {"items": []})["items"] == items


@pytest.mark.parametrize("is_nested", [False, True], ids=["root", "subgraph"])
def test_the_ids_of_sent_tasks_can_be_worked_out_from_a_checkpoint(run, is_nested):
    saver, live, places = InMemorySaver(), [], {}

    def worker(number, config):
        live.append([namespace for namespace, _ in host.step_tasks(config)])
        places[number] = config, host.current_checkpoint(config)
        return {"items": [number]}

    builder = StateGraph(State).add_node(worker)
    builder.add_conditional_edges(START, lambda state: [Send("worker", n) for n in (0, 1)])
    compiled = graph(builder.compile(), saver) if is_nested else builder.compile(saver)
    run(compiled, {"items": []}, CONFIG)

    config, checkpoint = places[0]
    namespaces = [places[n][0]["configurable"]["checkpoint_ns"] for n in (0, 1)]
    where = {"checkpoint_ns": namespaces[0].rpartition("|")[0], "checkpoint_id": checkpoint}
    step = saver.get_tuple({"configurable": CONFIG["configurable"] | where})
    assert live == [namespaces, namespaces]
    assert host.saved_tasks(config, step) == [(namespaces[n], [("items", [n])]) for n in (0, 1)]


def test_a_graph_that_remembers_has_one_memory_for_each_child_namespace():
    child = graph(lambda state: None, True)

    def node(state, config):
        agent = state["items"][-1]
        place = host.child_namespace(config, agent, f"task{len(state['items'])}")
        configurable = config["configurable"] | {"checkpoint_ns": place}
        memories.append(child.invoke({"items": [agent]}, {"configurable": configurable})["items"])

    memories, compiled = [], graph(node, InMemorySaver())
    for agent in ("a:1", "a:2", "a:1"):
        compiled.invoke({"items": [agent]}, CONFIG)
    assert memories == [["a:1"], ["a:2"], ["a:1", "a:1"]]


@pytest.mark.parametrize("saves", [False, True])
def test_channel_versions_order_writes_input_and_sends(run, saves):
    class Keys(TypedDict):
        given: int
        early: int
        late: int

    def look(state, config):
        keys = list(Keys.__annotations__)
        seen["since input"] = [key for key in keys if host.written_since_input(config, key)]
        seen["after early"] = [key for key in keys if host.written_after(config, key, "early")]
        seen["sent since"] = [key for key in keys if host.sent_since(config, key)]

    seen, builder = {}, StateGraph(Keys).add_node(look)
    builder.add_node("first", lambda state: Command(update={"early": 1}, goto=Send("sent", {})))
    builder.add_node("sent", lambda state: None).add_node("last", lambda state: {"late": 1})
    builder.add_edge(START, "first").add_edge("sent", "last").add_edge("last", "look")
    run(builder.compile(InMemorySaver() if saves else None), {"given": 1}, CONFIG)
    assert seen == {
        "since input": ["given", "early", "late"],
        "after early": ["late"],
        "sent since": ["given", "early"],
    }


def test_a_write_of_an_earlier_turn_is_older_than_the_input(run):
    def node(state, config):
        seen.append(host.written_since_input(config, "items"))
        return {"items": [1]}

    seen, compiled = [], graph(node, InMemorySaver())
    run(compiled, {"items": []}, CONFIG)
    run(compiled, {}, CONFIG)
    assert seen == [True, False]


@pytest.mark.parametrize(
    ("given", "is_continued"),
    [(Command(resume="yes"), True), (None, True), ({"items": []}, False)],
    ids=["answer", "no input", "new input"],
)
def test_the_loop_keeps_its_input_and_the_checkpoint_that_it_loaded(run, given, is_continued):
    def node(state, config):
        seen.append((host.is_continued(config), host.first_checkpoint(config)))
        interrupt("pause")

    seen, compiled = [], graph(node, InMemorySaver())
    run(compiled, {"items": []}, CONFIG)
    paused_at = compiled.get_state(CONFIG).config
    run(compiled, given, CONFIG)
    assert seen == [(False, ANY), (is_continued, paused_at)]
    assert compiled.checkpointer.get_tuple(seen[0][1]) is None


def test_no_input_after_update_state_is_a_new_turn(run):
    seen = []
    compiled = graph(lambda state, config: seen.append(host.is_continued(config)), InMemorySaver())
    compiled.update_state(CONFIG, {"items": []}, as_node=START)
    run(compiled, None, CONFIG)
    assert seen == [False]


@dataclass
class Update:
    items: list


@pytest.mark.parametrize("update", [{"items": [1]}, [("items", [1])], Update([1])])
def test_a_command_gives_its_update_as_pairs(update):
    assert host.writes_of(Command(update=update)) == [("items", [1])]
