"""Copies, compares and subtracts state values of any type."""

import copy
import dataclasses
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from datetime import timedelta
from numbers import Number
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from pydantic import BaseModel

_ATOMS = frozenset({str, int, float, bool, bytes, type(None)})


def snapshot(value: Any) -> Any:
    """A copy of containers, dataclasses and Pydantic models. Other objects stay shared."""
    try:
        return _copy(value)
    except RecursionError:  # it holds itself
        return copy.copy(value)


def _copy(value: Any) -> Any:
    kind = type(value)
    if kind in _ATOMS:
        return value
    if isinstance(value, dict | list):
        made: Any = value.copy() if kind is dict or kind is list else copy.copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if type(item) not in _ATOMS:
                made[key] = _copy(item)
        return made
    if kind is tuple:
        return tuple([_copy(item) for item in value])
    if isinstance(value, set | bytearray):
        return copy.copy(value)
    if (fields := _fields(value)) is None:
        return value
    made = copy.copy(value)
    for name, item in fields.items():
        if type(item) not in _ATOMS:
            object.__setattr__(made, name, _copy(item))
    return made


def _fields(value: Any) -> dict[str, Any] | None:
    if isinstance(value, BaseModel):
        return vars(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def same(a: Any, b: Any, *, loosely: bool = False) -> bool:
    """Equality that never raises. `loosely` forgives rounding and the order of lists."""
    try:
        return _same(a, b, loosely)
    except Exception:
        return False


def _same(a: Any, b: Any, loosely: bool) -> bool:
    if a is b:
        return True
    if isinstance(a, bool) != isinstance(b, bool):
        return False
    equal: Any = False
    with suppress(Exception):  # arrays inside a container
        equal = a == b
    if equal is True:
        return True
    if isinstance(a, float) and isinstance(b, float):
        return (math.isnan(a) and math.isnan(b)) or (loosely and math.isclose(a, b, abs_tol=1e-12))
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(_same(a[key], b[key], loosely) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        # A checkpoint turns tuples into lists.
        if len(a) != len(b):
            return False
        in_order = all(_same(x, y, loosely) for x, y in zip(a, b, strict=True))
        return in_order or (loosely and not _added(a, b))
    if type(a) is not type(b):
        return False
    if (fields := _fields(a)) is not None:
        extras = [getattr(side, "model_extra", None) for side in (a, b)]
        return _same(fields, _fields(b), loosely) and _same(extras[0], extras[1], loosely)
    if hasattr(a, "equals"):  # data frames
        return bool(a.equals(b))
    return hasattr(equal, "all") and a.shape == b.shape and bool(equal.all())


def _bucket(item: Any, depth: int = 3) -> Hashable:
    """A hash that equal items share, so that matching two lists is not quadratic."""
    if type(item) in _ATOMS:
        return item if item == item else None
    if depth and isinstance(item, list | tuple):
        return tuple([_bucket(part, depth - 1) for part in item])
    if depth and (fields := item if isinstance(item, dict) else _fields(item)) is not None:
        return frozenset([(key, _bucket(part, depth - 1)) for key, part in fields.items()])
    return item if isinstance(item, Hashable) and _fields(item) is None and depth else None


def _added(before: Sequence[Any], after: Sequence[Any]) -> list[Any]:
    """The items of `after` that are left when each item of `before` has cancelled one."""
    known = defaultdict(list)
    for item in before:
        known[_bucket(item)].append(item)
    added = []
    for item in after:
        rivals = known[_bucket(item)]
        for index in reversed(range(len(rivals))):
            if same(rivals[index], item):
                del rivals[index]
                break
        else:
            added.append(item)
    return added


def differences(before: Any, after: Any, *, removals: bool) -> Iterator[Any]:
    """Updates that might have turned `before` into `after`, smallest first."""
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        yield _patch(before, after, removals, "deep")
        yield _patch(before, after, removals, "shallow")
        yield _patch(before, after, removals, "additive")
    elif isinstance(before, list | tuple) and isinstance(after, list | tuple):
        extended = same(before, after[: len(before)])
        added = list(after[len(before) :]) if extended else _added(before, after)
        yield tuple(added) if isinstance(before, tuple) else added
        if removals and not extended:
            kept = {item.id for item in after if isinstance(item, BaseMessage)}
            ids = [item.id for item in before if isinstance(item, BaseMessage)]
            if gone := [RemoveMessage(id) for id in ids if id and id not in kept]:
                yield [*gone, *added]
        if len(added) == 1:
            yield added[0]
    elif isinstance(before, Set) and isinstance(after, Set):
        yield after - before
    elif isinstance(before, str | bytes) and type(after) is type(before):
        if after[: len(before)] == before:
            # The reducer may put a separator between the two.
            yield from (after[len(before) + skip :] for skip in range(5))
    elif _is_amount(before) and _is_amount(after):
        with suppress(ArithmeticError, TypeError):
            yield after - before
            yield after
            yield after // before if after % before == 0 else after / before


def _is_amount(value: Any) -> bool:
    return isinstance(value, Number | timedelta) and not isinstance(value, bool)


def _patch(before: Mapping[Any, Any], after: Mapping[Any, Any], removals: bool, style: str) -> Any:
    patch: dict[Any, Any] = {}
    if isinstance(after, dict) and type(after) is not dict:
        patch = copy.copy(after)  # a Counter adds only to a Counter
        patch.clear()
    for key, new in after.items():
        if key not in before:
            patch[key] = new
        elif not same(old := before[key], new):
            if style != "shallow" and isinstance(old, Mapping) and isinstance(new, Mapping):
                patch[key] = _patch(old, new, removals, style)
            elif style == "additive" and not isinstance(new, str):
                patch[key] = next(differences(old, new, removals=False), new)
            else:
                patch[key] = new
    if removals:
        patch.update({key: None for key in before if key not in after})
    return patch
