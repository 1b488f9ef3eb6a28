"""The calls of one tool step, each of which pauses and resumes by itself.

The step pauses once all its calls have ended or paused. Like a plain `ToolNode`, it shows the
question of one call at a time, so that an answer needs no id. A note beside the checkpoint keeps
the results so far, and no call that has ended is made again.
"""

import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt

from deerflow_core._core.state import VERSION, Record, checked
from deerflow_core._core.steps import Steps, setting
from deerflow_core._host import graph
from deerflow_core._host.call_tasks import CallTask, end_call
from deerflow_core._host.invocation import enclosing
from deerflow_core._host.node import RunningNode, forget_callers_answer
from deerflow_core._host.tool_nodes import calls_of_running_node

_KEY = "__deerflow_parallel_calls"


class ParallelCalls:
    """One attempt at the step."""

    def __init__(self, config: RunnableConfig, calls: Sequence[ToolCall]) -> None:
        self._config, self._node = config, RunningNode(config)
        self._lock = threading.Lock()
        self._tasks = [
            CallTask(config, json.dumps([place, one["id"], one["name"], one["args"]], default=str))
            for place, one in enumerate(calls)
        ]
        self._unstarted: dict[str | None, list[tuple[ToolCall, CallTask]]] = {}
        for call, task in zip(calls, self._tasks, strict=True):
            self._unstarted.setdefault(call["id"], []).append((call, task))
        self._results: dict[str, Any] = {}
        self._paused: set[str] = set()
        self._shown: str | None = None

        notes = [checked("A note of a step's tool calls", note) for note in self._node.notes()]
        notes = [note for note in notes if self._tasks[0].id in note.get("calls", ())]
        self.has_begun = bool(notes)
        if notes and not next(enclosing(config))[0].is_replaying:
            self._load(notes[-1])
        self._unfinished = [task.namespace for task in self._tasks if task.id not in self._results]

    @property
    def began_undivided(self) -> bool:
        """Whether the step paused as one task, before the graph had guards that enforce."""
        has_paused = self._node.open_interrupt()[0] is not None
        return has_paused and not self.has_begun and bool(calls_of_running_node(self._config))

    def run(self, invoke: Callable[[RunnableConfig], Steps[Any]]) -> Steps[Any]:
        """Runs the node, whose hook must pass each call to `as_own_task`."""
        configurable = self._config["configurable"] | {_KEY: self}
        try:
            output = yield from invoke({**self._config, "configurable": configurable})
        except BaseException:
            with suppress(RuntimeError):  # A graph that is shutting down takes no more writes.
                self._save()
            raise
        if first := next((task for task in self._tasks if task.id in self._paused), None):
            self._shown = first.id
            self._save()
            raise GraphInterrupt(first.questions)
        if self.has_begun and self._unfinished:  # A node of the user's own may yet pause again.
            self._save()
        if writes := [write for task in self._tasks for write in task.writes]:
            graph.send(self._config, writes)
        return output

    def _call(self, request: ToolCallRequest, steps: Steps[Any]) -> Steps[Any]:
        task, config = self._task_for(request.tool_call), request.runtime.config
        if task.id in self._results:
            return self._results[task.id]
        # `ToolNode` has made this config for the one call, and passes the very dict to the tool.
        config["configurable"] = task.configurable(
            was_shown=task.id == self._shown, unfinished=self._unfinished
        )
        try:
            with setting(var_child_runnable_config, config):
                result = yield from steps
        except GraphInterrupt as pause:
            task.questions = list(pause.args[0])
            self._paused.add(task.id)
            return ToolMessage("", tool_call_id=request.tool_call["id"] or "")  # It is dropped.
        end_call(config, result)
        self._results[task.id] = result
        return result

    def _task_for(self, call: ToolCall) -> CallTask:
        """Some providers give several calls one id."""
        with self._lock:
            unstarted = self._unstarted[call["id"]]
            return unstarted.pop([one for one, _ in unstarted].index(call))[1]

    def _load(self, note: Record) -> None:
        self._shown = note["shown"]
        for task in self._tasks:
            stored = note["calls"].get(task.id, {})
            if "result" in stored:
                self._results[task.id] = stored["result"]
                task.writes = [(key, value) for key, value in stored["writes"]]
            elif stored:
                task.answers, task.questions = stored["answers"], stored["questions"]

    def _save(self) -> None:
        calls = {
            task.id: {"result": self._results[task.id], "writes": task.writes}
            if task.id in self._results
            else {"answers": task.answers, "questions": task.questions}
            for task in self._tasks
        }
        RunningNode(self._config).leave_note(
            {"version": VERSION, "shown": self._shown, "calls": calls}
        )
        if any(task.has_taken_answer for task in self._tasks):
            forget_callers_answer(self._config)


def as_own_task(request: ToolCallRequest, steps: Steps[Any]) -> Steps[Any]:
    """The steps of one call, kept apart from the others if its node is run by `ParallelCalls`."""
    calls: ParallelCalls | None = request.runtime.config.get("configurable", {}).get(_KEY)
    return steps if calls is None else calls._call(request, steps)
