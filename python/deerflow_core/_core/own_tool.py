"""Tools of ours, which need the frame of the call that they are in."""

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool

from deerflow_core._core.layer import FRAME, ToolFrame
from deerflow_core._core.steps import Steps, adrive, drive
from deerflow_core._errors import ConfigError


class OwnTool(BaseTool):
    """Its schema is a plain dict, which costs far less to bind at each step than a model."""

    steps: Callable[[ToolFrame, dict[str, Any]], Steps[Any]]
    takes_placeholders: bool = False

    def _run(self, /, **arguments: Any) -> Any:
        return drive(self.steps(self._frame(), arguments))

    async def _arun(self, /, **arguments: Any) -> Any:
        return await adrive(self.steps(self._frame(), arguments))

    def _frame(self) -> ToolFrame:
        frame = FRAME.get()
        if not isinstance(frame, ToolFrame):
            raise ConfigError(
                f"The {self.name} tool works only inside its middleware's wrap_tool_call. Give "
                "the middleware to create_agent, or its wrap_tool_call hooks to your ToolNode."
            )
        return frame
