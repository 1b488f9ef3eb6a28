"""What a fork's graph is built from, and what its task starts with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.tools import BaseTool

from deerflow_core._core.own_tool import DELEGATING_TOOLS
from deerflow_core._core.run import Step
from deerflow_core._core.sent import SentRequest
from deerflow_core._delegation import prompts
from deerflow_core._delegation.builtin import LEAD_ONLY_TOOLS
from deerflow_core._delegation.fork import history
from deerflow_core._delegation.fork.parent import last_request, thread_of
from deerflow_core._delegation.specs import Definition, Tool
from deerflow_core._delegation.task import Past
from deerflow_core._fusion.dispatcher import flattened
from deerflow_core._host.agent_factory import built_with
from deerflow_core._host.providers import model_name
from deerflow_core._host.tools import is_providers_tool, tool_name


def like_parent(
    agent: Definition, model: Any, tools: Sequence[Tool], step: Step
) -> tuple[Definition, Any, list[Tool]]:
    """The definition, the model and the inherited tools that a fork is compiled with.

    `model` and `tools` are those that any other sub-agent would get.
    """
    request = last_request(step, tools)
    if agent.model is None and request.model is not None:
        # After a resume we have only the graph's own model, which middleware may have replaced.
        known = (one for one in (request.model, model) if model_name(one) == request.model_name)
        model = next(known, request.model)
    usable = set(map(tool_name, request.tools)).difference(LEAD_ONLY_TOOLS, DELEGATING_TOOLS)
    prompt = built_with(step.config).system
    agent = replace(
        agent,
        # Only the parent's middleware sees this, as it does in the parent.
        system_prompt=prompt.text if prompt else "",
        instructions=agent.system_prompt,
        response_format=agent.response_format or request.response_format,
    )
    return agent, model, [tool for tool in tools if tool_name(tool) in usable]


def begin(
    agent: Definition, inherited: Sequence[Tool], step: Step, brief: str, past: Past | None
) -> tuple[SentRequest, str, Past]:
    """The request that the fork's own requests extend, its brief, and what comes before that.

    A follow-up has a `past` of its own, in which the fork has been told what it is.
    """
    request, redaction = last_request(step, inherited), step.run.redaction
    # After a resume, the values behind the placeholders in a saved system prompt are not known.
    for key in step.run.prompt_keys.intersection(step.channels):
        if step.run.resumed and step.channels[key].is_available():
            redaction.learn_prompt(step.channels[key].get())
    if past is None or not past.messages:
        brief = prompts.fork_brief(agent.instructions, brief)
        if request.messages is None:
            past = Past(history.from_state(thread_of(step), redaction.redact_for_log))
        else:
            past = Past(history.as_inherited(request.messages))
    tools = _shown_tools(agent, inherited, request.tools)
    return request._replace(messages=None, tools=tools), brief, past


def _shown_tools(agent: Definition, inherited: Sequence[Tool], parents: Sequence[Any]) -> list[Any]:
    """The parent's tools in their order, and then those that only the spec has."""
    added = (tool for one in flattened(agent.middleware) for tool in getattr(one, "tools", ()))
    own = [t for t in (*added, *(agent.tools or ())) if not any(t == one for one in inherited)]
    allowed = agent.select_tools(inherited)
    registered = {tool.name for tool in inherited if isinstance(tool, BaseTool)}

    def runs_here(tool: Any) -> bool:
        # Middleware may offer a registered tool under a provider's own definition.
        return not is_providers_tool(tool) or tool_name(tool) in registered

    # We cannot refuse a call that the provider runs, so such a tool must not be on offer.
    shown = [tool for tool in parents if runs_here(tool) or tool in allowed]
    places = {tool_name(tool): at for at, tool in enumerate(shown) if runs_here(tool)}
    for tool in own:
        at = places.get(tool_name(tool))
        if at is None:
            shown += [] if isinstance(tool, Mapping) and tool in shown else [tool]
        elif not _looks_alike(tool, shown[at]):
            shown[at] = tool
    return shown


def _looks_alike(own: Tool, parents: Any) -> bool:
    """The parent's copy is then kept, since it may have a cache breakpoint."""
    if not (isinstance(own, BaseTool) and isinstance(parents, BaseTool)):
        return False
    return (own.description, own.args) == (parents.description, parents.args)
