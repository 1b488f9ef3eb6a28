"""A tool call's way through one layer. Stages decide, and this module acts on their decisions."""

import json
import operator
from collections.abc import Callable, Sequence
from types import GeneratorType
from typing import Any

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp

from deerflow_core import _native
from deerflow_core._core import results
from deerflow_core._core.calls import SETUP_ONLY, Ask, Refuse, ToolCall
from deerflow_core._core.reviews import Reviews, settle
from deerflow_core._core.stage import ActiveGuards
from deerflow_core._core.steps import Handle, Steps
from deerflow_core._host import approvals
from deerflow_core._host.content import noted
from deerflow_core._host.graph import checkpointer
from deerflow_core._host.node import may_have_paused
from deerflow_core._host.replies import in_kind
from deerflow_core._host.tool_runs import without_inspection


def call_tool(call: ToolCall, handler: Callable[[Any], Any]) -> Steps[Any]:
    run, outer = call.run, call.outer
    if call.roles == SETUP_ONLY:
        yield from judge(call, [call.stages])
        return (yield Handle(handler, call.request))
    if run.task is not None:
        run.task.check()
    if run.has_approvals:
        rewrite(call, approvals.as_reviewed(call.request, results.calls_of_turn(call.request)))
    call.is_recorded = outer is not None and outer.is_recorded

    stages = [call.stages]
    refusal = yield from _decide(call, stages)
    result: Any = None
    if refusal is not None:
        call.is_refused = True
        result = results.refusal(call.request.tool_call, refusal.text)
        result = in_kind(result, results.reply_of_turn(call.request))
        if not call.is_recorded:
            # In a plain list the recording guard may stand further in, where no refused call comes.
            guards = run.part(ActiveGuards)
            recorders = [guard for guard in guards.by_kind.values() if guard._role == "record"]
            stages.append(guards.start(recorders, call))
            yield from judge(call, stages[1:])
    else:
        if run.task is not None:  # The task may have ended while a guard was waiting.
            run.task.check()
        request = call.request
        if call.args is not request.tool_call["args"]:
            request = request.override(tool_call={**request.tool_call, "args": call.args})
        if run.has_approvals:
            request = approvals.as_checked(request)
        try:
            result = yield Handle(handler, without_inspection(request))
        except Exception as error:
            if isinstance(error, GraphBubbleUp):
                raise
            call.error = error

    is_message = isinstance(result, ToolMessage)
    found = [result] if is_message else results.tool_messages(result, call.request)
    receive(call, found)
    try:
        for one in stages:
            for waiting in one.walk("after_tool", call):
                yield from waiting
        if call.notes:
            _add_notes(call)
        if outer is not None:
            pass_outwards(call, outer)
        if call.error is not None:
            raise call.error
    finally:
        call.error = None  # Its traceback refers to this call.
    if all(map(operator.is_, call.messages, found)):
        return result
    if is_message:
        return call.messages[0]
    return results.with_tool_messages(result, found, call.messages)


def judge(
    call: ToolCall, stages: Sequence[_native.Stages]
) -> Steps[tuple[Refuse | None, list[Ask]]]:
    """Asks each stage. Returns the first refusal, or else the questions for a person."""
    questions: list[Ask] = []
    for one in stages:
        for decision in one.walk("before_tool", call):
            if type(decision) is GeneratorType:
                decision = yield from decision
            if isinstance(decision, Ask) and is_unanswerable(decision, call):
                questions.append(decision)
                decision = decision.otherwise
            if isinstance(decision, Refuse):
                settle(questions, "refuse")
                return decision, []
            if decision is not None:
                questions.append(decision)
    return None, questions


def is_unanswerable(question: Ask, call: ToolCall) -> bool:
    """Whether `question` gives way to its refusal, since nobody could answer it."""
    return question.otherwise is not None and checkpointer(call.config) is None


def _decide(call: ToolCall, stages: Sequence[_native.Stages]) -> Steps[Refuse | None]:
    """Asks the stages, and then a person if a stage wants that or did so before a pause."""
    request, kept_notes = call.request, call.notes[:]
    reviews = Reviews(call) if may_have_paused(call.config) else None
    new_args = reviews.arguments_shown() if reviews else None
    while True:
        if new_args is not None:
            # Every guard judges the changed call, also those in the layers around this one.
            request = request.override(tool_call={**request.tool_call, "args": new_args})
            rewrite(call, request)
            stages = [layer.stages for layer in call.layers()]
        refusal, questions = yield from judge(call, stages)
        if questions and reviews is None:
            reviews = Reviews(call)
        answer = reviews.decide(request, questions) if reviews else None
        if answer is None and refusal is None:
            return None
        call.notes = kept_notes  # The others speak of a call that was made.
        if not isinstance(answer, dict):
            return answer or refusal
        new_args, edit = answer, json.dumps(answer, ensure_ascii=False, default=str)
        kept_notes = [f"A person changed this call's arguments to: {edit}"]
        call.notes = kept_notes[:]


def rewrite(call: ToolCall, request: ToolCallRequest) -> None:
    call.request = request
    call.name, call.args = request.tool_call["name"], request.tool_call["args"]


def receive(call: ToolCall, messages: list[Any]) -> None:
    """Finds the call's own message, and removes fields that only we may set."""
    is_checked = call.whole_content is not None
    call.messages = messages = messages[:]
    for index, message in enumerate(messages):
        if message.additional_kwargs and not is_checked:
            messages[index] = results.without_forgeries(message, call.run.reserved_prefixes)
        if call.own is None and message.tool_call_id == call.id:
            call.own, call.returned = index, messages[index]
    if not is_checked and call.error is None:
        call.whole_content = "" if call.returned is None else call.returned.content


def _add_notes(call: ToolCall) -> None:
    # A layer further out that stores large results would store the notes too, so it adds them.
    if call.own is None or (call.outer and any("store" in c.roles for c in call.outer.layers())):
        return
    note = "\n\n".join(dict.fromkeys(call.notes))
    call.messages[call.own], call.notes = noted(call.messages[call.own], note), []


def pass_outwards(call: ToolCall, outer: ToolCall) -> None:
    outer.verdicts += call.verdicts
    outer.notes += call.notes
    outer.is_refused, outer.output_ref = call.is_refused, call.output_ref
    outer.whole_content, outer.stored = call.whole_content, call.stored
    if call.child_receipts is not None:
        # Middleware between the two layers may run a task twice, under one receipt.
        outer.child_receipts = [*(outer.child_receipts or ()), *call.child_receipts]
