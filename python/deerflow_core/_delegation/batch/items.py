"""Reads a batch's items from JSON, JSON Lines or a table."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from deerflow_core import _native

_SPACE = re.compile(r"[\s\ufeff]*")
# NaN and the infinities stay text, since the results must be valid JSON. Tabs in text are let pass.
_DECODER = json.JSONDecoder(parse_constant=str, strict=False)
# The keys that show an object to be the only line in the results of a batch.
_RESULT_KEYS = frozenset({"index", "item", "status"})
# `str.splitlines` ends a line at these, and `json.dumps` leaves them as they are.
_LINE_ENDS = re.compile("[\x85\u2028\u2029]")


class ItemsError(Exception):
    """The items cannot be used. The text is for the model, and holds none of their values."""


class TooManyItemsError(ItemsError):
    """There are more than `max_batch_items`."""


class _NotJsonError(ItemsError):
    """The text may still be a table."""


def from_argument(given: object, most: int | None) -> list[Any]:
    """`given` is a list, or a list that the model has written as JSON text."""
    if isinstance(given, str) and given.lstrip().startswith(("[", "{")):
        given = _from_json(given)
    if not isinstance(given, list):
        raise ItemsError("`items` must be a list, or the reference of a stored output (out_...).")
    _check_count(len(given), most)
    return given


def from_output(text: str, most: int | None) -> list[Any]:
    """The records of a stored output. A table's row is an object, with its header's names."""
    text = _native.output_without_gutter(text) or text
    try:
        return from_argument(_from_json(text), most)
    except _NotJsonError:
        if text.startswith(("{", "[{", "[\n", '["'), _after_space(text, 0)):
            raise
    if (table := _native.output_table(text)) is None:
        raise ItemsError(
            "that output is not a table, a JSON array or JSON Lines. Read it, and give `items` as "
            "a list."
        )
    columns, rows = table
    _check_count(len(rows), most)
    if columns is None:
        return [row[0] if len(row) == 1 else row for row in rows]
    names = _distinct([*columns, *[""] * (max(map(len, rows)) - len(columns))])
    # Some writers end each line with a separator, which makes an empty cell with no name.
    named = {name for name, column in zip(names, columns, strict=False) if column}
    cells = (zip(names, row, strict=False) for row in rows)
    return [{name: cell for name, cell in row if cell or name in named} for row in cells]


def as_text(item: Any) -> str:
    """What takes the place of `{item}` in the prompt."""
    return item if isinstance(item, str) else as_json(item)


def as_json(value: Any) -> str:
    """`value` on one line."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return _LINE_ENDS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _from_json(text: str) -> list[Any]:
    try:
        values = list(_json_values(text))
    except json.JSONDecodeError as error:
        raise _NotJsonError(f"the items are not valid JSON at line {error.lineno}.") from None
    except (ValueError, RecursionError):
        raise ItemsError("the items are nested too deeply, or have too long a number.") from None
    match values:
        case [list() as array]:
            return array
        case [dict() as document] if not document.keys() >= _RESULT_KEYS:
            return _only_array(document) or values
    return values


def _json_values(text: str) -> Iterator[Any]:
    at = 0
    while (at := _after_space(text, at)) < len(text):
        value, end = _DECODER.raw_decode(text, at)
        # A table's first row, such as `1<tab>2`, could pass for several values.
        at = _after_space(text, end)
        if at < len(text) and "\n" not in text[end:at] and not isinstance(value, dict):
            raise json.JSONDecodeError("Extra data", text, end)
        yield value


def _only_array(document: dict[str, Any]) -> list[Any] | None:
    """The records of a document such as `{"total": 2, "users": [...]}`."""
    arrays = [(key, value) for key, value in document.items() if isinstance(value, list) and value]
    if len(arrays) > 1:
        raise ItemsError("that JSON has several arrays. Read it, and give `items` as a list.")
    # A plain value keeps its key, which may be all that shows it to be personal data.
    return [one if isinstance(one, dict) else {key: one} for key, array in arrays for one in array]


def _after_space(text: str, at: int) -> int:
    return found.end() if (found := _SPACE.match(text, at)) else at


def _distinct(columns: Sequence[str]) -> list[str]:
    """Gives a column that has no name, or an earlier one's, a name with its number."""
    names: dict[str, None] = {}
    for number, column in enumerate(columns, 1):
        name = column
        while not name or name in names:
            name = f"{name or 'column'}_{number}"
        names[name] = None
    return list(names)


def _check_count(count: int, most: int | None) -> None:
    if not count:
        raise ItemsError("there are no items.")
    if most is not None and count > most:
        raise TooManyItemsError(f"there are {count:,} items, and the limit is {most:,} in a batch.")
