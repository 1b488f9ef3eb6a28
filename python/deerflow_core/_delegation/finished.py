"""What a task leaves when it ends, and how the call that collects it takes that in."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from langchain_core.messages import ToolMessage
from langgraph.types import Command

from deerflow_core._core import results
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.state import PRIVATE, RUN, Record
from deerflow_core._delegation import result
from deerflow_core._delegation.delegate import Collected
from deerflow_core._delegation.task import Delegation
from deerflow_core._delegation.team import Team
from deerflow_core._host import graph


class Finished(NamedTuple):
    """It is plain data, so a later invocation can collect the task without its sub-agent."""

    message: ToolMessage
    """What a `task` call would return."""
    result: str | None
    """The answer, if the task has completed."""
    verdicts: Sequence[Sequence[str]]
    notes: Sequence[str]
    receipts: Sequence[str] | None
    writes: dict[str, Record]
    """Those to our own keys that no step has been given yet. The task's record is among them."""
    update: dict[str, Any]
    deferred: dict[str, Any]
    """This and `update` are the sub-agent's `Changes`."""

    @classmethod
    def of(cls, task: Delegation, collected: Collected, writes: dict[str, Record]) -> Self:
        end, handed_back, changes = collected
        verdicts = [("task", end.stop_reason or end.status)]
        return cls(
            result.task_message(task, end, handed_back.execution),
            result.answer_text(end) if end.status == "completed" else None,
            verdicts + [("task_answer", "cut")] * end.answer.is_cut,
            handed_back.notes,
            handed_back.receipts,
            writes,
            *changes,
        )

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Reads what `_asdict` gave."""
        return cls(*(record[field] for field in cls._fields))

    @property
    def status(self) -> str:
        return str(self.message.additional_kwargs["subagent_status"])


def deliver(call: ToolCall, tasks: Sequence[Finished], message: ToolMessage) -> Any:
    """The result of a call that collects these tasks. Its receipt commits to theirs."""
    call.whole_content = message.content
    update: dict[str, Any] = {}
    deferred: dict[str, Any] = {}
    earlier: graph.PendingWrites = []
    for task in tasks:
        for guard, verdict in task.verdicts:
            call.report(guard, verdict)
        if task.receipts is not None:
            # Middleware inside ours may run a call twice, under one receipt.
            call.child_receipts = call.child_receipts or []
            call.child_receipts += task.receipts
        call.writes.add(task.writes)
        # A command has one value for each key, so a reducer gets the earlier ones beside it.
        earlier += [(key, update[key]) for key in task.update if key in update]
        update |= task.update
        deferred |= task.deferred
    if earlier:
        next(call.layers()).further_writes = earlier
    # A key with no reducer takes one write a step, so beside other calls it waits for the model's.
    if deferred and RUN in call.channels and len(results.calls_of_turn(call.request)) > 1:
        call.writes.include(PRIVATE, "parked", deferred)
        call.run.part(Team).may_have_deferred = True
    else:
        update |= deferred
    return Command(update={**update, "messages": [message]}) if update else message
