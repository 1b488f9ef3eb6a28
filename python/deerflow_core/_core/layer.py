"""The base of every wrap hook of ours.

Guards may be fused into one layer, or be several with others' middleware between them. Either
way they share one frame for each call, and the outermost saves what they all wrote.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware.types import ExtendedModelResponse, ModelRequest, ToolCallRequest
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.types import Command

from deerflow_core._core import abandoned, progress, results
from deerflow_core._core.scope import Scope, open_scope, saved
from deerflow_core._core.state import RECEIPTS, RUN, Writes
from deerflow_core._core.steps import Call, Steps, adrive, drive
from deerflow_core._host import pregel

if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

Handler = Callable[[Any], Any]


class Frame:
    """One model call or one tool call, on its way through our layers."""

    def __init__(
        self, scope: Scope, config: RunnableConfig, channels: pregel.Channels, writes: Writes
    ) -> None:
        self.scope = scope
        self.config = config
        self.channels = channels
        self.writes = writes
        # Rises whenever a layer has had the model's or tool's own result, so outer ones can tell.
        self.results = 0


class Attempt:
    """What the guards know of one attempt at a tool call, for its receipt."""

    def __init__(self) -> None:
        self.verdicts: list[tuple[str, str]] = []
        self.is_open = False
        self.refused = False
        self.raw: Any = None
        self.ref: str | None = None
        self.children: list[str] | None = None
        # For the result's end, once a large one has been stored.
        self.notes: list[str] = []

    def take_notes(self) -> list[str]:
        notes, self.notes = self.notes, []
        return notes


class ToolFrame(Frame):
    request: ToolCallRequest
    attempt: Attempt
    # The registered tool named `task`, if ours stands in its place.
    host_tool: BaseTool | None = None


FRAME: ContextVar[Frame | None] = ContextVar("deerflow_core.frame", default=None)


class Layer:
    """The four wrap hooks, as drivers around `model` and `tool`.

    Args:
        child: This is the outermost layer of a sub-agent.
        plain: The caller is a user's override, which expects a plain `ModelResponse`.
    """

    def __init__(self, *, child: bool = False, plain: bool = False) -> None:
        self._child = child
        self._plain = plain

    def model(self, frame: Frame, request: ModelRequest[Any], handler: Handler) -> Steps[Any]:
        return (yield Call(handler, request))

    def tool(self, frame: ToolFrame, request: ToolCallRequest, handler: Handler) -> Steps[Any]:
        return (yield Call(handler, request))

    def wrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Any:
        return drive(self._model(request, handler))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Any:
        return await adrive(self._model(request, handler))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return drive(self._tool(request, handler))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return await adrive(self._tool(request, handler))

    def _model(self, request: ModelRequest[Any], handler: Handler) -> Steps[Any]:
        config: Any = var_child_runnable_config.get() or {}
        channels = pregel.channels(config)
        frame = FRAME.get()
        if type(frame) is Frame and frame.channels is channels:
            return (yield from self.model(frame, request, handler))

        history = request.state.get("messages") or request.messages
        scope = open_scope(channels, config, history, child=self._child)
        step = config.get("configurable", {}).get("checkpoint_ns")
        frame = Frame(scope, config, channels, scope.step_writes(step))
        token = FRAME.set(frame)
        try:
            yield from abandoned.recover(frame)
            response = yield from self.model(frame, request, handler)
        except BaseException as error:
            progress.record_failure(scope, error)
            raise
        finally:
            _leave(token)
        if scope.tree.journal is not None:
            yield from progress.record_step(scope, done=progress.ends_run(response))
        if RUN not in channels:
            return response
        abandoned.keep_receipts(frame)
        _chain_receipts(frame)
        scope.save_run(channels, frame.writes)
        if self._plain or isinstance(response, ExtendedModelResponse):
            pregel.send(config, list(frame.writes.items()))
            return response
        # Unlike a direct write, this is dropped if an outer hook raises, so the step can be rerun.
        return ExtendedModelResponse(
            results.as_response(response), Command(update=frame.writes.copy())
        )

    def _tool(self, request: ToolCallRequest, handler: Handler) -> Steps[Any]:
        config: Any = getattr(request.runtime, "config", None) or {}
        channels = pregel.channels(config)
        frame = FRAME.get()
        if type(frame) is ToolFrame and frame.channels is channels:
            return (yield from self.tool(frame, request, handler))

        scope = open_scope(channels, config, None, child=self._child)
        call_id = request.tool_call.get("id")
        frame = ToolFrame(scope, config, channels, Writes())
        frame.request, frame.attempt = request, Attempt()
        frame.writes.extend(RECEIPTS, "lines", scope.strays.pop(call_id, ()))
        token = FRAME.set(frame)
        try:
            result = yield from self.tool(frame, request, handler)
        except BaseException as error:
            # A write beside an exception would mark the step as done, and a resume would skip it.
            if RECEIPTS in frame.writes:
                scope.strays[call_id] = frame.writes[RECEIPTS]["+lines"]
            progress.record_failure(scope, error)
            raise
        finally:
            _leave(token)
        if scope.tree.journal is not None and getattr(request.tool, "return_direct", False):
            yield from progress.record_step(scope, done=True)
        if RUN in channels:
            scope.save_values(channels, frame.writes, everything=False)
            if frame.writes:
                pregel.send_with_result(config, list(frame.writes.items()))
        return results.without_our_keys(result)


def _leave(token: Any) -> None:
    try:
        FRAME.reset(token)
    except ValueError:  # The generator of an abandoned task is closed in another context.
        return


def _chain_receipts(frame: Frame) -> None:
    """Links the receipts of the last tool step, now that their order is known."""
    scope, writes = frame.scope, frame.writes
    while scope.strays:
        writes.extend(RECEIPTS, "lines", scope.strays.pop(next(iter(scope.strays))))
    guard: Any = scope.guards.get("receipts")
    if guard is None or scope.task is not None:
        return
    links = saved(frame.channels, RUN).get("links", ())
    lines = saved(frame.channels, RECEIPTS).get("lines", [])[len(links) :]
    if RECEIPTS in writes:
        lines += writes[RECEIPTS]["+lines"]
    if lines:
        writes.record(RUN)["+links"] = guard._signer.links(links[-1] if links else None, lines)
