"""What a lead keeps about delegating, for the length of its run."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from langchain_core.tools import BaseTool

from deerflow_core._core.calls import CURRENT_CALL
from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.run import Part, Run, Step
from deerflow_core._core.state import PRIVATE, saved
from deerflow_core._core.steps import PerStep
from deerflow_core._delegation.specs import Definition, Tool
from deerflow_core._host.agent_factory import request_that_reports_tools
from deerflow_core._host.tool_nodes import is_handoff
from deerflow_core._host.tools import tool_name
from deerflow_core._native import Supervisor

# A provider's tool with one of these may hold a secret, so it stays out of checkpoints and streams.
CREDENTIALS = frozenset({"authorization", "authorization_token", "headers", "server_url"})


class Team(Part):
    """The state that the lead's stage and the `task` tool share.

    Attributes:
        offered: The tools that the lead's model was last offered. Sub-agents inherit no others.
        model: The lead's model.
        host_tool: The host's own tool named `task`, if ours stands in its place.
        attempts: How often each call has started a task.
    """

    offered: Sequence[Tool] | None = None
    model: object = None
    host_tool: Tool | None = None
    supervisor: Supervisor | None = None

    def __init__(self, run: Run) -> None:
        # Whether tasks may have left values for a model step to write.
        self.may_have_deferred = run.resumed or bool(run.saved.private.get("parked"))
        self.attempts = Counter[str]()
        self.agents = PerStep[tuple[Sequence[Tool], dict[str, Definition]]]()
        self._saved_offer: Sequence[Any] | None = run.saved.private.get("offered")
        self._entries: tuple[object, list[Any]] = (None, [])

    def save(self, step: Step) -> None:
        """Keeps the offer for a run that resumes at its tools."""
        if self.offered is None:
            return
        if self.offered != self._entries[0]:
            entries = [
                tool.name if isinstance(tool, BaseTool) else tool
                for tool in self.offered
                if (isinstance(tool, dict) and CREDENTIALS.isdisjoint(tool))
                or (isinstance(tool, BaseTool) and not isinstance(tool, OwnTool))
            ]
            self._entries = (list(self.offered), entries)
        if self._entries[1] != saved(step.channels, PRIVATE).get("offered"):
            step.writes.record(PRIVATE)["offered"] = self._entries[1]

    def inherited_tools(self, registered: Sequence[BaseTool]) -> list[Tool]:
        """The offered tools that the lead has registered, and those that its provider runs.

        A handoff is left out, since a sub-agent cannot route its lead's graph.
        """
        known = {tool.name: tool for tool in registered}
        entries = self._saved_offer if self.offered is None else self.offered
        tools: list[Tool] = []
        for entry in known if entries is None else entries:
            # Middleware may offer a registered tool under a provider's own definition.
            tool = known.get(entry if isinstance(entry, str) else tool_name(entry))
            if tool is None and isinstance(entry, dict):
                tools.append(entry)
            elif tool is not None and not (isinstance(tool, OwnTool) or is_handoff(tool)):
                tools.append(tool)
        return tools


def _note_offer(tools: Sequence[Tool]) -> None:
    if (call := CURRENT_CALL.get()) is not None:
        call.run.part(Team).offered = tools


# Through a request of this class, we learn of middleware inside ours that changes the tools.
ReportingRequest = request_that_reports_tools(_note_offer)
