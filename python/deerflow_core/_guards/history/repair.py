"""Repairs a request's tool calls and results. The thread's state is left as it is."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from deerflow_core._core.calls import Call, ModelCall
from deerflow_core._core.cut_calls import CutCallStage
from deerflow_core._core.events import GuardActed
from deerflow_core._core.results import edited
from deerflow_core._core.stage import Stage, StageFactory
from deerflow_core._host.providers import keeps_the_conversation
from deerflow_core._host.replies import in_kind

_UNANSWERED = (
    "This call has no result: the run was interrupted. It may or may not have taken effect."
)
_INVALID = "This call did not run, because its arguments were not valid JSON."


class HistoryRepair(StageFactory):
    _role = "repair"
    _kind = "history"
    name = ""

    def _start(self, call: Call) -> list[Stage]:
        return [RepairStage(call.run), CutCallStage(call.run)]


class RepairStage(Stage):
    role = "repair"
    viewed = AIMessage
    # The messages of a request, and the index of each by its `id()`.
    _places: tuple[list[Any], dict[int, int]] = ([], {})

    def view(self, call: ModelCall, message: AIMessage) -> BaseMessage | None:
        """Gives each tool call an id and a name, which providers insist on."""
        for one in (*message.tool_calls, *message.invalid_tool_calls):
            if not (one.get("id") and one.get("name")) or one.get("args") is None:
                return _with_usable_calls(message, self._result_ids(call, message))
        return None

    def before_model(self, call: ModelCall) -> None:
        if _answers_calls_that_the_provider_keeps(call):
            return
        if call.history.repair(_result) and "history" not in call.run.record.guards:
            call.run.emit(GuardActed("history", "repaired"))

    def _result_ids(self, call: ModelCall, reply: AIMessage) -> list[str]:
        """The ids of the results between `reply` and the next one."""
        messages, places = self._places
        if messages is not call.messages:
            messages, places = call.messages, {id(m): at for at, m in enumerate(call.messages)}
            self._places = (messages, places)
        ids = []
        for index in range(places.get(id(reply), len(messages)) + 1, len(messages)):
            if isinstance(later := messages[index], AIMessage):
                break
            if isinstance(later, ToolMessage):
                ids.append(later.tool_call_id)
        return ids


def _answers_calls_that_the_provider_keeps(call: ModelCall) -> bool:
    """Whether the history rightly starts with a result, as with OpenAI's `previous_response_id`."""
    for message in call.messages:
        if isinstance(message, ToolMessage):
            is_all_results = all(isinstance(m, ToolMessage | SystemMessage) for m in call.messages)
            return is_all_results or keeps_the_conversation(call.request)
        if not isinstance(message, SystemMessage):
            break
    return False


def _with_usable_calls(message: AIMessage, result_ids: list[str]) -> AIMessage | None:
    given: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    valid, named = len(message.tool_calls), {call.get("id") for call in given if call.get("id")}
    unclaimed = (result_id for result_id in result_ids if result_id not in named)
    calls = []
    for index, call in enumerate(given):
        # A call without an id takes that of its result. A provider that sends none expects none.
        call_id = call.get("id") or next(unclaimed, f"repaired_{(message.id or '')[-24:]}_{index}")
        usable = {
            "id": call_id or call.get("id"),
            "name": call.get("name") or "unknown_tool",
            "args": call.get("args") or ({} if index < valid else "{}"),
        }
        calls.append(call | usable)
    if calls == given:
        return None
    return edited(message, tool_calls=calls[:valid], invalid_tool_calls=calls[valid:])


def missing_results(messages: Sequence[BaseMessage]) -> list[ToolMessage]:
    """A result for each call of a last message that is a reply."""
    last = messages[-1] if messages else None
    if not isinstance(last, AIMessage):
        return []
    return [_result(last, at) for at in range(len(last.tool_calls) + len(last.invalid_tool_calls))]


def _result(message: AIMessage, position: int) -> ToolMessage:
    invalid = position - len(message.tool_calls)
    call = message.tool_calls[position] if invalid < 0 else message.invalid_tool_calls[invalid]
    content = _UNANSWERED if invalid < 0 else _INVALID
    result = ToolMessage(content, tool_call_id=call["id"] or "", name=call["name"], status="error")
    return in_kind(result, message)
