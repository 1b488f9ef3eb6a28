"""How a graph's invocation ends: the loop's exit stack, its status, and the pools it waits for."""

import threading
import time
from contextlib import suppress

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt

from deerflow_core._host.exits import at_exit, cancelled_with_run
from deerflow_core._host.graph import pregel_loop
from deerflow_core._host.threads import own_pool
from deerflow_core.testing import tool_call
from support import THREAD

# Only a failing test waits this many seconds.
PATIENCE = 10


class Ticket:
    """Stands in for a sub-agent's ticket."""

    state = "running"

    def __init__(self):
        self.ended = threading.Event()

    def end(self, state):
        self.state = state
        self.ended.set()


def graph(*nodes, saver=None):
    steps = [(f"node{index}", node) for index, node in enumerate(nodes)]
    return StateGraph(MessagesState).add_sequence(steps).add_edge(START, "node0").compile(saver)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)


def fail(state):
    raise LookupError


@pytest.mark.parametrize(
    ("last", "limit", "error", "is_done"),
    [
        (lambda state: None, 10, None, True),
        (fail, 10, LookupError, False),
        (lambda state: None, 1, GraphRecursionError, False),
    ],
    ids=["done", "failed", "out of steps"],
)
def test_the_loops_exit_stack_and_status_tell_how_it_ended(run, last, limit, error, is_done):
    seen = []

    def leave(error, is_done, mode="sync"):
        seen.append((mode, error and type(error), is_done))

    async def aleave(error, is_done):
        leave(error, is_done, "async")

    compiled = graph(lambda state, config: at_exit(config, leave, aleave), last)
    with suppress(LookupError, GraphRecursionError):
        run(compiled, config={"recursion_limit": limit})
    assert seen == [(run.mode, error, is_done)]


def test_a_paused_loop_is_not_done():
    seen = []

    def node(state, config):
        at_exit(config, lambda error, is_done: seen.append(is_done), None)
        interrupt("pause")

    graph(node, saver=InMemorySaver()).invoke({"messages": []}, THREAD)
    assert seen == [False]


@pytest.mark.parametrize("is_nested", [False, True], ids=["own graph", "outer graph"])
def test_the_exit_stack_is_unwound_before_the_loop_waits_for_its_nodes(is_nested):
    ticket = Ticket()

    def node(state):
        with cancelled_with_run(ticket):
            get_stream_writer()("waiting")
            ticket.ended.wait(PATIENCE)

    compiled = graph(graph(node)) if is_nested else graph(node)
    stream = compiled.stream({"messages": []}, stream_mode="custom", subgraphs=True)
    next(stream)
    stream.close()
    assert ticket.state == "cancelled"


def test_the_loops_pool_is_the_last_of_its_exit_callbacks():
    ticket = Ticket()

    def node(state, config):
        stack = pregel_loop(config, "the stack", lambda loop: loop.stack)
        get_stream_writer()("started")
        wait_until(lambda: not stack._exit_callbacks)
        with cancelled_with_run(ticket):
            pass

    stream = graph(node).stream({"messages": []}, stream_mode="custom")
    next(stream)
    with pytest.raises(KeyboardInterrupt):
        stream.throw(KeyboardInterrupt())
    assert ticket.state == "cancelled"


@pytest.mark.parametrize(
    ("error", "is_late", "state"),
    [
        (KeyboardInterrupt, False, "cancelled"),
        (KeyboardInterrupt, True, "cancelled"),
        (LookupError, False, "running"),
    ],
)
def test_a_tool_node_waits_for_its_calls_in_its_pools_shutdown(error, is_late, state):
    ticket, started = Ticket(), threading.Event()

    @tool
    def stop():
        """Raises once the other call has started."""
        started.wait(PATIENCE)
        raise error

    @tool
    def wait():
        """Holds the ticket until the pool is being shut down."""
        if is_late:
            started.set()
            wait_until(lambda: own_pool()._shutdown)
        with cancelled_with_run(ticket):
            started.set()
            wait_until(lambda: own_pool()._shutdown)

    calls = [tool_call(name) | {"id": name} for name in ("stop", "wait")]
    with pytest.raises(error):
        graph(ToolNode([stop, wait])).invoke({"messages": [AIMessage("", tool_calls=calls)]})
    assert ticket.state == state
