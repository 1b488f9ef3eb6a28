"""`RunJournal`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

from deerflow_core._errors import ConfigError, JournalError
from deerflow_core._observers.journal.codec import load_messages
from deerflow_core._observers.journal.database import NoJournalError, Transaction
from deerflow_core._observers.journal.drivers import driver_for
from deerflow_core._observers.journal.records import JournalRun, select_runs, select_transcript
from deerflow_core._observers.journal.schema import PARENTS, RUNS, TASKS, TRANSCRIPTS, USAGE
from deerflow_core._observers.journal.writer import Write, Writer

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

T = TypeVar("T")

_COUNTS = ("input_tokens", "output_tokens", "total_tokens", "cache_read_tokens")


class RunJournal:
    """Keeps runs, their tasks, transcripts and token usage in SQL, for `Harness(journal=...)`.

    Any number of threads and processes may share a journal. Writes happen on a background thread,
    and one that fails never ends a run: it is logged, and `flush` raises it. Reads block, and see
    every earlier write of this object. Nothing is opened or created before it is needed.

    Args:
        url: The path of a SQLite file, `sqlite:///path`, or `postgresql://...`, which needs the
            `postgres` extra.
    """

    def __init__(self, url: str | os.PathLike[str]) -> None:
        self._writer = Writer(driver_for(url))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._writer.database.driver.name!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # Lost writes were logged, and must not hide the error that is under way.
        with suppress(*([JournalError] if kind else [])):
            self.close()

    def runs(self, *, thread_id: str | None = None, limit: int | None = 50) -> list[JournalRun]:
        """The latest runs, newest first: of one thread, or of all. `limit=None` returns all."""
        if limit is not None and limit < 0:
            raise ConfigError(f"limit must be 0 or more, or None; got {limit}")
        values = () if thread_id is None else (str(thread_id),)
        condition = "thread_id = ?" if values else "1 = 1"
        with suppress(NoJournalError):
            return self._read(lambda sql: select_runs(sql, condition, values, limit))
        return []

    def run(self, run_id: str) -> JournalRun:
        """One run. Raises `JournalError` if there is none with this id."""
        found = self._read(lambda sql: select_runs(sql, "run_id = ?", (str(run_id),), 1))
        if not found:
            raise JournalError(f"The journal has no run {run_id!r}.")
        return found[0]

    def transcript(self, task_id: str) -> list["BaseMessage"]:
        """A sub-agent's messages. Raises `JournalError` if no task has this id."""
        entries = self._read(lambda sql: select_transcript(sql, str(task_id), None))
        if entries is None:
            raise JournalError(f"The journal has no task {task_id!r}.")
        with suppress(ValueError, TypeError, KeyError):
            return load_messages(entries)
        raise JournalError(f"The task {task_id!r} has a message that LangChain cannot load.")

    def flush(self) -> None:
        """Waits for earlier writes. Raises `JournalError` if any failed since the last flush."""
        self._barrier().result()
        self._writer.raise_losses()

    def close(self) -> None:
        """Flushes, and closes the connection. Using the journal again opens a new one."""
        try:
            self.flush()
        finally:
            self._writer.database.close()

    def _read(self, query: Callable[[Transaction], T]) -> T:
        self._barrier().result()
        return self._writer.database.read(query)

    def _barrier(self) -> Future[None]:
        """Done once all earlier writes are committed or have failed. It never raises."""
        return self._writer.barrier()

    def _record_run(
        self,
        run_id: str,
        *,
        thread_id: str | None,
        started_at: float,
        updated_at: float,
        status: str,
        stop_reason: str | None,
    ) -> None:
        self._writer.put([(RUNS, (run_id, thread_id, started_at, updated_at, status, stop_reason))])

    def _record_task(
        self,
        run_id: str,
        task_id: str,
        *,
        tool_call_id: str | None,
        agent: str,
        description: str,
        status: str,
        stop_reason: str | None,
        started_at: float | None,
        duration: float | None,
        result: str | None,
        error: str | None,
        messages: Sequence[Any] | None,
        parent_id: str | None = None,
    ) -> None:
        """Replaces the task's row, and its transcript unless `messages` is None."""
        what = (run_id, task_id, tool_call_id, agent, description)
        how = (status, stop_reason, started_at, duration, result, error)
        writes: list[Write] = [(TASKS, what + how)]
        if parent_id is not None:
            writes.append((PARENTS, (run_id, task_id, parent_id)))
        if messages is not None:
            writes.append((TRANSCRIPTS, (run_id, task_id, tuple(messages))))
        self._writer.put(writes)

    def _record_usage(
        self, run_id: str, task_id: str | None, records: Iterable[Mapping[str, Any]]
    ) -> None:
        """Books model calls, each once. `task_id` is None for the lead's."""
        writes: list[Write] = []
        for record in records:
            call = (record["source_run_id"], run_id, task_id)
            who = (record.get("caller"), record.get("model_name"))
            writes.append((USAGE, (*call, *who, *(record.get(name) or 0 for name in _COUNTS))))
        self._writer.put(writes)
