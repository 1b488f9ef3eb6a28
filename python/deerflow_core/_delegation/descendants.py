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
from deerflow_core._delegation.stream_events import StreamObserver, event_id
from deerflow_core._delegation.task import Delegation, Remains


class _Recovered(Part):
    """For each task that is resumed, what it had saved."""

    def __init__(self, run: Run) -> None:
        self.calls: dict[str, UnfinishedCall] = {}

    def recover(self, call: UnfinishedCall) -> None:
        if call.task and not call.is_abandoned:
            self.calls[call.task["id"]] = call


def receipts(task: Task) -> list[str]:
    """The receipts of the tasks that `task` has started in this invocation."""
    return [line for child in _ended_children(task) for line in child.receipts]


def records(task: Task) -> list[Record]:
    """One record for each task below `task`, behind its parent's. It sets `task.calls_below`."""
    if not (isinstance(task, Delegation) and task.may_delegate):
        return []
    found = {one["id"]: one for one in task.saved(RUN).get("tasks", ())}
    found |= {one["id"]: one for child in _ended_children(task) for one in child.records}
    if recovered := task.parent.part(_Recovered).calls.get(task.info.id):
        for earlier in recovered.other_tasks:
            found[earlier["id"]] = _at_least(found.get(earlier["id"], earlier), earlier)
    task.calls_below = [call for one in found.values() for call in _calls(one)]
    # A task that has not been taken up again since the run resumed has nobody else to tell its end.
    event_ids = {key: one["tool_call_id"] for key, one in found.items()}
    for one in found.values():
        if one["status"] == UNFINISHED:
            above = event_ids.get(one["parent_id"], event_id(task.info))
            StreamObserver(task.stream_writer, {}, above)(_cancelled(one, PARENT_ENDED))
    return closed(found.values(), task.parent, task.info.started_at)


def with_earlier_usage(task: Task, record: Record) -> Record:
    """The task's own record, with no less usage than it had before it was resumed."""
    is_resumed = isinstance(task, Delegation) and task.resumed
    recovered = task.parent.part(_Recovered).calls.get(task.info.id) if is_resumed else None
    return _at_least(record, recovered.task) if recovered and recovered.task else record


def _at_least(latest: Record, earlier: Record) -> Record:
    """A task may be stopped before it has loaded its checkpoint."""
    if latest["usage"]["total_tokens"] >= earlier["usage"]["total_tokens"]:
        return latest
    return latest | {"usage": earlier["usage"], "guards": earlier["guards"]}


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
            notify(run.observers, _cancelled(record, error))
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


def _cancelled(task: Record, error: str) -> TaskEnded:
    return TaskEnded(_info(task), usage.total([task["usage"]]), 0.0, "cancelled", error=error)


def _info(task: Record) -> TaskInfo:
    names = (task[key] for key in ("id", "agent", "tool_call_id", "description"))
    task_id, agent, call_id, description = names
    return TaskInfo(
        task_id, agent, call_id, description, None, task["started_at"], task.get("parent_id")
    )
