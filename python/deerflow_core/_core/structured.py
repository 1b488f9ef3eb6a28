"""What an agent's `response_format` adds to a request, after our hooks have seen it."""

from typing import Any

from langchain.agents.middleware.types import ModelRequest
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy

from deerflow_core._host.pregel import from_agent_factory


def schemas(response_format: Any) -> list[dict[str, Any]]:
    """The JSON Schemas that the provider is sent."""
    if response_format is None:
        return []
    if isinstance(response_format, ProviderStrategy):
        return [response_format.schema_spec.json_schema]
    if isinstance(response_format, AutoStrategy):
        response_format = response_format.schema
    if not isinstance(response_format, ToolStrategy):
        response_format = ToolStrategy(response_format)
    return [spec.json_schema for spec in response_format.schema_specs]


def is_a_tool(request: ModelRequest[Any]) -> bool:
    """Whether the response that `request` asks for is to come as a tool call."""
    if isinstance(request.response_format, ToolStrategy | ProviderStrategy):
        return isinstance(request.response_format, ToolStrategy)
    is_native = from_agent_factory("_supports_provider_strategy")
    return not is_native(request.model, tools=request.tools)
