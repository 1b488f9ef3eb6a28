"""Reads the keys of a config section as keyword arguments."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from deerflow_core._errors import ConfigError
from deerflow_core._support.yaml_file import Section

T = TypeVar("T")
Reader = Callable[[Section, str], Any]
Readers = Mapping[str, Reader]

# What a reader returns for an empty value, since `None` is a setting of its own.
EMPTY: Any = object()


def read(section: Section, readers: Readers) -> dict[str, Any]:
    """The values of those keys that the section sets."""
    section.ignore(*readers)
    values = {key: reader(section, key) for key, reader in readers.items() if key in section}
    return {key: value for key, value in values.items() if value is not EMPTY}


def build(section: Section, create: Callable[..., T], options: dict[str, Any]) -> T:
    """`create(**options)`, whose error gains the file and, if one alone is at fault, the key."""
    try:
        return create(**options)
    except ConfigError as error:
        for key in (key for key in options if key in section):
            with suppress(ConfigError):
                create(**{name: value for name, value in options.items() if name != key})
                break
        else:
            key = ""
        raise section.error(key, str(error)) from None


def boolean(section: Section, key: str) -> Any:
    return section.boolean(key, EMPTY)


def text(section: Section, key: str) -> Any:
    return section.text(key, EMPTY)


def texts(section: Section, key: str) -> Any:
    return section.texts(key, EMPTY)


def count(section: Section, key: str) -> Any:
    return section.integer(key, EMPTY, minimum=0)


def number(section: Section, key: str) -> Any:
    return section.number(key, EMPTY, minimum=0)


def path(section: Section, key: str) -> Any:
    return section.path(key, EMPTY)


def paths(section: Section, key: str) -> list[Path]:
    folder = section.file.absolute().parent
    return [folder / os.path.expanduser(name) for name in section.texts(key, ())]


def secret(section: Section, key: str) -> Any:
    if section.value(key) is None:
        return EMPTY
    # A variable that is set but empty must not leave a ledger unsigned.
    if (value := section.text(key, None)) is None:
        raise section.error(key, "is empty")
    return value.encode(errors="surrogateescape")


def limit(section: Section, key: str) -> Any:
    return None if _is_lifted(section, key) else section.integer(key, EMPTY, minimum=1)


def seconds(section: Section, key: str) -> Any:
    return None if _is_lifted(section, key) else section.number(key, EMPTY, minimum=0.001)


def choice(*choices: str) -> Reader:
    return lambda section, key: section.text(key, EMPTY, choices=choices)


def by_name(reader: Reader, *, otherwise: Reader | None = None) -> Reader:
    """Reads a mapping whose keys are the user's own; `otherwise` reads any other value."""

    def read_mapping(parent: Section, key: str) -> Any:
        if otherwise and not parent.is_section(key):
            return otherwise(parent, key)
        section = parent.section(key)
        return read(section, dict.fromkeys(section, reader)) or EMPTY

    return read_mapping


def _is_lifted(section: Section, key: str) -> bool:
    return str(section.value(key)).lower() in ("none", "false", "off")
