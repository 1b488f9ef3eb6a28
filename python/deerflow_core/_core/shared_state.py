"""Our state in a graph that `create_agent` did not build, which all agents inside it share.

Such a graph hands its whole state to nodes and subgraphs, and takes theirs back, and its input may
set any key. So our channels there ignore every write of a node or a caller. The guards work on one
live copy instead, which goes into the channels as each of the graph's steps ends. Until then, each
change is kept as a note beside the checkpoint, for a step that pauses or fails.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from langchain_core.runnables import RunnableConfig
from langgraph.errors import EmptyChannelError

from deerflow_core._core.record import RunRecord
from deerflow_core._core.results import TASK_ID
from deerflow_core._core.state import (
    KEYS,
    RECEIPTS,
    RUN,
    VERSION,
    Fields,
    Record,
    Writes,
    checked,
    read_state,
)
from deerflow_core._host.graph import PendingWrites
from deerflow_core._host.invocation import Invocation, enclosing
from deerflow_core._host.names import unsupported

_NOTE = "deerflow_shared_state"


class _OwnWrite(NamedTuple):
    """It exists only in memory, so no input can hold one."""

    fields: Record


class SharedFields(Fields):
    """A channel that only `SharedState` can write."""

    __slots__ = ()

    def update(self, values: Sequence[Any]) -> bool:
        return super().update([value.fields for value in values if type(value) is _OwnWrite])

    def start(self, invocation: Invocation) -> None:
        super().start(invocation)
        self.run_holder.append(SharedState(invocation))


class HiddenFields(SharedFields):
    """It is saved in checkpoints, but no node, stream or result is given it."""

    __slots__ = ()

    def get(self) -> Record:
        raise EmptyChannelError

    def is_available(self) -> bool:
        return False


class SharedState:
    """The live copy, for one invocation of the outermost graph that has our keys.

    Attributes:
        runs: Each agent's `Run`, by the path of its graph.
        parts: The parts that all those runs have in common.
        record: Their one record, once the first of them has called `begin`.
    """

    record: RunRecord
    resumed = False

    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        self.lock = threading.RLock()
        self.runs: dict[tuple[str, ...], Any] = {}
        self.parts: dict[type, Any] = {}
        self.channels: dict[str, Fields] = {}
        notes = [checked("A note of a paused step", note) for note in invocation.notes(_NOTE)]
        notes.sort(key=lambda note: note["index"])
        self._unwritten: list[dict[str, Record]] = [note["writes"] for note in notes]
        if notes:
            invocation.write_as_step_ends(self._flush)

    @classmethod
    def around(cls, config: RunnableConfig) -> tuple[Self, RunnableConfig] | None:
        """The state that the running node shares, and the config of its node in the owning graph.

        A sub-agent does not look beyond its own task, which hands everything back by itself.
        """
        found, task_ids = None, set()
        for invocation, node_config in enclosing(config):
            task_ids.add(invocation.metadata.get(TASK_ID))
            if len(task_ids) > 1:
                break
            if isinstance(channel := invocation.channels.get(RUN), SharedFields):
                if not channel.run_holder:
                    raise unsupported("the start of a graph's invocation")
                found = (channel.run_holder[0], node_config)
        return found

    def load(self) -> dict[str, Fields]:
        """The live copy: the graph's channels, with what the notes of a paused step add."""
        with self.lock:
            if not self.channels:
                stored: Any = self.invocation.channels
                live = {key: Fields(dict, key, stored[key].value) for key in KEYS}
                for writes in self._unwritten:
                    for key, fields in writes.items():
                        live[key].update([fields])
                self.channels = live
        return self.channels

    def begin(self, new_id: str) -> None:
        """The saved run goes on, unless the graph has had new input since it was saved."""
        if self.runs:
            return
        saved, version = read_state(self.load()), self.invocation.input_version
        self.resumed = saved.run.get("input") == version
        self.record = RunRecord(saved, None if self.resumed else new_id)
        writes = Writes()
        self.record.save(saved.run, writes)
        writes.record(RUN)["input"] = version
        self.save(writes)

    def save(self, writes: Writes) -> None:
        """Takes our keys out of `writes`. The caller holds the lock."""
        own: dict[str, Record] = {key: writes.pop(key) for key in KEYS if key in writes}
        if self.resumed:
            self._drop_repeats(own)
        for key, fields in own.items():
            self.channels[key].update([fields])
        if not self._unwritten:
            self.invocation.write_as_step_ends(self._flush)
        self._unwritten.append(own)
        # A crash may lose some of a step's notes. The next model call links whatever is left.
        run = {name: value for name, value in own.get(RUN, {}).items() if name != "+links"}
        note = {"version": VERSION, "index": len(self._unwritten), "writes": own | {RUN: run}}
        with suppress(RuntimeError):  # A graph that is shutting down takes no more writes.
            self.invocation.leave_note(_NOTE, note)

    def _drop_repeats(self, own: dict[str, Record]) -> None:
        """A resumed node makes all its calls again, and a finished task then reports again."""
        if lines := own.get(RECEIPTS, {}).get("+lines"):
            known = self.channels[RECEIPTS].value.get("lines", ())
            # The task's own receipt would be new, but is tied to those of its sub-agent.
            own[RECEIPTS]["+lines"] = lines if set(lines).isdisjoint(known) else []
        if tasks := own.get(RUN, {}).get("+tasks"):
            ids = {task["id"] for task in self.channels[RUN].value.get("tasks", ())}
            own[RUN]["+tasks"] = [task for task in tasks if task["id"] not in ids]

    def _flush(self, _: PendingWrites) -> PendingWrites:
        with self.lock:
            unwritten, self._unwritten = self._unwritten, []
        return [(key, _OwnWrite(fields)) for own in unwritten for key, fields in own.items()]
