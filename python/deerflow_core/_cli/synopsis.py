"""`deerflow-core synopsis`: prints the preview that a model would get of a file."""

import argparse

from deerflow_core._cli._files import complain, read_text
from deerflow_core._engines.output import synopsis


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="-", help="default: standard input")
    parser.add_argument("--max-chars", type=int, default=4000, metavar="N", help="default: 4000")
    parser.add_argument("--encoding", help="default: UTF-8, -16, -32 or Windows-1252, as detected")


def run(arguments: argparse.Namespace) -> int:
    text, warning = read_text(arguments.file, arguments.encoding)
    found = synopsis(text, max_chars=arguments.max_chars)
    if warning and found.kind != "binary":
        complain(f"{warning}. Use --encoding to choose.")
    print(found)
    return 0
