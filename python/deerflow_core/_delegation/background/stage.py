"""Makes `wait_async_tasks` calls for a lead, so that it hears of each outcome once.

An outcome thus reaches the model as any tool's result does: redacted, stored if it is large, and
with a receipt. A task's question pauses the run from the same call.
"""

import uuid
from typing import Any, cast

from langchain.agents.middleware.types import ModelResponse
from langchain_core.messages import AIMessage, ToolMessage

from deerflow_core._core import closing, progress, results
from deerflow_core._core.calls import ModelCall, SideRequest
from deerflow_core._core.own_tool import WAIT_FOR_TASKS
from deerflow_core._core.run import Run
from deerflow_core._core.services import OpenWork
from deerflow_core._core.stage import Stage
from deerflow_core._core.steps import Steps
from deerflow_core._delegation.background.board import Board
from deerflow_core._delegation.background.server.tasks import ServerTasks
from deerflow_core._delegation.background.tools import Calls
from deerflow_core._delegation.background.tracker import tracker
from deerflow_core._delegation.settings import Settings
from deerflow_core._host.added_calls import stream_last_call
from deerflow_core._host.replies import reasoning_fields
from deerflow_core._host.windows import unchained


class BackgroundStage(Stage, OpenWork):
    def __init__(self, run: Run, settings: Settings) -> None:
        self._settings = settings
        self._board, self._calls = run.part(Board), run.part(Calls)
        # The step in which we last made a call, and how many had run by then.
        self._asked: tuple[str | None, int] | None = None
        run.open_work = self

    def prepare_request(self, call: ModelCall) -> None:
        if self._board.table.entries and not isinstance(call.request, SideRequest):
            call.around = self._around

    def waiting_response(self, call: ModelCall) -> ModelResponse[Any] | None:
        running = [entry.id for entry in self._board.table.local() if self._board.job(entry)]
        if running and not isinstance(call.request, SideRequest) and self._may_call(call):
            return self._only_a_call(call, task_ids=running)
        return None

    def _around(self, call: ModelCall, ask_model: Steps[Any]) -> Steps[Any]:
        run, entries = call.run, self._board.table.entries.values()
        self._board.close_abandoned(call)
        yield from run.part(ServerTasks).glance(self._settings, run)
        due = [entry.id for entry in entries if tracker(run, entry).needs_a_call(entry)]
        if due and self._may_call(call):
            return self._only_a_call(call, task_ids=due, timeout_seconds=0)
        response = yield from ask_model
        untold = [entry.id for entry in entries if tracker(run, entry).holds_up_answer(entry)]
        if not (untold and progress.ends_run(response) and self._may_call(call)):
            return response
        if not (replies := results.replies_of(response, call.messages)):
            return response
        # A structured answer is withdrawn, since it would end the run.
        answered = {one.tool_call_id for one in response.result if isinstance(one, ToolMessage)}
        last = replies[-1]
        kept = {str(one["id"]) for one in last.tool_calls} - answered
        # A provider that keeps the conversation has this reply without our call.
        reply = cast(AIMessage, unchained(closing.without_calls(last, kept)))
        others = [m for m in response.result if m is not last and not isinstance(m, ToolMessage)]
        reply = self._with_call(call, reply, task_ids=untold)
        stream_last_call(call.config, reply)
        return ModelResponse([*others, reply])

    def _may_call(self, call: ModelCall) -> bool:
        """Not in a closing turn, nor if our last call was refused or has failed."""
        step, count = self._asked or (call.step_id, 0)
        is_refused = step != call.step_id and count == self._calls.count
        return not (is_refused or any(layer.stop_reason for layer in call.layers()))

    def _only_a_call(self, call: ModelCall, **arguments: Any) -> ModelResponse[Any]:
        fields = reasoning_fields(call.thread, "I will look at my background tasks.")
        reply = AIMessage("", id=str(uuid.uuid4()), additional_kwargs=fields)
        return ModelResponse([self._with_call(call, reply, **arguments)])

    def _with_call(self, call: ModelCall, reply: AIMessage, **arguments: Any) -> AIMessage:
        self._asked = (call.step_id, self._calls.count)
        wait = {"name": WAIT_FOR_TASKS, "args": arguments, "type": "tool_call"}
        wait["id"] = f"call_{uuid.uuid4().hex[:24]}"
        return results.edited(reply, tool_calls=[*reply.tool_calls, wait])
