"""The tables, in SQL that SQLite and PostgreSQL both accept."""

from dataclasses import dataclass

VERSION = 1


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose first `keys` columns identify a row."""

    name: str
    keys: int
    columns: dict[str, str]

    @property
    def create(self) -> str:
        columns = ", ".join(f"{name} {kind}" for name, kind in self.columns.items())
        return f"CREATE TABLE IF NOT EXISTS {self.name} ({columns}, PRIMARY KEY ({self._key}))"

    @property
    def upsert(self) -> str:
        names = list(self.columns)
        changes = ", ".join(f"{name} = excluded.{name}" for name in names[self.keys :])
        return (
            f"INSERT INTO {self.name} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))}) "
            f"ON CONFLICT ({self._key}) DO UPDATE SET {changes}"
        )

    @property
    def _key(self) -> str:
        return ", ".join(list(self.columns)[: self.keys])


RUNS = Table(
    "deerflow_runs",
    1,
    {
        "run_id": "TEXT NOT NULL",
        "thread_id": "TEXT",
        "started_at": "DOUBLE PRECISION NOT NULL",
        "updated_at": "DOUBLE PRECISION NOT NULL",
        "status": "TEXT NOT NULL",
        "stop_reason": "TEXT",
    },
)
TASKS = Table(
    "deerflow_tasks",
    2,
    {
        "run_id": "TEXT NOT NULL",
        "task_id": "TEXT NOT NULL",
        "tool_call_id": "TEXT",
        "agent": "TEXT",
        "description": "TEXT",
        "status": "TEXT NOT NULL",
        "stop_reason": "TEXT",
        "started_at": "DOUBLE PRECISION",
        "duration": "DOUBLE PRECISION",
        "result": "TEXT",
        "error": "TEXT",
    },
)
TRANSCRIPTS = Table(
    "deerflow_transcripts",
    2,
    {"run_id": "TEXT NOT NULL", "task_id": "TEXT NOT NULL", "messages": "TEXT NOT NULL"},
)
# This one is made when its first row is written, so that releases without it share the journal.
PARENTS = Table(
    "deerflow_task_parents",
    2,
    {"run_id": "TEXT NOT NULL", "task_id": "TEXT NOT NULL", "parent_id": "TEXT NOT NULL"},
)
USAGE = Table(
    "deerflow_usage",
    1,
    {
        "source_run_id": "TEXT NOT NULL",
        "run_id": "TEXT NOT NULL",
        "task_id": "TEXT",
        "caller": "TEXT",
        "model_name": "TEXT",
        "input_tokens": "BIGINT NOT NULL",
        "output_tokens": "BIGINT NOT NULL",
        "total_tokens": "BIGINT NOT NULL",
        "cache_read_tokens": "BIGINT NOT NULL",
    },
)

MARKER = "deerflow_journal"
CREATE = (
    *(table.create for table in (RUNS, TASKS, TRANSCRIPTS, USAGE)),
    "CREATE INDEX IF NOT EXISTS deerflow_runs_by_time ON deerflow_runs (started_at)",
    "CREATE INDEX IF NOT EXISTS deerflow_runs_by_thread ON deerflow_runs (thread_id, started_at)",
    "CREATE INDEX IF NOT EXISTS deerflow_tasks_by_id ON deerflow_tasks (task_id)",
    "CREATE INDEX IF NOT EXISTS deerflow_usage_by_run ON deerflow_usage (run_id)",
    f"CREATE TABLE IF NOT EXISTS {MARKER} (version INTEGER NOT NULL)",
    f"INSERT INTO {MARKER} SELECT {VERSION} WHERE NOT EXISTS (SELECT 1 FROM {MARKER})",
)
