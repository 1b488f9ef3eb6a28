"""Keeps a request in the form in which the model got it, for a run that has a use for that."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import SystemMessage


class SentRequest(NamedTuple):
    """A request once all middleware has had its turn, before it is fitted to its model.

    `model_name` stays known in another process, where `model` may be `None`. `messages` is `None`
    if they are not known.
    """

    model: Any
    model_name: str | None
    system: SystemMessage | None
    messages: Sequence[Any] | None
    tools: Sequence[Any]
    tool_choice: Any
    settings: Mapping[str, Any]
    response_format: Any
    is_checked: bool = True
    """False for a guess at a request that was not kept, which has not passed the guards."""
