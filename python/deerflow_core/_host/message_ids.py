"""Gives messages their ids before they are written, as only newer LangGraph releases do."""

import inspect
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.messages import convert_to_messages, message_chunk_to_message
from langgraph.graph import add_messages
from langgraph.pregel import _messages

from deerflow_core._host.graph import Channels, PendingWrites, is_overwrite
from deerflow_core._host.older import DELTA_CHANNELS

# This takes a step's writes. An older form takes one value for a delta channel, and the oldest
# releases have neither the function nor such channels.
_ensure_ids: Any = getattr(_messages, "ensure_message_ids", None)
# Called with options, `add_messages` gives a partial of the function that it wraps.
_ADD_MESSAGES = add_messages().func  # type: ignore[call-arg,union-attr]


def _fix_each_write(channels: Channels, writes: PendingWrites) -> None:
    for index, (key, value) in enumerate(writes):
        channel = channels.get(key)
        if isinstance(channel, DELTA_CHANNELS):
            if _ensure_ids is not None:
                _ensure_ids(value)
        elif _adds_messages(getattr(channel, "operator", None)) and not is_overwrite(value):
            writes[index] = (key, _with_ids(value))


def _adds_messages(reducer: object) -> bool:
    return (
        reducer.func is _ADD_MESSAGES if isinstance(reducer, partial) else reducer is add_messages
    )


def _with_ids(value: Any) -> list[Any]:
    given = convert_to_messages(value if isinstance(value, list) else [value])
    messages = [message_chunk_to_message(message) for message in given]
    for message in messages:
        if message.id is None:
            message.id = str(uuid.uuid4())
    return messages


fix_message_ids: Callable[[Channels, PendingWrites], None] = (
    _ensure_ids
    if _ensure_ids is not None and "writes" in inspect.signature(_ensure_ids).parameters
    else _fix_each_write
)
"""Gives new messages their ids now, so that applying the writes twice gives the same state."""
