"""The arguments of our tools: their schemas, and what a model has got wrong in them."""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

from deerflow_core._support.yaml_file import suggest

# A JSON schema for each argument.
Arguments: TypeAlias = Mapping[str, Mapping[str, Any]]

_WORDS = {"string": "text", "number": "a number from 0 up", "array": "a list of texts"}


def schema_of(required: Arguments, optional: Arguments) -> dict[str, Any]:
    return {"type": "object", "properties": {**required, **optional}, "required": list(required)}


def mistake_in(tool: str, given: Mapping[str, Any], of_tool: Mapping[str, Any]) -> str | None:
    """What is wrong with a call's arguments by the tool's schema, in words for the model."""
    known, required = of_tool["properties"], of_tool["required"]
    for name in given:
        if name not in known:
            return f"{tool} has no argument {name!r:.60}. {suggest(name, known)}"
    for name, schema in known.items():
        value = given.get(name)
        if (name in required or not is_left_out(value)) and not _fits(value, schema):
            choices = schema.get("enum")
            form = f"one of {', '.join(choices)}" if choices else _WORDS[schema["type"]]
            return f"{tool} needs the argument {name!r}, as {form}."
    return None


def is_left_out(value: Any) -> bool:
    """A model under a strict schema writes null, or blank text, for an argument that it omits."""
    return value is None or (isinstance(value, str) and not value.strip())


def _fits(value: Any, schema: Mapping[str, Any]) -> bool:
    match schema["type"]:
        case "array":
            return isinstance(value, list) and all(_fits(one, schema["items"]) for one in value)
        case "number":
            return type(value) in (int, float) and 0 <= value < math.inf
    return isinstance(value, str) and bool(value.strip()) and value in schema.get("enum", [value])
