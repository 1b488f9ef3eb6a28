"""Reads a whole file as text, for the commands that need all of it."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO

from deerflow_core._errors import ConfigError, InputLimitError
from deerflow_core._support.encoding import detect_encoding

_MAX_BYTES = 1 << 30


def read_text(name: str, encoding: str | None) -> tuple[str, str | None]:
    """The text of a file (`-` is standard input), and a warning if it may have been misread."""
    data = _read(name)
    codec = encoding or detect_encoding(data)
    try:
        text = data.decode(codec)
    except (LookupError, UnicodeError) as error:
        if encoding:
            raise ConfigError(f"cannot read the file as {encoding}: {error}") from None
        return data.decode(codec, "replace"), "not UTF-8; replaced the invalid bytes"
    is_guess = codec == "cp1252" and not encoding
    return text, "not UTF-8; read it as Windows-1252" if is_guess else None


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
