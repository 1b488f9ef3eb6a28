"""Byte order marks."""

import codecs

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def wide_encoding(data: bytes | bytearray) -> str | None:
    """`"utf-16"` or `"utf-32"`, if `data` starts with the mark of one."""
    return next((name for mark, name in _MARKS if data.startswith(mark)), None)
