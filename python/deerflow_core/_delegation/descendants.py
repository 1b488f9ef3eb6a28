"""Gathers what the tasks below a task leave, however far that task had got when it ended.

Its state has only the tasks of its finished steps. Those of the step in progress are in
`Delegation.children`, or in checkpoints if they ran before the run was resumed.
"""

from collections.abc import Iterable

from deerflow_core._core import usage
from deerflow_core._core.events import ModelUsed, TaskEnded, TaskInfo
from deerflow_core._core.run import Part, Run, Task, notify
from deerflow_core._core.state import RUN, Record
from deerflow_core._core.unfinished import UNFINISHED, UnfinishedCall
from deerflow_core._delegation.result import PARENT_ENDED
from deerflow_core._delegation.task import Delegation, Remains


class _Recovered(Part):
    """For each task that is resumed, the records of the tasks that were below it."""

    def __init__(self, run: Run) -> None:
        self.records: dict[str, Iterable[Record]] = {}

    def recover(self, call: UnfinishedCall) -> None:
        if call.task and not call.is_abandoned:
            self.records[call.task["id"]] = call.other_tasks


def receipts(task: Task) -> list[str]:
    """The receipts of the tasks that `task` has started in this invocation."""
    return [line for child in _ended_children(task) for line in child.receipts]


def records(task: Task) -> list[Record]:
    """One record for each task below `task`, behind its parent's. It sets `task.calls_below`."""
    if not (isinstance(task, Delegation) and task.may_delegate):
        return []
    found = {one["id"]: one for one in task.saved(RUN).get("tasks", ())}
    found |= {one["id"]: one for child in _ended_children(task) for one in child.records}
    for earlier in task.parent.part(_Recovered).records.get(task.info.id, ()):
        latest = found.setdefault(earlier["id"], earlier)
        if latest["usage"]["calls"] < earlier["usage"]["calls"]:
            # It was cancelled before it had loaded its checkpoint.
            found[earlier["id"]] = latest | {"usage": earlier["usage"], "guards": earlier["guards"]}
    task.calls_below = [call for one in found.values() for call in _calls(one)]
    return closed(found.values(), task.parent, task.info.started_at)


def closed(
    tasks: Iterable[Record], run: Run, started_at: float, error: str = PARENT_ENDED
) -> list[Record]:
    """These records as `run` saves them. A task that had not ended is cancelled."""
    saved = []
    for task in tasks:
        # The calls are only for the results of the tasks above, and a lead has none above it.
        record = {key: value for key, value in task.items() if run.task or key != "calls"}
        if record["status"] == UNFINISHED:
            record |= {"status": "cancelled", "error": error}
            record["started_at"] = record["started_at"] or started_at
            record["description"] = run.redaction.redact_for_log(record["description"])
            spent = usage.total([record["usage"]])
            ended = TaskEnded(_info(record), spent, 0.0, "cancelled", error=error)
            notify(run.observers, ended)
        saved.append(record)
    return saved


def forget(task: Delegation) -> None:
    """Once one of the lead's tasks is over, breaks the cycles between the tasks below it."""
    pending = [task] if task.children and task.info.parent_id is None else []
    while pending:
        above = pending.pop()
        children, above.children = above.children, {}
        pending += (child for child in list(children.values()) if isinstance(child, Delegation))


def _ended_children(task: Task) -> list[Remains]:
    children = list(task.children.values()) if isinstance(task, Delegation) else ()
    return [child for child in children if isinstance(child, Remains)]


def _calls(task: Record) -> list[Record]:
    """A task's model calls. If only a checkpoint tells of them, one record has their sum."""
    calls, spent = task.get("calls", []), usage.total([task["usage"]])
    if usage.total(calls) == spent:
        return list(calls)
    return [ModelUsed(task["id"], spent, _info(task)).as_record()]


def _info(task: Record) -> TaskInfo:
    names = (task[key] for key in ("id", "agent", "tool_call_id", "description"))
    task_id, agent, call_id, description = names
    return TaskInfo(
        task_id, agent, call_id, description, None, task["started_at"], task.get("parent_id")
    )
