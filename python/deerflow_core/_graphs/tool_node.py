"""A `ToolNode` whose tools stay guarded, even in another node that is built from them."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from deerflow_core._core.stage import Middleware
from deerflow_core._core.steps import Either, Handle, Steps, adrive, drive
from deerflow_core._errors import ConfigError
from deerflow_core._graphs.parallel_calls import ParallelCalls, as_own_task
from deerflow_core._host import graph
from deerflow_core._host.tool_nodes import (
    calls_in,
    calls_of_running_node,
    single_call,
    state_values,
)

Check = Callable[[RunnableConfig], None]


class GuardedToolNode(ToolNode):
    """It shows `StandIn`s as its tools, and runs a node of the real ones under the harness's hooks.

    Args:
        own_tools: The harness's tools, which are added unless one of `tools` has the same name.
        check: Raises if the running graph lacks one of the other pieces.
        options: Those of `ToolNode`.
        observes: Whether the node must pause and resume exactly as a plain one does.
    """

    def __init__(
        self,
        harness: Middleware,
        tools: Sequence[Any],
        own_tools: Sequence[BaseTool],
        check: Check,
        options: dict[str, Any],
        *,
        observes: bool,
    ) -> None:
        self.harness = harness
        self._observes = observes
        self.user_tools = ToolNode(tools).tools_by_name
        self._check = check
        self._key: str = options.get("messages_key", "messages")
        real = {tool.name: tool for tool in own_tools} | self.user_tools

        def steps(request: ToolCallRequest, run: Callable[[Any], Any]) -> Steps[Any]:
            return as_own_task(request, self._guarded(request, run))

        options = options | {
            "wrap_tool_call": lambda request, run: drive(steps(request, run)),
            "awrap_tool_call": lambda request, run: adrive(steps(request, run)),
        }
        self._real = ToolNode(list(real.values()), **options)
        super().__init__([StandIn.of(tool, self) for tool in real.values()], **options)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return drive(self._step(input, config, kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await adrive(self._step(input, config, kwargs))

    def _step(self, input: Any, given: RunnableConfig | None, kwargs: dict[str, Any]) -> Steps[Any]:
        def invoke(config: RunnableConfig | None) -> Steps[Any]:
            forms = (partial(one, **kwargs) for one in (self._real.invoke, self._real.ainvoke))
            return (yield Either(*forms, input, config))

        self._check(config := ensure_config(given))
        if graph.checkpointer(config) is None or not (calls := calls_in(self, input)):
            return invoke(given)
        # A node of the user's own may make further calls, or ask questions itself.
        if len(calls) == 1 and calls_of_running_node(config) is not None:
            return invoke(given)
        parallel = ParallelCalls(config, calls)
        if parallel.began_undivided or (self._observes and not parallel.has_begun):
            return invoke(given)
        return parallel.run(invoke)

    def call_alone(self, call: dict[str, Any], config: RunnableConfig) -> Steps[Any]:
        """Makes one call for another node, and returns what a tool would."""
        given = single_call(call, state_values(config))
        output = yield Either(self.invoke, self.ainvoke, given, config)
        parts = output if isinstance(output, list) else [output]
        found = [part[self._key][0] if isinstance(part, dict) else part for part in parts]
        return found[0] if len(found) == 1 else found

    def _guarded(self, request: ToolCallRequest, run: Callable[[Any], Any]) -> Steps[Any]:
        hooks = (self.harness.wrap_tool_call, self.harness.awrap_tool_call)
        if self._key == "messages":
            return (yield Either(*hooks, request, run))

        # The guards look for the history, and for a result's messages, under the usual key.
        def renamed(changed: ToolCallRequest) -> Steps[Any]:
            result = yield Handle(run, changed.override(state=request.state))
            return _with_key(result, self._key, "messages")

        state = dict(request.state if isinstance(request.state, dict) else vars(request.state))
        usual = request.override(state=state | {"messages": state[self._key]})
        result = yield Either(
            lambda: hooks[0](usual, lambda changed: drive(renamed(changed))),
            lambda: hooks[1](usual, lambda changed: adrive(renamed(changed))),
        )
        return _with_key(result, "messages", self._key)


def _with_key(result: Any, old: str, new: str) -> Any:
    if isinstance(result, list):
        return [_with_key(item, old, new) for item in result]
    if not (isinstance(result, Command) and isinstance(result.update, dict)):
        return result
    update = {new if key == old else key: value for key, value in result.update.items()}
    return dataclasses.replace(result, update=update)


class StandIn(BaseTool):
    """A tool's name and schema. Whichever node calls it, the call is made by the guarded one.

    langgraph-supervisor takes the tools out of the node that it is given, and builds its own.
    """

    original: BaseTool
    node: Any

    @classmethod
    def of(cls, tool: BaseTool, node: GuardedToolNode) -> "StandIn":
        shown = ("name", "description", "return_direct", "metadata", "tags", "extras")
        fields = {name: getattr(tool, name) for name in shown}
        # This schema has no injected arguments, so the other node passes on only the model's.
        return cls(**fields, args_schema=tool.tool_call_schema, original=tool, node=node)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return drive(self._call(input, config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await adrive(self._call(input, config))

    def _call(self, given: Any, config: RunnableConfig | None) -> Steps[Any]:
        if not (isinstance(given, dict) and given.get("type") == "tool_call"):
            self._run()
        node: GuardedToolNode = self.node
        return node.call_alone(given, ensure_config(config))

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        raise ConfigError(
            f"{self.name} comes from harness.tool_node, and takes only a whole tool call, as in "
            "tool.invoke(message.tool_calls[0])."
        )
