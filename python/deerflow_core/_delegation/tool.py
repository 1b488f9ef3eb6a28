"""The class of the `task` tool."""

from contextlib import suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel

from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.steps import Steps, adrive, drive


class _NothingInjected(BaseModel):
    pass


class DelegationTool(OwnTool):
    """It also works where `ToolNode` does not know it, or knows another tool by its name."""

    def get_input_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        # ToolNode asks at every call of a tool that it does not know.
        return _NothingInjected

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        call = _as_written(input)
        if config is None or _is_observed(call, config):
            return super().invoke(call, config, **kwargs)
        return drive(self._unobserved(call, config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        call = _as_written(input)
        if config is None or _is_observed(call, config):
            return await super().ainvoke(call, config, **kwargs)
        return await adrive(self._unobserved(call, config))

    def _unobserved(self, call: dict[str, Any], config: RunnableConfig) -> Steps[Any]:
        token = var_child_runnable_config.set(config)
        try:
            return (yield from self.steps(self._current_call(), call["args"]))
        finally:
            with suppress(ValueError):  # An abandoned generator is closed in another context.
                var_child_runnable_config.reset(token)


def _is_observed(call: Any, config: RunnableConfig) -> bool:
    """If no callback listens, `BaseTool.run` has nothing to do, and it costs more than we do."""
    is_call = isinstance(call, dict) and call.get("type") == "tool_call"
    return not is_call or bool(getattr(config.get("callbacks"), "handlers", True))


def _as_written(call: Any) -> Any:
    """The call without the runtime that ToolNode injects for a host's tool of this name."""
    arguments = call.get("args") if isinstance(call, dict) else None
    if isinstance(arguments, dict) and isinstance(arguments.get("runtime"), ToolRuntime):
        return call | {"args": {k: v for k, v in arguments.items() if k != "runtime"}}
    return call
