"""The `ToolNode`s of the running graph, and what langgraph-supervisor does with them."""

from collections.abc import Iterator
from typing import Any

from langchain_core.runnables import RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from deerflow_core._host.graph import OWN_PREFIXES, channels, graph_nodes


def tool_nodes(config: RunnableConfig) -> Iterator[tuple[str, ToolNode]]:
    """Each with the name of its node, also if it has been given retries or fallbacks."""
    for name, runnable in graph_nodes(config).items():
        while isinstance(runnable, RunnableBindingBase | RunnableWithFallbacks):
            is_binding = isinstance(runnable, RunnableBindingBase)
            runnable = runnable.bound if is_binding else runnable.runnable  # type: ignore[union-attr]
        if isinstance(runnable, ToolNode):
            yield name, runnable


def has_hooks(node: ToolNode) -> bool:
    """Whether the node's calls pass through any middleware."""
    return any(getattr(node, name, None) for name in ("_wrap_tool_call", "_awrap_tool_call"))


def is_handoff(tool: BaseTool) -> bool:
    """Whether langgraph-supervisor or langgraph-swarm made this tool, which only routes."""
    return "__handoff_destination" in (tool.metadata or {})


def single_call(call: dict[str, Any], state: Any) -> dict[str, Any]:
    """The input with which a `ToolNode` makes just this call."""
    return {"__type": "tool_call_with_context", "tool_call": call, "state": state}


def state_values(config: RunnableConfig) -> dict[str, Any]:
    """The running graph's state, as it stood when this step began."""
    own = (
        (k, channel) for k, channel in channels(config).items() if not k.startswith(OWN_PREFIXES)
    )
    return {key: channel.get() for key, channel in own if channel.is_available()}
