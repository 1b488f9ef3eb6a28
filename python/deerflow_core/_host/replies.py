"""What providers put in a reply: reasoning, calls of their own kinds, and why it ended."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from deerflow_core._host.content import CUSTOM_OUTPUT, MessageT, blocks_of, kind_of, unwrapped

REASONING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
# The blocks that repeat one of a reply's `tool_calls` or `invalid_tool_calls`.
CALL_BLOCKS = frozenset(
    {"tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call", "function_call"}
    | {"custom_tool_call"}
)
# OpenAI's calls that the application runs by itself, with the name of each one's tool.
CALLERS_CALLS = {
    "apply_patch_call": "apply_patch",
    "computer_call": "computer",
    "local_shell_call": "local_shell",
    "shell_call": "shell",
}
_FINISH_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "finishReason")
# The output limit, the context window or a content filter has ended the reply. LangChain joins the
# word to itself if several chunks have it, Vertex AI gives an enum's member, and Gemini capitals.
_CUT = re.compile(
    r"(length|max_(output_)?tokens|incomplete|context_window_exceeded|content_filter(ed)?|refusal)$",
    re.IGNORECASE,
)


def bound_reasoning(message: BaseMessage) -> list[Any]:
    """Claude's reasoning blocks. Claude rejects them if anything before them has changed."""
    if not isinstance(message, AIMessage) or isinstance(message.content, str):
        return []
    if is_from_claude(message):
        return [block for block in message.content if kind_of(block) in REASONING]
    # A history that was kept as plain dicts does not say who wrote it.
    is_known = not message.response_metadata.keys().isdisjoint(("model_provider", "model_name"))
    kinds = () if is_known else ("thinking", "redacted_thinking")
    return [block for block in message.content if kind_of(block) in kinds]


def is_from_claude(reply: AIMessage) -> bool:
    about = reply.response_metadata
    return about.get("model_provider") == "anthropic" or "claude" in str(about.get("model_name"))


def without_bound_reasoning(message: MessageT) -> MessageT:
    bound = set(map(id, bound_reasoning(message)))
    if not bound:
        return message
    kept = [block for block in message.content if id(block) not in bound]
    return message.model_copy(update={"content": kept})


def is_binding_error(error: Exception) -> bool:
    """Whether Claude has rejected a request for reasoning that belongs to another history."""
    return "thinking" in (text := str(error)) and "bound to a different" in text


def without_blocks(content: list[Any], is_dropped: Callable[[dict[str, Any]], bool]) -> list[Any]:
    """Also drops the reasoning that would be left without the block that providers expect next."""
    kept: list[Any] = []
    is_next_dropped = False
    for block in reversed(content):
        # OpenAI pairs reasoning with the very next item. Claude only needs it not to be last.
        is_paired = kind_of(block) == "reasoning" and "id" in unwrapped(block)
        is_stranded = is_next_dropped and kind_of(block) in REASONING and (is_paired or not kept)
        is_next_dropped = is_stranded or is_dropped(unwrapped(block))
        if not is_next_dropped:
            kept.append(block)
    return kept[::-1]


def call_id_of(block: Mapping[str, Any]) -> Any:
    return block.get("call_id", block.get("id"))


def waiting_server_calls(messages: Sequence[BaseMessage]) -> dict[str, int]:
    """The calls of Claude's own tools that have no result yet, each with its message's index."""
    waiting: dict[str, int] = {}
    for index, message in enumerate(messages):
        for block in blocks_of(message) if isinstance(message, AIMessage) else ():
            kind, own_id = block.get("type"), str(block.get("id"))
            is_standard = kind == "server_tool_call" and own_id.startswith(("srvtoolu", "mcptoolu"))
            if is_standard or kind in ("server_tool_use", "mcp_tool_use"):
                waiting[own_id] = index
            else:
                waiting.pop(str(block.get("tool_use_id", block.get("tool_call_id"))), None)
    return waiting


def awaits_its_own_tool(message: BaseMessage) -> bool:
    """Whether Claude has paused in this reply, or has yet to run a call that it makes there."""
    return is_paused(message) or bool(waiting_server_calls([message]))


def is_paused(message: BaseMessage) -> bool:
    return message.response_metadata.get("stop_reason") == "pause_turn"


def caller_of(block: Mapping[str, Any]) -> str | None:
    """The id of the server call whose code has made this call, and will get its result."""
    extras = block.get("extras")
    caller = block.get("caller") or (extras.get("caller") if isinstance(extras, dict) else None)
    return caller.get("tool_id") if isinstance(caller, dict) else None


def in_kind(result: ToolMessage, reply: AIMessage | None) -> ToolMessage:
    """A result of ours, in the form that its call needs. That of OpenAI's custom tools differs."""
    items = [*blocks_of(reply), *reply.additional_kwargs.get("tool_outputs", ())] if reply else []
    calls = (item for item in items if kind_of(item) == "custom_tool_call")
    if result.tool_call_id not in map(call_id_of, calls):
        return result
    content = [{"type": CUSTOM_OUTPUT, "output": result.content}]
    return result.model_copy(update={"content": content})


def is_cut(reply: BaseMessage) -> bool:
    """Whether the provider ended this reply before the model had finished it."""
    about = reply.response_metadata
    for field in _FINISH_FIELDS:
        if field in about and _CUT.search(str(about[field])):
            return True
    return about.get("status") == "incomplete"


def unfinished_call(reply: AIMessage) -> ToolCall | None:
    """The last call of a reply that `is_cut`, unless the reply shows that the call is whole.

    Clients complete the JSON of a call that breaks off, so its arguments look like any others.
    """
    broken = (str(call["args"] or "").rstrip() for call in reply.invalid_tool_calls)
    if not reply.tool_calls or any(
        text.startswith("{") and not text.endswith("}") for text in broken
    ):
        return None  # The client has seen where the reply broke off, and that call does not run.
    last, blocks = reply.tool_calls[-1], blocks_of(reply)
    # In LangChain's standard blocks, the calls come last whatever order they were written in.
    own = [b for b in blocks if kind_of(b) in CALL_BLOCKS and call_id_of(b) == last["id"]]
    if own and own[-1] is not blocks[-1] and kind_of(blocks[-1]) not in CALL_BLOCKS:
        return None
    written = [block.get(key) for block in own for key in ("arguments", "partial_json", "input")]
    return None if any(map(_is_whole_json, written)) else last


def _is_whole_json(text: object) -> bool:
    try:
        return isinstance(text, str) and isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def reasoning_fields(history: Sequence[Any], text: str) -> dict[str, str]:
    """The `additional_kwargs` for a reply with a call that we add to `history`.

    While they think, DeepSeek and Kimi refuse a reply that has a call and no reasoning.
    """
    latest = next((one for one in reversed(history) if isinstance(one, AIMessage)), None)
    thinks = latest is not None and "reasoning_content" in latest.additional_kwargs
    return {"reasoning_content": text} if thinks else {}
