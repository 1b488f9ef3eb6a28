"""The sub-agents that a call can start."""

from collections.abc import Sequence
from typing import Any

from deerflow_core._core.calls import ToolCall
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._delegation.children import Child
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.specs import Definition, Tool
from deerflow_core._delegation.task import Delegation
from deerflow_core._delegation.team import Team
from deerflow_core._errors import ConfigError


def agents(settings: Settings, call: ToolCall) -> dict[str, Definition]:
    return _of_step(settings, call)[1]


def child(settings: Settings, call: ToolCall, agent: Definition) -> Steps[Child]:
    """`agent`, ready to run under the guards of the call's run."""
    model = yield from _model(settings, call, agent)
    return (yield from settings._children.get(agent, model, _of_step(settings, call)[0], call))


def _of_step(settings: Settings, call: ToolCall) -> tuple[Sequence[Tool], dict[str, Definition]]:
    return call.run.part(Team).agents.get(call.request.runtime, lambda: _agents(settings, call))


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
