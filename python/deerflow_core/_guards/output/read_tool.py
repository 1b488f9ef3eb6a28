"""The `read_output` tool."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from langchain_core.messages import ToolMessage

from deerflow_core._core import results
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.own_tool import READ_OUTPUT, OwnTool
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._engines.open_outputs import OpenOutput, OpenOutputs
from deerflow_core._errors import OutputError
from deerflow_core._guards.output import references
from deerflow_core._guards.output.readable import Readable
from deerflow_core._guards.output.storage import NoStorage, Storage

PAGE_CHARS = 10_000
_DESCRIPTION = (
    "Read a large tool output that was stored under a reference. Give a range of lines, a search, "
    "or a JSON Pointer; with only `ref` it reads from the start. Each reply is bounded, and its "
    "last line says how to go on."
)
_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "ref": {"type": "string", "description": "The output's reference, out_..."},
        "start_line": {"type": "integer", "description": "From 1; -20 reads the last 20 lines"},
        "end_line": {"type": "integer", "description": "Included"},
        "search": {
            "type": "string",
            "description": "Show only the lines that hold this text. Hidden values do not match",
        },
        "regex": {"type": "boolean", "description": "Treat search as a regular expression"},
        "ignore_case": {"type": "boolean"},
        "context": {"type": "integer", "description": "Lines to show around each match"},
        "pointer": {"type": "string", "description": "JSON Pointer, such as /items/0/name"},
        "cursor": {"type": "integer", "description": "From the last reply, to continue it"},
    },
    "required": ["ref"],
}


class ReadOutput:
    def __init__(
        self, storage_for: Callable[[Any], Storage], open_outputs: OpenOutputs, page_chars: int
    ) -> None:
        self._open_outputs = open_outputs
        self._storage_for = storage_for
        self._page_chars = page_chars

    def as_tool(self) -> OwnTool:
        return OwnTool(
            name=READ_OUTPUT, description=_DESCRIPTION, args_schema=_SCHEMA, steps=self._read
        )

    def _read(self, call: ToolCall, arguments: dict[str, Any]) -> Steps[ToolMessage]:
        try:
            page = yield Blocking(self._page, call, arguments)
        except OutputError as error:
            return results.refusal(call.request.tool_call, str(error))
        return ToolMessage(page, tool_call_id=call.id, name=READ_OUTPUT)

    def _page(self, call: ToolCall, arguments: dict[str, Any]) -> str:
        ref, readable = str(arguments.get("ref", "")).strip(), call.run.part(Readable)
        references.check_access(call, ref)
        owner, storage = readable.owner, self._storage_for(call.request.runtime)
        page_chars = min(self._page_chars, readable.most_chars or self._page_chars)
        is_open = False
        try:
            with self._open_outputs.open(owner, storage, ref) as output:
                is_open = True
                return call.run.redaction.page(output, arguments, page_chars)
        except OutputError:
            if is_open or (text := references.held_by_thread(call, ref)) is None:
                raise
        with suppress(OutputError):
            storage.put(ref, text)
        return call.run.redaction.page(OpenOutput(text), arguments, page_chars)


def _no_storage(runtime: Any) -> Storage:
    return NoStorage()


# It reads only the outputs that the thread's messages hold.
READER_WITHOUT_STORE = ReadOutput(_no_storage, OpenOutputs(0), PAGE_CHARS).as_tool()
