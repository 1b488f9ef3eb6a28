"""Starts a task, and collects it. The two need not happen in the same tool call."""

import asyncio
import dataclasses
import hashlib
import os
import time
from typing import Any, NamedTuple

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from deerflow_core._core.events import (
    BRIEF_ID,
    BatchItem,
    TaskEnded,
    TaskInfo,
    TaskPaused,
    TaskQueued,
)
from deerflow_core._core.progress import report_failure
from deerflow_core._core.run import DetachedStep, Step, TaskLimits, TaskResult, notify
from deerflow_core._core.state import RUN, SUMMARY_CHARS, Record
from deerflow_core._core.steps import Steps
from deerflow_core._delegation import descendants, late_usage, replay, result
from deerflow_core._delegation.allowance import Allowance
from deerflow_core._delegation.approvals import hand_down_approvals
from deerflow_core._delegation.children import Child
from deerflow_core._delegation.fork import starting as fork
from deerflow_core._delegation.runner import Runner
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.specs import UNSET, Definition
from deerflow_core._delegation.state import Changes, changes, child_input
from deerflow_core._delegation.stream_events import StreamObserver, event_id
from deerflow_core._delegation.supervise import (
    Outcome,
    RunStoppedError,
    Supervisor,
    SuspendedError,
    Ticket,
)
from deerflow_core._delegation.task import Delegation, Past, Remains
from deerflow_core._delegation.team import Team
from deerflow_core._guards.budget.spending import Spending
from deerflow_core._host.providers import model_name


class Place(NamedTuple):
    """Where a task runs. `resumed` says whether it may have begun in an earlier invocation."""

    task_id: str
    config: RunnableConfig
    resumed: bool
    started_at: float | None = None


class Collected(NamedTuple):
    ending: result.Ending
    result: TaskResult
    changes: Changes


def start(
    settings: Settings,
    step: Step,
    child: Child,
    *,
    call_id: str,
    description: str,
    brief: str,
    state: Any,
    stream_writer: Any,
    past: Past | None = None,
    place: Place | None = None,
    item: BatchItem | None = None,
) -> Delegation:
    """Gives a task its input and its place in the queue. `state` is its parent's.

    Without a `place`, it runs inside the call. An `item` takes nothing of `max_per_run`.
    """
    run, agent, team = step.run, child.definition, step.run.part(Team)
    task_id, config, resumed, started_at = place or Place(
        new_task_id(step, call_id), var_child_runnable_config.get() or {}, step.is_resumed
    )
    started_at = started_at or time.time()
    origin = None
    if agent.is_fork:
        origin, brief, past = fork.begin(agent, child.inherited, step, brief, past)
    message = HumanMessage(run.redaction.redact(brief), id=brief_id(task_id))
    given = child_input(state, step.channels, agent.runnable)
    past = past or Past()
    given["messages"] = [*past.messages, message]
    above = run.task if isinstance(run.task, Delegation) else None
    # A sub-agent's own writer reaches only a caller who streams subgraphs.
    stream_writer = above.stream_writer if above else stream_writer
    parent_id, parent_call_id = (above.info.id, event_id(above.info)) if above else (None, None)
    name = model_name(child.model)
    task = Delegation(
        info=TaskInfo(task_id, agent.name, call_id, description, name, started_at, parent_id, item),
        parent=run,
        limits=limits_of(settings, agent),
        is_compiled=agent.runnable is not None,
        is_guarded=child.is_guarded,
        had_tools=child.has_tools,
        is_fork=agent.is_fork,
        origin=origin,
        permissions=agent.permissions and agent.permissions._policy,
        earlier_receipts=past.receipts,
        may_delegate=child.may_delegate,
        model=child.model,
        namespace=step.step_id,
        stream_writer=stream_writer,
        agent=child.graph,
        brief=message,
        given=given,
        config=config,
        dialect=settings.dialect,
        observers=[*run.observers, StreamObserver(stream_writer, config, parent_call_id)],
        resumed=resumed,
    )
    replay.recall(step.config, task)
    run.part(Spending)  # A spec's cap holds even if the lead has no budget.
    run.part(Allowance)
    hand_down_approvals(task, step)
    for part in run.parts:
        part.start_child(task)
    with run.lock:
        team.supervisor = team.supervisor or Supervisor(settings.max_concurrent)
    if above is None:
        _queue(task, team.supervisor)
        return task
    with above.parent.lock:
        above.check()  # Its thread may have come this far after it was stopped.
        _queue(task, above.ticket)
        above.children[task_id] = task
    return task


def _queue(task: Delegation, under: Supervisor | Ticket) -> None:
    task.ticket = under.submit(task.limits.timeout_seconds)
    task.emit(TaskQueued(task.info))


def withdraw(task: Delegation) -> None:
    """Ends a task that was queued and will not run. The stream has never heard of it."""
    task.ticket.end("cancelled")
    notify(task.parent.observers, _ended(task, result.ending(task, Outcome("cancelled"))))


def limits_of(settings: Settings, agent: Definition) -> TaskLimits:
    seconds = settings.timeout_seconds if agent.timeout_seconds is UNSET else agent.timeout_seconds
    return TaskLimits(
        max_turns=settings.max_turns if agent.max_turns is UNSET else agent.max_turns,
        timeout_seconds=seconds,
        tokens=(agent.token_limit, agent.input_limit, agent.output_limit),
        warn_at=agent.warn_at,
    )


def brief_id(task_id: str) -> str:
    return f"{BRIEF_ID}{task_id}"


def collect(task: Delegation, step: Step) -> Steps[Collected]:
    """Runs the task to its end, and adds what it leaves behind to the step's writes.

    A pause or a cancellation is raised, so that the task can resume.
    """
    try:
        end = yield from _ending(task, step)
        yield from finish(task, end)
        if task.ends[0].status != end.status:  # The task above it was stopped at that moment.
            raise RunStoppedError
    except BaseException:
        task.forget_run()
        descendants.forget(task)
        raise
    return hand_back(task, end, step)


def finish(task: Delegation, end: result.Ending, seconds: float | None = None) -> Steps[None]:
    """Ends the task and those below it at once. A caller that can wait runs the returned steps.

    `seconds` is how long it took, if it did not run under its ticket.
    """
    _cancel_children(task)
    event = _ended(task, end)
    return task.end(event if seconds is None else event._replace(duration=seconds))


def hand_back(task: Delegation, end: result.Ending, step: Step) -> Collected:
    """Adds what a task leaves behind after `finish` to the step's writes."""
    try:
        handed_back = TaskResult(task=task, answer=end.answer.text, stop_reason=end.stop_reason)
        absorb(handed_back, task.ends[0], step, task.info.started_at + task.ticket.queued_seconds)
    finally:
        task.forget_run()
        descendants.forget(task)
    # A child that was stopped has had its other effects too, so its finished steps count.
    return Collected(end, handed_back, changes(task.given, task.state, step.channels))


def absorb(result: TaskResult, ended: TaskEnded, step: Step, admitted_at: float) -> None:
    """Lets each part take back what it wants of a task, and writes the task's record."""
    task = result.task
    if task.may_delegate:
        result.receipts_below = descendants.receipts(task)
    for part in step.run.parts:
        part.absorb(result, step)
    own = task.run_record()
    record = task_record(ended, step, min(own.started_at, admitted_at), own.guards)
    if result.execution:
        record["execution"] = result.execution
    if ended.status in ("cancelled", "timed_out"):
        late_usage.watch(task, ended.usage)
    records = [descendants.with_earlier_usage(task, record), *descendants.records(task)]
    if isinstance(above := step.run.task, Delegation):
        record["calls"] = task.calls()
        above.children[task.info.id] = Remains(records, result.receipts or ())
    step.writes.extend(RUN, "tasks", records)


def _ending(task: Delegation, step: Step) -> Steps[result.Ending]:
    try:
        outcome = yield from Runner(task).supervise()
        if outcome.state == "cancelled":
            report_failure(task.parent, asyncio.CancelledError())
            raise RunStoppedError
    except GeneratorExit:
        raise
    except BaseException:
        task.ticket.end("cancelled")
        if task.ticket.state != "paused":
            finish(task, result.ending(task, Outcome("cancelled")))
        elif not task.ends:  # A background task above it has been suspended.
            task.emit(TaskPaused(task.info, task.usage(), task.ticket.running_seconds, []))
        raise
    if outcome.state == "paused":
        raise (yield from pause(task, outcome.error or SuspendedError()))
    try:
        end = replay.ending(step.config, task) or result.ending(task, outcome)
    except ValueError as error:  # The runnable returns no messages, which no model can put right.
        task.end(
            TaskEnded(
                task.info, task.usage(), task.ticket.running_seconds, "failed", error=str(error)
            )
        )
        raise
    if outcome.state != "completed" and not task.is_replayed:
        replay.remember(step.config, task, end)
    return end


def _cancel_children(task: Delegation) -> None:
    """Ends and absorbs the tasks that this one leaves behind, since their own calls never will."""
    if not task.may_delegate:
        return
    with task.parent.lock:
        children = list(task.children.values())
    for child in children:
        if isinstance(child, Delegation):
            child.ticket.end("cancelled")
            finish(child, result.ending(child, Outcome("cancelled")))
            step = DetachedStep(child.parent, child.config, {}, child.namespace)
            handed_back = TaskResult(task=child, answer="", stop_reason=None)
            admitted_at = child.info.started_at + child.ticket.queued_seconds
            absorb(handed_back, child.ends[0], step, admitted_at)


def pause(task: Delegation, cause: BaseException) -> Steps[BaseException]:
    """Tells the observers that a task has paused, and returns what its parent is to raise."""
    asked = [_naming(task, i) for i in cause.args[0]] if isinstance(cause, GraphInterrupt) else []
    ids = [one.id for one in asked]
    if not task.ends:
        yield from task.emit(TaskPaused(task.info, task.usage(), task.ticket.running_seconds, ids))
    return GraphInterrupt(asked) if asked else cause


def _ended(task: Delegation, end: result.Ending) -> TaskEnded:
    return TaskEnded(
        task.info,
        task.usage(),
        task.ticket.running_seconds,
        end.status,
        stop_reason=end.stop_reason,
        error=end.error,
        answer=end.answer.text,
        result=result.result_text(end, task.dialect),
        messages=[task.brief, *(m for m in end.answer.messages if m.id != task.brief.id)],
    )


def new_task_id(step: Step, call_id: str) -> str:
    """The same after a resume, and another for each run, call and retry."""
    place = step.step_id or os.urandom(8).hex()
    key, attempts = ascii((step.run.record.id, place, call_id)), step.run.part(Team).attempts
    attempts[key] += 1
    return "t" + hashlib.sha256(f"{key}{attempts[key]}".encode()).hexdigest()[:15]


def _naming(task: Delegation, asked: Interrupt) -> Interrupt:
    """A child's interrupt, saying who asks. Its id stays, so resuming by id works."""
    if not isinstance(asked.value, dict):
        return asked
    match asked.value.get("subagent"):
        case {"name": _, "task_id": _, "tool_call_id": _} if task.may_delegate or task.is_compiled:
            return asked  # A task below this one asks.
    asker: Record = {
        "name": task.info.agent,
        "task_id": task.info.id,
        "tool_call_id": task.info.tool_call_id,
    }
    if task.info.item:
        asker["item"] = task.info.item.position
    return dataclasses.replace(asked, value={**asked.value, "subagent": asker})


def task_record(end: TaskEnded, step: Step, started_at: float, guards: Record) -> Record:
    """The task's entry in its parent's state, which the report reads."""
    info, redaction = end.task, step.run.redaction
    record: Record = {
        "id": info.id,
        "agent": info.agent,
        "tool_call_id": info.tool_call_id,
        "description": info.description[:SUMMARY_CHARS],
        "status": end.status,
        "stop_reason": end.stop_reason,
        "error": end.error and redaction.redact_for_log(end.error)[:SUMMARY_CHARS],
        "started_at": started_at,
        "duration": end.duration,
        "usage": end.usage.as_record(),
        "guards": guards,
        "namespace": step.step_id,
    }
    if info.parent_id is not None:
        record["parent_id"] = info.parent_id
    if info.item:
        record["batch"], record["item"] = info.item
    # A report on `invoke`'s result has no vault, so it could not hide a value that has no cue.
    redacted = redaction.redact_for_log(info.description)[:SUMMARY_CHARS]
    if redacted != record["description"]:
        record["redacted_description"] = redacted
    return record
