"""Tells text that only looks like a placeholder from one that the model has miscopied."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import HumanMessage, ToolMessage

from deerflow_core import _native
from deerflow_core._core import results
from deerflow_core._core.events import BRIEF_ID
from deerflow_core._core.own_tool import DELEGATING_TOOLS, READ_OUTPUT

UNKNOWN = "Not run: no value in this conversation has the placeholder"
_ID = re.compile(r"(?:%5f)?([a-z0-9]{6,})")


def id_of(lookalike: str) -> str:
    """The part that stays the same when a model escapes it or drops its brackets."""
    ids = _ID.findall(lookalike.lower())
    return ids[-1] if ids else lookalike


def given_in(
    messages: Sequence[Any], vault: _native.Vault, *, is_child: bool, trusts_previews: bool
) -> set[str]:
    """The ids of the lookalikes that a user or a tool has given to an agent.

    Args:
        is_child: Whether the messages include a brief, which a model wrote.
        trusts_previews: Whether every placeholder that we put in a stored output is still held.
    """
    if is_child:  # A fork's brief comes after its parent's messages.
        briefs = [one for one in messages if (getattr(one, "id", "") or "").startswith(BRIEF_ID)]
        messages = [one for one in messages if all(one is not b for b in briefs or messages[:1])]
    texts = _outside_texts(messages, trusts_previews)
    return {id_of(one) for text in texts for one in vault.restore(text)[1]}


def _outside_texts(messages: Sequence[Any], trusts_previews: bool) -> Iterator[str]:
    for message in messages:
        if isinstance(message, HumanMessage):
            is_outside = message.additional_kwargs.get("lc_source") != "summarization"
        elif isinstance(message, ToolMessage):
            is_stored = results.OUTPUT_REF in message.additional_kwargs
            is_ours = (is_stored or message.name == READ_OUTPUT) and not trusts_previews
            is_outside = message.name not in DELEGATING_TOOLS and not is_ours
        else:
            continue
        # Our refusal repeats what the model wrote.
        if is_outside and UNKNOWN not in (text := str(message.content)):
            yield text
