"""Reads a whole file as text, for the commands that need all of it."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO

from deerflow_core._errors import ConfigError, InputLimitError
from deerflow_core._support.encoding import wide_encoding

_MAX_BYTES = 1 << 30


def read_text(name: str, encoding: str | None) -> tuple[str, str | None]:
    """The text of a file (`-` is standard input), and what was assumed of an unknown encoding."""
    return _decode(_read(name), encoding)


def opened(name: str) -> AbstractContextManager[BinaryIO]:
    """A file's bytes, or for `-` those of standard input, which stays open."""
    if name != "-":
        return open(name, "rb")
    if sys.stdin is None:
        raise OSError("standard input is closed")
    return nullcontext(sys.stdin.buffer)


def _read(name: str) -> bytearray:
    data = bytearray()
    with opened(name) as stream:
        size = 0 if name == "-" else os.fstat(stream.fileno()).st_size
        while size <= _MAX_BYTES and (chunk := stream.read(1 << 20)):
            data += chunk
            size = max(size, len(data))
    if size > _MAX_BYTES:
        raise InputLimitError("the input is larger than the limit of 1 GiB")
    return data


def _decode(data: bytearray, encoding: str | None) -> tuple[str, str | None]:
    if encoding is not None:
        try:
            return data.decode(encoding), None
        except (LookupError, UnicodeError) as error:
            raise ConfigError(f"cannot read the file as {encoding}: {error}") from None
    if wide := wide_encoding(data):
        return data.decode(wide, "replace"), None
    try:
        return data.decode("utf-8", "surrogatepass"), None
    except UnicodeDecodeError:
        pass
    # Bytes of another encoding seldom form a valid sequence; damaged UTF-8 has many.
    text = data.decode("utf-8", "replace")
    damaged = text.count("\ufffd")
    if len(text) - len(text.encode("ascii", "ignore")) > 2 * damaged:
        return text, "replaced the invalid bytes"
    return data.decode("cp1252", "replace"), "read it as Windows-1252"
