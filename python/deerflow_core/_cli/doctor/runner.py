"""Finds the checks, and runs each one offline and under a deadline."""

import logging
import os
import pkgutil
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Literal, NamedTuple

from deerflow_core._cli.doctor.check import Check, Failure, Unavailable

_CHECKS = f"{__package__}.checks"
_LONGEST_CAUSE = 500


class Outcome(NamedTuple):
    claim: str
    status: Literal["works", "FAILS", "skipped"]
    cause: str = ""
    is_stuck: bool = False


def outcomes(timeout: float) -> Generator[Outcome, None, None]:
    """The outcome of each check, as it ends. Nothing more runs after one that is stuck."""
    checks: list[Check] = []
    with _quiet_and_untraced(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        claim = "LangChain, LangGraph and the guards can be imported."
        yield (last := _attempt(claim, lambda: checks.extend(find_checks()), timeout))
        for one in checks:
            if last.is_stuck:
                yield Outcome(one.claim, "skipped", "not run, because an earlier check is stuck")
            else:
                yield (last := _attempt(one.claim, partial(_run, one, folder), timeout))


def find_checks() -> list[Check]:
    """Every check, by the name of its module and then in the order of definition."""
    names = sorted(found.name for found in pkgutil.iter_modules(import_module(_CHECKS).__path__))
    modules = [import_module(f"{_CHECKS}.{name}") for name in names]
    return [one for module in modules for one in vars(module).values() if isinstance(one, Check)]


def _run(one: Check, folder: str) -> None:
    from langsmith import tracing_context

    from deerflow_core._cli.doctor.probe import Probe

    for mode in ("sync", "async"):
        try:
            with tracing_context(enabled=False):
                one.test(Probe(Path(tempfile.mkdtemp(dir=folder)), is_async=mode == "async"))
        except Unavailable:
            raise
        except Exception as error:
            raise Failure(f"{mode}: {_describe(error)}") from error


def _attempt(claim: str, work: Callable[[], None], timeout: float) -> Outcome:
    ended: list[Outcome] = []

    def attempt() -> None:
        try:
            work()
            ended.append(Outcome(claim, "works"))
        except Unavailable as reason:
            ended.append(Outcome(claim, "skipped", str(reason)))
        except BaseException as error:
            ended.append(Outcome(claim, "FAILS", _describe(error)[:_LONGEST_CAUSE]))

    thread = threading.Thread(target=attempt, name="deerflow-doctor", daemon=True)
    thread.start()
    deadline = time.monotonic() + timeout
    while thread.is_alive() and time.monotonic() < deadline:
        thread.join(0.1)  # One long wait can miss a Ctrl-C.
    if not ended:
        return Outcome(claim, "FAILS", f"no result after {timeout:g} s", is_stuck=True)
    return ended[0]


def _describe(error: BaseException) -> str:
    if isinstance(error, Failure):
        return str(error)
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    return f"{type(error).__name__} at {frame.f_globals.get('__name__')}:{line}: {error}"


@contextmanager
def _quiet_and_untraced() -> Iterator[None]:
    """Hides LangSmith's settings, and what the guards log about the checks' pretend calls."""
    names = [name for name in os.environ if name.startswith(("LANGSMITH_", "LANGCHAIN_"))]
    hidden = {name: os.environ.pop(name) for name in names}
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
        os.environ.update(hidden)
