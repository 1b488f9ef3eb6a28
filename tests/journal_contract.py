"""What a journal must do on every database. A subclass supplies the `url` and `sql` fixtures."""

import copy
import pickle
import random
import signal
import subprocess
import sys
import textwrap
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from deerflow_core import JournalError, RunJournal


def put_run(journal, run_id="run-1", **fields):
    usual = {"thread_id": "thread-1", "started_at": 1767225600.0, "updated_at": 1767225612.5}
    journal._record_run(run_id, **usual | {"status": "completed", "stop_reason": None} | fields)


def put_task(journal, run_id="run-1", task_id="task-1", **fields):
    usual = {
        "tool_call_id": "call-1",
        "agent": "researcher",
        "description": "Find the tide times",
        "status": "completed",
        "stop_reason": None,
        "started_at": 1767225601.0,
        "duration": 4.25,
        "result": "High tide is at six.",
        "error": None,
        "messages": None,
    }
    journal._record_task(run_id, task_id, **usual | fields)


def put_usage(journal, key, run_id="run-1", task_id=None, sent=100, received=10):
    record = {
        "source_run_id": key,
        "caller": "subagent:researcher" if task_id else "lead_agent",
        "model_name": "scripted",
        "input_tokens": sent,
        "output_tokens": received,
        "total_tokens": sent + received,
    }
    journal._record_usage(run_id, task_id, [record])


def conversation():
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    blocks = [{"type": "text", "text": "Looking."}]
    call = {"name": "search", "args": {"query": "tides"}, "id": "call-9"}
    usage = {"input_tokens": 3, "output_tokens": 4, "total_tokens": 7}
    return [
        HumanMessage("Find the tide times", id="m1"),
        AIMessage(blocks, id="m2", tool_calls=[call], usage_metadata=usage),
        ToolMessage(
            "06:00\n18:25", id="m3", tool_call_id="call-9", name="search", artifact={"rows": [2]}
        ),
        AIMessage("High tide is at six.", id="m4", response_metadata={"model_name": "scripted"}),
    ]


def start(url, code, *arguments):
    """Runs `code` in a new process, where `journal` is the journal at `url`."""
    prelude = (
        f"import os, sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
        "from journal_contract import RunJournal, put_run, put_task, put_usage\n"
        "journal = RunJournal(sys.argv[1])\n"
    )
    command = [sys.executable, "-c", prelude + textwrap.dedent(code), str(url), *arguments]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def finish(process):
    output, errors = process.communicate(timeout=90)
    assert (process.returncode, errors) == (0, "")
    return output


class JournalContract:
    @pytest.fixture
    def journal(self, url):
        with RunJournal(url) as journal:
            yield journal

    def test_a_run_comes_back_with_its_tasks_and_tokens(self, journal):
        put_run(journal, stop_reason="token_capped")
        put_task(journal, task_id="late", started_at=1767225609.0, status="failed", error="No.")
        put_task(journal, task_id="queued", started_at=None, duration=None)
        put_task(journal, messages=conversation())
        put_usage(journal, "a")
        put_usage(journal, "b", task_id="task-1", sent=3_000_000_000)
        put_usage(journal, "c", task_id="task-1")
        put_usage(journal, "d", run_id="another")
        run = journal.run("run-1")
        assert (run.thread_id, run.updated_at) == ("thread-1", 1767225612.5)
        assert (run.status, run.stop_reason) == ("completed", "token_capped")
        assert (run.lead_tokens, run.subagent_tokens) == (110, 3_000_000_120)
        assert (run.output_tokens, run.total_tokens) == (30, 3_000_000_230)
        assert [(task.id, task.total_tokens, task.error) for task in run.tasks] == [
            ("task-1", 3_000_000_120, None),
            ("late", 0, "No."),
            ("queued", 0, None),
        ]
        assert journal.runs() == [run]
        assert journal.transcript("task-1") == conversation()
        assert journal.transcript("late") == []

    @pytest.mark.parametrize("flushing", [False, True])
    def test_a_later_write_replaces_an_earlier_one(self, journal, flushing):
        for status, messages in [("running", []), ("paused", conversation()), ("failed", None)]:
            put_run(journal, status=status)
            put_task(journal, status=status, messages=messages)
            put_usage(journal, "same")
            if flushing:
                journal.flush()
        (run,) = journal.runs()
        assert (run.status, run.tasks[0].status, run.total_tokens) == ("failed", "failed", 110)
        assert journal.transcript("task-1") == conversation()

    def test_runs_are_listed_newest_first(self, journal):
        thread = uuid.uuid4()
        for number in range(6):
            put_run(
                journal, f"r{number}", started_at=number, thread_id=[str(thread), None][number % 2]
            )
            put_usage(journal, f"u{number}", f"r{number}", sent=number, received=0)
        assert [(run.id, run.total_tokens) for run in journal.runs(limit=2)] == [
            ("r5", 5),
            ("r4", 4),
        ]
        assert [run.id for run in journal.runs(thread_id=thread, limit=None)] == ["r4", "r2", "r0"]
        assert journal.runs(limit=0) == journal.runs(thread_id="other") == []

    def test_unknown_ids_are_errors(self, journal):
        assert journal.runs() == []
        put_run(journal)
        with pytest.raises(JournalError, match="no run 'run'"):
            journal.run("run")
        with pytest.raises(JournalError, match="no task 'task'"):
            journal.transcript("task")

    def test_any_text_is_kept(self, journal):
        from langchain_core.messages import HumanMessage

        chance = random.Random(1)
        pieces = [
            "\0",
            "\ud83d",
            "\ude00",
            "😀",
            "\ufdd0",
            "0041",
            "é",
            "\\u0000",
            "\r\n",
            "%s?'\";",
        ]
        texts = {"".join(chance.choices(pieces, k=chance.randrange(8))) for _ in range(60)}
        for text in texts:
            put_run(journal, text, thread_id=text)
            put_task(journal, text, text, result=text, messages=[HumanMessage(text)])
        for text in texts:
            (run,) = journal.runs(thread_id=text)
            assert (run.id, run.tasks[0].result) == (text, text)
            assert journal.transcript(text)[0].content == text

    @pytest.mark.parametrize(
        "write",
        [
            lambda journal: put_usage(journal, "huge", sent=10**30),
            lambda journal: put_task(journal, status=None, description="private words"),
            lambda journal: put_task(journal, result=object()),
            lambda journal: put_task(journal, messages=[{"private words": 1}]),
        ],
    )
    def test_a_bad_row_costs_no_other(self, journal, write, caplog):
        put_run(journal)
        write(journal)
        put_usage(journal, "good")
        assert journal.run("run-1").total_tokens == 110
        with pytest.raises(JournalError, match="1 record was not saved") as caught:
            journal.flush()
        journal.flush()
        assert str(caught.value) in caplog.text
        assert "private" not in caplog.text

    def test_a_newer_format_is_refused_and_left_alone(self, journal, sql):
        put_run(journal)
        journal.flush()
        sql("UPDATE deerflow_journal SET version = 2")
        with pytest.raises(JournalError, match=r"version 2.*Upgrade"):
            journal.runs()
        put_run(journal, "run-2")
        with pytest.raises(JournalError, match=r"version 2.*Upgrade"):
            journal.flush()
        assert sql("SELECT run_id FROM deerflow_runs") == [("run-1",)]

    def test_copies_share_the_database(self, journal):
        for number, other in enumerate(
            [copy.deepcopy(journal), pickle.loads(pickle.dumps(journal))]
        ):
            with other:
                put_run(other, f"r{number}")
        assert len(journal.runs()) == 2

    def test_threads_write_and_read_at_once(self, journal):
        def work(number):
            put_run(journal, f"r{number}")
            for step in range(20):
                put_usage(journal, f"{number}-{step}", f"r{number}")
            return journal.run(f"r{number}").total_tokens

        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(work, range(40))) == [2200] * 40

    def test_processes_create_and_write_at_once(self, url, journal):
        code = """
            print(flush=True)
            input()
            for step in range(30):
                put_run(journal)
                put_usage(journal, f"shared-{step}")
                put_usage(journal, f"{sys.argv[2]}-{step}")
                journal.flush()
        """
        processes = [start(url, code, str(number)) for number in range(4)]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.write("\n")
            process.stdin.flush()
        for process in processes:
            finish(process)
        assert journal.run("run-1").total_tokens == 5 * 30 * 110

    def test_exit_waits_for_writes(self, url, journal):
        code = """
            import atexit
            atexit.register(put_run, journal, "at exit")
            put_run(journal, "before exit")
            put_run(RunJournal(sys.argv[1]), "dropped")
        """
        finish(start(url, code))
        assert {run.id for run in journal.runs()} == {"at exit", "before exit", "dropped"}

    def test_children_write_after_fork_and_outlive_their_parents_connection(self, url, journal):
        code = """
            import multiprocessing, warnings
            warnings.simplefilter("ignore", DeprecationWarning)
            context = multiprocessing.get_context("fork")
            meet = context.Barrier(2)

            def child():
                put_usage(journal, "child, early")
                journal.flush()
                meet.wait(); meet.wait()
                put_usage(journal, "child, unflushed")

            put_run(journal)
            journal.flush()
            put_usage(journal, "pending at the fork")
            process = context.Process(target=child)
            process.start()
            meet.wait()
            put_usage(journal, "parent")
            journal.close()
            meet.wait()
            process.join()
            sys.exit(process.exitcode)
        """
        finish(start(url, code))
        assert journal.run("run-1").total_tokens == 4 * 110

    def test_a_killed_writer_leaves_all_that_it_flushed(self, url, journal):
        code = """
            for step in range(10**9):
                key = f"{sys.argv[2]}-{step}"
                put_run(journal, key)
                put_task(journal, key, key, result="x" * 200_000)
                journal.flush()
                print(key, flush=True)
        """
        flushed = set()
        for round_ in range(1, 4):
            process = start(url, code, str(round_))
            flushed |= {process.stdout.readline().strip() for _ in range(3 * round_)}
            process.send_signal(signal.SIGKILL)
            process.communicate()
        runs = [run for run in journal.runs(limit=None) if run.id in flushed]
        assert [len(run.tasks[0].result) for run in runs] == [200_000] * 18
