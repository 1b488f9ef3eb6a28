"""The private attributes of thread pools and of asyncio's tasks."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from deerflow_core._host.threads import add_threads, own_pool, silence_if_destroyed
from deerflow_core.testing import tool_call
from support import build, results

# Only a failing test waits this many seconds.
PATIENCE = 10


def test_a_workers_first_argument_refers_to_its_pool():
    with ContextThreadPoolExecutor(1) as ours, ThreadPoolExecutor(1) as other:
        assert ours.submit(own_pool).result() is ours
        assert other.submit(own_pool).result() is None
    assert own_pool() is None


def test_a_full_pool_starts_threads_for_its_queue_when_it_is_widened():
    queued, together = threading.Event(), threading.Barrier(3, timeout=PATIENCE)

    def widen():
        queued.wait(PATIENCE)
        add_threads({}, 2)
        add_threads({}, 2)
        return together.wait()

    with ContextThreadPoolExecutor(1) as pool:
        for _ in range(5):  # Each of these makes the pool count one more idle thread.
            pool.submit(int).result()
        futures = [pool.submit(work) for work in (widen, together.wait, together.wait)]
        queued.set()
        assert sorted(future.result() for future in futures) == [0, 1, 2]
        assert pool._max_workers == 3


@pytest.mark.parametrize("pool_of", ["the graph", "the tool node"])
def test_the_pool_that_runs_the_tool_calls_is_found(monkeypatch, pool_of):
    def init(self, max_workers=None, *args, **options):
        ThreadPoolExecutor.__init__(self, 2, *args, **options)

    monkeypatch.setattr(ContextThreadPoolExecutor, "__init__", init)
    together = threading.Barrier(4, timeout=PATIENCE)

    @tool
    def meet(config: RunnableConfig):
        """Returns once four calls are running."""
        add_threads(config, 4)
        return together.wait()

    calls = [tool_call("meet") | {"id": name} for name in "abcd"]
    if pool_of == "the graph":
        state = build([calls, "Done."], [meet])[0].invoke({"messages": ["go"]})
    else:
        builder = StateGraph(MessagesState).add_node(ToolNode([meet])).add_edge(START, "tools")
        state = builder.compile().invoke({"messages": [AIMessage("", tool_calls=calls)]})
    assert sorted(result.text for result in results(state)) == ["0", "1", "2", "3"]


@pytest.mark.parametrize("is_silenced", [True, False])
def test_asyncio_logs_a_destroyed_task_unless_it_is_silenced(is_silenced):
    logged, loop = [], asyncio.new_event_loop()
    loop.set_exception_handler(lambda loop, context: logged.append(context["message"]))
    task = loop.create_task(asyncio.Event().wait())
    loop.run_until_complete(asyncio.sleep(0))
    if is_silenced:
        silence_if_destroyed(task)
    loop.close()
    del task
    gc.collect()
    assert len(logged) == (0 if is_silenced else 1)
