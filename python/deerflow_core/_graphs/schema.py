"""Adds our keys to a graph's state schema."""

import dataclasses
from functools import lru_cache
from typing import Annotated, Any, NotRequired, get_type_hints

from langchain.agents.middleware import AgentState
from pydantic import BaseModel, create_model
from typing_extensions import TypedDict, is_typeddict

from deerflow_core._core.shared_state import HiddenFields, SharedFields
from deerflow_core._core.state import PRIVATE, RECEIPTS, RUN

_OURS: dict[str, Any] = {
    RUN: Annotated[dict[str, Any], SharedFields],
    RECEIPTS: Annotated[dict[str, Any], SharedFields],
    PRIVATE: Annotated[dict[str, Any], HiddenFields],
}


def extended(schema: Any, middleware_schema: type) -> Any:
    """A schema of the same kind, with our keys and any that the harness's middleware needs."""
    if not isinstance(schema, type) or not (
        is_typeddict(schema) or issubclass(schema, BaseModel) or dataclasses.is_dataclass(schema)
    ):
        raise TypeError(
            f"extend_state takes a TypedDict, a pydantic model or a dataclass, not {schema!r}"
        )
    return _extended(schema, middleware_schema)


@lru_cache(maxsize=256)
def _extended(schema: Any, middleware_schema: type) -> Any:
    own = get_type_hints(schema, include_extras=True)
    needed = get_type_hints(middleware_schema, include_extras=True)
    skipped = own.keys() | AgentState.__annotations__.keys()
    added = {key: hint for key, hint in needed.items() if key not in skipped} | _OURS
    if is_typeddict(schema):
        optional = {key: NotRequired[hint] for key, hint in added.items() if key in _OURS}
        hints = own | added | optional
        return TypedDict(schema.__name__, hints, total=schema.__total__)  # type: ignore[operator]
    # Any other kind of schema needs a default for each key, and takes no `NotRequired`.
    plain = {k: h.__args__[0] if h.__origin__ is NotRequired else h for k, h in added.items()}
    if issubclass(schema, BaseModel):
        defaults: dict[str, Any] = {key: (hint, None) for key, hint in plain.items()}
        return create_model(schema.__name__, __base__=schema, **defaults)
    fields = [(key, h, dataclasses.field(default=None, kw_only=True)) for key, h in plain.items()]
    frozen = schema.__dataclass_params__.frozen
    return dataclasses.make_dataclass(schema.__name__, fields, bases=(schema,), frozen=frozen)
