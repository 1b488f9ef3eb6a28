"""Turns the messages that a parent's model was sent into the start of a fork's history."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages

from deerflow_core import _native
from deerflow_core._core import results
from deerflow_core._core.closing import STAND_IN
from deerflow_core._core.stamps import STAMP
from deerflow_core._guards.pii.reply import map_fields
from deerflow_core._host.replies import without_bound_reasoning

# In the `response_metadata` of a message that came from the parent. It holds a digest of what the
# parent's model was sent, or nothing if the message was taken from the parent's state.
INHERITED = "deerflow_inherited"
# The guards have written these into the text already, and would do so again.
_SHOWN = frozenset({results.RECEIPT_ID, results.EXECUTION, results.TASK_ID})
_OURS = frozenset({STAMP, STAND_IN, INHERITED})


def bare(message: BaseMessage) -> BaseMessage:
    """A copy without the parent's bookkeeping, none of which a provider is sent."""
    fields = message.additional_kwargs.items()
    changes: dict[str, Any] = {
        "additional_kwargs": {
            key: value
            for key, value in fields
            if key not in _SHOWN and not str(key).startswith("subagent_")
        },
        "response_metadata": {k: v for k, v in message.response_metadata.items() if k not in _OURS},
    }
    if isinstance(message, AIMessage):
        changes["usage_metadata"] = None
    elif isinstance(message, ToolMessage):
        changes["artifact"] = None
    return results.edited(message, **changes)


def as_inherited(sent: Sequence[Any]) -> list[BaseMessage]:
    """The messages of the parent's request."""
    return _marked(convert_to_messages(sent), _digest)


def from_state(thread: Sequence[Any], redact: Callable[[str], str]) -> list[BaseMessage]:
    """The parent's messages up to its unanswered calls, for when its request was not kept."""
    messages = convert_to_messages(thread)
    answered = {one.tool_call_id for one in messages if isinstance(one, ToolMessage)}
    last = next((i for i in reversed(range(len(messages))) if messages[i].type == "ai"), None)
    calls = () if last is None else getattr(messages[last], "tool_calls", ())
    if any(call["id"] not in answered for call in calls):
        messages = messages[:last]

    def change(key: object, value: Any) -> Any:
        return redact(value) if isinstance(value, str) and key is not None else value

    def redacted(message: BaseMessage) -> BaseMessage:
        # Reasoning is signed for the text before it, which is now another.
        message = without_bound_reasoning(message)
        names = ("content", "tool_calls", "invalid_tool_calls", "additional_kwargs")
        fields = {name: value for name, value in message if name in names}
        return results.edited(message, **map_fields(fields, change))

    return _marked([redacted(bare(message)) for message in messages], lambda message: "")


def inherited_part(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The parent's messages with which a fork's history starts."""
    return list(takewhile(lambda one: INHERITED in getattr(one, "response_metadata", ()), messages))


def is_as_sent(message: BaseMessage) -> bool:
    """Whether an inherited message still says just what the parent's model was sent."""
    return bool(message.response_metadata[INHERITED] == _digest(message))


def _marked(
    messages: Sequence[BaseMessage], mark: Callable[[BaseMessage], str]
) -> list[BaseMessage]:
    marked: dict[str, BaseMessage] = {}
    for index, message in enumerate(map(bare, messages)):
        # State keeps one message for each id, and a notice or a summary may have none.
        if not message.id or message.id in marked:
            message.id = f"inherited-{index}-{_digest(message)}"
        message.response_metadata[INHERITED] = mark(message)
        marked[message.id] = message
    return list(marked.values())


def _digest(message: BaseMessage) -> str:
    return _native.canonical_sha256([message.content, getattr(message, "tool_calls", [])])[:8].hex()
