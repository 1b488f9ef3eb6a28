"""How providers' models and their LangChain clients differ."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.runnables import RunnableBinding, RunnableWithFallbacks

from deerflow_core._host.replies import bound_reasoning

_GEMINIS_TOOLS = frozenset(
    {"google_search", "google_search_retrieval", "google_maps", "url_context", "code_execution"}
)
# A request's settings that shape the reply or the prompt cache. Any other may hold a credential.
SHAREABLE_SETTINGS = frozenset(
    {
        *("cache_control", "prompt_cache_key", "prompt_cache_retention", "service_tier", "betas"),
        *("thinking", "reasoning", "reasoning_effort", "effort", "output_config", "verbosity"),
        *("temperature", "top_p", "top_k", "seed", "stop", "max_tokens", "max_completion_tokens"),
        *("parallel_tool_calls", "strict", "context_management", "store", "include", "speed"),
    }
)
# Llama on Bedrock, and the models whose own chat templates check the order of turns.
_STRICT_TURNS = re.compile(r"meta\.llama|gemma|(mis|mix|codes|devs|magis|minis|pix)tral", re.I)


def model_name(model: object) -> str | None:
    # A pydantic model is slow to say that it lacks an attribute, so its fields are read directly.
    fields = getattr(model, "__dict__", {})
    for field in ("model_name", "model", "model_id"):
        if isinstance(name := fields.get(field), str):
            return name
    return None


def is_claude(model: object) -> bool:
    clients = _clients(model)
    return any(_is_a(one, "ChatAnthropic") or "claude" in str(model_name(one)) for one in clients)


def is_gemini(model: object) -> bool:
    return any("gemini" in str(model_name(one)) for one in _clients(model))


def setting(request: ModelRequest[Any], name: str) -> Any:
    """A setting of the request, or else one that its model was bound to or made with."""
    value, model = request.model_settings.get(name), request.model
    while value is None and model is not None:
        fields: Any = getattr(model, "__dict__", {})
        places = (fields.get("kwargs"), fields, fields.get("model_kwargs"))
        found = (place.get(name) for place in places if isinstance(place, dict))
        value = next((one for one in found if one is not None), None)
        model = fields.get("bound", fields.get("runnable"))
    return value


def claude_thinks(request: ModelRequest[Any]) -> bool:
    if (mode := thinking_mode(request)) is not None:
        return mode != "disabled"
    return any(map(bound_reasoning, request.messages))


def thinking_mode(request: ModelRequest[Any]) -> str | None:
    """The `type` of Claude's `thinking` setting, if there is one."""
    fields = getattr(request.model, "__dict__", {})
    places = (request.model_settings, fields, fields.get("additional_model_request_fields") or {})
    thinking = next((place["thinking"] for place in places if place.get("thinking")), None)
    return thinking.get("type", "") if isinstance(thinking, dict) else None


def keeps_the_conversation(request: ModelRequest[Any]) -> bool:
    """Whether the provider has the earlier messages, so that the request holds only new ones."""
    fields = getattr(request.model, "__dict__", {})
    places = (request.model_settings, fields.get("kwargs") or {}, fields.get("model_kwargs") or {})
    return any(
        place.get(key) for place in places for key in ("previous_response_id", "conversation")
    )


def needs_alternating_turns(model: object) -> bool:
    """Whether this model refuses a user's message straight after another, or after a result."""
    return any(
        _STRICT_TURNS.search(f"{model_name(one)} {getattr(one, 'base_model_id', '')}")
        and not _is_a(one, "ChatOllama")
        for one in _clients(model)
    )


def may_refuse_a_function(model: object, tools: Sequence[Any]) -> bool:
    """Whether a request that has only these tools may fail once it also has a function."""
    if tools:  # Gemini's older models take no function beside the tools that Gemini runs.
        return all(isinstance(one, dict) and not _GEMINIS_TOOLS.isdisjoint(one) for one in tools)
    return any(map(_may_lack_tools, _clients(model)))


def _may_lack_tools(client: Any) -> bool:
    if getattr(type(client), "bind_tools", BaseChatModel.bind_tools) is BaseChatModel.bind_tools:
        return True
    if (takes_tools := (getattr(client, "profile", None) or {}).get("tool_calling")) is not None:
        return not takes_tools
    # A provider's client serves models of every kind, and has no profile for this one.
    return type(client).__module__.startswith("langchain_")


def forbidding_calls(request: ModelRequest[Any]) -> dict[str, Any]:
    """The `tool_choice` or the `tools` with which the request's model makes no call.

    The `tool_choice` is `None` if there is no way to forbid calls.
    """
    ways = [_way_to_forbid(client, request.tools) for client in _clients(request.model)]
    if all(way == ways[0] for way in ways):
        return ways[0]
    # Every client takes a request without tools, but Claude's reasoning is bound to them.
    is_free = any("tools" in way for way in ways) and not claude_thinks(request)
    return {"tool_choice": None} | ({"tools": []} if is_free else {})


def _way_to_forbid(client: Any, tools: list[Any]) -> dict[str, Any]:
    if _is_a(client, "ChatAnthropic"):
        return {"tool_choice": {"type": "none"}}
    # Bedrock has no such choice, and a configurable model has no client until it is called.
    if _is_a(client, "ChatBedrockConverse") or not isinstance(client, BaseChatModel):
        return {"tool_choice": None}
    try:
        bound = getattr(client.bind_tools(tools, tool_choice="none"), "kwargs", {})
    except (ValueError, TypeError, NotImplementedError):
        return {"tool_choice": None}
    if bound.keys() == {"tools"}:  # The client has ignored the choice, as Ollama's does.
        return {"tool_choice": None, "tools": []}
    return {"tool_choice": None if _names_none(bound.get("tool_choice")) else "none"}


def _names_none(choice: object) -> bool:
    """Whether a client has taken the word for a tool's name."""
    return isinstance(choice, dict) and (
        choice.get("name") == "none" or any(map(_names_none, choice.values()))
    )


def _clients(model: object) -> list[Any]:
    """The chat models that may get a request which is sent to `model`."""
    if isinstance(model, RunnableWithFallbacks):
        return [client for one in model.runnables for client in _clients(one)]
    return _clients(model.bound) if isinstance(model, RunnableBinding) else [model]


def _is_a(client: object, name: str) -> bool:
    return any(cls.__name__ == name for cls in type(client).__mro__)


def cached_tokens(details: Mapping[str, Any], metadata: Mapping[str, Any]) -> tuple[int, int]:
    """The input tokens that were read from the prompt cache, and those that were written to it.

    Args:
        details: The reply's `input_token_details`.
        metadata: Its `response_metadata`.
    """
    read = written = by_lifetime = 0
    for name, count in details.items():
        if isinstance(count, int) and count > 0:
            # OpenAI's client puts the service tier in front, as in `flex_cache_read`.
            read += count * name.endswith("cache_read")
            written += count * name.endswith("cache_creation")
            # Claude's clients split the tokens by the cache's lifetime, and some give the sum too.
            by_lifetime += count * name.startswith("ephemeral_")
    if not read and isinstance(raw := metadata.get("token_usage"), dict):
        # DeepSeek and Moonshot have fields of their own, which OpenAI's client does not read.
        own = raw.get("prompt_cache_hit_tokens") or raw.get("cached_tokens")
        read = own if isinstance(own, int) and own > 0 else 0
    return read, max(written, by_lifetime)


def without_cache_breakpoints(message: SystemMessage) -> SystemMessage:
    """A system prompt for a model that knows neither Claude's breakpoints nor Bedrock's."""
    if isinstance(message.content, str):
        return message
    blocks = [
        {k: v for k, v in block.items() if k != "cache_control"} if type(block) is dict else block
        for block in message.content
        if not (isinstance(block, dict) and "cachePoint" in block)
    ]
    return message.model_copy(update={"content": blocks})
