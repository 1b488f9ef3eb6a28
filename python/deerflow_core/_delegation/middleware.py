"""Gives an agent the `task` tool."""

import copy
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from langchain.agents.middleware import TracePolicy, omit_payload
from langchain.agents.middleware.types import ToolCallRequest
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from deerflow_core._core.layer import Layer, ToolFrame
from deerflow_core._core.middleware import Guard, one_of, positive
from deerflow_core._core.scope import Scope
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._delegation import offered, prompts
from deerflow_core._delegation.children import Child, Children
from deerflow_core._delegation.delegate import delegate
from deerflow_core._delegation.lead import Lead
from deerflow_core._delegation.registry import SubAgentRegistry
from deerflow_core._delegation.result import refused_message
from deerflow_core._delegation.specs import (
    UNSET,
    Definition,
    Spec,
    Tool,
    _Default,
    define,
    tool_name,
)
from deerflow_core._delegation.tool import TASK_TOOL, DelegationTool, is_taken, mistake, past_limit
from deerflow_core._errors import ConfigError
from deerflow_core._guards.shell.middleware import SHELL_TOOLS
from deerflow_core._host.unspanned import Unspanned

_REMEMBERED_RUNS = 1024
_OFFERS = 64
_FIFTY = _Default(50)

Roster = tuple[tuple[str, str], ...]


class SubAgentMiddleware(Guard):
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
    """

    _stage = "subagents"
    # The model's and the tool's own spans have the request already.
    trace_policy = TracePolicy(process_inputs=omit_payload)
    if not TYPE_CHECKING:
        wrap_model_call = Unspanned(Guard.wrap_model_call)
        wrap_tool_call = Unspanned(Guard.wrap_tool_call)
        awrap_model_call = Unspanned(Guard.awrap_model_call)
        awrap_tool_call = Unspanned(Guard.awrap_tool_call)

    def __init__(
        self,
        *,
        subagents: Iterable[Spec] | SubAgentRegistry = (),
        model: BaseChatModel | str | None = None,
        tools: Sequence[Any] | None = None,
        dialect: Literal["deepagents", "deerflow"] = "deepagents",
        max_concurrent: int | None = 8,
        max_per_response: int | None = 10,
        max_per_run: int | None = _FIFTY,
        timeout_seconds: float | None = 900,
        max_turns: int | None = 50,
        merge_usage: bool | None = None,
        system_prompt: str | None = prompts.GUIDANCE,
        task_description: str | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(subagents, SubAgentRegistry):
            subagents = SubAgentRegistry(subagents)
        self.registry = subagents
        if max_per_run is _FIFTY:
            max_per_run = 50 if subagents._max_per_run is UNSET else subagents._max_per_run
        one_of("dialect", dialect, ("deepagents", "deerflow"))
        positive("max_concurrent", max_concurrent)
        positive("max_per_response", max_per_response)
        positive("max_per_run", max_per_run)
        positive("timeout_seconds", timeout_seconds, whole=False)
        positive("max_turns", max_turns)
        self.model = init_chat_model(model) if isinstance(model, str) else model
        self.dialect = dialect
        self.max_concurrent = max_concurrent
        self.max_per_response = max_per_response
        self.max_per_run = max_per_run
        self.timeout_seconds = timeout_seconds
        self.max_turns = max_turns
        self.merge_usage = dialect == "deerflow" if merge_usage is None else merge_usage
        defaults: Any = {"name": "defaults", "description": "", "tools": tools, "model": self.model}
        self._child_tools = define(defaults).tools
        self._guidance = system_prompt
        self._description = task_description or prompts.TASK_DESCRIPTION
        self._children = Children(self.registry)
        if not self.registry.names:
            raise ConfigError("SubAgentMiddleware needs at least one sub-agent")
        self._start()

    def brief(self, subagent_type: str, brief: str, request: ToolCallRequest) -> str:
        """The one message that a sub-agent starts from, given what the lead wrote."""
        return brief

    @cached_property
    def _alone(self) -> Layer:
        return Lead(self, plain=not super()._native_hook("model"))

    def _native_hook(self, hook: Literal["model", "tool"]) -> bool:
        return False

    def _with_model(self, model: BaseChatModel | str) -> Self:
        """A copy whose sub-agents inherit `model`. The original may serve other agents."""
        other = copy.copy(self)
        other.model = init_chat_model(model) if isinstance(model, str) else model
        other._start()
        return other

    def _start(self) -> None:
        self._offers: dict[Roster, tuple[BaseTool, str]] = {}
        self._lead_models: OrderedDict[str, Any] = OrderedDict()
        self.tools = [self._offer(tuple((a.name, a.description) for a in self._available(())))[0]]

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
            steps=self._task,
            takes_placeholders=True,
        )
        offer = tool, prompts.fill(self._guidance or "", limits=limits, available_agents=roster)
        if len(self._offers) >= _OFFERS:
            self._offers.clear()
        self._offers[agents] = offer
        return offer

    def _remember_model(self, scope: Scope, model: object) -> None:
        # A resumed run starts at its tools, before any hook has been shown the model.
        scope.held["model"] = self._lead_models[scope.run["id"]] = model
        if len(self._lead_models) > _REMEMBERED_RUNS:
            self._lead_models.popitem(last=False)

    def _task(self, frame: ToolFrame, arguments: dict[str, Any]) -> Steps[Any]:
        request = frame.request
        tools, agents = frame.scope.of_step(request.runtime, "agents", lambda: self._team(frame))
        if refusal := (
            mistake(arguments, self.dialect, agents)
            or past_limit(self, frame, agents)
            or is_taken(frame, agents[arguments["subagent_type"]])
        ):
            frame.attempt.refused = True
            frame.attempt.verdicts.append(("task", "refused"))
            frame.results += 1
            return refused_message(request.tool_call, refusal, self.dialect)
        agent, description = agents[arguments["subagent_type"]], arguments["description"]
        model, child = yield from self._child(frame, agent, tools)
        brief = self.brief(agent.name, arguments.get("prompt") or description, request)
        return (yield from delegate(self, frame, agent, child, model, description, brief))

    def _team(self, frame: ToolFrame) -> tuple[Sequence[Tool], dict[str, Definition]]:
        """The tools that sub-agents inherit, and the agents that can run with them."""
        tools = offered.inherited(frame) if self._child_tools is None else self._child_tools
        return tools, {agent.name: agent for agent in self._available(tools)}

    def _child(
        self, frame: ToolFrame, agent: Definition, tools: Sequence[Tool]
    ) -> Steps[tuple[Any, Child]]:
        if agent.runnable is not None:
            return None, Child(agent.runnable, guarded=False, has_tools=False)
        scope = frame.scope
        if isinstance(agent.model, str):
            model: Any = yield Blocking(self.registry._model, agent)
        else:
            model = agent.model or self.model or scope.held.get("model")
        model = model or self._lead_models.get(scope.run["id"])
        if model is None:
            raise ConfigError(
                f"Sub-agent {agent.name!r} inherits the lead's model, which is not known in a run "
                "that resumes in another process. Pass model= to Harness, and resume again."
            )
        key = self._children.key(agent, model, tools, scope, frame.channels)
        child = self._children.cached(key)
        if child is None:
            child = yield Blocking(
                self._children.build, key, agent, model, tools, scope, frame.channels
            )
        return model, child
