"""What we rely on in `create_agent` and in LangChain's own middleware."""

import copy
import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple, cast

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from deerflow_core._host.binding import CachingRequest
from deerflow_core._host.invocation import enclosing
from deerflow_core._host.names import private, unsupported

_FACTORY = "langchain.agents.factory"
_COMPOSED = "_ComposedExtendedModelResponse"
_JUMPS = "__can_jump_to__"
_UNFITTED = "_deerflow_unfitted"
# How the answer to a structured call begins, unless the user has worded it.
STRUCTURED_RESULT = "Returning structured response: "
_NOTICES = ("Model call limits exceeded: ", "Model call failed after ")


def composed_response(response: ModelResponse[Any], commands: list[Command[Any]]) -> Any:
    """A model hook's result with several commands. The public type holds only one."""
    return private(_FACTORY, _COMPOSED)(response, commands)


def is_composed_response(result: object) -> bool:
    return isinstance(result, private(_FACTORY, _COMPOSED))


def declared_jumps(hook: object) -> list[str] | None:
    """The targets that `hook_config(can_jump_to=...)` has put on a hook."""
    return getattr(hook, _JUMPS, None)


def follows_jump_to_tools(state: Mapping[str, Any]) -> bool:
    """Whether the agent goes to its tools now if a hook asks it to.

    Older releases always do. Newer ones do only if the last AI message has an unanswered call.
    """
    if not _routes_jumps_by_state():
        return True
    answered = set()
    for message in reversed(state["messages"]):
        if isinstance(message, AIMessage):
            return any(call["id"] not in answered for call in message.tool_calls)
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
    return False


@cache
def _routes_jumps_by_state() -> bool:
    return "state" in inspect.signature(private(_FACTORY, "_resolve_jump")).parameters


def answers_with_a_tool(request: ModelRequest[Any]) -> bool:
    """Whether the structured response that `request` asks for is to come as a tool call."""
    if isinstance(request.response_format, ToolStrategy | ProviderStrategy):
        return isinstance(request.response_format, ToolStrategy)
    return not private(_FACTORY, "_supports_provider_strategy")(request.model, tools=request.tools)


def is_stop_notice(reply: AIMessage) -> bool:
    """Whether the call limit or the retry middleware wrote this reply, to end the run."""
    return reply.text.startswith(_NOTICES) and not (reply.usage_metadata or reply.response_metadata)


def request_that_reports_tools(report: Callable[[Any], None]) -> type[ModelRequest[Any]]:
    """A request class that calls `report` whenever middleware overrides its tools."""

    class Reporting(CachingRequest):
        def override(self, **overrides: Any) -> ModelRequest[Any]:
            if "tools" in overrides:
                report(overrides["tools"] or [])
            return super().override(**overrides)

    model: Any = None
    if type(Reporting(model=model, messages=[]).override(messages=[])) is not Reporting:
        raise unsupported("a ModelRequest.override that keeps the request's class", "langchain")
    return Reporting


def fitted_to_its_model(
    request: ModelRequest[Any], fit: Callable[[ModelRequest[Any]], ModelRequest[Any]]
) -> ModelRequest[Any]:
    """`fit(request)`, made anew whenever middleware overrides it, as a fallback does its model."""
    fitted = copy.copy(fit(request))
    object.__setattr__(fitted, "__class__", _refitting_class(cast(type, type(fitted))))
    object.__setattr__(fitted, _UNFITTED, (request, fit))
    return fitted


class _Refitting(ModelRequest[Any]):
    def override(self, **overrides: Any) -> ModelRequest[Any]:
        if _UNFITTED not in vars(self):  # It has been copied field by field.
            return super().override(**overrides)
        request, fit = vars(self)[_UNFITTED]
        return fitted_to_its_model(request.override(**overrides), fit)


@cache
def _refitting_class(base: type) -> type:
    return base if issubclass(base, _Refitting) else type(base.__name__, (_Refitting, base), {})


def searchable_names(middleware: object) -> set[str]:
    """The tools that a `ToolSearchMiddleware` fails without. Any other middleware has none."""
    is_search = any(one.__name__ == "ToolSearchMiddleware" for one in type(middleware).__mro__)
    return set(getattr(middleware, "_static_names", ())) if is_search else set()


def is_search_tool(tool: object) -> bool:
    """Whether a `ToolSearchMiddleware` made this tool."""
    return bool((getattr(tool, "metadata", None) or {}).get("langchain_tool_search"))


class BuiltWith(NamedTuple):
    model: Any = None
    system: SystemMessage | None = None
    response_format: Any = None


def built_with(config: RunnableConfig) -> BuiltWith:
    """What `create_agent` was given for the running graph. Of any other graph, nothing is known."""
    nodes = next((graph.nodes() for graph, _ in enclosing(config)), {})
    function = getattr(nodes.get("model"), "func", None)
    if function is None or getattr(function, "__module__", None) != _FACTORY:
        return BuiltWith()
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    names = ("model", "system_message", "initial_response_format")
    return BuiltWith(*(cells[name].cell_contents if name in cells else None for name in names))
