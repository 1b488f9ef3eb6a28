"""A model call: history repaired, redacted and admitted; then the model; then usage booked."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain.agents.structured_output import StructuredOutputError
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages

from deerflow_core import _native
from deerflow_core._core import closing, eviction, repair, results, usage
from deerflow_core._core.layer import Frame, Handler
from deerflow_core._core.steps import Blocking, Call, Steps
from deerflow_core._errors import ConfigError

if TYPE_CHECKING:
    from deerflow_core._core.pipeline import Pipeline

# A token for each character, so no real reference costs more.
_LONGEST_REF = "out_" + "a1" * 10


def guard_model_call(
    pipeline: Pipeline, frame: Frame, request: ModelRequest[Any], handler: Handler
) -> Steps[Any]:
    if pipeline.shell:
        pipeline.shell._warn_of_unguarded(request.tools)
    system = request.system_message
    if pipeline.receipts:
        system = pipeline.receipts._ask_to_cite(frame.scope, request, system)
    messages: list[Any] = [system, *request.messages] if system else list(request.messages)

    # Taken for the length of the call, since a hook around ours may make two at once.
    spare = frame.scope.held[pipeline]
    history = spare.pop() if spare else _native.History()
    prepared = yield from _prepare(pipeline, frame, request, history, messages)
    try:
        return (
            yield from _call(pipeline, frame, request, handler, history, prepared, bool(system))
        )
    finally:
        spare.append(history)


def _prepare(
    pipeline: Pipeline,
    frame: Frame,
    request: ModelRequest[Any],
    history: _native.History,
    messages: list[Any],
) -> Steps[_native.Prepared]:
    scope, budget = frame.scope, pipeline.budget
    try:
        fresh = history.update(messages)
    except AttributeError:  # An outer hook has added a tuple or a dict, which models accept.
        messages = convert_to_messages(messages)
        history.clear()
        fresh = history.update(messages)
    size = 0
    for index in fresh:
        view = yield from _view(pipeline, frame, request, messages[index])
        if view is not messages[index]:
            history.show(index, view)
        size += results.size_of(view.content)

    other_tokens = 0
    if budget and budget._counts(scope):
        other_tokens = yield from budget._other_tokens(scope, request)
    turn = pipeline.loops._turn(frame, request) if pipeline.loops else None
    facts = (usage.model_name(request.model) or "", scope.repairs, other_tokens)
    prepare = partial(pipeline.native.before_model, scope.native, history, facts, turn)
    prepared: _native.Prepared
    if size > results.LARGE or (pipeline.pii and scope.native.calls_host(pipeline.pii.redactor)):
        prepared = yield Blocking(prepare, True)
    else:
        prepared = prepare(True)
    if budget is None:
        return prepared

    if oldest := prepared.evict:
        if "output" not in scope.guards:
            raise ConfigError(
                "context_limit needs a place for the results that it evicts. Use Harness, or put "
                "ToolOutputMiddleware before TokenBudgetMiddleware."
            )
        for index in oldest:
            yield from eviction.evict(frame, request.runtime, messages[index])
        later = range(min(oldest), len(messages))
        for index in [*oldest, *(i for i in later if eviction.unbind(frame, messages[i]))]:
            history.show(index, (yield from _view(pipeline, frame, request, messages[index])))
        prepared = prepare(False)
    if _is_stop(prepared) and not budget._raises:
        prepared = yield from _make_room(pipeline, frame, request, history, messages, prepare)
    return prepared


def _view(
    pipeline: Pipeline, frame: Frame, request: ModelRequest[Any], message: BaseMessage
) -> Steps[BaseMessage]:
    """What the model is to see of a message, before redaction."""
    scope, view = frame.scope, message
    if pipeline.budget and scope.evicted:
        view = eviction.as_evicted(scope, view)
    if pipeline.output and isinstance(view, ToolMessage):
        view = yield from pipeline.output._bound_history(frame, request, view)
    if pipeline.receipts and isinstance(view, ToolMessage):
        view = pipeline.receipts._label(frame, view)
    if scope.repairs and isinstance(view, AIMessage):
        view = repair.with_usable_calls(view)
    return view


def _is_stop(prepared: _native.Prepared) -> bool:
    return (advice := prepared.budget) is not None and advice[0] == "stop"


def _make_room(
    pipeline: Pipeline,
    frame: Frame,
    request: ModelRequest[Any],
    history: _native.History,
    messages: list[BaseMessage],
    prepare: Callable[[bool], _native.Prepared],
) -> Steps[_native.Prepared]:
    """Saves the closing turn from results that were longer than the room kept for them."""
    unread, count = eviction.unread(messages), 0
    while _is_stop(prepared := prepare(False)) and count < len(unread):
        count = 2 * count + 1
        for index in unread[:count]:
            history.show(index, eviction.stand_in(messages[index], _LONGEST_REF))
    if _is_stop(prepared):
        history.clear()
        return prepared
    # That was a trial, since evicting is for good.
    pipeline.native.after_model(frame.scope.native, prepared, "", None)
    for index in unread[:count]:
        yield from eviction.evict(frame, request.runtime, cast(ToolMessage, messages[index]))
        history.show(index, (yield from _view(pipeline, frame, request, messages[index])))
    return prepare(False)


def _call(
    pipeline: Pipeline,
    frame: Frame,
    request: ModelRequest[Any],
    handler: Handler,
    history: _native.History,
    prepared: _native.Prepared,
    has_system: bool,
) -> Steps[Any]:
    scope, budget = frame.scope, pipeline.budget
    name, used, earlier = usage.model_name(request.model), None, frame.results
    misfit = None
    try:
        messages = prepared.messages
        if prepared.repaired:
            messages = repair.with_results(messages)
            scope.run["guards"] = scope.run["guards"] | {"history": {"repaired": 1}}
        reason = None
        if pipeline.loops and prepared.looping:
            reason = pipeline.loops._act(frame, messages, prepared.looping)
        if budget and (advice := prepared.budget):
            if advice[0] == "stop":
                return budget._stop(scope, request, *advice[1:])
            reason = reason or budget._act(frame, messages, *advice)
        if scope.notices:
            messages = closing.with_notices(scope, pipeline, messages)

        sent = _with_messages(request, messages, has_system)
        if reason:
            sent = closing.without_tool_use(sent)
        if pipeline.pii:
            sent = pipeline.pii._before_call(frame, sent)
        try:
            response = results.as_response((yield Call(handler, sent)))
        except StructuredOutputError as error:
            # A reply that does not fit the schema was paid for all the same.
            if not isinstance(getattr(error, "ai_message", None), AIMessage):
                raise
            response, misfit = ModelResponse([error.ai_message]), error

        reply = results.reply_of(response)
        used = usage.reported(reply)
        if used is None and budget:
            used = yield from budget._count_call(scope, request, history, reply)
        used = used or (0, 0, 0)
    finally:
        pipeline.native.after_model(scope.native, prepared, name or "", used and used[:2])
    if budget or ("budget" not in scope.guards and frame.results == earlier):
        scope.spend(name, used)
    frame.results += 1
    if reason:
        response = closing.closed(scope, request, response, reason)
    if pipeline.pii:
        response = yield from pipeline.pii._after_call(frame, response)
    if misfit is not None and not reason:
        # A guard around this one may yet close the run with it.
        misfit.ai_message = results.reply_of(response) or misfit.ai_message
        raise misfit
    return response


def _with_messages(
    request: ModelRequest[Any], messages: list[Any], has_system: bool
) -> ModelRequest[Any]:
    system, messages = (messages[0], messages[1:]) if has_system else (None, messages)
    is_same = (
        system is request.system_message
        and len(messages) == len(request.messages)
        and all(map(operator.is_, messages, request.messages))
    )
    # Copying a request is among the slowest things in a step.
    return request if is_same else request.override(system_message=system, messages=messages)


def call_unguarded(frame: Frame, request: ModelRequest[Any], handler: Handler) -> Steps[Any]:
    """Calls the model, and books its usage if no guard does."""
    earlier = frame.results
    response: ModelResponse[Any] = results.as_response((yield Call(handler, request)))
    if "budget" not in frame.scope.guards and frame.results == earlier:
        used = usage.reported(results.reply_of(response)) or (0, 0, 0)
        frame.scope.spend(usage.model_name(request.model), used)
    frame.results += 1
    return response
