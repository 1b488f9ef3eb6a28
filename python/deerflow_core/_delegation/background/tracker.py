"""What the tools need to know of a task, whether it runs in this process or on a server."""

from typing import Any, Protocol

from deerflow_core._core.calls import ToolCall
from deerflow_core._core.run import Run
from deerflow_core._core.state import Record
from deerflow_core._core.steps import Steps
from deerflow_core._delegation.background.board import Board, End
from deerflow_core._delegation.background.server.tasks import ServerTasks
from deerflow_core._delegation.background.table import Entry, Status
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.task import Past


class Tracker(Protocol):
    """Keeps one kind of task. The methods that return steps may raise `ServerError`."""

    def status(self, entry: Entry) -> Status:
        """As far as it is known. This makes no request."""

    def has_news(self, entry: Entry) -> bool:
        """Whether the task has come to an outcome of which its lead has not been told."""

    def needs_a_call(self, entry: Entry) -> bool:
        """Whether one of our tools must run before the lead's next model call."""

    def is_stalled(self, entry: Entry) -> bool:
        """Whether a wait for the task might never end, and would not pause the run either."""

    def holds_up_answer(self, entry: Entry) -> bool:
        """Whether the lead's final answer must wait for the task."""

    def details(self, entry: Entry) -> dict[str, Any]:
        """What the lead is shown of the task, beside its status and its result."""

    def told(self, entry: Entry) -> Entry:
        """The entry to save once the lead has been shown the task."""

    def start(
        self, settings: Settings, call: ToolCall, entry: Entry, start: Record, past: Past | None
    ) -> Steps[str]:
        """Starts the attempt that `entry` names, and returns the id of its task."""

    def enqueue(self, settings: Settings, call: ToolCall, entry: Entry, text: str) -> Steps[bool]:
        """Queues a message behind the task's work, if that is how its sub-agent takes one."""

    def stop(self, settings: Settings, entry: Entry) -> Steps[None]:
        """Ends the task, unless it has ended."""

    def end(self, settings: Settings, call: ToolCall, entry: Entry) -> Steps[End | None]:
        """The end of the task's latest attempt, if that is known."""


def tracker(run: Run, entry: Entry) -> Tracker:
    return run.part(Board) if entry.server is None else run.part(ServerTasks)
