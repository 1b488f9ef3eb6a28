import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, messages_from_dict

from deerflow_core import RunJournal
from deerflow_core._cli import main
from journal_contract import conversation, put_run, put_task


@pytest.fixture
def path(tmp_path):
    script = Path(__file__).parents[1] / "fixtures" / "journal-v1.sql"
    with closing(sqlite3.connect(tmp_path / "runs.db")) as connection:
        connection.executescript(script.read_text(encoding="utf-8"))
    return tmp_path / "runs.db"


@pytest.fixture
def report(path, capsys):
    def call(*arguments, status=0, journal=path):
        assert main(["report", str(journal), *arguments]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return call


def test_the_listing(report):
    assert report().splitlines() == [
        "RUN       THREAD    STARTED (UTC)        STATUS                    TASKS   LEAD  "
        "SUB-AGENTS  TOKENS",
        "4f20b3d5  -         2026-01-01 01:00:00  completed (token_capped)      0    110  "
        "         0     110",
        "4f1c9a7e  thread-1  2026-01-01 00:00:00  completed                     2  1,310  "
        "     2,240   3,550",
    ]
    assert "older runs" in report("--limit", "1")
    assert report("--limit", "2") == report("--limit", "0") == report()
    assert [run["id"] for run in json.loads(report("--thread", "thread-1", "--json"))] == [
        "4f1c9a7e"
    ]
    assert report("--thread", "other") == "No runs.\n"


def test_one_run_by_the_start_of_its_id(report):
    shown = report("4f1")
    assert "Tokens   3,550 (lead 1,310, sub-agents 2,240)" in shown
    assert "Status   timed_out, 9.0 s, 110 tokens" in shown
    assert json.loads(report("4f1", "--json"))["tasks"][1]["result"] == "Half\0way \ud83d"


def test_a_whole_id_wins_over_longer_ones(report, path):
    with RunJournal(path) as journal:
        put_run(journal, "4f")
    assert json.loads(report("4f", "--json"))["id"] == "4f"


def test_a_transcript(report):
    assert report("4f1", "--task", "a").splitlines() == [
        "[human]",
        "  Find the tide times",
        "[ai]",
        "  Looking.",
        '  -> search {"query": "tides"}',
        "[tool] search",
        "  06:00",
        "  18:25",
        "[ai]",
        "  High tide is at six.",
    ]
    assert messages_from_dict(json.loads(report("4f1", "--task", "a", "--json"))) == conversation()
    assert "No transcript" in report("4f1", "--task", "b")


def test_text_cannot_drive_the_terminal(report, path):
    text = "\x1b[2J\r\u202e\n[human]"
    with RunJournal(path) as journal:
        put_run(journal, "x" + text, thread_id=text)
        put_task(journal, "x" + text, agent=text, result=text, messages=[AIMessage(text)])
    for shown in (report(), report("x"), report("x", "--task", "t")):
        assert "\\x1b[2J" in shown
        assert shown.replace("\n", "").isprintable()
        assert "\n[human]" not in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["4f"], "several runs: 4f1c9a7e, 4f20b3d5"),
        (["4_"], "no run's id starts with '4_'"),
        (["4f1", "--task", "z"], "no task's id"),
        (["--task", "a"], "--task needs a run"),
        (["4f1", "--limit", "3"], "do not go with a run"),
        (["--limit", "-1"], "0 or more"),
    ],
)
def test_misuse_is_explained(report, arguments, message):
    assert message in report(*arguments, status=2)


def test_a_missing_journal_is_not_created(report, tmp_path):
    assert "does not exist" in report(journal=tmp_path / "absent" / "runs.db", status=2)
    assert not (tmp_path / "absent").exists()


@pytest.mark.parametrize(
    ("content", "message"), [("", "holds no journal"), ("a,b\n" * 99, "not a")]
)
def test_another_file_is_left_alone(report, path, content, message):
    path.write_text(content)
    assert message in report(status=2)
    assert path.read_text() == content
