"""Reads our records from a state that may have been through JSON, or been damaged."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from deerflow_core._errors import StateError

_REQUIRED: Any = object()
_YEAR_9999 = 253_370_764_800


class Field:
    """A value and its place in the state, which errors name. They never show the value."""

    def __init__(self, value: Any, place: str) -> None:
        self.value = value
        self.place = place

    def __getitem__(self, name: str) -> Self:
        return self.get(name, _REQUIRED)

    def get(self, name: str, default: Any = None) -> Self:
        """A member. Some servers drop nulls, so a missing one and a null are the same."""
        value = self._of(Mapping, "an object").get(name)
        if value is None and default is _REQUIRED:
            raise StateError(f"The state is damaged: {self.place} has no {name!r}.")
        return type(self)(default if value is None else value, f"{self.place}.{name}")

    def members(self) -> list[tuple[str, Self]]:
        items = self._of(Mapping, "an object").items()
        return [(str(name), type(self)(value, f"{self.place}.*")) for name, value in items]

    def sequence(self) -> Sequence[Any]:
        items: Sequence[Any] = self._of((list, tuple), "a list")
        return items

    def elements(self) -> list[Self]:
        return [type(self)(item, f"{self.place}[{i}]") for i, item in enumerate(self.sequence())]

    def text(self) -> str:
        return str(self._of(str, "a string"))

    def optional_text(self) -> str | None:
        return None if self.value is None else self.text()

    def flag(self) -> bool:
        return bool(self._of(bool, "true or false"))

    def count(self) -> int:
        """JSON has one kind of number, so 3.0 will do."""
        value = self._of((int, float), "a count")
        if isinstance(value, bool) or not 0 <= value < 2**64 or value != int(value):
            raise self._fault("a count")
        return int(value)

    def seconds(self) -> float:
        value = self._of((int, float), "a time in seconds")
        if isinstance(value, bool) or not 0 <= value < _YEAR_9999:
            raise self._fault("a time in seconds")
        return float(value)

    def counts(self) -> dict[str, dict[str, int]]:
        """Two levels of names, then a count."""
        return {
            outer: {inner: count.count() for inner, count in counts.members()}
            for outer, counts in self.members()
        }

    def _of(self, kinds: type | tuple[type, ...], expected: str) -> Any:
        if not isinstance(self.value, kinds):
            raise self._fault(expected)
        return self.value

    def _fault(self, expected: str) -> StateError:
        return StateError(f"The state is damaged: {self.place} is not {expected}.")


def execution(record: Field) -> dict[str, Any] | None:
    if record.value is None:
        return None
    return {
        "calls": record.get("calls", {}).counts(),
        "cited": [cited.text() for cited in record.get("cited", ()).elements()],
        "bad_citations": [
            {"id": bad["id"].text(), "reason": bad["reason"].text()}
            | {name: field.text() for name, field in bad.members() if field.value is not None}
            for bad in record.get("bad_citations", ()).elements()
        ],
        "no_tool_called": record.get("no_tool_called", False).flag(),
        "had_tools": record.get("had_tools", True).flag(),
    }


def _fields(message: object) -> Mapping[str, Any]:
    fields = message if isinstance(message, Mapping) else getattr(message, "__dict__", {})
    # LangChain's own serialised form.
    is_wrapped = "lc" in fields and isinstance(fields.get("kwargs"), Mapping)
    return fields["kwargs"] if is_wrapped else fields


def _role(fields: Mapping[str, Any]) -> object:
    return fields.get("role", fields.get("type"))


def has_tool_results(messages: object) -> bool:
    return isinstance(messages, list) and any(_role(_fields(m)) == "tool" for m in messages)


def last_answer(messages: object) -> str:
    """The text of the last message, if the model wrote it."""
    fields = _fields(messages[-1] if isinstance(messages, list) and messages else None)
    if _role(fields) not in ("ai", "assistant", "AIMessageChunk"):
        return ""
    content = fields.get("content")
    texts = (
        block.get("text") if isinstance(block, Mapping) and block.get("type") == "text" else block
        for block in (content if isinstance(content, list) else [content])
    )
    return "".join(text for text in texts if isinstance(text, str))
