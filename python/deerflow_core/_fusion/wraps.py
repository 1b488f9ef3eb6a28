"""Composes wrap hooks as `create_agent` does: the first is outermost."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

from langchain.agents.middleware import ExtendedModelResponse, ModelResponse
from langchain_core.messages import AIMessage
from langgraph.types import Command

from deerflow_core._fusion.members import Member
from deerflow_core._fusion.timings import Stopwatch
from deerflow_core._fusion.tracing import wrap_span
from deerflow_core._host.agent_factory import composed_response, is_composed_response

Hook = Callable[[Any, Callable[[Any], Any]], Any]


class Chain:
    """One form, sync or async, of one wrap hook."""

    def __init__(self, form: str, layers: Sequence[Member], stopwatch: Stopwatch | None) -> None:
        self._form = form
        self._layers = layers
        self._stopwatch = stopwatch
        self.plain = self._compose([layer.methods[form] for layer in layers])

    @cached_property
    def traced(self) -> Hook:
        form = self._form
        return self._compose([wrap_span(one, form, one.methods[form]) for one in self._layers])

    def _compose(self, hooks: list[Hook]) -> Hook:
        name = self._form.removeprefix("a")
        is_async = name != self._form
        if self._stopwatch:
            hooks = [
                self._stopwatch.wrap(f"{layer.name}.{name}", hook, is_async)
                for layer, hook in zip(self._layers, hooks, strict=True)
            ]
        around = _AROUND[self._form]
        return reduce(lambda inner, outer: around(outer, inner), reversed(hooks))


def _around_tool(outer: Hook, inner: Hook) -> Hook:
    return lambda request, handler: outer(request, lambda changed: inner(changed, handler))


def _around_tool_async(outer: Hook, inner: Hook) -> Hook:
    def composed(request: Any, handler: Callable[[Any], Any]) -> Any:
        # A real coroutine function, for hooks that look before they await.
        async def call_inner(changed: Any) -> Any:
            return await inner(changed, handler)

        return outer(request, call_inner)

    return composed


def _around_model(outer: Hook, inner: Hook) -> Hook:
    def composed(request: Any, handler: Callable[[Any], Any]) -> Any:
        commands: list[Command[Any]] = []

        def call_inner(changed: Any) -> Any:
            commands.clear()  # Only the last attempt's commands count.
            return take_commands(inner(changed, handler), commands)

        return _with_commands(outer(request, call_inner), commands)

    return composed


def _around_model_async(outer: Hook, inner: Hook) -> Hook:
    async def composed(request: Any, handler: Callable[[Any], Any]) -> Any:
        commands: list[Command[Any]] = []

        async def call_inner(changed: Any) -> Any:
            commands.clear()
            return take_commands(await inner(changed, handler), commands)

        return _with_commands(await outer(request, call_inner), commands)

    return composed


_AROUND = {
    "wrap_model_call": _around_model,
    "awrap_model_call": _around_model_async,
    "wrap_tool_call": _around_tool,
    "awrap_tool_call": _around_tool_async,
}


def take_commands(result: Any, commands: list[Command[Any]]) -> Any:
    """The `ModelResponse` in a hook's result. Any commands that came with it go to `commands`."""
    if isinstance(result, ModelResponse):
        return result
    if isinstance(result, AIMessage):
        return ModelResponse(result=[result])
    if isinstance(result, ExtendedModelResponse):
        if result.command is not None:
            commands.append(result.command)
        return result.model_response
    if is_composed_response(result):
        commands += result.commands
        return result.model_response
    return result


def _with_commands(result: Any, commands: list[Command[Any]]) -> Any:
    if not commands:
        return result
    commands = commands[:]
    response = take_commands(result, commands)
    if len(commands) == 1:
        return ExtendedModelResponse(response, commands[0])
    # The public type holds one command, and a merged one would hide its messages from streams.
    return composed_response(response, commands)
