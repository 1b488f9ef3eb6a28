"""Logic written once for sync and async: a generator yields effects, and a driver runs them.

The generator is sent each effect's result. Whatever the effect raises, cancellation included,
is thrown into the generator at the `yield`, so `try` works as it does around a call.
"""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from typing import Any, Protocol, TypeAlias, TypeVar

T = TypeVar("T")


class Effect(Protocol):
    """Something to do, in either kind of code."""

    def run(self) -> Any: ...

    def arun(self) -> Awaitable[Any]: ...


Steps: TypeAlias = Generator[Effect, Any, T]


class Call:
    """Call `function(argument)`; in async code, await what it returns."""

    __slots__ = ("argument", "function")

    def __init__(self, function: Callable[[Any], Any], argument: Any) -> None:
        self.function = function
        self.argument = argument

    def run(self) -> Any:
        return self.function(self.argument)

    arun = run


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
