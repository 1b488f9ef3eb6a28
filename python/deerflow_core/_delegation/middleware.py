"""Gives an agent the `task` tool."""

import copy
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self

from langchain.agents.middleware.types import ToolCallRequest
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from deerflow_core._core.calls import Call
from deerflow_core._core.middleware import GuardMiddleware
from deerflow_core._core.own_tool import TASK_TOOL
from deerflow_core._core.run import Run
from deerflow_core._core.stage import ActiveGuards, Stage
from deerflow_core._delegation import prompts
from deerflow_core._delegation.background import wording
from deerflow_core._delegation.background.server.tasks import is_on_server
from deerflow_core._delegation.background.stage import BackgroundStage
from deerflow_core._delegation.background.tools import background_tools
from deerflow_core._delegation.batch.stage import BatchStage
from deerflow_core._delegation.batch.tool import batch_tool
from deerflow_core._delegation.batch.wording import GUIDANCE as BATCH_GUIDANCE
from deerflow_core._delegation.children import Children
from deerflow_core._delegation.fork.parent import ParentStage
from deerflow_core._delegation.lead import LeadStage, RepairAfterCancelledTasks
from deerflow_core._delegation.registry import SubAgentRegistry
from deerflow_core._delegation.settings import Roster
from deerflow_core._delegation.specs import (
    UNSET,
    Definition,
    Spec,
    Tool,
    _Default,
    define,
)
from deerflow_core._delegation.task_call import run_task
from deerflow_core._delegation.tool import DelegationTool
from deerflow_core._delegation.uncollected import UncollectedTasks
from deerflow_core._errors import ConfigError
from deerflow_core._host.lean_nodes import make_running_graph_lean
from deerflow_core._host.tool_nodes import tools_by_name
from deerflow_core._host.tools import tool_name
from deerflow_core._host.tracing import policy_that_omits
from deerflow_core._host.unspanned import Unspanned
from deerflow_core._support.options import Limit, Seconds, check, checks_options
from deerflow_core._support.shell_names import SHELL_TOOLS

_REMEMBERED_RUNS = 1024
_OFFERS = 64
_FIFTY = _Default(50)


class SubAgentMiddleware(GuardMiddleware):
    """Lets an agent delegate. Its sub-agents run in parallel, under the guards that it has.

    Override `brief` to add to what a sub-agent is told. `None` lifts any limit.

    Args:
        subagents: Specs, or a `SubAgentRegistry`. `general-purpose` and `bash` are built in.
        model: The model of sub-agents that name none. By default, the lead's.
        tools: The tools of sub-agents that list none. By default, those offered to the lead.
        dialect: Whose `task` arguments and result strings to use.
        max_concurrent: Tasks of one run that run at once. The rest queue.
        max_per_response: `task` calls in one reply. The rest are refused.
        max_per_run: Tasks in one run. The rest are refused.
        timeout_seconds: Each task's deadline, from when it leaves the queue.
        max_turns: Each task's model calls.
        merge_usage: Add tasks' usage to the message that dispatched them. By default, only in
            the `deerflow` dialect.
        system_prompt: Replaces the guidance added to the system prompt; `None` adds none. It may
            hold `{available_agents}` and `{limits}`.
        task_description: Replaces the tool's description. It may hold `{available_agents}`.
        background: Add tools with which the lead starts tasks and goes on working. By default,
            only if a spec has a `graph_id`.
        pause_grace_seconds: How long a run that pauses or fails waits for each background task to
            finish its step. A step that is cut short is repeated when the run resumes.
        batch: Add `batch_task`, which makes a task of each item in a list.
        max_batch_items: Items in one batch. They do not count towards the limits on tasks.
        max_depth: How many levels of sub-agents there may be. With 1, only the lead delegates.
    """

    _role = "delegate"
    _kind = "subagents"
    # The model's and the tool's own spans have the request already.
    trace_policy = policy_that_omits("process_inputs")
    if not TYPE_CHECKING:
        wrap_model_call = Unspanned(GuardMiddleware.wrap_model_call)
        wrap_tool_call = Unspanned(GuardMiddleware.wrap_tool_call)
        awrap_model_call = Unspanned(GuardMiddleware.awrap_model_call)
        awrap_tool_call = Unspanned(GuardMiddleware.awrap_tool_call)

    @checks_options
    def __init__(
        self,
        *,
        subagents: Iterable[Spec] | SubAgentRegistry = (),
        model: BaseChatModel | str | None = None,
        tools: Sequence[Any] | None = None,
        dialect: Literal["deepagents", "deerflow"] = "deepagents",
        max_concurrent: Limit = 8,
        max_per_response: Limit = 10,
        max_per_run: Limit = _FIFTY,
        timeout_seconds: Seconds = 900,
        max_turns: Limit = 50,
        merge_usage: bool | None = None,
        system_prompt: str | None = prompts.GUIDANCE,
        task_description: str | None = None,
        background: bool | None = None,
        pause_grace_seconds: Seconds = 5,
        batch: bool = False,
        max_batch_items: Limit = 5000,
        max_depth: Limit = 1,
    ) -> None:
        super().__init__()
        if not isinstance(subagents, SubAgentRegistry):
            subagents = SubAgentRegistry(subagents)
        self.registry = subagents
        if max_per_run is _FIFTY:
            max_per_run = 50 if subagents._max_per_run is UNSET else subagents._max_per_run
        self.model = init_chat_model(model) if isinstance(model, str) else model
        self.dialect = dialect
        self.max_concurrent = max_concurrent
        self.max_per_response = max_per_response
        self.max_per_run = max_per_run
        self.timeout_seconds = timeout_seconds
        self.max_turns = max_turns
        self.merge_usage = dialect == "deerflow" if merge_usage is None else merge_usage
        if background is not None:
            check("background", bool, background)
        on_servers = [a.name for a in subagents._definitions() if is_on_server(a)]
        if on_servers and background is False:
            raise ConfigError(
                f"sub-agent {on_servers[0]!r} has a graph_id, which needs the background tools. "
                "Leave out background=False, or pass a RemoteGraph as its `runnable`."
            )
        self._has_background = bool(background or on_servers)
        self._pause_grace_seconds = pause_grace_seconds
        self._has_batches = batch
        self._max_batch_items = max_batch_items
        self._max_depth = max_depth
        defaults: Any = {"name": "defaults", "description": "", "tools": tools, "model": self.model}
        self._child_tools: Sequence[Tool] | None = define(defaults).tools
        self._guidance = system_prompt
        if system_prompt is prompts.GUIDANCE and self._has_background:
            self._guidance = system_prompt + wording.guidance(on_servers)
        if system_prompt is prompts.GUIDANCE and batch:
            self._guidance = f"{self._guidance}{BATCH_GUIDANCE}"
        self._description = task_description or prompts.TASK_DESCRIPTION
        self._children = Children(self.registry)
        if not self.registry.names:
            raise ConfigError("SubAgentMiddleware needs at least one sub-agent")
        self._reset()

    def brief(self, subagent_type: str, brief: str, request: ToolCallRequest) -> str:
        """The one message that a sub-agent starts from, given what the lead wrote."""
        return brief

    def _start(self, call: Call) -> list[Stage]:
        run = call.run
        run.reserved_prefixes = ("subagent_",)
        if not call.observes:
            make_running_graph_lean(call.config, inline_tool=TASK_TOOL)
        repairs = any(guard._role == "repair" for guard in run.part(ActiveGuards).by_kind.values())
        stages = [LeadStage(run, self), UncollectedTasks(run)]
        if self._has_background:
            stages.append(BackgroundStage(run, self))
        if self._has_batches:
            stages.append(BatchStage(run))
        if forks := {agent.name for agent in self.registry._definitions() if agent.is_fork}:
            stages.append(ParentStage(run, forks))
        return stages if repairs else [*stages, RepairAfterCancelledTasks(run)]

    def _for_child(self, run: Run) -> Self | None:
        return self._nested if self._max_depth is None or run.depth + 1 < self._max_depth else None

    @cached_property
    def _nested(self) -> Self:
        """The copy with which sub-agents delegate. It has only `task`, and hands on their tools."""
        other = copy.copy(self)
        other._has_background = other._has_batches = other.merge_usage = False
        other._child_tools = None
        other._guidance = self._guidance and prompts.NESTED_GUIDANCE
        other._reset()
        other._nested = other
        return other

    def _delegated_tools(self) -> set[str]:
        names = set(map(tool_name, self._child_tools or ()))
        for agent in self.registry._definitions():
            added = (tool for one in agent.middleware for tool in getattr(one, "tools", ()))
            names.update(map(tool_name, (*(agent.tools or ()), *added)))
            names.update(tools_by_name(agent.runnable))
        return names

    def _delegating_tools(self) -> list[BaseTool]:
        """Our own tools. Any that a subclass has added are ordinary ones."""
        return [tool for tool in self.tools if isinstance(tool, DelegationTool)]

    def _with_model(self, model: BaseChatModel | str) -> Self:
        """A copy whose sub-agents inherit `model`. The original may serve other agents."""
        other = copy.copy(self)
        other.model = init_chat_model(model) if isinstance(model, str) else model
        other._reset()
        return other

    def _reset(self) -> None:
        vars(self).pop("_nested", None)
        self._warned_of: set[str] = set()
        self._offers: dict[Roster, tuple[BaseTool, str]] = {}
        self._lead_models: OrderedDict[str, Any] = OrderedDict()
        task_tool, _ = self._offer(tuple((a.name, a.listing) for a in self._available(())))
        self.tools = [task_tool, *(background_tools(self) if self._has_background else ())]
        if self._has_batches:
            self.tools = [*self.tools, batch_tool(self)]

    def _available(self, usable: Iterable[Tool]) -> list[Definition]:
        tools = usable if self._child_tools is None else self._child_tools
        has_shell = any(tool_name(tool) in SHELL_TOOLS for tool in tools)
        return [
            agent for agent in self.registry._definitions() if has_shell or not agent.needs_shell
        ]

    def _offer(self, agents: Roster) -> tuple[BaseTool, str]:
        """The tool and the guidance that list these agents."""
        if offer := self._offers.get(agents):
            return offer
        roster = prompts.roster(agents)
        limits = prompts.limits(self.max_concurrent, self.max_per_response, self.max_per_run)
        tool = DelegationTool(
            name=TASK_TOOL,
            description=prompts.fill(self._description, available_agents=roster),
            args_schema=prompts.schema(self.dialect),
            steps=partial(run_task, self),
        )
        offer = tool, prompts.fill(self._guidance or "", limits=limits, available_agents=roster)
        if len(self._offers) >= _OFFERS:
            self._offers.clear()
        self._offers[agents] = offer
        return offer

    def _lead_model(self, run_id: str, model: object = None) -> object:
        """Remembers a run's model, since a resumed run starts at its tools and is not shown it."""
        if model is not None:
            self._lead_models[run_id] = model
            if len(self._lead_models) > _REMEMBERED_RUNS:
                self._lead_models.popitem(last=False)
        return model or self._lead_models.get(run_id)
