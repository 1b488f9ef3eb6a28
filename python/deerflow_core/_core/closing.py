"""Notices to the model, and the closing turn that ends a run cleanly."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from deerflow_core._core import eviction, results, structured
from deerflow_core._core.layer import Frame
from deerflow_core._core.scope import Scope
from deerflow_core._core.state import PRIVATE

if TYPE_CHECKING:
    from deerflow_core._core.pipeline import Pipeline

BUDGET_NOTICE = "budget_warning"
LOOP_NOTICE = "loop_warning"
ANSWER_NOW = "No more tools can be used. Give your best answer now, and say what is left undone."
# Marks a reply that we wrote, since the model gave none.
STAND_IN = "deerflow_stand_in"

_STOPPED = {
    "token_capped": "[Stopped: the token budget ran out before the work was finished.]",
    "loop_capped": "[Stopped: the same tool calls kept giving the same results.]",
}
_CALL_BLOCKS = frozenset(
    {"tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call"}
    | {"custom_tool_call"}
)


def notify(frame: Frame, messages: Sequence[BaseMessage], name: str, text: str) -> bool:
    """Adds a notice behind the last message. False if it is there already, after a retry."""
    anchor = next((m.id for m in reversed(messages) if m.id), None)
    notice, notices = [anchor, name, text], frame.scope.notices
    if notice in notices:
        return False
    notices.append(notice)
    # Without an id to stand behind, it has no place in later requests.
    if anchor is not None:
        frame.writes.extend(PRIVATE, "notices", [notice])
    return True


def with_notices(
    scope: Scope, pipeline: Pipeline, messages: list[BaseMessage]
) -> list[BaseMessage]:
    """The request with each of this pipeline's notices where it first stood."""
    ours = {BUDGET_NOTICE: pipeline.budget, LOOP_NOTICE: pipeline.loops}
    behind: dict[str | None, list[BaseMessage]] = {}
    for anchor, name, text in scope.notices:
        if ours.get(name):
            behind.setdefault(anchor, []).append(HumanMessage(text, name=name))
    scope.notices = [notice for notice in scope.notices if notice[0] is not None]
    last = behind.pop(None, [])
    request: list[BaseMessage] = []
    due: list[BaseMessage] = []
    for message in messages:
        if due and message.id and not isinstance(message, ToolMessage):
            request += due
            due = []
        request.append(message)
        due += behind.pop(message.id, ())
    return request + due + last


def without_tool_use(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """The closing turn's request. LangChain ignores `tool_choice` beside a `response_format`."""
    if request.response_format is not None and structured.is_a_tool(request):
        # While Claude thinks no call is forced, and its reasoning is bound to the list of tools.
        if _thinks(request):
            return request
        # A call is forced, so the answer has to be the only one on offer.
        return request.override(tools=[])
    choice = _no_tools(request) if request.tools else None
    if request.response_format is None or choice is None:
        return request.override(tool_choice=choice)
    return request.override(model_settings=request.model_settings | {"tool_choice": choice})


def _thinks(request: ModelRequest[Any]) -> bool:
    thinking = request.model_settings.get("thinking") or getattr(request.model, "thinking", None)
    if isinstance(thinking, dict):
        return thinking.get("type") != "disabled"
    return any(isinstance(m, AIMessage) and eviction.bound_reasoning(m) for m in request.messages)


def _no_tools(request: ModelRequest[Any]) -> Any:
    """The `tool_choice` that forbids calls, or `None` if this model's client has none."""
    # Some clients, such as Anthropic's and Bedrock's, take the word for a tool's name.
    if any(cls.__name__ == "ChatAnthropic" for cls in type(request.model).__mro__):
        return {"type": "none"}
    try:
        bound = request.model.bind_tools(request.tools, tool_choice="none")
    except (ValueError, TypeError, NotImplementedError):
        return None
    return None if _names_none(getattr(bound, "kwargs", {}).get("tool_choice")) else "none"


def _names_none(choice: object) -> bool:
    return isinstance(choice, dict) and (
        choice.get("name") == "none" or any(map(_names_none, choice.values()))
    )


def closed(scope: Scope, request: ModelRequest[Any], response: Any, reason: str) -> Any:
    """The closing turn's response, without any calls that the model made all the same."""
    scope.run["stop_reason"] = reason
    reply = results.reply_of(response)
    if reply is None:
        return stopped(scope, request, reason)
    parsed = getattr(response, "structured_response", None)
    answers = [m for m in response.result if isinstance(m, ToolMessage) and parsed is not None]
    reply = _without_calls(reply, {answer.tool_call_id for answer in answers})
    if not answers and not reply.text.strip():
        metadata = reply.response_metadata | {STAND_IN: True}
        reply = results.edited(
            reply, content=_last_words(request, reason), response_metadata=metadata
        )
    return ModelResponse([reply, *answers], parsed)


def stopped(scope: Scope, request: ModelRequest[Any], reason: str) -> ModelResponse[Any]:
    """Ends the run with no model call."""
    scope.run["stop_reason"] = reason
    text, metadata = _last_words(request, reason), {STAND_IN: True}
    return ModelResponse([AIMessage(text, id=str(uuid.uuid4()), response_metadata=metadata)])


def _last_words(request: ModelRequest[Any], reason: str) -> str:
    for message in reversed(request.state.get("messages", ())):
        if isinstance(message, HumanMessage):
            break
        if isinstance(message, AIMessage) and message.text.strip():
            return f"{message.text.rstrip()}\n\n{_STOPPED[reason]}"
    return _STOPPED[reason]


def _without_calls(reply: AIMessage, kept: set[str]) -> AIMessage:
    calls = [call for call in reply.tool_calls if call["id"] in kept]
    if len(calls) == len(reply.tool_calls) and not reply.invalid_tool_calls:
        return reply
    content = reply.content
    if isinstance(content, list):
        content = [
            block
            for block in content
            if not (isinstance(block, dict) and block.get("type") in _CALL_BLOCKS)
            or block.get("call_id", block.get("id")) in kept
        ]
    raw = ("tool_calls", "function_call")
    metadata = dict(reply.response_metadata)
    for key, with_calls, without in (
        ("finish_reason", "tool_calls", "stop"),
        ("stop_reason", "tool_use", "end_turn"),
    ):
        if metadata.get(key) == with_calls and not calls:
            metadata[key] = without
    return results.edited(
        reply,
        content=content,
        tool_calls=calls,
        invalid_tool_calls=[],
        additional_kwargs={k: v for k, v in reply.additional_kwargs.items() if k not in raw},
        response_metadata=metadata,
    )
