"""One delegation, from when it is started until it is collected."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import Runnable, RunnableConfig

from deerflow_core._core.events import Event, Observer, TaskEnded
from deerflow_core._core.run import Task, notify
from deerflow_core._core.sent import SentRequest
from deerflow_core._core.state import Record
from deerflow_core._core.steps import Steps, run_effects


class Past(NamedTuple):
    """The conversation that comes before a brief, and the receipts of the calls in it."""

    messages: Sequence[BaseMessage] = ()
    receipts: Sequence[str] = ()


class Remains(NamedTuple):
    """What an ended task leaves: its own record, those of the tasks below it, and receipts."""

    records: Sequence[Record]
    receipts: Sequence[str]


@dataclass(eq=False, kw_only=True)
class Delegation(Task):
    """A task with all that is needed to run it. It does not refer to the call that started it."""

    agent: Runnable[Any, Any]
    brief: HumanMessage
    given: dict[str, Any]
    """The sub-agent's input."""
    config: RunnableConfig
    """The config under which it runs."""
    dialect: str
    observers: list[Observer]
    resumed: bool
    """Whether it may have begun in an earlier invocation."""
    origin: SentRequest | None = None
    """For a fork, what each of its requests has in common with its parent's last one."""
    has_learned_prompt = False
    """Whether a fork has found the values in its system prompt again, after a resume."""
    earlier_end: Record | None = None
    """How it was stopped in that invocation, if it was."""
    replies: list[AIMessage] = field(default_factory=list)
    """The work so far of a runnable that shows no state until it ends."""
    model: object = None
    namespace: str | None = None
    """That of the step that started it."""
    stream_writer: Callable[[Any], None] | None = None
    approvals_above: Sequence[HumanInTheLoopMiddleware[Any, Any, Any]] = ()
    """The approval rules of all the agents above it, if a compiled sub-agent may need them."""
    children: "dict[str, Delegation | Remains]" = field(default_factory=dict)
    """The tasks that its sub-agent has started in this invocation, by id."""
    calls_below: Sequence[Record] = ()
    """Once it has ended, the usage of each model call of the tasks below it."""
    ends: list[TaskEnded] = field(default_factory=list)

    def end(self, event: TaskEnded) -> Steps[None]:
        """Emits the task's end, unless a task above it has done so. `ends[0]` is the real one."""
        self.ends.append(event)
        return self.emit(event) if self.ends[0] is event else run_effects(())

    is_suspended: bool = False
    """Whether it is to stop at its next checkpoint, since its run is pausing."""

    why_cancelled: str | None = None
    """The error of a task that is cancelled while its caller lets the run go on, or end."""
    holds_answer: bool = False
    """Whether it has been given an answer that would be lost if it stopped before its next step."""

    def must_suspend(self) -> bool:
        if self.holds_answer:
            return False
        above = self.parent.task or self.parent.outer_task
        return self.is_suspended or (isinstance(above, Delegation) and above.must_suspend())

    def emit(self, event: Event) -> Steps[None]:
        """Tells the observers at once. A caller that is able to wait runs the returned steps."""
        return run_effects(notify(self.observers, event))
