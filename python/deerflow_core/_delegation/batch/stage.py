"""What a lead that has `batch_task` does between its batches."""

from deerflow_core._core.calls import ModelCall, SideRequest, ToolCall
from deerflow_core._core.own_tool import BATCH_TASK, READ_OUTPUT
from deerflow_core._core.run import Step
from deerflow_core._core.stage import Stage
from deerflow_core._core.state import PRIVATE, saved
from deerflow_core._core.unfinished import OPEN_BATCHES
from deerflow_core._guards.output.read_tool import READER_WITHOUT_STORE
from deerflow_core._host.tools import tool_name


class BatchStage(Stage):
    def save(self, step: Step) -> None:
        """Forgets the batches of earlier runs. This run has counted any that were abandoned."""
        if batches := saved(step.channels, PRIVATE).get(OPEN_BATCHES):
            own = {log: run for log, run in batches.items() if run == step.run.record.id}
            if own != batches:
                step.writes.record(PRIVATE)[OPEN_BATCHES] = own

    def prepare_request(self, call: ModelCall) -> None:
        """Offers `read_output` if no output guard does. A registered one could replace that one."""
        names = set(map(tool_name, call.tools))
        is_needed = BATCH_TASK in names and READ_OUTPUT not in names
        if is_needed and not (
            call.run.outputs.is_available or isinstance(call.request, SideRequest)
        ):
            call.tools = [*call.tools, READER_WITHOUT_STORE]

    def after_tool(self, call: ToolCall) -> None:
        """A batch whose call has a result is no longer open."""
        if call.name == BATCH_TASK and call.error is None:
            logs = saved(call.channels, PRIVATE).get(OPEN_BATCHES, ())
            own = (log for log in logs if log.startswith(str(call.step_id)))
            call.writes.include(PRIVATE, OPEN_BATCHES, dict.fromkeys(own))

    def before_tool(self, call: ToolCall) -> None:
        if call.name == READ_OUTPUT and call.request.tool is None:
            call.request = call.request.override(tool=READER_WITHOUT_STORE)
