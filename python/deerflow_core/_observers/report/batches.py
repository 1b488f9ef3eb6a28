"""Draws the items of a batch that ended in the same way as one row, so a report stays readable."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from deerflow_core._core import usage
from deerflow_core._observers.report.data import RunData, TaskReport, Usage
from deerflow_core._support.words import counted, ranges

# So many items that ended alike still get a row each.
_MOST_SINGLE = 5
_MOST_RANGES = 6
_MOST_BAD_CITATIONS = 5


@dataclass(frozen=True, kw_only=True)
class _Group(TaskReport):
    count: int


def count(tasks: Iterable[TaskReport]) -> int:
    """How many tasks these rows stand for."""
    return sum(task.count if isinstance(task, _Group) else 1 for task in tasks)


def grouped(report: RunData) -> RunData:
    if not any(task.batch for task in report.tasks):
        return report
    groups: defaultdict[Hashable, list[TaskReport]] = defaultdict(list)
    group_of: dict[str | None, Hashable] = {}
    for place, task in enumerate(report.tasks):
        own = (task.batch, task.status, task.stop_reason) if task.batch else place
        group_of[task.id] = group_of.get(task.parent_id, own)  # With the item above it.
        groups[group_of[task.id]].append(task)
    rows: list[TaskReport] = []
    for tasks in groups.values():
        items = [task for task in tasks if task.batch]
        rows += [_as_one(items, tasks)] if len(items) > _MOST_SINGLE else tasks
    return replace(report, tasks=rows)


def _as_one(items: Sequence[TaskReport], tasks: Sequence[TaskReport]) -> TaskReport:
    """`tasks` has the items, and the tasks that they have started."""
    errors = Counter(task.error for task in items if task.error)
    numbers = ranges(sorted(task.item or 0 for task in items), _MOST_RANGES)
    description = f"{counted(len(items), 'item')} of a batch: {numbers}"
    if below := len(tasks) - len(items):
        description += f"; with {counted(below, 'task')} below them"
    if len(errors) > 1:
        description += f"; the commonest of {len(errors):,} errors is shown"
    started_at = min(task.started_at for task in tasks)
    fields: dict[str, Any] = vars(tasks[0]) | {
        "id": tasks[0].batch,
        "description": description,
        "error": errors.most_common(1)[0][0] if errors else None,
        "started_at": started_at,
        "duration": max(task.started_at + task.duration for task in tasks) - started_at,
        "usage": Usage(**usage.total(vars(task.usage) for task in tasks).as_record()),
        "execution": _execution([task.execution for task in items if task.execution]),
    }
    return _Group(**fields, count=len(tasks))


def _execution(executions: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    if not executions:
        return None
    calls: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for execution in executions:
        for tool, statuses in execution["calls"].items():
            calls[tool].update(statuses)
    bad = [citation for one in executions for citation in one["bad_citations"]]
    cited = [citation for one in executions for citation in one["cited"]]
    return {"calls": calls, "cited": cited, "bad_citations": bad[:_MOST_BAD_CITATIONS]}
