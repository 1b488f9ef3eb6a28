"""The time spent in each member's hooks."""

from collections.abc import Callable
from threading import Lock
from time import perf_counter
from typing import Any, NamedTuple

from deerflow_core._core.steps import Either, Handle, Steps, adrive, drive


class Timing(NamedTuple):
    """One hook's totals. `seconds` is wall time, less the time spent in its `handler`."""

    calls: int
    seconds: float


class Stopwatch:
    """Totals for one dispatcher, over all its threads and runs."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._totals: dict[str, Timing] = {}

    def read(self, reset: bool) -> dict[str, Timing]:
        with self._lock:
            totals = list(self._totals.items())
            if reset:
                self._totals.clear()
        return dict(sorted(totals, key=lambda item: -item[1].seconds))

    def _add(self, label: str, seconds: float) -> None:
        with self._lock:
            calls, total = self._totals.get(label, (0, 0.0))
            self._totals[label] = Timing(calls + 1, total + seconds)

    def node(self, label: str, hook: Callable[..., Any], is_async: bool) -> Callable[..., Any]:
        """`hook(state, runtime)`, timed."""
        run = adrive if is_async else drive

        def steps(state: Any, runtime: Any) -> Steps[Any]:
            start = perf_counter()
            try:
                return (yield Either(hook, hook, state, runtime))
            finally:
                self._add(label, perf_counter() - start)

        return lambda state, runtime: run(steps(state, runtime))

    def wrap(self, label: str, hook: Callable[..., Any], is_async: bool) -> Callable[..., Any]:
        """`hook(request, handler)`, timed."""
        run = adrive if is_async else drive

        def steps(request: Any, handler: Callable[[Any], Any]) -> Steps[Any]:
            waits: list[tuple[float, float]] = []

            def wait(inner_request: Any) -> Steps[Any]:
                since = perf_counter()
                try:
                    return (yield Handle(handler, inner_request))
                finally:
                    waits.append((since, perf_counter()))

            start = perf_counter()
            try:
                return (yield Either(hook, hook, request, lambda inner: run(wait(inner))))
            finally:
                self._add(label, _outside(start, perf_counter(), waits))

        return lambda request, handler: run(steps(request, handler))


def _outside(start: float, end: float, waits: list[tuple[float, float]]) -> float:
    """The time from `start` to `end` that no wait covers. Waits may overlap."""
    total = 0.0
    for since, until in sorted([*waits, (end, end)]):
        total += max(0.0, since - start)
        start = max(start, until)
    return total
