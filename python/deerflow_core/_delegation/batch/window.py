"""Runs a batch's items, a few at a time, and logs each start and end for a run that resumes.

`_core/unfinished.py` reads the same log, and `docs/reference/state.md` describes it.
"""

import hashlib
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphBubbleUp

from deerflow_core._core import results
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.events import BatchItem
from deerflow_core._core.state import PRIVATE, Record, Writes
from deerflow_core._core.steps import Steps, run_effects
from deerflow_core._core.unfinished import OPEN_BATCHES
from deerflow_core._delegation import delegate
from deerflow_core._delegation.batch import items, wording
from deerflow_core._delegation.batch.pace import Pace
from deerflow_core._delegation.children import Child
from deerflow_core._delegation.finished import Finished
from deerflow_core._delegation.jobs import Job, Jobs, raise_obstacles
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.stream_events import send_event
from deerflow_core._delegation.supervise import RunStoppedError, SuspendedError
from deerflow_core._delegation.task import Delegation
from deerflow_core._delegation.task_log import TaskLog
from deerflow_core._errors import PIIBlockedError
from deerflow_core._guards.receipts.stage import caveat
from deerflow_core._host.detached import next_namespace
from deerflow_core._host.node import answers_to_last_pause

# How many items run at once if `max_concurrent` is `None`.
_WIDEST = 256
# What is kept of the fields of a task's result, until the batch ends.
_KEPT_FIELDS = (
    "subagent_status",
    "subagent_stop_reason",
    "subagent_token_usage",
    results.TASK_ID,
)


class Window:
    """One call's items.

    Args:
        new_values: Gives the writes that save the placeholders which have been added meanwhile.

    Attributes:
        ends: By index, what each item that has ended has left.
        rejected: By index, why an item could not be made a task.
    """

    def __init__(
        self,
        settings: Settings,
        call: ToolCall,
        child: Child,
        prompt: str,
        given: Sequence[Any],
        new_values: Callable[[], Writes],
    ) -> None:
        self.id = delegate.new_task_id(call, call.id)
        self.ends: dict[int, Finished] = {}
        self.rejected: dict[int, str] = {}
        self._settings = settings
        self._call = call
        self._child = child
        self._prompt = prompt
        self._items = given
        self._config = var_child_runnable_config.get() or call.config
        self._write = getattr(call.request.runtime, "stream_writer", None)
        self._jobs = Jobs(call.config)
        # The log stands where a `task` call has its sub-agent's checkpoints.
        self._namespace = next_namespace(call.config)
        self._log = TaskLog(self._jobs.saver, call.run.thread_id, self._namespace)
        self._new_values = new_values
        self._pace = Pace(call, wording.summary_tokens(len(given)))
        self._live: dict[int, Job] = {}
        self._held: dict[int, Job] = {}
        self._statuses = Counter[str]()

    def run(self) -> Steps[None]:
        """Returns when each item has ended, or the budget has no room for another."""
        try:
            yield from self._run_items()
        except GeneratorExit:
            for job in self._live.values():
                job.task.ticket.end("cancelled")
            raise
        except BaseException as error:
            # Whoever cancels a run wants it to end now.
            is_error = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)
            grace = self._settings._pause_grace_seconds if is_error else 0
            yield from self._jobs.stop(is_pausing=False, grace_seconds=grace)
            raise
        finally:
            self._live, self._held = {}, {}  # Each job refers back to this object.
        yield from self._jobs.stop(is_pausing=False, grace_seconds=0)

    def _run_items(self) -> Steps[None]:
        begun = yield from self._recall()
        answers = answers_to_last_pause(self._call.config)
        self._list_as_open()
        yield from self._report_progress()
        for index, start in sorted(begun.items()):
            yield from self._start(index, answers, start["started_at"])
        known = self.ends.keys() | begun.keys()
        waiting = deque(index for index in range(len(self._items)) if index not in known)
        width = self._settings.max_concurrent or _WIDEST
        while True:
            while waiting and len(self._live) < width and self._may_start():
                yield from self._start(waiting.popleft(), None, None)
            if not self._live:
                break
            yield from self._jobs.changed.wait_until(lambda: bool(self._done()))
            yield from self._collect()
        self._raise_if_held()

    def _list_as_open(self) -> None:
        """Lets a later run find the log, if this batch is never resumed."""
        if (shared := self._call.run.shared) and self._jobs.saver:
            writes = Writes()
            writes.include(PRIVATE, OPEN_BATCHES, {self._namespace: self._call.run.record.id})
            with shared.lock:
                shared.save(writes)

    def _recall(self) -> Steps[dict[int, Record]]:
        """Takes in the items that had ended before, and returns the others that had begun."""
        logged = (yield from self._log.read()) if self._call.is_resumed else {}
        own = [record for record in logged.values() if record["task"]["batch"] == self.id]
        for record in own:
            if "end" in record:
                self._note_end(record["task"]["item"], Finished.from_record(record["end"]))
        tasks = (record["task"] for record in own)
        return {task["item"]: task for task in tasks if task["item"] not in self.ends}

    def _may_start(self) -> bool:
        if (above := self._call.run.outer_task) is not None:
            above.check()
        return not self._held and self._pace.allows(len(self._live))

    def _start(
        self, index: int, answers: dict[str, Any] | None, started_at: float | None
    ) -> Steps[None]:
        """`answers` is `None` unless the item had begun in an earlier invocation."""
        call, settings = self._call, self._settings
        task_id = "t" + hashlib.sha256(f"{self.id}:{index}".encode()).hexdigest()[:15]
        config = self._jobs.config(call, f"{self._namespace}|item:{task_id}", answers)
        config["callbacks"] = self._config.get("callbacks")  # The call outlasts its items.
        try:
            # Redacted as data, a value is found by its key, and is not changed by JSON's escapes.
            text = items.as_text(call.run.redaction.redact(self._items[index]))
            brief = self._prompt.replace(wording.ITEM, text)
            if not brief.strip():
                return (yield from self._reject(index, "The item is empty."))
            task = delegate.start(
                settings,
                call,
                self._child,
                call_id=call.id,
                description=text,
                brief=settings.brief(self._child.definition.name, brief, call.request),
                state=call.request.state,
                stream_writer=self._write,
                place=delegate.Place(task_id, config, answers is not None, started_at),
                item=BatchItem(self.id, index),
            )
        except PIIBlockedError:
            return (yield from self._reject(index, "The item holds blocked data."))
        try:
            if answers is None:
                yield from self._write_record("start", task, {})
        except BaseException:
            delegate.withdraw(task)
            raise
        self._live[index] = yield from self._jobs.start(task, call.channels, self._keep)

    def _reject(self, index: int, reason: str) -> Steps[None]:
        self.rejected[index] = reason
        self._statuses["failed"] += 1
        yield from self._report_progress()

    def _keep(self, task: Delegation, finished: Finished) -> Steps[None]:
        return self._write_record("end", task, {"end": _slim(finished)._asdict()})

    def _write_record(self, kind: str, task: Delegation, fields: Record) -> Steps[None]:
        """A sub-agent's checkpoints lack the placeholders that were there when it started."""
        info = task.info
        assert info.item is not None
        about = {"id": info.id, "tool_call_id": info.tool_call_id, "started_at": info.started_at}
        about |= {"batch": self.id, "item": info.item.position}
        about["namespace"] = task.config["configurable"]["checkpoint_ns"]
        record = {"task": about, "values": dict(self._new_values()), **fields}
        return self._log.write(f"{info.id}:{kind}", record)

    def _done(self) -> list[int]:
        return [index for index, job in self._live.items() if job.is_done]

    def _collect(self) -> Steps[None]:
        for index in self._done():
            job = self._live.pop(index)
            if job.finished is None:
                self._held[index] = job
            else:
                self._note_end(index, _slim(job.finished))
                yield from self._report_progress()

    def _note_end(self, index: int, finished: Finished) -> None:
        self.ends[index] = finished
        self._statuses[finished.status] += 1
        self._pace.note(finished)

    def _raise_if_held(self) -> None:
        """Pauses or stops the run, if any item cannot go on by itself."""
        jobs = [job for _, job in sorted(self._held.items())]
        raise_obstacles(jobs)
        if jobs:
            raise SuspendedError if jobs[0].task.must_suspend() else RunStoppedError

    def _report_progress(self) -> Steps[None]:
        completed = self._statuses["completed"]
        event = {
            "type": "batch_progress",
            "batch_id": self._call.id,
            "subagent_type": self._child.definition.name,
            "total": len(self._items),
            "completed": completed,
            "failed": self._statuses.total() - completed,
        }
        return run_effects(filter(None, [send_event(event, self._write, self._config)]))


def _slim(finished: Finished) -> Finished:
    """Thousands of these are kept, so the answer is kept once, and its warning becomes a note."""
    message, notes = finished.message, list(finished.notes)
    fields = message.additional_kwargs
    if finished.result is not None:
        message = results.edited(message, content="")
        notes += filter(None, [caveat(fields.get(results.EXECUTION))])
    kept = {key: fields[key] for key in _KEPT_FIELDS if key in fields}
    slim = results.edited(message, artifact=None, additional_kwargs=kept)
    return finished._replace(message=slim, notes=notes)
