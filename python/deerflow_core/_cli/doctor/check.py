"""What a check is, and the ways in which it can end."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Failure(Exception):
    """The check saw a wrong outcome."""


class Unavailable(Exception):
    """What the check needs is not installed, or is not in the installed version."""


class Check(NamedTuple):
    """A claim, and a function that tests it when given a `Probe`."""

    claim: str
    test: Callable[[Any], None]


def check(claim: str) -> Callable[[Callable[[Any], None]], Check]:
    """Makes a function in any module of `checks` one line of the doctor's report."""
    return lambda test: Check(claim, test)


def expect(what: str, found: object, wanted: object) -> None:
    """Fails unless the two are equal. Unlike `assert`, this also holds under `python -O`."""
    if found != wanted:
        raise Failure(f"{what}: expected {wanted!r}, found {found!r}")
