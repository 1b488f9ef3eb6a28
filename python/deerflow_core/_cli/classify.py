"""`deerflow-core classify`: judge a shell command without running it."""

import argparse
import json
import sys

from deerflow_core._cli._files import read_text
from deerflow_core._engines.shell import Finding, ShellClassifier
from deerflow_core._errors import ConfigError
from deerflow_core._support.terminal import printable
from deerflow_core._support.words import width_of

_STATUS = {"pass": 0, "block": 1, "warn": 3}
_FIELDS = ("rule", "verdict", "start", "end", "reason", "hint", "destructive")
_EFFECTS = ("reads", "writes", "deletes", "hosts")
_CONTEXT = 30
_WIDEST = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 pass, 1 block, 3 warn, 2 misuse."
    parser.add_argument(
        "command", nargs="?", help="the command, as one argument (default, or -: standard input)"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--workspace", metavar="DIR", help="the folder in which the command starts")
    parser.add_argument(
        "--rule-file", action="append", default=[], metavar="FILE", help="more rules; may repeat"
    )


def run(arguments: argparse.Namespace) -> int:
    command = arguments.command
    if command in (None, "-"):
        if sys.stdin is None or (command is None and sys.stdin.isatty()):
            raise ConfigError("give a command as one quoted argument, or on standard input")
        script, _ = read_text("-", None)
        command = script.removeprefix("\ufeff").replace("\r\n", "\n")
    classifier = ShellClassifier(workspace=arguments.workspace, rule_files=arguments.rule_file)
    result = classifier.classify(command)
    if arguments.json:
        findings = [{name: getattr(found, name) for name in _FIELDS} for found in result.findings]
        fields = {name: getattr(result, name) for name in ("read_only", *_EFFECTS)}
        print(json.dumps({"version": 1, "verdict": result.verdict, "findings": findings} | fields))
    else:
        print(result.verdict)
        for finding in result.findings:
            kind = f"{finding.verdict}, destructive" if finding.destructive else finding.verdict
            print(f"\n{finding.rule} ({kind}): {finding.reason}")
            print(_underline(command, finding))
            print(f"  hint: {finding.hint}")
        print(f"\nread-only: {'yes' if result.read_only else 'no'}")
        for name in _EFFECTS:
            for item in getattr(result, name):
                print(f"{name}: {printable(item)}")
    return _STATUS[result.verdict]


def _underline(command: str, finding: Finding) -> str:
    """The line on which `finding` starts, shortened if long, with carets below the span."""
    number = command.count("\n", 0, finding.start) + 1
    before = command[: finding.start].rpartition("\n")[2]
    rest = command[finding.start :].partition("\n")[0]
    span, after = rest[: finding.end - finding.start], rest[finding.end - finding.start :]
    if len(before) > _CONTEXT:
        before = "..." + before[-_CONTEXT:]
    if len(span) > _WIDEST:
        span, after = span[:_WIDEST], "..."
    elif len(after) > _CONTEXT:
        after = after[:_CONTEXT] + "..."
    before, span, after = (printable(part.replace("\t", " ")) for part in (before, span, after))
    gutter = f"  {number} | "
    carets = " " * (len(gutter) + width_of(before)) + "^" * max(1, width_of(span))
    return f"{gutter}{before}{span}{after}\n{carets}"
