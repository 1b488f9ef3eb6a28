"""What the model is told of `batch_task`, and of a batch that has ended."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from deerflow_core._core.state import Record
from deerflow_core._delegation.batch.items import as_json, as_text
from deerflow_core._support.words import counted, ranges

ITEM = "{item}"
NOT_STARTED = "not_started"

GUIDANCE = """

## Batches
When more than a few items each need the same work, make one `batch_task` call, not a `task` call \
for each. If a stored output has the items, pass its reference."""
_DESCRIPTION = (
    "Have a sub-agent do the same work on each of many items{limit}, with one task for each. Use "
    "it in place of many `task` calls, whose limits do not apply to it. `items` is a list, or the "
    "reference (out_...) of a stored table, JSON array or JSON Lines. Pass such a reference as it "
    "is, without reading its rows first. The call returns when all items have ended, with counts, "
    "the failures and a preview. All the results are stored as JSON Lines, which read_output and "
    "another batch_task can read."
)
ARGUMENTS: dict[str, dict[str, Any]] = {
    "subagent_type": {"type": "string", "description": "One of the sub-agents that `task` lists"},
    "prompt": {
        "type": "string",
        "description": "The brief for one item. It must stand alone, and hold {item} where the "
        "item goes. A table's row goes there whole, as a JSON object",
    },
}
# Gemini takes no keyword beside `anyOf`, and OpenAI's strict mode takes no object with free keys.
ITEMS = {
    "anyOf": [
        {
            "type": "array",
            "items": {"type": "string"},
            "description": "The items. Write a record as JSON text",
        },
        {"type": "string", "description": "The reference of a stored output, out_..."},
    ]
}

_STATUSES = {
    "completed": "completed",
    "failed": "failed",
    "timed_out": "timed out",
    "cancelled": "cancelled",
    NOT_STARTED: "not started",
}
_FAILURES_SHOWN = 10
_RANGES_SHOWN = 20
_NOTES_SHOWN = 3
_ITEM_CHARS = 60
_ERROR_CHARS = 160
_RESULT_CHARS = 300
_PREVIEW_CHARS = 1500


def description(most: int | None) -> str:
    return _DESCRIPTION.format(limit=f" (up to {most:,})" if most else "")


def summary_tokens(items: int) -> int:
    """About the most tokens in the summary of a batch of this size."""
    return min(200 + 100 * items, 1500)


def summary(records: Sequence[Record], ref: str, redact: Callable[[Any], Any]) -> str:
    """Its size is bounded. A text is redacted before it is cut, or half a value could be left."""

    def shown(value: Any, chars: int) -> str:
        text = as_text(redact(value))
        text = text if len(text) <= chars else text[:chars] + "…"
        return as_json(text) if isinstance(value, str) else text

    def row(record: Record, field: str, chars: int) -> str:
        item = shown(record["item"], _ITEM_CHARS)
        return f"- {record['index']}: {item} -> {shown(record[field], chars)}"

    counts = Counter(record["status"] for record in records)
    named = (one for one in _STATUSES if counts[one] or one in ("completed", "failed"))
    ends = ", ".join(f"{counts[one]:,} {_STATUSES[one]}" for one in named)
    lines = [
        f"Batch ended. {counted(len(records), 'item')}: {ends}.",
        f"The results are stored as {ref}, one JSON line for each item in order, with index (from "
        "0), item, status, and result or error. Use read_output for more.",
    ]
    if unstarted := [one for one in records if one["status"] == NOT_STARTED]:
        lines.append(f"Not started, since the token budget is spent: {_indices(unstarted)}.")
    if failed := [one for one in records if "error" in one]:
        lines.append(f"Failures: {_indices(failed)}.")
        lines += (row(one, "error", _ERROR_CHARS) for one in _varied(failed))
    if capped := [one for one in records if "result" in one and "stop_reason" in one]:
        lines.append(f"Stopped at a limit, and so perhaps incomplete: {_indices(capped)}.")
    notes = Counter(note for record in records for note in record.get("notes", ()))
    for note, count in notes.most_common(_NOTES_SHOWN):
        lines.append(f"Note on {count:,} of them: {shown(note, _ERROR_CHARS)}")
    if counts["completed"]:
        lines.append("First results:")
        rows = (row(one, "result", _RESULT_CHARS) for one in records if "result" in one)
        lines += _within(rows, _PREVIEW_CHARS)
    return "\n".join(lines)


def _varied(failed: Sequence[Record]) -> list[Record]:
    """The first few failures. An error that comes again gives way to one of another kind."""
    seen, ranked = Counter[str](), []
    for record in failed:
        kind = "".join(filter(str.isalpha, record["error"][:_ERROR_CHARS]))
        ranked.append((seen[kind], record["index"], record))
        seen[kind] += 1
    chosen = sorted(ranked, key=lambda one: one[:2])[:_FAILURES_SHOWN]
    return sorted((record for _, _, record in chosen), key=lambda record: record["index"])


def _within(rows: Iterator[str], chars: int) -> Iterator[str]:
    for row in islice(rows, _FAILURES_SHOWN):
        if (chars := chars - len(row)) < 0:
            return
        yield row


def _indices(records: Sequence[Record]) -> str:
    return "index " + ranges([record["index"] for record in records], _RANGES_SHOWN)
