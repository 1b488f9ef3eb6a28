"""A run's entry in graph state, which the report reads. Events keep it up to date."""

import json
import time
from collections.abc import Callable, Mapping

from deerflow_core._core import usage
from deerflow_core._core.archive import total_count
from deerflow_core._core.events import LEAD, Event, GuardActed, ModelUsed
from deerflow_core._core.state import RUN, Record, Saved, Writes
from deerflow_core._errors import StateError


class RunRecord:
    """The fields of `deerflow_run`, which `docs/reference/state.md` describes.

    Args:
        new_id: The id of a run that starts now, or `None` to go on with the saved one.
    """

    def __init__(self, saved: Saved, new_id: str | None) -> None:
        run = saved.run
        # A small piece of JSON for each guard that must remember something between steps.
        self.memory = _split(run["memory"]) if run.get("memory") else {}
        if new_id is not None:
            earlier = usage.total([run["earlier"]] if "earlier" in run else ())
            run = {
                "id": new_id,
                "started_at": time.time(),
                "earlier": earlier.plus(usage.tree_total(run)).as_record(),
                "first_receipt": total_count(saved.receipts, "lines"),
                "first_value": total_count(saved.private, "values"),
            }
        self.id: str = run["id"]
        self.started_at: float = run["started_at"]
        self.first_receipt: int = run["first_receipt"]
        self.first_value: int = run["first_value"]
        self.earlier = usage.total([run["earlier"]])
        self.usage = usage.total([run["usage"]] if "usage" in run else ())
        self.stop_reason: str | None = run.get("stop_reason")
        # These two are replaced and never changed in place, since a checkpoint may share them.
        self.guards: dict[str, dict[str, int]] = run.get("guards", {})
        self.calls: list[Record] = run.get("calls", [])
        self.turns: int = run.get("turns", self.usage.calls)
        # It is `None` until a model call has shown the mode.
        self.mode: str | None = None
        # Side calls by their keys. A tool step saves these, since its calls may run in parallel.
        self.unsaved_side_usage: dict[str, Record] = {}
        # Is told the input and output tokens of each side call.
        self.charge: Callable[[tuple[int, int]], None] | None = None
        # The ids of the side calls that are in progress.
        self.metered: set[object] = set()
        # Those that an earlier run has left in state are part of `earlier`.
        self._side_keys: set[str] = set(saved.run.get("side_usage", ())) if new_id else set()
        self._unsaved_turns: list[ModelUsed] = []
        self._is_written = False
        self.absorb(run.get("side_usage", {}))

    def absorb(self, side_usage: Mapping[str, Record]) -> dict[str, Record]:
        """Counts those of these side calls that it has not counted yet, and returns them."""
        new = {key: call for key, call in side_usage.items() if key not in self._side_keys}
        if new:
            self._side_keys.update(new)
            self.usage = self.usage.plus(used := usage.total(new.values()))
            self.calls = [*self.calls, *(call for call in new.values() if call["caller"] != LEAD)]
            if self.charge is not None:
                self.charge(used[:2])
        return new

    def add_earlier(self, spent: usage.TokenUsage) -> None:
        """Counts abandoned work, also if a shared state has saved this record already."""
        self.earlier, self._is_written = self.earlier.plus(spent), False

    def apply(self, event: Event) -> None:
        if isinstance(event, ModelUsed) and not event.is_turn:
            self.unsaved_side_usage |= self.absorb({event.key: event.as_record()})
        elif isinstance(event, ModelUsed):
            self.turns += 1
            self._unsaved_turns.append(event)
            self.usage = self.usage.plus(event.usage)
            if event.task is not None:
                self.calls = [*self.calls, event.as_record()]
        elif isinstance(event, GuardActed):
            actions = self.guards.get(event.guard, {})
            count = actions.get(event.action, 0) + event.times
            self.guards = self.guards | {event.guard: actions | {event.action: count}}

    def unsaved_calls(self) -> dict[str, Record]:
        """The model calls that state lacks, by key. `absorb` will not count them again."""
        turns = {event.key: event.as_record() for event in self._unsaved_turns}
        self._side_keys.update(turns)
        return turns | self.unsaved_side_usage

    def save_side_usage(self, writes: Writes) -> None:
        """Adds the unsaved side calls to a tool call's writes."""
        writes.include(RUN, "side_usage", self.unsaved_side_usage)
        self.unsaved_side_usage = {}

    def save(self, saved: Record, writes: Writes) -> None:
        """Adds what differs from the `saved` record to a model step's writes."""
        update = writes.record(RUN)
        is_new = saved.get("id") != self.id
        if is_new:
            update |= {"id": self.id, "started_at": self.started_at, "tasks": []}
        if is_new or not self._is_written:
            self._is_written = True
            update["earlier"] = self.earlier.as_record()
            update |= {"first_receipt": self.first_receipt, "first_value": self.first_value}
        if self.stop_reason != saved.get("stop_reason", ""):
            update["stop_reason"] = self.stop_reason
        if self.mode and self.mode != saved.get("mode", "enforce"):
            update["mode"] = self.mode
        if self.guards != saved.get("guards"):
            update["guards"] = self.guards
        if self.calls:
            update["calls"] = self.calls
            if self.turns != len(self.calls) or "turns" in saved:
                update["turns"] = self.turns
        if saved.get("side_usage") or self.unsaved_side_usage:  # `usage` now includes these.
            update["side_usage"], self.unsaved_side_usage = {}, {}
        self._unsaved_turns = []
        update["usage"] = self.usage.as_record()
        update["memory"] = "{" + ",".join(map('"%s":%s'.__mod__, self.memory.items())) + "}"
        update["updated_at"] = time.time()


def _split(memory: str) -> dict[str, str]:
    try:
        return {name: json.dumps(part) for name, part in json.loads(memory).items()}
    except (ValueError, TypeError, AttributeError):
        raise StateError(f"The memory of {RUN} in the graph's state has been damaged.") from None
