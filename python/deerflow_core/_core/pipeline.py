"""Neighbouring guards, run as one layer around the native pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware.types import ModelRequest, ToolCallRequest

from deerflow_core import _native
from deerflow_core._core.layer import Frame, Handler, Layer, ToolFrame
from deerflow_core._core.model_call import guard_model_call
from deerflow_core._core.scope import Scope
from deerflow_core._core.steps import Steps
from deerflow_core._core.tool_call import guard_tool_call
from deerflow_core._errors import ConfigError

if TYPE_CHECKING:
    from deerflow_core._core.middleware import Guard
    from deerflow_core._guards.budget.middleware import TokenBudgetMiddleware
    from deerflow_core._guards.loops.middleware import LoopGuardMiddleware
    from deerflow_core._guards.output.middleware import ToolOutputMiddleware
    from deerflow_core._guards.pii.middleware import PIIRedactionMiddleware
    from deerflow_core._guards.receipts.middleware import ReceiptMiddleware
    from deerflow_core._guards.shell.middleware import ShellGuardMiddleware

# The stages of which a run can have only one, and their options in `Harness`.
_SINGLE = {"budget": "token_budget", "receipts": "receipts"}


class Pipeline(Layer):
    """At most one guard of each stage. `model_call` and `tool_call` hold their order."""

    def __init__(self, guards: Sequence[Guard], *, plain: bool = False) -> None:
        super().__init__(plain=plain)
        self._guards = tuple(guards)
        stages: dict[str, Any] = {guard._stage: guard for guard in guards}
        self.receipts: ReceiptMiddleware | None = stages.get("receipts")
        self.budget: TokenBudgetMiddleware | None = stages.get("budget")
        self.loops: LoopGuardMiddleware | None = stages.get("loops")
        self.pii: PIIRedactionMiddleware | None = stages.get("pii")
        self.shell: ShellGuardMiddleware | None = stages.get("shell")
        self.output: ToolOutputMiddleware | None = stages.get("output")
        self.native = _native.Pipeline(
            **{name: guard._native_stage() for name, guard in stages.items() if name != "output"}
        )

    def model(self, frame: Frame, request: ModelRequest[Any], handler: Handler) -> Steps[Any]:
        scope = frame.scope
        self._enter(scope, request.runtime)
        if scope.task is not None:
            scope.task.check_turn(scope.run["usage"]["calls"])
        return guard_model_call(self, frame, request, handler)

    def tool(self, frame: ToolFrame, request: ToolCallRequest, handler: Handler) -> Steps[Any]:
        self._enter(frame.scope, request.runtime)
        return guard_tool_call(self, frame, request, handler)

    def _enter(self, scope: Scope, runtime: Any) -> None:
        if scope.task is not None:
            scope.task.check()
        if self not in scope.held:
            for guard in self._guards:
                # Sub-agents run under whichever guards their lead has met.
                first = scope.guards.setdefault(guard._stage, guard)
                if first is not guard and guard._stage in _SINGLE:
                    raise ConfigError(
                        f"This agent has both {first.name} and {guard.name}, which would count "
                        "everything twice. Keep one. Harness has its own, unless it is given "
                        f"yours as Harness({_SINGLE[guard._stage]}=...)."
                    )
                guard._join(scope, runtime)
            scope.held.setdefault(self, [])
