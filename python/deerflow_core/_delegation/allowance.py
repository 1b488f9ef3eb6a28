"""Counts the tasks of a whole tree, and shares out what is left of `max_per_run`."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from deerflow_core._core.run import Part, Run, Step, Task, TaskResult
from deerflow_core._core.state import RUN, Record, saved
from deerflow_core._core.unfinished import TASK_TABLE, UnfinishedCall


@dataclass
class _Tree:
    # Tasks are known by their ids, so that one which resumes is not counted again.
    started: set[str] = field(default_factory=set)
    # Those that an earlier run has started on a server, and that this one may collect.
    earlier: set[str] = field(default_factory=set)
    # For each agent's run, how many of its calls were granted a task and have yet to start it.
    granted: dict[str, int] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)


class Allowance(Part):
    """One agent's view of its tree's count. Nothing is saved: task records give the count."""

    def __init__(self, run: Run) -> None:
        self._tree: _Tree = run.parent.part(Allowance)._tree if run.parent else _Tree()
        self._id = run.record.id
        self._own_task_id = run.task.info.id if run.task else None
        self._records_read = 0
        # The ids of the calls that had started a task before the run was resumed.
        self._resumed_calls = list[str | None]()
        if TASK_TABLE in run.saved.private:
            self._count_background_tasks(run.saved.private)

    def grant(self, step: Step, call_ids: Sequence[str | None], most: int) -> list[bool]:
        """Whether each of these calls may start a task. Earlier calls are served first."""
        tree, verdicts, is_resumed = self._tree, [], step.is_resumed
        with tree.lock:
            room = self._room(step, most)
            for call_id in call_ids:
                if is_resumed and call_id in self._resumed_calls:
                    self._resumed_calls.remove(call_id)
                    verdicts.append(True)
                    continue
                verdicts.append(room > 0)
                if room > 0:
                    room -= 1
                    tree.granted[self._id] = tree.granted.get(self._id, 0) + 1
        return verdicts

    def is_used_up(self, step: Step, most: int) -> bool:
        with self._tree.lock:
            return self._room(step, most) <= 0

    def recover(self, call: UnfinishedCall) -> None:
        if call.is_abandoned:
            return
        records = [call.task, *call.other_tasks] if call.task else call.other_tasks
        with self._tree.lock:
            self._count(records)
        own = [one for one in records if one.get("parent_id") in (None, self._own_task_id)]
        own += self._count_background_tasks(call.saved.private)
        if call.task is None or call.task_call_id:  # Otherwise the task's call ended earlier.
            # This is a set, since a call that was retried has started several tasks.
            self._resumed_calls += {one["tool_call_id"] for one in own}

    def start_child(self, task: Task) -> None:
        if task.info.item is None:
            self.take(task.info.id)

    def take(self, task_id: str) -> None:
        """Counts a task that has started, in place of its call's grant."""
        tree = self._tree
        with tree.lock:
            if task_id not in tree.started and task_id not in tree.earlier:
                tree.started.add(task_id)
                if (left := tree.granted.pop(self._id, 0) - 1) > 0:
                    tree.granted[self._id] = left

    def save(self, step: Step) -> None:
        """The tool step is over, so a call that has started no task gives its grant back."""
        if self._id in self._tree.granted:
            self._release(self._id)

    def absorb(self, result: TaskResult, step: Step) -> None:
        if result.task.may_delegate:
            self._release(result.task.info.id)

    def _release(self, run_id: str) -> None:
        with self._tree.lock:
            self._tree.granted.pop(run_id, None)

    def _room(self, step: Step, most: int) -> int:
        records = saved(step.channels, RUN).get("tasks", ())
        if unread := records[self._records_read :]:
            self._count(unread)
            self._records_read = len(records)
        return (
            most - len(self._tree.started - self._tree.earlier) - sum(self._tree.granted.values())
        )

    def _count_background_tasks(self, private: Record) -> list[Record]:
        """Such a task has no record until it is collected. Returns their entries in the table."""
        table = private.get(TASK_TABLE, {}).values()
        entries = [one for one in table if one["run_id"] == self._id]
        with self._tree.lock:
            self._tree.earlier.update(o["attempt_id"] for o in table if o["run_id"] != self._id)
            self._tree.started.update(one["attempt_id"] for one in entries)
        return entries

    def _count(self, records: Iterable[Record]) -> None:
        self._tree.started.update(one["id"] for one in records if "batch" not in one)
