"""After a pause or a restart, finds what the children of the unfinished step had saved.

The parent's state lacks it: a finished child's is among the step's pending writes, and a paused or
killed child's is in its own checkpoint.
"""

import asyncio
from concurrent.futures import Future

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from deerflow_core._core.abandoned import usage_of
from deerflow_core._core.layer import ToolFrame
from deerflow_core._core.results import TASK_ID
from deerflow_core._core.scope import Scope
from deerflow_core._core.state import PRIVATE, RUN, checked
from deerflow_core._core.steps import Either, Steps
from deerflow_core._host import pregel


def recover(frame: ToolFrame) -> Steps[None]:
    """Loads the spend and placeholders of the step's children once, before any call goes on."""
    scope, saver = frame.scope, pregel.checkpointer(frame.config)
    if saver is None or scope.resumed_at != pregel.current_checkpoint(frame.config):
        return
    mine: Future[None] = Future()
    loaded = scope.held.setdefault("recovered", mine)
    if loaded is not mine:
        yield Either(loaded.result, lambda: asyncio.shield(asyncio.wrap_future(loaded)))
        return
    try:
        for namespace, writes in pregel.step_tasks(frame.config):
            if writes:
                _load_finished(scope, writes)
                continue
            where: RunnableConfig = {
                "configurable": {"thread_id": scope.thread_id, "checkpoint_ns": namespace}
            }
            if child := (yield Either(saver.get_tuple, saver.aget_tuple, where)):
                _load_unfinished(scope, child)
    finally:
        mine.set_result(None)


def _load_finished(scope: Scope, writes: pregel.Writes) -> None:
    for key, value in writes:
        if key == RUN:
            for ended in value.get("+tasks", ()):
                scope.recall(ended["id"], ended["usage"])
        elif key == PRIVATE:
            scope.native.learn(value.get("+values", {}))
            scope.tree.outputs.update(value.get("+outputs", ()))


def _load_unfinished(scope: Scope, child: CheckpointTuple) -> None:
    tab, values = child.metadata.get(TASK_ID), child.checkpoint["channel_values"]
    if not isinstance(tab, str):
        return
    scope.native.learn(checked(PRIVATE, values.get(PRIVATE)).get("values", {}))
    scope.recall(tab, usage_of(child))
