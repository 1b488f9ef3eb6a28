"""The report's data, and how it is read from state."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from deerflow_core import _native
from deerflow_core._core import usage
from deerflow_core._core.state import RECEIPTS, RUN, checked
from deerflow_core._engines.receipts import Receipt, ReceiptLedger
from deerflow_core._errors import LedgerError, StateError
from deerflow_core._observers.report import page, records, text

_FORMAT = "deerflow-run-report"
_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Tokens of some model calls. `cache_read_tokens` is the cached part of `input_tokens`."""

    input_tokens: int
    output_tokens: int
    total_tokens: int
    cache_read_tokens: int
    calls: int


@dataclass(frozen=True, kw_only=True)
class TaskReport:
    """One task that has ended.

    Attributes:
        status: `"completed"`, `"failed"`, `"timed_out"` or `"cancelled"`.
        started_at: Unix seconds.
        duration: Seconds that it ran, since its last pause if it had one.
        execution: Its answer checked against its receipts, if it has any.
        namespace: Its `checkpoint_ns`, under which a checkpointer has its whole history.
    """

    id: str
    agent: str
    tool_call_id: str
    description: str
    status: str
    stop_reason: str | None
    error: str | None
    started_at: float
    duration: float
    usage: Usage
    execution: dict[str, Any] | None = None
    namespace: str | None = None

    @property
    def total_tokens(self) -> int:
        return self.usage.total_tokens


@dataclass(frozen=True, kw_only=True)
class RunReport:
    """The latest run of a thread, with its whole tree. `str()` draws it for a terminal.

    Attributes:
        usage: The whole tree's. A paused child counts once it ends.
        thread_tokens: The total of this run and all earlier ones.
        guards: How often each guard did each thing in this run, over the whole tree.
        execution: The lead's last answer checked against this run's receipts.
        receipts: The thread's whole ledger, earlier runs included.
    """

    run_id: str | None
    started_at: float
    duration: float
    stop_reason: str | None
    usage: Usage
    lead_usage: Usage
    thread_tokens: int
    tasks: list[TaskReport]
    guards: dict[str, dict[str, int]]
    execution: dict[str, Any]
    receipts: ReceiptLedger
    _first_receipt: int = field(default=0, repr=False)
    _has_results: bool = field(default=False, repr=False)

    @property
    def total_tokens(self) -> int:
        return self.usage.total_tokens

    @classmethod
    def from_state(cls, state: Mapping[str, Any], key: bytes | None = None) -> Self:
        """Reads what `invoke` returned, `get_state().values`, or the same as JSON from a server.

        Args:
            key: A signed ledger's.

        Raises:
            StateError: The state has no run, or its record is damaged or of a later version.
                Damaged receipts raise nothing here; `receipts.verify()` names the first.
        """
        state = getattr(state, "value", state)  # What `invoke(version="v2")` returns.
        if isinstance(state, Mapping) and RUN not in state:
            state = state.get("values", state)  # A server's thread, or its state.
        if not isinstance(state, Mapping) or not state.get(RUN):
            raise StateError(
                "This state has no run in it. Pass the result of invoke(), or get_state().values, "
                "of an agent that has Harness or one of its guards."
            )
        run = records.SavedRun.parse(checked(RUN, state[RUN]), RUN)
        lines = records.SavedReceipts.parse(checked(RECEIPTS, state.get(RECEIPTS)), RECEIPTS).lines
        first = run.first_receipt
        ledger = ReceiptLedger._from_state(lines, run.links, key)
        tasks = [_task(task) for task in run.tasks]
        times = [(task.started_at, task.started_at + task.duration) for task in tasks]
        started = run.started_at
        if started is None:  # Our guards were added to the graph in the middle of this run.
            started = min((start for start, _ in times), default=0.0)
        last = max([started, run.updated_at, *(end for _, end in times)])
        lead = _usage(run.usage)
        spent = Usage(**usage.total(map(vars, [lead, *(task.usage for task in tasks)])))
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
            guards=_guards(run, filter(None, _read(ledger, first))),
            execution=json.loads(_native.check_citations(answer, lines[first:])[0]),
            receipts=ledger,
            _first_receipt=first,
            _has_results=records.has_tool_results(state.get("messages")),
        )

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data, in the versioned format of `docs/report.md`."""
        fault = self._fault()
        return {
            "format": _FORMAT,
            "version": _VERSION,
            "run_id": self.run_id,
            "started_at": self.started_at,
            "duration": self.duration,
            "stop_reason": self.stop_reason,
            "usage": asdict(self.usage),
            "lead_usage": asdict(self.lead_usage),
            "thread_tokens": self.thread_tokens,
            "tasks": [asdict(task) for task in self.tasks],
            "guards": {guard: dict(events) for guard, events in self.guards.items()},
            "execution": json.loads(json.dumps(self.execution)),
            "receipts": [
                receipt and vars(receipt) | {"verdicts": [list(v) for v in receipt.verdicts]}
                for receipt in _read(self.receipts, self._first_receipt)
            ],
            "ledger": {
                "count": len(self.receipts),
                "head": self.receipts.head,
                "verified": fault is None,
                "fault": fault,
            },
        }

    def to_json(self, *, indent: int | None = None) -> str:
        """`to_dict()` as JSON, in ASCII."""
        return json.dumps(self.to_dict(), indent=indent)

    def to_html(self) -> str:
        """A whole page, in ASCII, with no scripts and nothing to fetch."""
        return page.document(self)

    def _repr_html_(self) -> str:
        return page.fragment(self)

    def __str__(self) -> str:
        return "\n".join(text.draw(self))

    def _run_receipts(self) -> list[Receipt]:
        """This run's receipts, less any that are too damaged to read."""
        return list(filter(None, _read(self.receipts, self._first_receipt)))

    def _fault(self) -> str | None:
        try:
            self.receipts.verify()
        except LedgerError as error:
            return str(error)
        return None


def _read(ledger: ReceiptLedger, first: int) -> Iterator[Receipt | None]:
    for index in range(first, len(ledger)):
        try:
            yield ledger[index]
        except LedgerError:
            yield None


def _usage(saved: records.SavedUsage | None) -> Usage:
    return Usage(**usage.total([dict(saved)] if saved else []))


def _task(saved: records.SavedTask) -> TaskReport:
    fields = saved.model_dump(exclude={"usage", "guards"})
    return TaskReport(**fields, usage=_usage(saved.usage))


def _guards(run: records.SavedRun, receipts: Iterable[Receipt]) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = {}
    for guards in (run.guards, *(task.guards for task in run.tasks)):
        for guard, events in guards.items():
            counts.setdefault(guard, Counter()).update(events)
    for receipt in receipts:
        counts.setdefault("receipts", Counter())[receipt.status] += 1
        for guard, verdict in receipt.verdicts:
            # How each task ended is in `tasks`, but a refused one has no place there.
            if guard != "task" or verdict == "refused":
                counts.setdefault(guard, Counter())[verdict] += 1
    return {guard: dict(events) for guard, events in sorted(counts.items()) if events}
