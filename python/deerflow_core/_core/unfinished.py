"""Reads what the calls of an unfinished tool step had saved, which the graph's state lacks.

A call that finished has its writes pending beside the checkpoint, and a sub-agent that paused or
was killed has a checkpoint of its own. If the step is resumed, the run goes on from these. If the
thread gets new input instead, LangGraph drops the step, but its spend and receipts still count.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from deerflow_core._core import usage
from deerflow_core._core.results import TASK_ID
from deerflow_core._core.state import RUN, Record, Saved, apply_writes
from deerflow_core._core.steps import Either, Steps
from deerflow_core._host import graph

# The field of our private record that lists a lead's background tasks.
TASK_TABLE = "task_table"


class UnfinishedCall(NamedTuple):
    """What one tool call, or the sub-agent inside it, had saved."""

    saved: Saved
    spent: dict[str, usage.TokenUsage]
    """By task id."""
    is_abandoned: bool
    compiled_task: tuple[str, str] | None = None
    """The agent's name and the task's id, if a compiled sub-agent's own guards saved this."""
    task_call_id: str | None = None
    """The id of the `task` call, if a sub-agent saved this."""


def of_resumed_step(config: RunnableConfig) -> Steps[list[UnfinishedCall]]:
    saver = graph.checkpointer(config)
    if saver is None:
        return []
    return (yield from _read(config, saver, graph.step_tasks(config), is_abandoned=False))


def of_abandoned_steps(config: RunnableConfig, run: Record) -> Steps[list[UnfinishedCall]]:
    """The calls that were made since the saved `run`'s last model step."""
    saver, calls = graph.checkpointer(config), list[UnfinishedCall]()
    if not run or saver is None or not graph.sent_since(config, RUN):
        return calls
    where: RunnableConfig | None = graph.first_checkpoint(config)
    # Other input may have come since that model step, and have failed or paused too.
    while where and (step := (yield Either(saver.get_tuple, saver.aget_tuple, where))):
        then = step.checkpoint["channel_values"].get(RUN) or {}
        if then.get("updated_at") != run.get("updated_at"):
            break
        calls += yield from _read(config, saver, graph.saved_tasks(config, step), is_abandoned=True)
        for _, key, note in step.pending_writes or ():
            if key == graph.RETURN and isinstance(note, dict) and "side_usage" in note:
                calls.append(UnfinishedCall(Saved(note, {}, {}), {}, is_abandoned=True))
        # What comes before a fork was run on another branch.
        where = None if step.metadata.get("source") == "fork" else step.parent_config
    return calls


def of_background_tasks(
    config: RunnableConfig, records: Iterable[Record], lead: str, run_id: str
) -> Steps[list[UnfinishedCall]]:
    """What the tasks that are open in these private records had saved, the latest record winning.

    Those of any run but `run_id` have been abandoned.
    """
    table = {key: one for record in records for key, one in record.get(TASK_TABLE, {}).items()}
    saver, calls = graph.checkpointer(config), list[UnfinishedCall]()
    for entry in table.values():
        if saver is not None and entry["status"] == "running" and entry["lead"] == lead:
            is_abandoned = entry["run_id"] != run_id
            calls += yield from _read(
                config, saver, [(entry["namespace"], [])], is_abandoned=is_abandoned
            )
    # The call that started such a task has ended, and a provider may use its id again.
    return [call._replace(task_call_id=None) for call in calls]


def _read(
    config: RunnableConfig,
    saver: BaseCheckpointSaver[Any],
    tasks: list[tuple[str, graph.PendingWrites]],
    *,
    is_abandoned: bool,
) -> Steps[list[UnfinishedCall]]:
    calls, thread_id = [], config["configurable"].get("thread_id")
    for namespace, writes in tasks:
        saved = apply_writes({}, writes)
        ended = {task["id"]: usage.total([task["usage"]]) for task in saved.run.get("tasks", ())}
        calls.append(UnfinishedCall(saved, ended, is_abandoned))
        if any(key == "messages" for key, _ in writes):
            continue
        where = {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}}
        child = yield Either(saver.get_tuple, saver.aget_tuple, where)
        if child is None or not isinstance(task_id := child.metadata.get(TASK_ID), str):
            continue
        values = child.checkpoint["channel_values"]
        saved = apply_writes(values, [write[1:] for write in child.pending_writes or ()])
        is_ours = saved.run.get("id") == task_id
        compiled = None if is_ours else (child.metadata.get("lc_agent_name", ""), task_id)
        spent, call_id = {task_id: _spent(saved, values)}, child.metadata.get("lc_tool_call_id")
        calls.append(UnfinishedCall(saved, spent, is_abandoned, compiled, call_id))
    return calls


def _spent(saved: Saved, values: dict[str, Any]) -> usage.TokenUsage:
    if saved.run:
        return usage.tree_total(saved.run)
    spent, messages = usage.TokenUsage(), values.get("messages")
    for message in messages if isinstance(messages, list) else ():
        spent = spent.plus(usage.reported(message, None) or usage.TokenUsage())
    return spent
