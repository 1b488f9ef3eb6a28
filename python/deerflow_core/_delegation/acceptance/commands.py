"""Checks `tests_passed:<command>` against the receipts of a task's shell calls."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from deerflow_core import _native
from deerflow_core._delegation.acceptance.finding import Finding, fails, holds, unverified
from deerflow_core._delegation.task import Delegation
from deerflow_core._guards.permissions.requests import Seen, describe
from deerflow_core._guards.permissions.stage import policies_for
from deerflow_core._host.content import text_of
from deerflow_core._host.exit_status import command_failed
from deerflow_core._host.known_tools import DEERFLOW_WORKSPACE

# A summary is looked for in this many characters at the end of an output.
_TAIL = 4000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_SOME = r"[1-9]\d{0,8}"
_PASSED = re.compile(
    "|".join(
        (
            rf"\b{_SOME} (tests? )?(passed|passing|pass)\b",  # pytest, Jest, Cargo, Mocha, Bun
            rf"^Ran {_SOME} tests? in .*\n+OK\b",  # unittest
            r"^ok[ \t]+\S+[ \t]+(\(cached\)|[\d.]+s)(?!.*no tests to run)",  # Go
            rf"^\S pass {_SOME}$",  # Node
            rf"\b{_SOME} (examples?|tests?|runs?|specs?),( \d+ assertions?,)? 0 failures",  # RSpec
            rf"^OK \({_SOME} tests?\b",  # PHPUnit, JUnit
            rf"\bTests run: {_SOME}, Failures: 0, Errors: 0",  # Maven
            rf"\bPassed: +{_SOME}\b",  # .NET
            r"^(\[INFO\] )?BUILD SUCCESS(FUL)?\b",  # Maven, Gradle
            r"(?i:\b(all|100%) tests passed\b)",  # CTest, Flutter
        )
    ),
    re.MULTILINE,
)
_FAILED = re.compile(
    "|".join(
        (
            rf"\b{_SOME} (tests? )?(failed|failing|fail|failures?|errors?)\b",
            rf"\b(Failed|Failures|Errors): +{_SOME}\b",
            rf"^\S fail {_SOME}$",
            r"^(--- )?FAIL(ED)?\b",
            r"\bBUILD FAIL(ED|URE)\b",
        )
    ),
    re.MULTILINE,
)
# Words that change what a run prints, and not which tests it runs or what it exits with.
_HARMLESS_END = re.compile(r"( (2>&1|-q+|-v+|--quiet|--verbose|--no-header|--(tb|color)=\w+))*")
_CHANGE_OF_FOLDER = re.compile(r"""cd (["']?)([^"';&|]+?)\1 ?&& ?""")


class RecordedCall(NamedTuple):
    """A call that has a receipt for these very arguments. `status` is the receipt's."""

    name: str
    args: Mapping[str, Any]
    status: str
    result: ToolMessage


def recorded_calls(
    messages: Sequence[BaseMessage], receipts: Sequence[str] | None
) -> list[RecordedCall] | None:
    """The task's calls that ran, in order, or `None` if it has no receipts."""
    if receipts is None:
        return None
    statuses: dict[tuple[str, ...], list[str]] = {}
    for receipt in map(json.loads, receipts):
        key = (receipt["tool_call_id"], receipt["tool_name"], receipt["args_sha256"])
        statuses.setdefault(key, []).append(receipt["status"])
    waiting: dict[str | None, Any] = {}
    answered = []
    for message in messages:
        if isinstance(message, AIMessage):
            waiting = {call["id"]: call for call in message.tool_calls}
        elif isinstance(message, ToolMessage) and (call := waiting.pop(message.tool_call_id, None)):
            answered.append((call, message))
    found = []
    # A provider may repeat an id, and a retry adds receipts. The last of each belong together.
    for call, result in reversed(answered):
        known = statuses.get(
            (call["id"], call["name"], _native.canonical_sha256(call["args"]).hex())
        )
        if known and (status := known.pop()) != "refused":
            found.append(RecordedCall(call["name"], call["args"], status, result))
    return found[::-1]


def check(command: str, task: Delegation, calls: Sequence[RecordedCall] | None) -> Finding:
    """The latest run of the command decides."""
    if calls is None:
        return unverified("the sub-agent's calls have no receipts")
    run = next((call for call in reversed(calls) if _runs(call, _spaced(command), task)), None)
    if run is None:
        return unverified("no receipt shows a run of this command by itself")
    if run.status != "success" or command_failed(run.result):
        return fails("its latest run failed")
    tail = _COLOUR.sub("", text_of(run.result.content)[-_TAIL:]).replace("\r\n", "\n")
    if _FAILED.search(tail):
        return fails("its latest run reports failures")
    if _PASSED.search(tail):
        return holds("its latest run succeeded, and reports passing tests")
    return unverified("its latest run succeeded, but does not report that any test passed")


def _runs(call: RecordedCall, wanted: str, task: Delegation) -> bool:
    """Anything else in the call could print a summary, hide a failure or pick other tests."""
    run, policies = task.parent, policies_for(task)
    mapped = {name: uses for one in policies for name, uses in one.tool_arguments.items()}
    seen = Seen(call.name, None, call.args, call.args, run.shell_tools, False)
    request, _, folder = describe(seen, mapped, secrets=False)
    if len(request.commands) != 1:
        return False
    command, folders = _spaced(run.redaction.restore(request.commands[0])), [folder or "."]
    if not command.startswith(wanted) and (change := _CHANGE_OF_FOLDER.match(command)):
        command, folders = command[change.end() :], [*folders, change[2]]
    homes = (".", DEERFLOW_WORKSPACE, *(one.workspace for one in policies if one.workspace))
    return (
        {*map(os.path.normpath, folders)} <= {*map(os.path.normpath, homes)}
        and command.startswith(wanted)
        and _HARMLESS_END.fullmatch(command, len(wanted)) is not None
    )


def _spaced(command: str) -> str:
    return re.sub(r"[ \t]+", " ", command.strip())
