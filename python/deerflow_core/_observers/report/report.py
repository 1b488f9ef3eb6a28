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
from deerflow_core._observers.report.records import Field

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
        run = Field(checked(RUN, state[RUN]), RUN)
        lines = Field(checked(RECEIPTS, state.get(RECEIPTS)), RECEIPTS).get("lines", ()).sequence()
        first = run.get("first_receipt", 0).count()
        ledger = ReceiptLedger._from_state(lines, run.get("links", ()).sequence(), key)
        ended = run.get("tasks", ()).elements()
        tasks = [_task(record) for record in ended]
        times = [(task.started_at, task.started_at + task.duration) for task in tasks]
        # A graph that took up our guards in the middle of a run has no start of its own.
        started = run.get("started_at", min((start for start, _ in times), default=0)).seconds()
        last = max([started, run.get("updated_at", 0).seconds(), *(end for _, end in times)])
        lead = _usage(run.get("usage"))
        spent = Usage(**usage.total(map(vars, [lead, *(task.usage for task in tasks)])))
        answer = records.last_answer(state.get("messages"))
        return cls(
            run_id=run.get("id").optional_text(),
            started_at=started,
            duration=last - started,
            stop_reason=run.get("stop_reason").optional_text(),
            usage=spent,
            lead_usage=lead,
            thread_tokens=spent.total_tokens + _usage(run.get("earlier")).total_tokens,
            tasks=tasks,
            guards=_guards([run, *ended], filter(None, _read(ledger, first))),
            execution=json.loads(_native.check_citations(answer, list(lines[first:]))[0]),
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


def _usage(record: Field) -> Usage:
    if record.value is None:
        return Usage(**usage.total(()))
    sent, received = record["input_tokens"].count(), record["output_tokens"].count()
    return Usage(
        input_tokens=sent,
        output_tokens=received,
        total_tokens=sent + received,
        cache_read_tokens=record.get("cache_read_tokens", 0).count(),
        calls=record["calls"].count(),
    )


def _task(record: Field) -> TaskReport:
    return TaskReport(
        id=record["id"].text(),
        agent=record["agent"].text(),
        tool_call_id=record["tool_call_id"].text(),
        description=record["description"].text(),
        status=record["status"].text(),
        stop_reason=record.get("stop_reason").optional_text(),
        error=record.get("error").optional_text(),
        started_at=record["started_at"].seconds(),
        duration=record["duration"].seconds(),
        usage=_usage(record["usage"]),
        execution=records.execution(record.get("execution")),
        namespace=record.get("namespace").optional_text(),
    )


def _guards(agents: list[Field], receipts: Iterable[Receipt]) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = {}
    for agent in agents:
        for guard, events in agent.get("guards", {}).counts().items():
            counts.setdefault(guard, Counter()).update(events)
    for receipt in receipts:
        counts.setdefault("receipts", Counter())[receipt.status] += 1
        for guard, verdict in receipt.verdicts:
            # How each task ended is in `tasks`, but a refused one has no place there.
            if guard != "task" or verdict == "refused":
                counts.setdefault(guard, Counter())[verdict] += 1
    return {guard: dict(events) for guard, events in sorted(counts.items()) if events}
