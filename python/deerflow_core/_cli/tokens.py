"""`deerflow-core tokens`: counts tokens in files, as `wc` counts words."""

import argparse

from deerflow_core._cli._files import complain, read_text
from deerflow_core._engines.tokens import TokenCounter
from deerflow_core._errors import ConfigError, InputLimitError
from deerflow_core._support.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="default, or -: standard input")
    parser.add_argument(
        "--encoding",
        choices=("o200k_base", "cl100k_base"),
        default="o200k_base",
        help="the tokenizer; default: %(default)s",
    )
    parser.add_argument("--charset", help="default: UTF-8, -16, -32 or Windows-1252, as detected")


def run(arguments: argparse.Namespace) -> int:
    counter = TokenCounter(arguments.encoding)
    names = arguments.files or ["-"]
    rows = []
    for name in names:
        try:
            text, warning = read_text(name, arguments.charset)
        except OSError as error:
            complain(f"{name}: {error.strerror or error}")
        except (ConfigError, InputLimitError) as error:
            complain(f"{name}: {error}")
        else:
            if warning:
                complain(f"{name}: {warning}. Use --charset to choose.")
            rows.append((counter.count(text.removeprefix("\ufeff")), name))
    failed = len(rows) < len(names)
    if len(names) > 1:
        rows.append((sum(count for count, _ in rows), "total"))
    for count, name in rows:
        width = len(str(rows[-1][0]))
        print(f"{count:>{width}} {printable(name)}" if arguments.files else count)
    return 2 if failed else 0
