"""What the parts of delegation need to know of its options."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.tools import BaseTool

from deerflow_core._delegation.children import Children
from deerflow_core._delegation.registry import SubAgentRegistry
from deerflow_core._delegation.specs import Definition, Tool

# The name and description of each agent.
Roster = tuple[tuple[str, str], ...]


class Settings(Protocol):
    """`SubAgentMiddleware` is the one implementation."""

    registry: SubAgentRegistry
    tools: Sequence[BaseTool]
    model: Any
    dialect: Any
    max_concurrent: int | None
    max_per_response: int | None
    max_per_run: int | None
    timeout_seconds: float | None
    max_turns: int | None
    merge_usage: bool
    _has_background: bool
    _pause_grace_seconds: float | None
    _has_batches: bool
    _max_batch_items: int | None
    _max_depth: int | None
    _child_tools: Sequence[Tool] | None
    _children: Children
    _warned_of: set[str]

    def brief(self, subagent_type: str, brief: str, request: ToolCallRequest) -> str: ...

    def _available(self, usable: Iterable[Tool]) -> list[Definition]: ...

    def _offer(self, agents: Roster) -> tuple[BaseTool, str]: ...

    def _lead_model(self, run_id: str, model: object = None) -> object: ...
