"""One connection, with transactions, the schema's version, retries and `fork`."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from deerflow_core._errors import JournalError
from deerflow_core._observers.journal import schema
from deerflow_core._observers.journal.codec import from_column, to_column
from deerflow_core._observers.journal.drivers import Driver

T = TypeVar("T")
Row = Sequence[Any]

# The seconds to wait before each try. They are short, since a run waits for its final writes.
_PAUSES = (0.0, 0.05, 0.25)


class RowError(JournalError):
    """The database works, but it refused one of the rows."""


class NoJournalError(JournalError):
    """No journal has been written at this address yet."""


class Transaction:
    def __init__(self, connection: Any, driver: Driver) -> None:
        self._cursor = connection.cursor()
        self._placeholder = driver.placeholder
        self._find_table = driver.find_table

    def has(self, table: schema.Table) -> bool:
        return bool(self.query(self._find_table.format(table.name)))

    def query(self, sql: str, *parameters: object) -> list[Row]:
        values = [to_column(value) for value in parameters]
        self._cursor.execute(sql.replace("?", self._placeholder), values)
        return [[from_column(value) for value in row] for row in self._cursor.fetchall()]

    def upsert(self, table: schema.Table, rows: Sequence[Row]) -> None:
        values = [[to_column(value) for value in row] for row in rows]
        self._cursor.executemany(table.upsert.replace("?", self._placeholder), values)


class Database:
    """Connects at first use, and again after `close`, a failure or `fork`."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._lock = threading.Lock()
        # A list of at most one, so that the finalizer can hold it without holding `self`.
        self._open: list[Any] = []
        weakref.finalize(self, _close_if_idle, self._open, self._lock)
        with _registry_lock:
            _registry[self._lock] = self._open

    def read(self, work: Callable[[Transaction], T]) -> T:
        """Runs `work` on one snapshot. Creates nothing."""
        return self._retrying(work, writes=False)

    def write(
        self, work: Callable[[Transaction], None], needs: Sequence[schema.Table] = ()
    ) -> None:
        """Commits all of `work` or none. It may run more than once.

        Args:
            needs: The tables that it writes to, and that a journal need not have yet.
        """
        self._retrying(work, writes=True, needs=needs)

    def close(self) -> None:
        with self._lock:
            _close(self._open)

    def _retrying(
        self, work: Callable[[Transaction], T], *, writes: bool, needs: Sequence[schema.Table] = ()
    ) -> T:
        for pause in _PAUSES:
            if pause:
                time.sleep(pause)
            with self._lock:
                try:
                    return self._transact(work, writes, needs)
                except BaseException as error:
                    _close(self._open)  # Rolls back.
                    if isinstance(error, JournalError) or not isinstance(error, Exception):
                        raise
                    fault, cause = self.driver.explain(error)
            if fault != "transient":
                break
        # This is raised outside the `except` block, so that the driver's error is not chained to
        # it. That error may quote a row or a password.
        verb = "written" if writes else "read"
        kind = RowError if fault == "row" else JournalError
        raise kind(f"The journal {self.driver.name} could not be {verb}: {cause}.")

    def _create(self, connection: Any, statements: Sequence[str]) -> None:
        self.driver.begin(connection, "create")
        for statement in statements:
            connection.execute(statement)
        connection.execute("COMMIT")

    def _transact(
        self, work: Callable[[Transaction], T], writes: bool, needs: Sequence[schema.Table]
    ) -> T:
        if not self._open:
            if (connection := self.driver.connect(create=writes)) is None:
                raise NoJournalError(f"The journal {self.driver.name} does not exist.")
            self._open.append(connection)
            if not connection.execute(self.driver.find_table.format(schema.MARKER)).fetchall():
                if not writes:
                    raise NoJournalError(f"{self.driver.name} holds no journal.")
                self._create(connection, schema.CREATE)
        (connection,) = self._open
        for table in needs:
            if not Transaction(connection, self.driver).has(table):
                self._create(connection, [table.create])
        self.driver.begin(connection, "write" if writes else "read")
        transaction = Transaction(connection, self.driver)
        # The version is checked in every transaction, since a newer release may upgrade the
        # journal while this one has it open.
        ((version,),) = transaction.query(f"SELECT MAX(version) FROM {schema.MARKER}")
        if version != schema.VERSION:
            raise JournalError(
                f"The journal {self.driver.name} has format version {version}, and this release "
                f"knows only version {schema.VERSION}. Upgrade deerflow-core."
            )
        result = work(transaction)
        connection.execute("COMMIT")
        return result


def _close(connections: list[Any]) -> None:
    if connections:
        with suppress(Exception):
            connections.pop().close()


def _close_if_idle(connections: list[Any], lock: threading.Lock) -> None:
    # At exit, a daemon thread may be in the middle of a read.
    if lock.acquire(blocking=False):
        _close(connections)
        lock.release()
    _registry.pop(lock, None)


# No connection may cross a fork. SQLite's child would believe that it holds its parent's file
# locks, even on a new connection, and lose its writes when the parent closes the log.
# So every connection is closed before a fork. An entry here outlives its `Database`, so that a
# fork also waits for a finalizer that is still closing the connection.
_registry: dict[threading.Lock, list[Any]] = {}
_registry_lock = threading.Lock()
_held: list[threading.Lock] = []


def _before_fork() -> None:
    _registry_lock.__enter__()
    for lock, connections in _registry.copy().items():
        lock.__enter__()
        _held.append(lock)
        _close(connections)


def _after_fork() -> None:
    while _held:
        _held.pop().release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
