"""Everything that happens in a run, as typed events.

The run's record (which the report reads), the journal and the `custom` stream all listen to these.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from langchain_core.messages import BaseMessage

from deerflow_core._core.state import Record
from deerflow_core._core.steps import Effect
from deerflow_core._core.usage import TokenUsage

LEAD = "lead"
# How the id of a brief's message starts.
BRIEF_ID = "brief-"
RunStatus: TypeAlias = Literal["running", "completed", "failed", "cancelled"]


class BatchItem(NamedTuple):
    """The id of a batch, and a place among its items, from 0."""

    batch_id: str
    position: int


class TaskInfo(NamedTuple):
    """Which task an event is about. `id` is ours, so it is unique whatever the provider does."""

    id: str
    agent: str
    tool_call_id: str
    description: str
    model_name: str | None
    started_at: float
    parent_id: str | None = None
    """The task whose sub-agent started this one, or `None` if the lead did."""
    item: BatchItem | None = None


class RunProgressed(NamedTuple):
    """A lead has finished a model step, or its run has ended."""

    status: RunStatus
    started_at: float
    stop_reason: str | None


class ModelUsed(NamedTuple):
    """A model call has ended. `key` is unique to it, and `task` is `None` for a lead's."""

    key: str
    usage: TokenUsage
    task: TaskInfo | None
    is_turn: bool = True
    """Whether this is one of the agent's own turns, and no side call of a tool or middleware."""

    def as_record(self) -> Record:
        """The form in which a call is stored, with DeerFlow's field names."""
        caller = f"subagent:{self.task.agent}" if self.task else LEAD
        record = {"source_run_id": self.key, "caller": caller, "model_name": self.usage.model}
        cache = {
            "cache_read_tokens": self.usage.cache_read_tokens,
            "cache_write_tokens": self.usage.cache_write_tokens,
        }
        return record | self.usage.counts() | {name: n for name, n in cache.items() if n}


class GuardActed(NamedTuple):
    """A guard has done something at a model step, such as warn the model."""

    guard: str
    action: str
    times: int = 1


class Verdict(NamedTuple):
    """A guard has decided on a tool call. The call's receipt keeps this, for the report."""

    guard: str
    verdict: str


class TaskQueued(NamedTuple):
    task: TaskInfo


class TaskStarted(NamedTuple):
    """The task has left the queue."""

    task: TaskInfo


class TaskAdvanced(NamedTuple):
    """A sub-agent has a new reply or tool result. `number` counts those from 1."""

    task: TaskInfo
    usage: TokenUsage
    message: BaseMessage
    number: int


class TaskPaused(NamedTuple):
    """`interrupt_ids` is empty if the task paused without asking anything."""

    task: TaskInfo
    usage: TokenUsage
    duration: float
    interrupt_ids: list[str]


class TaskEnded(NamedTuple):
    """`answer` is the text that the sub-agent had to show, and `result` is what its lead gets."""

    task: TaskInfo
    usage: TokenUsage
    duration: float
    status: str
    stop_reason: str | None = None
    error: str | None = None
    answer: str | None = None
    result: str | None = None
    messages: Sequence[BaseMessage] | None = None


TaskEvent: TypeAlias = TaskQueued | TaskStarted | TaskAdvanced | TaskPaused | TaskEnded
Event: TypeAlias = RunProgressed | ModelUsed | GuardActed | Verdict | TaskEvent
# An observer must not block. It may return an effect, which is run if the sender is able to wait.
Observer: TypeAlias = Callable[[Event], Effect | None]
