"""Stores and loads whole outputs for our own tools, also where there is no store that works.

An output that could not be stored is the `artifact` of the message that has its reference.
"""

from collections.abc import Iterator

from langchain_core.messages import ToolMessage, convert_to_messages

from deerflow_core import _native
from deerflow_core._core import results
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.eviction import Evictions
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._errors import OutputError, OutputNotFoundError
from deerflow_core._guards.output.readable import Readable


def keep(call: ToolCall, text: str) -> Steps[tuple[str, bool]]:
    """The text's reference, and whether it is stored. If not, the caller makes it an artifact."""
    if ref := (yield from call.run.outputs.store(text, call.request.runtime)):
        call.run.part(Readable).add(ref, call.writes)
        call.report("output", "stored")
        return ref, True
    return (yield Blocking(_native.output_reference, text)), False


def load(call: ToolCall, ref: str) -> str:
    """The text, with its real values. This blocks.

    Raises:
        OutputError: The thread may not read it, or it is lost.
    """
    check_access(call, ref)
    try:
        return call.run.outputs.load(ref, call.request.runtime)
    except OutputError:
        if (text := held_by_thread(call, ref)) is None:
            raise
    return text


def check_access(call: ToolCall, ref: str) -> None:
    # A history passed back in without a checkpointer is all that is left of its thread.
    if ref not in call.run.part(Readable).in_tree and not any(_results_with(call, ref)):
        raise OutputNotFoundError(
            "No output with that reference was stored in this conversation. Copy `ref` from "
            "the first line of a stored result."
        )


def held_by_thread(call: ToolCall, ref: str) -> str | None:
    """The store may have pruned or refused an output, or be another worker's."""
    for message in _results_with(call, ref):
        if isinstance(text := message.artifact, str) and _native.output_reference(text) == ref:
            return text
    messages = convert_to_messages(results.history_of(call.request))
    return call.run.part(Evictions).find_text(ref, messages)


def _results_with(call: ToolCall, ref: str) -> Iterator[ToolMessage]:
    for message in results.history_of(call.request):
        fields = message.additional_kwargs if isinstance(message, ToolMessage) else {}
        if fields.get(results.OUTPUT_REF) == ref:
            yield message
