from typing import Literal, TypeAlias, final

__all__ = ["Mailbox", "Supervisor", "Ticket", "live_tasks"]

_End: TypeAlias = Literal["completed", "failed", "timed_out", "cancelled", "paused"]

@final
class Supervisor:
    """Admits one run's tasks in order, `max_concurrent` at a time."""

    def __new__(cls, max_concurrent: int | None) -> Supervisor: ...
    def submit(self, timeout_seconds: float | None) -> Ticket:
        """Adds a task. Its clock starts when it gets a slot."""

@final
class Ticket:
    """One task's place in the queue, then its slot. Dropping it cancels the task."""

    @property
    def state(self) -> Literal["queued", "running", "waiting"] | _End: ...
    @property
    def ended(self) -> bool: ...
    @property
    def queued_seconds(self) -> float: ...
    @property
    def running_seconds(self) -> float: ...
    def end(self, state: _End) -> bool:
        """Ends the task and its descendants. False, with no effect, if it had ended already."""

    def submit(self, timeout_seconds: float | None) -> Ticket:
        """Adds a child. While a task has children and no work of its own, it holds no slot."""

    def cancel_children(self) -> None:
        """Cancels the task's descendants, and any that are submitted later."""

    def begin_work(self) -> None:
        """Asks for a slot for work of the task's own, which may start once it is not queued."""

    def end_work(self) -> None: ...
    def wait(self, *, ended: bool, signals: bool) -> None:
        """Blocks until the task leaves the queue, or has `ended`. Can run signal handlers."""

@final
class Mailbox:
    """Collects the finished waits of one event loop."""

    def fileno(self) -> int | None:
        """A descriptor that is readable while `take` has something. None off Unix."""

    def watch(self, ticket: Ticket, *, ended: bool) -> int:
        """A token, posted here when the task leaves the queue, or has `ended`."""

    def forget(self, token: int) -> None: ...
    def take(self) -> list[int]: ...
    def wait(self) -> list[int]:
        """Like `take`, but blocks. Empty only after `close`."""

    def close(self) -> None: ...

def live_tasks() -> int:
    """How many of this process's tickets have not ended."""
