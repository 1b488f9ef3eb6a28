"""What every benchmark shares: timing beside a peer, and the table."""

import gc
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """Our time and a peer's for the same work, in seconds."""

    piece: str
    case: str
    ours: float
    peer: str
    theirs: float
    note: str = ""

    @property
    def speedup(self) -> float:
        return self.theirs / self.ours


def best(
    *works: Callable[[], object], rounds: int = 5, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """Each work's least time. They take turns, so that a busy machine slows all alike."""
    times = [float("inf")] * len(works)
    for _ in range(rounds):
        for index, work in enumerate(works):
            gc.collect()
            start = clock()
            work()
            times[index] = min(times[index], clock() - start)
    return times


def paired(rounds: Sequence[Sequence[float]]) -> list[float]:
    """The first column's median time, and each other's by its median ratio within a round.

    For ratios near 1, which one lucky round would swing if least times were compared.
    """
    first = statistics.median(times[0] for times in rounds)
    ratios = ([seconds / times[0] for seconds in times] for times in rounds)
    return [first * statistics.median(column) for column in zip(*ratios, strict=True)]


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def table(rows: Iterable[Row]) -> str:
    lines = [
        "| Piece | Case | Ours | Beside | Theirs | Theirs ÷ ours | Note |",
        "|---|---|--:|---|--:|--:|---|",
    ]
    lines += [
        f"| {row.piece} | {row.case} | {duration(row.ours)} | {row.peer} "
        f"| {duration(row.theirs)} | {row.speedup:.2f} | {row.note} |"
        for row in rows
    ]
    return "\n".join(lines)


def show(rows: Iterable[Row]) -> None:
    print(table(rows))
