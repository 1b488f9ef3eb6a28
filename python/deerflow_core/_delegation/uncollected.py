"""Keeps the record of a task whose `task` call does not deliver it, so that its usage counts."""

import time

from deerflow_core._core.calls import ToolCall
from deerflow_core._core.events import TaskEnded, TaskInfo
from deerflow_core._core.run import Run, Step
from deerflow_core._core.stage import Stage
from deerflow_core._core.state import RUN, Record
from deerflow_core._core.unfinished import UnfinishedCall
from deerflow_core._delegation import descendants
from deerflow_core._delegation.delegate import task_record

_REFUSED = "The task call was refused when the run resumed."
_PARTLY_DONE = "The sub-agent had started before the run paused. What it did then was not undone."


class UncollectedTasks(Stage):
    """Either the call is refused after a pause, or it raises and outer middleware carries on."""

    def __init__(self, run: Run) -> None:
        self._paused: dict[str, UnfinishedCall] = {}  # By the id of their `task` call.
        self._unsaved: list[Record] = []

    def recover(self, call: UnfinishedCall) -> None:
        if call.task_call_id and not call.is_abandoned:
            self._paused[call.task_call_id] = call

    def after_tool(self, call: ToolCall) -> None:
        paused = self._paused.pop(call.id, None)
        if paused is None or not call.is_refused:
            return
        if paused.task is None:
            self._close_batch(call, paused)
            return
        task_id, parent_id = paused.task["id"], call.run.task.info.id if call.run.task else None
        agent, description = (str(call.args.get(key)) for key in ("subagent_type", "description"))
        started_at = paused.saved.run.get("started_at", time.time())
        info = TaskInfo(task_id, agent, call.id, description, None, started_at, parent_id)
        ended = TaskEnded(info, paused.spent[task_id], 0.0, "cancelled", error=_REFUSED)
        call.run.emit(ended)
        record = task_record(ended, call, started_at, paused.saved.run.get("guards", {}))
        below = descendants.closed(paused.other_tasks, call.run, started_at)
        call.writes.extend(RUN, "tasks", [record, *below])
        call.notes.append(_PARTLY_DONE)

    def _close_batch(self, call: ToolCall, batch: UnfinishedCall) -> None:
        records = list(batch.other_tasks)
        for item in batch.inner_calls:
            assert item.task is not None
            own = [item.task, *item.other_tasks]
            records += descendants.closed(own, call.run, item.task["started_at"], _REFUSED)
        call.writes.extend(RUN, "tasks", records)
        call.notes.append(_PARTLY_DONE)

    def tool_failed(self, call: ToolCall) -> None:
        self._unsaved += call.writes.get(RUN, {}).get("+tasks", ())

    def save(self, step: Step) -> None:
        if self._unsaved:
            step.writes.extend(RUN, "tasks", self._unsaved)
            self._unsaved = []
