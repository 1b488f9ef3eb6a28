"""Which of an agent's tools its model was offered. Sub-agents inherit no others."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware.types import ModelRequest
from langchain_core.tools import BaseTool

from deerflow_core._core.layer import FRAME, Frame, ToolFrame
from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.scope import saved
from deerflow_core._core.state import PRIVATE
from deerflow_core._delegation.specs import Tool, tool_name

# A provider's tool with one of these may hold a secret, so it stays out of checkpoints and streams.
_CREDENTIALS = frozenset({"authorization", "authorization_token", "headers", "server_url"})


class _Followed(ModelRequest[Any]):
    """Tells us when middleware inside ours changes the tools."""

    def override(self, **overrides: Any) -> ModelRequest[Any]:
        if "tools" in overrides and (frame := FRAME.get()) is not None:
            frame.scope.held["offered"] = overrides["tools"] or ()
        return super().override(**overrides)


def follow(frame: Frame, request: ModelRequest[Any], changes: dict[str, Any]) -> ModelRequest[Any]:
    """`request` with `changes`, noting the tools that it has when it reaches the model."""
    frame.scope.held["offered"] = changes.get("tools", request.tools)
    if type(request) in (ModelRequest, _Followed):
        return _Followed(**vars(request) | changes)
    return request.override(**changes)


def save(frame: Frame) -> None:
    """Keeps the offer for a run that resumes at its tools."""
    entries = [
        tool.name if isinstance(tool, BaseTool) else tool
        for tool in frame.scope.held["offered"]
        if (isinstance(tool, dict) and _CREDENTIALS.isdisjoint(tool))
        or (isinstance(tool, BaseTool) and not isinstance(tool, OwnTool))
    ]
    if entries != saved(frame.channels, PRIVATE).get("offered"):
        frame.writes.record(PRIVATE)["offered"] = entries


def inherited(frame: ToolFrame) -> list[Tool]:
    """The offered tools that the parent has registered, and those that its provider runs."""
    known = {tool.name: tool for tool in getattr(frame.request.runtime, "tools", ())}
    entries: Sequence[Any] | None = frame.scope.held.get("offered")
    if entries is None:
        entries = saved(frame.channels, PRIVATE).get("offered", list(known))
    tools: list[Tool] = []
    for entry in entries:
        # Middleware may offer a registered tool under a provider's own definition.
        tool = known.get(entry if isinstance(entry, str) else tool_name(entry))
        if tool is None and isinstance(entry, dict):
            tools.append(entry)
        elif tool is not None and not isinstance(tool, OwnTool):
            tools.append(tool)
    return tools
