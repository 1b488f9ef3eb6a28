"""Tells what a task's thread holds that its lead has not counted yet.

The lead saves how far it has counted with the task's entry. So each reply and each receipt counts
once, whichever run on that thread made it, and whichever process collects it.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Self

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, NonNegativeInt

from deerflow_core._core import usage
from deerflow_core._core.archive import archived_count
from deerflow_core._core.state import RECEIPTS, RUN, Record, checked
from deerflow_core._core.usage import TokenUsage
from deerflow_core._delegation.background.server.thread import messages_in
from deerflow_core._delegation.fork.history import inherited_part
from deerflow_core._errors import StateError


class Counted(NamedTuple):
    """How far a thread has been counted. The last three fields are about a remote `Harness`."""

    last_reply: str | None = None
    tokens: Sequence[int] = (0, 0)
    """The input and the output tokens that it had reported for the whole thread."""
    receipts: int = 0
    """How many of its receipts had their final place in its ledger."""
    unlinked: Sequence[str] = ()
    """The digests of those after them, which a later run may put in another order."""

    @classmethod
    def from_record(cls, record: Record | None) -> Self:
        return cls(**record or {})

    def as_record(self) -> Record:
        return self._asdict() | {"tokens": list(self.tokens), "unlinked": list(self.unlinked)}


class _Ledger(BaseModel):
    """What we take from the records of a remote `Harness`. Another machine has written them."""

    stop_reason: str | None = None
    guards: dict[str, dict[str, NonNegativeInt]] = {}
    tokens: tuple[NonNegativeInt, NonNegativeInt] = (0, 0)
    archived: NonNegativeInt = 0
    linked: NonNegativeInt = 0
    lines: list[str] = []


class Tally(NamedTuple):
    """An attempt's work. `messages` has all that is not counted, and `spent` its own report."""

    messages: list[BaseMessage]
    spent: TokenUsage
    receipts: list[str]
    earlier_receipts: list[str]
    run: Record
    """The fields of the remote run's record that go into the task's."""
    counted: Counted
    """How far the thread is counted once this is."""


def tally(values: Record, before: Counted, brief_id: str) -> Tally:
    messages, ledger = messages_in(values), _ledger(values)
    del messages[: len(inherited_part(messages))]  # A fork's lead has paid for those.
    places = {message.id: at for at, message in enumerate(messages) if message.id}
    # If neither is there, a summary has replaced all that came before them too.
    known = places.get(before.last_reply or "")
    messages = messages[places.get(brief_id, 0) if known is None else known + 1 :]
    last_reply = next((m.id for m in reversed(messages) if m.type == "ai"), before.last_reply)

    earlier, new = list[str](), list[str]()
    for at, line in enumerate(ledger.lines, ledger.archived):
        is_counted = at < before.receipts or _digest(line) in before.unlinked
        (earlier if is_counted else new).append(line)
    counted = before._replace(last_reply=last_reply)
    if ledger.lines:
        unlinked = list(map(_digest, ledger.lines[ledger.linked :]))
        counted = counted._replace(receipts=ledger.archived + ledger.linked, unlinked=unlinked)

    tokens = list(map(max, ledger.tokens, before.tokens))
    spent = TokenUsage(tokens[0] - before.tokens[0], tokens[1] - before.tokens[1])
    # With nothing spent, the record is that of an earlier attempt.
    run = ledger.model_dump(include={"stop_reason", "guards"}) if any(spent[:2]) else {}
    return Tally(messages, spent, new, earlier, run, counted._replace(tokens=tokens))


def _ledger(values: Record) -> _Ledger:
    """It is empty for a graph without a `Harness`, or if this release cannot read the records."""
    try:
        run, receipts = checked(RUN, values.get(RUN)), checked(RECEIPTS, values.get(RECEIPTS))
        spent = usage.tree_total(run).plus(usage.total([run["earlier"]] if run else ()))
        return _Ledger(
            stop_reason=run.get("stop_reason"),
            guards=run.get("guards", {}),
            tokens=spent[:2],
            archived=archived_count(receipts, "lines"),
            linked=len(run.get("links", ())),
            lines=receipts.get("lines", []),
        )
    except (StateError, ValueError, TypeError, KeyError, AttributeError):
        return _Ledger()


def _digest(line: str) -> str:
    return hashlib.sha256(line.encode("utf-8", "surrogatepass")).hexdigest()[:16]
