"""Lets a sync parent's child use tools that only have an async form."""

import functools
import inspect
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.scope import TASK
from deerflow_core._delegation.supervise import run_in_background


def _is_async_only(tool: object) -> bool:
    return getattr(tool, "coroutine", None) is not None and getattr(tool, "func", True) is None


def with_sync_form(tool: Any) -> Any:
    """`tool`, or a copy whose sync form runs on the background loop.

    The rest of the child stays on its thread, where the parent's checkpointer works.
    """
    if not isinstance(tool, BaseTool) or isinstance(tool, OwnTool):
        return tool
    if not _is_async_only(tool):
        has_own_forms = not hasattr(tool, "coroutine") and type(tool)._arun is not BaseTool._arun
        return _with_fallback(tool) if has_own_forms else tool
    coroutine: Callable[..., Awaitable[Any]] = tool.coroutine  # type: ignore[attr-defined]

    @functools.wraps(coroutine)
    def run(*args: Any, **kwargs: Any) -> Any:
        return _wait_for(lambda: coroutine(*args, **kwargs))

    return tool.model_copy(update={"func": run})


def _with_fallback(tool: BaseTool) -> BaseTool:
    """A subclass must define `_run`, so only a call shows that it is async-only."""

    def invoke(*args: Any, **kwargs: Any) -> Any:
        try:
            return tool.invoke(*args, **kwargs)
        except NotImplementedError as error:
            *_, (origin, _) = traceback.walk_tb(error.__traceback__)
            # From deeper down it is a failure, and the work may be half done.
            if origin.f_code is not getattr(inspect.unwrap(tool._run), "__code__", None):
                raise
        return _wait_for(lambda: tool.ainvoke(*args, **kwargs))

    # Both forms go to the original, which may keep state between calls.
    return tool.model_copy(update={"invoke": invoke, "ainvoke": tool.ainvoke})


def _wait_for(work: Callable[[], Awaitable[Any]]) -> Any:
    task = TASK.get()
    assert task is not None
    return run_in_background(work, task.ticket)


def needs_loop(runnable: object) -> bool:
    """Whether a compiled child cannot run through its sync API."""
    if isinstance(runnable, RunnableLambda):
        return not hasattr(runnable, "func")
    nodes = runnable.nodes.values() if isinstance(runnable, Pregel) else ()
    return any(
        any(map(_is_async_only, node.bound.tools_by_name.values()))
        if isinstance(node.bound, ToolNode)
        else getattr(node.bound, "func", True) is None
        for node in nodes
    )
