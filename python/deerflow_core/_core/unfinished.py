"""Reads what the calls of an unfinished tool step had saved, which the graph's state lacks.

A call that finished has its writes pending beside the checkpoint, and a sub-agent that paused or
was killed has a checkpoint of its own. If the step is resumed, the run goes on from these. If the
thread gets new input instead, LangGraph drops the step, but its spend and receipts still count.
A sub-agent may have been in such a step itself, so the checkpoints are read to any depth.
A batch has a log of its items in the place of a sub-agent's checkpoint.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from deerflow_core._core import usage
from deerflow_core._core.events import BRIEF_ID
from deerflow_core._core.results import TASK_ID
from deerflow_core._core.state import (
    RECEIPTS,
    RUN,
    SUMMARY_CHARS,
    Record,
    Saved,
    Writes,
    apply_writes,
    checked,
)
from deerflow_core._core.steps import Either, Steps
from deerflow_core._host import checkpointers, graph

# The status in the record of a task that has not ended. Such a record is never saved.
UNFINISHED = "unfinished"
# The field of our private record that lists a lead's background tasks.
TASK_TABLE = "task_table"
# In a shared state, the field that has the run of each open batch, by the namespace of its log.
OPEN_BATCHES = "open_batches"


class UnfinishedCall(NamedTuple):
    """What one tool call, or the sub-agent inside it, had saved."""

    saved: Saved
    """A sub-agent's has the records, placeholders and outputs of the tasks below it too."""
    spent: dict[str, usage.TokenUsage]
    """By task id, for the tasks at every depth."""
    is_abandoned: bool
    compiled_task: tuple[str, str] | None = None
    """The agent's name and the task's id, if a compiled sub-agent's own guards saved this."""
    task_call_id: str | None = None
    """The id of the `task` call, if a sub-agent saved this, or that of the batch's call."""
    task: Record | None = None
    """The record of that sub-agent's task, with the status `UNFINISHED`."""
    other_tasks: Sequence[Record] = ()
    """The records of the tasks below that one, or else of those that the call has ended."""
    inner_calls: Sequence["UnfinishedCall"] = ()
    """The sub-agent's own unfinished `task` calls, or the batch's unfinished items."""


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
    """What the open local tasks in these private records had saved, the latest record winning.

    Those of any run but `run_id` have been abandoned.
    """
    table = {key: one for record in records for key, one in record.get(TASK_TABLE, {}).items()}
    saver, calls = graph.checkpointer(config), list[UnfinishedCall]()
    for entry in table.values():
        is_local = entry["lead"] == lead and "server" not in entry
        if saver is not None and entry["status"] == "running" and is_local:
            is_abandoned = entry["run_id"] != run_id
            calls += yield from _read(
                config, saver, [(entry["namespace"], [])], is_abandoned=is_abandoned
            )
    # The call that started such a task has ended, and a provider may use its id again.
    return [call._replace(task_call_id=None) for call in calls]


def of_abandoned_batches(
    config: RunnableConfig, private: Record, run_id: str
) -> Steps[list[UnfinishedCall]]:
    """For a graph of the user's own, whose checkpoints do not show which calls were made."""
    saver, batches = graph.checkpointer(config), private.get(OPEN_BATCHES, {})
    logs = [
        (log, graph.PendingWrites()) for log, run in batches.items() if run not in (None, run_id)
    ]
    return (yield from _read(config, saver, logs, is_abandoned=True)) if saver else []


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
        ended = saved.run.get("tasks", ())
        calls.append(UnfinishedCall(saved, _by_id(ended), is_abandoned, other_tasks=ended))
        if any(key == "messages" for key, _ in writes):
            continue
        where = {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}}
        child = yield Either(saver.get_tuple, saver.aget_tuple, where)
        if child and checkpointers.is_page(child):
            calls += yield from _read_batch(config, saver, child, is_abandoned=is_abandoned)
            continue
        task_id = child and child.metadata.get(TASK_ID)
        # A graph that one of a sub-agent's tools runs has that sub-agent's metadata.
        if isinstance(task_id, str) and task_id != config.get("metadata", {}).get(TASK_ID):
            calls.append((yield from _read_task(saver, child, task_id, is_abandoned=is_abandoned)))
    return calls


def _read_batch(
    config: RunnableConfig,
    saver: BaseCheckpointSaver[Any],
    log: CheckpointTuple,
    *,
    is_abandoned: bool,
) -> Steps[list[UnfinishedCall]]:
    """One call with all the items that had ended, and then one for each that had only begun."""
    writes, begun, call_id = Writes(), dict[str, Record](), None
    records = [checked("A batch's record", one) for one in checkpointers.records_of(log).values()]
    for record in sorted(records, key=lambda record: (record["task"]["item"], "end" in record)):
        task = begun[record["task"]["id"]] = record["task"]
        call_id = task["tool_call_id"]
        writes.add(record["values"])
        if end := record.get("end"):
            del begun[task["id"]]
            writes.add(end["writes"])
            writes.extend(RECEIPTS, "lines", end["receipts"] or ())
    inner = []
    for task in begun.values():
        found = yield from _read(
            config, saver, [(task["namespace"], [])], is_abandoned=is_abandoned
        )
        inner += [
            one._replace(task=one.task | task, task_call_id=None) for one in found if one.task
        ]
    saved = apply_writes({}, writes.items())
    ended = saved.run.get("tasks", ())
    whole = UnfinishedCall(saved, _by_id(ended), is_abandoned, None, call_id, None, ended, inner)
    return [whole, *inner]


def _read_task(
    saver: BaseCheckpointSaver[Any], child: CheckpointTuple, task_id: str, *, is_abandoned: bool
) -> Steps[UnfinishedCall]:
    """Reads a sub-agent's latest checkpoint, and those of the unfinished tasks below it."""
    values, where = child.checkpoint["channel_values"], child.config["configurable"]
    metadata: dict[str, Any] = dict(child.metadata)
    saved = apply_writes(values, [write[1:] for write in child.pending_writes or ()])
    inner = list[UnfinishedCall]()
    if saved.run:
        config: RunnableConfig = {
            "configurable": {**where, "checkpoint_ns": f"{where['checkpoint_ns']}|"},
            "metadata": metadata,
        }
        steps = graph.saved_tasks(config, child)
        for call in (yield from _read(config, saver, steps, is_abandoned=is_abandoned)):
            if call.task is not None:
                inner.append(call)
                label = _description(values.get("messages"), call.task_call_id)
                saved = _with_task(saved, call, call.task | {"parent_id": task_id, **label})
            elif call.task_call_id:  # The items of a batch that have ended.
                inner.append(call._replace(inner_calls=()))
                saved = _with_task(saved, call)
    # The sub-agents of a compiled one belong to a tree of its own, and count as its usage.
    is_ours, agent = saved.run.get("id") == task_id, metadata.get("lc_agent_name", "")
    below = saved.run.get("tasks", ()) if is_ours else ()
    own = saved._replace(run=saved.run | {"tasks": []}) if is_ours else saved
    call_id = metadata.get("lc_tool_call_id")
    task = {
        "id": task_id,
        "agent": agent,
        "tool_call_id": call_id,
        "description": "",
        "status": UNFINISHED,
        "stop_reason": None,
        "error": None,
        "started_at": saved.run.get("started_at"),
        "duration": 0.0,
        "usage": _spent(own, values).as_record(),
        "guards": saved.run.get("guards", {}),
        "namespace": where["checkpoint_ns"],
    }
    compiled = None if is_ours else (agent, task_id)
    spent = _by_id([task, *below])
    return UnfinishedCall(saved, spent, is_abandoned, compiled, call_id, task, below, inner)


def _with_task(saved: Saved, call: UnfinishedCall, *task: Record) -> Saved:
    """A sub-agent's state, as if it had taken back the unfinished `task` of its own `call`."""
    private = {
        field: {**saved.private.get(field, {}), **call.saved.private.get(field, {})}
        for field in ("values", "outputs")
    }
    tasks = [*saved.run.get("tasks", ()), *task, *call.other_tasks]
    return Saved(saved.run | {"tasks": tasks}, saved.receipts, saved.private | private)


def _description(messages: Any, call_id: str | None) -> Record:
    for message in reversed(messages) if isinstance(messages, list) else ():
        for call in getattr(message, "tool_calls", ()):
            if call["id"] == call_id:
                return {"description": str(call["args"].get("description", ""))[:SUMMARY_CHARS]}
    return {}


def _by_id(tasks: Sequence[Record]) -> dict[str, usage.TokenUsage]:
    return {task["id"]: usage.total([task["usage"]]) for task in tasks}


def _spent(saved: Saved, values: dict[str, Any]) -> usage.TokenUsage:
    if saved.run:
        return usage.tree_total(saved.run)
    spent, messages = usage.TokenUsage(), values.get("messages")
    for message in reversed(messages) if isinstance(messages, list) else ():
        if str(getattr(message, "id", "")).startswith(BRIEF_ID):
            break  # The replies before a follow-up or a fork's brief have been counted.
        spent = spent.plus(usage.reported(message, None) or usage.TokenUsage())
    return spent
