"""What a parent keeps of its last request, for its forks to start from."""

from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.tools import BaseTool

from deerflow_core._core import results
from deerflow_core._core.calls import ModelCall, SideRequest, ToolCall
from deerflow_core._core.own_tool import BATCH_TASK, START_TASK, TASK_TOOL, UPDATE_TASK, OwnTool
from deerflow_core._core.run import Part, Run, Step
from deerflow_core._core.sent import SentRequest
from deerflow_core._core.stage import Stage
from deerflow_core._core.state import PRIVATE, checked, saved
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._delegation.fork.record import record_of, request_in
from deerflow_core._delegation.specs import Tool
from deerflow_core._host.agent_factory import built_with
from deerflow_core._host.graph import checkpointer
from deerflow_core._host.providers import model_name
from deerflow_core._host.tool_nodes import tool_nodes

_FIELD = "fork"
_STARTING_TOOLS = frozenset({TASK_TOOL, START_TASK, BATCH_TASK})


class _Latest(Part):
    """The parent's latest request in this invocation."""

    request: SentRequest | None = None


class ParentStage(Stage):
    """The stage of an agent that can start the forks with these names."""

    def __init__(self, run: Run, forks: Collection[str]) -> None:
        run.keeps_requests = True
        self._latest = run.part(_Latest)
        self._forks = forks

    def after_model(self, call: ModelCall) -> Steps[None] | None:
        request = next(call.layers()).sent
        if call.response is None or request is None or isinstance(call.request, SideRequest):
            return None
        self._latest.request = request
        replies = results.replies_of(call.response, ())
        ids = [one["id"] for reply in replies for one in reply.tool_calls if self._may_fork(one)]
        return self._save(call, request, ids) if ids and checkpointer(call.config) else None

    def _may_fork(self, call: Any) -> bool:
        wanted = call["args"].get("subagent_type")
        is_named = isinstance(wanted, str) and wanted in self._forks
        return call["name"] == UPDATE_TASK or (call["name"] in _STARTING_TOOLS and is_named)

    def _save(self, call: ModelCall, request: SentRequest, ids: list[str | None]) -> Steps[None]:
        record = yield Blocking(record_of, request, call.thread, _registered(call))
        call.writes.record(PRIVATE)[_FIELD] = record | {"agent": call.run.agent, "calls": ids}


def last_request(step: Step, tools: Sequence[Tool] = ()) -> SentRequest:
    """The request that a fork which starts in this step is to extend.

    If it was not kept, this is what the graph was built with, and `tools`.
    """
    if (request := step.run.part(_Latest).request) is not None:
        return request
    model, system, response_format = built_with(step.config)
    record = checked(f"{PRIVATE}.{_FIELD}", saved(step.channels, PRIVATE).get(_FIELD))
    if record.get("agent") != step.run.agent:
        name = model_name(model)
        tools = [*(t for t in _registered(step).values() if isinstance(t, OwnTool)), *tools]
        return SentRequest(model, name, system, None, tools, None, {}, response_format, False)
    request = request_in(record, thread_of(step), _registered(step))
    # A reviewer has turned another call into one for a fork, so the record is of an older request.
    if isinstance(step, ToolCall) and step.name in _STARTING_TOOLS:
        request = request if step.id in record["calls"] else request._replace(messages=None)
    return request._replace(model=model, response_format=response_format)


def thread_of(step: Step) -> Sequence[Any]:
    """The messages in the parent's state."""
    if isinstance(step, ToolCall):
        return results.history_of(step.request)
    channel = step.channels.get("messages")
    return channel.get() if channel is not None and channel.is_available() else ()


def _registered(step: Step) -> dict[str, BaseTool]:
    nodes = tool_nodes(step.config) if step.graph_channels else ()
    return {name: tool for _, node in nodes for name, tool in node.tools_by_name.items()}
