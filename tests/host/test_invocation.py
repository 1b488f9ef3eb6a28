"""What we rely on in the object that runs a graph."""

from typing import Annotated, TypedDict

import pytest
from langgraph.channels import LastValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from deerflow_core._host.invocation import being_loaded, enclosing, runtime_of
from support import THREAD


class State(TypedDict, total=False):
    value: str


def graph_of(node, schema=State, name="node", **options):
    return StateGraph(schema).add_node(name, node).add_edge(START, name).compile(**options)


def test_a_channel_finds_the_invocation_that_loads_it(run):
    seen = []

    class Watching(LastValue):
        def from_checkpoint(self, checkpoint):
            found = being_loaded()
            seen.append(found and (found.is_resuming, found.pending_nodes(), found.questions()))
            return super().from_checkpoint(checkpoint)

    class Watched(TypedDict):
        value: Annotated[str, Watching]

    graph = graph_of(
        lambda _: {"value": interrupt("Which?")}, Watched, checkpointer=InMemorySaver()
    )
    run(graph, {"value": ""}, THREAD)
    graph.get_state(THREAD)
    run(graph, Command(resume="This."), THREAD)
    assert seen == [(False, [], []), None, (True, ["node"], ["Which?"])]


def test_the_graphs_around_a_node(run):
    def node(state, config):
        assert runtime_of(config).context == {"user": "ana"}
        return {"value": [found.path for found, _ in enclosing(config)]}

    graph = graph_of(graph_of(graph_of(node), name="inner"), name="outer")
    paths = run(graph, {"value": ""}, context={"user": "ana"})["value"]
    assert paths == [("outer", "inner"), ("outer",), ()]


def test_a_late_write_is_made_only_if_the_step_ends(run):
    attempts = []

    def node(state, config):
        invocation, _ = next(enclosing(config))
        attempts.append((invocation.notes("attempt"), invocation.input_version))
        invocation.leave_note("attempt", len(attempts))
        invocation.write_as_step_ends(lambda made: [("value", f"attempt {len(attempts)}")])
        if len(attempts) == 1:
            raise OSError

    graph = graph_of(node, checkpointer=InMemorySaver())
    with pytest.raises(OSError):
        run(graph, {"value": "given"}, THREAD)
    assert graph.get_state(THREAD).values == {"value": "given"}
    assert run(graph, None, THREAD) == graph.get_state(THREAD).values == {"value": "attempt 2"}
    run(graph, {"value": "again"}, THREAD)
    notes, inputs = zip(*attempts, strict=True)
    assert notes == ([], [1], [])
    assert inputs[0] == inputs[1] != inputs[2]
