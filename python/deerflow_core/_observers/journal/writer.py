"""The thread that writes rows in batches."""

import logging
import os
import threading
import weakref
from collections.abc import Iterable
from concurrent.futures import Future
from itertools import groupby

from deerflow_core._errors import JournalError
from deerflow_core._observers.journal.codec import dump_messages
from deerflow_core._observers.journal.database import Database, Row, RowError, Transaction
from deerflow_core._observers.journal.drivers import Driver
from deerflow_core._observers.journal.schema import PARENTS, TRANSCRIPTS, Table

logger = logging.getLogger("deerflow_core")

Write = tuple[Table, Row]

# How long rows gather before a commit, unless someone waits for them.
_GATHER_SECONDS = 0.05
_THREAD = "deerflow-journal"


class Writer:
    """Queues rows without blocking, and commits them on a background thread.

    The thread runs only while rows are queued. It is not a daemon, so the process waits for them
    at exit, even where `atexit` does not run, as in a `multiprocessing` worker.
    """

    def __init__(self, driver: Driver) -> None:
        self.database = Database(driver)
        self._reset()
        _writers.add(self)

    def __reduce__(self) -> tuple[object, ...]:
        return Writer, (self.database.driver,)

    def _reset(self) -> None:
        self._changed = threading.Condition(threading.RLock())
        # Rows are held by primary key, so a row that is replaced while queued is never serialised.
        self._pending: dict[tuple[object, ...], Write] = {}
        self._barriers: list[Future[None]] = []
        self._running = False
        self._lost = 0
        self._cause = ""

    def put(self, writes: Iterable[Write]) -> None:
        keyed = {(table.name, *row[: table.keys]): (table, row) for table, row in writes}
        if _is_exiting():
            # Write on the caller's thread. In an `atexit` handler, nothing would wait for a new
            # thread. Earlier in the exit, a daemon thread that kept queueing rows would keep our
            # thread, and so the process, alive for ever.
            self.barrier().result()
            self._commit(self._serialised(keyed.values()))
            return
        with self._changed:
            self._pending.update(keyed)
            if self._running or not keyed:
                return
            self._running = True
        try:
            threading.Thread(target=self._run, name=_THREAD, daemon=False).start()
        except RuntimeError:
            self._run(gather=0)

    def barrier(self) -> Future[None]:
        """A future that is done once all earlier rows are committed or lost."""
        barrier: Future[None] = Future()
        barrier.set_running_or_notify_cancel()  # A running future cannot be cancelled.
        with self._changed:
            if self._running:
                self._barriers.append(barrier)
                self._changed.notify()
                return barrier
        barrier.set_result(None)
        return barrier

    def raise_losses(self) -> None:
        """Raises `JournalError` if any rows were lost since the last call."""
        with self._changed:
            lost, self._lost = self._lost, 0
            if lost:
                raise JournalError(_losses(lost, self._cause))

    def _run(self, gather: float = _GATHER_SECONDS) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._barriers, gather)
                batch, self._pending = self._pending, {}
                barriers, self._barriers = self._barriers, []
                self._running = bool(batch)
            self._commit(self._serialised(batch.values()))
            for barrier in barriers:
                barrier.set_result(None)
            if not batch:
                return

    def _serialised(self, writes: Iterable[Write]) -> list[Write]:
        ready: list[Write] = []
        for table, row in writes:
            try:
                ready.append(
                    (table, (*row[:-1], dump_messages(row[-1])) if table is TRANSCRIPTS else row)
                )
            except Exception as error:
                self._lose(1, f"A transcript could not be serialised ({type(error).__name__}).")
        # Writers that lock rows in the same order cannot deadlock.
        return sorted(ready, key=lambda write: (write[0].name, str(write[1][: write[0].keys])))

    def _commit(self, writes: list[Write]) -> None:
        def upsert(transaction: Transaction) -> None:
            for table, group in groupby(writes, key=lambda write: write[0]):
                transaction.upsert(table, [row for _, row in group])

        try:
            if writes:
                is_nested = any(table is PARENTS for table, _ in writes)
                self.database.write(upsert, [PARENTS] if is_nested else ())
        except JournalError as error:
            if isinstance(error, RowError) and len(writes) > 1:
                half = len(writes) // 2
                self._commit(writes[:half])
                self._commit(writes[half:])
            else:
                self._lose(len(writes), str(error))
        except Exception as error:
            self._lose(len(writes), f"The journal's driver failed ({type(error).__name__}).")

    def _lose(self, count: int, cause: str) -> None:
        with self._changed:
            self._lost += count
            self._cause = cause
        logger.error("%s", _losses(count, cause))


def _is_exiting() -> bool:
    """Whether the process is exiting and waits only for writer threads. False on those threads."""
    main = threading.main_thread()
    if main.is_alive() or threading.current_thread().name == _THREAD:
        return False
    return all(one is main or one.daemon or one.name == _THREAD for one in threading.enumerate())


def _losses(count: int, cause: str) -> str:
    return f"{cause} {count} {'record was' if count == 1 else 'records were'} not saved."


_writers: weakref.WeakSet[Writer] = weakref.WeakSet()


def _reset_after_fork() -> None:
    """Empties the queues in a forked child, since the parent will write those rows."""
    for writer in _writers:
        writer._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
