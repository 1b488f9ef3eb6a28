"""`RunReport`, and how it is read from state."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import GraphOutput

from deerflow_core import _native
from deerflow_core._core import usage
from deerflow_core._core.archive import archived_count
from deerflow_core._core.state import PRIVATE, RECEIPTS, RUN, checked
from deerflow_core._core.steps import Steps, adrive, drive
from deerflow_core._engines.receipts import Receipt, ReceiptLedger
from deerflow_core._errors import StateError
from deerflow_core._host.checkpointers import Saver
from deerflow_core._observers.report import batches, hiding, page, records, text
from deerflow_core._observers.report.data import RunData, TaskReport, Usage, read_receipts
from deerflow_core._observers.report.ledger import earlier_receipts

_FORMAT = "deerflow-run-report"
_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class RunReport(RunData):
    """The latest run of a thread, with its sub-agents. `str()` draws it for a terminal.

    The text and the page hide detected values. The attributes and the JSON do not.

    Attributes:
        usage: The tokens of the lead and all sub-agents. A paused sub-agent counts once it ends.
        thread_tokens: The total of this run and all earlier ones.
        guards: How often each guard did each thing in this run, in the lead and all sub-agents.
        execution: The lead's last answer checked against this run's receipts.
        receipts: The thread's whole ledger, earlier runs included.
        mode: If it is `"observe"`, `guards` counts what the guards would have done.
    """

    @classmethod
    def from_state(
        cls,
        state: Mapping[str, Any] | GraphOutput[Any],
        key: bytes | None = None,
        *,
        checkpointer: Saver | None = None,
        thread_id: object = None,
        archived: bool = True,
    ) -> Self:
        """Reads what `invoke` returned, `get_state().values`, or the same as JSON from a server.

        Args:
            key: The signing key, which is needed to verify a signed ledger.
            checkpointer: Where to read the receipts that `Harness(archive=True)` has moved out of
                state. The result of `invoke` needs none.
            thread_id: The thread whose archive to read, for a copy that has not run yet.
            archived: With `False`, `receipts` leaves those out, and nothing else changes.

        Raises:
            StateError: The state has no run, its record is damaged or of a later version, or its
                archive cannot be read. Damaged receipts raise nothing here; `receipts.verify()`
                names the first.
        """
        try:
            return drive(cls._read(state, key, checkpointer, thread_id, archived))
        except (asyncio.InvalidStateError, NotImplementedError) as error:
            raise StateError("With an async checkpointer, use RunReport.afrom_state.") from error

    @classmethod
    async def afrom_state(
        cls,
        state: Mapping[str, Any] | GraphOutput[Any],
        key: bytes | None = None,
        *,
        checkpointer: Saver | None = None,
        thread_id: object = None,
        archived: bool = True,
    ) -> Self:
        """The form of `from_state` for an async checkpointer."""
        return await adrive(cls._read(state, key, checkpointer, thread_id, archived))

    @classmethod
    def _read(
        cls, state: Any, key: bytes | None, saver: Saver | None, thread_id: object, archived: bool
    ) -> Steps[Self]:
        if not isinstance(saver, BaseCheckpointSaver | None):
            raise TypeError(f"checkpointer must be a checkpointer, not a {type(saver).__name__}")
        state = getattr(state, "value", state)  # What `invoke(version="v2")` returns.
        if isinstance(state, Mapping) and RUN not in state:
            state = state.get("values", state)  # A server's thread, or its state.
        if not isinstance(state, Mapping) or not state.get(RUN):
            raise StateError(
                "This state has no run in it. Pass the result of invoke(), or get_state().values, "
                "of an agent that has Harness or one of its guards."
            )
        run = records.SavedRun.parse(checked(RUN, state[RUN]), RUN)
        receipts = checked(RECEIPTS, state.get(RECEIPTS))
        tail = records.SavedReceipts.parse(receipts, RECEIPTS).lines
        earlier = yield from earlier_receipts(receipts, saver, thread_id, is_wanted=archived)
        lines, links = earlier.lines + tail, earlier.links + run.links
        left_out = 0 if archived else archived_count(receipts, "lines")
        first = max(run.first_receipt - left_out, 0)
        ledger = ReceiptLedger._from_state(lines, links, key, earlier.after)
        tasks = _in_tree_order([_task(task) for task in run.tasks])
        times = [(task.started_at, task.started_at + task.duration) for task in tasks]
        started = run.started_at
        if started is None:  # Our guards were added to the graph in the middle of this run.
            started = min((start for start, _ in times), default=0.0)
        last = max([started, run.updated_at, *(end for _, end in times)])
        lead = _usage(run.usage, *run.side_usage.values())
        spent = Usage(**usage.total(map(vars, [lead, *(task.usage for task in tasks)])).as_record())
        answer = records.last_answer(state.get("messages"))
        return cls(
            run_id=run.id,
            started_at=started,
            duration=last - started,
            stop_reason=run.stop_reason,
            usage=spent,
            lead_usage=lead,
            thread_tokens=spent.total_tokens + _usage(run.earlier).total_tokens,
            tasks=tasks,
            guards=_guards(run, filter(None, read_receipts(ledger, first))),
            execution=json.loads(_native.check_citations(answer, lines[first:])[0]),
            receipts=ledger,
            mode=run.mode,
            _first_receipt=first,
            _left_out=left_out,
            _has_results=records.has_tool_results(state.get("messages")),
            _redacted=hiding.redacted_texts(run.tasks, state.get(PRIVATE)),
        )

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data, in the versioned format of `docs/reference/report.md`."""
        fault = self._ledger_fault()
        return {
            "format": _FORMAT,
            "version": _VERSION,
            "run_id": self.run_id,
            "started_at": self.started_at,
            "duration": self.duration,
            **({"mode": self.mode} if self.mode == "observe" else {}),
            "stop_reason": self.stop_reason,
            "usage": _as_dict(self.usage),
            "lead_usage": _as_dict(self.lead_usage),
            "thread_tokens": self.thread_tokens,
            "tasks": [_task_as_dict(task) for task in self.tasks],
            "guards": {guard: dict(events) for guard, events in self.guards.items()},
            "execution": json.loads(json.dumps(self.execution)),
            "receipts": [
                receipt and vars(receipt) | {"verdicts": [list(v) for v in receipt.verdicts]}
                for receipt in read_receipts(self.receipts, self._first_receipt)
            ],
            "ledger": {
                "count": self._left_out + len(self.receipts),
                **({"left_out": self._left_out} if self._left_out else {}),
                "head": self.receipts.head,
                "verified": fault is None,
                "fault": fault,
            },
        }

    def to_json(self, *, indent: int | None = None) -> str:
        """`to_dict()` as JSON, in ASCII."""
        return json.dumps(self.to_dict(), indent=indent)

    def to_html(self, *, show_values: bool = False) -> str:
        """A whole page, in ASCII, with no scripts and nothing to fetch.

        Args:
            show_values: Do not hide personal data and secrets.
        """
        return page.document(self._as_drawn(show_values))

    def to_text(self, *, show_values: bool = False) -> str:
        """The text that `str()` gives.

        Args:
            show_values: Do not hide personal data and secrets.
        """
        return "\n".join(text.draw(self._as_drawn(show_values)))

    def _repr_html_(self) -> str:
        return page.fragment(self._as_drawn(show_values=False))

    def _as_drawn(self, show_values: bool) -> RunData:
        report = batches.grouped(self)
        return report if show_values else hiding.hidden(report)

    def __str__(self) -> str:
        return self.to_text()


def _as_dict(spent: Usage) -> dict[str, int]:
    return usage.total([vars(spent)]).as_record()


def _task_as_dict(task: TaskReport) -> dict[str, Any]:
    fields = asdict(task) | {"usage": _as_dict(task.usage)}
    if task.parent_id is None:
        del fields["parent_id"]
    if task.batch is None:
        del fields["batch"], fields["item"]
    return fields


def _in_tree_order(tasks: list[TaskReport]) -> list[TaskReport]:
    """Puts the tasks below each task directly behind it. State has them somewhere behind it."""
    below: dict[int | None, list[int]] = {}
    places: dict[str | None, int] = {}
    for place, task in enumerate(tasks):
        below.setdefault(places.get(task.parent_id), []).append(place)
        places[task.id] = place
    ordered, pending = [], below.get(None, [])[::-1]
    while pending:
        ordered.append(tasks[place := pending.pop()])
        pending += reversed(below.get(place, ()))
    return ordered


def _usage(*saved: records.SavedUsage | None) -> Usage:
    return Usage(**usage.total(dict(one) for one in saved if one).as_record())


def _task(saved: records.SavedTask) -> TaskReport:
    fields = saved.model_dump(exclude={"usage", "guards", "redacted_description"})
    return TaskReport(**fields, usage=_usage(saved.usage))


def _guards(run: records.SavedRun, receipts: Iterable[Receipt]) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = {}
    for guards in (run.guards, *(task.guards for task in run.tasks)):
        for guard, events in guards.items():
            counts.setdefault(guard, Counter()).update(events)
    for receipt in receipts:
        counts.setdefault("receipts", Counter())[receipt.status] += 1
        for guard, verdict in receipt.verdicts:
            # `tasks` already says how each task ended, but it leaves out tasks that were refused.
            if guard != "task" or verdict == "refused":
                counts.setdefault(guard, Counter())[verdict] += 1
    return {guard: dict(events) for guard, events in sorted(counts.items()) if events}
