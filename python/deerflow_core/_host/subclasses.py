"""Copies of other people's models and summarisers, whose class is swapped for a subclass.

Unlike a wrapper, such a copy keeps all that the original can do, and passes `isinstance` checks.
"""

import copy
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel
from pydantic import BaseModel

from deerflow_core._host.names import unsupported

T = TypeVar("T")
_BASE = "_deerflow_base"
_ATTACHED = "_deerflow_attached"
# The methods through which `SummarizationMiddleware` sends messages to its model.
SUMMARY_METHODS = ("_create_summary", "_acreate_summary")
# The methods through which a chat model takes messages. Older releases lack `stream_events`, and
# some have a `stream_v2` pair in its place.
MODEL_ENTRIES = (
    *("generate", "agenerate", "stream", "astream", "astream_events"),
    *(
        name
        for name in ("stream_events", "stream_v2", "astream_v2")
        if hasattr(BaseChatModel, name)
    ),
)


def subclass_of(base: type, methods: dict[str, Any]) -> type:
    """A subclass with the same name. Each of `methods` must override one that `base` has."""
    for name in methods:
        if not hasattr(base, name):
            raise unsupported(f"{base.__name__}.{name}", "langchain")
    names = {"__module__": base.__module__, "__qualname__": base.__qualname__}
    subclass: type = type(base)(base.__name__, (base,), names | methods)
    setattr(subclass, _BASE, base)
    return subclass


def original_class(value: object) -> type:
    cls: type = vars(type(value)).get(_BASE, type(value))
    return cls


def copy_as(value: T, cls: type, attachment: object) -> T:
    """A shallow copy of class `cls`, which carries `attachment` where no serialiser shows it."""
    made = copy.copy(value)
    object.__setattr__(made, "__class__", cls)
    if isinstance(made, BaseModel):
        private = (made.__pydantic_private__ or {}) | {_ATTACHED: attachment}
        object.__setattr__(made, "__pydantic_private__", private)
    else:
        setattr(made, _ATTACHED, attachment)
    return made


def attachment_of(value: object) -> Any:
    """What `copy_as` attached, or `None`."""
    private = getattr(value, "__pydantic_private__", None) or getattr(value, "__dict__", {})
    return private.get(_ATTACHED)
