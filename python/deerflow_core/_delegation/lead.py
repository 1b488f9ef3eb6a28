"""The lead's side of delegation: what its model is offered, and what is left for its next step."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from langchain.agents.middleware.types import ModelRequest, ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.ai import UsageMetadata, add_usage
from langchain_core.tools import BaseTool

from deerflow_core._core import results
from deerflow_core._core.layer import Frame, Handler, Layer, ToolFrame
from deerflow_core._core.model_call import call_unguarded
from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.pipeline import Pipeline
from deerflow_core._core.scope import saved
from deerflow_core._core.state import PRIVATE, RUN
from deerflow_core._core.steps import Call, Steps
from deerflow_core._core.usage import COUNTS
from deerflow_core._delegation import offered
from deerflow_core._delegation.approvals import check_heirs
from deerflow_core._delegation.resume import recover
from deerflow_core._delegation.specs import Tool, tool_name
from deerflow_core._delegation.state import overwritten
from deerflow_core._delegation.tool import TASK_TOOL, DelegationTool
from deerflow_core._errors import ConfigError
from deerflow_core._host import pregel

if TYPE_CHECKING:
    from deerflow_core._delegation.middleware import SubAgentMiddleware

_ATTRIBUTED = "subagent_token_usage_attributed"
_ROSTER_LINE = re.compile(r"^- ([^:\n]+): (.*)$", re.MULTILINE)


class TaskTool(Layer):
    """Adds our `task` tool at each call, so that a host's tool of that name stays within reach.

    Registering ours would silently replace the one of `create_deep_agent`, and lose its agents.
    """

    name = "task tool"

    def __init__(self, owner: SubAgentMiddleware) -> None:
        super().__init__()
        self._task_tool = owner.tools[0]

    def model(self, frame: Frame, request: ModelRequest[Any], handler: Handler) -> Steps[Any]:
        tools = [tool for tool in request.tools if tool_name(tool) != TASK_TOOL]
        if len(tools) != len(request.tools):
            frame.scope.held["host"] = next(t for t in request.tools if tool_name(t) == TASK_TOOL)
        return (yield Call(handler, request.override(tools=[self._task_tool, *tools])))

    def tool(self, frame: ToolFrame, request: ToolCallRequest, handler: Handler) -> Steps[Any]:
        if request.tool_call["name"] == TASK_TOOL:
            frame.host_tool = request.tool
            request = request.override(tool=self._task_tool)
        return (yield Call(handler, request))


class Lead(Layer):
    """The wrap hooks of `SubAgentMiddleware`."""

    def __init__(self, owner: SubAgentMiddleware, *, plain: bool) -> None:
        super().__init__(plain=plain)
        self._owner = owner
        self._warned: set[str] = set()
        self._repairer = Pipeline(())

    def model(self, frame: Frame, request: ModelRequest[Any], handler: Handler) -> Steps[Any]:
        owner, scope = self._owner, frame.scope
        scope.guards.setdefault("subagents", owner)
        if owner.model is None:
            owner._remember_model(scope, request.model)
        if owner.merge_usage:
            _merge_usage(frame, request.state.get("messages", ()))
        changes = self._offer(frame, request) | _unpark(frame, request)
        request = offered.follow(frame, request, changes)
        if self not in scope.held:
            # A cancelled delegation leaves calls with no result, which providers refuse.
            scope.held[self] = not scope.repairs and _has_unanswered_tasks(request.messages)
            scope.repairs |= scope.held[self]
        call = self._repairer.model if scope.held[self] else call_unguarded
        response = yield from call(frame, request, handler)
        offered.save(frame)
        return response

    def tool(self, frame: ToolFrame, request: ToolCallRequest, handler: Handler) -> Steps[Any]:
        scope, call = frame.scope, request.tool_call
        scope.guards.setdefault("subagents", self._owner)
        if scope.resumed_at is not None:
            yield from recover(frame)
        if isinstance(request.tool, DelegationTool):
            if not call.get("id"):
                raise ValueError("a task call needs a tool call id, and this one has none")
            frame.request, wanted = request, call["args"].get("subagent_type")
            host = frame.host_tool
            if host is None or not any(wanted == name for name, _ in self._hosted(host)):
                return (yield Call(handler, request))
            brief = call["args"].get("prompt") or call["args"].get("description")
            call = {**call, "args": {"description": brief, "subagent_type": wanted}}
            request = request.override(tool=host, tool_call=call)
        earlier = frame.results
        result = yield Call(handler, request)
        if frame.results != earlier or len(scope.guards) > 1:
            return result
        return results.map_tool_messages(result, lambda m: results.without_forgeries(scope, m))

    def _offer(self, frame: Frame, request: ModelRequest[Any]) -> dict[str, Any]:
        """The request's tools and prompt, listing the agents that this lead can use."""
        owner, scope = self._owner, frame.scope
        if not any(isinstance(tool, DelegationTool) for tool in request.tools):
            return {}
        usable = [tool for tool in request.tools if not isinstance(tool, OwnTool)]
        agents = owner._available(usable)
        if scope.held.get("checked") != usable:
            given = owner._child_tools
            check_heirs(frame, agents, usable if given is None else given, inherited=given is None)
            scope.held["checked"] = usable
        roster = (*((a.name, a.description) for a in agents), *self._hosted(scope.held.get("host")))
        ours, guidance = owner._offer(roster)
        tools = [ours if isinstance(tool, DelegationTool) else tool for tool in request.tools]
        if not guidance:
            return {"tools": tools}
        system = results.with_prompt(request.system_message, guidance)
        return {"tools": tools, "system_message": system}

    def _hosted(self, host: Tool | None) -> list[tuple[str, str]]:
        """The agents that only the host's `task` tool knows."""
        if not isinstance(host, BaseTool):
            return []
        if "subagent_type" not in (getattr(host.args_schema, "model_fields", None) or host.args):
            raise ConfigError("This agent has a tool named 'task', which Harness needs. Rename it.")
        names = {*self._owner.registry.names, "general-purpose"}
        start = host.description.find("\n- ") + 1
        listing = host.description[start:].partition("\n\n")[0]
        hosted = [entry for entry in _ROSTER_LINE.findall(listing) if entry[0] not in names]
        if new := [name for name, _ in hosted if name not in self._warned]:
            self._warned.update(new)
            warnings.warn(
                "These sub-agents run through the host's own task tool, unguarded: "
                f"{', '.join(new)}. To guard them, move them from its subagents= to "
                "Harness(subagents=...).",
                stacklevel=1,
            )
        return hosted


def _has_unanswered_tasks(messages: Sequence[Any]) -> bool:
    waiting: set[str | None] = set()
    for message in messages:
        if isinstance(message, ToolMessage):
            waiting.discard(message.tool_call_id)
        elif waiting:
            break
        elif isinstance(message, AIMessage):
            calls = message.tool_calls
            if any(call["name"] == TASK_TOOL for call in calls):
                waiting = {call["id"] for call in calls}
    return bool(waiting)


def _unpark(frame: Frame, request: ModelRequest[Any]) -> dict[str, Any]:
    """Writes the values that the last step's tasks left for keys with no reducer."""
    parked = saved(frame.channels, PRIVATE).get("parked")
    if not parked:
        return {}
    frame.writes.record(PRIVATE)["parked"] = {}
    # Those of a run that ended first must not replace what the caller has sent since.
    if saved(frame.channels, RUN).get("id") != frame.scope.run["id"]:
        return {}
    # Whatever has written such a key since, or does so in this step, is the later writer.
    plain = {key: value for key, value in parked.items() if overwritten(value) is value}
    stale = [key for key in plain if pregel.written_after(frame.config, key, PRIVATE)]
    parked = {key: value for key, value in parked.items() if key not in stale}
    pregel.give_way(frame.config, plain)
    frame.writes.update(parked)
    values = {key: overwritten(value) for key, value in parked.items()}
    return {"state": {**request.state, **values}}


def _merge_usage(frame: Frame, messages: Sequence[BaseMessage]) -> None:
    """Adds the last turn's tasks to the message that dispatched them, as DeerFlow does.

    Only now that a later reply exists: on the latest one, it would be taken for context size.
    """
    spent = {task["id"]: task["usage"] for task in saved(frame.channels, RUN).get("tasks", ())}
    marked: list[BaseMessage] = []
    for message in reversed(messages if spent else ()):
        fields = message.additional_kwargs
        if isinstance(message, ToolMessage):
            if fields.get(results.TASK_ID) in spent and not fields.get(_ATTRIBUTED):
                marked.append(
                    results.edited(message, additional_kwargs=fields | {_ATTRIBUTED: True})
                )
        elif isinstance(message, AIMessage):
            merged = message.usage_metadata
            for one in marked:
                used = spent[one.additional_kwargs[results.TASK_ID]]
                merged = add_usage(merged, cast(UsageMetadata, {key: used[key] for key in COUNTS}))
            rewritten = [results.edited(message, usage_metadata=merged), *marked]
            # Without ids, the rewritten messages would be added and not replace these.
            if marked and all(one.id for one in rewritten):
                frame.writes["messages"] = rewritten
            return
