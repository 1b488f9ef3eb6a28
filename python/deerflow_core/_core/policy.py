"""The outermost layer of a stack, which tells each run what the stack holds."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware.types import ModelRequest, ToolCallRequest

from deerflow_core._core.layer import Frame, Handler, Layer, ToolFrame
from deerflow_core._core.scope import Scope
from deerflow_core._core.steps import Call, Steps

if TYPE_CHECKING:
    from deerflow_core._core.middleware import Guard
    from deerflow_core._observers.journal import RunJournal


class Policy(Layer):
    """Opens each call's frame outside users' middleware, so that a retry there loses nothing.

    Args:
        shared: The user's own middleware, which sub-agents get too.
        repairs: Whether histories are repaired.
    """

    name = "run state"

    def __init__(
        self,
        guards: Sequence[Guard],
        *,
        shared: Sequence[Any] = (),
        repairs: bool = False,
        journal: RunJournal | None = None,
        child: bool = False,
    ) -> None:
        super().__init__(child=child)
        self._guards = guards
        self._shared = shared
        self._repairs = repairs
        self._journal = journal

    def model(self, frame: Frame, request: ModelRequest[Any], handler: Handler) -> Steps[Any]:
        if self not in frame.scope.held:
            self._enter(frame.scope)
            if not self._child and "subagents" not in frame.scope.guards:
                _warn_of_host_agents(request.tools)
        return (yield Call(handler, request))

    def tool(self, frame: ToolFrame, request: ToolCallRequest, handler: Handler) -> Steps[Any]:
        self._enter(frame.scope)
        return (yield Call(handler, request))

    def _enter(self, scope: Scope) -> None:
        if self in scope.held:
            return
        for guard in self._guards:
            scope.guards.setdefault(guard._stage, guard)
        scope.shared = self._shared or scope.shared
        scope.repairs |= self._repairs
        if self._journal is not None:
            scope.tree.journal = self._journal
        scope.held[self] = None


def _warn_of_host_agents(tools: Sequence[Any]) -> None:
    if any(
        getattr(tool, "name", None) == "task" and "subagent_type" in tool.args for tool in tools
    ):
        warnings.warn(
            "This agent has its host's task tool, whose sub-agents, general-purpose included, run "
            "unguarded. Pass model= to Harness, which then runs general-purpose itself.",
            stacklevel=1,
        )
