"""Runs a piece of work under a ticket, on a thread or on the caller's event loop."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Generic, Literal, TypeAlias, TypeVar, cast

from langgraph.errors import GraphBubbleUp, ParentCommand

from deerflow_core._core.background import background_loop
from deerflow_core._core.steps import Either, Steps
from deerflow_core._delegation import workers
from deerflow_core._delegation.wakeup import waker_for
from deerflow_core._host.exits import cancelled_with_run
from deerflow_core._host.node import is_invalid_resume
from deerflow_core._native import Supervisor, Ticket

__all__ = [
    "End",
    "Outcome",
    "RunStoppedError",
    "Supervisor",
    "SuspendedError",
    "Ticket",
    "arun_supervised",
    "await_end",
    "run_in_background",
    "run_supervised",
    "slot",
    "wait_for_end",
]

T = TypeVar("T")
End: TypeAlias = Literal["completed", "failed", "timed_out", "cancelled", "paused"]


class RunStoppedError(GraphBubbleUp):
    """LangGraph would save any other error, on a pool that is closing, and log that it cannot."""

    def __init__(self) -> None:
        super().__init__("the run that this task is part of was stopped")


class SuspendedError(GraphBubbleUp):
    """Stops a task between two steps, from where it goes on when its run resumes."""


@dataclass(frozen=True, slots=True)
class Outcome(Generic[T]):
    """How a ticket ended, and what its work had returned or raised by then."""

    state: End
    value: T | None = None
    error: BaseException | None = None
    abandoned: bool = False
    """The work was still running."""


class _Attempt(Generic[T]):
    """Where work leaves its result. No result and `started` means that it still runs."""

    __slots__ = ("result", "started")

    def __init__(self) -> None:
        self.started = False
        self.result: tuple[T | None, BaseException | None] | None = None

    def end(self, ticket: Ticket) -> None:
        if self.result is None:
            ticket.end("cancelled")
        elif (error := self.result[1]) is None:
            ticket.end("completed")
        else:
            ticket.end("paused" if _is_pause(error) else "failed")

    def outcome(self, ticket: Ticket) -> Outcome[T]:
        state, result = cast(End, ticket.state), self.result
        if result is None:
            return Outcome(state, abandoned=self.started)
        return Outcome(state, *result)


def _is_pause(error: BaseException) -> bool:
    # A command for the parent graph would let a child's tool write to the lead's state.
    bubbles = isinstance(error, GraphBubbleUp) and not isinstance(error, ParentCommand)
    return bubbles or is_invalid_resume(error)


def run_supervised(ticket: Ticket, work: Callable[[], T]) -> Outcome[T]:
    """Waits for a slot, runs `work` on a thread of its own, and returns when `ticket` ends.

    Ctrl-C cancels the ticket: on this thread, where it then propagates, or on the thread that
    drives the graph which this call is part of.
    """
    attempt: _Attempt[T] = _Attempt()

    def run() -> None:
        try:
            attempt.result = work(), None
        except BaseException as error:
            attempt.result = None, error
        attempt.end(ticket)

    signals = threading.current_thread() is threading.main_thread()
    try:
        with cancelled_with_run(ticket):
            ticket.wait(ended=False, signals=signals)
            if not ticket.ended:
                try:
                    workers.start(partial(copy_context().run, run))
                except RuntimeError as error:  # Out of threads, or the interpreter is exiting.
                    attempt.result = None, error
                    attempt.end(ticket)
                attempt.started = True
                ticket.wait(ended=True, signals=signals)
    finally:
        ticket.end("cancelled")
    return attempt.outcome(ticket)


async def arun_supervised(ticket: Ticket, work: Callable[[], Awaitable[T]]) -> Outcome[T]:
    """Waits for a slot, runs `work` as a task on this loop, and returns when `ticket` ends.

    Work that outlives the ticket is cancelled, and not waited for.
    """
    attempt: _Attempt[T] = _Attempt()
    try:
        if ticket.state == "queued":
            await _until(ticket, ended=False)
        await _race(ticket, work, attempt, ends_ticket=True)
    finally:
        ticket.end("cancelled")
    return attempt.outcome(ticket)


def run_in_background(work: Callable[[], Awaitable[T]], ticket: Ticket) -> T:
    """Runs `work` on the shared background loop, in this context, and blocks for its result.

    Raises:
        asyncio.CancelledError: `ticket` ended first, and the work was cancelled.
    """
    attempt: _Attempt[T] = _Attempt()
    loop = background_loop()
    race = asyncio.run_coroutine_threadsafe(_race(ticket, work, attempt, ends_ticket=False), loop)
    try:
        race.result()
    finally:
        race.cancel()
    if attempt.result is None:
        raise asyncio.CancelledError(f"the task has ended as {ticket.state}")
    value, error = attempt.result
    if error is not None:
        raise error
    return cast(T, value)


def slot(ticket: Ticket) -> Steps[None]:
    """Waits while a task that has lent its slot to its children is queued for another."""
    if ticket.state == "queued":
        yield Either(
            lambda: ticket.wait(ended=False, signals=False), lambda: _until(ticket, ended=False)
        )


def wait_for_end(ticket: Ticket) -> None:
    """Blocks until `ticket` ends. Ctrl-C cancels it, as in `run_supervised`."""
    with cancelled_with_run(ticket):
        ticket.wait(ended=True, signals=threading.current_thread() is threading.main_thread())


async def await_end(ticket: Ticket) -> None:
    await _until(ticket, ended=True)


async def _until(ticket: Ticket, *, ended: bool) -> None:
    loop = asyncio.get_running_loop()
    waker, reached = waker_for(loop), loop.create_future()
    token = waker.watch(ticket, reached, ended=ended)
    try:
        await reached
    finally:
        waker.forget(token)


async def _race(
    ticket: Ticket, work: Callable[[], Awaitable[T]], attempt: _Attempt[T], *, ends_ticket: bool
) -> None:
    """Returns when `work` or `ticket` ends, whichever is first."""
    if ticket.ended:
        return
    loop = asyncio.get_running_loop()
    waker, over = waker_for(loop), loop.create_future()
    token = waker.watch(ticket, over, ended=True)

    async def run() -> None:
        if ticket.ended:
            return
        attempt.started = True
        result: tuple[T | None, BaseException | None]
        try:
            result = await work(), None
        except GeneratorExit:
            raise
        except BaseException as error:
            # Ctrl-C lands in whichever task is running, and is not that task's failure.
            if isinstance(error, KeyboardInterrupt) and signals:
                raise
            result = None, error
        if over.done():
            return
        attempt.result = result
        # Withdrawn first, so that the usual end takes no trip through the mailbox.
        waker.forget(token)
        if ends_ticket:
            attempt.end(ticket)
        over.set_result(None)

    signals = threading.current_thread() is threading.main_thread()
    task = loop.create_task(run(), name="deerflow-task")
    try:
        await over
    finally:
        waker.forget(token)
        if attempt.result is None and not loop.is_closed():
            waker.abandon(task)
