"""`deerflow-core report`: lists the runs in a journal, or shows one."""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from deerflow_core._engines.pii import report_hider
from deerflow_core._errors import ConfigError, JournalError
from deerflow_core._observers.journal import JournalRun, RunJournal
from deerflow_core._observers.journal.records import select_ids, select_transcript
from deerflow_core._support.terminal import printable
from deerflow_core._support.words import status_text, table_lines

Hide = Callable[[Any], Any]

_CANDIDATES = 5
_EXCERPT = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("journal", help="a SQLite file, or a postgresql:// URL")
    parser.add_argument("run_id", nargs="?", metavar="run", help="a run's id, or the start of it")
    parser.add_argument(
        "--task", help="show this task's transcript: its id, or the start of it (needs a run)"
    )
    parser.add_argument("--thread", help="list only this thread's runs")
    parser.add_argument(
        "--limit", type=int, metavar="N", help="list the latest N runs (default: 50; 0 for all)"
    )
    parser.add_argument(
        "--show-values", action="store_true", help="do not hide personal data and secrets"
    )
    parser.add_argument(
        "--json", action="store_true", help="print JSON, with nothing shortened or hidden"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.run_id is None and arguments.task is not None:
        raise ConfigError("--task needs a run: deerflow-core report JOURNAL RUN --task TASK")
    if arguments.run_id is not None and (arguments.thread, arguments.limit) != (None, None):
        raise ConfigError("--thread and --limit choose runs to list, and do not go with a run")
    if arguments.limit is not None and arguments.limit < 0:
        raise ConfigError("--limit must be 0 or more")
    with RunJournal(arguments.journal) as journal:
        data, lines = _report(journal, arguments)
    if arguments.json:
        print(json.dumps(data, indent=2))
    else:
        for line in lines:
            print(printable(line).rstrip())
    return 0


def _report(journal: RunJournal, arguments: argparse.Namespace) -> tuple[object, Iterable[str]]:
    # The ids are read even for a listing, so that a missing journal is an error, not an empty list.
    ids = journal._read(lambda sql: select_ids(sql, arguments.run_id or "", _CANDIDATES + 1))
    hides = not (arguments.show_values or arguments.json)
    if arguments.run_id is None:
        limit = 50 if arguments.limit is None else arguments.limit
        runs = journal.runs(thread_id=arguments.thread, limit=limit + 1 if limit else None)
        shown = runs[: limit or None]
        hide = report_hider() if hides else _unchanged
        return [asdict(each) for each in shown], _listing(shown, hide, more=len(runs) > len(shown))
    chosen = journal.run(_pick("run", arguments.run_id, ids))
    task_ids = [task.id for task in chosen.tasks]

    def transcript(task_id: str) -> list[dict[str, Any]]:
        return journal._read(lambda sql: select_transcript(sql, task_id, chosen.id)) or []

    # A name may have its cue in one task's transcript, and none in another's brief or result.
    hide = report_hider([asdict(chosen), *map(transcript, task_ids)]) if hides else _unchanged
    if arguments.task is None:
        return asdict(chosen), _details(chosen, hide)
    entries = transcript(_pick("task", arguments.task, task_ids))
    return entries, _transcript(hide(entries))


def _unchanged(data: Any) -> Any:
    return data


def _pick(noun: str, prefix: str, ids: Sequence[str]) -> str:
    matches = [prefix] if prefix in ids else [each for each in ids if each.startswith(prefix)]
    if not matches:
        raise JournalError(f"no {noun}'s id starts with {prefix!r}")
    if len(matches) > 1:
        some = ", ".join(matches[:_CANDIDATES]) + (", ..." if len(matches) > _CANDIDATES else "")
        raise JournalError(f"{prefix!r} starts the ids of several {noun}s: {some}")
    return matches[0]


def _listing(runs: Sequence[JournalRun], hide: Hide, *, more: bool) -> Iterator[str]:
    if not runs:
        yield "No runs."
        return
    rows = [
        ["RUN", "THREAD", "STARTED (UTC)", "STATUS", "TASKS", "LEAD", "SUB-AGENTS", "TOKENS"],
        *(
            [
                each.id,
                hide(each.thread_id or "-"),
                _moment(each.started_at),
                status_text(each.status, each.stop_reason),
                *(f"{count:,}" for count in (len(each.tasks), *_tokens(each))),
            ]
            for each in runs
        ),
    ]
    yield from table_lines(rows, "<<<<>>>>")
    if more:
        yield "There are older runs; --limit 0 lists them all."


def _details(chosen: JournalRun, hide: Hide) -> Iterator[str]:
    lead, subagents, total = _tokens(chosen)
    seconds = chosen.updated_at - chosen.started_at
    yield f"Run      {chosen.id}"
    yield f"Thread   {hide(chosen.thread_id or '-')}"
    yield f"Status   {status_text(chosen.status, chosen.stop_reason)}"
    yield f"Started  {_moment(chosen.started_at)} UTC, last updated {seconds:,.1f} s later"
    yield f"Tokens   {total:,} (lead {lead:,}, sub-agents {subagents:,})"
    for task in chosen.tasks:
        took = "" if task.duration is None else f", {task.duration:,.1f} s"
        yield ""
        yield f"Task     {task.id}"
        if task.parent_id is not None:
            yield f"Parent   {task.parent_id}"
        yield f"Agent    {hide(task.agent)}"
        status = status_text(task.status, task.stop_reason)
        yield f"Status   {status}{took}, {task.total_tokens:,} tokens"
        texts = {"Brief": task.description, "Result": task.result, "Error": task.error}
        for label, text in texts.items():
            if text:
                yield f"{label:9}{_excerpt(hide(text))}"


def _transcript(entries: Sequence[dict[str, Any]]) -> Iterator[str]:
    if not entries:
        yield "No transcript was saved for this task."
    for entry in entries:
        message = entry["data"]
        failed = "(error)" if message.get("status") == "error" else None
        yield " ".join(filter(None, [f"[{entry['type']}]", message.get("name"), failed]))
        content = message.get("content") or []
        # The text is indented, so that none of it can be mistaken for the start of a message.
        for block in content if isinstance(content, list) else [content]:
            text = block if isinstance(block, str) else block.get("text")
            if not isinstance(text, str):
                text = f"<{block.get('type', 'block')}>"
            yield from (f"  {line}" for line in text.replace("\r\n", "\n").split("\n"))
        for call in (*message.get("tool_calls", ()), *message.get("invalid_tool_calls", ())):
            yield f"  -> {call['name']} {json.dumps(call['args'], ensure_ascii=False)}"


def _tokens(chosen: JournalRun) -> tuple[int, int, int]:
    return chosen.lead_tokens, chosen.subagent_tokens, chosen.total_tokens


def _moment(seconds: float) -> str:
    try:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"
    except (OverflowError, ValueError, OSError):
        return str(seconds)


def _excerpt(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _EXCERPT else f"{line[:_EXCERPT]}... ({len(text):,} characters)"
