"""The commands' input files, and their messages on standard error."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO

from deerflow_core._errors import ConfigError, InputLimitError
from deerflow_core._support.encoding import detect_encoding
from deerflow_core._support.terminal import printable

_MAX_BYTES = 1 << 30


def complain(problem: str) -> None:
    """Prints an error or a warning to standard error."""
    print(f"deerflow-core: {printable(problem)}", file=sys.stderr)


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
    """Opens a file to read its bytes. `-` is standard input, which is not closed afterwards."""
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
