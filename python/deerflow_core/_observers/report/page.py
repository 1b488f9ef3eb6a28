"""A report as HTML. Any `str` that is not already `_Html` is escaped on its way in."""

import html
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files

from deerflow_core._core import usage
from deerflow_core._engines.receipts import Receipt
from deerflow_core._observers.report import batches, phrases
from deerflow_core._observers.report.data import RunData, TaskReport
from deerflow_core._observers.report.problems import problems
from deerflow_core._support.terminal import printable
from deerflow_core._support.words import counted, seconds, size, status_text

_MAX_ROWS = 5000
_MAX_TICKS = 100
_TONES = {
    "completed": "df-good",
    "success": "df-good",
    "refused": "df-warn",
    "cancelled": "df-warn",
}
_DOCUMENT = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Run report</title>
</head>
<body style="margin: 0; padding: 2rem 1rem">
{}
</body>
</html>
"""


class _Html(str):
    """Markup that is already escaped."""


def _tag(name: str, *children: str, **attributes: str) -> _Html:
    """An element. The attribute `kind` is written as `class`, which is a keyword in Python."""
    spelled = "".join(
        f' {"class" if key == "kind" else key}="{_escaped(value)}"'
        for key, value in attributes.items()
        if value
    )
    inside = "".join(child if isinstance(child, _Html) else _escaped(child) for child in children)
    return _Html(f"<{name}{spelled}>{inside}</{name}>")


def _escaped(text: str) -> str:
    return html.escape(printable(text))


@cache
def _styles() -> _Html:
    return _Html((files("deerflow_core._observers.report") / "page.css").read_text("ascii"))


def document(report: RunData) -> str:
    return _DOCUMENT.format(fragment(report))


def fragment(report: RunData) -> str:
    receipts, fault = report._run_receipts(), report._ledger_fault()
    root = _tag(
        "div",
        _tag("style", _styles()),
        *_overview(report, receipts),
        *_problems(report, receipts, fault),
        *_timeline(report, receipts),
        *_tokens(report),
        *_guards(report, receipts, fault),
        *_receipts(report, receipts),
        # Notebooks would typeset whatever stands between two dollar signs.
        kind="deerflow-report tex2jax_ignore mathjax_ignore",
    )
    return root.encode("ascii", "xmlcharrefreplace").decode()


def _overview(report: RunData, receipts: list[Receipt]) -> Iterator[_Html]:
    started = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=report.started_at)
    yield _tag("h1", "Run report")
    run = _tag("code", report.run_id or "no id")
    yield _tag("p", f"{started:%Y-%m-%d %H:%M:%S} UTC · ", run, kind="df-soft")
    unfinished = batches.count(task for task in report.tasks if task.status != "completed")
    tasks = batches.count(report.tasks)
    refused = sum(receipt.status == "refused" for receipt in receipts)
    tiles = [
        (seconds(report.duration), "elapsed"),
        (f"{report.total_tokens:,}", "tokens"),
        (f"{report.usage.calls:,}", "model calls"),
        (f"{tasks:,}", "tasks" + f", {unfinished:,}\xa0unfinished" * bool(unfinished)),
        (f"{len(receipts):,}", "tool calls" + f", {refused:,}\xa0refused" * bool(refused)),
    ]
    cells = (_tag("div", _tag("b", n), _tag("span", label, kind="df-soft")) for n, label in tiles)
    yield _tag("div", *cells, kind="df-tiles")


def _problems(report: RunData, receipts: list[Receipt], fault: str | None) -> Iterator[_Html]:
    if found := problems(report, receipts, fault):
        yield _tag("h2", f"Problems ({len(found):,})")
        lines = (_tag("p", _tag("b", _tag("bdi", who)), " · ", what) for who, what in found)
        yield _tag("div", *lines, kind="df-box df-problems")


def _timeline(report: RunData, receipts: list[Receipt]) -> Iterator[_Html]:
    calls: defaultdict[str | None, list[Receipt]] = defaultdict(list)
    for receipt in receipts:
        if not any(guard == "task" and end != "refused" for guard, end in receipt.verdicts):
            calls[receipt.task].append(receipt)
    axis = _tag("span", _tag("span", "0"), _tag("span", seconds(report.duration)), kind="df-axis")
    titles = _cells("Agent", "State", axis, "Time", "Tokens")
    lead = _cells(
        _tag("b", "lead"),
        _dot("stopped", "df-warn") if report.stop_reason else "",
        _track(report, report.started_at, report.duration, "", calls[None]),
        seconds(report.duration),
        f"{report.lead_usage.total_tokens:,}",
    )
    facts = [phrases.tokens(report.lead_usage)]
    if own := phrases.lead_calls(receipts):
        facts.append(phrases.tool_summary(own, report.execution))
    rows = (
        _task(report, number, task, depth, calls[task.id])
        for number, (task, depth) in enumerate(zip(report.tasks, report._depths(), strict=True), 1)
    )
    yield _tag("h2", "Timeline")
    yield _tag(
        "div", _tag("div", *titles, kind="df-row df-head"), _row(lead, facts), *rows, kind="df-box"
    )
    yield _tag("p", "A tick is a tool call. Open a row for its details.", kind="df-soft")


def _task(
    report: RunData, number: int, task: TaskReport, depth: int, calls: list[Receipt]
) -> _Html:
    tone = _TONES.get(task.status, "df-bad")
    tone = "df-warn" if task.stop_reason and task.status == "completed" else tone
    brief = " ".join(task.description.split())
    indent = f"margin-left:{depth * 1.1:.1f}em" if depth else ""
    name = _tag("span", f"{number}. ", _tag("b", _tag("bdi", task.agent)), " ", style=indent)
    cells = _cells(
        _Html(name + _tag("bdi", brief, kind="df-soft")),
        _dot(task.status, tone),
        _track(report, task.started_at, task.duration, tone, calls),
        seconds(task.duration),
        f"{task.total_tokens:,}",
    )
    outcome = f"{task.id}: {status_text(task.status, task.stop_reason)}"
    facts = [brief, f"{outcome}, {phrases.tokens(task.usage)}", *phrases.task_details(task)]
    if task.parent_id is not None:
        facts.insert(2, f"started by {task.parent_id}")
    return _row(cells, facts, "df-child")


def _cells(*cells: str) -> list[_Html]:
    return [_tag("span", cell, kind="df-number" * (i > 2)) for i, cell in enumerate(cells)]


def _row(cells: list[_Html], facts: list[str], kind: str = "") -> _Html:
    body = _tag("div", *(_tag("p", fact) for fact in facts))
    return _tag("details", _tag("summary", *cells, kind="df-row"), body, kind=kind)


def _track(
    report: RunData, start: float, duration: float, tone: str, calls: list[Receipt]
) -> _Html:
    def left(time: float) -> str:
        return f"left:min({_share(time - report.started_at, report.duration)},100% - 3px)"

    bar = _tag("i", kind=tone, style=f"{left(start)};width:{_share(duration, report.duration)}")
    # With many calls, only every nth gets a tick, since more ticks could not be told apart.
    marks = (
        _tag(
            "i",
            kind="df-call" if call.status == "success" else "df-call df-bad",
            style=left(call.started_us / 1e6),
            title=f"{call.tool_name}: {call.status}",
        )
        for call in calls[:: len(calls) // _MAX_TICKS + 1]
    )
    return _tag("span", bar, *marks, kind="df-track")


def _share(part: float, whole: float) -> str:
    return f"{min(max(part / whole, 0), 1) if whole else 0:.2%}"


def _dot(text: str, tone: str) -> _Html:
    return _tag("span", text, kind=f"df-dot {tone}")


def _tokens(report: RunData) -> Iterator[_Html]:
    parts = defaultdict(list)
    for task in report.tasks:
        parts[task.agent].append(task)
    totals = [
        (name, f"{batches.count(own):,}", usage.total(vars(t.usage) for t in own).as_record())
        for name, own in parts.items()
    ]
    totals.sort(key=lambda row: -row[2]["total_tokens"])
    totals.insert(0, ("lead", "", vars(report.lead_usage)))
    most = max(spent["total_tokens"] for _, _, spent in totals)
    rows = []
    for name, tasks, spent in totals:
        sent, received = _share(spent["input_tokens"], most), _share(spent["output_tokens"], most)
        bars = [
            _tag("i", style=f"width:{sent}"),
            _tag("i", kind="df-output", style=f"left:min({sent},100% - 3px);width:{received}"),
        ]
        counts = ("calls", "input_tokens", "cache_read_tokens", "output_tokens", "total_tokens")
        track = _tag("span", *bars, kind="df-track") if spent["total_tokens"] else ""
        rows.append((name, tasks, *(f"{spent[count]:,}" for count in counts), track))
    legend = _Html(f"{_dot('input', '')} &nbsp; {_dot('output', 'df-output')}")
    titles = ("Agent", "Tasks", "Model calls", "Input", "Cached", "Output", "Total", legend)
    yield _tag("h2", "Tokens per agent")
    yield from _table(titles, rows, numbers=range(1, 7))


def _guards(report: RunData, receipts: list[Receipt], fault: str | None) -> Iterator[_Html]:
    yield _tag("h2", phrases.guards_title(report))
    lines = phrases.guard_lines(report, receipts, fault)
    if not lines:
        yield _tag("p", "Nothing to report.", kind="df-soft")
        return
    yield from _table(("Guard", "What it did"), list(lines.items()))
    decided = Counter(
        (receipt.agent, receipt.tool_name, decision)
        for receipt in receipts
        for decision in phrases.decisions(receipt)
    )
    if decided:
        rows = [(agent, tool, f"{n:,}", what) for (agent, tool, what), n in decided.items()]
        yield _tag("h2", "Decisions on tool calls")
        yield from _table(("Agent", "Tool", "Calls", "Decision"), rows, numbers=[2])


def _receipts(report: RunData, receipts: list[Receipt]) -> Iterator[_Html]:
    if not receipts:
        return
    numbers = {task.id: f"{number}. " for number, task in enumerate(report.tasks, 1)}
    rows = [
        (
            _tag("code", receipt.id),
            numbers.get(receipt.task or "", "") + receipt.agent,
            receipt.tool_name,
            _dot(receipt.status, _TONES.get(receipt.status, "df-bad")),
            seconds(max(receipt.started_us / 1e6 - report.started_at, 0)),
            f"{receipt.duration_us / 1000:,.1f}",
            size(receipt.output_bytes),
            "; ".join(phrases.decisions(receipt)),
        )
        for receipt in receipts
    ]
    yield _tag("h2", "Receipts")
    titles = ("Receipt", "Agent", "Tool", "Status", "At", "ms", "Output", "Guards")
    yield from _table(titles, rows, numbers=range(4, 7))
    count = counted(report._left_out + len(report.receipts), "receipt")
    ledger = f"The thread's ledger has {count}. Its head is "
    yield _tag("p", ledger, _tag("code", report.receipts.head), kind="df-soft")


def _table(
    titles: Sequence[str], rows: Sequence[Sequence[str]], numbers: Iterable[int] = ()
) -> Iterator[_Html]:
    """The last column takes the width that the others leave."""
    kinds = dict.fromkeys(numbers, "df-number") | {len(titles) - 1: "df-wide"}

    def line(cell: str, texts: Sequence[str]) -> _Html:
        return _tag("tr", *(_tag(cell, t, kind=kinds.get(i, "")) for i, t in enumerate(texts)))

    lines = (line("td", row) for row in rows[:_MAX_ROWS])
    yield _tag("div", _tag("table", line("th", titles), *lines), kind="df-box")
    if len(rows) > _MAX_ROWS:
        yield _tag("p", f"These are the first {_MAX_ROWS:,} of {len(rows):,}. The JSON has all.")
