"""Keeps records about tasks beside a thread's checkpoints, where no step has to save them."""

from typing import Any

from deerflow_core._core.state import VERSION, Record, checked
from deerflow_core._core.steps import Either, Once, Steps
from deerflow_core._host import checkpointers
from deerflow_core._host.checkpointers import Saver


class TaskLog:
    """One page of records, each of which is written once. Without a checkpointer it keeps none.

    Args:
        namespace: Where the page is. Pruning takes one with a colon for that of a subgraph.
    """

    def __init__(self, saver: Saver | None, thread_id: object, namespace: str) -> None:
        self._saver = saver
        self._address = (str(thread_id), namespace)
        self._opening = Once()

    def write(self, name: str, record: Record) -> Steps[None]:
        if (saver := self._saver) is None:
            return
        yield from self._opening.run(self._open(saver))
        page = checkpointers.page_address(*self._address, exact=True)
        writes = checkpointers.as_writes({"version": VERSION, **record})
        yield Either(saver.put_writes, saver.aput_writes, page, writes, name)

    def read(self) -> Steps[dict[str, Record]]:
        """All the records, by name."""
        if (saver := self._saver) is None:
            return {}
        address = checkpointers.page_address(*self._address, exact=True)
        page: Any = yield Either(saver.get_tuple, saver.aget_tuple, address)
        found = checkpointers.records_of(page)
        return {name: checked("A task's record", record) for name, record in found.items()}

    def _open(self, saver: Saver) -> Steps[None]:
        address = checkpointers.page_address(*self._address)
        yield Either(saver.put, saver.aput, address, *checkpointers.new_page())
