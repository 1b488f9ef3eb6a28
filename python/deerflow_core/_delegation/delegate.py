"""One `task` call, from the brief to the writes that it leaves in the parent's state."""

from __future__ import annotations

import asyncio
import dataclasses
import hashlib
import json
import os
from typing import TYPE_CHECKING, Any

from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command, Interrupt

from deerflow_core import _native
from deerflow_core._core import results, usage
from deerflow_core._core.layer import ToolFrame
from deerflow_core._core.progress import record_failure
from deerflow_core._core.state import PRIVATE, RUN
from deerflow_core._core.steps import Steps
from deerflow_core._delegation import replay, result
from deerflow_core._delegation.children import Child
from deerflow_core._delegation.events import Events
from deerflow_core._delegation.runner import Runner
from deerflow_core._delegation.specs import UNSET, Definition
from deerflow_core._delegation.state import changes, child_input
from deerflow_core._delegation.supervise import Outcome, Supervisor
from deerflow_core._delegation.task import Task
from deerflow_core._delegation.unwind import own_pool
from deerflow_core._host.pregel import current_checkpoint, step_pool, widen

if TYPE_CHECKING:
    from deerflow_core._delegation.middleware import SubAgentMiddleware

_SUMMARY = 200
# Calls beyond these wait in the pool's own queue, which takes no thread.
_QUEUED_THREADS = 64


class _CancelledError(GraphBubbleUp):
    """LangGraph would save any other error, on a pool that is closing, and log that it cannot."""


def delegate(
    owner: SubAgentMiddleware,
    frame: ToolFrame,
    agent: Definition,
    child: Child,
    model: object,
    description: str,
    brief: str,
) -> Steps[ToolMessage | Command[Any]]:
    scope, request = frame.scope, frame.request
    task_id = _task_id(frame)
    task = Task(
        id=task_id,
        brief=HumanMessage(scope.hide(brief), id=f"brief-{task_id}"),
        call_id=request.tool_call["id"] or "",
        description=description,
        definition=agent,
        parent=scope,
        model_name=usage.model_name(model),
        max_turns=owner.max_turns if agent.max_turns is UNSET else agent.max_turns,
        timeout_seconds=owner.timeout_seconds
        if agent.timeout_seconds is UNSET
        else agent.timeout_seconds,
        had_tools=child.has_tools,
        guarded=child.guarded,
        resumed=scope.resumed_at is not None
        and scope.resumed_at == current_checkpoint(frame.config),
    )
    replay.recall(frame, task)
    given = child_input(request.state, frame.channels, agent.runnable)
    given["messages"] = [task.brief]
    config = var_child_runnable_config.get() or {}
    events = Events(task, request.runtime, config)
    runner = Runner(task, child.graph, dict(given), config, events)
    calls = len(results.calls_of_turn(request))
    has_own_cap = _open_tab(task)
    supervisor = scope.held.get("supervisor") or scope.held.setdefault(
        "supervisor", Supervisor(owner.max_concurrent)
    )
    if calls > 1:
        _make_room(frame, calls, owner.max_concurrent)
    task.ticket = supervisor.submit(task.timeout_seconds)
    try:
        end = yield from _run(frame, task, runner, events)
        if end.status == "completed":
            yield from events.send("completed", result=result.result_text(end, owner.dialect))
        else:
            yield from events.send(end.status, error=end.error)
        message = result.task_message(task, end, owner.dialect)
        _fold(frame, task, end, message)
        is_cut = end.stop_reason == "token_capped" and not has_own_cap
        if is_cut and scope.tree.account.is_capped(scope.tab):
            # The run's own cap cut its work short, even if the lead has room left to answer.
            scope.run["stop_reason"] = frame.writes.record(RUN)["stop_reason"] = "token_capped"
    finally:
        task.scope = None  # It refers back to the task.

    # A child that was stopped has had its other effects too, so its finished steps count.
    changed = changes(given, task.state, frame.channels)
    update = changed.update
    # A key with no reducer takes one write a step, so beside other calls it waits for the model's.
    if calls > 1 and RUN in frame.channels:
        frame.writes.include(PRIVATE, "parked", changed.parked)
    else:
        update |= changed.parked
    return Command(update={**update, "messages": [message]}) if update else message


def _run(frame: ToolFrame, task: Task, runner: Runner, events: Events) -> Steps[result.Ending]:
    """Runs the task to its end. A pause or a cancellation is raised, so that it can resume."""
    try:
        _journal(task, "running")
        outcome = yield from runner.supervise()
        if outcome.state == "cancelled":
            record_failure(task.parent, asyncio.CancelledError())
            raise _CancelledError("the run that this task is part of was stopped")
    except GeneratorExit:
        raise
    except BaseException:
        task.ticket.end("cancelled")
        end = result.ending(task, Outcome("cancelled"))
        _journal(task, end.status, end)
        events.write("cancelled", error=end.error)
        raise
    if outcome.state == "paused" and outcome.error is not None:
        _journal(task, "paused")
        if not isinstance(outcome.error, GraphInterrupt):
            raise outcome.error
        interrupts = [_naming(task, one) for one in outcome.error.args[0]]
        yield from events.send("paused", interrupt_ids=[one.id for one in interrupts])
        raise GraphInterrupt(interrupts)
    try:
        end = replay.ending(frame, task) or result.ending(task, outcome)
    except ValueError:  # The runnable returns no messages, which no model can put right.
        _journal(task, "failed")
        raise
    if outcome.state != "completed" and task.earlier_end is None:
        replay.remember(frame, task, end)
    _journal(task, end.status, end)
    return end


def _make_room(frame: ToolFrame, calls: int, slots: int | None) -> None:
    """Under `invoke` each task, running or queued, blocks a thread of a pool sized by CPUs."""
    if frame.config.get("max_concurrency") is None:
        extra = calls if slots is None else min(calls, slots + _QUEUED_THREADS)
        # The second is a `ToolNode`'s own, which has all the calls if they were not sent apart.
        for pool in filter(None, (step_pool(frame.config), own_pool())):
            widen(pool, extra)


def _task_id(frame: ToolFrame) -> str:
    """The same after a resume, and another for each run, call and retry."""
    place = frame.config.get("configurable", {}).get("checkpoint_ns") or os.urandom(8).hex()
    attempts = frame.scope.held.setdefault("attempts", {})
    key = ascii((frame.scope.run["id"], place, frame.request.tool_call["id"]))
    attempts[key] = attempts.get(key, 0) + 1
    return "t" + hashlib.sha256(f"{key}{attempts[key]}".encode()).hexdigest()[:15]


def _open_tab(task: Task) -> bool:
    """Returns whether the task has a cap of its own."""
    agent, account = task.definition, task.parent.tree.account
    budget: Any = task.parent.guards.get("budget")
    total = agent.token_limit or (budget.subagent_limit if budget else None)
    caps = {"total": total, "input": agent.input_limit, "output": agent.output_limit}
    if limits := [(measure, cap, (0, 0)) for measure, cap in caps.items() if cap]:
        account.limit_tab(task.id, limits, agent.warn_at)
    return bool(limits)


def _naming(task: Task, asked: Interrupt) -> Interrupt:
    """A child's interrupt, saying who asks. Its id stays, so resuming by id works."""
    if not isinstance(asked.value, dict):
        return asked
    asker = {"name": task.name, "task_id": task.id, "tool_call_id": task.call_id}
    return dataclasses.replace(asked, value={**asked.value, "subagent": asker})


def _fold(frame: ToolFrame, task: Task, end: result.Ending, message: ToolMessage) -> None:
    """Moves the child's record, receipts and stored outputs into the parent's state."""
    scope, attempt, run = frame.scope, frame.attempt, task.run()
    record = {
        "id": task.id,
        "agent": task.name,
        "tool_call_id": task.call_id,
        "description": task.description[:_SUMMARY],
        "status": end.status,
        "stop_reason": end.stop_reason,
        "error": end.error and scope.quotable(end.error)[:_SUMMARY],
        "started_at": min(
            run.get("started_at", float("inf")), task.started_at + task.ticket.queued_seconds
        ),
        "duration": task.ticket.running_seconds,
        "usage": task.usage(),
        "guards": run.get("guards", {}),
        "namespace": frame.config.get("configurable", {}).get("checkpoint_ns"),
    }
    receipts: Any = scope.guards.get("receipts")
    lines = task.receipts()
    # A compiled child without receipts of its own has done nobody knows what.
    if receipts and (task.guarded or lines):
        if not task.guarded:
            lines = receipts._signer.adopt(lines, task.name, task.id)
        # Middleware inside ours may run a call twice, under one receipt.
        attempt.children = [*(attempt.children or ()), *lines]
        checked, warning = _native.check_citations(end.answer.text, lines)
        record["execution"] = execution = json.loads(checked) | {"had_tools": task.had_tools}
        message.additional_kwargs[results.EXECUTION] = execution
        if warning and execution["bad_citations"]:
            attempt.notes.append(warning)
    attempt.verdicts.append(("task", end.stop_reason or end.status))
    attempt.raw = message.content
    frame.results += 1
    frame.writes.extend(RUN, "tasks", [record])
    private = task.state.get(PRIVATE) if task.guarded else None
    for ref in list(task.scope.outputs if task.scope else (private or {}).get("outputs", ())):
        scope.keep_output(ref, frame.writes)


def _journal(task: Task, status: str, end: result.Ending | None = None) -> None:
    tree = task.parent.tree
    if tree.journal is None:
        return
    work = (m for m in end.answer.messages if m.id != task.brief.id) if end else ()
    tree.journal._record_task(
        tree.run_id,
        task.id,
        tool_call_id=task.call_id,
        agent=task.name,
        description=task.description,
        status=status,
        stop_reason=end.stop_reason if end else None,
        started_at=task.started_at,
        duration=task.ticket.running_seconds,
        result=end.answer.text if end else None,
        error=end.error if end else None,
        messages=[task.brief, *work] if end else None,
    )
