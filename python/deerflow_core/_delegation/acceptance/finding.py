"""What a check has found out about one criterion."""

from typing import NamedTuple


class Finding(NamedTuple):
    """`detail` is always in our own words, so it can hold no personal data and forge nothing."""

    checked: bool
    holds: bool
    detail: str


def holds(detail: str) -> Finding:
    return Finding(True, True, detail)


def fails(detail: str) -> Finding:
    return Finding(True, False, detail)


def unverified(detail: str) -> Finding:
    return Finding(False, False, detail)
