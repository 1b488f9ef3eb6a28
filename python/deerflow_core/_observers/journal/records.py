"""What the journal returns, and the queries that build it."""

import json
from collections import defaultdict
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from deerflow_core._observers.journal.database import Transaction
from deerflow_core._observers.journal.schema import PARENTS, RUNS, TASKS

RecordT = TypeVar("RecordT", "JournalRun", "JournalTask")


@dataclass(frozen=True, slots=True, kw_only=True)
class JournalTask:
    """One delegation. `started_at` is in Unix seconds, and `duration` in seconds.

    `parent_id` names the task that started this one, if the lead did not. The tokens are its own.
    """

    id: str
    tool_call_id: str | None
    agent: str
    description: str
    status: str
    stop_reason: str | None
    started_at: float | None
    duration: float | None
    result: str | None
    error: str | None
    input_tokens: int
    output_tokens: int
    total_tokens: int
    parent_id: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class JournalRun:
    """One run. Times are in Unix seconds, and token counts cover the lead and its sub-agents."""

    id: str
    thread_id: str | None
    started_at: float
    updated_at: float
    status: str
    stop_reason: str | None
    input_tokens: int
    output_tokens: int
    total_tokens: int
    lead_tokens: int
    subagent_tokens: int
    tasks: tuple[JournalTask, ...]


def select_runs(
    transaction: Transaction, condition: str, parameters: tuple[object, ...], limit: int | None
) -> list[JournalRun]:
    """The newest runs that meet `condition`, which is our own SQL."""
    chosen = f"FROM deerflow_runs WHERE {condition} ORDER BY started_at DESC, run_id"
    if limit is not None:
        chosen += f" LIMIT {min(limit, 2**63 - 1):d}"
    within = f"WHERE run_id IN (SELECT run_id {chosen})"

    usage: defaultdict[str, dict[str | None, list[int]]] = defaultdict(dict)
    for run_id, task_id, *sums in transaction.query(
        "SELECT run_id, task_id, SUM(input_tokens), SUM(output_tokens), SUM(total_tokens) "
        f"FROM deerflow_usage {within} GROUP BY run_id, task_id",
        *parameters,
    ):
        usage[run_id][task_id] = [int(count) for count in sums]

    parents: dict[tuple[str, str], str] = {}
    if transaction.has(PARENTS):
        query = f"SELECT {', '.join(PARENTS.columns)} FROM {PARENTS.name} {within}"
        parents = {(row[0], row[1]): row[2] for row in transaction.query(query, *parameters)}

    tasks: defaultdict[str, list[JournalTask]] = defaultdict(list)
    for run_id, *row in transaction.query(
        f"SELECT {', '.join(TASKS.columns)} FROM deerflow_tasks {within} "
        "ORDER BY started_at IS NULL, started_at, task_id",
        *parameters,
    ):
        counts = usage[run_id].get(row[0], (0, 0, 0))
        tasks[run_id].append(_record(JournalTask, *row, *counts, parents.get((run_id, row[0]))))

    runs = []
    for head in transaction.query(f"SELECT {', '.join(RUNS.columns)} {chosen}", *parameters):
        spent = usage[head[0]]
        sent, received, total = map(sum, zip((0, 0, 0), *spent.values(), strict=True))
        lead = spent.get(None, (0, 0, 0))[2]
        tokens = (sent, received, total, lead, total - lead)
        runs.append(_record(JournalRun, *head, *tokens, _ended_with_parents(tasks[head[0]])))
    return runs


def _ended_with_parents(tasks: list[JournalTask]) -> tuple[JournalTask, ...]:
    """A task that is cancelled after a resume knows of none below it that had saved nothing."""
    ended, shown = set[str](), []
    for task in tasks:  # Each has started after its parent.
        is_open = task.status in ("running", "paused")
        is_left = is_open and task.parent_id in ended
        shown.append(replace(task, status="cancelled") if is_left else task)
        if is_left or not is_open:
            ended.add(task.id)
    return tuple(shown)


def _record(kind: type[RecordT], *values: Any) -> RecordT:
    return kind(**{field.name: value for field, value in zip(fields(kind), values, strict=True)})


def select_transcript(
    transaction: Transaction, task_id: str, run_id: str | None
) -> list[dict[str, Any]] | None:
    """A task's stored messages, from the latest run that has it. None if there is no such task."""
    condition, parameters = "task_id = ?", [task_id]
    if run_id is not None:
        condition, parameters = "task_id = ? AND run_id = ?", [task_id, run_id]
    rows = transaction.query(
        "SELECT messages FROM deerflow_tasks LEFT JOIN deerflow_transcripts "
        f"USING (run_id, task_id) WHERE {condition} "
        "ORDER BY started_at IS NULL, started_at DESC LIMIT 1",
        *parameters,
    )
    return json.loads(rows[0][0] or "[]") if rows else None


def select_ids(transaction: Transaction, prefix: str, limit: int) -> list[str]:
    """The ids of runs that start with `prefix`, shortest first."""
    rows = transaction.query(
        "SELECT run_id FROM deerflow_runs WHERE substr(run_id, 1, length(?)) = ? "
        f"ORDER BY length(run_id), run_id LIMIT {limit:d}",
        prefix,
        prefix,
    )
    return [run_id for (run_id,) in rows]
