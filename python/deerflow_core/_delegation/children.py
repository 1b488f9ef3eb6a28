"""Builds a sub-agent's graph from its spec, under its parent's guards."""

import os
import re
import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from deerflow_core._core.middleware import Guard
from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.policy import Policy
from deerflow_core._core.scope import Scope
from deerflow_core._delegation.approvals import add_approvals, flattened
from deerflow_core._delegation.bridge import with_sync_form
from deerflow_core._delegation.registry import SubAgentRegistry
from deerflow_core._delegation.selectors import fitted
from deerflow_core._delegation.specs import Definition, Tool, tool_name
from deerflow_core._delegation.state import child_schema, schema_key
from deerflow_core._errors import ConfigError
from deerflow_core._fusion.dispatcher import Dispatcher
from deerflow_core._guards.budget.middleware import TokenBudgetMiddleware
from deerflow_core._host.pregel import Channels

Middleware = AgentMiddleware[Any, Any, Any]

_CACHED = 128
# A second guard of these kinds only adds checks. A second of the others would count twice.
_STACKABLE = ("shell", "loops")


@dataclass(frozen=True)
class Child:
    graph: Runnable[Any, Any]
    guarded: bool
    has_tools: bool
    # Whatever the cache's key names by `id`, so that no id is reused while the entry lives.
    parts: tuple[object, ...] = ()


class Children:
    """Each child is compiled once for each parent agent that it serves."""

    def __init__(self, registry: SubAgentRegistry) -> None:
        for agent in registry._definitions():
            if any(getattr(m, "_stage", None) == "subagents" for m in flattened(agent.middleware)):
                raise ConfigError(
                    f"sub-agent {agent.name!r}: middleware: only a compiled sub-agent can have "
                    "sub-agents of its own. Build it with create_agent, and pass it as `runnable`."
                )
        self._registry = registry
        self._built: OrderedDict[Hashable, Child] = OrderedDict()
        # By process, since one that is held during `fork` is never released in the child.
        self._locks: dict[int, threading.Lock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Children, (self._registry,)

    def key(
        self, agent: Definition, model: Any, tools: Sequence[Tool], scope: Scope, channels: Channels
    ) -> Hashable:
        tool_keys = (id(tool) if isinstance(tool, BaseTool) else repr(tool) for tool in tools)
        stack = (id(one) for one in (*scope.shared, *scope.guards.values()))
        return agent, id(model), tuple(tool_keys), frozenset(stack), schema_key(channels)

    def cached(self, key: Hashable) -> Child | None:
        return self._built.get(key)

    def build(
        self,
        key: Hashable,
        agent: Definition,
        model: Any,
        inherited: Sequence[Tool],
        scope: Scope,
        channels: Channels,
    ) -> Child:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if key not in self._built:
                self._built[key] = self._compile(agent, model, inherited, scope, channels)
                if len(self._built) > _CACHED:
                    self._built.popitem(last=False)
            return self._built[key]

    def _compile(
        self,
        agent: Definition,
        model: Any,
        inherited: Sequence[Tool],
        scope: Scope,
        channels: Channels,
    ) -> Child:
        prompt, skill_tools = self._registry._prompt(agent)
        own, guards, extra = _stack(agent, scope)
        # The tools of shared middleware come with it, but only those that the child may use.
        shared = {tool.name for one in scope.shared for tool in getattr(one, "tools", ())}
        tools = agent.select_tools(inherited)
        if agent.tools is not None:
            tools = [tool for tool in inherited if tool_name(tool) in shared] + tools
        tools = [t for one in agent.middleware for t in getattr(one, "tools", ())] + tools
        own, tools = fitted(own, tools)
        has_tools = any(not isinstance(tool, OwnTool) for tool in tools)
        tools += [*skill_tools, *(tool for guard in guards for tool in guard.tools)]

        middleware: list[Middleware] = []
        if own or guards:
            stack = _Stack(own, guards, repairs=scope.repairs)
            stack.tools = []
            middleware = [stack, *extra]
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
        parts = (model, *inherited, *scope.shared, *scope.guards.values())
        return Child(graph, bool(guards), has_tools, parts)


class _Stack(Dispatcher):
    def __init__(self, own: list[Middleware], guards: list[Guard], *, repairs: bool) -> None:
        self._policy = [Policy(guards, repairs=repairs, child=True)] if guards else []
        super().__init__([*own, *guards], name="Harness")

    def _outer_layers(self) -> Sequence[Any]:
        return self._policy


def _stack(agent: Definition, scope: Scope) -> tuple[list[Middleware], list[Guard], list[Guard]]:
    """A child's own middleware, its guards, and those of its spec that go inside them."""
    guards = {stage: guard for stage, guard in scope.guards.items() if stage != "subagents"}
    own: dict[str, Middleware] = {one.name: one for one in flattened(scope.shared)}
    listed = flattened(agent.middleware)
    if agent.interrupt_on:
        listed.append(HumanInTheLoopMiddleware(agent.interrupt_on))
    extra = []
    for one in listed:
        if isinstance(one, HumanInTheLoopMiddleware):
            add_approvals(own, one)
        elif not isinstance(one, Guard):
            pii: Any = guards.get("pii")
            own[one.name] = pii._cover(one) if pii else one
        elif guards.setdefault(one._stage, one) is not one:
            if one._stage not in _STACKABLE:
                raise ConfigError(
                    f"sub-agent {agent.name!r}: it already runs under its parent's "
                    f"{guards[one._stage].name}. Take {one.name} out of its `middleware`."
                )
            extra.append(one)
    if agent.token_limit or agent.input_limit or agent.output_limit:
        guards.setdefault("budget", TokenBudgetMiddleware())
    return list(own.values()), list(guards.values()), extra
