"""The calls with which a lead starts, follows and stops its background tasks."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt

from deerflow_core._core import own_tool, results
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.run import Part, Run
from deerflow_core._core.state import RUN
from deerflow_core._core.steps import PerStep, Steps
from deerflow_core._delegation import delegate, refusals, roster
from deerflow_core._delegation.arguments import mistake_in, schema_of
from deerflow_core._delegation.background import wording
from deerflow_core._delegation.background.board import Board
from deerflow_core._delegation.background.table import FINAL, Entry
from deerflow_core._delegation.finished import Finished, deliver
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.supervise import RunStoppedError
from deerflow_core._delegation.task import Past
from deerflow_core._delegation.tool import DelegationTool
from deerflow_core._errors import ConfigError
from deerflow_core._host.detached import next_namespace
from deerflow_core._host.node import answers_to_last_pause


class Calls(Part):
    """What the calls of these tools share.

    Attributes:
        count: How many have succeeded in this invocation.
        updated: The tasks that the running step has sent a message.
    """

    count = 0

    def __init__(self, run: Run) -> None:
        self.updated = PerStep[dict[str, object]]()
        self.lock = threading.Lock()


class _NotDoneError(Exception):
    """The call does nothing, and its text goes to the model."""


class _Call:
    """One call of one of the tools. Its public methods are named in `_METHODS`."""

    def __init__(self, settings: Settings, call: ToolCall) -> None:
        self._settings = settings
        self._call = call
        self._board = call.run.part(Board)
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
            if mistake := mistake_in(call.name, arguments, *wording.TOOLS[call.name][1:]):
                raise _NotDoneError(mistake)
            given = {name: value for name, value in arguments.items() if value is not None}
            text = yield from _METHODS[call.name](self, **given)
            artifact = self._artifacts or None
            message = ToolMessage(text, tool_call_id=call.id, name=call.name, artifact=artifact)
            self._shared.count += 1
        except _NotDoneError as error:
            message = results.refusal(call.request.tool_call, str(error))
            call.is_refused = not self._collected
        return deliver(call, self._collected, message)

    def start(self, description: str, subagent_type: str) -> Steps[str]:
        self._admit(subagent_type)
        brief = self._settings.brief(subagent_type, description, self._call.request)
        task_id = yield from self._start(None, subagent_type, description, brief, None)
        return f"Launched async subagent. task_id: {task_id}"

    def check(self, task_id: str) -> Steps[str]:
        return wording.as_json((yield from self._tell(self._entry(task_id))))

    def update(self, task_id: str, message: str) -> Steps[str]:
        entry, call = self._entry(task_id), self._call
        updated = self._shared.updated.get(call.request.runtime, dict)
        if updated.setdefault(entry.id, call.id) != call.id:
            raise _NotDoneError("Not sent: a task takes one message a reply. Send this one later.")
        self._admit(entry.agent)
        is_news = self._board.has_news(entry)
        yield from self._stop(entry)
        if (end := (yield from self._board.end(call, entry))) is None:
            raise _NotDoneError(
                "Failed to update async subagent: its conversation is not stored. Start a new task."
            )
        outcome = yield from self._tell(entry)
        yield from self._start(entry.id, entry.agent, message, message, end.past)
        news = f"\nIt had ended before this message: {wording.as_json(outcome)}" * is_news
        return f"Updated async subagent. task_id: {entry.id}{news}"

    def cancel(self, task_id: str) -> Steps[str]:
        yield from self._stop(entry := self._entry(task_id))
        outcome = yield from self._tell(entry)
        if outcome["status"] == "cancelled":
            return f"Cancelled async subagent task: {entry.id}"
        return f"Not cancelled, since it had already ended: {wording.as_json(outcome)}"

    def list_all(self, status_filter: str = "all") -> Steps[str]:
        yield from ()
        tasks = [(entry, self._board.status(entry)) for entry in list(self._table.entries.values())]
        return wording.listing([task for task in tasks if status_filter in ("all", task[1])])

    def wait(
        self,
        task_ids: list[str] | None = None,
        until: str = "all",
        timeout_seconds: float | None = None,
    ) -> Steps[str]:
        board, entries = self._board, self._table.entries
        ids = list(dict.fromkeys(self._entry(one).id for one in task_ids or ()))
        ids = ids or [entry.id for entry in list(entries.values()) if not entry.is_told]
        enough = any if until == "any" and ids else all

        def is_over() -> bool:
            has_ended = (board.status(entries[one]) in FINAL.values() for one in ids)
            return enough(has_ended) or bool(self._held()) or bool(jobs and jobs.is_stopped)

        while (jobs := board.jobs) is not None:
            yield from jobs.changed.wait_until(is_over, timeout_seconds)
            if jobs.is_stopped and any(entries[one].is_open for one in ids):
                raise RunStoppedError
            if not (yield from self._ask_or_answer()):
                break
        # Whatever else has ended meanwhile would otherwise take another call.
        ids += [e.id for e in list(entries.values()) if e.id not in ids and board.has_news(e)]
        told = []
        for task_id in ids:
            told.append((yield from self._tell(entries[task_id])))
        return wording.as_json({"tasks": told})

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
        if answered or not held:
            return bool(answered)
        errors = (job.obstacle for _, job in held if job.obstacle and not job.questions)
        raise next(errors, GraphInterrupt([one for _, job in held for one in job.questions]))

    def _entry(self, task_id: str) -> Entry:
        if (entry := self._table.find(task_id.strip())) is None:
            raise _NotDoneError(f"No tracked task found for task_id: {task_id[:200]!r}")
        return entry

    def _admit(self, name: str) -> None:
        agents = roster.agents(self._settings, self._call)
        if name not in agents:
            known = ", ".join(f"`{one}`" for one in agents)
            refusal = refusals.Refusal(
                f"Unknown async subagent type `{name:.200}`. Available types: {known}"
            )
        elif (found := refusals.of_agent(self._settings, self._call, agents, name)) is None:
            return
        else:
            refusal = found
        refusals.report(self._call, refusal)
        raise _NotDoneError(refusal.text)

    def _start(
        self, task_id: str | None, agent: str, description: str, brief: str, past: Past | None
    ) -> Steps[str]:
        call, run = self._call, self._call.run
        if RUN not in call.channels:
            raise ConfigError(
                "Background tasks need the harness's keys in the graph's state. Build the graph on "
                "the schema harness.extend_state(YourState)."
            )
        attempt_id = delegate.new_task_id(call, call.id)
        place = (call.id, next_namespace(call.config), run.record.id, run.agent)
        entry = Entry(task_id or attempt_id, agent, attempt_id, *place)
        start = {"description": description, "brief": brief}
        yield from self._board.start(self._settings, call, entry, start, past)
        return entry.id

    def _stop(self, entry: Entry) -> Steps[None]:
        if (job := self._board.job(entry)) is not None:
            yield from job.cancel()

    def _tell(self, entry: Entry) -> Steps[dict[str, Any]]:
        """Describes a task. The first call to do so after its end collects it."""
        end = yield from self._board.end(self._call, entry)
        if end is None and entry.is_open:
            status = self._board.status(entry)
            # If it has ended just now, the next call collects it.
            return wording.described(entry, "running" if status in FINAL.values() else status, None)
        finished = end.finished if end else None
        status = FINAL[finished.status] if finished else entry.status
        with self._shared.lock:
            latest = self._table.entries[entry.id]
            if latest.attempt_id == entry.attempt_id and not latest.is_told:
                self._table.put(latest._replace(status=status, is_told=True), self._call.writes)
                self._collected += [finished] if finished and latest.is_open else []
        if finished and finished.message.artifact is not None:
            self._artifacts[entry.id] = finished.message.artifact
        return wording.described(entry, status, finished)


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
