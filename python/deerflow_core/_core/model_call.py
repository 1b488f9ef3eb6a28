"""A model call's way through one layer. Stages decide, and this module acts on their decisions."""

import operator
from collections.abc import Callable, Collection
from types import GeneratorType
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain.agents.structured_output import StructuredOutputError
from langchain_core.messages import AIMessage, convert_to_messages

from deerflow_core import _native
from deerflow_core._core import closing, notices, results, usage
from deerflow_core._core.calls import SETUP_ONLY, ModelCall, Notice, Reconsider, Stop
from deerflow_core._core.events import GuardActed
from deerflow_core._core.run import LayerState
from deerflow_core._core.steps import Handle, Steps
from deerflow_core._host.providers import model_name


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
        run.task.check(run.record.usage.calls)
    if call.outer is not None:
        call.outer.has_inner_layer = True

    call.history = state.histories.pop() if state.histories else _native.History()
    misfit, is_decided = None, False
    try:
        new_notices, stop = yield from decide(call)
        is_decided = True
        if stop is None:
            messages = call.history.messages()
            if new_notices or run.notices:
                messages = notices.insert(call, new_notices, notice_names, messages)
            request = _request(call, messages)
            if call.stop_reason:
                request = closing.without_tool_use(request)
            call.is_sent = True
            try:
                response = results.as_response((yield Handle(handler, request)))
            except StructuredOutputError as error:
                # A reply that does not fit the schema was paid for all the same.
                if not isinstance(getattr(error, "ai_message", None), AIMessage):
                    raise
                response, misfit = ModelResponse([error.ai_message]), error
            if not call.has_inner_layer:  # Only the innermost layer sees each attempt.
                yield from book_usage(call, request, response)
            if call.stop_reason:
                response = closing.closed(call, response, call.stop_reason)
            call.response = response
    finally:
        if is_decided:  # Otherwise it may hold messages that the stages have not finished with.
            state.histories.append(call.history)
        if call.outer is not None:
            call.outer.usage = call.usage
        for waiting in call.stages.walk("after_model", call):
            yield from waiting

    if stop is not None:
        run.emit(GuardActed(stop.guard, "stopped"))
        return closing.stopped(call, stop.reason)
    if misfit is not None and call.response and not call.stop_reason:
        # A guard around this one may yet close the run with the reply, so it must be as edited.
        misfit.ai_message = results.reply_of(call.response) or misfit.ai_message
        raise misfit
    return call.response


def book_usage(
    call: ModelCall, request: ModelRequest[Any], response: ModelResponse[Any]
) -> Steps[None]:
    reply, name = results.reply_of(response), model_name(call.model)
    call.usage = usage.reported(reply, name)
    if call.usage is None:
        counted = yield from call.run.estimator.estimate(request, call.history, reply)
        call.usage = counted._replace(calls=1, model=name)
    call.run.book(call.usage)


def decide(call: ModelCall) -> Steps[tuple[list[Notice], Stop | None]]:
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
        for decision in call.stages.walk("before_model", call):
            if type(decision) is GeneratorType:
                decision = yield from decision
            if isinstance(decision, Notice):
                new_notices.append(decision)
                call.stop_reason = call.stop_reason or decision.stop_reason
            elif isinstance(decision, Stop):
                return new_notices, decision
            elif isinstance(decision, Reconsider):
                fresh, call.is_reconsidered = decision.indices, True
                break
        else:
            return new_notices, None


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
    if call.request_class and type(request) in (ModelRequest, call.request_class):
        return call.request_class(**vars(request) | changes)
    # Copying a request is among the slowest things in a step, so it is avoided where possible.
    sent, given = changes["messages"], request.messages
    if len(sent) == len(given) and all(map(operator.is_, sent, given)):
        del changes["messages"]
    changes = {name: new for name, new in changes.items() if new is not getattr(request, name)}
    return request.override(**changes) if changes else request
