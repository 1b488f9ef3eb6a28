"""Waits for something that other threads or asyncio tasks bring about."""

import threading
import time
from collections.abc import Callable

from deerflow_core._core.steps import Either, Steps
from deerflow_core._delegation.supervise import RunStoppedError, await_end, wait_for_end
from deerflow_core._native import Supervisor, Ticket


class Condition:
    """Each wait is a ticket, which gives it a deadline, and which Ctrl-C cancels."""

    def __init__(self) -> None:
        self._tickets = Supervisor(None)
        self._waits: set[Ticket] = set()

    def notify(self) -> None:
        """Has every wait look again. Any thread may call it."""
        for wait in self._waits.copy():
            wait.end("completed")

    def wait_until(
        self, is_met: Callable[[], bool], seconds: float | None = None, *, is_cleanup: bool = False
    ) -> Steps[None]:
        """Returns when `is_met()`, or after so many seconds.

        Raises:
            RunStoppedError: The calling graph has been interrupted or closed. A wait that is part
                of the cleanup after that goes on.
        """
        deadline = None if seconds is None else time.monotonic() + seconds
        while (left := deadline and deadline - time.monotonic()) is None or left > 0:
            self._waits.add(wait := self._tickets.submit(left))
            try:
                if is_met():
                    return
                yield Either(_block if is_cleanup else wait_for_end, await_end, wait)
            finally:
                self._waits.discard(wait)
                wait.end("completed")
            if wait.state == "cancelled":
                raise RunStoppedError


def _block(ticket: Ticket) -> None:
    ticket.wait(ended=True, signals=threading.current_thread() is threading.main_thread())
