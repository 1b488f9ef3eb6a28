"""Spares a sync `ToolNode` the pool and the thread that it starts even for a single call."""

import asyncio
import copy
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextvars import copy_context
from typing import Any

from langgraph.prebuilt import ToolNode

from deerflow_core._host.clones import cloned, is_written_in
from deerflow_core._host.tool_nodes import calls_in


class _SameThread(Executor):
    def __init__(self, config: object) -> None:
        """Takes what `get_executor_for_config` does."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        result = copy_context().run(function, *args, **kwargs)
        done: Future[Any] = Future()
        done.set_result(result)
        return done


def with_inline_calls(node: ToolNode, tool: str) -> ToolNode:
    """A copy that makes a lone call of `tool` on the node's own thread.

    This suits only a tool that does its work elsewhere. Any other may count on a new thread.
    """
    made, pooled = copy.copy(node), getattr(node.func, "__func__", None)
    if not is_written_in(pooled, ToolNode.__module__):
        return node
    inline = cloned(pooled, names={"get_executor_for_config": _SameThread})

    def run(given: Any, **injected: Any) -> Any:
        is_lone = [call["name"] for call in calls_in(made, given)] == [tool]
        # Under a running loop, as in a notebook, a hook could not call `asyncio.run`.
        is_inline = is_lone and asyncio._get_running_loop() is None
        return (inline if is_inline else pooled)(made, given, **injected)

    made.func = run
    return made
