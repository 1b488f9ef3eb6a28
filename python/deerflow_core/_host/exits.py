"""Hooks into the end of a graph's invocation, for which LangGraph has no public way.

When Ctrl-C unwinds the thread that drives a sync run, that run's tickets must be cancelled. The
thread waits for its pools on the way out, and they wait for our tickets. It blocks in one of two
places: the exit of the graph's loop (a step with several tasks, or any stream), or the exit of
the tool node's own pool (a step with one). Each gets a hook that runs just before it blocks. Both
objects belong to one run and go with it, so no other run and no signal handler is touched.

An ordinary exception cancels nothing: LangGraph then lets the siblings finish, and saves them.
"""

import sys
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphRecursionError

from deerflow_core._errors import StateError
from deerflow_core._host.graph import pregel_loop
from deerflow_core._host.threads import own_pool
from deerflow_core._native import Ticket

Host = TypeVar("Host")


def at_exit(
    config: RunnableConfig,
    leave: Callable[[BaseException | None, bool], None],
    aleave: Callable[[BaseException | None, bool], Awaitable[None]],
) -> None:
    """Calls `leave(error, is_done)` as the invocation ends, or `aleave` if it is async."""

    def hook(loop: Any) -> None:
        def outcome(error: BaseException | None) -> tuple[BaseException | None, bool]:
            if error is None and loop.status == "out_of_steps":  # It is raised after the exit.
                error = GraphRecursionError()
            return error, loop.status == "done"

        if isinstance(loop.stack, AsyncExitStack):
            loop.stack.push_async_exit(lambda _, error, __: aleave(*outcome(error)))
        else:
            loop.stack.push(lambda _, error, __: leave(*outcome(error)))

    with suppress(StateError):  # Outside a graph there is no exit.
        pregel_loop(config, "the graph's exit", hook)


def _exit_stacks(config: RunnableConfig) -> Iterator[ExitStack]:
    """What each sync graph around this call unwinds on exit, innermost first."""
    with suppress(StateError):
        while "__pregel_call" in config.get("configurable", {}):
            stack, config = pregel_loop(
                config, "the graph's exit", lambda at: (at.stack, at.config)
            )
            if isinstance(stack, ExitStack):
                yield stack


class _Exit:
    """The tickets that one exit would wait for."""

    def __init__(self) -> None:
        self.tickets: set[Ticket] = set()
        self.aborted = False

    def leave(self, error: BaseException | None) -> None:
        if error is None or isinstance(error, Exception):
            return
        self.aborted = True
        # Queued ones first, or each cancellation would hand its slot to the next.
        for ticket in sorted(self.tickets.copy(), key=lambda ticket: ticket.state != "queued"):
            ticket.end("cancelled")


def _hook_stack(stack: ExitStack, exit: _Exit) -> bool:
    stack.push(lambda _type, error, _traceback: exit.leave(error))
    # An exit removes each callback before it runs it, and the pool's is the last.
    callbacks = getattr(stack, "_exit_callbacks", None)
    return callbacks is not None and len(callbacks) <= 1


def _hook_pool(pool: Any, exit: _Exit) -> bool:
    # A weak reference: a cycle would keep a pool that is never shut down, and its threads.
    shutdown = weakref.WeakMethod(pool.shutdown)

    def leave_then_shut_down(*args: Any, **kwargs: Any) -> None:
        exit.leave(sys.exception())
        if (method := shutdown()) is not None:
            method(*args, **kwargs)

    pool.shutdown = leave_then_shut_down
    return bool(getattr(pool, "_shutdown", False))


def _exit_of(host: Host, hook: Callable[[Host, _Exit], bool]) -> _Exit:
    """Hooks `host` once. `hook` says if it came too late, with the exit under way."""
    fresh = _Exit()
    exit: _Exit = vars(host).setdefault("_deerflow_exit", fresh)
    if exit is fresh and hook(host, exit):
        handling: Any = sys._current_exceptions().get(threading.main_thread().ident or 0)
        error = handling[1] if isinstance(handling, tuple) else handling  # A tuple before 3.12.
        if isinstance(error, KeyboardInterrupt):
            exit.leave(error)
    return exit


@contextmanager
def cancelled_with_run(ticket: Ticket) -> Iterator[None]:
    """Within the block, `ticket` is cancelled if the calling graph is interrupted or closed."""
    config = var_child_runnable_config.get() or {}
    exits = [_exit_of(stack, _hook_stack) for stack in _exit_stacks(config)]
    if (pool := own_pool()) is not None:
        exits.append(_exit_of(pool, _hook_pool))
    try:
        for exit in exits:
            exit.tickets.add(ticket)
            if exit.aborted:
                ticket.end("cancelled")
        yield
    finally:
        for exit in exits:
            exit.tickets.discard(ticket)
