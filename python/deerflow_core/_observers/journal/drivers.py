"""What differs between SQLite and PostgreSQL."""

import os
import re
import sqlite3
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Protocol

from deerflow_core._errors import ConfigError, JournalError
from deerflow_core._observers.journal.schema import MARKER

Purpose = Literal["read", "write", "create"]
# A "transient" fault is worth another try. A "row" fault is caused by the values of one row, so
# other rows can still be written. Any other fault is "permanent".
Fault = Literal["transient", "row", "permanent"]

_WAIT_SECONDS = 5


class Driver(Protocol):
    name: str
    """Where the journal is, without a password."""
    placeholder: str
    find_table: str
    """A query that has a row if the table that `{}` stands for exists."""

    def connect(self, *, create: bool) -> Any:
        """A connection in autocommit mode, or None if there is nothing to connect to."""

    def begin(self, connection: Any, purpose: Purpose) -> None: ...

    def explain(self, error: Exception) -> tuple[Fault, str]:
        """The kind of fault, and its cause in words that hold no password or user's text."""


def driver_for(url: str | os.PathLike[str]) -> Driver:
    if not isinstance(url, str):
        return SQLite(os.fspath(url))
    if match := re.match(r"\s*([A-Za-z]{2,}\d*)(?:\+\w+)?://", url):
        scheme, rest = match[1].lower(), url[match.end() :]
        if scheme in ("postgresql", "postgres"):
            return PostgreSQL(rest)
        if scheme != "sqlite":
            raise ConfigError(f"A journal is kept in sqlite or postgresql, not in {scheme}.")
        if not rest.startswith("/") or "?" in rest:
            raise ConfigError(
                "A SQLite URL is sqlite:///relative.db or sqlite:////absolute.db, with no options."
            )
        return SQLite(rest[1:])
    if re.search(r"(?:^|\s)(?:host|dbname|password)\s*=|^(?:jdbc:)?postgres(?:ql)?:", url):
        raise ConfigError("Give PostgreSQL's address as postgresql://user:password@host/database.")
    return SQLite(url)


class SQLite:
    placeholder = "?"
    find_table = "SELECT 1 FROM sqlite_master WHERE name = '{}'"

    def __init__(self, path: str) -> None:
        if path in ("", ":memory:") or "\0" in path:
            raise ConfigError("A journal needs the path of a file, or a postgresql:// URL.")
        self._path = Path(path).expanduser().absolute()
        self.name = str(self._path)

    def connect(self, *, create: bool) -> sqlite3.Connection | None:
        if self._path.is_dir():
            raise JournalError(f"The journal {self.name} is a directory; name a file in it.")
        if not self._path.exists():
            if not create:
                return None
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # Transcripts are private. SQLite gives its side files the same mode.
            with suppress(FileExistsError):
                os.close(os.open(os.path.realpath(self._path), os.O_CREAT | os.O_EXCL, 0o600))
        connection = sqlite3.connect(
            self._path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            connection.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            connection.close()
            raise
        return connection

    def begin(self, connection: Any, purpose: Purpose) -> None:
        give_up = time.monotonic() + _WAIT_SECONDS
        while purpose == "create":
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                # SQLite does not wait for the lock that this one statement needs.
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
                if time.monotonic() > give_up:
                    raise
                time.sleep(0.01)
        connection.execute("BEGIN" if purpose == "read" else "BEGIN IMMEDIATE")

    def explain(self, error: Exception) -> tuple[Fault, str]:
        if isinstance(error, OSError):
            return "permanent", error.strerror or type(error).__name__
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (0, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_TOOBIG):
            return "row", f"a value does not fit its column ({type(error).__name__})"
        transient = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_PROTOCOL)
        return "transient" if code in transient else "permanent", str(error)


# The driver's messages quote rows, and parts of a password that was not percent-encoded.
# Only these phrases of theirs are passed on.
_CAUSES = re.compile(
    r"connection refused|timeout expired|no such file or directory|network is unreachable"
    r"|no route to host|password authentication failed|no password supplied|no pg_hba.conf entry"
    r"|(?:failed to resolve|could not translate) host|server does not support ssl"
    r"|certificate verify failed|too many clients|server closed the connection"
    r"|the database system is [a-z ]+|(?:database|role) \"[^\"]*\" does not exist",
    re.IGNORECASE,
)
_CONNECTION_DEFAULTS = {
    "connect_timeout": _WAIT_SECONDS,
    "keepalives_idle": 10,
    "tcp_user_timeout": 30_000,
    "fallback_application_name": "deerflow-core",
}


class PostgreSQL:
    placeholder = "%s"
    find_table = "SELECT 1 WHERE to_regclass('{}') IS NOT NULL"

    def __init__(self, address: str) -> None:
        if find_spec("psycopg") is None:
            raise JournalError(
                "A PostgreSQL journal needs psycopg: pip install 'deerflow-core[postgres]'"
            )
        self._url = f"postgresql://{address}"
        credentials, _, place = address.rpartition("@")
        # If a `?` comes before the last `@`, that `@` may be inside a `password=` option. What
        # follows it is then not shown.
        self.name = f"postgresql://{'...' if '?' in credentials else place.partition('?')[0]}"

    def connect(self, *, create: bool) -> Any:
        import psycopg

        try:
            given = psycopg.conninfo.conninfo_to_dict(self._url)
        except (psycopg.Error, UnicodeError):
            raise JournalError(
                "The journal's PostgreSQL URL is malformed. Check its options, and percent-encode "
                "special characters in the password."
            ) from None
        options: dict[str, Any] = _CONNECTION_DEFAULTS | given | {"client_encoding": "utf8"}
        # Prepared statements do not work through a connection pooler such as PgBouncer.
        return psycopg.connect(autocommit=True, prepare_threshold=None, **options)

    def begin(self, connection: Any, purpose: Purpose) -> None:
        level = "REPEATABLE READ READ ONLY" if purpose == "read" else "READ COMMITTED"
        connection.execute(
            f"BEGIN ISOLATION LEVEL {level}; SET LOCAL lock_timeout = '{_WAIT_SECONDS}s'; "
            "SET LOCAL statement_timeout = '60s'"
        )
        if purpose == "create":
            # Two processes that create the tables at once can collide despite IF NOT EXISTS.
            connection.execute(f"SELECT pg_advisory_xact_lock(hashtext('{MARKER}'))")

    def explain(self, error: Exception) -> tuple[Fault, str]:
        import psycopg

        state, cause = getattr(error, "sqlstate", None), type(error).__name__
        if state is not None:
            cause += f" (SQLSTATE {state})"
        elif isinstance(error, psycopg.OperationalError):
            known = _CAUSES.search(str(error))
            cause = re.sub(r' ".*"', "", known[0].lower()) if known else "the connection failed"
        if state is None or state[:2] in ("22", "23", "54") or state == "42804":
            lost = state is None and isinstance(error, psycopg.OperationalError)
            return "transient" if lost else "row", cause
        return "transient" if isinstance(error, psycopg.OperationalError) else "permanent", cause
