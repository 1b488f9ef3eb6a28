"""A report as terminal text."""

import textwrap
from collections.abc import Iterator

from deerflow_core._observers.report import phrases
from deerflow_core._observers.report.data import RunData
from deerflow_core._observers.report.problems import problems
from deerflow_core._support.terminal import printable
from deerflow_core._support.words import fit, padded, seconds, status_text, width_of

_LONGEST_NAME = 30


def draw(report: RunData, columns: int = 100) -> Iterator[str]:
    receipts, tasks = report._run_receipts(), report.tasks
    end = f", stopped: {report.stop_reason}" if report.stop_reason else ""
    yield from _wrapped(
        "Run: ", f"{phrases.tokens(report.usage)}, {seconds(report.duration)}{end}", columns
    )

    rows = [("lead", "", seconds(report.duration), report.lead_usage)]
    branches = _branches(report._depths())
    for task, (branch, _) in zip(tasks, branches, strict=True):
        name = f"{branch} {fit(task.agent, _LONGEST_NAME)}"
        rows.append(
            (
                name,
                printable(status_text(task.status, task.stop_reason)),
                seconds(task.duration),
                task.usage,
            )
        )
    names, states, times = (max(width_of(str(row[i])) for row in rows) for i in range(3))
    digits = max(len(f"{row[3].total_tokens:,}") for row in rows)
    heads = (
        (
            f"{padded(name, names)}  {padded(state, states + 2 * bool(states))}{time:>{times}}  ",
            " " * (digits - len(f"{spent.total_tokens:,}")) + phrases.tokens(spent),
        )
        for name, state, time, spent in rows
    )

    yield "".join(next(heads))
    details = phrases.bad_citations(report.execution)
    if calls := phrases.lead_calls(receipts):
        details.insert(0, phrases.tool_summary(calls, report.execution))
    for detail in details:
        yield from _wrapped("│    " if tasks else "     ", detail, columns, repeat=True)
    for task, head, (_, stem) in zip(tasks, heads, branches, strict=True):
        yield "".join(head)
        if brief := " ".join(task.description.split()):
            yield stem + fit(brief, columns - len(stem))
        for detail in phrases.task_details(task):
            yield from _wrapped(stem, detail, columns, repeat=True)

    fault = report._ledger_fault()
    if found := problems(report, receipts, fault):
        yield f"Problems ({len(found):,}):"
    for who, what in found:
        yield from _wrapped("  ", f"{fit(who, _LONGEST_NAME)}: {what}", columns, repeat=True)

    guards = phrases.guard_lines(report, receipts, fault)
    width = max([9, *(len(guard) for guard in guards if len(guard) <= _LONGEST_NAME)])
    yield f"{phrases.guards_title(report)}:" + ("" if guards else " nothing to report")
    for guard, line in guards.items():
        yield from _wrapped(f"  {printable(guard):<{width}} ", line, columns)


def _branches(depths: list[int]) -> list[tuple[str, str]]:
    """For each task, the lines that are drawn before its name, and those before its details."""
    drawn = []
    # For each level down to the task's, whether a later task hangs from the same line.
    goes_on: list[bool] = []
    for depth in reversed(depths):
        goes_on += [False] * (depth + 2 - len(goes_on))
        lines = ["│  " if one else "   " for one in goes_on[: depth + 2]]
        branch = "".join(lines[:depth]) + ("├─" if goes_on[depth] else "└─")
        drawn.append((branch, "".join(lines)[:-1]))
        goes_on[depth:] = [True]
    return drawn[::-1]


def _wrapped(prefix: str, text: str, columns: int, *, repeat: bool = False) -> list[str]:
    return textwrap.wrap(
        printable(text),
        columns,
        initial_indent=prefix,
        subsequent_indent=prefix + "  " if repeat else " " * len(prefix),
        break_on_hyphens=False,
    )
