"""`deerflow-core doctor`: prints the installed versions, and tries the guards on real graphs.

Only `probe` and `checks` import LangChain, so a broken installation still gets its report.
"""

import argparse
import math
import os
import sys
from collections import Counter
from contextlib import closing
from typing import NoReturn

from deerflow_core._cli.doctor.runner import Outcome, outcomes
from deerflow_core._cli.doctor.versions import version_lines
from deerflow_core._support.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=60.0,
        metavar="SECONDS",
        help="give up on a check after this long (default: 60)",
    )


def run(arguments: argparse.Namespace) -> int:
    print(*map(printable, version_lines()), "", sep="\n", flush=True)
    try:
        with closing(outcomes(arguments.timeout)) as running:
            ended = list(map(_shown, running))
    except KeyboardInterrupt:
        _exit_now(130)
    counts = Counter(outcome.status for outcome in ended)
    print(f"\n{counts['works']} passed, {counts['FAILS']} failed, {counts['skipped']} skipped.")
    if counts["FAILS"]:
        print("Do not rely on what fails. Upgrade deerflow-core, or install other versions.")
    if any(outcome.is_stuck for outcome in ended):
        _exit_now(1)
    return 1 if counts["FAILS"] else 0


def _shown(outcome: Outcome) -> Outcome:
    cause = f"\n{'':11}{printable(outcome.cause)}" if outcome.cause else ""
    print(f"{outcome.status:9}{outcome.claim}{cause}", flush=True)
    return outcome


def _exit_now(status: int) -> NoReturn:
    """Leaves while a check is running. An ordinary exit would wait for its thread pools."""
    sys.stdout.flush()
    os._exit(status)


def _seconds(given: str) -> float:
    try:
        if 0 < (seconds := float(given)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of seconds above 0, not {given!r}")
