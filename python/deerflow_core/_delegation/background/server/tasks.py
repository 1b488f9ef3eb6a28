"""A lead's tasks on servers. All that a later turn needs of one is in its entry."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from pydantic_core import to_jsonable_python

from deerflow_core._core.background import Await
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.events import TaskInfo, TaskStarted
from deerflow_core._core.run import Part, Run, notify
from deerflow_core._core.state import SUMMARY_CHARS, Record
from deerflow_core._core.steps import Steps, adrive, drive, run_effects
from deerflow_core._delegation import delegate
from deerflow_core._delegation.allowance import Allowance
from deerflow_core._delegation.background import wording
from deerflow_core._delegation.background.board import Board, End, log_of
from deerflow_core._delegation.background.server import outcome
from deerflow_core._delegation.background.server.tally import Counted, tally
from deerflow_core._delegation.background.server.thread import ServerThread, Sighting
from deerflow_core._delegation.background.table import FINAL, Entry, Status, Table
from deerflow_core._delegation.condition import Condition
from deerflow_core._delegation.finished import Finished
from deerflow_core._delegation.fork import starting as fork
from deerflow_core._delegation.remote import questions_in, thread_for
from deerflow_core._delegation.server_graph import ServerError, ServerGraph
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.specs import Definition
from deerflow_core._delegation.stream_events import StreamObserver
from deerflow_core._delegation.task import Delegation, Past
from deerflow_core._host import graph
from deerflow_core._host.exits import at_exit

logger = logging.getLogger("deerflow_core")

# How long a server may delay a model call, and how long it is left alone if it then fails.
_GLANCE_SECONDS = 2.0
_REST_SECONDS = 30.0
# How long a server may delay a tool call, and how long a wait goes on while it fails.
_PATIENCE_SECONDS = 10.0
# The first and the longest pause between the requests of a wait.
_POLL_SECONDS = (0.05, 1.0)


class _Known:
    """What this invocation has learned of one attempt.

    Attributes:
        is_due: Whether a brief look has found something for a tool call to deal with.
        stopped_for: The limit for which we have stopped it, or "cancelled".
        failure: Why the latest request about it has failed, if it has.
    """

    seen: Sighting | None = None
    is_due = False
    stopped_for: str | None = None
    failure: ServerError | None = None
    failing_since = failed_at = 0.0
    end: End | None = None
    counted: Counted | None = None

    def fail(self, failure: ServerError, asked_at: float) -> None:
        self.failing_since = self.failing_since if self.failure else asked_at
        self.failure, self.failed_at, self.is_due = failure, time.monotonic(), False


class ServerTasks(Part):
    """The `Tracker` of these tasks. It makes a request only for one that is open."""

    def __init__(self, run: Run) -> None:
        self._table = run.part(Table)
        self._known: dict[str, _Known] = {}
        # A sub-agent has no later turn, nor has a lead whose state is dropped when it returns.
        self._has_later_turns = run.invocation is not None and not run.invocation.path

    def status(self, entry: Entry) -> Status:
        known = self._of(entry)
        if not entry.is_open:
            return entry.status
        if known.stopped_for is not None:
            return FINAL.get(known.stopped_for, "error")
        return known.seen.status if known.seen else "running"

    def has_news(self, entry: Entry) -> bool:
        status, seen = self.status(entry), self._of(entry).seen
        if status == "waiting" and seen is not None:
            return bool(seen.last_run != _saved(entry)["told_run"])
        return not entry.is_told and status in FINAL.values()

    def needs_a_call(self, entry: Entry) -> bool:
        return self._of(entry).is_due or self.has_news(entry)

    def is_stalled(self, entry: Entry) -> bool:
        known = self._of(entry)
        is_lost = known.failure and known.failed_at - known.failing_since >= _PATIENCE_SECONDS
        return bool(is_lost) or self.status(entry) == "waiting"

    def holds_up_answer(self, entry: Entry) -> bool:
        return not (self._has_later_turns or entry.is_told or self.is_stalled(entry))

    def details(self, entry: Entry) -> dict[str, Any]:
        known = self._of(entry)
        shown: dict[str, Any] = {"thread_id": _saved(entry)["thread_id"]}
        if self.status(entry) == "waiting" and known.seen and known.seen.state:
            asked = questions_in(known.seen.state)
            shown["interrupts"] = [{"id": one.id, "value": one.value} for one in asked]
            shown["note"] = wording.WAITING_ON_SERVER
        if known.failure and entry.is_open and known.end is None:
            shown["note"] = f"This status may be out of date. {known.failure}"
        return shown

    def told(self, entry: Entry) -> Entry:
        known, changes = self._of(entry), dict[str, Any]()
        if known.counted is not None:
            changes["counted"] = known.counted.as_record()
        elif self.status(entry) == "waiting" and known.seen:
            changes["told_run"] = known.seen.last_run
        return entry._replace(server=_saved(entry) | changes)

    def start(
        self, settings: Settings, call: ToolCall, entry: Entry, start: Record, past: Past | None
    ) -> Steps[str]:
        run, began = call.run, time.time()
        entry = entry._replace(server=_fields(run, entry, start["description"], began))
        brief, history = start["brief"], Past()
        if past is None:  # It is a new task, which has the id of its thread, as in Deep Agents.
            entry = entry._replace(id=_saved(entry)["thread_id"])
            if (agent := _agent(settings, entry)).is_fork:
                _, brief, history = fork.begin(agent, (), call, brief, None)
        try:
            yield from _send(settings, call, entry, entry.attempt_id, brief, history.messages)
        except ServerError as failure:
            if not failure.is_unsure:
                raise
            self._keep(settings, call, entry)
            raise ServerError(f"{failure} {wording.MAY_HAVE_STARTED}{entry.id}") from None
        self._keep(settings, call, entry)
        # The journal gets the task with its usage, in the run that collects it.
        info = TaskInfo(entry.attempt_id, entry.agent, call.id, start["description"], None, began)
        stream = StreamObserver(getattr(call.request.runtime, "stream_writer", None), call.config)
        yield from run_effects(notify([stream], TaskStarted(info)))
        return entry.id

    def enqueue(self, settings: Settings, call: ToolCall, entry: Entry, text: str) -> Steps[bool]:
        if _thread(settings, entry).graph.update_strategy != "enqueue":
            return False
        if self.status(entry) not in ("pending", "running"):
            return False
        yield from _send(settings, call, entry, delegate.new_task_id(call, call.id), text)
        return True

    def stop(self, settings: Settings, entry: Entry) -> Steps[None]:
        if entry.is_open and self.status(entry) not in FINAL.values():
            yield Await(self._stop(settings, entry, outcome.CANCELLED))

    def end(self, settings: Settings, call: ToolCall, entry: Entry) -> Steps[End | None]:
        known = self._of(entry)
        log = log_of(graph.checkpointer(call.config), call.run, entry.attempt_id)
        if known.end is None and not entry.is_open:
            with _optional_storage():
                record = (yield from log.read()).get("end")
                # Another branch of the thread may have seen it end in another way.
                if record and FINAL[(kept := Finished.from_record(record)).status] == entry.status:
                    known.end = End(kept, Past())
        elif known.end is None and self.status(entry) in FINAL.values():
            finished, telling = self._finish(settings, call, entry)
            yield from telling
            with _optional_storage():
                yield from log.write("end", finished._asdict())
        return known.end

    def remember(self, call: ToolCall, task: Delegation, finished: Finished) -> None:
        """Has a follow-up on a blocking call's task go to the thread that the task had."""
        entry, info = self._table.entries[task.info.id], task.info
        counted = tally(dict(task.state), Counted(), delegate.brief_id(info.id)).counted
        counted = counted._replace(tokens=task.usage()[:2])
        fields = _fields(call.run, entry, info.description, info.started_at)
        self._of(entry).end = End(finished, Past())
        entry = entry._replace(server=fields | {"counted": counted.as_record()})
        self._table.put(entry, call.writes)

    def glance(self, settings: Settings, run: Run) -> Steps[None]:
        """Finds out which tasks need a call, as cheaply as it can. It changes nothing."""
        rested = time.monotonic() - _REST_SECONDS
        entries = self._unended(self._table.entries.values())
        entries = [e for e in entries if not (k := self._of(e)).failure or k.failed_at < rested]
        yield from self._ask_about(entries, partial(self._glance, settings, run))

    def look_up(
        self, settings: Settings, run: Run, entries: Iterable[Entry], seconds: float | None = None
    ) -> Steps[list[ServerError]]:
        """Brings these up to date, and stops any that is past a limit. It skips local tasks."""
        unended, seconds = self._unended(entries), seconds or _PATIENCE_SECONDS
        yield from self._ask_about(unended, partial(self._look_up, settings, run, seconds))
        return [failure for entry in unended if (failure := self._of(entry).failure)]

    def wait(
        self,
        settings: Settings,
        run: Run,
        ids: Sequence[str],
        changed: Condition,
        is_over: Callable[[], bool],
        seconds: float | None,
    ) -> Steps[None]:
        """Is `changed.wait_until`, and meanwhile keeps the tasks with these ids up to date."""
        began, (pause, longest) = time.monotonic(), _POLL_SECONDS
        patience = min(max(seconds or _PATIENCE_SECONDS, _GLANCE_SECONDS), _PATIENCE_SECONDS)

        def left() -> float | None:
            return None if seconds is None else max(began + seconds - time.monotonic(), 0.0)

        while entries := self._unended(self._table.entries[one] for one in ids):
            yield from self.look_up(settings, run, entries, patience)
            if is_over() or (rest := left()) == 0:
                return
            yield from changed.wait_until(is_over, min(pause, rest or pause))
            if is_over():
                return
            pause = min(pause * 1.5, longest)
        yield from changed.wait_until(is_over, left())

    def _of(self, entry: Entry) -> _Known:
        return self._known.setdefault(entry.attempt_id, _Known())

    def _unended(self, entries: Iterable[Entry]) -> list[Entry]:
        on_servers = (entry for entry in list(entries) if entry.server is not None)
        return [entry for entry in on_servers if self.status(entry) not in FINAL.values()]

    def _ask_about(self, entries: Sequence[Entry], ask: Callable[[Entry], Any]) -> Steps[None]:
        """Asks about all of them at once, and notes the failures."""

        async def one(entry: Entry) -> None:
            known, asked_at = self._of(entry), time.monotonic()
            try:
                await ask(entry)
            except ServerError as failure:
                if known.failure is None:
                    # What a server says may hold personal data.
                    cause = failure.status or "no answer"
                    logger.warning("Task %s could not be looked up (%s).", entry.id, cause)
                known.fail(failure, asked_at)
            else:
                known.failure = None

        async def each() -> None:
            await asyncio.gather(*map(one, entries))

        if entries:
            yield Await(each())

    async def _glance(self, settings: Settings, run: Run, entry: Entry) -> None:
        known = self._of(entry)
        seen = await _thread(settings, entry).look(_GLANCE_SECONDS, is_brief=True)
        if seen.active:
            known.seen = seen
            limit = outcome.passed_limit(settings, run, _agent(settings, entry), entry, seen)
            known.is_due = limit is not None
        else:
            known.is_due = seen.last_run != _saved(entry)["told_run"]

    async def _look_up(self, settings: Settings, run: Run, seconds: float, entry: Entry) -> None:
        known = self._of(entry)
        seen = await _thread(settings, entry).look(seconds)
        if self.status(entry) not in FINAL.values():  # A call beside this one may have stopped it.
            known.seen, known.is_due = seen, False
            if limit := outcome.passed_limit(settings, run, _agent(settings, entry), entry, seen):
                await self._stop(settings, entry, limit)

    async def _stop(self, settings: Settings, entry: Entry, reason: str) -> None:
        known, seen = self._of(entry), await _thread(settings, entry).stop()
        # It may have ended by itself first.
        if seen.status == "cancelled" or (seen.status, reason) == ("waiting", outcome.CANCELLED):
            known.stopped_for = reason
        known.seen, known.failure, known.is_due = seen, None, False

    def _finish(
        self, settings: Settings, call: ToolCall, entry: Entry
    ) -> tuple[Finished, Steps[None]]:
        """Books the attempt at once. A caller that is able to wait runs the returned steps."""
        known, agent = self._of(entry), _agent(settings, entry)
        with call.run.lock:
            if known.end is not None:
                return known.end.finished, run_effects(())
            finished, known.counted, telling = outcome.finish(
                settings, call, agent, entry, known.seen or Sighting(), known.stopped_for
            )
            known.end = End(finished, Past())
        return finished, telling

    def _keep(self, settings: Settings, call: ToolCall, entry: Entry) -> None:
        """Saves a task that has started. One that no later turn could collect ends with the run."""
        self._table.put(entry, call.writes)
        call.run.part(Allowance).take(entry.attempt_id)
        if self._has_later_turns:
            return
        call.run.part(Board).end_with_run(settings, call, partial(self._give_up, settings, call))
        leave = partial(self._leave, settings, call, entry)
        at_exit(
            call.config,
            lambda error, is_done: drive(leave(is_done)),
            lambda error, is_done: adrive(leave(is_done)),
        )

    def _give_up(self, settings: Settings, call: ToolCall, entry: Entry) -> Finished:
        """The run's last step cannot wait for a server, so this counts what was last seen."""
        if self.status(entry) not in FINAL.values():
            self._of(entry).stopped_for = outcome.CANCELLED
        return self._finish(settings, call, entry)[0]

    def _leave(
        self, settings: Settings, call: ToolCall, entry: Entry, is_done: bool
    ) -> Steps[None]:
        if not is_done and graph.checkpointer(call.config) is not None:
            return  # The run may be resumed.
        if (seen := self._of(entry).seen) is None or seen.active:
            with suppress(ServerError):
                yield Await(self._stop(settings, entry, outcome.CANCELLED))
        self._give_up(settings, call, entry)


def is_on_server(agent: Definition) -> bool:
    return isinstance(agent.runnable, ServerGraph)


@contextmanager
def _optional_storage() -> Iterator[None]:
    """The task log serves only to show a result again, so its failure does not stop a call."""
    try:
        yield
    except Exception as error:
        logger.warning("The task log is not available: %s", type(error).__name__)


def _saved(entry: Entry) -> Record:
    assert entry.server is not None
    return entry.server


def _fields(run: Run, entry: Entry, description: str, started_at: float) -> Record:
    """`entry.server` for a new attempt, given that of the attempt before it, or an empty one."""
    new = {"thread_id": thread_for(entry.attempt_id), "counted": None}
    label = run.redaction.redact_for_log(description)[:SUMMARY_CHARS]
    attempt = {"description": label, "started_at": started_at, "told_run": None}
    return new | (entry.server or {}) | attempt


def _agent(settings: Settings, entry: Entry) -> Definition:
    for agent in settings.registry._definitions():
        if agent.name == entry.agent and is_on_server(agent):
            return agent
    raise ServerError(f"The sub-agent {entry.agent!r} no longer has a spec with a graph_id.")


def _thread(settings: Settings, entry: Entry) -> ServerThread:
    server = _agent(settings, entry).runnable
    assert isinstance(server, ServerGraph)
    return ServerThread(server, _saved(entry)["thread_id"], entry.attempt_id)


def _send(
    settings: Settings,
    call: ToolCall,
    entry: Entry,
    key: str,
    text: str,
    history: Sequence[BaseMessage] = (),
) -> Steps[None]:
    """Sends a message once for each `key`. All but an attempt's first are queued."""
    thread, run = _thread(settings, entry), call.run
    messages = [*history, HumanMessage(run.redaction.redact(text), id=delegate.brief_id(key))]
    # These are Deep Agents' keys, by which an app finds a conversation's tasks.
    owner = {"subagent_name": entry.agent}
    owner |= {} if run.thread_id is None else {"parent_thread_id": str(run.thread_id)}
    context = None if thread.graph.url else _context(call)
    yield Await(thread.send(messages, owner, is_queued=key != entry.attempt_id, context=context))


def _context(call: ToolCall) -> Any:
    """A task on its lead's own server runs with the lead's context, as in Deep Agents."""
    context = getattr(call.request.runtime, "context", None)
    plain = to_jsonable_python(context, fallback=lambda _: None)
    return plain if isinstance(plain, dict) and plain else None
