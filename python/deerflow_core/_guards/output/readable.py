"""Which stored outputs a thread may read."""

from collections.abc import Hashable

from deerflow_core._core import archive
from deerflow_core._core.eviction import evicted_refs
from deerflow_core._core.run import Part, Run, Step, TaskResult
from deerflow_core._core.state import PRIVATE, Writes
from deerflow_core._core.unfinished import UnfinishedCall


class Readable(Part):
    """The references that may be read: `in_tree` by any agent of the tree, `own` by this one.

    The tree's outputs are kept in memory under `owner`, which no other thread has.
    `most_chars` is the size of a page that this agent's context has room for, if that is known.
    """

    is_shared = True
    most_chars: int | None = None

    def __init__(self, run: Run) -> None:
        task = run.task or run.outer_task
        self.own: dict[str, None] = dict(run.saved.private.get("outputs", {}))
        self.in_tree: set[str] = task.parent.part(Readable).in_tree if task else set()
        archived = archive.chain_of(run.saved.private, "outputs") or archive.Chain()
        self._saved = {*self.own, *archived.items("outputs")}
        self.in_tree.update(self._saved, evicted_refs(run.saved.private))
        thread = str(run.thread_id) if run.thread_id else (run.conversation_id or run.record.id,)
        self.owner: Hashable = task.parent.part(Readable).owner if task else thread

    def add(self, ref: str, writes: Writes) -> None:
        self.in_tree.add(ref)
        self.own[ref] = None
        if ref not in self._saved:
            writes.include(PRIVATE, "outputs", {ref: None})

    def recover(self, call: UnfinishedCall) -> None:
        if not call.is_abandoned:
            self.in_tree.update(call.saved.private.get("outputs", ()))

    def absorb(self, result: TaskResult, step: Step) -> None:
        task = result.task
        if task.is_guarded:
            refs = (
                task.run.part(Readable).own if task.run else task.saved(PRIVATE).get("outputs", ())
            )
            for ref in list(refs):
                self.add(ref, step.writes)
