"""`deerflow-core demo`: a guarded lead and its sub-agents survey a directory."""

import argparse
import os

from deerflow_core._errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory", metavar="DIR", nargs="?", default=".", help="only read; default: this one"
    )
    parser.add_argument(
        "--model",
        metavar="PROVIDER:NAME",
        help="use a real model, and ask before each shell command; default: a rule-driven stand-in",
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        os.scandir(arguments.directory).close()
    except OSError as error:
        raise ConfigError(f"cannot survey {arguments.directory!r}: {error.strerror}") from None
    # LangChain takes a second to load, which a mistyped path should not wait for.
    from deerflow_core._demo.survey import survey

    return survey(arguments.directory, arguments.model)
