"""One agent's tab in the token account that its whole tree shares."""

from collections.abc import Iterable, Sequence
from functools import partial

from deerflow_core import _native
from deerflow_core._core import usage
from deerflow_core._core.events import LEAD
from deerflow_core._core.run import Part, Run, Step, Task, TaskResult
from deerflow_core._core.state import RUN, Record
from deerflow_core._core.unfinished import UnfinishedCall
from deerflow_core._core.usage import TokenUsage
from deerflow_core._engines.tokens import TokenCounter

TOKEN_CAPPED = "token_capped"
_MEMORY = "budget"


class Spending(Part):
    """It exists without the budget guard too, since a sub-agent's spec can set a cap of its own.

    Attributes:
        counter: The budget guard's, if there is one.
        subagent_limit: That guard's cap on each task.
    """

    is_shared = True
    counter: TokenCounter | None = None
    subagent_limit: int | None = None

    def __init__(self, run: Run) -> None:
        self.account: _native.Account = (
            run.parent.part(Spending).account if run.parent else _native.Account()
        )
        self.tab = run.task.info.id if run.task else LEAD
        self._tree_limits: list[tuple[str, int, tuple[int, int]]] = []
        if memory := run.record.memory.get(_MEMORY):
            self.account.load_memory(self.tab, memory, same_run=run.resumed)
        self.recall(self.tab, run.record.usage)
        run.record.charge = partial(self.account.charge, self.tab)
        self._recall_tasks(run.saved.run.get("tasks", ()) if run.resumed else ())

    def limit_tree(self, caps: list[tuple[str, int, tuple[int, int]]]) -> None:
        """Adds caps. Of the agents that share a graph's state, none lifts another's."""
        self._tree_limits += [cap for cap in caps if cap not in self._tree_limits]
        self.account.limit_tree(self._tree_limits)

    def recall(self, tab: str, spent: TokenUsage) -> None:
        """Raises a tab to at least `spent`, so that recalling the same spend twice is harmless."""
        self.account.recall(tab, spent.input_tokens, spent.output_tokens)

    def recover(self, call: UnfinishedCall) -> None:
        if not call.is_abandoned:  # That spend belongs to an earlier run.
            self._recall_tasks([call.task, *call.other_tasks] if call.task else call.other_tasks)

    def save(self, step: Step) -> None:
        step.run.record.memory[_MEMORY] = self.account.memory(self.tab)

    def start_child(self, task: Task) -> None:
        self._nest(task.info.id, task.info.parent_id)
        if own := self._own_limits(task):
            self.account.limit_tab(task.info.id, own, task.limits.warn_at)

    def absorb(self, result: TaskResult, step: Step) -> None:
        is_cut = result.stop_reason == TOKEN_CAPPED and not self._own_limits(result.task)
        if is_cut and self.account.is_capped(self.tab):
            # The run's own cap cut the work short, even if the lead has room left to answer.
            step.run.record.stop_reason = step.writes.record(RUN)["stop_reason"] = TOKEN_CAPPED

    def _recall_tasks(self, tasks: Iterable[Record]) -> None:
        for task in tasks:
            self.recall(task["id"], usage.total([task["usage"]]))
            self._nest(task["id"], task.get("parent_id", self.tab))

    def _nest(self, task_id: str, parent_id: str | None) -> None:
        """Has a task count in the caps of the one above it. The lead's caps are the tree's."""
        if parent_id is not None and parent_id != LEAD:
            self.account.nest(task_id, parent_id)

    def _own_limits(self, task: Task) -> list[tuple[str, int, tuple[int, int]]]:
        total, *parts = task.limits.tokens
        return limits((total or self.subagent_limit, *parts))


def limits(
    caps: Sequence[int | None], earlier: tuple[int, int] = (0, 0)
) -> list[tuple[str, int, tuple[int, int]]]:
    """The account's form of caps on all tokens, on input and on output, of which some are spent."""
    measures = ("total", "input", "output")
    return [(measure, cap, earlier) for measure, cap in zip(measures, caps, strict=True) if cap]
