"""The `deerflow-core` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from deerflow_core._cli._files import complain
from deerflow_core._errors import DeerflowCoreError
from deerflow_core._native import __version__

_COMMANDS = {
    "demo": "survey a directory with a guarded lead and its sub-agents",
    "doctor": "check that the guards hold with the installed LangChain",
    "classify": "judge a shell command without running it",
    "redact": "replace personal data and secrets in files",
    "tokens": "count tokens, as wc counts words",
    "synopsis": "preview a large file",
    "prune": "delete old stored tool outputs",
    "receipts": "show or verify an exported ledger",
    "report": "list the runs in a journal, or show one",
}
_FAILED = 2


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(prog="deerflow-core")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        # Only the chosen command is imported: the demo's LangChain takes a second to load.
        if argv and argv[0] == name:
            module = import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    if sys.stderr is None:  # `print` would then send our error messages to standard output.
        sys.stderr = io.StringIO()
    if sys.stdout is None:
        parser.exit(_FAILED, "deerflow-core: standard output is closed\n")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (DeerflowCoreError, OSError) as error:
        complain(str(error))
        return _FAILED
    return status
