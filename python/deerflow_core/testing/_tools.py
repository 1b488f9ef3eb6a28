"""Tools in the form in which a provider's client binds them."""

import weakref
from collections.abc import Mapping
from typing import Any

from langchain_core.utils.function_calling import convert_to_openai_tool

# An agent binds its tools again at every step, so each tool's schema is kept for as long as the
# tool lives. The key is the tool's id, because a `BaseTool` has no hash.
_SCHEMAS: dict[int, tuple[weakref.ref[Any], object, dict[str, Any]]] = {}


class _BoundTool(dict[str, Any]):
    """A tool's schema, which remembers the object that it was made from."""

    __slots__ = ("original",)
    original: object


def as_bound(tool: Any) -> Any:
    """A dict for `tool`, which is what libraries expect to find among a model's bound tools."""
    if isinstance(tool, dict):
        return tool
    try:
        bound = _BoundTool(schema_of(tool))
    except Exception:
        return tool  # A script can call a tool that has no JSON schema.
    bound.original = tool
    return bound


def as_given(tool: Any) -> Any:
    """Undoes `as_bound`."""
    return tool.original if isinstance(tool, _BoundTool) else tool


def schema_of(tool: Any) -> dict[str, Any]:
    """The tool in OpenAI's form. A provider's built-in tool that has no such form is unchanged."""
    key, fields = id(tool), getattr(tool, "__dict__", {})
    version = (fields.get("name"), fields.get("description"), fields.get("args_schema"))
    if (entry := _SCHEMAS.get(key)) is not None and entry[1] == version:
        return entry[2]
    if isinstance(tool, Mapping):
        try:
            return convert_to_openai_tool(tool)
        except ValueError:
            return dict(tool)
    schema, forget = convert_to_openai_tool(tool), _SCHEMAS.pop
    _SCHEMAS[key] = (weakref.ref(tool, lambda _: forget(key, None)), version, schema)
    return schema


def name_of(tool: Any) -> str:
    """A tool's name. A provider's built-in tool may have only a type, or only one key."""
    schema = schema_of(tool)
    return str(schema.get("function", schema).get("name") or schema.get("type") or min(schema))
