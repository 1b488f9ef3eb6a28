"""Keeps the spend and receipts of a tool step that got new input in place of a resume.

LangGraph drops such a step's writes from the state, but its checkpointer still has them.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple

from deerflow_core._core import usage
from deerflow_core._core.results import TASK_ID
from deerflow_core._core.scope import saved
from deerflow_core._core.state import RECEIPTS, RUN, Record, checked
from deerflow_core._core.steps import Either, Steps
from deerflow_core._host import pregel

if TYPE_CHECKING:
    from deerflow_core._core.layer import Frame


class _Lines(NamedTuple):
    lines: list[str]
    # The name and task id of a compiled child, which signed them itself.
    signer: tuple[str, str] | None = None


def recover(frame: Frame) -> Steps[None]:
    """Before an invocation's first model call, adds that spend to the thread's total."""
    scope = frame.scope
    if scope.task is not None or scope.resumed_at is not None or "abandoned" in scope.held:
        return
    saver, run = pregel.checkpointer(frame.config), saved(frame.channels, RUN)
    spent: dict[str, Record] = {}
    receipts: list[_Lines] = []
    if run and saver is not None and pregel.sent_since(frame.config, RUN):
        where: Any = pregel.first_checkpoint(frame.config)
        # Back to the last model step: other input may have come since, and failed or paused too.
        while where and (step := (yield Either(saver.get_tuple, saver.aget_tuple, where))):
            then = step.checkpoint["channel_values"].get(RUN) or {}
            if then.get("updated_at") != run.get("updated_at"):
                break
            yield from _read_step(frame, saver, step, spent, receipts)
            # What comes before a fork was run on another branch.
            where = None if step.metadata.get("source") == "fork" else step.parent_config
    for ended in run.get("tasks", ()):
        spent.pop(ended["id"], None)
    # A hook around ours may make two calls at once.
    if scope.held.setdefault("abandoned", receipts) is receipts and spent:
        scope.run["earlier"] = usage.total([scope.run["earlier"], *spent.values()])


def keep_receipts(frame: Frame) -> None:
    """After that call, when the run's guards are known, adds those receipts to the ledger."""
    scope = frame.scope
    guard: Any = scope.guards.get("receipts")
    if not (found := scope.held.get("abandoned")) or guard is None:
        return
    scope.held["abandoned"] = []
    ledger = saved(frame.channels, RECEIPTS).get("lines", ())
    known, new = set(ledger), []
    for lines, signer in found:
        for line in guard._signer.adopt(lines, *signer) if signer else lines:
            if line not in known:
                known.add(line)
                new.append(line)
    frame.writes.extend(RECEIPTS, "lines", new)
    if not scope.resumed:
        scope.run["first_receipt"] += len(new)


def _read_step(
    frame: Frame,
    saver: BaseCheckpointSaver[Any],
    step: CheckpointTuple,
    spent: dict[str, Record],
    receipts: list[_Lines],
) -> Steps[None]:
    for namespace, writes in pregel.saved_tasks(frame.config, step):
        receipts.append(_Lines(_lines(writes)))
        ended = [one for key, value in writes if key == RUN for one in value.get("+tasks", ())]
        spent.update((one["id"], one["usage"]) for one in ended)
        if any(key == "messages" for key, _ in writes):
            continue
        where = {"configurable": {"thread_id": frame.scope.thread_id, "checkpoint_ns": namespace}}
        child = yield Either(saver.get_tuple, saver.aget_tuple, where)
        if child is None or not isinstance(task_id := child.metadata.get(TASK_ID), str):
            continue
        spent.setdefault(task_id, usage_of(child))
        values = child.checkpoint["channel_values"]
        if run := checked(RUN, values.get(RUN)):
            lines = checked(RECEIPTS, values.get(RECEIPTS)).get("lines", [])[run["first_receipt"] :]
            lines += _lines(write[1:] for write in child.pending_writes or ())
            signer = (child.metadata.get("lc_agent_name", ""), task_id)
            receipts.append(_Lines(lines, None if run["id"] == task_id else signer))


def _lines(writes: Iterable[tuple[str, Any]]) -> list[str]:
    return [line for key, value in writes if key == RECEIPTS for line in value.get("+lines", ())]


def usage_of(child: CheckpointTuple) -> Record:
    """What a child had used by this checkpoint of its own."""
    values = child.checkpoint["channel_values"]
    if run := checked(RUN, values.get(RUN)):
        return usage.tree_total(run)
    messages = values.get("messages")
    calls = filter(None, map(usage.reported, messages if isinstance(messages, list) else ()))
    return usage.total(usage.call_record("", "", None, used) for used in calls)
