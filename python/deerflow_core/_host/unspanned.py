"""Binds a wrap hook so that `create_agent`'s span around it costs least."""

import inspect
import operator
from collections.abc import Callable
from types import CellType
from typing import Any

from langsmith.utils import tracing_is_enabled

from deerflow_core._host.clones import cloned, is_written_in

FACTORY = "langchain.agents.factory"
_SIGNATURE = inspect.signature(lambda request, handler: None)


class Unspanned:
    """A method that, with tracing off, is bound as a plain function with a ready signature.

    Even then the span asks for the signature at every call, and takes a coroutine function through
    two worker threads and a task. A function that returns the coroutine is spared them.
    """

    def __init__(self, hook: Callable[..., Any]) -> None:
        self._hook = hook

    def __get__(self, instance: object, owner: type) -> Any:
        hook = self._hook
        if instance is None or tracing_is_enabled():
            return hook.__get__(instance, owner)

        def bound(request: Any, handler: Any) -> Any:
            return hook(instance, request, handler)

        bound.__name__ = hook.__name__
        bound.__self__ = instance  # type: ignore[attr-defined]
        bound.__signature__ = _SIGNATURE  # type: ignore[attr-defined]
        return bound


def without_spans(function: Any, callers: tuple[object, ...] = ()) -> Any:
    """A function that `create_agent` has made, or a copy that calls `Unspanned` hooks directly."""
    if is_written_in(function, "langsmith.run_helpers"):
        hook = getattr(function, "__wrapped__", None)
        return hook if is_written_in(hook, __name__) else function
    if not is_written_in(function, FACTORY) or function in callers:
        return function
    cells = function.__closure__ or ()
    new = tuple(_cell_without_spans(cell, (*callers, function)) for cell in cells)
    return function if all(map(operator.is_, new, cells)) else cloned(function, closure=new)


def _cell_without_spans(cell: CellType, callers: tuple[object, ...]) -> CellType:
    try:
        old = cell.cell_contents
    except ValueError:  # The variable was never assigned.
        return cell
    new = without_spans(old, callers)
    return cell if new is old else CellType(new)
