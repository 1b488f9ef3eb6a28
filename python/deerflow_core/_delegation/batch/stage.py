"""Gives a lead `read_output` for the results of its batches, if no output guard has."""

from deerflow_core._core.calls import ModelCall, SideRequest, ToolCall
from deerflow_core._core.own_tool import BATCH_TASK, READ_OUTPUT
from deerflow_core._core.stage import Stage
from deerflow_core._guards.output.read_tool import READER_WITHOUT_STORE
from deerflow_core._host.tools import tool_name


class ReaderStage(Stage):
    """The tool is not registered, since it would then take the place of that guard's."""

    def prepare_request(self, call: ModelCall) -> None:
        names = set(map(tool_name, call.tools))
        is_needed = BATCH_TASK in names and READ_OUTPUT not in names
        if is_needed and not (
            call.run.outputs.is_available or isinstance(call.request, SideRequest)
        ):
            call.tools = [*call.tools, READER_WITHOUT_STORE]

    def before_tool(self, call: ToolCall) -> None:
        if call.name == READ_OUTPUT and call.request.tool is None:
            call.request = call.request.override(tool=READER_WITHOUT_STORE)
