"""The tasks that a lead can ask about. `docs/reference/state.md` describes how they are saved."""

from typing import Literal, NamedTuple, TypeAlias

from deerflow_core._core.run import Part, Run, Step
from deerflow_core._core.state import PRIVATE, Record, Writes, saved
from deerflow_core._core.unfinished import TASK_TABLE, UnfinishedCall

# These are Deep Agents' words.
Status: TypeAlias = Literal[
    "pending", "running", "waiting", "success", "error", "timeout", "cancelled"
]
FINAL: dict[str, Status] = {
    "completed": "success",
    "failed": "error",
    "timed_out": "timeout",
    "cancelled": "cancelled",
}
# So that a thread's state does not grow with its age, it forgets all but its latest tasks.
_REMEMBERED = 100


class Entry(NamedTuple):
    """A task as its lead knows it. A follow-up is a new attempt under the same `id`."""

    id: str
    agent: str
    attempt_id: str
    """The id of its latest attempt, which that has in the report, the journal and the ledger."""
    tool_call_id: str
    """This and the next two fields also describe that attempt."""
    namespace: str
    run_id: str
    lead: str
    """Several agents may share one state, and each has its own tasks."""
    status: Status = "running"
    """It is "running" until the task's usage and receipts have been collected."""
    is_told: bool = False
    """Whether the lead has been told of its end."""
    server: Record | None = None
    """For a task on a server: its thread there, and how far that has been told and counted."""

    @property
    def is_open(self) -> bool:
        return self.status == "running"

    def as_record(self) -> Record:
        return {field: value for field, value in self._asdict().items() if value is not None}


class Table(Part):
    """Each call saves the entries that it changes, and each model step any that state lacks."""

    def __init__(self, run: Run) -> None:
        self.entries: dict[str, Entry] = {}
        self._lead = run.agent
        self._has_changed = False
        self._load(run.saved.private)

    def recover(self, call: UnfinishedCall) -> None:
        before = dict(self.entries)
        self._load(call.saved.private)
        # The result of an abandoned call is dropped, and a server's task is still to be told.
        for key, entry in before.items() if call.is_abandoned else ():
            if entry.server is not None and (now := self.entries[key]) != entry:
                server = (now.server or {}) | {"told_run": None}
                self.entries[key] = now._replace(
                    is_told=entry.is_told and now.is_told, server=server
                )
        self._has_changed = True

    def local(self) -> list[Entry]:
        return [entry for entry in list(self.entries.values()) if entry.server is None]

    def find(self, task_id: str) -> Entry | None:
        """By its id, or by that of the call which started it."""
        latest_first = reversed(list(self.entries.values()))
        by_call = (entry for entry in latest_first if entry.tool_call_id == task_id)
        return self.entries.get(task_id) or next(by_call, None)

    def put(self, entry: Entry, writes: Writes) -> None:
        self.entries[entry.id], self._has_changed = (entry := self._later(entry)), True
        writes.include(PRIVATE, TASK_TABLE, {entry.id: entry.as_record()})

    def put_beside(self, entry: Entry, writes: Writes) -> None:
        """Saves a copy, since the step's call that started the task may be saved after this one."""
        writes.include(PRIVATE, TASK_TABLE, {f"{entry.id}:told": entry.as_record()})

    def save(self, step: Step) -> None:
        if not self._has_changed:
            return
        self._has_changed = False
        for entry in list(self.entries.values())[:-_REMEMBERED]:
            if entry.is_told and entry.run_id != step.run.record.id:
                del self.entries[entry.id]
        before = saved(step.channels, PRIVATE).get(TASK_TABLE, {})
        table = {key: entry for key, entry in before.items() if entry["lead"] != self._lead}
        table |= {key: entry.as_record() for key, entry in self.entries.items()}
        if table != before:
            step.writes.record(PRIVATE).pop(f"+{TASK_TABLE}", None)
            step.writes.record(PRIVATE)[TASK_TABLE] = table

    def _load(self, private: Record) -> None:
        for key, record in private.get(TASK_TABLE, {}).items():
            if (entry := Entry(**record)).lead == self._lead:
                self.entries[entry.id] = self._later(entry)
                self._has_changed |= key != entry.id

    def _later(self, entry: Entry) -> Entry:
        """An attempt of which the lead has been told never opens again."""
        known = self.entries.get(entry.id, entry)
        is_stale = known.is_told and not entry.is_told and known.attempt_id == entry.attempt_id
        return known if is_stale else entry
