"""Repairs a request's tool calls and results. The thread's state is left as it is."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from deerflow_core._core.calls import Call, ModelCall
from deerflow_core._core.events import GuardActed
from deerflow_core._core.results import edited
from deerflow_core._core.stage import Stage, StageFactory

_UNANSWERED = (
    "This call has no result: the run was interrupted. It may or may not have taken effect."
)
_INVALID = "This call did not run, because its arguments were not valid JSON."


class HistoryRepair(StageFactory):
    _role = "repair"
    _kind = "history"
    name = ""

    def _start(self, call: Call) -> list[Stage]:
        return [RepairStage(call.run)]


class RepairStage(Stage):
    role = "repair"
    viewed = AIMessage

    def view(self, call: ModelCall, message: AIMessage) -> BaseMessage | None:
        """Gives each tool call an id and a name, which providers insist on."""
        for one in (*message.tool_calls, *message.invalid_tool_calls):
            if not (one.get("id") and one.get("name")) or one.get("args") is None:
                return _with_usable_calls(message)
        return None

    def before_model(self, call: ModelCall) -> None:
        if call.history.repair(_result) and "history" not in call.run.record.guards:
            call.run.emit(GuardActed("history", "repaired"))


def _with_usable_calls(message: AIMessage) -> AIMessage:
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    valid = len(message.tool_calls)
    calls = [
        call
        | {
            "id": call.get("id") or f"repaired_{(message.id or '')[-24:]}_{index}",
            "name": call.get("name") or "unknown_tool",
            "args": call.get("args") or ({} if index < valid else "{}"),
        }
        for index, call in enumerate(calls)
    ]
    return edited(message, tool_calls=calls[:valid], invalid_tool_calls=calls[valid:])


def _result(message: AIMessage, position: int) -> ToolMessage:
    invalid = position - len(message.tool_calls)
    call = message.tool_calls[position] if invalid < 0 else message.invalid_tool_calls[invalid]
    content = _UNANSWERED if invalid < 0 else _INVALID
    return ToolMessage(content, tool_call_id=call["id"], name=call["name"], status="error")
