"""A model call's way through one layer. Stages decide, and this module acts on their decisions."""

import operator
from collections.abc import Callable, Collection, Sequence
from functools import partial
from types import GeneratorType
from typing import Any, NamedTuple

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain.agents.structured_output import StructuredOutputError
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages

from deerflow_core import _native
from deerflow_core._core import closing, notices, omission, results, turns, usage
from deerflow_core._core.calls import (
    CURRENT_CALL,
    SETUP_ONLY,
    ModelCall,
    Notice,
    Postpone,
    Reconsider,
    Stop,
    StopReason,
)
from deerflow_core._core.events import GuardActed
from deerflow_core._core.reasoning import Reasoning
from deerflow_core._core.run import TURN_CAPPED, LayerState
from deerflow_core._core.sent import SentRequest
from deerflow_core._core.steps import Handle, Steps
from deerflow_core._host.agent_factory import fitted_to_its_model
from deerflow_core._host.providers import model_name, needs_alternating_turns
from deerflow_core._host.replies import bound_reasoning, is_binding_error, without_bound_reasoning
from deerflow_core._host.windows import unchained

_LAST_TURN = Notice(
    guard="turns",
    name="turn_limit",
    text=f"[TURN LIMIT REACHED] This is your last turn. {notices.ANSWER_NOW}",
    stop_reason=StopReason(TURN_CAPPED, "[Stopped: no turn was left to finish the work.]"),
)


def call_model(
    call: ModelCall,
    state: LayerState,
    notice_names: Collection[str | None],
    handler: Callable[[Any], Any],
) -> Steps[Any]:
    run = call.run
    for _ in call.stages.walk("prepare_request", call):
        pass
    given = call.request.messages
    call.messages = [call.system, *given] if call.system else list(given)
    if call.roles == SETUP_ONLY:
        return results.as_response((yield Handle(handler, _request(call, call.messages))))
    if run.task is not None:
        run.task.check(run.record.turns)
    run.record.mode = "enforce"
    if call.outer is not None:
        call.outer.has_inner_layer = True
    attempts = _attempts(call, state, notice_names, handler)
    return (yield from call.around(call, attempts) if call.around else attempts)


def _attempts(
    call: ModelCall,
    state: LayerState,
    notice_names: Collection[str | None],
    handler: Callable[[Any], Any],
) -> Steps[Any]:
    try:
        return (yield from _attempt(call, state, notice_names, handler))
    except Exception as error:
        if not (call.is_sent and call.should_retry and call.should_retry(call, error)):
            raise
        call.retried_after = error
    # The first attempt has ended in each stage's `after_model`, which has freed what it reserved.
    call.is_sent, call.is_reconsidered, call.heard = False, True, ()
    try:
        return (yield from _attempt(call, state, notice_names, handler))
    finally:
        call.retried_after = None  # Its traceback refers to this call.


def _attempt(
    call: ModelCall,
    state: LayerState,
    notice_names: Collection[str | None],
    handler: Callable[[Any], Any],
) -> Steps[Any]:
    run = call.run
    call.history = state.histories.pop() if state.histories else _native.History()
    misfit, is_decided, written = None, False, []
    task = run.limited_by
    if task is not None and task.is_on_last_turn() and not call.depth():
        call.stop_reason, task.has_closed = _LAST_TURN.stop_reason, True
        notice_names = [*notice_names, _LAST_TURN.name]
    try:
        new_notices, stop = yield from decide(call)
        is_decided = True
        if stop is None:
            if call.stop_reason is _LAST_TURN.stop_reason:
                new_notices.append(_LAST_TURN)
            messages = _messages_to_send(call, new_notices, notice_names)
            call.is_sent = True
            request, call.response, misfit, messages = yield from _send(call, messages, handler)
            written = results.replies_of(call.response, call.messages)
            if call.cache is not None:
                call.cache.keep(call.history)
            if not call.has_inner_layer:  # Only the innermost layer sees each attempt.
                yield from book_usage(call, request, written)
            if call.stop_reason:
                call.response = closing.closed(call, call.response, call.stop_reason)
    finally:
        if is_decided:  # Otherwise it may hold messages that the stages have not finished with.
            state.histories.append(call.history)
        if call.heard:
            book_other_replies(call, written)
        if call.outer is not None:
            call.outer.usage = call.usage
        for waiting in call.stages.walk("after_model", call):
            yield from waiting

    if isinstance(stop, Postpone):
        return stop.response
    if stop is not None:
        run.emit(GuardActed(stop.guard, "stopped"))
        return closing.stopped(call, stop.reason)
    for reply in written:
        if call.has_dropped_reasoning or (type(reply.content) is list and bound_reasoning(reply)):
            call.response = run.part(Reasoning).stamp(call, messages, written)
            break
    if misfit is not None and call.response and not call.stop_reason:
        # A guard around this one may yet close the run with the reply, so it must be as edited.
        misfit.ai_message = results.replies_of(call.response, ())[0]
        raise misfit
    return call.response


class _Sent(NamedTuple):
    request: ModelRequest[Any]
    response: ModelResponse[Any]
    misfit: StructuredOutputError | None
    """Is set if the reply does not fit the response schema. It was paid for all the same."""
    messages: list[BaseMessage]


def _send(
    call: ModelCall, messages: list[BaseMessage], handler: Callable[[Any], Any]
) -> Steps[_Sent]:
    # Turns are left out last, since notices and the stamps of reasoning refer to all the messages.
    kept = omission.without_earlier_turns(call.cut_id, messages) if call.cut_id else messages
    request = _request(call, kept)
    if call.run.keeps_requests:
        request = fitted_to_its_model(request, partial(_note_as_sent, call))
    may_need_fitting = (
        call.stop_reason
        or call.has_notices
        or call.cut_id
        or call.history.has_prompt_behind_result()
    )
    if may_need_fitting:
        request = fitted_to_its_model(request, partial(_fit, bool(call.stop_reason)))
    if call.adapt:
        request = fitted_to_its_model(request, call.adapt)
    if call.watch:
        request = fitted_to_its_model(request, call.watch)
    try:
        return _Sent(request, results.as_response((yield Handle(handler, request))), None, messages)
    except StructuredOutputError as error:
        if not isinstance(getattr(error, "ai_message", None), AIMessage):
            raise
        return _Sent(request, ModelResponse([error.ai_message]), error, messages)
    except Exception as error:
        # Claude rejects reasoning that was signed before this agent had our tools, or whose stamp
        # has been lost. A second attempt has none.
        can_drop = call.history.has_signed_reasoning and not call.has_dropped_reasoning
        if not (can_drop and is_binding_error(error)):
            raise
    call.has_dropped_reasoning = True
    return (yield from _send(call, list(map(without_bound_reasoning, messages)), handler))


def _note_as_sent(call: ModelCall, request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Is called again whenever middleware overrides the request, so the last note stands."""
    if CURRENT_CALL.get() is call:  # Otherwise a layer further in is at work, and notes its own.
        next(call.layers()).sent = SentRequest(
            model=request.model,
            model_name=model_name(request.model),
            system=request.system_message,
            messages=request.messages,
            tools=request.tools,
            tool_choice=request.tool_choice,
            settings=request.model_settings,
            response_format=request.response_format,
        )
    return request


def book_usage(
    call: ModelCall, request: ModelRequest[Any], written: list[AIMessage]
) -> Steps[None]:
    """Counts each reply. There are several if middleware inside ours has continued a turn."""
    run, name = call.run, model_name(call.model)
    replies: Sequence[AIMessage | None] = written
    for reply in replies or [None]:
        used = usage.reported(reply, name)
        if used is None:
            counted = yield from run.estimator.estimate(request, call.history, reply)
            used = counted._replace(calls=1, model=name)
        run.book(used, is_turn=call.usage is None)
        call.usage = call.usage or used


def book_other_replies(call: ModelCall, written: list[AIMessage]) -> None:
    """Counts the calls that protected models have made inside the handler for another purpose."""
    counted = [reply.id for reply in written]
    for reply_id, used in call.heard:
        if reply_id in counted:
            counted.remove(reply_id)
        else:
            call.run.book(used, is_turn=False)


def decide(call: ModelCall) -> Steps[tuple[list[Notice], Stop | Postpone | None]]:
    """Shows the stages each new message, and then the whole request."""
    try:
        fresh = call.history.update(call.messages)
    except AttributeError:  # An outer hook has added a tuple or a dict, which models accept.
        call.messages = convert_to_messages(call.messages)
        call.history.clear()
        fresh = call.history.update(call.messages)
    new_notices = []
    while True:
        for index in fresh:
            view = call.messages[index]
            for outcome in (walk := call.stages.walk("view", call, view)):
                view = ((yield from outcome) if type(outcome) is GeneratorType else outcome) or view
                walk.arguments = (call, view)
            if call.is_reconsidered or view is not call.messages[index]:
                call.history.show(index, view)
        if call.cache is not None:
            call.cache.recall(call.history, fresh)
        for decision in call.stages.walk("before_model", call):
            if type(decision) is GeneratorType:
                decision = yield from decision
            if isinstance(decision, Notice):
                new_notices.append(decision)
                call.stop_reason = call.stop_reason or decision.stop_reason
            elif isinstance(decision, Stop | Postpone):
                return new_notices, decision
            elif isinstance(decision, Reconsider):
                fresh, call.is_reconsidered = decision.indices, True
                break
        else:
            if call.cache is not None:
                call.cache.note_redactions(call.history)
            return new_notices, None


def _messages_to_send(
    call: ModelCall, new_notices: list[Notice], notice_names: Collection[str | None]
) -> list[BaseMessage]:
    history, messages = call.history, call.history.messages()
    if history.has_server_calls:
        messages = turns.without_abandoned_server_calls(messages)
    call.has_notices = bool(new_notices or call.run.notices)
    if call.has_notices:
        messages = notices.insert(call, new_notices, notice_names, messages)
    if history.has_signed_reasoning:
        messages = call.run.part(Reasoning).keep_valid(call, messages)
    return list(map(unchained, messages)) if call.is_unchained else messages


def _fit(is_closing: bool, request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Makes the changes to a request that depend on its model."""
    if needs_alternating_turns(request.model):
        messages: Any = turns.alternating(request.messages)
        request = request.override(messages=messages)
    return closing.without_tool_use(request) if is_closing else request


def _request(call: ModelCall, messages: list[Any]) -> ModelRequest[Any]:
    """The request with all that the stages have changed."""
    request = call.request
    changes: dict[str, Any] = {
        "system_message": messages[0] if call.system else None,
        "messages": messages[1:] if call.system else messages,
        "tools": call.tools,
        "state": call.state,
        "model": call.model,
    }
    if issubclass(call.request_class, type(request)):
        return call.request_class(**vars(request) | changes)
    # Copying a request is among the slowest things in a step, so it is avoided where possible.
    sent, given = changes["messages"], request.messages
    if len(sent) == len(given) and all(map(operator.is_, sent, given)):
        del changes["messages"]
    changes = {name: new for name, new in changes.items() if new is not getattr(request, name)}
    return request.override(**changes) if changes else request
