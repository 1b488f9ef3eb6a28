"""The list of what went wrong in a run, which the text and the page share."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from deerflow_core._engines.receipts import Receipt
from deerflow_core._observers.report import phrases
from deerflow_core._observers.report.data import RunData
from deerflow_core._support.words import counted, status_text

# The guards' events after which work is missing, the model has not seen something, or a limit
# has not held.
_LOSSES = (
    ("task_limit", "per_run"),
    ("task_limit", "per_reply"),
    ("task_limit", "per_batch"),
    ("task_answer", "cut"),
    ("budget", "batch_cut"),
    ("budget", "over_limit"),
    ("context", "over_limit"),
    ("history", "withheld"),
    ("history", "cut"),
    ("pii_blocked", "withheld"),
)


class Problem(NamedTuple):
    who: str
    """An agent, or `"run"` or `"ledger"` for what belongs to no one agent."""
    what: str


def problems(report: RunData, receipts: list[Receipt], fault: str | None) -> list[Problem]:
    found = [Problem("ledger", f"not verified: {fault}")] if fault else []
    if report.stop_reason:
        found.append(Problem("lead", f"stopped: {report.stop_reason}"))
    citations = [Problem("lead", bad) for bad in phrases.bad_citations(report.execution)]
    names: dict[str | None, str] = {}
    for number, task in enumerate(report.tasks, 1):
        name = names[task.id] = f"{number}. {task.agent}"
        if task.status != "completed" or task.stop_reason:
            status = status_text(task.status, task.stop_reason)
            found.append(Problem(name, status + (f": {task.error}" if task.error else "")))
        citations += [Problem(name, bad) for bad in phrases.bad_citations(task.execution)]
    return [*found, *_losses(report), *_objections(receipts, names), *citations]


def _losses(report: RunData) -> Iterator[Problem]:
    would = " (observed only)" if report.mode == "observe" else ""
    for guard, event in _LOSSES:
        if count := report.guards.get(guard, {}).get(event):
            yield Problem("run", phrases.counted_event(guard, event, count) + would)


def _objections(receipts: list[Receipt], names: dict[str | None, str]) -> Iterator[Problem]:
    """The calls that were blocked, denied or flagged, counted by agent and outcome."""
    outcomes = Counter(
        (names.get(receipt.task, receipt.agent), guard, outcome)
        for receipt in receipts
        for guard, outcome in phrases.objections(receipt).items()
    )
    for (who, guard, outcome), count in outcomes.items():
        yield Problem(who, f"{counted(count, phrases.JUDGED[guard])} {outcome}")
