"""Tools of ours, which need the call that they are in."""

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool

from deerflow_core._core.calls import CURRENT_CALL, ToolCall
from deerflow_core._core.steps import Steps, adrive, drive
from deerflow_core._errors import ConfigError

READ_OUTPUT = "read_output"
TASK_TOOL = "task"
BATCH_TASK = "batch_task"
START_TASK = "start_async_task"
CHECK_TASK = "check_async_task"
UPDATE_TASK = "update_async_task"
CANCEL_TASK = "cancel_async_task"
LIST_TASKS = "list_async_tasks"
WAIT_FOR_TASKS = "wait_async_tasks"
# The tools that take a brief for a sub-agent, or give a sub-agent's answer.
DELEGATING_TOOLS = frozenset(
    {TASK_TOOL, BATCH_TASK, START_TASK, CHECK_TASK, UPDATE_TASK, CANCEL_TASK, WAIT_FOR_TASKS}
)


def task_id_in(call: ToolCall, written: object) -> str:
    """The id that a model means. It writes a placeholder if the id has passed for personal data."""
    return call.run.redaction.restore(str(written)).strip()


class OwnTool(BaseTool):
    """It is given placeholders, and not their values.

    Its schema is a plain dict, which costs far less to bind at each step than a pydantic model.
    """

    steps: Callable[[ToolCall, dict[str, Any]], Steps[Any]]

    def _run(self, /, **arguments: Any) -> Any:
        return drive(self.steps(self._current_call(), arguments))

    async def _arun(self, /, **arguments: Any) -> Any:
        return await adrive(self.steps(self._current_call(), arguments))

    def _current_call(self) -> ToolCall:
        call = CURRENT_CALL.get()
        if not isinstance(call, ToolCall):
            raise ConfigError(
                f"The {self.name} tool works only inside its middleware's wrap_tool_call. Give "
                "the middleware to create_agent, or its wrap_tool_call hooks to your ToolNode."
            )
        return call
