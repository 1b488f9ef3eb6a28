"""Logic written once for sync and async: a generator yields effects, and a driver runs them.

The generator is sent each effect's result. Whatever the effect raises, cancellation included,
is thrown into the generator at the `yield`, so `try` works as it does around a call.
"""

import asyncio
import itertools
import threading
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

T = TypeVar("T")


class Effect(Protocol):
    """Something to do, in either kind of code."""

    def run(self) -> Any: ...

    def arun(self) -> Awaitable[Any]: ...


Steps: TypeAlias = Generator[Effect, Any, T]


class Handle(partial[Any]):
    """`Handle(handler, request)` calls a hook's handler; in async code, it awaits the result."""

    run = arun = partial.__call__


class Blocking:
    """Call `function(*args)`; in async code, on a thread."""

    __slots__ = ("args", "function")

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.function = function
        self.args = args

    def run(self) -> Any:
        return self.function(*self.args)

    def arun(self) -> Awaitable[Any]:
        return asyncio.to_thread(self.function, *self.args)


class Either:
    """Call `sync_fn(*args)`; in async code, await `async_fn(*args)`."""

    __slots__ = ("args", "async_fn", "sync_fn")

    def __init__(
        self, sync_fn: Callable[..., Any], async_fn: Callable[..., Awaitable[Any]], *args: Any
    ) -> None:
        self.sync_fn = sync_fn
        self.async_fn = async_fn
        self.args = args

    def run(self) -> Any:
        return self.sync_fn(*self.args)

    def arun(self) -> Awaitable[Any]:
        return self.async_fn(*self.args)


def wait_for(future: Future[Any]) -> Effect:
    """Waits for a future that another thread completes. Cancelling the wait leaves it alone."""
    return Either(future.result, lambda: asyncio.shield(asyncio.wrap_future(future)))


def run_effects(effects: Iterable[Effect]) -> Steps[None]:
    for effect in effects:  # noqa: UP028  (`yield from` could not be sent the results)
        yield effect


class Once:
    """Runs some steps for the first caller, while any that come in parallel wait for it."""

    def __init__(self) -> None:
        self._arrivals = itertools.count()
        self._has_ended = False
        self._waiting: list[Future[None]] = []

    def run(self, steps: Steps[None]) -> Steps[None]:
        if self._has_ended:
            return
        if next(self._arrivals):
            self._waiting.append(mine := Future[None]())
            if not self._has_ended:  # Otherwise the first caller may have missed this future.
                yield wait_for(mine)
            return
        try:
            yield from steps
        finally:
            self._has_ended = True
            for future in self._waiting.copy():
                future.set_result(None)


class PerStep(Generic[T]):
    """A value that the parallel calls of one tool step share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: tuple[object, T] | None = None

    def get(self, runtime: object, make: Callable[[], T]) -> T:
        step = getattr(getattr(runtime, "execution_info", None), "checkpoint_id", None)
        with self._lock:
            if step is None or self._latest is None or step != self._latest[0]:
                self._latest = (step, make())
            return self._latest[1]


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Sets a context variable around some steps."""
    # It is set back and not reset, since an abandoned task's steps are closed in another context.
    before = variable.get()
    variable.set(value)
    try:
        yield
    finally:
        variable.set(before)


def drive(steps: Steps[T]) -> T:
    """Run `steps` in sync code."""
    try:
        effect = next(steps)
        while True:
            try:
                result = effect.run()
            except BaseException as error:
                effect = steps.throw(error)
            else:
                effect = steps.send(result)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


async def adrive(steps: Steps[T]) -> T:
    """Run `steps` in async code."""
    try:
        effect = next(steps)
        while True:
            try:
                result = await effect.arun()
            except BaseException as error:
                effect = steps.throw(error)
            else:
                effect = steps.send(result)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
