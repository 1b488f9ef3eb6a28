"""How providers and their LangChain clients differ."""

from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage

_REASONING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")


def model_name(model: object) -> str | None:
    # A pydantic model is slow to say that it lacks an attribute, so its fields are read directly.
    fields = getattr(model, "__dict__", {})
    for field in ("model_name", "model", "model_id"):
        if isinstance(name := fields.get(field), str):
            return name
    return None


def bound_reasoning(message: AIMessage) -> list[Any]:
    """Claude's reasoning blocks. Claude rejects them if anything before them has changed."""
    about = message.response_metadata
    name = str(about.get("model_name"))
    is_claude = about.get("model_provider") == "anthropic" or "claude" in name
    blocks = message.content if is_claude and isinstance(message.content, list) else ()
    return [b for b in blocks if isinstance(b, dict) and b.get("type") in _REASONING]


def claude_thinks(request: ModelRequest[Any]) -> bool:
    thinking = request.model_settings.get("thinking") or getattr(request.model, "thinking", None)
    if isinstance(thinking, dict):
        return thinking.get("type") != "disabled"
    return any(isinstance(m, AIMessage) and bound_reasoning(m) for m in request.messages)


def choice_of_no_tool(request: ModelRequest[Any]) -> Any:
    """The `tool_choice` that forbids calls, or `None` if this model's client has none."""
    # Some clients, such as Anthropic's and Bedrock's, take the word for a tool's name.
    if any(cls.__name__ == "ChatAnthropic" for cls in type(request.model).__mro__):
        return {"type": "none"}
    try:
        bound = request.model.bind_tools(request.tools, tool_choice="none")
    except (ValueError, TypeError, NotImplementedError):
        return None
    return None if _names_none(getattr(bound, "kwargs", {}).get("tool_choice")) else "none"


def _names_none(choice: object) -> bool:
    return isinstance(choice, dict) and (
        choice.get("name") == "none" or any(map(_names_none, choice.values()))
    )
