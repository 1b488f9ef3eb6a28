"""Turns a run's events into rows of the journal."""

import time

from deerflow_core._core.events import (
    Event,
    ModelUsed,
    RunProgressed,
    TaskEnded,
    TaskPaused,
    TaskQueued,
)
from deerflow_core._core.run import Run
from deerflow_core._core.steps import Effect, wait_for
from deerflow_core._core.usage import TokenUsage
from deerflow_core._observers.journal.journal import RunJournal


class JournalObserver:
    """Listens to one lead's run, and to those of its sub-agents."""

    def __init__(self, journal: RunJournal, run: Run) -> None:
        self._journal = journal
        self._run_id = run.record.id
        self._thread_id = None if run.thread_id is None else str(run.thread_id)

    def __call__(self, event: Event) -> Effect | None:
        journal, run_id = self._journal, self._run_id
        match event:
            case ModelUsed(task=task):
                journal._record_usage(run_id, task.id if task else None, [event.as_record()])
            case TaskQueued(task):
                self._record_task(TaskEnded(task, TokenUsage(), 0.0, "running"))
            case TaskPaused(task, usage, duration):
                self._record_task(TaskEnded(task, usage, duration, "paused"))
            case TaskEnded():
                self._record_task(event)
            case RunProgressed(status, started_at, stop_reason):
                journal._record_run(
                    run_id,
                    thread_id=self._thread_id,
                    started_at=started_at,
                    updated_at=time.time(),
                    status=status,
                    stop_reason=stop_reason,
                )
                if status == "completed":
                    # Whoever gets the result may read the journal at once, from any process.
                    return wait_for(journal._barrier())
        return None

    def _record_task(self, event: TaskEnded) -> None:
        task = event.task
        self._journal._record_task(
            self._run_id,
            task.id,
            tool_call_id=task.tool_call_id,
            agent=task.agent,
            description=task.description,
            status=event.status,
            stop_reason=event.stop_reason,
            started_at=task.started_at,
            duration=event.duration,
            result=event.answer,
            error=event.error,
            messages=event.messages,
            parent_id=task.parent_id,
        )
