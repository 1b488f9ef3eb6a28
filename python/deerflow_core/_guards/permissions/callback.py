"""Holds a compiled sub-agent to its permissions, though it has none of our middleware."""

from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from deerflow_core._core.calls import CURRENT_CALL, ToolCall
from deerflow_core._core.run import Task
from deerflow_core._core.steps import drive
from deerflow_core._guards.permissions.explaining import DENIED, UNANSWERED, explain
from deerflow_core._guards.permissions.policy import Policy
from deerflow_core._guards.permissions.requests import Seen
from deerflow_core._guards.permissions.stage import InForce, objections_to
from deerflow_core._host.tool_nodes import tools_by_name


class PermissionsCallback(BaseCallbackHandler):
    """A callback can neither ask nor answer a call, so it raises before the tool runs.

    In async code LangChain calls it on a thread, where it may wait for the disk.
    """

    raise_error = True
    ignore_llm = True
    ignore_chat_model = True
    ignore_chain = True
    ignore_retriever = True
    ignore_custom_event = True

    def __init__(self, task: Task, graph: object, policies: Sequence[Policy]) -> None:
        self._parent = task.parent
        self._policies = policies
        # A callback is told only a tool's name, which does not say where its paths start.
        self._tools = tools_by_name(graph)

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, inputs: Any = None, **kwargs: Any
    ) -> None:
        if self._has_been_judged():
            return
        name, parent = serialized["name"], self._parent
        args = inputs if isinstance(inputs, dict) else {"__arg1": input_str}
        tool = self._tools.get(name)
        # This callback is passed on to any agent that the tool starts.
        seen = Seen(name, tool, args, args, parent.shell_tools, starts_guarded_agent=True)
        if found := drive(objections_to(seen, self._policies)):
            start = DENIED if found[0].verdict == "deny" else UNANSWERED
            why = explain(found, seen, parent.redaction, advises=True)
            raise PermissionError(f"{name}: {start}\n{why}")

    def _has_been_judged(self) -> bool:
        """Whether the call has passed a layer of ours inside the sub-agent."""
        call = CURRENT_CALL.get()
        if not isinstance(call, ToolCall) or call.run is self._parent or call.observes:
            return False
        in_force = call.run.part(InForce)
        return all(one in in_force.policies[: in_force.started] for one in self._policies)
