"""Numbers and names, spelled for people."""

import unicodedata
from typing import Literal

from deerflow_core._support.terminal import printable


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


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


def width_of(text: str) -> int:
    """The columns that `text` takes on a terminal."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)


def padded(text: str, columns: int) -> str:
    return text + " " * (columns - width_of(text))


def fit(text: str, columns: int, keep: Literal["start", "end"] = "start") -> str:
    """`text` on one safe line of at most `columns`."""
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
