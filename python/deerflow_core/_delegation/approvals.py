"""Keeps delegation from being a way round an approval."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.runtime import get_runtime

from deerflow_core._core import results
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.own_tool import BATCH_TASK, START_TASK, TASK_TOOL, UPDATE_TASK
from deerflow_core._core.run import Step
from deerflow_core._core.stage import ActiveGuards, Middleware
from deerflow_core._core.steps import Either, Steps, adrive, drive
from deerflow_core._core.tool_call import rewrite
from deerflow_core._delegation.specs import Definition, Tool
from deerflow_core._delegation.task import Delegation
from deerflow_core._errors import ConfigError
from deerflow_core._fusion.dispatcher import flattened
from deerflow_core._host.approvals import has_tool_hook, node_middleware
from deerflow_core._host.tools import tool_name

Approvals = HumanInTheLoopMiddleware[Any, Any, Any]
_STARTING_TOOLS = frozenset({START_TASK, UPDATE_TASK, BATCH_TASK})


def check_approvals(
    step: Step, agents: Iterable[Definition], tools: Sequence[Tool], *, inherited: bool
) -> None:
    """Refuses sub-agents that would get tools without the lead's approvals.

    `tools` go to those that list none, and are either `inherited` from the lead or were given.
    """
    shared = flattened(step.run.part(ActiveGuards).middleware)
    # It has a node even when it asks from its tool hook. So has a dispatcher that holds it.
    outer = [
        one
        for one in flattened(node_middleware(step.config, step.channels))
        if isinstance(one, HumanInTheLoopMiddleware) and not any(one is other for other in shared)
    ]
    if not outer:
        return
    agents = [agent for agent in agents if agent.runnable is None]
    inheriting = [a.name for a in agents if a.tools is None and a.select_tools(tools)]
    if inheriting and inherited:
        raise ConfigError(
            "This agent asks for approvals in middleware outside Harness, and these sub-agents "
            f"would inherit its tools without them: {', '.join(inheriting)}. Move the approval "
            "middleware into Harness(middleware=[...]), or give each sub-agent explicit `tools` "
            "and `interrupt_on` (and replace or turn off the built-in ones)."
        )
    # Deep Agents gives the lead's rules to a spec that has none, so silence is no consent.
    lead_only = _watched(outer) - _watched(shared)
    for agent in agents:
        names = lead_only.intersection(map(tool_name, agent.select_tools(tools)))
        if agent.interrupt_on is None and (unasked := names - _watched(agent.middleware)):
            raise ConfigError(
                f"This agent asks for approval of {', '.join(sorted(unasked))} in middleware "
                f"outside Harness, and sub-agent {agent.name!r} would not. Move the approval "
                "middleware into Harness(middleware=[...]), or give that sub-agent `interrupt_on` "
                "({} if it is not to ask)."
            )


def check_other_ways_to_delegate(step: Step, offered: Iterable[str]) -> None:
    """Refuses a lead that must ask before `task`, but not before another tool that starts one."""
    others = _STARTING_TOOLS.intersection(offered)
    watched = _watched(_own_approvals(step)) if others else set()
    if TASK_TOOL in watched and (unasked := others - watched):
        raise ConfigError(
            f"This agent asks for approval of {TASK_TOOL}, but could start a sub-agent unasked "
            f"with {', '.join(sorted(unasked))}. Give each of those a rule in `interrupt_on` too."
        )


def _watched(middleware: Iterable[Middleware]) -> set[str]:
    asking = (one for one in flattened(middleware) if isinstance(one, HumanInTheLoopMiddleware))
    return {name for one in asking for name in one.interrupt_on}


def add_approvals(own: dict[str, Middleware], new: Approvals) -> None:
    """Adds a spec's approvals to those of the whole tree, which it cannot loosen."""
    # Two of them would share one state key, and the second would discard a reviewer's edit.
    for name, tree in own.items():
        if isinstance(tree, HumanInTheLoopMiddleware):
            own[name] = both = copy.copy(tree)
            both.interrupt_on = dict(new.interrupt_on)
            for tool, rule in tree.interrupt_on.items():
                both.interrupt_on[tool] = _either(rule, new.interrupt_on.get(tool))
            return
    own[new.name] = new


def _either(tree: Any, spec: Any) -> Any:
    """The tree's rule, asking also whenever the spec's would."""
    first, second = tree.get("when"), spec and spec.get("when")
    if spec is None or first is None:
        return tree
    if second is None:
        return {key: value for key, value in tree.items() if key != "when"}
    return tree | {"when": lambda request: first(request) or second(request)}


def hand_down_approvals(task: Delegation, step: Step) -> None:
    """Has the rules of every agent above a compiled sub-agent hold in it, and in all below it."""
    above = step.run.task or step.run.outer_task
    if task.is_compiled or task.may_delegate:
        earlier = above.approvals_above if isinstance(above, Delegation) else ()
        task.approvals_above = [*earlier, *_own_approvals(step)]
    if not task.is_compiled:
        task.review = step.run.review
    elif task.approvals_above:
        task.review = partial(_review, task.approvals_above)


def _own_approvals(step: Step) -> list[Approvals]:
    """The approval middleware in the running agent's own graph, inside or outside `Harness`."""
    shared = step.run.part(ActiveGuards).middleware
    found = flattened([*node_middleware(step.config, step.graph_channels), *shared])
    return [one for one in found if isinstance(one, HumanInTheLoopMiddleware)]


def _review(
    above: Sequence[Approvals], call: ToolCall, run: Callable[[], Steps[Any]]
) -> Steps[Any]:
    """Lets the first of the middleware `above` that would ask about the call do so.

    A compiled graph cannot be given a node, so the middleware's hooks are run for this one call.
    """
    request = call.request
    middleware = next((one for one in above if _would_ask(one, request)), None)
    if middleware is None or _is_asked_anyway(call):
        return (yield from run())

    history, reply = results.history_of(request), results.reply_of_turn(request)
    alone = results.edited(reply or AIMessage(""), tool_calls=[request.tool_call])
    end = next((index for index, message in enumerate(history) if message is reply), None)
    state: Any = request.state if isinstance(request.state, Mapping) else {}
    state = {**state, "messages": [*history[:end], alone]}
    update = yield Either(middleware.after_model, middleware.aafter_model, state, get_runtime())
    written = (update or {}).get("messages") or [alone]
    if isinstance(written[-1], ToolMessage):  # The person has rejected the call, or answered it.
        return written[-1]

    def go_on(reviewed: ToolCallRequest) -> Steps[Any]:
        rewrite(call, reviewed.override(state=request.state))
        return run()

    # Older releases write an edit into the reply. Newer ones apply it in their tool hook.
    if not has_tool_hook(middleware):
        (edited,) = written[0].tool_calls
        tools = {tool.name: tool for tool in getattr(request.runtime, "tools", ())}
        tool = request.tool if edited["name"] == call.name else tools.get(edited["name"])
        return (yield from go_on(replace(request, tool=tool, tool_call=edited)))
    reviewed = request.override(state={**state, **(update or {}), "messages": history})
    return (
        yield Either(
            lambda: middleware.wrap_tool_call(reviewed, lambda one: drive(go_on(one))),
            lambda: middleware.awrap_tool_call(reviewed, lambda one: adrive(go_on(one))),
        )
    )


def _is_asked_anyway(call: ToolCall) -> bool:
    """Whether the agent's own middleware asks about the call, as the model has written it."""
    request = call.request
    written = [one for one in results.calls_of_turn(request) if one["id"] == call.id]
    if len(written) == 1:  # A provider may repeat an id.
        request = request.override(tool_call=written[0])
    return any(_would_ask(one, request) for one in _own_approvals(call))


def _would_ask(middleware: Approvals, request: ToolCallRequest) -> bool:
    rule: Any = middleware.interrupt_on.get(request.tool_call["name"])
    return rule is not None and (rule.get("when") is None or bool(rule["when"](request)))
