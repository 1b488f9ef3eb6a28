"""Tells the journal how a run stands. Each step says, and so does the graph's exit."""

import asyncio
import time
from functools import partial
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphBubbleUp

from deerflow_core._core.scope import Scope
from deerflow_core._core.steps import Either, Steps
from deerflow_core._host.pregel import at_exit


def ends_run(response: Any) -> bool:
    """Whether a model step's result, in any of its forms, is the run's last."""
    response = getattr(response, "model_response", response)
    if getattr(response, "structured_response", None) is not None:
        return True
    return not any(getattr(m, "tool_calls", None) for m in getattr(response, "result", [response]))


def _record(scope: Scope, status: str) -> None:
    journal = scope.tree.journal
    if journal is not None and scope.task is None:
        if "status" not in scope.held:
            at_exit(var_child_runnable_config.get() or {}, partial(_leave, scope))
        scope.held["status"] = status
        journal._record_run(
            scope.run["id"],
            thread_id=None if scope.thread_id is None else str(scope.thread_id),
            started_at=scope.run["started_at"],
            updated_at=time.time(),
            status=status,
            stop_reason=scope.run["stop_reason"],
        )


def _leave(scope: Scope, error: BaseException | None, is_done: bool) -> Steps[None]:
    """For a run that ends outside our hooks: by another's jump or error, or the recursion limit."""
    if error is not None:
        record_failure(scope, error)
    elif is_done and scope.held["status"] != "completed":
        yield from record_step(scope, done=True)


def record_failure(scope: Scope, error: BaseException) -> None:
    if not isinstance(error, GraphBubbleUp | GeneratorExit):
        _record(scope, "failed" if isinstance(error, Exception) else "cancelled")


def record_step(scope: Scope, *, done: bool) -> Steps[None]:
    _record(scope, "completed" if done else "running")
    if done and scope.task is None and scope.tree.journal is not None:
        # Whoever gets the result may read the journal at once, from any process.
        barrier = scope.tree.journal._barrier()
        yield Either(barrier.result, lambda: asyncio.shield(asyncio.wrap_future(barrier)))
