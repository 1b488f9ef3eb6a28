"""One delegation, while it runs."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage

from deerflow_core._core import usage
from deerflow_core._core.scope import Scope
from deerflow_core._core.state import RECEIPTS, RUN, Record
from deerflow_core._delegation.specs import Definition
from deerflow_core._native import Ticket


class Stop(BaseException):
    """Ends a child from inside. Retry middleware would swallow an `Exception`."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(eq=False, kw_only=True)
class Task:
    """`id` is our own, so it is unique whatever ids the provider gives its tool calls."""

    id: str
    brief: HumanMessage
    call_id: str
    description: str
    definition: Definition
    parent: Scope
    model_name: str | None
    max_turns: int | None
    timeout_seconds: float | None
    had_tools: bool
    # Whether our guards run inside the child. If not, a callback watches its model calls.
    guarded: bool
    # Whether it may have begun in an earlier invocation.
    resumed: bool
    ticket: Ticket = field(init=False)
    started_at: float = field(default_factory=time.time)
    # How it was stopped in an earlier invocation. It then only loads its state.
    earlier_end: Record | None = None
    scope: Scope | None = None
    state: Mapping[str, Any] = field(default_factory=dict)
    watched: dict[str, Record] = field(default_factory=dict)
    # The partial work of a runnable that shows no state until it ends.
    replies: list[AIMessage] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.definition.name

    def check(self) -> None:
        """Keeps a child that has ended from starting anything new."""
        if self.ticket.ended:
            raise Stop("abandoned")
        if self.earlier_end is not None:
            raise Stop("replayed")

    def check_turn(self, taken: int) -> None:
        if self.max_turns is not None and taken >= self.max_turns:
            raise Stop("turn_capped")

    def run(self) -> Mapping[str, Any]:
        """The child's run record. Its scope is ahead of its state in the middle of a step."""
        if self.scope is not None:
            return self.scope.run
        record = self.state.get(RUN)
        return record if isinstance(record, dict) else {}

    def calls(self) -> list[Record]:
        """The usage of each model call so far, those before a pause included."""
        return list(self.run().get("calls", ()) if self.guarded else self.watched.values())

    def usage(self) -> Record:
        if self.guarded and "usage" in (run := self.run()):
            return dict(run["usage"])
        return usage.total(self.calls())

    def receipts(self) -> list[str]:
        """Those in the child's state, in call order, then those of a step that did not finish."""
        record = self.state.get(RECEIPTS)
        lines = record.get("lines", ()) if isinstance(record, dict) else ()
        if not self.guarded:
            return list(lines[self.run().get("first_receipt", 0) :])
        return list(dict.fromkeys([*lines, *(self.scope.receipts if self.scope else ())]))
