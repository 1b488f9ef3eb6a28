"""Reads YAML config files as people save them.

Scalars stay text until a getter asks for a type. So `"900"` and `900` are one number, and an
agent called `no` or a model called `1.10` keeps its name.
"""

import difflib
import math
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeVar

import yaml

from deerflow_core._errors import ConfigError
from deerflow_core._support.encoding import detect_encoding

MAX_BYTES = 1 << 20
MAX_DEPTH = 64
MAX_VALUES = 200_000  # with every alias expanded

_T = TypeVar("_T")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "map", "seq")}
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?")
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)")
_NO_BREAK = "replace the no-break space with a plain one"
# Common mistakes from pasting: a pattern for the lines up to a syntax error, and the advice.
_MISTAKES = (
    (r"(?m)^ *\t.*\Z", "indent with spaces, not tabs"),
    (r"(?m)^```.*\Z", "remove the Markdown code fence"),
    (r"(?m):\xa0|^ *\xa0", _NO_BREAK),
)


class _Plain(str):
    """A scalar written without quotes."""


@dataclass(frozen=True)
class _Fault:
    """A value that cannot be used. It raises when read, so ignored sections may hold one."""

    cause: str


def suggest(word: object, known: Iterable[str]) -> str:
    """A sentence with the nearest known name, or else with all of them."""
    names = list(known)
    if close := difflib.get_close_matches(str(word)[:100].lower(), names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def read_text(path: Path) -> str:
    """The text of a file of at most `MAX_BYTES`, with `\\n` line ends."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ConfigError(f"{path}: is not a regular file")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path}: is larger than the limit of {MAX_BYTES:,} bytes")
    encoding = detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        name = encoding.upper().replace("_", "-")
        raise ConfigError(
            f"{path}: line {line} is not {name} text. Save the file as UTF-8."
        ) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def load(path: str | os.PathLike[str]) -> "Section":
    """The top level of a YAML file."""
    file = Path(path).expanduser()
    return parse(read_text(file), file)


def parse(text: str, file: Path, *, reads_variables: bool = True) -> "Section":
    """The top level of YAML text that came from `file`. `Section` describes the variables."""
    try:
        documents = _Builder(yaml.parse(text, Loader=_LOADER), file).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        near = "\n".join(text.split("\n")[max(0, line - 2) : line + 1])
        cause = next((hint for sign, hint in _MISTAKES if re.search(sign, near)), error.problem)
        raise ConfigError(f"{file}: line {line + 1} is not valid YAML: {cause}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{file}: is not valid YAML: it holds a control character") from None
    if len(documents) > 1:
        raise ConfigError(f"{file}: holds {len(documents)} YAML documents; expected one")
    root = documents[0] if documents else {}
    if not isinstance(root, dict):
        raise ConfigError(f"{file}: expected `key: value` lines at the top level")
    return Section(root, file, "", reads_variables)


class _Builder:
    """Turns parser events into dicts, lists and text, within the limits."""

    def __init__(self, events: Iterator[Any], file: Path) -> None:
        self._events = events
        self._file = file
        # For each anchor: its value, how many values that holds, and how deeply they nest.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._count = 0
        self._deepest = 0

    def documents(self) -> list[Any]:
        starts = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        return [value for event in starts if (value := self._value(event, 0)) is not None]

    def _error(self, event: Any, cause: str) -> ConfigError:
        return ConfigError(f"{self._file}: line {event.start_mark.line + 1}: {cause}")

    def _grow(self, event: Any, count: int, depth: int) -> None:
        self._count += count
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, f"nested deeper than {MAX_DEPTH} levels")
        if self._count > MAX_VALUES:
            raise self._error(event, f"more than {MAX_VALUES:,} values, with aliases expanded")

    def _value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"the alias *{event.anchor} has no finished anchor")
            value, count, height = self._anchors[event.anchor]
            self._grow(event, count, depth + height)
            return value
        count, deepest, self._deepest = self._count, self._deepest, depth
        self._grow(event, 1, depth)
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(depth + 1)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._members()]
        elif event.style or event.tag == "tag:yaml.org,2002:str":
            value = event.value
        else:
            value = None if event.value in _NULLS else _Plain(event.value)
        if event.tag and event.tag not in _TAGS:
            value = _Fault(f"the YAML tag {event.tag} is not supported")
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - count, self._deepest - depth)
        self._deepest = max(self._deepest, deepest)
        return value

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Any]:
        values: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for event in self._members():
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            line = event.start_mark.line + 1
            if not isinstance(key, str):
                raise self._error(event, "a key must be text")
            if key.startswith("\xa0"):  # YAML would silently put this key outside its section.
                raise self._error(event, _NO_BREAK)
            if key == "<<" and isinstance(key, _Plain):
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._error(event, "`<<` takes a section or a list of sections")
                    for name, inherited in source.items():
                        merged.setdefault(name, inherited)
            elif key in lines:
                values[key] = _Fault(f"is given twice, on lines {lines[key]} and {line}")
            else:
                values[str(key)], lines[key] = value, line
        return merged | values


class Section:
    """One mapping of a config file. A key that is absent or empty gives the getter's default.

    A value that is just `$NAME` is read from the environment. After reading a section's keys,
    call `finish` to refuse any others.
    """

    def __init__(
        self, values: dict[str, Any], file: Path, where: str = "", reads_variables: bool = True
    ) -> None:
        self.file = file
        self._reads_variables = reads_variables
        self._values = values
        self._where = where
        self._asked: dict[str, None] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def contents(self) -> str:
        """All that the section says, with environment variables filled in, for comparing."""
        return os.path.expandvars(repr(self._values))

    def locate(self, key: str = "") -> str:
        """The file and the dotted key, as errors begin."""
        return ": ".join(filter(None, (str(self.file), self._dotted(key))))

    def error(self, key: str, cause: str) -> ConfigError:
        """An error, to raise, about `key` (or about this section, if `key` is empty)."""
        return ConfigError(f"{self.locate(key)}: {cause}")

    def ignore(self, *keys: str) -> None:
        """Lets `finish` accept these keys."""
        self._asked.update(dict.fromkeys(keys))

    def finish(self) -> None:
        """Refuses any key that no getter asked for."""
        for key in self._values:
            if key not in self._asked:
                raise self.error(key, f"unknown key. {suggest(key, self._asked)}")

    def is_section(self, key: str) -> bool:
        """Whether `key` holds a mapping, for settings that take either a switch or options."""
        return isinstance(self._get(key), dict)

    def text(self, key: str, default: _T, *, choices: Iterable[str] = ()) -> str | _T:
        value = self._scalar(key, "text")
        if value is None or not value.strip():
            return default
        if (allowed := list(choices)) and value not in allowed:
            raise self.error(key, f"{self._shown(key)} is not allowed. {suggest(value, allowed)}")
        return value

    def required_text(self, key: str) -> str:
        if (value := self.text(key, None)) is not None:
            return value
        close = difflib.get_close_matches(key, self._values.keys() - self._asked, 1, 0.8)
        raise self.error(key, "is required" + (f". Is {close[0]!r} a typo?" if close else ""))

    def path(self, key: str, default: _T) -> Path | _T:
        """A path; a relative one starts at the file's folder."""
        value = self.text(key, None)
        return default if value is None else self.file.absolute().parent / os.path.expanduser(value)

    def boolean(self, key: str, default: _T) -> bool | _T:
        value = (self._scalar(key, "true or false") or "").strip().lower()
        if not value:
            return default
        if value not in _BOOLEANS and value not in ("0", "1"):
            raise self._expected(key, "true or false")
        return _BOOLEANS.get(value, value == "1")

    def integer(
        self, key: str, default: _T, *, minimum: float = -math.inf, maximum: float = math.inf
    ) -> int | _T:
        value = self._decimal(key, "a whole number", minimum, maximum)
        if value is not None and value != int(value):
            raise self._expected(key, "a whole number")
        return default if value is None else int(value)

    def number(
        self, key: str, default: _T, *, minimum: float = -math.inf, maximum: float = math.inf
    ) -> float | _T:
        value = self._decimal(key, "a number", minimum, maximum)
        if value is None:
            return default
        return int(value) if value == int(value) else float(value)

    def texts(self, key: str, default: _T) -> list[str] | _T:
        """A list of names. One name, or several with commas between, may stand for a list."""
        value = self._get(key)
        if value is None:
            return default
        if isinstance(value, str):
            return [name for part in value.split(",") if (name := part.strip())]
        items = self._items(key)
        return [items.required_text(index) for index in items]

    def section(self, key: str) -> "Section":
        """A sub-section, which is empty if the key is absent."""
        value = self._get(key)
        if value is not None and value != [] and not isinstance(value, dict):
            raise self._expected(key, "a section of `key: value` lines")
        return Section(value or {}, self.file, self._dotted(key), self._reads_variables)

    def sections(self, key: str) -> list["Section"]:
        """A list of sub-sections."""
        items = self._items(key)
        return [items.section(index) for index in items]

    def value(self, key: str) -> Any:
        """Plain data, for options that are passed on. Quoted scalars stay text."""
        value = self._get(key)
        if isinstance(value, dict):
            section = self.section(key)
            return {name: section.value(name) for name in section}
        if isinstance(value, list):
            items = self._items(key)
            return [items.value(index) for index in items]
        if isinstance(value, _Plain) and len(value) <= 40 and _NUMBER.fullmatch(value):
            return self.number(key, None)
        return _BOOLEANS.get(value.lower(), str(value)) if isinstance(value, _Plain) else value

    def _dotted(self, key: str) -> str:
        joint = "." if self._where and key and not key.startswith("[") else ""
        return self._where + joint + key

    def _get(self, key: str) -> Any:
        self._asked[key] = None
        value = self._values.get(key)
        if isinstance(value, _Fault):
            raise self.error(key, value.cause)
        if (
            self._reads_variables
            and isinstance(value, str)
            and (variable := _VARIABLE.fullmatch(value))
        ):
            if variable[1] not in os.environ:
                raise self.error(key, f"the environment variable {variable[1]} is not set")
            return os.environ[variable[1]]
        return value

    def _items(self, key: str) -> "Section":
        value = self._get(key)
        if value is not None and not isinstance(value, list):
            raise self._expected(key, "a list")
        items = {f"[{index}]": item for index, item in enumerate(value or ())}
        return Section(items, self.file, self._dotted(key), self._reads_variables)

    def _scalar(self, key: str, kind: str) -> str | None:
        value = self._get(key)
        if isinstance(value, dict | list):
            raise self._expected(key, kind)
        return None if value is None else str(value)

    def _decimal(self, key: str, kind: str, minimum: float, maximum: float) -> Decimal | None:
        text = (self._scalar(key, kind) or "").strip()
        if not text:
            return None
        if len(text) > 40 or not _NUMBER.fullmatch(text):
            raise self._expected(key, kind)
        value = Decimal(text)
        if float(value) < minimum:
            raise self._expected(key, f"at least {minimum}")
        if float(value) > maximum:
            raise self._expected(key, f"at most {maximum}")
        return value

    def _shown(self, key: str) -> str:
        # Show the value as it is written, so that an environment variable's value stays hidden.
        value = self._values[key]
        if isinstance(value, str):
            return repr(value[:40])
        return "a list" if isinstance(value, list) else "a section"

    def _expected(self, key: str, kind: str) -> ConfigError:
        return self.error(key, f"expected {kind}, got {self._shown(key)}")
