"""What our middleware classes have in common."""

import copy
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Any, Self

from langchain.agents.middleware.types import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from deerflow_core._core.layer import Layer
from deerflow_core._core.observing import ObservingLayer
from deerflow_core._core.stage import StageFactory
from deerflow_core._core.state import GuardState
from deerflow_core._host.older import ModelCallResult

ToolResult = ToolMessage | Command[Any]


class GuardMiddleware(AgentMiddleware[Any, Any, Any], StageFactory):
    """A guard that is also a middleware. Listed by itself, it runs as a layer of its own."""

    state_schema = GuardState
    tools: Sequence[BaseTool] = ()
    _observes = False

    def wrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], ModelResponse[Any]],
    ) -> ModelCallResult[Any]:
        result: ModelCallResult[Any] = self._layer_for("wrap_model_call").wrap_model_call(
            request, handler
        )
        return result

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelCallResult[Any]:
        result: ModelCallResult[Any] = await self._layer_for("awrap_model_call").awrap_model_call(
            request, handler
        )
        return result

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        result: ToolResult = self._layer_for("wrap_tool_call").wrap_tool_call(request, handler)
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        result: ToolResult = await self._layer_for("awrap_tool_call").awrap_tool_call(
            request, handler
        )
        return result

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_layer"}

    def _in_workspace(self, workspace: str) -> Self:
        """This guard, or a copy with that workspace if it takes one and has none of its own."""
        return self

    def _for_observing(self) -> Self:
        """This guard for a harness that observes. One that acts outside the harness is copied."""
        if not any(overridden_forms(self, hook) for hook in ("wrap_model_call", "wrap_tool_call")):
            return self
        return self._observing_copy()

    def _observing_copy(self) -> Self:
        other = copy.copy(self)
        other._observes = True
        return other

    @property
    def _only_guards_tool_calls(self) -> bool:
        return not overridden_forms(self, "wrap_tool_call")

    @cached_property
    def _layer(self) -> Layer:
        kind = ObservingLayer if self._observes else Layer
        return kind([self], returns_plain_response=bool(overridden_forms(self, "wrap_model_call")))

    def _layer_for(self, form: str) -> Layer:
        """Raises if a subclass overrides only the other form, whose check would be skipped."""
        overridden = overridden_forms(self, form.removeprefix("a"))
        if overridden and form not in overridden:
            raise NotImplementedError(
                f"{type(self).__name__} overrides {overridden[0]} but not {form}, which this run "
                "needs. Override both, or override one of the guard's decision methods instead."
            )
        return self._layer


def overridden_forms(guard: GuardMiddleware, hook: str) -> list[str]:
    """Which of a wrap hook's sync and async forms the guard's class overrides."""
    cls, forms = type(guard), (hook, f"a{hook}")
    return [form for form in forms if getattr(cls, form) is not getattr(GuardMiddleware, form)]
