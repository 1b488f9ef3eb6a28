"""Tells which encoding a file's bytes are in. Everything that reads a user's file asks here."""

import re

_NON_ASCII_BYTES = bytes(range(0x80, 0x100))
_LATIN_RUN = re.compile("[\t-\xff]{3,}")
# Read as UTF-16, the byte order mark of big-endian UTF-32 has a NUL in front of it.
_CLEAR_START = re.compile("\0?\ufeff|[\t-\xff]{4}")


def detect_encoding(data: bytes | bytearray, *, is_partial: bool = False) -> str:
    """The name of the codec for `data`: that of UTF-8, UTF-16, UTF-32 or Windows-1252.

    A file that is damaged or binary gets a name too, so decoding it strictly can still fail.

    Args:
        is_partial: Whether `data` is only the start of a file, and may end inside a character.
    """
    from charset_normalizer import from_bytes  # Importing it takes tens of milliseconds.

    # Nearly any bytes are valid UTF-16 and valid Windows-1252, so each needs a reason to be tried.
    utf_16 = [name for name in ("utf_16_le", "utf_16_be") if _is_plausible_utf_16(data, name)]
    unmarked = utf_16 or (["utf_8"] if b"\0" in data else ["utf_8", "cp1252"])
    if is_partial:
        data = data[: len(data) // 4 * 4] if utf_16 else data.rstrip(_NON_ASCII_BYTES)
    # With a chunk size of 0, the library takes a byte order mark, then valid UTF-8, then whatever
    # else decodes. It would otherwise score the text, and prefer Windows-1252 for some valid UTF-8.
    match = from_bytes(
        data,
        cp_isolation=["utf_32", "utf_16", *unmarked],
        steps=1,
        chunk_size=0,
        preemptive_behaviour=False,
    ).best()
    return match.encoding if match else unmarked[0]


def _is_plausible_utf_16(data: bytes | bytearray, codec: str) -> bool:
    """Whether `codec` finds a byte order mark or Latin text at the start, or much Latin text.

    Without this limit the library reads a file as short as `café` as two Chinese characters.
    """
    text = data[:4096].decode(codec, "replace")
    latin_length = sum(map(len, _LATIN_RUN.findall(text)))
    return bool(_CLEAR_START.match(text)) or latin_length > len(text) / 5
