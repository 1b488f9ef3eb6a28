"""Judges shell commands before they run."""

import copy
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, Self

from langchain.agents.middleware.types import ToolCallRequest

from deerflow_core._core.calls import Call
from deerflow_core._core.commands import ShellTools
from deerflow_core._core.cut_calls import CutCallStage
from deerflow_core._core.middleware import GuardMiddleware
from deerflow_core._core.stage import ActiveGuards, Stage
from deerflow_core._engines.shell import Classification, ShellClassifier
from deerflow_core._guards.shell.actions import Actions
from deerflow_core._guards.shell.stage import ShellStage
from deerflow_core._support.options import Engine, checks_options
from deerflow_core._support.shell_names import SHELL_TOOLS


class ShellGuardMiddleware(GuardMiddleware):
    """Refuses dangerous shell commands, and adds a note to the results of risky ones.

    It guards against mistakes, and is no sandbox. Override `judge` for a policy in Python.

    Args:
        classifier: The rules. By default, the standard ones.
        tool_names: The tools that run commands.
        argument: The argument that holds the command, for all of them or by tool name. By
            default, whichever of `command`, `cmd` and `commands` the tool has.
        on_block: `"refuse"` the call, or `"ask"` a human.
        on_warn: Run it with a `"note"`, `"allow"` it silently, `"ask"` or `"refuse"`.
        on_destructive: Run a command that discards data with a `"note"`, or `"ask"` or `"refuse"`.
            With no checkpointer, `"ask"` refuses.
        audit_only: Judge and log every command, but let all run unremarked.
    """

    _role = "judge"
    _kind = "shell_guard"
    _second = "adds checks"

    @checks_options
    def __init__(
        self,
        *,
        classifier: Annotated[ShellClassifier | None, Engine()] = None,
        tool_names: Iterable[str] = SHELL_TOOLS,
        argument: str | Mapping[str, str] | None = None,
        on_block: Literal["refuse", "ask"] = "refuse",
        on_warn: Literal["note", "allow", "ask", "refuse"] = "note",
        on_destructive: Literal["note", "ask", "refuse"] = "note",
        audit_only: bool = False,
    ) -> None:
        super().__init__()
        self.classifier = classifier or ShellClassifier()
        self._tools = ShellTools(tool_names, argument)
        actions = Actions(on_block=on_block, on_warn=on_warn, on_destructive=on_destructive)
        self._actions = Actions() if audit_only else actions

    def judge(self, command: str, request: ToolCallRequest) -> Classification:
        """The verdict on one command, with its placeholders restored."""
        return self.classifier.classify(command)

    def _in_workspace(self, workspace: str) -> Self:
        classifier = self.classifier._in_workspace(workspace)
        if classifier is self.classifier:
            return self
        other = copy.copy(self)
        other.classifier = classifier
        return other

    def _start(self, call: Call) -> list[Stage]:
        call.run.shell_tools.append(self._tools)
        stage = ShellStage(
            tools=self._tools, classifier=self.classifier, judge=self.judge, actions=self._actions
        )
        # A command that breaks off cannot be judged. `Harness` refuses any such call already.
        is_covered = "history" in call.run.part(ActiveGuards).by_kind
        return [stage] if is_covered else [CutCallStage(call.run), stage]
