"""The lead's stages: they offer its model the `task` tool, and route that tool's calls."""

import warnings
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool

from deerflow_core._core import results
from deerflow_core._core.calls import Call, ModelCall, SideRequest, ToolCall
from deerflow_core._core.own_tool import DELEGATING_TOOLS, TASK_TOOL, OwnTool
from deerflow_core._core.run import Run
from deerflow_core._core.stage import Stage, StageFactory
from deerflow_core._core.state import PRIVATE, saved
from deerflow_core._delegation import merging
from deerflow_core._delegation.acceptance.criteria import criteria_in, with_criteria
from deerflow_core._delegation.approvals import check_approvals, check_other_ways_to_delegate
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.specs import Tool
from deerflow_core._delegation.team import ReportingRequest, Team
from deerflow_core._delegation.tool import DelegationTool
from deerflow_core._errors import ConfigError
from deerflow_core._guards.history.repair import RepairStage
from deerflow_core._host import deep_agents
from deerflow_core._host.tools import tool_name


class TaskToolOffer(StageFactory):
    """Adds our tools at each call, so that a host's tool named `task` stays within reach.

    Registering ours would silently replace the one of `create_deep_agent`, and lose its agents.
    """

    _role = "setup"
    name = ""

    def __init__(self, tools: Sequence[BaseTool]) -> None:
        self._tools = {tool.name: tool for tool in tools}

    def _start(self, call: Call) -> list[Stage]:
        return [_OfferStage(call.run.part(Team), self._tools)]


class _OfferStage(Stage):
    def __init__(self, team: Team, tools: dict[str, BaseTool]) -> None:
        self._team = team
        self._tools = tools
        self._latest: tuple[list[Tool] | None, list[Tool]] = (None, [])

    def prepare_request(self, call: ModelCall) -> None:
        if isinstance(call.request, SideRequest):
            return
        given, offered = self._latest
        if call.tools != given:
            rivals = {tool_name(t): t for t in call.tools if tool_name(t) in self._tools}
            self._team.host_tool = rivals.pop(TASK_TOOL, None)
            if taken := [name for name, t in rivals.items() if not isinstance(t, DelegationTool)]:
                raise ConfigError(
                    f"This agent has a tool named {taken[0]!r}, which Harness needs. Rename it. If "
                    "it is Deep Agents', move the specs with a graph_id to Harness(subagents=...)."
                )
            others = (t for t in call.tools if tool_name(t) not in self._tools)
            offered = [*self._tools.values(), *others]
            self._latest = (list(call.tools), offered)
        call.tools = offered[:]

    def before_tool(self, call: ToolCall) -> None:
        if call.name in self._tools and not isinstance(call.request.tool, DelegationTool):
            if call.name == TASK_TOOL:
                self._team.host_tool = call.request.tool
            call.request = call.request.override(tool=self._tools[call.name])


class LeadStage(Stage):
    def __init__(self, run: Run, settings: Settings) -> None:
        self._settings = settings
        self._team = run.part(Team)
        self._with_prompt = results.PromptAddition()
        # The tools of the latest request, what they became, and the guidance that went with them.
        self._latest: tuple[list[Tool] | None, list[Tool], str] = (None, [], "")

    def prepare_request(self, call: ModelCall) -> None:
        if isinstance(call.request, SideRequest):
            return
        settings, team = self._settings, self._team
        if settings.model is None:
            team.model = settings._lead_model(call.run.record.id, call.model)
        if settings.merge_usage:
            merging.merge_usage(call)
        if team.may_have_deferred and (deferred := saved(call.channels, PRIVATE).get("parked")):
            merging.write_deferred(call, deferred)
        given, tools, guidance = self._latest
        if call.tools != given:
            tools, guidance = self._offer(call)
            self._latest = (list(call.tools), tools, guidance)
        if guidance:
            call.system = self._with_prompt(call.system, guidance)
        call.tools = team.offered = tools[:]
        call.request_class = ReportingRequest

    def before_tool(self, call: ToolCall) -> None:
        if not isinstance(call.request.tool, DelegationTool):
            return
        if not call.id:
            raise ValueError("a task call needs a tool call id, and this one has none")
        if call.name != TASK_TOOL:
            return
        wanted, host = call.args.get("subagent_type"), self._team.host_tool
        if isinstance(host, BaseTool) and any(wanted == name for name, _ in self._hosted()):
            brief = call.args.get("prompt") or call.args.get("description")
            if brief and (criteria := criteria_in(call.args.get("acceptance_criteria"))):
                brief = with_criteria(brief, criteria)
                call.notes.append("[UNVERIFIED] No criteria can be checked for this sub-agent.")
            call.request = call.request.override(tool=host)
            call.args = {"description": brief, "subagent_type": wanted}

    def _offer(self, call: ModelCall) -> tuple[list[Tool], str]:
        """The request's tools and our guidance, listing the agents that this lead can use."""
        settings = self._settings
        if not any(isinstance(tool, DelegationTool) for tool in call.tools):
            return list(call.tools), ""
        usable = [tool for tool in call.tools if not isinstance(tool, OwnTool)]
        agents, given = settings._available(usable), settings._child_tools
        check_approvals(call, agents, usable if given is None else given, inherited=given is None)
        if call.run.task is None and len(settings.tools) > 1:
            check_other_ways_to_delegate(call, map(tool_name, call.tools))
        ours, guidance = settings._offer((*((a.name, a.listing) for a in agents), *self._hosted()))
        return [ours if _is_task_tool(tool) else tool for tool in call.tools], guidance

    def _hosted(self) -> list[tuple[str, str]]:
        """The agents that only the host's `task` tool knows."""
        host, settings = self._team.host_tool, self._settings
        if not isinstance(host, BaseTool):
            return []
        if not deep_agents.takes_subagent_type(host):
            raise ConfigError("This agent has a tool named 'task', which Harness needs. Rename it.")
        names = {*settings.registry.names, "general-purpose"}
        hosted = [entry for entry in deep_agents.listed_agents(host) if entry[0] not in names]
        if new := [name for name, _ in hosted if name not in settings._warned_of]:
            settings._warned_of.update(new)
            warnings.warn(
                "These sub-agents run through the host's own task tool, unguarded: "
                f"{', '.join(new)}. To guard them, move them from its subagents= to "
                "Harness(subagents=...).",
                stacklevel=1,
            )
        return hosted


def _is_task_tool(tool: Tool) -> bool:
    return isinstance(tool, DelegationTool) and tool.name == TASK_TOOL


class RepairAfterCancelledTasks(RepairStage):
    """Without `Harness`, repairs a history only if a cancelled `task` call has no result in it."""

    _is_needed: bool | None = None

    def prepare_request(self, call: ModelCall) -> None:
        if self._is_needed is None:
            self._is_needed = _has_unanswered_tasks(call.request.messages)

    def view(self, call: ModelCall, message: AIMessage) -> BaseMessage | None:
        return super().view(call, message) if self._is_needed else None

    def before_model(self, call: ModelCall) -> None:
        if self._is_needed:
            super().before_model(call)


def _has_unanswered_tasks(messages: Sequence[Any]) -> bool:
    waiting: set[str | None] = set()
    for message in messages:
        if isinstance(message, ToolMessage):
            waiting.discard(message.tool_call_id)
        elif waiting:
            break
        elif isinstance(message, AIMessage):
            calls = message.tool_calls
            if any(call["name"] in DELEGATING_TOOLS for call in calls):
                waiting = {call["id"] for call in calls}
    return bool(waiting)
