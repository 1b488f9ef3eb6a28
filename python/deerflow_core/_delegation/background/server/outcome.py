"""Holds a server's task to its limits, and makes of its end what a local task would leave."""

from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage

from deerflow_core._core import usage
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.events import BRIEF_ID
from deerflow_core._core.run import TURN_CAPPED, DetachedStep, Run, StopTask
from deerflow_core._core.state import RECEIPTS, RUN, Record
from deerflow_core._core.steps import Steps
from deerflow_core._core.usage import TokenUsage
from deerflow_core._delegation import delegate, result
from deerflow_core._delegation.background.server.tally import Counted, Tally, tally
from deerflow_core._delegation.background.server.thread import Sighting
from deerflow_core._delegation.background.table import Entry
from deerflow_core._delegation.callback import UsageCallback
from deerflow_core._delegation.children import Child
from deerflow_core._delegation.finished import Finished
from deerflow_core._delegation.server_graph import ServerError
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.specs import Definition
from deerflow_core._delegation.supervise import Outcome
from deerflow_core._delegation.task import Delegation, Past
from deerflow_core._guards.budget.spending import TOKEN_CAPPED, Spending

CANCELLED, TIMED_OUT = "cancelled", "timed_out"
_GONE = "The server does not have this task. It was deleted there, or never arrived."


def passed_limit(
    settings: Settings, run: Run, agent: Definition, entry: Entry, seen: Sighting
) -> str | None:
    """Why a task that is under way must be stopped, if it must."""
    if not seen.active:
        return None
    limits = delegate.limits_of(settings, agent)
    if limits.timeout_seconds is not None and seen.seconds_in_run > limits.timeout_seconds:
        return TIMED_OUT
    work = _tally(entry, seen)
    replies = [message for message in work.messages if isinstance(message, AIMessage)]
    if not (replies and replies[-1].tool_calls):  # It may need no further model call.
        return None
    if limits.max_turns is not None and len(replies) >= limits.max_turns:
        return TURN_CAPPED
    calls = [usage.reported(reply, None) or TokenUsage() for reply in replies]
    # Its next call will be about as large as its last.
    seen_so_far = reduce(TokenUsage.plus, calls)
    sent = max(work.spent.input_tokens, seen_so_far.input_tokens) + calls[-1].input_tokens
    received = max(work.spent.output_tokens, seen_so_far.output_tokens) + calls[-1].output_tokens
    most, *parts = limits.tokens
    caps = (most or run.part(Spending).subagent_limit, *parts)
    counts = zip(caps, (sent + received, sent, received), strict=True)
    return TOKEN_CAPPED if any(cap and count > cap for cap, count in counts) else None


def finish(
    settings: Settings,
    call: ToolCall,
    agent: Definition,
    entry: Entry,
    seen: Sighting,
    stopped_for: str | None,
) -> tuple[Finished, Counted, Steps[None]]:
    """Books an ended attempt in the call's run. A caller that can wait runs the returned steps."""
    assert entry.server is not None and agent.runnable is not None
    work, started_at = _tally(entry, seen), entry.server["started_at"]
    # The task is set up as a local one would be, only to be handed what the server has done.
    task = delegate.start(
        settings,
        call,
        Child(definition=replace(agent, is_fork=False), graph=agent.runnable),
        call_id=entry.tool_call_id,
        description=entry.server["description"],
        brief="",
        state={},
        stream_writer=getattr(call.request.runtime, "stream_writer", None),
        past=Past((), work.earlier_receipts),
        place=delegate.Place(entry.attempt_id, call.config, False, started_at),
    )
    task.ticket.end("completed")  # It has had its turn on the server.
    briefs = (m for m in work.messages if isinstance(m, HumanMessage) and m.id == task.brief.id)
    task.brief = next(briefs, task.brief)
    record: Record = {"id": entry.attempt_id, "started_at": started_at, **work.run}
    record |= {"first_receipt": 0, "first_value": 0, "earlier": TokenUsage().as_record()}
    task.state = {"messages": work.messages, RUN: record, RECEIPTS: {"lines": work.receipts}}
    counter = UsageCallback(task)
    counter.read(work.messages)
    counter.top_up(work.spent)

    end = _ending(task, seen, stopped_for)
    telling = delegate.finish(task, end, max(seen.ended_at - started_at, 0.0))
    # It takes the writes that the collecting call is to make.
    step = DetachedStep(call.run, call.config, call.channels)
    finished = Finished.of(task, delegate.hand_back(task, end, step), dict(step.writes))
    notes = [*_earlier_answers(end), *finished.notes]
    return finished._replace(notes=notes), work.counted, telling


def _tally(entry: Entry, seen: Sighting) -> Tally:
    counted = Counted.from_record((entry.server or {})["counted"])
    return tally(seen.values, counted, delegate.brief_id(entry.attempt_id))


def _ending(task: Delegation, seen: Sighting, stopped_for: str | None) -> result.Ending:
    outcome: Outcome[Any]
    if stopped_for == CANCELLED:
        outcome = Outcome("cancelled")
    elif stopped_for == TIMED_OUT:
        outcome = Outcome("timed_out")
    elif stopped_for is not None:
        outcome = Outcome("failed", error=StopTask(stopped_for))
    elif seen.status == "success":
        structured = seen.values.get("structured_response")
        outcome = Outcome("completed", {**task.state, "structured_response": structured})
    else:
        status, cause = {
            "cancelled": (CANCELLED, "Its run was cancelled on the server."),
            "timeout": (TIMED_OUT, "Its run has reached the server's own time limit."),
        }.get(seen.status, ("failed", seen.error or "Its run has failed on the server."))
        outcome = Outcome("failed", error=ServerError(cause if seen.runs else _GONE))
        return replace(result.ending(task, outcome), status=status)
    return result.ending(task, outcome)


def _earlier_answers(end: result.Ending) -> list[str]:
    """Those that came before a queued message, and that nothing else would show."""
    return [
        f"Its answer before your follow-up: {reply.text}"
        for reply, then in pairwise(end.answer.messages)
        if isinstance(reply, AIMessage) and (then.id or "").startswith(BRIEF_ID)
    ]
