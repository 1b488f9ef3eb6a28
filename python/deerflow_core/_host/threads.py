"""The thread pools of a sync graph, and asyncio's tasks, through their private attributes."""

import asyncio
import threading
import weakref
from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ContextThreadPoolExecutor

from deerflow_core._errors import StateError
from deerflow_core._host.graph import pregel_loop


def own_pool() -> ContextThreadPoolExecutor | None:
    """The LangChain pool that this thread works for. A worker's first argument refers to it."""
    arguments = getattr(threading.current_thread(), "_args", None)
    if isinstance(arguments, tuple) and arguments and isinstance(arguments[0], weakref.ref):
        pool = arguments[0]()
        if isinstance(pool, ContextThreadPoolExecutor):
            return pool
    return None


def add_threads(config: RunnableConfig, extra: int) -> None:
    """Allows the pools that run this step's tool calls `extra` more threads than they began with.

    If a pool has changed so that this fails, the run is only slower.
    """
    with suppress(StateError):
        runner = pregel_loop(config, "the pool", lambda loop: loop.submit.__self__)
        _widen(getattr(runner, "executor", None), extra)  # An async graph has none.
    # A `ToolNode` has a pool of its own, which has all the calls if they were not sent apart.
    _widen(own_pool(), extra)


def _widen(pool: Any, extra: int) -> None:
    with suppress(AttributeError, RuntimeError), pool._shutdown_lock:
        size = vars(pool).setdefault("_deerflow_size", pool._max_workers) + extra
        if pool._shutdown or size <= pool._max_workers:
            return
        pool._max_workers = size
        # A pool that has been full takes busy threads for idle, and would start none.
        while pool._idle_semaphore.acquire(blocking=False):
            pass
        for _ in range(min(pool._work_queue.qsize(), extra)):
            pool._adjust_thread_count()


def silence_if_destroyed(task: asyncio.Task[None]) -> None:
    """Keeps asyncio from logging a task that is still pending when its loop closes."""
    with suppress(AttributeError):
        task._log_destroy_pending = False  # type: ignore[attr-defined]
