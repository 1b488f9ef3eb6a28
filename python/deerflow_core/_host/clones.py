"""Copies of other people's functions, which run the same code with a name or two replaced."""

from types import CellType, FunctionType
from typing import Any, TypeGuard


def is_written_in(function: object, module: str) -> TypeGuard[FunctionType]:
    """Whether this is a function of that module, and no wrapper that passes for one."""
    return type(function) is FunctionType and function.__globals__.get("__name__") == module


def cloned(
    function: FunctionType,
    *,
    names: dict[str, Any] | None = None,
    closure: tuple[CellType, ...] | None = None,
) -> FunctionType:
    """A copy that has these global `names`, or this `closure`."""
    made = FunctionType(
        function.__code__,
        function.__globals__ | names if names else function.__globals__,
        function.__name__,
        function.__defaults__,
        closure or function.__closure__,
    )
    made.__kwdefaults__ = function.__kwdefaults__
    return made
