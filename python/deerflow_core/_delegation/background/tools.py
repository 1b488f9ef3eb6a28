"""The calls with which a lead starts, follows and stops its background tasks."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from operator import or_
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from deerflow_core._core import own_tool, results
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.run import Part, Run
from deerflow_core._core.state import RUN, Record
from deerflow_core._core.steps import PerStep, Steps
from deerflow_core._delegation import delegate, refusals, roster
from deerflow_core._delegation.arguments import is_left_out, mistake_in, schema_of
from deerflow_core._delegation.background import wording
from deerflow_core._delegation.background.board import Board
from deerflow_core._delegation.background.server.tasks import ServerTasks, is_on_server
from deerflow_core._delegation.background.table import FINAL, Entry
from deerflow_core._delegation.background.tracker import Tracker, tracker
from deerflow_core._delegation.condition import Condition
from deerflow_core._delegation.finished import Finished, deliver
from deerflow_core._delegation.jobs import raise_obstacles
from deerflow_core._delegation.merging import COLLECTED
from deerflow_core._delegation.server_graph import ServerError
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.specs import Definition
from deerflow_core._delegation.supervise import RunStoppedError
from deerflow_core._delegation.task import Past
from deerflow_core._delegation.tool import DelegationTool
from deerflow_core._errors import ConfigError
from deerflow_core._host.detached import next_namespace
from deerflow_core._host.node import answers_to_last_pause

_NOT_UPDATED = "Failed to update async subagent"
_STARTING_TOOLS = (own_tool.START_TASK, own_tool.UPDATE_TASK)
# How long a wait allows for such a call beside it, which a guard may have kept from running.
_START_SECONDS = 1.0


class Calls(Part):
    """What the calls of these tools share.

    Attributes:
        count: How many have succeeded in this invocation.
        updated: The tasks that the running step has sent a message.
        refused: The ids of those that have done nothing.
        changed: Is notified whenever one of them returns.
    """

    count = 0

    def __init__(self, run: Run) -> None:
        self.updated = PerStep[dict[str, object]]()
        self.lock = threading.Lock()
        self.refused: set[str] = set()
        self.changed = Condition()


class _NotDoneError(Exception):
    """The call does nothing, and its text goes to the model."""


class _Call:
    """One call of one of the tools. Its public methods are named in `_METHODS`."""

    def __init__(self, settings: Settings, call: ToolCall) -> None:
        self._settings = settings
        self._call = call
        self._board = call.run.part(Board)
        self._servers = call.run.part(ServerTasks)
        self._table = self._board.table
        self._shared = call.run.part(Calls)
        self._collected: list[Finished] = []
        self._artifacts: dict[str, Any] = {}
        self._answers: dict[str, Any] = {}

    def run(self, arguments: Mapping[str, Any]) -> Steps[Any]:
        call = self._call
        try:
            if call.name == own_tool.WAIT_FOR_TASKS:
                self._answers = answers_to_last_pause(call.config)
            yield from self._board.revive(self._settings, call, self._answers)
            if mistake := mistake_in(
                call.name, arguments, schema_of(*wording.TOOLS[call.name][1:])
            ):
                raise _NotDoneError(mistake)
            given = {name: value for name, value in arguments.items() if not is_left_out(value)}
            text = yield from _METHODS[call.name](self, **given)
            artifact = self._artifacts or None
            message = ToolMessage(text, tool_call_id=call.id, name=call.name, artifact=artifact)
            self._shared.count += 1
        except _NotDoneError as error:
            message = results.refusal(call.request.tool_call, str(error))
            call.is_refused = not self._collected
            self._shared.refused.add(call.id)
        self._shared.changed.notify()
        if ids := [one.message.additional_kwargs[results.TASK_ID] for one in self._collected]:
            message.additional_kwargs[COLLECTED] = ids
        return deliver(call, self._collected, message)

    def start(self, description: str, subagent_type: str) -> Steps[str]:
        agent = self._admit(subagent_type)
        brief = self._settings.brief(subagent_type, description, self._call.request)
        entry = self._attempt(subagent_type)._replace(server={} if is_on_server(agent) else None)
        with _failing_as(f"Failed to launch async subagent '{subagent_type}'"):
            task_id = yield from self._start(entry, description, brief, None)
        return f"Launched async subagent. task_id: {task_id}"

    def check(self, task_id: str) -> Steps[str]:
        with _failing_as("Failed to get run status"):
            yield from self._look_up(entry := self._entry(task_id))
        return wording.as_json((yield from self._tell(entry)))

    def update(self, task_id: str, message: str) -> Steps[str]:
        entry, settings, call = self._entry(task_id), self._settings, self._call
        updated = self._shared.updated.get(call.request.runtime, dict)
        if updated.setdefault(entry.id, call.id) != call.id:
            raise _NotDoneError("Not sent: a task takes one message a reply. Send this one later.")
        self._admit(entry.agent)
        tasks = self._tracker(entry)
        with _failing_as(_NOT_UPDATED):
            yield from self._look_up(entry)
            if (yield from tasks.enqueue(settings, call, entry, message)):
                return f"Queued follow-up behind the task's current work. task_id: {entry.id}"
            had_ended, was_asking = tasks.has_news(entry), "interrupts" in tasks.details(entry)
            yield from tasks.stop(settings, entry)
        end = yield from tasks.end(settings, call, entry)
        if end is None and entry.server is None:
            raise _NotDoneError(
                f"{_NOT_UPDATED}: its conversation is not stored. Start a new task."
            )
        outcome = yield from self._tell(entry)
        news = ""
        if was_asking:
            news = "\nIt was waiting for a person, and that request is dropped."
        elif had_ended or (not entry.is_told and outcome["status"] != "cancelled"):
            news = f"\nIt had ended before this message: {wording.as_json(outcome)}"
        server = self._table.entries[entry.id].server
        attempt = self._attempt(entry.agent)._replace(id=entry.id, server=server)
        with _failing_as(_NOT_UPDATED, news or "\nIts earlier work is stopped." * entry.is_open):
            yield from self._start(attempt, message, message, end.past if end else Past())
        return f"Updated async subagent. task_id: {entry.id}{news}"

    def cancel(self, task_id: str) -> Steps[str]:
        entry = self._entry(task_id)
        if self._is_left_to_an_update(entry):
            raise _NotDoneError("Not cancelled: this reply also sends the task a message.")
        with _failing_as("Failed to cancel run"):
            yield from self._tracker(entry).stop(self._settings, entry)
        outcome = yield from self._tell(entry)
        if outcome["status"] == "cancelled":
            return f"Cancelled async subagent task: {entry.id}"
        return f"Not cancelled, since it had already ended: {wording.as_json(outcome)}"

    def list_all(self, status_filter: str = "all") -> Steps[str]:
        entries = list(self._table.entries.values())
        yield from self._servers.look_up(self._settings, self._call.run, entries)
        tasks = [(entry, self._tracker(entry).status(entry)) for entry in entries]
        return wording.listing([task for task in tasks if status_filter in ("all", task[1])])

    def wait(
        self,
        task_ids: list[str] | None = None,
        until: str = "all",
        timeout_seconds: float | None = None,
    ) -> Steps[str]:
        entries, run = self._table.entries, self._call.run
        yield from self._after_starts()
        ids = list(dict.fromkeys(self._entry(one).id for one in task_ids or ()))
        ids = ids or [entry.id for entry in list(entries.values()) if not entry.is_told]

        def is_over() -> bool:
            tasks = [(entries[one], self._tracker(entries[one])) for one in ids]
            ended = [of.has_news(e) or of.status(e) in FINAL.values() for e, of in tasks]
            # Only a wait that has a limit of its own is kept up for a task that may never end.
            stalled = (timeout_seconds is None and of.is_stalled(e) for e, of in tasks)
            is_enough = all(map(or_, ended, stalled)) or (until == "any" and any(ended))
            return is_enough or bool(self._held()) or bool(jobs and jobs.is_stopped)

        while True:
            jobs = self._board.jobs if any(e.is_open for e in self._table.local()) else None
            changed = jobs.changed if jobs else Condition()
            yield from self._servers.wait(
                self._settings, run, ids, changed, is_over, timeout_seconds
            )
            if jobs and jobs.is_stopped and any(entries[one].is_open for one in ids):
                raise RunStoppedError
            if not (yield from self._ask_or_answer()):
                break
        # Whatever else has ended meanwhile would otherwise take another call.
        others = (entry for entry in list(entries.values()) if entry.id not in ids)
        ids += [entry.id for entry in others if self._tracker(entry).has_news(entry)]
        told = []
        for task_id in ids:
            told.append((yield from self._tell(entries[task_id])))
        return wording.as_json({"tasks": told})

    def _after_starts(self) -> Steps[None]:
        """A reply's calls run in parallel, and its wait is meant for the tasks that it starts."""
        calls = results.calls_of_turn(self._call.request)
        ids = {one["id"] for one in calls if one["name"] in _STARTING_TOOLS}

        def have_run() -> bool:
            started = {entry.tool_call_id for entry in list(self._table.entries.values())}
            return not ids - started - self._shared.refused

        if ids:
            yield from self._shared.changed.wait_until(have_run, _START_SECONDS)

    def _tracker(self, entry: Entry) -> Tracker:
        return tracker(self._call.run, entry)

    def _look_up(self, entry: Entry) -> Steps[None]:
        if failures := (yield from self._servers.look_up(self._settings, self._call.run, [entry])):
            raise failures[0]

    def _held(self) -> list[Entry]:
        """The tasks that cannot go on by themselves."""
        entries = list(self._table.entries.values())
        return [e for e in entries if (job := self._board.job(e)) and job.obstacle]

    def _ask_or_answer(self) -> Steps[bool]:
        """Pauses the run for the tasks that wait, unless the caller has answered some of them."""
        held = [(entry, job) for entry in self._held() if (job := self._board.job(entry))]
        # A task that was taken up by a call beside this one has not been given this one's answers.
        answered = [
            entry
            for entry, job in held
            if any(one.id in self._answers for one in job.questions) and not job.was_given_answers
        ]
        for entry in answered:
            yield from self._board.answer(self._settings, self._call, entry, self._answers)
        if not answered:
            raise_obstacles([job for _, job in held])
        return bool(answered)

    def _entry(self, task_id: str) -> Entry:
        if (entry := self._table.find(own_tool.task_id_in(self._call, task_id))) is None:
            raise _NotDoneError(f"No tracked task found for task_id: {task_id[:200]!r}")
        return entry

    def _admit(self, name: str) -> Definition:
        agents = roster.agents(self._settings, self._call)
        if name not in agents:
            known = ", ".join(f"`{one}`" for one in agents)
            refusal = refusals.Refusal(
                f"Unknown async subagent type `{name:.200}`. Available types: {known}"
            )
        elif (found := refusals.of_agent(self._settings, self._call, agents, name)) is None:
            return agents[name]
        else:
            refusal = found
        refusals.report(self._call, refusal)
        raise _NotDoneError(refusal.text)

    def _attempt(self, agent: str) -> Entry:
        """The entry of a task that this call is to start."""
        call, run = self._call, self._call.run
        if RUN not in call.channels:
            raise ConfigError(
                "Background tasks need the harness's keys in the graph's state. Build the graph on "
                "the schema harness.extend_state(YourState)."
            )
        attempt_id = delegate.new_task_id(call, call.id)
        place = (call.id, next_namespace(call.config), run.record.id, run.agent)
        return Entry(attempt_id, agent, attempt_id, *place)

    def _start(self, entry: Entry, description: str, brief: str, past: Past | None) -> Steps[str]:
        start = {"description": description, "brief": brief}
        return self._tracker(entry).start(self._settings, self._call, entry, start, past)

    def _is_of_this_reply(self, entry: Entry) -> bool:
        calls = results.calls_of_turn(self._call.request)
        return any(one["id"] == entry.tool_call_id for one in calls)

    def _is_left_to_an_update(self, entry: Entry) -> bool:
        """Whether another call of this reply is about to give the task a new attempt.

        LangGraph applies a step's writes in the order of the calls, so ours could undo that.
        """
        if self._call.name == own_tool.UPDATE_TASK or self._is_of_this_reply(entry):
            return False
        calls = results.calls_of_turn(self._call.request)
        names = (one["args"].get("task_id") for one in calls if one["name"] == own_tool.UPDATE_TASK)
        updated = (self._table.find(own_tool.task_id_in(self._call, name)) for name in names)
        return any(one and one.id == entry.id for one in updated)

    def _tell(self, entry: Entry) -> Steps[dict[str, Any]]:
        """Describes a task. The first call to do so after its end collects it."""
        tasks = self._tracker(entry)
        if not entry.is_told and self._is_left_to_an_update(entry):
            return wording.described(entry, "running", None)
        end = yield from tasks.end(self._settings, self._call, entry)
        finished = end.finished if end else None
        status = FINAL[finished.status] if finished else tasks.status(entry)
        has_ended = finished is not None or not entry.is_open
        if not has_ended and status in FINAL.values():
            status = "running"  # It has ended just now, and the next call collects it.
        with self._shared.lock:
            latest = self._table.entries[entry.id]
            if latest.attempt_id == entry.attempt_id and not latest.is_told:
                told = tasks.told(latest)
                told = told._replace(status=status, is_told=True) if has_ended else told
                if told != latest:
                    self._table.put(told, self._call.writes)
                    if told.is_told and self._is_of_this_reply(told):
                        self._table.put_beside(told, self._call.writes)
                self._collected += [finished] if finished and latest.is_open else []
        if finished and finished.message.artifact is not None:
            self._artifacts[entry.id] = finished.message.artifact
        shown = wording.described(entry, status, finished) | tasks.details(entry)
        if finished and self._is_forgotten(entry) and (description := _description(finished)):
            shown["description"] = description
        return shown

    def _is_forgotten(self, entry: Entry) -> bool:
        """Whether a summariser has removed the call that says what the task is for."""
        history = reversed(results.history_of(self._call.request))
        return all(getattr(one, "tool_call_id", None) != entry.tool_call_id for one in history)


def _description(finished: Finished) -> str | None:
    """The start of the task's brief, from its record. A blocking task's is not among the writes."""
    record: Record = next(iter(finished.writes.get(RUN, {}).get("+tasks", ())), {})
    return record.get("redacted_description") or record.get("description")


@contextmanager
def _failing_as(opening: str, ending: str = "") -> Iterator[None]:
    """Tells the model of a server's failure. The openings are Deep Agents'."""
    try:
        yield
    except ServerError as error:
        raise _NotDoneError(f"{opening}: {error}{ending}") from None


_METHODS: dict[str, Callable[..., Steps[str]]] = {
    own_tool.START_TASK: _Call.start,
    own_tool.CHECK_TASK: _Call.check,
    own_tool.UPDATE_TASK: _Call.update,
    own_tool.CANCEL_TASK: _Call.cancel,
    own_tool.LIST_TASKS: _Call.list_all,
    own_tool.WAIT_FOR_TASKS: _Call.wait,
}


def _run(settings: Settings, call: ToolCall, arguments: dict[str, Any]) -> Steps[Any]:
    return _Call(settings, call).run(arguments)


def background_tools(settings: Settings) -> list[BaseTool]:
    return [
        DelegationTool(
            name=name,
            description=description,
            args_schema=schema_of(required, optional),
            steps=partial(_run, settings),
        )
        for name, (description, required, optional) in wording.TOOLS.items()
    ]
