"""One call of the `task` tool: it starts a task, waits for it, and turns it into a result."""

from collections.abc import Sequence
from typing import Any

from langgraph.types import Command

from deerflow_core._core import results
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.state import PRIVATE, RUN
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._delegation import delegate, refusals, result
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.specs import Definition, Tool
from deerflow_core._delegation.task import Delegation
from deerflow_core._delegation.team import Team
from deerflow_core._errors import ConfigError
from deerflow_core._host.threads import add_threads

# Calls beyond these wait in the pool's own queue, which takes no thread.
_QUEUED_THREADS = 64


def run_task(settings: Settings, call: ToolCall, arguments: dict[str, Any]) -> Steps[Any]:
    request = call.request
    tools, agents = call.run.part(Team).agents.get(request.runtime, lambda: _agents(settings, call))
    if refusal := refusals.refusal(settings, call, arguments, agents):
        call.report("task", "refused")
        if refusal.limit:
            call.report("task_limit", refusal.limit)
        message = result.refused_message(request.tool_call, refusal.text, settings.dialect)
        call.is_refused, call.whole_content = True, message.content
        return message

    agent, description = agents[arguments["subagent_type"]], arguments["description"]
    model = yield from _model(settings, call, agent)
    child = yield from settings._children.get(agent, model, tools, call)
    calls, slots = len(results.calls_of_turn(request)), settings.max_concurrent
    if calls > 1 and call.config.get("max_concurrency") is None:
        # Under `invoke` each task, running or queued, blocks a thread of a pool sized by CPUs.
        add_threads(call.config, calls if slots is None else min(calls, slots + _QUEUED_THREADS))
    task = delegate.start(
        settings,
        call,
        child,
        call_id=call.id,
        description=description,
        brief=settings.brief(agent.name, arguments.get("prompt") or description, request),
        state=request.state,
        stream_writer=getattr(request.runtime, "stream_writer", None),
    )
    end, handed_back, changes = yield from delegate.collect(task, call)

    message = result.task_message(task, end, handed_back.execution)
    call.report("task", end.stop_reason or end.status)
    if end.answer.is_cut:
        call.report("task_answer", "cut")
    call.whole_content = message.content
    call.notes += handed_back.notes
    if handed_back.receipts is not None:
        # Middleware inside ours may run a call twice, under one receipt.
        call.child_receipts = [*(call.child_receipts or ()), *handed_back.receipts]
    update = changes.update
    # A key with no reducer takes one write a step, so beside other calls it waits for the model's.
    if calls > 1 and RUN in call.channels:
        call.writes.include(PRIVATE, "parked", changes.deferred)
        call.run.part(Team).may_have_deferred = True
    else:
        update |= changes.deferred
    return Command(update={**update, "messages": [message]}) if update else message


def _agents(settings: Settings, call: ToolCall) -> tuple[Sequence[Tool], dict[str, Definition]]:
    """The tools that sub-agents inherit, and the agents that can run with them."""
    tools = settings._child_tools
    if tools is None:
        tools = call.run.part(Team).inherited_tools(getattr(call.request.runtime, "tools", ()))
    return tools, {agent.name: agent for agent in settings._available(tools)}


def _model(settings: Settings, call: ToolCall, agent: Definition) -> Steps[Any]:
    if agent.runnable is not None:
        return None
    if isinstance(agent.model, str):
        return (yield Blocking(settings.registry._model, agent))
    model = agent.model or settings.model or call.run.part(Team).model
    if model is None and isinstance(call.run.task, Delegation):
        return call.run.task.model
    if (model := model or settings._lead_model(call.run.record.id)) is None:
        raise ConfigError(
            f"Sub-agent {agent.name!r} inherits the lead's model, which is not known in a run "
            "that resumes in another process. Pass model= to Harness, and resume again."
        )
    return model
