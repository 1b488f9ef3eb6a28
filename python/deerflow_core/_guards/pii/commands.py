"""Restores values into shell commands, where each must be quoted for its place."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from deerflow_core import _native
from deerflow_core._core.commands import COMMAND_LIST, ShellTools
from deerflow_core._engines.pii import Redactor
from deerflow_core._support.shell_names import SHELL_TOOLS

_DEFAULT_TOOLS = ShellTools(SHELL_TOOLS, None)
# A tool that no shell guard lists is taken for a shell by the words of its name.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SHELL_WORD = re.compile(r"shell|(ba|s|z)?sh|terminal|exec|execute|run|commands?|cmd")
_OTHER_LANGUAGE = re.compile(
    r".*sql.*|query|db|database|redis|mongo.*|cypher|graphql|code|editor"
    r"|i?python|py|js|node|javascript|power|powershell|pwsh"
)


@lru_cache(maxsize=1024)
def _is_named_like_a_shell(tool_name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(tool_name)]
    is_shell = any(map(_SHELL_WORD.fullmatch, words))
    return is_shell and not any(map(_OTHER_LANGUAGE.fullmatch, words))


class Commands:
    """Restores the arguments of one call.

    Args:
        shells: What the run's shell guards know of its tools.
        kept: The types that stay hidden.
        known: How many of the vault's values may be put back.
        redactor: Is given if the arguments go into the history.

    Attributes:
        refusal: Why a command has kept its placeholders, if one has.
    """

    def __init__(
        self,
        conversation: _native.Conversation,
        shells: Sequence[ShellTools],
        *,
        kept: Sequence[str],
        known: int,
        redactor: Redactor | None = None,
    ) -> None:
        self._conversation = conversation
        self._shells = shells
        self._kept = kept
        self._known = known
        self._redactor = redactor
        self.refusal: str | None = None

    def restore(self, tool_name: str, arguments: Any) -> Any:
        """`arguments` with their values back."""
        keys = self.keys(tool_name, arguments)
        if not keys:
            return self._plain(arguments)
        rest = self._plain(arguments | dict.fromkeys(keys))
        return rest | {key: self._argument(key, arguments[key]) for key in keys}

    def keys(self, tool_name: str, arguments: Any) -> set[str]:
        """The keys of the arguments that hold commands."""
        if not isinstance(arguments, dict):
            return set()
        shells = [one for one in (*self._shells, _DEFAULT_TOOLS) if tool_name in one.names]
        if not shells and _is_named_like_a_shell(tool_name):
            shells = [_DEFAULT_TOOLS]
        return {key for one in shells for key in one.likely_keys(tool_name, arguments)}

    def _argument(self, key: str, given: Any) -> Any:
        if isinstance(given, str):
            return self._words([given], is_argv=False)[0]
        if key == COMMAND_LIST and isinstance(given, list | tuple):
            return [self._argument("", command) for command in given]
        if isinstance(given, list | tuple) and all(isinstance(word, str) for word in given):
            return self._words(list(given), is_argv=True)
        return self._plain(given)

    def _plain(self, value: Any) -> Any:
        """Restores what is no command."""
        if self._redactor is None:
            return self._conversation.restore_for_tool(value, withheld=self._kept)[0]
        return self._conversation.restore_for_history(
            self._redactor, value, kept=self._kept, known=self._known
        )

    def _words(self, words: list[str], *, is_argv: bool) -> list[str]:
        words, refusal = self._conversation.restore_command(
            words, is_argv=is_argv, kept=self._kept, known=self._known, redactor=self._redactor
        )
        self.refusal = self.refusal or refusal
        return words
