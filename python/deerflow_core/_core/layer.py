"""Neighbouring guards, run as one middleware layer around each call."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from langchain.agents.middleware.types import (
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
)
from langchain_core.messages import ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from deerflow_core._core import handing_back, progress, results, side_calls, unfinished, usage
from deerflow_core._core.calls import CURRENT_CALL, SETUP_ONLY, Call, ModelCall, ToolCall
from deerflow_core._core.loaded_archive import LoadedArchive, load_archive
from deerflow_core._core.model_call import call_model
from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.run import LayerState, Run, StopTask, open_run
from deerflow_core._core.side_calls import METER
from deerflow_core._core.stage import ActiveGuards, Stage, StageFactory
from deerflow_core._core.state import PRIVATE, RUN, Record, Writes, saved
from deerflow_core._core.steps import Blocking, Steps, adrive, drive
from deerflow_core._core.thread_cache import ThreadCache
from deerflow_core._core.tool_call import call_tool
from deerflow_core._core.usage import TokenUsage
from deerflow_core._host import graph, retries
from deerflow_core._native import MessageCache

Handler = Callable[[Any], Any]
CallT = TypeVar("CallT", bound=Call)


class Layer:
    """The four wrap hooks. If a call passes several layers, the outermost saves for all of them.

    Args:
        returns_plain_response: The caller is a user's override, which expects a `ModelResponse`.
    """

    _observes = False
    _call_model = staticmethod(call_model)
    _call_tool = staticmethod(call_tool)

    def __init__(
        self, guards: Sequence[StageFactory], *, returns_plain_response: bool = False
    ) -> None:
        self._guards = guards
        self._roles = frozenset(guard._role for guard in guards)
        self._notice_names = {guard._notice_name for guard in guards}
        self._opens_child = any(guard._opens_child for guard in guards)
        self._returns_plain_response = returns_plain_response

    def wrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Any:
        return drive(self._model(request, handler))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Any:
        return await adrive(self._model(request, handler))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return drive(self._tool(request, handler))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        return await adrive(self._tool(request, handler))

    def _model(self, request: ModelRequest[Any], handler: Handler) -> Steps[Any]:
        call = ModelCall(request)
        self._open(call, var_child_runnable_config.get() or {}, call.thread or request.messages)
        run, token = call.run, CURRENT_CALL.set(call)
        # The user's middleware is behind the setup layer, and the guards count their own call.
        meter = (run.meter or side_calls.meter_of(run)) if self._roles == SETUP_ONLY else None
        meter_token = METER.set(meter)
        try:
            # Calls that had ended before the pause have saved their side calls.
            if run.resumed_at is not None:
                run.record.absorb(saved(call.channels, RUN).get("side_usage", {}))
            state = run.layers.get(self) or (yield from self._start(call))
            call.stages, call.cache = state.stages, state.cache
            response = yield from self._call_model(call, state, self._notice_names, handler)
            if run.hands_calls_back and call.outer is None:
                yield from handing_back.hand_back(call, response)
        except BaseException as error:
            if run.shared and call.outer is None:
                run.save_shared(call)
            elif call.outer is None:
                side_calls.keep_beside_checkpoint(run, call.config)
            progress.report_failure(run, error)
            raise
        finally:
            _leave(token, meter_token)
        if call.outer is not None:
            return response
        if run.observers:
            yield from progress.report_step(run, is_last=progress.ends_run(response))
        if run.shared:
            run.save_shared(call)
        elif RUN in call.channels:
            for part in run.parts_that_save:
                part.save(call)
            run.record.save(saved(call.channels, RUN), call.writes)
        else:
            return results.without_state(response) if call.channels else response
        if self._returns_plain_response or not isinstance(response, ModelResponse):
            graph.send(call.config, list(call.writes.items()))
            return response
        # Unlike a direct write, this is dropped if an outer hook raises, so the step can be rerun.
        return ExtendedModelResponse(response, Command(update=call.writes.copy()))

    def _tool(self, request: ToolCallRequest, handler: Handler) -> Steps[Any]:
        call = ToolCall(request)
        self._open(call, getattr(request.runtime, "config", None) or {}, None)
        run, token = call.run, CURRENT_CALL.set(call)
        # A sub-agent counts its own calls.
        is_ours = isinstance(request.tool, OwnTool) and self._roles != SETUP_ONLY
        meter_token = METER.set(None if is_ours else run.meter or side_calls.meter_of(run))
        try:
            call.stages = (run.layers.get(self) or (yield from self._start(call))).stages
            if run.review is not None and call.outer is None:
                result = yield from run.review(call, partial(self._call_tool, call, handler))
            else:
                result = yield from self._call_tool(call, handler)
            if call.guard_error is not None:
                raise call.guard_error
        except BaseException as error:
            if run.shared and call.outer is None:
                run.save_shared(call)
            elif call.outer is None:
                # Nothing is written. That would mark the step as done, and a resume would skip it.
                for part in run.parts:
                    if isinstance(part, Stage):
                        part.tool_failed(call)
                side_calls.keep_beside_checkpoint(run, call.config)
            retries.check_pause(error)
            progress.report_failure(run, error)
            if (
                isinstance(error, StopTask)
                and not call.outer
                and run.task
                and run.task.ticket.ended
            ):
                # LangGraph would save any other error, on a pool that may be closing, and log that.
                raise GraphBubbleUp from error
            raise
        finally:
            call.guard_error = None  # Its traceback refers to this call.
            _leave(token, meter_token)
        if call.outer is not None:
            return result
        if run.observers and getattr(request.tool, "return_direct", False):
            yield from progress.report_step(run, is_last=True)
        if run.shared:
            run.save_shared(call)
        elif RUN in call.channels:
            for part in run.parts_that_save:
                if part.saves_after_tools:
                    part.save(call)
            if run.record.unsaved_side_usage:
                with run.lock:
                    run.record.save_side_usage(call.writes)
            if call.writes:
                graph.send_with_result(call.config, list(call.writes.items()))
        if call.further_writes:
            graph.send_with_result(call.config, list(call.further_writes))
        return result if isinstance(result, ToolMessage) else results.without_our_keys(result)

    def _open(self, call: CallT, config: Any, messages: Any) -> None:
        """Joins the call that a layer around this one has opened, or else finds the run."""
        call.config, call.roles, call.key = config, self._roles, object()
        call.step_id = config.get("configurable", {}).get("checkpoint_ns")
        call.graph_channels = call.channels = channels = graph.channels(config)
        call.observes, outer = self._observes, CURRENT_CALL.get()
        if isinstance(outer, type(call)) and outer.graph_channels is channels:
            call.outer, call.run, call.writes = outer, outer.run, outer.writes
            call.channels = outer.channels
            return
        call.outer = None
        call.run = run = open_run(channels, config, messages, is_child=self._opens_child)
        if run.shared:
            call.channels, call.writes = {**channels, **run.shared.channels}, Writes()
            return
        call.writes = run.step_writes(call.step_id) if call.is_model_call else Writes()
        if config.get("configurable", {}).get(graph.RESUMING) and RUN in channels:
            side_calls.recall(run, config)

    def _start(self, call: Call) -> Steps[LayerState]:
        """Starts this layer's stages, at the first call that reaches it."""
        run = call.run
        yield from run.recovery.run(_recover(call))
        if isinstance(call, ModelCall) and call.outer is None:
            run.hands_calls_back = handing_back.runs_no_tools(call)
        guards = self._guards
        if run.outer_task and call.outer is None and "setup" not in self._roles:
            # This compiled sub-agent has no `Harness`, which would have started these guards.
            above = run.outer_task.parent.part(ActiveGuards).by_kind.values()
            guards = [*guards, *(guard for guard in above if guard._holds_in_compiled_agents)]
        start, cache = partial(run.part(ActiveGuards).start, guards, call), None
        # A guard that starts takes in its part of the archive.
        is_slow = run.invocation and run.part(LoadedArchive).bytes_read > results.LARGE
        stages = (yield Blocking(start)) if is_slow else start()
        if run.invocation and self._roles != SETUP_ONLY and not self._observes:
            # The layer around tool calls has the same guards in another order.
            edits = [edit for guard in guards if (edit := guard._edits(run)) is not None]
            cache = run.part(ThreadCache).get((run.agent, self._roles), MessageCache, edits)
        return run.layers.setdefault(self, LayerState(stages, cache))


def _leave(token: Any, meter_token: Any) -> None:
    try:
        CURRENT_CALL.reset(token)
        METER.reset(meter_token)
    except ValueError:  # The generator of an abandoned task is closed in another context.
        return


def _recover(call: Call) -> Steps[None]:
    """At a run's first call, reads the archive and what an unfinished tool step has left."""
    run = call.run
    if (run.task is not None and not run.task.may_delegate) or RUN not in call.channels:
        return
    if run.task is None:
        yield from load_archive(run)
    calls = []
    if run.resumed_at is None and run.task is None:  # A sub-agent never gets new input.
        last = saved(call.graph_channels, RUN)
        calls = yield from unfinished.of_abandoned_steps(call.config, last)
    elif run.resumed_at is not None and run.resumed_at == graph.current_checkpoint(call.config):
        calls = yield from unfinished.of_resumed_step(call.config)
    if unfinished.OPEN_BATCHES in (private := saved(call.channels, PRIVATE)):
        calls += yield from unfinished.of_abandoned_batches(call.config, private, run.record.id)
    if calls or unfinished.TASK_TABLE in run.saved.private:
        records = [run.saved.private, *(one.saved.private for one in calls)]
        calls += yield from unfinished.of_background_tasks(
            call.config, records, run.agent, run.record.id
        )
        _count_as_earlier(run, [one for one in calls if one.is_abandoned])
        run.recover(calls)


def _count_as_earlier(run: Run, calls: Sequence[unfinished.UnfinishedCall]) -> None:
    spent: dict[str, TokenUsage] = {}
    side_usage: dict[str, Record] = {}
    for one in calls:
        spent = one.spent | spent  # The latest attempt at a task comes first.
        if not one.spent:  # A task's side calls are part of what it has spent.
            side_usage |= one.saved.run.get("side_usage", {})
    # A model step that is resumed has taken in the calls of its earlier attempts.
    counted = run.saved.run.get("side_usage", {}) | run.record.unsaved_side_usage
    for key in side_usage.keys() - counted.keys():
        run.record.add_earlier(usage.total([side_usage[key]]))
    for task_id in spent.keys() - {task["id"] for task in run.saved.run.get("tasks", ())}:
        run.record.add_earlier(spent[task_id])
