"""A compiled policy, and where it takes a call to be made."""

import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Self

from deerflow_core import _native
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._engines.permissions import Objection, PolicyConfig, Request, Site
from deerflow_core._host.known_tools import DEERFLOW_WORKSPACE, Root


class Policy:
    """One `PermissionsMiddleware`'s rules, compiled.

    `project` is the folder that holds the `.claude` of its settings files, if there is one.
    """

    def __init__(
        self,
        config: PolicyConfig,
        *,
        workspace: str | None,
        project: str | None,
        tool_arguments: Mapping[str, Mapping[str, str]],
    ) -> None:
        self.config = config
        self.workspace = workspace
        self.project = project
        self.tool_arguments = tool_arguments
        self._engine = _native.PermissionPolicy(config)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_engine"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _engine=_native.PermissionPolicy(state["config"]))

    def in_workspace(self, workspace: str) -> Self:
        # `copy.copy` would go through `__setstate__`, and compile the rules again.
        other = object.__new__(type(self))
        vars(other).update(vars(self), workspace=workspace)
        return other

    def site(self, root: Root, directory: str, inherited: str | None) -> Site:
        """Where a tool with this `root` works.

        `directory` is the folder that the call names to start in, and may be empty. `inherited` is
        the project of the agents above this one.
        """
        folder = root.folder
        project = self.workspace or inherited or self.project or folder or "."
        projects = [project, DEERFLOW_WORKSPACE]
        # A tool that is locked into some other folder has its own copy of the project there.
        if folder and root.paths == "virtual" and not _is_nested(folder, project):
            projects.append(folder)
        if directory.partition("/")[0] == "~":
            directory = self.config.home + directory[1:]
        start = os.path.join(folder or project, directory)
        is_confined = self.workspace is not None and not root.is_own_store
        return Site(projects, start, root.paths, is_confined)

    def decide(self, request: Request, site: Site) -> Steps[list[Objection]]:
        found = self._engine.decide_without_disk(request, site)
        if found is None:
            found = yield Blocking(self._engine.decide, request, site)
        return [Objection(*one) for one in found]


def _is_nested(first: str, second: str) -> bool:
    return PurePath(first).is_relative_to(second) or PurePath(second).is_relative_to(first)
