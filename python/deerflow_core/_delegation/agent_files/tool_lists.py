"""An agent file's `tools` and `disallowedTools`, for a parent whose tools have other names.

A name decides which tools the agent is offered. A rule such as `Bash(git diff:*)` offers the tool,
and permissions then judge each of its calls.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from langchain_core.tools import BaseTool

from deerflow_core._core.commands import argument_schemas
from deerflow_core._delegation.specs import Tool
from deerflow_core._errors import ConfigError
from deerflow_core._guards.permissions.middleware import PermissionsMiddleware
from deerflow_core._host import claude_tools
from deerflow_core._host.tools import tool_name

_EVERYTHING = ("*", "all", "all tools")
_DECORATION = " \t\"'`[]“”‘’"
_SEPARATORS = ",;\n，、"


class Entry(NamedTuple):
    """`Bash(ls)` has the name `Bash` and the specifier `ls`."""

    name: str
    specifier: str | None = None

    def __str__(self) -> str:
        return self.name if self.specifier is None else f"{self.name}({self.specifier})"


def entries_in(text: str) -> tuple[Entry, ...]:
    """The entries of a list, however it is punctuated."""
    found: list[Entry] = []
    for item in _split(text, _SEPARATORS):
        item = item.removeprefix("- ").strip(_DECORATION)
        words = list(_split(item, " \t"))
        # Spaces separate names, but "all but Bash" is no list, and must not grant Bash.
        for word in words if all(map(_looks_like_a_tool, words)) else [item]:
            found += _entries(word)
    return tuple(dict.fromkeys(found))


def _split(text: str, separators: str) -> Iterator[str]:
    """Splits outside parentheses, and leaves out comments and blank parts."""
    depth, start, in_comment = 0, 0, False
    for at, char in enumerate(f"{text}\n"):
        if in_comment:
            start, in_comment = at + 1, char != "\n"
            continue
        depth = max(depth + (char == "(") - (char == ")"), 0)
        in_comment = not depth and char == "#" and not text[at - 1 : at].strip()
        if in_comment or at == len(text) or (not depth and char in separators):
            if part := text[start:at].strip():
                yield part
            start = at + 1


def _looks_like_a_tool(word: str) -> bool:
    name = word.partition("(")[0]
    return "_" in name or claude_tools.spelling(name) is not None


def _entries(word: str) -> list[Entry]:
    name, parenthesis, rest = word.partition("(")
    if word.count("(") > word.count(")") or (parenthesis and not rest.endswith(")")):
        raise ConfigError(f"{word!r:.200} is neither a name nor a rule such as Bash(git diff:*)")
    name, specifier = name.strip(), rest[:-1].strip()
    name = "*" if name.lower() in _EVERYTHING else claude_tools.spelling(name) or name
    if not parenthesis or specifier == "*":
        return [Entry(name)] if name else []
    # As in `Agent(writer, critic)` and `Bash(git add:*, git commit:*)`.
    between = {"Agent": r", *", "Bash": r"(?<=\*), *"}.get(name)
    parts = re.split(between, specifier) if between else [specifier]
    return [Entry(name, part) for part in parts]


@dataclass(frozen=True)
class ToolLists:
    """`allowed` is `None` if the file has no `tools`."""

    allowed: Sequence[Entry] | None
    denied: Sequence[Entry]

    def __call__(self, tools: Sequence[Tool]) -> list[Tool]:
        """Those of the parent's tools that the agent is offered."""
        names = list(map(tool_name, tools))
        # An MCP tool's name need not say its server. If none does, any may be a denied server's.
        denies_some_server = any(
            not any(fnmatchcase(name, one) for name in names for one in spellings)
            for entry in self.denied
            if (spellings := claude_tools.server_patterns(entry.name))
        )
        return [
            tool
            for tool in tools
            if self._allows(tool)
            and not self.denies(tool)
            and not (denies_some_server and claude_tools.is_from_mcp(tool))
        ]

    def offers(self, name: str) -> bool:
        """Whether the agent may have the tool that Claude Code calls this."""
        is_allowed = self.allowed is None or any(fnmatchcase(name, e.name) for e in self.allowed)
        return is_allowed and not any(fnmatchcase(name, one) for one in _bare(self.denied))

    def allowing_guard(self) -> PermissionsMiddleware | None:
        """Holds the agent to the rules in `tools`, if there are any."""
        bare = _bare(self.allowed or ())
        rules = [str(e) for e in self.allowed or () if e.specifier is not None]
        if not rules:
            return None
        # The tools that are listed without a rule stay free, under each name that they may have.
        names = [one for name in bare for one in claude_tools.granted_by(name)]
        return PermissionsMiddleware(allow=[*rules, *filter(_is_rule, names)], default="deny")

    def denying_guard(self) -> PermissionsMiddleware | None:
        """Holds the agent to the rules in `disallowedTools`, if there are any."""
        PermissionsMiddleware(deny=[str(entry) for entry in self.denied])  # It refuses a typo.
        bare = _bare(self.denied)
        rules = [str(entry) for entry in self.denied if entry.specifier is not None]
        # Permissions also know the shells and file tools that the user has declared to them.
        rules += [name for name in ("Bash", "WebFetch") if name in bare]
        rules += ["Edit"] if "Edit" in bare and "Write" in bare else []
        return PermissionsMiddleware(deny=rules) if rules else None

    def _allows(self, tool: Tool) -> bool:
        if self.allowed is None:
            return True
        name, is_local = tool_name(tool), isinstance(tool, BaseTool)
        # No permissions see a call that the provider runs, so a rule cannot grant such a tool.
        listed = [e.name for e in self.allowed if is_local or e.specifier is None]
        if any(fnmatchcase(name, one) for one in listed):
            return True
        if name in claude_tools.EDITORS:
            return "Read" in listed and "Edit" in listed
        if isinstance(tool, BaseTool) and name == "execute" and not _takes_a_command(tool):
            return False  # It may be a database's.
        is_from_mcp = claude_tools.is_from_mcp(tool)
        return any(
            fnmatchcase(name, pattern)
            for one in listed
            for pattern in claude_tools.granted_by(one, is_from_mcp=is_from_mcp)
        )

    def denies(self, tool: Tool) -> bool:
        """Whether `disallowedTools` takes this tool away."""
        name, is_local = tool_name(tool), isinstance(tool, BaseTool)
        listed = [e.name for e in self.denied if not is_local or e.specifier is None]
        patterns = [pattern for one in listed for pattern in claude_tools.removed_by(one)]
        # An MCP server's `write_file` writes too.
        names = {name, name.split("__", 2)[-1]} if name.startswith("mcp__") else {name}
        return any(fnmatchcase(one, pattern) for one in names for pattern in patterns)


def _bare(entries: Iterable[Entry]) -> list[str]:
    return [entry.name for entry in entries if entry.specifier is None]


def _takes_a_command(tool: BaseTool) -> bool:
    return not argument_schemas(tool).keys().isdisjoint({"command", "cmd", "commands"})


def _is_rule(name: str) -> bool:
    """Another product's name for a tool, such as `Microsoft Docs`, may not be valid in a rule."""
    return re.fullmatch(r"[\w*][\w.*/-]*", name) is not None
