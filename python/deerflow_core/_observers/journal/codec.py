"""Text and transcripts as the database holds them."""

import base64
import dataclasses
import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

# PostgreSQL takes no NUL, and neither database a lone surrogate. Each becomes U+FDD0, which
# Unicode reserves for such uses, and four hex digits. All other text stays readable in SQL.
_UNSTORABLE = re.compile("[\0\ud800-\udfff\ufdd0]")
_ESCAPE = re.compile("\ufdd0([0-9a-f]{4})")
_MAX_DEPTH = 100


def to_column(value: object) -> object:
    if not isinstance(value, str) or (value.isascii() and "\0" not in value):
        return value
    return _UNSTORABLE.sub(lambda match: f"\ufdd0{ord(match[0]):04x}", value)


def from_column(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)


def dump_messages(messages: Sequence[Any]) -> str:
    """JSON in the shape of LangChain's `messages_to_dict`."""
    from langchain_core.messages import convert_to_messages

    entries = [{"type": each.type, "data": dict(each)} for each in convert_to_messages(messages)]
    return json.dumps(_to_json_value(entries, set()), ensure_ascii=False, separators=(",", ":"))


def load_messages(entries: list[dict[str, Any]]) -> list["BaseMessage"]:
    from langchain_core.messages import messages_from_dict

    return messages_from_dict(entries)


def _to_json_value(value: Any, ancestors: set[int]) -> Any:
    """`value` as data that strict JSON can hold.

    A tool's artifact can be any object. One that is circular or cannot be converted is replaced by
    its type's name, so that the rest of the transcript is still saved.
    """
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(bytes(value)).decode()
    if id(value) in ancestors or len(ancestors) > _MAX_DEPTH:
        return f"<{type(value).__name__}>"
    ancestors.add(id(value))
    try:
        if isinstance(value, Mapping):
            return {str(key): _to_json_value(item, ancestors) for key, item in list(value.items())}
        if isinstance(value, list | tuple | set | frozenset):
            return [_to_json_value(item, ancestors) for item in list(value)]
        if dataclasses.is_dataclass(value):
            names = (field.name for field in dataclasses.fields(value))
            return {name: _to_json_value(getattr(value, name), ancestors) for name in names}
        if hasattr(value, "model_dump"):
            return _to_json_value(value.model_dump(), ancestors)
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"
    finally:
        ancestors.remove(id(value))
