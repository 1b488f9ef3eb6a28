"""Finds the shell commands in a tool call."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.tools import BaseTool, Tool

from deerflow_core import _native
from deerflow_core._errors import ConfigError
from deerflow_core._support.shell_names import COMMON_SHELL_TOOLS, SHELL_TOOLS

# This argument holds several commands. Any other holds one, as text or as a list of words.
COMMAND_LIST = "commands"
_ARGUMENTS = ("command", "cmd", COMMAND_LIST)


class ShellTools:
    """Which tools run commands, and which of their arguments hold them."""

    def __init__(self, names: Iterable[str], argument: str | Mapping[str, str] | None) -> None:
        self._arguments = _arguments(argument, names)
        self.names = frozenset({*names, *self._arguments})
        # A name from one of our lists may belong to a tool that is no shell, unless `argument`
        # lists it.
        ours = COMMON_SHELL_TOOLS if self.names.issuperset(COMMON_SHELL_TOOLS) else SHELL_TOOLS
        listed = argument if isinstance(argument, Mapping) else ()
        self._maybe_shells = frozenset(ours).difference(listed)
        self._seen: set[str] = set()

    def command_keys(
        self, name: str, tool: BaseTool | None, given: dict[str, Any]
    ) -> Sequence[str]:
        named = self._arguments.get(name)
        may_be_sql = name == "execute" and name in self._maybe_shells
        if isinstance(tool, Tool) and tool.args_schema is None and not may_be_sql:
            # It takes one string, under any key.
            return list(given)
        candidates: Sequence[str] = _ARGUMENTS if named is None else (named,)
        if named is not None and name in self._maybe_shells and not _takes(tool, named):
            # The argument was named for another tool, which must not leave this one open.
            candidates = (named, *_ARGUMENTS)
        if present := [key for key in candidates if given.get(key) is not None]:
            return present
        if given.get("restart") is True or tool is None:
            return ()
        declared = [key for key in candidates if key in argument_schemas(tool)]
        if not declared and name not in self._maybe_shells:
            raise ConfigError(
                f"ShellGuardMiddleware guards the tool {name!r}, which has no argument "
                f"{' or '.join(map(repr, candidates))}. Name its command with `argument=`."
            )
        return declared[:1]

    def likely_keys(self, name: str, given: Mapping[str, Any]) -> list[str]:
        """The keys of a call that hold commands, as far as can be told without its tool."""
        keys = [key for key in (self._arguments.get(name), *_ARGUMENTS) if key and key in given]
        # A tool that takes one string has it under any key.
        is_single = len(given) == 1 and name in self.names and name != "execute"
        return keys or (list(given) if is_single else [])

    def warn_of_unguarded(self, tools: Sequence[Any]) -> None:
        for tool in tools:
            if not isinstance(tool, BaseTool) or tool.name in self._seen:
                continue
            self._seen.add(tool.name)
            if tool.name in self.names:
                continue
            fields = [
                argument_schemas(tool).get(key) for key in ("command", "cmd") if _takes(tool, key)
            ]
            if any(map(_is_free_text, fields)):
                warnings.warn(
                    f"The tool {tool.name!r} takes a command, and is not guarded. If it runs a "
                    "shell, add it to ShellGuardMiddleware(tool_names=...).",
                    stacklevel=1,
                )


def commands_in(arguments: Mapping[str, Any], keys: Sequence[str]) -> list[Any]:
    """What the arguments hold for each command, whether or not it is text."""
    found: list[Any] = []
    for key in keys:
        given: Any = arguments.get(key)
        is_several = key == COMMAND_LIST and isinstance(given, list | tuple) and given
        found += given if is_several else [given]
    return found


def joined(command: object) -> str:
    """A list of words as one command. Anything else that is not text is judged as blank."""
    return _native.join_argv(list(map(str, command)) if isinstance(command, list | tuple) else [])


def _arguments(given: Any, tool_names: Iterable[str]) -> dict[str, str]:
    """The command's argument, for each tool whose argument was named."""
    if given is None:
        return {}
    by_tool = dict(given) if isinstance(given, Mapping) else dict.fromkeys(tool_names, given)
    if not all(isinstance(name, str) and name for pair in by_tool.items() for name in pair):
        raise ConfigError(f"argument must be a name, or a mapping of tools to names, not {given!r}")
    return by_tool


def argument_schemas(tool: BaseTool) -> Mapping[str, Any]:
    """The JSON schema of each argument that the model can give."""
    if isinstance(tool.args_schema, dict):
        # `tool.args` raises if there are no properties, as with many MCP tools.
        return tool.args_schema.get("properties") or {}
    return tool.args


def _takes(tool: BaseTool | None, argument: str) -> bool:
    if tool is None:
        return False
    # Building a tool's JSON schema is slow, and few tools have the fields that we look for.
    return argument in (getattr(tool.args_schema, "model_fields", None) or argument_schemas(tool))


def _is_free_text(schema: object) -> bool:
    """False for an editor's `command`, which is one of a few fixed words."""
    if not isinstance(schema, Mapping):
        return schema is True
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return any(map(_is_free_text, choices))
    return schema.get("type") != "null" and not schema.keys() & {"enum", "const", "$ref"}
