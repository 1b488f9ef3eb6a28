"""Finds a child's answer in its final or partial state."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
    message_chunk_to_message,
    messages_from_dict,
)
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from deerflow_core._delegation.fork.history import inherited_part
from deerflow_core._host.replies import is_cut, is_paused

_MEDIA = frozenset({"image", "audio", "video", "file", "text-plain"})
_STORED_TYPES = frozenset({"ai", "human", "tool", "system", "chat", "AIMessageChunk"})


@dataclass(frozen=True)
class Answer:
    """What a child has to show.

    Attributes:
        text: Empty only if the child wrote nothing and no tool gave any text.
        is_final: False if this is earlier work, standing in for a closing message, or is cut.
        blocks: The answer's images, audio, video and files, as standard content blocks.
        artifact: The structured response as plain data, else the last artifact of a tool.
        messages: The child's messages after the brief.
        is_cut: Whether the provider cut the closing message off, as at the output limit.
    """

    text: str
    is_final: bool
    blocks: list[dict[str, Any]]
    artifact: Any
    messages: list[BaseMessage]
    is_cut: bool = False


def final_answer(
    state: Mapping[str, Any], *, brief_id: str | None, finished: bool = True
) -> Answer:
    """The answer in `state`.

    Pass `finished=False` for a child that was stopped: its last tool results are then a step on
    the way, where otherwise they are the output of a `return_direct` tool.
    """
    if not isinstance(state, Mapping):
        raise ValueError(
            f"a sub-agent must return a mapping with a 'messages' key, not {type(state).__name__}"
        )
    if state.get("messages") is None:
        raise ValueError(
            "a sub-agent must return a state with a 'messages' key; this one has "
            + (", ".join(repr(key) for key in state if key != "messages") or "no other keys")
        )
    messages = as_messages(state["messages"])
    ids = [message.id for message in messages]
    brief = None
    if brief_id is not None and brief_id in ids:
        start = ids.index(brief_id)
        brief, messages = messages[start], messages[start + 1 :]
    else:
        messages = messages[len(inherited_part(messages)) :]

    work = [message for message in messages if isinstance(message, AIMessage | ToolMessage)]
    artifacts = (m.artifact for m in reversed(work) if isinstance(m, ToolMessage))
    artifact = next((found for found in artifacts if found is not None), None)
    closing = _closing(work) if finished else []
    text, blocks = _content(closing)
    if (structured := state.get("structured_response")) is not None:
        text = _json(structured)
        was_cut = any(map(is_cut, [m for m in work if isinstance(m, AIMessage)][-1:]))
        return Answer(text, finished and not was_cut, blocks, json.loads(text), messages, was_cut)
    if text or blocks:
        failed = all(getattr(message, "status", None) == "error" for message in closing)
        was_cut = any(is_cut(message) or is_paused(message) for message in closing)
        return Answer(text, not (failed or was_cut), blocks, artifact, messages, was_cut)

    earlier: list[BaseMessage] = [m for m in work if isinstance(m, ToolMessage)]
    earlier += [m for m in work if isinstance(m, AIMessage)]
    if not work and brief is not None:
        # `add_messages` makes a HumanMessage of a node's bare string.
        earlier = [m for m in messages if isinstance(m, HumanMessage) and m.text != brief.text]
    for message in reversed(earlier):
        text, blocks = _content([message])
        if text or blocks:
            break
    return Answer(text, False, blocks, artifact, messages)


def as_messages(raw: Any) -> list[BaseMessage]:
    """A state's `messages`, which a runnable may give as a list or as one message."""
    return [as_message(item) for item in (raw if isinstance(raw, list | tuple) else [raw])]


def as_message(item: Any) -> BaseMessage:
    """A message object for any form in which a runnable or a server may return one."""
    try:
        if isinstance(item, str):
            return AIMessage(item)
        if isinstance(item, Mapping):
            item = dict(item["kwargs"] if item.get("type") == "constructor" else item)
            if item.get("type") in _STORED_TYPES:
                # Unlike convert_to_messages, this keeps usage and invalid tool calls.
                data = item.get("data", item)
                data = {"content": "", **{k: v for k, v in data.items() if v is not None}}
                item = messages_from_dict([{"type": item["type"], "data": data}])[0]
            elif "role" in item:
                item.setdefault("content", "")
        message = item if isinstance(item, BaseMessage) else convert_to_messages([item])[0]
    except (ValueError, TypeError, KeyError, AttributeError, NotImplementedError):
        # The cause would quote the message's content.
        raise ValueError(
            f"a sub-agent's 'messages' holds a {type(item).__name__} that is not a message"
        ) from None
    if isinstance(message, ChatMessage) and message.role in ("assistant", "ai"):
        return AIMessage(message.content, id=message.id)
    return message_chunk_to_message(message)


def _closing(work: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """The messages that the child ended on: a reply, or the results of its last tool calls."""
    start = len(work)
    while start and isinstance(work[start - 1], ToolMessage):
        start -= 1
    if start < len(work):
        return work[start:]
    calls = ("tool_calls", "invalid_tool_calls")
    return [last for last in work[-1:] if not any(getattr(last, kind, None) for kind in calls)]


def _content(messages: Sequence[BaseMessage]) -> tuple[str, list[dict[str, Any]]]:
    texts: list[str] = []
    blocks: list[dict[str, Any]] = []
    for message in messages:
        media = [] if isinstance(message.content, str) else _media(message)
        blocks += media
        text = str(message.text).rstrip() or ("" if media else _other_text(message))
        if text:
            texts.append(text)
    return "\n\n".join(texts), blocks


def _media(message: BaseMessage) -> list[dict[str, Any]]:
    # A block with only a file id means nothing to another provider.
    blocks: list[Any] = message.content_blocks
    return [
        {key: value for key, value in block.items() if key not in ("id", "index")}
        for block in blocks
        if block.get("type") in _MEDIA and block.keys() & {"url", "base64", "text"}
    ]


def _other_text(message: BaseMessage) -> str:
    """A model's refusal, or a tool's output that is data rather than text."""
    parts = [part for part in message.content if isinstance(part, dict)]
    if isinstance(message, ToolMessage):
        data = [part for part in parts if part.get("type") != "text"]
        return _json(data) if data else ""
    refusals = (part.get("refusal") for part in (message.additional_kwargs, *parts))
    return next((text.rstrip() for text in refusals if isinstance(text, str)), "")


def _json(value: Any) -> str:
    if isinstance(value, BaseModel):
        return value.model_dump_json(fallback=str)
    plain = to_jsonable_python(value, fallback=str, bytes_mode="base64")
    return json.dumps(plain, ensure_ascii=False)
