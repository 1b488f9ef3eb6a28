"""A lead's local background tasks: it starts them, takes them up again, and ends them with its run.

Each attempt at a task has a page in the task log, with a record of its start and one of its end.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Self

from langgraph.errors import GraphBubbleUp

from deerflow_core._core.calls import ToolCall
from deerflow_core._core.run import DetachedStep, Part, Run, Step
from deerflow_core._core.state import RECEIPTS, Record, Writes
from deerflow_core._core.steps import Once, Steps, adrive, drive
from deerflow_core._delegation import delegate, roster
from deerflow_core._delegation.answer import as_messages
from deerflow_core._delegation.background.table import FINAL, Entry, Status, Table
from deerflow_core._delegation.finished import Finished
from deerflow_core._delegation.jobs import Job, Jobs
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.state import restored_input, storable_input
from deerflow_core._delegation.supervise import RunStoppedError
from deerflow_core._delegation.task import Delegation, Past
from deerflow_core._delegation.task_log import TaskLog
from deerflow_core._errors import ConfigError
from deerflow_core._guards.history.repair import missing_results
from deerflow_core._host import graph
from deerflow_core._host.checkpointers import Saver
from deerflow_core._host.exits import at_exit
from deerflow_core._host.invocation import Invocation, running


class End(NamedTuple):
    """An attempt that has ended, and the conversation from which a follow-up starts."""

    finished: Finished
    past: Past

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(Finished.from_record(record), Past(*record["past"]))


class Board(Part):
    """The `Tracker` of local tasks. It has one invocation's jobs and known ends, by attempt."""

    def __init__(self, run: Run) -> None:
        self.table = run.part(Table)
        self.jobs: Jobs | None = None
        self._running: dict[str, Job] = {}
        self._ends: dict[str, End] = {}
        self._reviving = Once()
        self._invocation: Invocation | None = None
        self._give_up: Callable[[Entry], Finished] | None = None

    def job(self, entry: Entry) -> Job | None:
        return self._running.get(entry.attempt_id)

    def status(self, entry: Entry) -> Status:
        if not entry.is_open:
            return entry.status
        if finished := self.finished(entry):
            return FINAL[finished.status]
        if (job := self.job(entry)) is None or job.task.ticket.state == "queued":
            return "pending"
        return "waiting" if job.obstacle else "running"

    def finished(self, entry: Entry) -> Finished | None:
        """What the task has left, if that is in memory."""
        job, end = self.job(entry), self._ends.get(entry.attempt_id)
        return end.finished if end else job.finished if job else None

    def has_news(self, entry: Entry) -> bool:
        return not entry.is_told and self.status(entry) in FINAL.values()

    def close_abandoned(self, step: Step) -> None:
        """Closes the tasks of a run that was never resumed. The core has counted their usage."""
        for entry in self.table.local():
            if entry.is_open and entry.run_id != step.run.record.id:
                self.table.put(entry._replace(status="cancelled"), step.writes)

    def needs_a_call(self, entry: Entry) -> bool:
        """Whether the task has news for its lead, or cannot go on until one of our tools runs."""
        job = self.job(entry)
        return not entry.is_told and (job is None or bool(job.finished or job.obstacle))

    def is_stalled(self, entry: Entry) -> bool:
        return False

    def holds_up_answer(self, entry: Entry) -> bool:
        return not entry.is_told

    def details(self, entry: Entry) -> dict[str, Any]:
        return {}

    def told(self, entry: Entry) -> Entry:
        return entry

    def enqueue(self, settings: Settings, call: ToolCall, entry: Entry, text: str) -> Steps[bool]:
        yield from ()
        return False

    def stop(self, settings: Settings, entry: Entry) -> Steps[None]:
        if (job := self.job(entry)) is not None:
            job.task.why_cancelled = "Its lead cancelled it, or gave it another message"
            yield from job.cancel()

    def end_with_run(
        self, settings: Settings, call: ToolCall, give_up: Callable[[Entry], Finished]
    ) -> None:
        """Has the run's last step end the open tasks on servers too, each with `give_up`."""
        self._open(settings, call)
        self._give_up = give_up

    def end(self, settings: Settings, call: ToolCall, entry: Entry) -> Steps[End | None]:
        """The end of the task's latest attempt, from memory or else from the task log."""
        key = entry.attempt_id
        if (job := self.job(entry)) is not None:
            if job.finished is not None:
                self._ends[key] = End(job.finished, _past(job.task, job.finished))
                self._running.pop(key, None)
        elif key not in self._ends:
            records = yield from log_of(graph.checkpointer(call.config), call.run, key).read()
            if record := records.get("end"):
                self._ends[key] = End.from_record(record)
            elif self.jobs and self.jobs.is_stopped and self._invocation == running(call.config):
                raise RunStoppedError  # A sync run was interrupted, and has dropped the job.
        return self._ends.get(key)

    def remember(self, call: ToolCall, task: Delegation, finished: Finished) -> Steps[None]:
        """Lets the lead follow up on a task that a blocking call has run."""
        info, run = task.info, call.run
        self._ends[info.id] = End(finished, _past(task, finished))
        yield from _keep(log_of(graph.checkpointer(call.config), run, info.id), task, finished)
        place = (call.id, call.step_id or "", run.record.id, run.agent)
        entry = Entry(info.id, info.agent, info.id, *place, FINAL[finished.status], is_told=True)
        self.table.put(entry, call.writes)

    def start(
        self, settings: Settings, call: ToolCall, entry: Entry, start: Record, past: Past | None
    ) -> Steps[str]:
        """Starts the attempt that `entry` names. `start` has its `description` and its `brief`."""
        log = log_of(self._open(settings, call).saver, call.run, entry.attempt_id)
        # A call that is run again after a crash finds what it had started.
        if call.is_resumed and (records := (yield from log.read())):
            yield from self._go_on(settings, call, entry, records, {})
        else:
            task = yield from self._task(settings, call, entry, start, call.request.state, past)
            try:
                start = start | {"brief": task.brief.text, "started_at": task.info.started_at}
                start["past"] = [task.given["messages"][:-1], list(task.earlier_receipts)]
                start["state"] = storable_input(task.given, call.channels)
                yield from log.write("start", start)
            except BaseException:
                delegate.withdraw(task)
                raise
            yield from self._run(call, task, log)
        self.table.put(entry, call.writes)
        return entry.id

    def revive(self, settings: Settings, call: ToolCall, answers: Mapping[str, Any]) -> Steps[None]:
        """Takes up the tasks that an earlier invocation has left open.

        This waits for a call of one of our tools, since only there have all the guards started.
        """
        yield from self._reviving.run(self._revive(settings, call, answers))

    def answer(
        self, settings: Settings, call: ToolCall, entry: Entry, answers: Mapping[str, Any]
    ) -> Steps[None]:
        """Has a task that is waiting go on."""
        log = log_of(graph.checkpointer(call.config), call.run, entry.attempt_id)
        yield from self._go_on(settings, call, entry, (yield from log.read()), answers)

    def _revive(
        self, settings: Settings, call: ToolCall, answers: Mapping[str, Any]
    ) -> Steps[None]:
        for entry in self.table.local():
            if entry.is_open and self.job(entry) is None and entry.attempt_id not in self._ends:
                yield from self.answer(settings, call, entry, answers)

    def _go_on(
        self,
        settings: Settings,
        call: ToolCall,
        entry: Entry,
        records: Mapping[str, Record],
        answers: Mapping[str, Any],
    ) -> Steps[None]:
        if "end" in records:
            self._ends.setdefault(entry.attempt_id, End.from_record(records["end"]))
        elif (start := records.get("start")) is None:  # The checkpointer has pruned its page.
            self.table.put(entry._replace(status="cancelled"), call.writes)
        else:
            state = restored_input(start["state"], call.request.state, call.channels)
            past = Past(*start["past"])
            task = yield from self._task(settings, call, entry, start, state, past, answers)
            log = log_of(self._open(settings, call).saver, call.run, entry.attempt_id)
            yield from self._run(call, task, log)

    def _task(
        self,
        settings: Settings,
        call: ToolCall,
        entry: Entry,
        start: Record,
        state: Any,
        past: Past | None,
        answers: Mapping[str, Any] | None = None,
    ) -> Steps[Delegation]:
        if (agent := roster.agents(settings, call).get(entry.agent)) is None:
            raise ConfigError(
                f"This run has a task of the sub-agent {entry.agent!r}, which is no longer on "
                "offer. Add it again, or give the thread new input."
            )
        child = yield from roster.child(settings, call, agent)
        config = self._open(settings, call).config(call, entry.namespace, answers)
        return delegate.start(
            settings,
            call,
            child,
            call_id=entry.tool_call_id,
            description=start["description"],
            brief=start["brief"],
            state=state,
            stream_writer=getattr(call.request.runtime, "stream_writer", None),
            past=past,
            place=delegate.Place(
                entry.attempt_id, config, answers is not None, start.get("started_at")
            ),
        )

    def _run(self, call: ToolCall, task: Delegation, log: TaskLog) -> Steps[None]:
        assert self.jobs is not None
        job = yield from self.jobs.start(task, call.channels, partial(_keep, log))
        self._running[task.info.id] = job

    def _open(self, settings: Settings, call: ToolCall) -> Jobs:
        """This invocation's jobs, which are stopped however it ends."""
        with call.run.lock:
            if self.jobs is None or self._invocation != running(call.config):
                self.jobs, self._invocation = Jobs(call.config), running(call.config)
                last = DetachedStep(call.run, call.config, call.channels)
                last.graph_channels = call.graph_channels
                self._invocation.write_in_last_step(partial(self._cancel_all, last))
                leave = partial(self._leave, self.jobs, settings._pause_grace_seconds)
                at_exit(
                    call.config,
                    lambda error, is_done: drive(leave(error, is_done)),
                    lambda error, is_done: adrive(leave(error, is_done)),
                )
            return self.jobs

    def _cancel_all(self, step: Step) -> graph.PendingWrites:
        """Ends the tasks that are left when the run ends, and keeps their usage and receipts."""
        run, step.writes, updates = step.run, Writes(), graph.PendingWrites()
        # The latest first, or each cancellation would hand its slot to one that is queued.
        for one in reversed(list(self._running.values())):
            one.task.why_cancelled = "Its run ended first"
            one.task.ticket.end("cancelled")
        for entry in list(self.table.entries.values()):
            job = self.job(entry)
            finished = job.cancel_at_once() if job else self.finished(entry)
            if entry.is_open and entry.server is not None and self._give_up:
                finished = self._give_up(entry)
            if entry.is_open and finished is not None:
                step.writes.add(finished.writes)
                step.writes.extend(RECEIPTS, "lines", finished.receipts or ())
                updates += finished.update.items()
                self.table.put(entry._replace(status=FINAL[finished.status]), step.writes)
        if not step.writes:
            return []
        if run.shared:
            run.save_shared(step)
            return updates
        for part in run.parts_that_save:
            if part.saves_after_tools:
                part.save(step)
        return [*step.writes.items(), *updates]

    def _leave(
        self, jobs: Jobs, grace: float | None, error: BaseException | None, is_done: bool
    ) -> Steps[None]:
        # Whoever cancels a run wants it to end now.
        is_cancelled = error is not None and not isinstance(error, Exception)
        try:
            yield from jobs.stop(
                is_pausing=isinstance(error, GraphBubbleUp) or not (error or is_done),
                grace_seconds=0 if is_cancelled or is_done else grace,
            )
        finally:
            self._running.clear()  # Each refers to the run, which refers to this part.
            self._reviving, self._give_up = Once(), None


def log_of(saver: Saver | None, run: Run, attempt_id: str) -> TaskLog:
    return TaskLog(saver, run.thread_id, f"deerflow_task_{attempt_id}")


def _keep(log: TaskLog, task: Delegation, finished: Finished) -> Steps[None]:
    return log.write("end", finished._asdict() | {"past": list(_past(task, finished))})


def _past(task: Delegation, finished: Finished) -> Past:
    """The task's conversation, with a result for any call in which it was stopped."""
    messages = as_messages(task.state.get("messages") or ())
    if all(message.id != task.brief.id for message in messages):  # It returns only its own.
        messages[:0] = task.given["messages"]
    receipts = [*task.earlier_receipts, *(finished.receipts or ())]
    return Past([*messages, *missing_results(messages)], receipts)
