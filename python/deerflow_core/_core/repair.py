"""The messages that a repaired history needs. The native pipeline decides where they go."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from deerflow_core._core.results import edited

_UNANSWERED = (
    "This call has no result: the run was interrupted. It may or may not have taken effect."
)
_INVALID = "This call did not run, because its arguments were not valid JSON."


def with_usable_calls(message: AIMessage) -> AIMessage:
    """`message` with an id and a name on each call, which providers insist on."""
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    if all(call.get("id") and call.get("name") and call.get("args") is not None for call in calls):
        return message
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


def with_results(slots: list[Any]) -> list[BaseMessage]:
    """The history, with a result made up for each `(message, call position)` in it."""
    return [_result(*slot) if isinstance(slot, tuple) else slot for slot in slots]


def _result(message: AIMessage, position: int) -> ToolMessage:
    invalid = position - len(message.tool_calls)
    call = message.tool_calls[position] if invalid < 0 else message.invalid_tool_calls[invalid]
    content = _UNANSWERED if invalid < 0 else _INVALID
    return ToolMessage(content, tool_call_id=call["id"], name=call["name"], status="error")
