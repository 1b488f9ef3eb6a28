"""What a sub-agent that delegates needs beside the `task` tool: its slot, and its restrictions."""

import copy
from collections.abc import Collection
from typing import NamedTuple

from langchain.agents.middleware import ModelCallLimitMiddleware, ToolCallLimitMiddleware
from langgraph.errors import GraphBubbleUp

from deerflow_core._core import results
from deerflow_core._core.calls import Call, ToolCall
from deerflow_core._core.run import Part, Run
from deerflow_core._core.stage import Middleware, Stage, StageFactory
from deerflow_core._core.steps import Steps
from deerflow_core._delegation.specs import Definition, Tool
from deerflow_core._delegation.supervise import Ticket, slot
from deerflow_core._delegation.tool import DelegationTool
from deerflow_core._host.exits import at_exit

_CallLimit = ModelCallLimitMiddleware | ToolCallLimitMiddleware


def may_delegate(run: Run) -> bool:
    """Whether this agent's `task` calls may start tasks."""
    return run.task is None or run.task.may_delegate


class Lineage(NamedTuple):
    """What the specs of the sub-agents above a task have added. It all holds for that task too."""

    agents: frozenset[Definition] = frozenset()
    # The names under which their middleware is in `ActiveGuards.middleware`.
    middleware_names: frozenset[str] = frozenset()
    # Their guards that add checks to one of the same kind.
    extra_guards: tuple[Middleware, ...] = ()

    def denies(self, tool: Tool) -> bool:
        return any(agent.denies(tool) for agent in self.agents)


class HandedDown(Part):
    """The lineage of this agent's sub-agents. That of a lead's is empty."""

    lineage = Lineage()


def beside(middleware: Middleware, names: Collection[str]) -> Middleware:
    """`middleware`, or a copy under another name if one of the same name is to run as well."""
    if middleware.name not in names:
        return middleware
    name, other = f"{middleware.name}-{len(names)}", copy.copy(middleware)
    other.__class__ = type(type(middleware).__name__, (type(middleware),), {"name": name})
    vars(other).pop("name", None)
    return other


def add_below(own: dict[str, Middleware], new: Middleware) -> None:
    """Adds a spec's middleware to its namesake from a spec above, so that both hold."""
    above = own[new.name]
    if isinstance(above, _CallLimit) and isinstance(new, _CallLimit):
        # Two of these would share their counters, and count each call twice.
        own[new.name] = both = copy.copy(above)
        for name in ("run_limit", "thread_limit"):
            limits = [limit for one in (above, new) if (limit := getattr(one, name)) is not None]
            setattr(both, name, min(limits, default=None))
    elif new is not above:
        new = beside(new, own)
        own[new.name] = new


class Delegating(StageFactory):
    """Is among the guards of a sub-agent that has the `task` tool."""

    _role = "delegate"
    name = ""

    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage

    def _start(self, call: Call) -> list[Stage]:
        call.run.part(HandedDown).lineage = self._lineage
        if call.run.task is None:
            return []
        ticket = call.run.task.ticket

        def leave(error: BaseException | None, is_done: bool) -> None:
            # A sync graph that fails would otherwise wait for its `task` calls to end.
            if error is not None and not isinstance(error, GraphBubbleUp):
                ticket.cancel_children()

        async def aleave(error: BaseException | None, is_done: bool) -> None:
            leave(error, is_done)

        at_exit(call.config, leave, aleave)
        return [_SlotStage(ticket)]


class _SlotStage(Stage):
    """The supervisor takes the slot of a task that has children, unless it has other work too."""

    def __init__(self, ticket: Ticket) -> None:
        self._ticket = ticket
        self._working: set[object] = set()

    def before_tool(self, call: ToolCall) -> Steps[None]:
        is_task = isinstance(call.request.tool, DelegationTool)
        if not is_task and len(results.calls_of_turn(call.request)) > 1:
            if (key := next(call.layers()).key) not in self._working:
                self._working.add(key)
                self._ticket.begin_work()
            yield from slot(self._ticket)

    def after_tool(self, call: ToolCall) -> Steps[None]:
        self.tool_failed(call)
        return slot(self._ticket)

    def tool_failed(self, call: ToolCall) -> None:
        if (key := next(call.layers()).key) in self._working:
            self._working.remove(key)
            self._ticket.end_work()
