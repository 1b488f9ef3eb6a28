"""The closing turn, in which a guard has the model answer without tools, and so end its run."""

import uuid
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from deerflow_core._core import results
from deerflow_core._core.calls import ModelCall, StopReason
from deerflow_core._host import providers, replies
from deerflow_core._host.agent_factory import answers_with_a_tool
from deerflow_core._host.content import kind_of

# Marks a reply that we wrote, since the model gave none.
STAND_IN = "deerflow_stand_in"


def without_tool_use(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """The closing turn's request. LangChain ignores `tool_choice` beside a `response_format`."""
    if request.response_format is not None and answers_with_a_tool(request):
        # While Claude thinks no call is forced, and its reasoning is bound to the list of tools.
        if providers.claude_thinks(request):
            return request
        # A call is forced, so the answer has to be the only one on offer. But Claude refuses a
        # request that lacks the tool of a call that it has yet to run.
        is_waiting = bool(replies.waiting_server_calls(request.messages))
        return request.override(tools=[t for t in request.tools if is_waiting and type(t) is dict])
    changes: dict[str, Any]
    changes = providers.forbidding_calls(request) if request.tools else {"tool_choice": None}
    if request.response_format is not None:
        settings = {k: v for k, v in request.model_settings.items() if k != "tool_choice"}
        choice = changes.pop("tool_choice")
        changes["model_settings"] = settings | ({} if choice is None else {"tool_choice": choice})
    return request.override(**changes)


def closed(call: ModelCall, response: ModelResponse[Any], reason: StopReason) -> ModelResponse[Any]:
    """The closing turn's response, without any calls that the model made all the same."""
    call.run.record.stop_reason = reason.name
    found = results.replies_of(response, call.messages)
    if not found:
        return stopped(call, reason)
    *earlier, reply = found
    parsed = response.structured_response
    answers = [m for m in response.result if isinstance(m, ToolMessage) and parsed is not None]
    reply = without_calls(reply, {answer.tool_call_id for answer in answers})
    if not answers and not reply.text.strip():
        metadata = reply.response_metadata | {STAND_IN: True}
        fields = {k: v for k, v in reply.additional_kwargs.items() if k != "reasoning"}
        text = _last_words(call, reason)
        is_standard = metadata.get("output_version") == "v1"
        content = [{"type": "text", "text": text}] if is_standard else text
        reply = results.edited(
            reply, content=content, response_metadata=metadata, additional_kwargs=fields
        )
    return ModelResponse([*earlier, reply, *answers], parsed)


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


def without_calls(reply: AIMessage, kept: set[str]) -> AIMessage:
    calls = [call for call in reply.tool_calls if call["id"] in kept]
    if len(calls) == len(reply.tool_calls) and not reply.invalid_tool_calls:
        return reply
    content = reply.content
    if isinstance(content, list):
        content = replies.without_blocks(
            content,
            lambda block: (
                kind_of(block) in replies.CALL_BLOCKS and replies.call_id_of(block) not in kept
            ),
        )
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
