"""Moves tool results out of a request that is too long. State keeps them."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from deerflow_core._core import results
from deerflow_core._core.layer import Frame
from deerflow_core._core.scope import Scope
from deerflow_core._core.state import PRIVATE
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._errors import OutputError

_REASONING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
# A shorter result costs no more than the line that would stand for it.
_WORTH_EVICTING = 400


def evict(frame: Frame, runtime: Any, message: ToolMessage) -> Steps[None]:
    """Leaves `message`'s text out of every request from now on, storing it if there is a store."""
    output: Any = frame.scope.guards.get("output")
    ref = message.additional_kwargs.get(results.OUTPUT_REF)
    if output is not None and not ref:
        try:
            ref, _ = yield Blocking(output._store, runtime, results.text_of(message.content))
        except OutputError:
            ref = None
    if ref:
        frame.scope.keep_output(ref, frame.writes)
    _mark(frame, _key(message), ref or "")
    frame.scope.note("budget", "evicted")


def unbind(frame: Frame, message: BaseMessage) -> bool:
    """Gives up the reasoning of a reply that stands behind an evicted result.

    Claude binds reasoning to all that came before it, and rejects it once that has changed.
    """
    if not isinstance(message, AIMessage) or not message.id or not bound_reasoning(message):
        return False
    _mark(frame, message.id, "")
    return True


def as_evicted(scope: Scope, message: BaseMessage) -> BaseMessage:
    """`message` without what has been evicted from it."""
    ref = scope.evicted.get(_key(message))
    if ref is None:
        return message
    if isinstance(message, AIMessage):
        bound = bound_reasoning(message)
        return results.edited(message, content=[b for b in message.content if b not in bound])
    return stand_in(message, ref)


def stand_in(message: BaseMessage, ref: str) -> BaseMessage:
    text = "[This result was left out, to stay within the token limits.]"
    if ref:
        text = f"[This result was moved out of context, as {ref}. Use read_output if you need it.]"
    return results.edited(message, content=results.with_text(message.content, text))


def unread(messages: list[BaseMessage]) -> list[int]:
    """Where the results are that the model has yet to see, longest first."""
    sizes = {}
    for index in reversed(range(len(messages))):
        if isinstance(messages[index], AIMessage):
            break
        if isinstance(messages[index], ToolMessage):
            sizes[index] = results.size_of(messages[index].content)
    return sorted((i for i in sizes if sizes[i] > _WORTH_EVICTING), key=lambda i: -sizes[i])


def _mark(frame: Frame, key: str, ref: str) -> None:
    frame.scope.evicted[key] = ref
    frame.writes.include(PRIVATE, "evicted", {key: ref})


def bound_reasoning(message: AIMessage) -> list[Any]:
    about = message.response_metadata
    name = str(about.get("model_name"))
    is_claude = about.get("model_provider") == "anthropic" or "claude" in name
    blocks = message.content if is_claude and isinstance(message.content, list) else ()
    return [b for b in blocks if isinstance(b, dict) and b.get("type") in _REASONING]


def _key(message: BaseMessage) -> str:
    return message.id or getattr(message, "tool_call_id", "")
