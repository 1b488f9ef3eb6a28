"""The closing turn, in which a guard has the model answer without tools, and so end its run."""

import uuid
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from deerflow_core._core import results
from deerflow_core._core.calls import ModelCall, StopReason
from deerflow_core._host import providers
from deerflow_core._host.agent_factory import answers_with_a_tool

# Marks a reply that we wrote, since the model gave none.
STAND_IN = "deerflow_stand_in"

_CALL_BLOCKS = frozenset(
    {"tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call"}
    | {"custom_tool_call"}
)


def without_tool_use(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """The closing turn's request. LangChain ignores `tool_choice` beside a `response_format`."""
    if request.response_format is not None and answers_with_a_tool(request):
        # While Claude thinks no call is forced, and its reasoning is bound to the list of tools.
        if providers.claude_thinks(request):
            return request
        # A call is forced, so the answer has to be the only one on offer.
        return request.override(tools=[])
    choice = providers.choice_of_no_tool(request) if request.tools else None
    if request.response_format is None or choice is None:
        return request.override(tool_choice=choice)
    return request.override(model_settings=request.model_settings | {"tool_choice": choice})


def closed(call: ModelCall, response: ModelResponse[Any], reason: StopReason) -> ModelResponse[Any]:
    """The closing turn's response, without any calls that the model made all the same."""
    call.run.record.stop_reason = reason.name
    reply = results.reply_of(response)
    if reply is None:
        return stopped(call, reason)
    parsed = response.structured_response
    answers = [m for m in response.result if isinstance(m, ToolMessage) and parsed is not None]
    reply = _without_calls(reply, {answer.tool_call_id for answer in answers})
    if not answers and not reply.text.strip():
        metadata = reply.response_metadata | {STAND_IN: True}
        reply = results.edited(reply, content=_last_words(call, reason), response_metadata=metadata)
    return ModelResponse([reply, *answers], parsed)


def stopped(call: ModelCall, reason: StopReason) -> ModelResponse[Any]:
    """Ends the run with no model call."""
    call.run.record.stop_reason = reason.name
    text, metadata = _last_words(call, reason), {STAND_IN: True}
    return ModelResponse([AIMessage(text, id=str(uuid.uuid4()), response_metadata=metadata)])


def _last_words(call: ModelCall, reason: StopReason) -> str:
    for message in reversed(call.thread):
        if isinstance(message, HumanMessage):
            break
        if isinstance(message, AIMessage) and message.text.strip():
            return f"{message.text.rstrip()}\n\n{reason.last_words}"
    return reason.last_words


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
