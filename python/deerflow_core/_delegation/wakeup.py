"""Lets an event loop wait for tickets. Native threads post to a mailbox, and never call Python."""

import asyncio
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context

from deerflow_core._host.threads import silence_if_destroyed
from deerflow_core._native import Mailbox, Ticket


class Waker:
    """One event loop's waits.

    A loop that can watch a descriptor owns its waker, and frees it on closing. On any other loop
    (Windows' default), a thread relays the mailbox for as long as someone holds the waker.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._mailbox = Mailbox()
        self._waits: dict[int, asyncio.Future[None]] = {}
        # A loop holds its tasks only weakly.
        self._abandoned: set[asyncio.Task[None]] = set()
        if (descriptor := self._mailbox.fileno()) is not None:
            with suppress(NotImplementedError):
                # The loop keeps the reader's context, which must not hold the first run for ever.
                Context().run(loop.add_reader, descriptor, self._read)
                return
        relay = (loop, self._mailbox, weakref.WeakMethod(self._deliver))
        threading.Thread(target=_relay, args=relay, name="deerflow-waker", daemon=True).start()
        weakref.finalize(self, self._mailbox.close).atexit = False

    def watch(self, ticket: Ticket, future: asyncio.Future[None], *, ended: bool) -> int:
        """Resolves `future` when `ticket` leaves the queue, or has `ended`."""
        token = self._mailbox.watch(ticket, ended=ended)
        self._waits[token] = future
        return token

    def forget(self, token: int) -> None:
        """Withdraws a wait, whether or not it is over."""
        if self._waits.pop(token, None) is not None:
            self._mailbox.forget(token)

    def abandon(self, task: asyncio.Task[None]) -> None:
        """Cancels `task`, and lets it end in its own time without a word."""
        task.cancel()
        self._abandoned.add(task)
        task.add_done_callback(self._forget_task)
        silence_if_destroyed(task)

    def _forget_task(self, task: asyncio.Task[None]) -> None:
        self._abandoned.discard(task)
        if not task.cancelled():
            task.exception()

    def _read(self) -> None:
        self._deliver(self._mailbox.take())

    def _deliver(self, tokens: list[int]) -> None:
        for token in tokens:
            future = self._waits.pop(token, None)
            if future is not None and not future.done():
                future.set_result(None)


def _relay(
    loop: asyncio.AbstractEventLoop,
    mailbox: Mailbox,
    deliver: "weakref.WeakMethod[Callable[[list[int]], None]]",
) -> None:
    def hand_over(tokens: list[int]) -> None:
        if (method := deliver()) is not None:
            method(tokens)

    with suppress(RuntimeError):  # The loop was closed.
        while tokens := mailbox.wait():
            loop.call_soon_threadsafe(hand_over, tokens)


_wakers: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, weakref.ref[Waker]] = (
    weakref.WeakKeyDictionary()
)


def waker_for(loop: asyncio.AbstractEventLoop) -> Waker:
    """The waker of `loop`, which must be running on this thread."""
    known = _wakers.get(loop)
    if known is None or (waker := known()) is None:
        waker = Waker(loop)
        _wakers[loop] = weakref.ref(waker)
    return waker
