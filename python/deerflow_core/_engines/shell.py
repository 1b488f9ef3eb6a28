"""The shell classifier's options. The judging is done in Rust."""

import copyreg
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self

from deerflow_core import _native
from deerflow_core._errors import ConfigError
from deerflow_core._native import Classification, Finding

__all__ = ["Classification", "Finding", "ShellClassifier", "ShellRule"]

_OPTIONS = "_ShellClassifier__options"


@dataclass(frozen=True, kw_only=True)
class ShellRule:
    """A rule on a command and its arguments, which holds wherever that command would run.

    In every pattern, `*` and `?` are wildcards and `|` separates alternatives.

    Attributes:
        id: Its name in findings and in `overrides`.
        command: A program, then any words that must follow it in this order: `"kubectl delete"`.
        args: Patterns that must each match some argument. `-f` also matches `-rf`.
        unless: Patterns that excuse the command if one matches an argument.
        verdict: What a match earns. The strictest verdict of all rules wins.
        reason: What is wrong with such a command.
        hint: A safer alternative.
        destructive: Whether such a command discards data or infrastructure for good.
    """

    id: str
    command: str
    args: Sequence[str] = ()
    unless: Sequence[str] = ()
    verdict: Literal["pass", "warn", "block"] = "block"
    reason: str = "A rule of this project covers this command."
    hint: str = "Find another way, or ask the user to run it."
    destructive: bool = False

    def __post_init__(self) -> None:
        for name in ("id", "command", "verdict", "reason", "hint"):
            _string(getattr(self, name), f"{name} of shell rule {self.id!r}")
        for name in ("args", "unless"):
            patterns = _strings(getattr(self, name), f"{name} of shell rule {self.id!r}")
            object.__setattr__(self, name, patterns)
        if not isinstance(self.destructive, bool):
            kind = type(self.destructive).__name__
            raise TypeError(f"destructive of shell rule {self.id!r} must be a bool, not {kind}")


class ShellClassifier(_native.ShellClassifier):
    """Judges shell commands by what would run: `"pass"`, `"warn"` or `"block"`.

    It guards against mistakes and is no sandbox. One instance can serve many threads.

    Args:
        overrides: A new verdict, or `"off"`, for each rule id given.
        rules: More rules, as `ShellRule` objects or as mappings of their fields.
        rule_files: TOML files of more rules, in the form of the built-in rules for tools. They are
            read once, here.
        critical_paths: More directories to protect as `/etc` and `~` are.
        allow_only: If given, any other command is blocked. An entry is a program, with any
            first arguments that it must have: `"ls"`, `"git status"`.
        max_length: The longest command, in characters.
        workspace: The directory in which commands start. Deleting all of it is destructive, and so
            is deleting anything outside it but temporary folders.
    """

    def __init__(
        self,
        *,
        overrides: Mapping[str, Literal["pass", "warn", "block", "off"]] | None = None,
        rules: Iterable[ShellRule | Mapping[str, Any]] = (),
        rule_files: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
        critical_paths: Iterable[str | os.PathLike[str]] = (),
        allow_only: Iterable[str] | None = None,
        max_length: int = 1_000_000,
        workspace: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(max_length, int) or isinstance(max_length, bool):
            raise TypeError(f"max_length must be an int, not {type(max_length).__name__}")
        if max_length < 1:
            raise ConfigError(f"max_length must be at least 1, not {max_length}")
        self.__options = (
            _overrides({} if overrides is None else overrides),
            [_rule(rule) for rule in _items(rules, "rules")],
            _strings(critical_paths, "critical_paths"),
            None if allow_only is None else _strings(allow_only, "allow_only"),
            min(max_length, sys.maxsize),
            None if workspace is None else workspace_path(workspace),
            _read_rule_files(rule_files),
        )
        self._configure(*self.__options)

    def classify_many(self, commands: Iterable[str]) -> list[Classification]:
        """Judges each command, a large batch on all cores. A subclass's `classify` is honoured."""
        batch = commands if isinstance(commands, list) else _items(commands, "commands")
        if type(self).classify is _native.ShellClassifier.classify:
            return self._classify_many(batch)
        return [self.classify(command) for command in batch]

    def _in_workspace(self, workspace: str) -> Self:
        """This classifier, or a copy with that workspace if it has none of its own."""
        options = self.__dict__.get(_OPTIONS, ())
        if not options or any(options[5:6]):
            return self
        other = type(self).__new__(type(self))
        other.__setstate__(self.__dict__ | {_OPTIONS: (*options[:5], workspace, *options[6:])})
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__dict__  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if _OPTIONS in state:
            self._configure(*self.__options)


def workspace_path(given: object) -> str:
    """An absolute path stays as it is, since it may name a folder in a sandbox."""
    path = _string(os.fspath(given) if isinstance(given, os.PathLike) else given, "workspace")
    if not path.strip():
        raise ConfigError('workspace is blank. For the current directory, give ".".')
    return path if path.startswith("/") else Path(path).expanduser().absolute().as_posix()


def _read_rule_files(given: object) -> list[tuple[str, str]]:
    """The name and the text of each file. A file that is given twice is read once."""
    names = _strings([given] if isinstance(given, str | os.PathLike) else given, "rule_files")
    if not names:
        return []
    from deerflow_core._support.yaml_file import read_text  # It imports PyYAML, which is slow.

    paths = dict.fromkeys(Path(name).expanduser() for name in names)
    return [(str(path).encode(errors="replace").decode(), read_text(path)) for path in paths]


def _items(given: Any, what: str) -> list[Any]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"{what} must be a list, not {type(given).__name__}")
    return list(given)


def _string(given: object, what: str) -> str:
    if not isinstance(given, str):
        raise TypeError(f"{what} must be a str, not {type(given).__name__}")
    return given


def _strings(given: object, what: str) -> tuple[str, ...]:
    return tuple(
        _string(os.fspath(item) if isinstance(item, os.PathLike) else item, f"each of {what}")
        for item in _items(given, what)
    )


def _overrides(given: object) -> list[tuple[str, str]]:
    if not isinstance(given, Mapping):
        raise TypeError(f"overrides must be a mapping, not {type(given).__name__}")
    # YAML reads a bare `off` as False.
    return [
        (str(rule), "off" if verdict is False else str(verdict)) for rule, verdict in given.items()
    ]


def _rule(given: object) -> ShellRule:
    if isinstance(given, ShellRule):
        return given
    if not isinstance(given, Mapping):
        raise TypeError(f"a rule must be a ShellRule or a mapping, not {type(given).__name__}")
    name = f"shell rule {given['id']!r}" if "id" in given else "a shell rule"
    known = [field.name for field in fields(ShellRule)]
    if unknown := [repr(key) for key in given if key not in known]:
        raise ConfigError(
            f"{name} has the unknown key {', '.join(unknown)}; the keys are {', '.join(known)}"
        )
    if missing := [repr(key) for key in ("id", "command") if key not in given]:
        raise ConfigError(f"{name} needs {' and '.join(missing)}")
    return ShellRule(**given)
