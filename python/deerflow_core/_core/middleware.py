"""What our middleware classes have in common."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, NoReturn, TypeVar

from langchain.agents.middleware.types import (
    AgentMiddleware,
    ModelCallResult,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from deerflow_core._core.layer import Layer
from deerflow_core._core.pipeline import Pipeline
from deerflow_core._core.scope import Scope
from deerflow_core._core.state import GuardState
from deerflow_core._errors import ConfigError

T = TypeVar("T")
ToolResult = ToolMessage | Command[Any]


class Guard(AgentMiddleware[GuardState, Any, Any]):
    """One stage of the pipeline. Alone, it runs as a pipeline of that one stage."""

    state_schema = GuardState
    tools: Sequence[BaseTool] = ()
    _stage: ClassVar[str]

    def wrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], ModelResponse[Any]],
    ) -> ModelCallResult[Any]:
        if self._overrides("awrap_model_call") and not self._overrides("wrap_model_call"):
            self._refuse("awrap_model_call", "wrap_model_call")
        result: ModelCallResult[Any] = self._alone.wrap_model_call(request, handler)
        return result

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelCallResult[Any]:
        if self._overrides("wrap_model_call") and not self._overrides("awrap_model_call"):
            self._refuse("wrap_model_call", "awrap_model_call")
        result: ModelCallResult[Any] = await self._alone.awrap_model_call(request, handler)
        return result

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolResult]
    ) -> ToolResult:
        if self._overrides("awrap_tool_call") and not self._overrides("wrap_tool_call"):
            self._refuse("awrap_tool_call", "wrap_tool_call")
        result: ToolResult = self._alone.wrap_tool_call(request, handler)
        return result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[ToolResult]]
    ) -> ToolResult:
        if self._overrides("wrap_tool_call") and not self._overrides("awrap_tool_call"):
            self._refuse("wrap_tool_call", "awrap_tool_call")
        result: ToolResult = await self._alone.awrap_tool_call(request, handler)
        return result

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_alone"}

    @cached_property
    def _alone(self) -> Layer:
        return Pipeline([self], plain=not self._native_hook("model"))

    @staticmethod
    def _fuse(guards: Sequence[Guard]) -> Layer:
        return Pipeline(guards)

    def _native_hook(self, hook: Literal["model", "tool"]) -> bool:
        return not (self._overrides(f"wrap_{hook}_call") or self._overrides(f"awrap_{hook}_call"))

    def _overrides(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(Guard, hook)

    def _refuse(self, written: str, missing: str) -> NoReturn:
        # Going on with the base hook would silently skip whatever the override checks.
        raise NotImplementedError(
            f"{type(self).__name__} overrides {written} but not {missing}, which this run needs. "
            "Override both, or override one of the guard's decision methods instead."
        )

    def _native_stage(self) -> object:
        """This guard's argument to the native pipeline."""
        return None

    def _join(self, scope: Scope, runtime: Any) -> None:
        """Called as the guard first acts in an invocation."""


def positive(name: str, value: Any, *, optional: bool = True, whole: bool = True) -> None:
    """Refuses an option that is not a number above zero."""
    if value is None and optional:
        return
    kinds = int if whole else (int, float)
    if isinstance(value, bool) or not isinstance(value, kinds) or not 0 < value < 2**48:
        kind = "a whole number" if whole else "a number"
        raise ConfigError(f"{name} must be {kind} above 0{' or None' * optional}, not {value!r}")


def engine(name: str, value: T | None, cls: type[T]) -> T:
    """`value`, or a default engine in place of `None`."""
    if value is not None and not isinstance(value, cls):
        raise TypeError(f"{name} must be a {cls.__name__}, not a {type(value).__name__}")
    return cls() if value is None else value


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ConfigError(f"{name} must be True or False, not {value!r}")
    return value


def one_of(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ConfigError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def names(option: str, value: Any) -> frozenset[str]:
    """Refuses a lone string, which would be taken for its letters."""
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    listed: list[Any] = list(value) if is_list else [None]
    if not all(isinstance(name, str) for name in listed):
        raise ConfigError(f"{option} must be a list of names, not {value!r}")
    return frozenset(listed)
