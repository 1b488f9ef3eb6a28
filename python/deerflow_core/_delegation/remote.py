"""A task on a LangGraph server: its thread there, its pauses, and stopping it."""

import asyncio
import logging
import threading
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import httpx
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.pregel.remote import RemoteException, RemoteGraph
from langgraph.types import Command, Interrupt

from deerflow_core._core.background import Await
from deerflow_core._core.results import TASK_ID
from deerflow_core._core.steps import Either, Steps, adrive, drive
from deerflow_core._delegation.server_graph import NOT_FOUND, ServerGraph
from deerflow_core._delegation.task import Delegation
from deerflow_core._host.node import take_answers

# Streams one run to its end, given its input, config and options, and returns its last state.
Stream = Callable[[Any, RunnableConfig, dict[str, Any]], Steps[Any]]

logger = logging.getLogger("deerflow_core")
# An event loop keeps only weak references to its tasks.
_cancelling: set[asyncio.Task[None]] = set()


class RemoteTask:
    """Each task has a thread of its own, named after it, so any process can take it up again."""

    def __init__(self, task: Delegation, graph: RemoteGraph, config: RunnableConfig) -> None:
        self._task = task
        self._graph = graph
        chosen = (graph.config or {}).get("configurable", {}).get("thread_id")
        self._thread = str(chosen or thread_for(task.info.id))
        self._config = config.copy()
        self._config["configurable"] = {**config["configurable"], "thread_id": self._thread}
        self._running: str | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def follow(
        self, given: Any, stream: Stream, observe: Callable[[Any], Steps[None]], asynchronous: bool
    ) -> Steps[Any]:
        """Runs the task to its end. Its interrupts become ours, under the same ids."""
        self._loop = asyncio.get_running_loop() if asynchronous else None
        if not isinstance(server := self._graph, ServerGraph):
            return (yield from self._follow(given, stream, observe, {}))
        try:
            yield Await(server.connect())
            return (yield from self._follow(given, stream, observe, {"webhook": server.webhook}))
        except (httpx.HTTPError, RemoteException) as error:
            raise server.explained(error) from None

    def _follow(
        self,
        given: Any,
        stream: Stream,
        observe: Callable[[Any], Steps[None]],
        options: dict[str, Any],
    ) -> Steps[Any]:
        options |= {
            # A lead that dies leaves nothing running. Its successor goes on from the checkpoint.
            "on_disconnect": "cancel",
            "on_run_created": self._created,
            "metadata": {TASK_ID: self._task.info.id},
        }
        if self._task.parent.resumed and (yield from self._has_started()):
            options["multitask_strategy"] = "interrupt"
            state = yield from self._state()
            if state["values"]:
                yield from observe(state["values"])
                given = None
                if questions := questions_in(state):
                    answers = take_answers(get_config(), [one.id for one in questions])
                    if not answers:
                        raise GraphInterrupt(questions)
                    given = Command(resume=answers)
                elif not state["next"]:
                    return state["values"]
        values = yield from stream(given, self._config, options)
        self._running = None
        state = yield from self._state()
        if questions := questions_in(state):
            raise GraphInterrupt(questions)
        if state["next"]:
            raise RemoteException("The remote run was stopped before its end.")
        return values

    def stop(self) -> None:
        """Cancels the run, if one is under way. A server that is slow to answer delays nobody."""
        run, self._running = self._running, None
        if run is None:
            return
        if self._loop is None:
            threading.Thread(target=drive, args=(self._cancel(run),), daemon=True).start()
        elif not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._cancel_on_loop, run)

    def _cancel_on_loop(self, run: str) -> None:
        task = asyncio.create_task(adrive(self._cancel(run)))
        _cancelling.add(task)
        task.add_done_callback(_cancelling.discard)

    def _cancel(self, run: str) -> Steps[None]:
        try:
            yield self._request(lambda client: client.runs.cancel(self._thread, run))
        except Exception as error:
            if _status(error) != NOT_FOUND:  # It has ended by itself.
                logger.warning(
                    "Remote run %s could not be cancelled: %s", run, type(error).__name__
                )

    def _created(self, run: Mapping[str, Any]) -> None:
        self._running = run["run_id"]
        if self._task.ticket.ended:
            self.stop()

    def _has_started(self) -> Steps[bool]:
        try:
            runs = yield self._request(lambda client: client.runs.list(self._thread))
        except Exception as error:
            if _status(error) != NOT_FOUND:
                raise
            return False
        return any(run["metadata"].get(TASK_ID) == self._task.info.id for run in runs)

    def _state(self) -> Steps[Any]:
        return (yield self._request(lambda client: client.threads.get_state(self._thread)))

    def _request(self, send: Callable[[Any], Any]) -> Either:
        return Either(lambda: send(self._graph.sync_client), lambda: send(self._graph.client))


def thread_for(task_id: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"deerflow-core:{task_id}"))


def questions_in(state: Mapping[str, Any]) -> list[Interrupt]:
    # A step's finished tasks still list what they once asked.
    waiting = (task for task in state["tasks"] if not task.get("result"))
    return [Interrupt(**one) for task in waiting for one in task.get("interrupts") or ()]


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)
