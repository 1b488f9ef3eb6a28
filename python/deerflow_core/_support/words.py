"""Numbers and names, spelled for people."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import Literal

from deerflow_core._support.terminal import printable


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def ranges(numbers: Sequence[int], most: int) -> str:
    """Rising numbers, as in `3, 7-9 and 12 more`. At most `most` ranges are named."""
    runs = groupby(enumerate(numbers), lambda entry: entry[1] - entry[0])
    shown = [[number for _, number in run] for _, run in islice(runs, most)]
    named = ", ".join(f"{one[0]}-{one[-1]}" if len(one) > 1 else str(one[0]) for one in shown)
    more = len(numbers) - sum(map(len, shown))
    return named + f" and {more:,} more" * bool(more)


def size(count: float) -> str:
    """Bytes, in powers of 1,000."""
    if count < 1000:
        return f"{count} B"
    for unit in ("kB", "MB", "GB", "TB", "PB"):
        count /= 1000
        if count < 999.95 or unit == "PB":
            break
    return f"{count:.1f} {unit}"


def seconds(duration: float) -> str:
    if duration < 59.995:
        return f"{duration:.2f} s"
    minutes, rest = divmod(round(duration), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def status_text(status: str, stop_reason: str | None) -> str:
    return f"{status} ({stop_reason})" if stop_reason else status


def table_lines(rows: Sequence[Sequence[str]], sides: str, widest: int = 1000) -> Iterator[str]:
    """Rows in aligned columns that are safe to print.

    Args:
        sides: For each column, `<` to align it to the left or `>` to align it to the right.
        widest: A longer cell is shown whole, but does not widen its column any further.
    """
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(widest, max(map(len, column))) for column in zip(*cells, strict=True)]
    for row in cells:
        aligned = zip(row, sides, widths, strict=True)
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in aligned).rstrip()


def width_of(text: str) -> int:
    """The columns that `text` takes on a terminal."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


def padded(text: str, columns: int) -> str:
    return text + " " * (columns - width_of(text))


def fit(text: str, columns: int, keep: Literal["start", "end"] = "start") -> str:
    """`text` on one printable line, shortened with an ellipsis to fit in `columns`."""
    text = printable(text).replace("\t", " ")
    if width_of(text) <= columns:
        return text
    kept, used = [], 1
    for char in text if keep == "start" else reversed(text):
        used += width_of(char)
        if used > columns:
            break
        kept.append(char)
    return "".join(kept) + "…" if keep == "start" else "…" + "".join(reversed(kept))
