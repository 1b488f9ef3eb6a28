"""Writes a text as pieces of a similar one, so that what the two share is not stored again."""

from collections.abc import Sequence
from itertools import groupby

# A piece is new text, or the start and end of a stretch of the similar text.
Piece = str | list[int]
_BLOCK = 32
# How far ahead a block is looked for. This bound keeps the time linear.
_REACH = 2048


def difference(base: str, text: str) -> list[Piece]:
    """The pieces from which `rebuilt` makes `text`."""
    blocks: list[Piece] = []
    position = 0
    for start in range(0, len(text), _BLOCK):
        block = text[start : start + _BLOCK]
        found = base.find(block, position, position + _REACH)
        if found < 0:
            blocks.append(block)
            continue
        last = blocks[-1] if blocks and found == position else None
        position = found + len(block)
        if isinstance(last, list):
            last[1] = position
        else:
            blocks.append([found, position])
    pieces: list[Piece] = []
    for kind, group in groupby(blocks, type):
        alike = list(group)
        pieces += ["".join(map(str, alike))] if kind is str else alike
    return pieces


def rebuilt(base: str, pieces: Sequence[Piece]) -> str:
    return "".join(one if isinstance(one, str) else base[one[0] : one[1]] for one in pieces)
