"""The requests about one attempt at a task, on the task's thread on its server.

An attempt is the run that we start for it, with the runs that follow until the next attempt: those
that a person starts to answer its questions, and those of queued messages.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from typing import Any, NamedTuple, cast

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.constants import START
from langgraph_sdk.client import LangGraphClient

from deerflow_core._core.results import TASK_ID
from deerflow_core._core.state import Record
from deerflow_core._delegation.answer import as_message
from deerflow_core._delegation.background.table import Status
from deerflow_core._delegation.remote import questions_in
from deerflow_core._delegation.server_graph import NOT_FOUND, ServerError, ServerGraph
from deerflow_core._guards.history.repair import missing_results

# The key in a run's metadata that names the message with which we have started it.
_MESSAGE = "deerflow_message_id"
_ACTIVE = ("pending", "running")
_ENDS: dict[str, Status] = {"success": "success", "timeout": "timeout", "interrupted": "cancelled"}
_PAGE = 100
_SECONDS = 10.0
# How long a cancelled run is given to save its last checkpoint.
_UNWINDING_SECONDS = 3.0


class Sighting(NamedTuple):
    """An attempt as its server has shown it. It has no runs if the server does not know it."""

    runs: Sequence[Record] = ()
    """The oldest first."""
    state: Record | None = None
    error: str | None = None

    @property
    def active(self) -> list[Record]:
        return [run for run in self.runs if run["status"] in _ACTIVE]

    @property
    def last_run(self) -> str:
        return str(self.runs[-1]["run_id"]) if self.runs else ""

    @property
    def values(self) -> Record:
        values = (self.state or {}).get("values")
        return values if isinstance(values, dict) else {}

    @property
    def status(self) -> Status:
        if active := self.active:
            return "running" if any(run["status"] == "running" for run in active) else "pending"
        status = _ENDS.get(self.runs[-1]["status"], "error") if self.runs else "error"
        # A run that pauses is a success to its server.
        is_paused = self.state and (self.state["next"] or questions_in(self.state))
        return "waiting" if status == "success" and is_paused else status

    @property
    def ended_at(self) -> float:
        return _time(self.runs[-1]["updated_at"]) if self.runs else time.time()

    @property
    def seconds_in_run(self) -> float:
        """How long the run that is under way has had its thread to itself."""
        ends = [run["updated_at"] for run in self.runs if run["status"] not in _ACTIVE]
        return time.time() - max(map(_time, [self.active[0]["created_at"], *ends]))


class ServerThread(NamedTuple):
    graph: ServerGraph
    id: str
    attempt_id: str

    async def look(self, seconds: float = _SECONDS, *, is_brief: bool = False) -> Sighting:
        """A brief look leaves out the state of an attempt that has come to rest."""
        try:
            async with self.graph.session(seconds) as client:
                runs, is_latest = self._own(await self._runs(client))
                seen = Sighting(runs)
                if not runs or (is_brief and not seen.active):
                    return seen
                if not is_latest:  # Another branch of the lead's thread has sent it a message.
                    return Sighting(runs, await self._state_after(client, runs))
                state: Any = await client.threads.get_state(self.id)
                error = await self._error(client) if seen.status == "error" else None
                return Sighting(runs, state, error)
        except ServerError as failure:
            if failure.status != NOT_FOUND:
                raise
            return Sighting()

    async def stop(self) -> Sighting:
        """Cancels the attempt's runs, and shows what they have left."""
        async with self.graph.session(_SECONDS) as client:
            runs, _ = self._own(await self._runs(client))
            # The latest first, or a queued run would start when the one before it stops.
            for run in reversed(Sighting(runs).active):
                try:
                    async with self.graph.session(_UNWINDING_SECONDS):
                        await client.runs.cancel(self.id, run["run_id"], wait=True)
                except ServerError as failure:  # Whether it has stopped is seen below.
                    if failure.status != NOT_FOUND and not failure.is_unsure:
                        raise
        if (seen := await self.look()).active:
            raise ServerError("The server has not stopped the run.")
        return seen

    async def send(
        self, messages: Sequence[BaseMessage], owner: Record, *, is_queued: bool, **options: Any
    ) -> None:
        """Starts a run on these messages, unless a call that has since crashed did so.

        Args:
            owner: The metadata of the thread, if that is new.
        """
        options["multitask_strategy"] = "enqueue" if is_queued else "interrupt"
        tags = {TASK_ID: self.attempt_id, _MESSAGE: messages[-1].id}
        try:
            async with self.graph.session(_SECONDS) as client:
                await client.threads.create(
                    thread_id=self.id, metadata=owner, if_exists="do_nothing"
                )
                runs = await self._runs(client)
                if any(run["metadata"].get(_MESSAGE) == tags[_MESSAGE] for run in runs):
                    return
                first = await self._loose_ends(client, runs) if runs and not is_queued else []
        except ServerError as failure:
            raise ServerError(str(failure), failure.status) from None  # No run was asked for.
        given: Record = {"messages": [*first, *map(_as_input, messages)]}
        async with self.graph.session(_SECONDS) as client:
            await client.runs.create(
                self.id,
                self.graph.assistant_id,
                input=given,
                metadata=tags,
                webhook=self.graph.webhook,
                **options,
            )

    async def _loose_ends(self, client: LangGraphClient, runs: Sequence[Record]) -> list[Record]:
        """What runs that were cut short leave the thread without, and its next run needs."""
        state: Any = await client.threads.get_state(self.id)
        messages = messages_in(state["values"])
        # A run that is cancelled in the server's queue never gives its input to the thread.
        heard = None if START in state["next"] else (state.get("metadata") or {}).get("run_id")
        unheard = takewhile(lambda r: r["status"] != "success" and r["run_id"] != heard, runs[::-1])
        inputs = [run.get("kwargs", {}).get("input") or {} for run in unheard][::-1]
        sent = {one.id: one for given in inputs for one in messages_in(given)}
        # On a thread with a history, any results among them are those that `_closing` gives.
        again = (one for one in sent.values() if not (messages and one.type == "tool"))
        return list(map(_as_input, [*_closing(messages), *again]))

    async def _runs(self, client: LangGraphClient) -> list[Record]:
        """All the thread's runs, the oldest first."""
        runs: list[Any] = []
        while True:
            try:
                page = await client.runs.list(self.id, limit=_PAGE, offset=len(runs))
            except Exception as error:
                if self.graph.explained(error).status != NOT_FOUND:
                    raise
                return []
            runs += page
            if len(page) < _PAGE:
                return sorted(runs, key=lambda run: _time(run["created_at"]))

    def _own(self, runs: Sequence[Record]) -> tuple[list[Record], bool]:
        """The attempt's runs, and whether no other attempt has come after it."""
        own: list[Record] = []
        # A person's run has no attempt in its metadata, or one that it has from its thread.
        attempts = {None, self.attempt_id}
        for run in runs:
            attempt = run["metadata"].get(TASK_ID)
            if own and attempt not in attempts:
                return own, False
            attempts.add(attempt)
            if own or attempt == self.attempt_id:
                own.append(run)
        return own, True

    async def _state_after(self, client: LangGraphClient, runs: Sequence[Record]) -> Record | None:
        for run in reversed(runs):
            of_run = {"run_id": run["run_id"]}
            if states := await client.threads.get_history(self.id, limit=1, metadata=of_run):
                return cast(Record, states[0])
        return None

    async def _error(self, client: LangGraphClient) -> str | None:
        thread: Any = await client.threads.get(self.id)
        error = thread.get("error")
        if isinstance(error, dict):
            error = ": ".join(str(error[key]) for key in ("error", "message") if error.get(key))
        return self.graph.without_secrets(str(error)) if error else None


def messages_in(values: object) -> list[BaseMessage]:
    """The messages in a remote graph's state, less any item that is not one."""
    raw = values.get("messages") if isinstance(values, dict) else None
    messages = []
    for item in raw if isinstance(raw, list) else [raw] if raw else ():
        with suppress(ValueError):
            messages.append(as_message(item))
    return messages


def _closing(messages: Sequence[BaseMessage]) -> list[ToolMessage]:
    """If the last reply has a call with no result, a result for each of its calls."""
    results = list(takewhile(lambda message: message.type == "tool", messages[::-1]))[::-1]
    answered = {one.tool_call_id: one for one in results if isinstance(one, ToolMessage)}
    stand_ins = missing_results(messages[: len(messages) - len(results)])
    if all(one.tool_call_id in answered for one in stand_ins):
        return []
    # New input drops the step that was under way, with the results that it already has.
    return [answered.get(one.tool_call_id, one) for one in stand_ins]


def _as_input(message: BaseMessage) -> Record:
    return message.model_dump(exclude={"artifact"}, exclude_none=True)


def _time(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
