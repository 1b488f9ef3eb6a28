from collections.abc import Sequence
from typing import final

from deerflow_core._fusion.members import Member

@final
class Plan:
    """What to run, and in which order. Members are given by their index."""

    def __new__(cls, members: Sequence[Member]) -> Plan: ...
    def nodes(self) -> list[tuple[str, list[int], list[str]]]:
        """Each node hook in use, its members in running order, and the jumps they declare."""

    def wraps(self) -> list[tuple[str, list[list[int]]]]:
        """Each wrap hook in use, and its layers, outermost first."""

    def explain(self) -> str: ...
