"""`deerflow-core prune`: applies an output store's limits now."""

import argparse
import re

from deerflow_core._engines.output import MAX_AGE_SECONDS, MAX_BYTES, OutputStore
from deerflow_core._errors import ConfigError
from deerflow_core._support.terminal import printable
from deerflow_core._support.words import counted

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"": 1, "b": 1} | {
    letter + ending: base**power
    for power, letter in enumerate("kmgt", 1)
    for ending, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", nargs="?", help="the store (default: in the cache folder)")
    parser.add_argument(
        "--max-age",
        type=lambda given: _quantity(given, _SECONDS, "30m, 12h or 7d"),
        default=MAX_AGE_SECONDS,
        metavar="AGE",
        help="delete outputs older than this, such as 12h (default: 7d)",
    )
    parser.add_argument(
        "--max-size",
        type=lambda given: int(_quantity(given, _BYTES, "500MB or 2GiB")),
        default=MAX_BYTES,
        metavar="SIZE",
        help="then delete the oldest until the rest fit, such as 200MB (default: 1GB)",
    )
    parser.add_argument("--all", action="store_true", help="delete every stored output")


def run(arguments: argparse.Namespace) -> int:
    store = OutputStore(
        arguments.directory,
        max_bytes=0 if arguments.all else arguments.max_size,
        max_age_seconds=0 if arguments.all else arguments.max_age,
    )
    if arguments.directory is not None and not store.directory.is_dir():
        raise ConfigError(f"{store.directory} is not a directory")
    outputs, size = store.prune()
    folder = printable(str(store.directory))
    print(f"Deleted {counted(outputs, 'output')} ({size:,} bytes) from {folder}")
    return 0


def _quantity(given: str, units: dict[str, int], examples: str) -> float:
    match = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?([a-z]*)", given.strip().lower())
    if not match or match[2] not in units:
        raise argparse.ArgumentTypeError(f"expected a value such as {examples}, not {given!r}")
    return float(match[1]) * units[match[2]]
