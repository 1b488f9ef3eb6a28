import dataclasses
import datetime
import gc
import os
import sqlite3
import sys
import threading
import weakref
from contextlib import closing
from pathlib import Path

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from pydantic import BaseModel

from deerflow_core import ConfigError, JournalError, RunJournal
from journal_contract import JournalContract, conversation, finish, put_run, put_task, start

FIXTURE = Path(__file__).parents[1] / "fixtures" / "journal-v1.sql"
PASSWORD = "hun" + "ter2"


@pytest.fixture
def url(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def sql(url):
    def execute(statement):
        with closing(sqlite3.connect(url, isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    return execute


class TestSQLite(JournalContract):
    def test_a_killed_writer_leaves_all_that_it_flushed(self, url, journal, sql):
        super().test_a_killed_writer_leaves_all_that_it_flushed(url, journal)
        assert sql("PRAGMA integrity_check") == [("ok",)]


def test_version_1_is_read_and_is_what_we_write(url, sql, tmp_path):
    old = tmp_path / "old.db"
    with closing(sqlite3.connect(old)) as connection:
        connection.executescript(FIXTURE.read_text(encoding="utf-8"))
        tables = set(connection.execute("SELECT sql FROM sqlite_master"))
    with RunJournal(old) as journal:
        run = journal.run("4f1c9a7e")
        assert (run.lead_tokens, run.subagent_tokens) == (1310, 2240)
        assert run.tasks[1].result == "Half\0way \ud83d"
        assert journal.transcript("a81d") == conversation()
    with RunJournal(url) as journal:
        put_run(journal)
    assert set(sql("SELECT sql FROM sqlite_master")) == tables


@pytest.mark.parametrize(
    "form", ["{}", "{absolute}", "~/{}", "sqlite:///{}", "sqlite+aiosqlite:///{absolute}"]
)
def test_ways_to_name_a_file(form, tmp_path, monkeypatch):
    name = "new folder/100% #é.db"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    with RunJournal(form.format(name, absolute=tmp_path / name)) as journal:
        monkeypatch.chdir(tmp_path.parent)
        put_run(journal)
    assert os.listdir(tmp_path / "new folder") == ["100% #é.db"]
    assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "given",
    [
        "",
        ":memory:",
        "sqlite://",
        "sqlite://runs.db",
        "sqlite:///:memory:",
        "sqlite:///runs.db?mode=ro",
        f"mysql://me:{PASSWORD}@localhost/db",
        f"host=localhost password={PASSWORD}",
        f"postgresql:/me:{PASSWORD}@localhost/db",
    ],
)
def test_an_address_that_cannot_work_is_refused(given):
    with pytest.raises(ConfigError) as caught:
        RunJournal(given)
    assert PASSWORD not in str(caught.value)


def test_postgresql_without_its_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(JournalError, match=r"deerflow-core\[postgres\]"):
        RunJournal("postgresql://localhost/db")


def test_an_unused_journal_starts_and_creates_nothing(url):
    code = """
        import threading
        assert journal.runs() == []
        journal.close()
        print(threading.active_count(), "langchain_core" in sys.modules)
    """
    assert finish(start(url, code)) == "1 False\n"
    assert not url.exists()


def test_a_dropped_journal_frees_its_thread_and_connection(url):
    journal, before = RunJournal(url), set(threading.enumerate())
    put_run(journal)
    writer = weakref.ref(journal._writer)
    del journal
    for thread in set(threading.enumerate()) - before:
        thread.join()
    gc.collect()
    assert writer() is None
    assert os.listdir(url.parent) == [url.name]


def test_writes_do_not_wait_for_a_locked_database(url):
    with RunJournal(url) as journal:
        put_run(journal, status="running")
        journal.flush()
        with closing(sqlite3.connect(url, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            messages = [HumanMessage("first")]
            put_run(journal)
            put_task(journal, messages=messages)
            messages.clear()
            barrier = journal._barrier()
            assert not barrier.cancel()
            with pytest.raises(TimeoutError):
                barrier.result(0.1)
        barrier.result()
        assert journal.run("run-1").status == "completed"
        assert journal.transcript("task-1")[0].content == "first"


def test_a_file_that_is_no_database_is_reported_and_left_alone(url):
    url.write_text("notes\n" * 100)
    journal = RunJournal(url)
    put_run(journal)
    assert journal._barrier().result() is None
    with pytest.raises(JournalError, match="could not be read: file is not a database"):
        journal.runs()
    with pytest.raises(JournalError, match="could not be written: file is not a database"):
        journal.close()
    assert url.read_text() == "notes\n" * 100


def test_writing_recovers_once_the_fault_is_gone(url):
    url.mkdir()
    with RunJournal(url) as journal:
        put_run(journal)
        with pytest.raises(JournalError, match="is a directory"):
            journal.flush()
        url.rmdir()
        put_run(journal)
        assert len(journal.runs()) == 1


def test_lost_writes_do_not_hide_the_error_under_way(tmp_path):
    with pytest.raises(ZeroDivisionError), RunJournal(tmp_path) as journal:
        put_run(journal)
        raise ZeroDivisionError


def test_any_artifact_is_stored_as_json(url):
    class Page(BaseModel):
        seen: datetime.date

    class Mute:
        def __str__(self):
            raise RuntimeError

    point = dataclasses.make_dataclass("Point", ["x"])
    circle = []
    circle.append(circle)
    given = [
        b"\xff",
        {(1, 2): {3}},
        Page(seen="2026-01-02"),
        point(1),
        circle,
        Mute(),
        float("nan"),
    ]
    with RunJournal(url) as journal:
        put_task(journal, messages=[ToolMessage("ok", tool_call_id="1", artifact=given)])
        assert journal.transcript("task-1")[0].artifact == [
            "/w==",
            {"(1, 2)": [3]},
            {"seen": "2026-01-02"},
            {"x": 1},
            ["<list>"],
            "<Mute>",
            "nan",
        ]
