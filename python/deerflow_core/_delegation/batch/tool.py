"""One call of `batch_task`: it checks the arguments, runs the items and stores their results."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp

from deerflow_core import _native
from deerflow_core._core import results
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.own_tool import BATCH_TASK
from deerflow_core._core.state import Record
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._delegation import refusals, roster
from deerflow_core._delegation.arguments import mistake_in, schema_of
from deerflow_core._delegation.batch import items, pace, wording
from deerflow_core._delegation.batch.window import Window
from deerflow_core._delegation.finished import Finished, deliver
from deerflow_core._delegation.refusals import Refusal
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.specs import Definition, remembers
from deerflow_core._delegation.tool import DelegationTool
from deerflow_core._errors import OutputError, PIIBlockedError
from deerflow_core._guards.output import references

_FREE_TEXT = ("item", "result", "error")
_WITHHELD = "[withheld, because it holds blocked data]"


def batch_tool(settings: Settings) -> BaseTool:
    return DelegationTool(
        name=BATCH_TASK,
        description=wording.description(settings._max_batch_items),
        args_schema=schema_of(wording.ARGUMENTS | {"items": wording.ITEMS}, {}),
        steps=partial(_run, settings),
    )


def _run(settings: Settings, call: ToolCall, arguments: dict[str, Any]) -> Steps[Any]:
    agents = roster.agents(settings, call)
    if refusal := _refusal(call, arguments, agents):
        return _refused(call, refusal)
    child = yield from roster.child(settings, call, agents[arguments["subagent_type"]])
    new_values = call.run.redaction.follow_values()
    try:
        given = yield Blocking(_read_items, call, arguments.get("items"), settings._max_batch_items)
    except (items.ItemsError, OutputError) as error:
        limit: Any = "per_batch" if isinstance(error, items.TooManyItemsError) else None
        return _refused(call, Refusal(f"Not started: {error}", limit))

    window = Window(settings, call, child, arguments["prompt"], given, new_values)
    try:
        yield from window.run()
    except Exception as error:
        # Middleware around this call may carry on. A shared state would keep these for good.
        if not (isinstance(error, GraphBubbleUp) or call.run.shared):
            _deliver(call, window, results.refusal(call.request.tool_call, ""))
        raise
    if len(window.ends) + len(window.rejected) < len(given):
        pace.mark_as_cut(call)
        call.report("budget", "batch_cut")
    records, text = yield Blocking(_results, call, window, given)
    ref, is_stored = yield from references.keep(call, text)
    message = ToolMessage(
        (yield Blocking(wording.summary, records, ref, partial(_redacted, call))),
        tool_call_id=call.id,
        name=BATCH_TASK,
        status="success" if any("result" in record for record in records) else "error",
        artifact=None if is_stored else text,
        additional_kwargs={results.OUTPUT_REF: ref, results.TASK_ID: window.id},
    )
    result = _deliver(call, window, message)
    # As for any stored output, the receipt has the hash of the whole.
    call.whole_content, call.output_ref = text, ref
    return result


def _refusal(
    call: ToolCall, arguments: Mapping[str, Any], agents: Mapping[str, Definition]
) -> Refusal | None:
    others = {name: value for name, value in arguments.items() if name != "items"}
    schema = schema_of(wording.ARGUMENTS, {"items": wording.ITEMS})
    if mistake := mistake_in(BATCH_TASK, others, schema):
        return Refusal(mistake)
    if (agent := agents.get(name := arguments["subagent_type"])) is None:
        return Refusal(f"Unknown subagent type '{name:.200}'. Available: {', '.join(agents)}")
    if wording.ITEM not in arguments["prompt"]:
        return Refusal(f"Not started: `prompt` must hold {wording.ITEM}, where each item goes.")
    if remembers(agent.runnable):
        return Refusal(f"Not started: {name} remembers its tasks, and so cannot take a batch.")
    return refusals.may_write(call, agent)


def _refused(call: ToolCall, refusal: Refusal) -> ToolMessage:
    refusals.report(call, refusal)
    message = results.refusal(call.request.tool_call, refusal.text)
    call.is_refused, call.whole_content = True, message.content
    return message


def _read_items(call: ToolCall, given: object, most: int | None) -> list[Any]:
    if not (isinstance(given, str) and _native.is_output_reference(given.strip())):
        return items.from_argument(given, most)
    text = references.load(call, given.strip())
    found = items.from_output(text, most)
    # A value may be known for personal data only by its column, or by its place in another row.
    call.run.redaction.redact_for_log(text)
    return found


def _results(call: ToolCall, window: Window, given: Sequence[Any]) -> tuple[list[Record], str]:
    """A record for each item, and their JSON Lines. Like any stored output, it has real values."""
    records = []
    for index, item in enumerate(given):
        record = {"index": index, "item": item, "status": wording.NOT_STARTED}
        if index in window.rejected:
            record |= {"status": "failed", "error": window.rejected[index]}
        elif index in window.ends:
            record |= _outcome(window.ends[index])
        # A blocked value is never stored.
        blocked = (key for key in _FREE_TEXT if _redacted(call, record.get(key)) is _WITHHELD)
        records.append(record | dict.fromkeys(blocked, _WITHHELD))
    return records, "".join(items.as_json(record) + "\n" for record in records)


def _outcome(finished: Finished) -> Record:
    fields = finished.message.additional_kwargs
    outcome: Record = {"status": finished.status}
    if finished.result is None:
        outcome["error"] = finished.message.text
    else:
        outcome["result"] = finished.result
    optional = {"stop_reason": fields.get("subagent_stop_reason"), "notes": list(finished.notes)}
    outcome |= {name: value for name, value in optional.items() if value}
    return outcome | {"task_id": fields[results.TASK_ID]}


def _redacted(call: ToolCall, value: Any) -> Any:
    try:
        return call.run.redaction.redact(value)
    except PIIBlockedError:
        return _WITHHELD


def _deliver(call: ToolCall, window: Window, message: ToolMessage) -> Any:
    ends = [finished for _, finished in sorted(window.ends.items())]
    # The receipt names each kind of end once. The tasks' records have the rest.
    for guard, verdict in dict.fromkeys(tuple(one) for end in ends for one in end.verdicts):
        call.report(guard, verdict)
    return deliver(call, [finished._replace(verdicts=()) for finished in ends], message)
