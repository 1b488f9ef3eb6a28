"""The `ToolNode`s of the running graph, and what langgraph-supervisor does with them."""

import inspect
from collections.abc import Iterator
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from deerflow_core._host.graph import OWN_PREFIXES, channels, graph_nodes, pregel_loop
from deerflow_core._host.names import unsupported


def tool_nodes(config: RunnableConfig) -> Iterator[tuple[str, ToolNode]]:
    """Each with the name of its node, also if it has been given retries or fallbacks."""
    for name, runnable in graph_nodes(config).items():
        if (node := _inside(runnable)) is not None:
            yield name, node


def tools_by_name(graph: object) -> dict[str, BaseTool]:
    """The tools that the nodes of a compiled graph run."""
    nodes = (_inside(node.bound) for node in getattr(graph, "nodes", {}).values())
    return {name: tool for node in nodes if node for name, tool in node.tools_by_name.items()}


def _inside(runnable: Any) -> ToolNode | None:
    while isinstance(runnable, RunnableBindingBase | RunnableWithFallbacks):
        runnable = (
            runnable.bound if isinstance(runnable, RunnableBindingBase) else runnable.runnable
        )
    return runnable if isinstance(runnable, ToolNode) else None


def calls_in(node: ToolNode, given: Any) -> list[ToolCall]:
    """The calls that `node` makes for this input."""
    if not hasattr(node, "_parse_input"):
        raise unsupported("the calls of a ToolNode", "langgraph-prebuilt")
    return node._parse_input(given)[0]


def calls_of_running_node(config: RunnableConfig) -> int | None:
    """How many calls the running task makes, or `None` if its node is not a `ToolNode`."""
    task = pregel_loop(
        config,
        "the running task",
        lambda loop: loop.tasks.get(config["configurable"]["__pregel_task_id"]),
    )
    node = task and _inside(graph_nodes(config).get(task.name))
    return None if node is None else len(calls_in(node, task.input))


def has_hooks(node: ToolNode) -> bool:
    """Whether the node's calls pass through any middleware."""
    return any(getattr(node, name, None) for name in ("_wrap_tool_call", "_awrap_tool_call"))


def only_middleware_of(node: ToolNode) -> object:
    """The middleware whose hook the node's calls pass through, or `None` if there are several."""
    return getattr(inspect.unwrap(getattr(node, "_wrap_tool_call", None)), "__self__", None)  # type: ignore[arg-type]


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
