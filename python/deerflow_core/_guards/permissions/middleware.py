"""One policy for file tools, the shell and the network."""

import copy
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias, cast

from deerflow_core._core.calls import Call
from deerflow_core._core.middleware import GuardMiddleware
from deerflow_core._core.stage import Stage
from deerflow_core._engines.permissions import PolicyConfig, RuleList, Verdict
from deerflow_core._engines.shell import workspace_path
from deerflow_core._errors import ConfigError
from deerflow_core._guards.permissions import sources
from deerflow_core._guards.permissions.policy import Policy
from deerflow_core._guards.permissions.requests import ArgumentUse, checked_tool_arguments
from deerflow_core._guards.permissions.stage import InForce
from deerflow_core._host.known_tools import DEERFLOW_DATA
from deerflow_core._support.options import checks_options, create

Folder: TypeAlias = str | os.PathLike[str]
Settings: TypeAlias = Folder | Mapping[str, Any]


class _Unchosen(str):
    """Reads as a word, and still shows that nobody chose it."""


_ALLOW = cast(Literal["allow"], _Unchosen("allow"))


class PermissionsMiddleware(GuardMiddleware):
    """Refuses tool calls, or asks a person about them, by rules in Claude Code's syntax.

    A path rule holds for file tools and for what a shell command would read or write. Deny beats
    ask, and ask beats allow. Without a checkpointer, whatever would ask is refused. It guards
    against mistakes, and is no sandbox.

    Args:
        allow: Rules such as `"Bash(npm test *)"` and `"Edit(/src/**)"`, for what may run.
        ask: Rules for what a person must approve.
        deny: Rules for what is refused.
        default: For a call that no rule matches. With `settings`, it is theirs unless it is given.
        workspace: The project's folder, where the rules' paths start. A write outside it and the
            temporary folders asks.
        additional_directories: Folders that count as inside the workspace.
        read_only: Refuse whatever is not certainly read-only.
        on_secret: For sending a secret or a credentials file to a host that no rule allows. The
            coding preset asks, but an instance replaces its settings, and so must say so itself.
        tool_arguments: For each of your own tools, what it does with each argument, as in
            `{"save": {"to": "write"}}`: `"read"`, `"write"`, `"delete"`, `"command"` or `"url"`.
        settings: Claude Code's settings files, or their contents. A later mode wins.
        filesystem: Deep Agents' `FilesystemPermission`s, of which the first to match decides.
    """

    _role = "judge"
    _kind = "permissions"
    _second = "adds checks"
    _holds_in_compiled_agents = True

    @checks_options
    def __init__(
        self,
        *,
        allow: Sequence[str] = (),
        ask: Sequence[str] = (),
        deny: Sequence[str] = (),
        default: Literal["allow", "ask", "deny"] = _ALLOW,
        workspace: Folder | None = None,
        additional_directories: Folder | Iterable[Folder] = (),
        read_only: bool = False,
        on_secret: Literal["allow", "ask", "deny"] = "allow",
        tool_arguments: Mapping[str, Mapping[str, ArgumentUse]] | None = None,
        settings: Iterable[Settings] | Folder = (),
        filesystem: Iterable[object] = (),
    ) -> None:
        super().__init__()
        loaded = sources.load_settings(settings)
        given: dict[Verdict, object] = {"allow": allow, "ask": ask, "deny": deny}
        lists = [RuleList(key, sources.rules_in(key, rules)) for key, rules in given.items()]
        folders = sources.folders_in("additional_directories", additional_directories)
        config = PolicyConfig(
            lists=[*lists, *loaded.lists],
            ordered=sources.ordered_rules(filesystem),
            default=loaded.mode.default if default is _ALLOW else default,
            on_secret=on_secret,
            read_only=read_only or loaded.mode.read_only,
            allows_reads=loaded.mode.allows_reads,
            allows_edits=loaded.mode.allows_edits,
            directories=[*map(workspace_path, folders), *loaded.directories, DEERFLOW_DATA],
            home=os.path.expanduser("~"),
            temporary=tempfile.tempdir or os.environ.get("TMPDIR") or os.environ.get("TEMP") or "",
        )
        self._policy = Policy(
            config,
            workspace=None if workspace is None else workspace_path(workspace),
            project=loaded.project,
            tool_arguments=checked_tool_arguments(tool_arguments),
        )

    @property
    def workspace(self) -> str | None:
        """The absolute path of the workspace, if there is one."""
        return self._policy.workspace

    @classmethod
    def from_settings(cls, *settings: Settings, **options: Any) -> Self:
        """Loads Claude Code's settings files, where whatever is not allowed asks.

        Their rules add up, and a later file's mode wins. `options` are those of the constructor.
        """
        if not settings:
            raise TypeError("from_settings needs the path of at least one settings file")
        return cls(settings=settings, **options)

    @classmethod
    def from_deep_agents(cls, permissions: Iterable[object], **options: Any) -> Self:
        """Takes a list of Deep Agents' `FilesystemPermission`s, as objects or as dicts."""
        return cls(filesystem=permissions, **options)

    def _start(self, call: Call) -> list[Stage]:
        return call.run.part(InForce).start([self._policy])

    def _in_workspace(self, workspace: str) -> Self:
        if self.workspace is not None:
            return self
        other = copy.copy(self)
        other._policy = self._policy.in_workspace(workspace)
        return other


# Options or settings, the path of a settings file, several of those, or `FilesystemPermission`s.
Permissions: TypeAlias = PermissionsMiddleware | Settings | Sequence[object]


def permissions_from(given: object) -> PermissionsMiddleware:
    """The guard for any form that a sub-agent's `permissions` may have."""
    if isinstance(given, PermissionsMiddleware):
        return given
    try:
        return create(PermissionsMiddleware, **sources.options_of(given))
    except TypeError as error:
        raise ConfigError(str(error)) from None
