"""Counts the model calls that return after their task has been stopped.

A thread cannot be stopped in a model call, and the provider bills the reply. The task's record is
corrected at the lead's next model step.
"""

from collections.abc import Callable
from functools import partial

from deerflow_core._core import usage
from deerflow_core._core.run import Part, Run, Step, Task
from deerflow_core._core.state import RUN, Record, saved
from deerflow_core._core.usage import TokenUsage


class LateUsage(Part):
    """For each task that was stopped, its usage then and a way to read its usage now."""

    def __init__(self, run: Run) -> None:
        self.stopped: dict[str, tuple[TokenUsage, Callable[[], TokenUsage]]] = {}

    def save(self, step: Step) -> None:
        late = {
            key: now for key, (then, read) in self.stopped.copy().items() if (now := read()) != then
        }
        run = saved(step.channels, RUN)
        if late and run.get("id") == step.run.record.id:
            corrected = [_corrected(task, late.get(task["id"])) for task in run["tasks"]]
            if corrected != run["tasks"]:
                update = step.writes.record(RUN)
                update["tasks"] = corrected + update.pop("+tasks", [])


def watch(task: Task, counted: TokenUsage) -> None:
    """Has the lead's run count whatever this task uses beyond `counted`."""
    lead = task.parent
    while lead.parent is not None:
        lead = lead.parent
    # The task itself refers to the lead's run, and would make a cycle.
    record, calls = task.run_record(), task.counted_calls
    read = (lambda: record.usage) if task.is_guarded else partial(_total, calls)
    lead.part(LateUsage).stopped[task.info.id] = (counted, read)


def _total(calls: dict[str, Record]) -> TokenUsage:
    return usage.total(list(calls.values()))


def _corrected(task: Record, spent: TokenUsage | None) -> Record:
    if spent is None or spent.calls <= task["usage"]["calls"]:
        return task
    return task | {"usage": spent.as_record()}
