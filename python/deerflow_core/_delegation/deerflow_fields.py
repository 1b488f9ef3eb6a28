"""What a result in the `deerflow` dialect says of a task's receipts and acceptance criteria."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from deerflow_core._core import results
from deerflow_core._core.state import Record
from deerflow_core._core.steps import Steps
from deerflow_core._delegation.acceptance import criteria as acceptance
from deerflow_core._delegation.delegate import Collected
from deerflow_core._delegation.finished import Finished
from deerflow_core._delegation.task import Delegation

# The ledger has them all. A message is saved again with every checkpoint.
_MOST_RECEIPTS = 100
_HASH_CHARS = 16


def with_evidence(
    finished: Finished, criteria: Sequence[str], task: Delegation, collected: Collected
) -> Steps[Finished]:
    """`finished` with those fields on its message, and the verdict as a note for the model."""
    message, notes = finished.message, list(finished.notes)
    fields: Record = {}
    if lines := collected.result.receipts:
        fields["subagent_tool_receipts"] = [_receipt(line) for line in lines[-_MOST_RECEIPTS:]]
    if (execution := collected.result.execution) and collected.ending.status == "completed":
        fields["subagent_receipt_verdict"] = _citation_verdict(execution)
    if verdict := (yield from acceptance.check(criteria, task, collected)):
        fields[acceptance.FIELD] = verdict.record
        notes.append(verdict.note)
    message = results.edited(message, additional_kwargs=message.additional_kwargs | fields)
    return finished._replace(message=message, notes=notes)


def _receipt(line: str) -> Record:
    receipt = json.loads(line)
    ended = (receipt["started_us"] + receipt["duration_us"]) / 1e6
    return {
        **{key: receipt[key] for key in ("id", "tool_call_id", "tool_name", "output_bytes")},
        **{key: receipt[key][:_HASH_CHARS] for key in ("args_sha256", "output_sha256")},
        "status": "success" if receipt["status"] == "success" else "error",
        "created_at": datetime.fromtimestamp(ended, UTC).isoformat(),
    }


def _citation_verdict(execution: Record) -> Record:
    good, bad = execution["cited"], execution["bad_citations"]
    is_uncited = not (good or bad or execution["no_tool_called"])
    return {
        "source": "receipt_citations",
        "requirement": "cited_ids_in_execution_record",
        "citation_resolved": not (bad or is_uncited),
        "cited": list(dict.fromkeys([*good, *(one["id"] for one in bad)])),
        "resolved": list(good),
        "failed": [{"id": b["id"], "reason": b["reason"]} for b in bad if not _is_unknown(b)],
        "unknown": [one["id"] for one in bad if _is_unknown(one)],
        "no_citation_claims": is_uncited,
    }


def _is_unknown(citation: Record) -> bool:
    return bool(citation["reason"] == "unknown_id")
