"""Keeps a graph that has been abandoned away from its checkpointer.

A thread cannot be stopped while it is in a tool. If it wrote afterwards, it could add rows to a
deleted thread, or use a connection that has been closed, which crashes the interpreter on SQLite.
"""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from deerflow_core._host.checkpointers import Saver

_FENCED = ("get_tuple", "put", "put_writes", "aget_tuple", "aput", "aput_writes")
_METHODS = [
    name
    for name, value in vars(BaseCheckpointSaver).items()
    if inspect.isfunction(value) and not name.startswith("_")
]


class Fence:
    """Once it is closed, calls do nothing. `on_leaving` is called as each earlier one ends.

    Attributes:
        inside: How many calls are under way.
    """

    def __init__(self, on_leaving: Callable[[], None]) -> None:
        self.inside = 0
        self._on_leaving = on_leaving
        self._is_closed = False
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True

    def around(self, method: Callable[..., Any], *, asynchronous: bool) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self._passing() as is_open:
                return method(*args, **kwargs) if is_open else None

        async def acall(*args: Any, **kwargs: Any) -> Any:
            with self._passing() as is_open:
                return await method(*args, **kwargs) if is_open else None

        # LangGraph reads a method's signature, to learn which arguments it takes.
        return functools.wraps(method)(acall if asynchronous else call)

    @contextmanager
    def _passing(self) -> Iterator[bool]:
        with self._lock:
            is_open = not self._is_closed
            self.inside += is_open
        try:
            yield is_open
        finally:
            with self._lock:
                self.inside -= is_open
            if self._is_closed:
                self._on_leaving()


class FencedSaver(BaseCheckpointSaver[Any]):
    """`saver`, for as long as `fence` is open."""

    def __init__(self, saver: Saver, fence: Fence) -> None:
        self.serde = saver.serde
        methods = {name: getattr(saver, name) for name in _METHODS}
        for name in _FENCED:
            methods[name] = fence.around(methods[name], asynchronous=name.startswith("a"))
        methods["with_allowlist"] = lambda extra: FencedSaver(saver.with_allowlist(extra), fence)
        vars(self).update(methods)
