"""A layer whose stages decide as usual, while each request and result passes through untouched."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from types import GeneratorType
from typing import Any, NamedTuple, Self

from langchain.agents.middleware.types import ModelRequest, ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp

from deerflow_core import _native
from deerflow_core._core import results
from deerflow_core._core.calls import SETUP_ONLY, Ask, Call, ModelCall, Refuse, Stop, ToolCall
from deerflow_core._core.events import GuardActed
from deerflow_core._core.faults import OBSERVER, log_fault, note_stop
from deerflow_core._core.layer import Handler, Layer
from deerflow_core._core.model_call import book_other_replies, book_usage, decide
from deerflow_core._core.reviews import Reviews, settle
from deerflow_core._core.run import LayerState
from deerflow_core._core.state import PRIVATE
from deerflow_core._core.steps import Handle, Steps
from deerflow_core._core.tool_call import is_unanswerable, pass_outwards, receive, rewrite
from deerflow_core._host import approvals
from deerflow_core._host.node import may_have_paused

# This is more than a call passes even if every guard is a layer by itself.
_MOST_LAYERS = 16


def _observe_model(
    call: ModelCall, state: LayerState, notice_names: Collection[str | None], handler: Handler
) -> Steps[Any]:
    run, request = call.run, call.request
    run.record.mode = "observe"
    if call.roles == SETUP_ONLY:
        return results.as_response((yield Handle(handler, request)))
    if call.outer is not None:
        call.outer.has_inner_layer = True
    call.stages = stages = _TolerantStages(call)  # type: ignore[assignment]
    call.history = state.histories.pop() if state.histories else _native.History()
    with _without_trace(call):
        list(stages.walk("prepare_request", call))
        call.messages = [call.system, *request.messages] if call.system else list(request.messages)
        notices, stop = yield from decide(call)
        for notice in notices:
            if notice.stop_reason:
                note_stop(run, notice.guard)
            else:
                run.emit(GuardActed(notice.guard, "warned"))
        if isinstance(stop, Stop):
            note_stop(run, stop.guard)
    call.is_sent, written = True, []
    try:
        response = results.as_response((yield Handle(handler, request)))
        with _without_trace(call):
            written = results.replies_of(response, request.messages)
            if not call.has_inner_layer:
                yield from book_usage(call, request, written)
        return response
    finally:
        book_other_replies(call, written)
        state.histories.append(call.history)
        if call.outer is not None:
            call.outer.usage = call.usage
        list(stages.walk("after_model", call))  # Without `call.response`, none of these waits.


def _observe_tool(call: ToolCall, handler: Handler) -> Steps[Any]:
    request, stages = call.request, _TolerantStages(call)
    if call.roles == SETUP_ONLY:
        return (yield Handle(handler, request))
    request, refusal = _as_answered(call)
    with _without_trace(call):
        if call.run.has_approvals:
            rewrite(call, approvals.as_reviewed(request, results.calls_of_turn(request)))
        # The call will run, so every guard judges it, even after one would have refused it.
        decisions = []
        for outcome in stages.walk("before_tool", call):
            decisions.append((yield from outcome) if type(outcome) is GeneratorType else outcome)
        questions = [one for one in decisions if isinstance(one, Ask)]
        is_refused = any(isinstance(one, Refuse) for one in decisions)
        is_refused = is_refused or any(is_unanswerable(one, call) for one in questions)
        settle(questions, "refuse" if is_refused else "ask")
        if is_refused or questions:
            call.report(OBSERVER, "would_refuse" if is_refused else "would_ask")
    result = None
    try:
        result = yield _Refusal(refusal) if refusal else Handle(handler, request)
    except Exception as error:
        if isinstance(error, GraphBubbleUp):
            raise
        call.error = error
    with _without_trace(call):
        is_message = isinstance(result, ToolMessage)
        receive(call, [result] if is_message else results.tool_messages(result, request))
        for waiting in stages.walk("after_tool", call):
            yield from waiting
        if call.outer is not None:
            call.notes = []
            pass_outwards(call, call.outer)
    try:
        if call.error is not None:
            raise call.error
    finally:
        call.error = None  # Its traceback refers to this call.
    return result


def _as_answered(call: ToolCall) -> tuple[ToolCallRequest, ToolMessage | None]:
    """A person's answer holds, if a guard asked for it while the harness was still enforcing."""
    if call.run.saved.run.get("mode") == "observe" or not may_have_paused(call.config):
        return call.request, None
    # The deployment that asked may have had other layers.
    for reviews in [Reviews(call, depth) for depth in range(1, _MOST_LAYERS + 1)]:
        answer = reviews.arguments_shown() or reviews.decide(call.request, [])
        while isinstance(answer, dict):
            changed: Any = {**call.request.tool_call, "args": answer}
            rewrite(call, call.request.override(tool_call=changed))
            answer = reviews.decide(call.request, [])
        if answer is not None:
            call.is_refused = True
            return call.request, results.refusal(call.request.tool_call, answer.text)
    return call.request, None


class _Refusal(NamedTuple):
    """The effect that stands in for a call which a person has rejected."""

    message: ToolMessage

    def run(self) -> ToolMessage:
        return self.message

    async def arun(self) -> ToolMessage:
        return self.message


class ObservingLayer(Layer):
    """Whatever fails on our side, the call is made exactly once and its outcome is returned."""

    _observes = True
    _call_model = staticmethod(_observe_model)
    _call_tool = staticmethod(_observe_tool)

    def _model(self, request: ModelRequest[Any], handler: Handler) -> Steps[Any]:
        return _despite_faults(super()._model, request, handler)

    def _tool(self, request: ToolCallRequest, handler: Handler) -> Steps[Any]:
        return _despite_faults(super()._tool, request, handler)


def _despite_faults(
    layer: Callable[[Any, Handler], Steps[Any]], request: Any, handler: Handler
) -> Steps[Any]:
    """Runs the layer's steps, and notes how the one that calls `handler` has ended."""
    steps, ended, failed = layer(request, handler), list[Any](), list[BaseException]()
    advance: Callable[[Any], Any] = steps.send
    outcome: Any = None
    try:
        while True:
            effect = advance(outcome)
            is_the_call = isinstance(effect, _Refusal) or getattr(effect, "func", None) is handler
            try:
                advance, outcome = steps.send, (yield effect)
                ended += [outcome] * is_the_call
            except BaseException as error:
                advance, outcome = steps.throw, error
                failed += [error] * is_the_call
    except StopIteration as end:
        return end.value
    except GraphBubbleUp:
        raise
    except Exception as error:
        if not failed or error is not failed[0]:
            log_fault(None, error)
    if failed:
        raise failed.pop()
    return ended[0] if ended else (yield Handle(handler, request))


@contextmanager
def _without_trace(call: Call) -> Iterator[None]:
    """Logs any fault, and drops what stages write to make later requests differ."""
    private = call.writes.pop(PRIVATE, None)
    try:
        yield
        if isinstance(call, ToolCall):
            outermost = next(call.layers())
            fault, outermost.guard_error = outermost.guard_error, None
            if fault is not None:
                raise fault
    except Exception as error:
        log_fault(call.run, error)
    finally:
        call.writes.pop(PRIVATE, None)
        if private is not None:
            call.writes[PRIVATE] = private


class _TolerantStages:
    """A layer's stages, of which one that fails does not keep the others from running."""

    def __init__(self, call: Call) -> None:
        self._stages, self._run = call.stages, call.run

    def walk(self, hook: str, *arguments: object) -> Self:
        self._walk, self.arguments = self._stages.walk(hook, *arguments), arguments
        return self

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        self._walk.arguments = self.arguments
        while True:
            try:
                outcome = next(self._walk)
            except StopIteration:
                raise
            except Exception as error:
                log_fault(self._run, error)
            else:
                return self._finish(outcome) if type(outcome) is GeneratorType else outcome

    def _finish(self, steps: Steps[Any]) -> Steps[Any]:
        try:
            return (yield from steps)
        except Exception as error:
            log_fault(self._run, error)
