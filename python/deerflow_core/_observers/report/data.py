"""A report's data, which `report.py` reads from state and `text.py` and `page.py` draw."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from deerflow_core._engines.receipts import Receipt, ReceiptLedger
from deerflow_core._errors import LedgerError

# A task that is deeper than this is drawn at this depth.
_MOST_INDENTS = 12


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Tokens of some model calls. Those of the prompt cache are part of `input_tokens`."""

    input_tokens: int
    output_tokens: int
    total_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int = 0
    calls: int


@dataclass(frozen=True, kw_only=True)
class TaskReport:
    """One task that has ended.

    Attributes:
        status: `"completed"`, `"failed"`, `"timed_out"` or `"cancelled"`.
        started_at: Unix seconds.
        duration: How many seconds the task ran. If it paused, this counts from its last resume.
        usage: Its own. The tasks below it have theirs.
        execution: The sub-agent's answer checked against its receipts, if it has any.
        namespace: The `checkpoint_ns` under which a checkpointer has the task's whole history.
        parent_id: The task that started this one, or `None` if the lead did.
        batch: For an item of a batch, the batch's id. `item` is then its index, from 0.
    """

    id: str
    agent: str
    tool_call_id: str
    # A notebook saves a value's `repr` beside its page, so the user's texts stay out of it.
    description: str = field(repr=False)
    status: str
    stop_reason: str | None
    error: str | None = field(repr=False)
    started_at: float
    duration: float
    usage: Usage
    execution: dict[str, Any] | None = None
    namespace: str | None = None
    parent_id: str | None = None
    batch: str | None = None
    item: int | None = None

    @property
    def total_tokens(self) -> int:
        return self.usage.total_tokens


@dataclass(frozen=True, kw_only=True)
class RunData:
    """The fields of a `RunReport`, which documents them."""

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
    mode: Literal["enforce", "observe"] = "enforce"
    _first_receipt: int = field(default=0, repr=False)
    # How many archived receipts come before `receipts`.
    _left_out: int = field(default=0, repr=False)
    _has_results: bool = field(default=False, repr=False)
    _redacted: dict[str, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def total_tokens(self) -> int:
        return self.usage.total_tokens

    def _depths(self) -> list[int]:
        """How many tasks are above each task, up to `_MOST_INDENTS`."""
        known: dict[str | None, int] = {}
        depths = []
        for task in self.tasks:
            depths.append(min(known.get(task.parent_id, -1) + 1, _MOST_INDENTS))
            known[task.id] = depths[-1]
        return depths

    def _run_receipts(self) -> list[Receipt]:
        """This run's receipts, without any that are too damaged to read."""
        return list(filter(None, read_receipts(self.receipts, self._first_receipt)))

    def _ledger_fault(self) -> str | None:
        """Why the ledger does not verify, or `None` if it does."""
        try:
            self.receipts.verify()
        except LedgerError as error:
            return str(error)
        return None


def read_receipts(ledger: ReceiptLedger, first: int) -> Iterator[Receipt | None]:
    """The receipts from index `first` on, with `None` for each that is too damaged to read."""
    for index in range(first, len(ledger)):
        try:
            yield ledger[index]
        except LedgerError:
            yield None
