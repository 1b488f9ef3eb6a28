"""Lets a sync parent's child use tools that only have an async form."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.tools import BaseTool

from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.run import CURRENT_TASK
from deerflow_core._delegation.supervise import run_in_background
from deerflow_core._host.tools import has_own_async_form, is_async_only, lacks_sync_form


def with_sync_form(tool: Any) -> Any:
    """`tool`, or a copy whose sync form runs on the background loop.

    The rest of the child stays on its thread, where the parent's checkpointer works.
    """
    if not isinstance(tool, BaseTool) or isinstance(tool, OwnTool):
        return tool
    if not is_async_only(tool):
        return _with_fallback(tool) if has_own_async_form(tool) else tool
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
            if not lacks_sync_form(tool, error):
                raise
        return _wait_for(lambda: tool.ainvoke(*args, **kwargs))

    # Both forms go to the original, which may keep state between calls.
    return tool.model_copy(update={"invoke": invoke, "ainvoke": tool.ainvoke})


def _wait_for(work: Callable[[], Awaitable[Any]]) -> Any:
    task = CURRENT_TASK.get()
    assert task is not None
    return run_in_background(work, task.ticket)
