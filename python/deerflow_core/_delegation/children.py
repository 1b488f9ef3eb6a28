"""Builds a sub-agent's graph from its spec, under its parent's guards."""

import os
import re
import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from deerflow_core._core.layer import Layer
from deerflow_core._core.middleware import GuardMiddleware
from deerflow_core._core.own_tool import TASK_TOOL, OwnTool
from deerflow_core._core.run import CURRENT_TASK, Step
from deerflow_core._core.setup import RunSetup
from deerflow_core._core.stage import ActiveGuards, Middleware, StageFactory
from deerflow_core._core.state import GuardState
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._delegation.approvals import add_approvals
from deerflow_core._delegation.bridge import with_sync_form
from deerflow_core._delegation.fork import child as fork
from deerflow_core._delegation.fork.starting import like_parent
from deerflow_core._delegation.nesting import Delegating, HandedDown, Lineage, add_below, beside
from deerflow_core._delegation.registry import SubAgentRegistry
from deerflow_core._delegation.selectors import fitted
from deerflow_core._delegation.specs import Definition, Tool
from deerflow_core._delegation.state import child_schema, schema_key
from deerflow_core._errors import ConfigError
from deerflow_core._fusion.dispatcher import Dispatcher, flattened, refuse_observers
from deerflow_core._guards.budget.middleware import TokenBudgetMiddleware
from deerflow_core._guards.permissions.stage import INHERITED
from deerflow_core._host.binding import with_cache
from deerflow_core._host.graph import Channels
from deerflow_core._host.lean_nodes import make_lean
from deerflow_core._host.tools import tool_name
from deerflow_core._host.unspanned import Unspanned

_CACHED = 128


@dataclass(frozen=True, kw_only=True)
class Child:
    """A sub-agent that is ready to run."""

    definition: Definition
    graph: Runnable[Any, Any]
    model: object = None
    is_guarded: bool = False
    has_tools: bool = False
    may_delegate: bool = False
    inherited: Sequence[Tool] = ()
    # Whatever the cache's key names by `id`, so that no id is reused while the entry lives.
    parts: tuple[object, ...] = ()


class Children:
    """Each child is compiled once for each parent agent that it serves."""

    def __init__(self, registry: SubAgentRegistry) -> None:
        for agent in registry._definitions():
            refuse_observers(agent.middleware)
            if any(
                isinstance(m, GuardMiddleware) and m._role == "delegate"
                for m in flattened(agent.middleware)
            ):
                raise ConfigError(
                    f"sub-agent {agent.name!r}: middleware: only a compiled sub-agent can have a "
                    "roster of its own. Build it with create_agent, and pass it as `runnable`. Or "
                    "set max_depth, with which it delegates to the lead's sub-agents."
                )
        self._registry = registry
        self._built: OrderedDict[Hashable, Child] = OrderedDict()
        # By process, since one that is held during `fork` is never released in the child.
        self._locks: dict[int, threading.Lock] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_built": OrderedDict(), "_locks": {}}

    def get(self, agent: Definition, model: Any, tools: Sequence[Tool], step: Step) -> Steps[Child]:
        """The agent under the guards of `step.run`, with the `tools` that it may inherit."""
        if agent.runnable is not None:
            return Child(definition=agent, graph=agent.runnable)
        active = step.run.part(ActiveGuards)
        guards = [
            one
            for guard in active.by_kind.values()
            if (one := guard._for_child(step.run))
            and (one._role != "delegate" or agent.may_delegate)
        ]
        if step.run.review and INHERITED not in guards:
            guards.append(INHERITED)  # A review needs a layer of ours, which any guard brings.
        lineage = step.run.part(HandedDown).lineage if step.run.task else Lineage()
        spec, shared = agent, active.middleware
        if agent.is_fork:
            agent, model, tools = like_parent(agent, model, tools, step)
            shared, guards = [*shared, fork.PREFIX], [*guards, fork.GUARD]
        tool_keys = tuple(id(tool) if isinstance(tool, BaseTool) else repr(tool) for tool in tools)
        stack = frozenset(map(id, (*active.middleware, *guards, *lineage.extra_guards)))
        shape = (spec, agent.system_prompt, id(agent.response_format))
        key = (shape, id(model), tool_keys, stack, lineage.agents, schema_key(step.channels))

        def build() -> Child:
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                if key not in self._built:
                    self._built[key] = self._compile(
                        agent, model, tools, shared, guards, step.channels, lineage
                    )
                    if len(self._built) > _CACHED:
                        self._built.popitem(last=False)
                return self._built[key]

        return self._built.get(key) or (yield Blocking(build))

    def _compile(
        self,
        agent: Definition,
        model: Any,
        inherited: Sequence[Tool],
        shared: Sequence[Middleware],
        parents_guards: Sequence[StageFactory],
        channels: Channels,
        lineage: Lineage,
    ) -> Child:
        prompt, skill_tools = self._registry._prompt(agent)
        own, guards, extra = _stack(agent, shared, parents_guards, lineage)
        # The tools of shared middleware come with it, but only those that the child may use.
        names = {tool.name for one in shared for tool in getattr(one, "tools", ())}
        tools = agent.select_tools(inherited)
        if agent.tools is not None:
            tools = [tool for tool in inherited if tool_name(tool) in names] + tools
        tools = [t for one in agent.middleware for t in getattr(one, "tools", ())] + tools
        own, tools = fitted(own, [tool for tool in tools if not lineage.denies(tool)])
        has_tools = any(not isinstance(tool, OwnTool) for tool in tools)
        tools += [*skill_tools, *(tool for guard in guards for tool in getattr(guard, "tools", ()))]

        if may_delegate := any(guard._role == "delegate" for guard in guards):
            added = {one.name for one in own if not any(one is other for other in shared)}
            names_below = lineage.middleware_names | added
            guards.append(Delegating(Lineage(lineage.agents | {agent}, names_below, tuple(extra))))

        middleware: list[Middleware] = []
        if own or guards:
            stack = _ChildStack(own, guards)
            stack.tools = []
            middleware = [stack, *extra]
        if not guards:
            middleware.append(_LastTurn())
        graph = create_agent(
            model,
            [with_sync_form(tool) for tool in tools],
            system_prompt=prompt or None,
            middleware=middleware,
            response_format=agent.response_format,
            state_schema=child_schema(channels),
            # Each reply carries this name, and OpenAI refuses one with a space or a slash.
            name=re.sub(r"[\s<|\\/>]", "_", agent.name),
        )
        make_lean(graph.nodes, inline_tool=TASK_TOOL)
        return Child(
            definition=agent,
            graph=graph,
            model=model,
            is_guarded=bool(guards),
            has_tools=has_tools,
            inherited=inherited,
            may_delegate=may_delegate,
            parts=(*inherited, *shared, *parents_guards, lineage),
        )


class _LastTurn(AgentMiddleware[Any, Any, Any]):
    """Gives a child without guards a layer for its last turn, which makes that a closing turn."""

    _layer = Layer([])

    @Unspanned
    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        request = with_cache(request)
        return self._layer.wrap_model_call(request, handler) if _is_due() else handler(request)

    @Unspanned
    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        request = with_cache(request)
        return await (
            self._layer.awrap_model_call(request, handler) if _is_due() else handler(request)
        )


def _is_due() -> bool:
    task = CURRENT_TASK.get()
    return task is not None and task.is_on_last_turn()


class _ChildStack(Dispatcher):
    def __init__(self, own: list[Middleware], guards: list[StageFactory]) -> None:
        self._guards = guards
        self._for_children = [one for one in own if one is not fork.PREFIX]
        self.state_schema = GuardState if guards else self.state_schema
        listed = [guard for guard in guards if isinstance(guard, GuardMiddleware)]
        super().__init__([*own, *listed], name="Harness")

    def _internal_guards(self) -> tuple[Sequence[StageFactory], Sequence[StageFactory]]:
        internal = [guard for guard in self._guards if not isinstance(guard, GuardMiddleware)]
        setup = RunSetup(self._guards, middleware=self._for_children, is_child=True)
        return [setup] if self._guards else [], internal


def _stack(
    agent: Definition,
    shared: Sequence[Middleware],
    parents_guards: Sequence[StageFactory],
    lineage: Lineage,
) -> tuple[list[Middleware], list[StageFactory], list[Middleware]]:
    """A child's own middleware, its guards, and those of its spec that go inside them."""
    guards = {guard._kind: guard for guard in parents_guards}
    own = {one.name: one for one in flattened(shared)}
    listed = flattened(agent.middleware)
    if agent.interrupt_on:
        listed.append(HumanInTheLoopMiddleware(agent.interrupt_on))
    extra = list(lineage.extra_guards)
    for one in () if agent in lineage.agents else listed:
        if isinstance(one, HumanInTheLoopMiddleware):
            add_approvals(own, one)
        elif not isinstance(one, GuardMiddleware):
            for guard in guards.values():
                one = guard._around(one)
            # It replaces the harness's middleware of that name, but never that of a spec above.
            if one.name in lineage.middleware_names and one.name in own:
                add_below(own, one)
            else:
                own[one.name] = one
        elif (first := guards.setdefault(one._kind, one)) is not one:
            if one._second != "adds checks":
                raise ConfigError(
                    f"sub-agent {agent.name!r}: it already runs under its parent's "
                    f"{first.name}. Take {one.name} out of its `middleware`."
                )
            if one not in extra:
                extra.append(beside(one, [other.name for other in extra]))
    if agent.token_limit or agent.input_limit or agent.output_limit:
        guards.setdefault(TokenBudgetMiddleware._kind, TokenBudgetMiddleware())
    if agent.permissions:
        guards.setdefault(INHERITED._kind, INHERITED)
    # A `Harness` among the spec's middleware has been flattened, which leaves out its `guards`.
    nested = [one._judges() for one in agent.middleware if isinstance(one, Dispatcher)]
    found = [*guards.values(), *(g for g in chain.from_iterable(nested) if g is not INHERITED)]
    found.sort(key=lambda guard: guard._role == "delegate")  # It must be inside the others.
    # A child starts from a sound history, so repair alone is no reason to put our hooks in it.
    is_guarded = any(guard._role != "repair" for guard in found)
    return list(own.values()), found if is_guarded else [], extra
