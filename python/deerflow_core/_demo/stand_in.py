"""Rules that stand in for a model. They see only what a model would: the request.

Each agent's rules are a generator that yields tool calls and is sent their results. It is replayed
from the request's history at every turn, so it keeps no state and has no other source of facts.
"""

import re
import shlex
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

from langchain_core.messages import ToolCall, ToolMessage

from deerflow_core._demo import team
from deerflow_core._support.words import counted, fit, padded, size, width_of
from deerflow_core.testing import RecordedRequest, ScriptedModel, tool_call
from deerflow_core.testing._model import Reply

T = TypeVar("T")
MARKERS = ["TODO", "FIXME"]
_SHOWN = 5
_FIRST_LINES = 30
_MOST_BYTES_TO_COUNT = 50_000_000
_MARKER = f"(?:{'|'.join(MARKERS)})"
# A marker that opens a comment, a list item or a row's text, or that is followed by a colon.
_NOTE = rf"[#/*;%\t-][ \xa0!/]*{_MARKER}(?:[:( \xa0]|$)|\W{_MARKER}(?:\(\w+\))?:"
_STORED = re.compile(r"\[[\d,]+ characters, stored as (out_\w+)")
_RECEIPT = re.compile(r"\n\n(\[r\w+ \w+\])\Z")
_PLACEHOLDER = re.compile(r"\[[A-Z][A-Z_]*_[a-z2-9]{8,}\]")


@dataclass(frozen=True)
class Result:
    ok: bool
    text: str
    receipt: str

    @property
    def ref(self) -> str | None:
        stored = _STORED.match(self.text)
        return stored[1] if stored else None


@dataclass(frozen=True)
class Table:
    total: str
    notes: list[str]
    rows: list[list[str]]
    source: Result


class ToolFailedError(Exception):
    """A result that the rules cannot do without is missing."""


Rules = Generator[list[ToolCall], list[Result], T]


def stand_in(columns: int) -> ScriptedModel:
    """A model whose answers are laid out for this many columns."""
    return ScriptedModel(lambda request: _reply(request, columns), model_name="stand-in")


def _reply(request: RecordedRequest, columns: int) -> Reply:
    prompt = request.messages[0].text
    role = next((name for name, job in team.JOBS.items() if prompt.startswith(job.prompt)), "lead")
    rules = _RULES[role](columns)
    results = [_result(m) for m in request.messages if isinstance(m, ToolMessage)]
    try:
        calls = next(rules)
        while results:
            calls, results = rules.send(results[: len(calls)]), results[len(calls) :]
    except StopIteration as done:
        return "\n".join(done.value)
    except ToolFailedError as error:
        return f"The {role} survey failed: {error}"
    return calls


def _result(message: ToolMessage) -> Result:
    receipt = _RECEIPT.search(message.text)
    text = message.text[: receipt.start()] if receipt else message.text
    return Result(message.status == "success", text, receipt[1] if receipt else "")


def _call(name: str, /, **arguments: Any) -> Rules[Result]:
    return (yield [tool_call(name, **arguments)])[0]


def _table(name: str, /, **arguments: Any) -> Rules[Table]:
    """The top of a tool's table, read back from the store if it was too large to be shown."""
    page = source = yield from _call(name, **arguments)
    if source.ref:
        page = yield from _call("read_output", ref=source.ref, end_line=_FIRST_LINES)
    first, *lines = page.text.split("\n")
    if not page.ok or not first.startswith("total: "):
        raise ToolFailedError(first)
    notes = [line.removeprefix("note: ") for line in lines if line.startswith("note: ")]
    return Table(first.removeprefix("total: "), notes, _rows(page), source)


def _rows(page: Result) -> list[list[str]]:
    # A search of a stored output puts that output's line number in front.
    row = re.compile(r"^(?:\d+: ?)?([\d,]+)\t([^\t\n]+)\t(.*)$", re.MULTILINE)
    rows = [list(cells) for cells in row.findall(page.text)]
    return rows[:-1] if ", cut mid-line;" in page.text.rpartition("\n")[2] else rows


def _number(text: str) -> int:
    return int(text.split()[0].replace(",", ""))


def _section(title: str, table: Table, lead_in: str, lines: list[str]) -> list[str]:
    is_partial = any(note.startswith("Cut short") for note in table.notes)
    title += ", from a scan that was cut short" * is_partial
    head = [f"{title} {table.source.receipt}".rstrip(), f"  {lead_in}"]
    return [*head, *(f"  {line}" for line in lines), *(f"note: {note}" for note in table.notes)]


def _two_columns(rows: list[tuple[str, str]], columns: int) -> list[str]:
    """Paths and remarks, side by side."""
    room = max(columns * 45 // 100, columns - 4 - max((width_of(b) for _, b in rows), default=0))
    left = min(room, max((width_of(path) for path, _ in rows), default=0))
    return [
        f"{padded(fit(path, left, keep='end'), left)}  {fit(remark, columns - left - 4)}".rstrip()
        for path, remark in rows
    ]


def _sizes(columns: int) -> Rules[list[str]]:
    table = yield from _table("list_files")
    files, _, total = table.total.partition(", ")
    largest = [(_number(size), kind, path) for size, kind, path in table.rows[:_SHOWN]]
    if not largest:
        return _section("Largest files", table, "There are no files.", [])
    # An escaped name could put a line end of its own in the output of wc.
    texts = [p for n, k, p in largest if k == "text" and n < _MOST_BYTES_TO_COUNT and "\\" not in p]
    lengths = {}
    if texts:
        counts = yield from _call("bash", command=shlex.join(["wc", "-l", "--", *texts]))
        numbers = re.findall(r"(?m)^ *(\d+) ", counts.text) if counts.ok else []
        lengths = {path: counted(int(n), "line") for path, n in zip(texts, numbers, strict=False)}
    rows = [(path, f"{size(n):>8}  {lengths.get(path, ''):>13}") for n, _, path in largest]
    lead_in = f"{files}, {size(_number(total))} in all."
    return _section("Largest files", table, lead_in, _two_columns(rows, columns))


def _todos(columns: int) -> Rules[list[str]]:
    table = yield from _table("search", words=MARKERS)
    rows, count = table.rows, _number(table.total)
    if not count:
        return _section("Open TODOs", table, _none(table), [])
    comments = [row for row in rows if re.search(_NOTE, f"\t{row[2]}")]
    if table.source.ref and len({path for _, path, _ in comments}) < _SHOWN:
        page = yield from _call("read_output", ref=table.source.ref, search=_NOTE, regex=True)
        comments += _rows(page)
    # Show the first note of each file, then further notes, then lines that only mention a marker.
    firsts = {path: (line, path, text) for line, path, text in reversed(comments)}
    ranked = [row for row in map(tuple, comments) if firsts[row[1]] == row]
    chosen = list(dict.fromkeys([*ranked, *map(tuple, comments + rows)]))[:_SHOWN]
    shown = [(f"{path}:{_number(line)}", _from_marker(text)) for line, path, text in chosen]
    lines = _two_columns(shown, columns) + _more(count - len(shown))
    lead_in = f"{' or '.join(MARKERS)} is on {table.total}."
    return _section("Open TODOs", table, lead_in, lines)


def _from_marker(text: str) -> str:
    """The line from its marker on. What comes before may hold names that no detector knows."""
    note = re.search(_NOTE, f"\t{text}")
    rest = re.compile(f"{_MARKER}.*").search(text, max(note.start() - 1, 0) if note else 0)
    return text if rest is None else "…" * (note is None) + rest[0]


def _privacy(columns: int) -> Rules[list[str]]:
    title = "Personal data and secrets"
    table = yield from _table("find_sensitive")
    if not table.rows:
        return _section(title, table, _none(table), [])
    shown = [(path, kinds) for _, path, kinds in table.rows[:_SHOWN]]
    lines = _two_columns(shown, columns) + _more(_number(table.total) - len(shown))

    line, path = _number(table.rows[0][0]), table.rows[0][1]
    page = yield from _call("read_file", path=path)
    if page.ref:
        page = yield from _call("read_output", ref=page.ref, start_line=line, end_line=line)
        text = page.text
    else:
        text = "".join(page.text.split("\n")[line - 1 : line])
    if page.ok and (placeholder := _PLACEHOLDER.search(text)):
        lines.append(f"The model read line {line:,} of the first file, and saw {placeholder[0]}.")
    return _section(title, table, f"Likely values in {table.total}.", lines)


def _none(table: Table) -> str:
    files = table.total.partition(" of ")[2]
    return f"None in {files}." if _number(files) else "There is no text file to read."


def _more(count: int) -> list[str]:
    return [f"and {count:,} more"] if count > 0 else []


def _lead(columns: int) -> Rules[list[str]]:
    answers = yield [
        tool_call("task", subagent_type=name, description=job.brief)
        for name, job in team.JOBS.items()
    ]
    probe = yield from _call("bash", command=team.PROBE)

    lines: list[str] = []
    notes: dict[str, None] = {}
    for name, answer in zip(team.JOBS, answers, strict=True):
        for line in (answer.text if answer.ok else f"{name}: {answer.text}").split("\n"):
            if line.startswith("note: "):
                notes[line.removeprefix("note: ")] = None
            else:
                lines.append(line)
        lines.append("")
    if notes:
        lines += ["Not covered", *(f"  {note}" for note in notes), ""]
    rule = re.search(r"(?m)^- ([\w-]+): `.*`\. (.*?\.)(?: |$)", probe.text)
    outcome = f"Refused as {rule[1]}: {rule[2]}" if rule else f"The result: {probe.text}"
    return [*lines, "A harmless command, to try the shell guard", f"  {team.PROBE}", f"  {outcome}"]


_RULES: dict[str, Callable[[int], Rules[list[str]]]] = {
    "lead": _lead,
    "sizes": _sizes,
    "todos": _todos,
    "privacy": _privacy,
}
