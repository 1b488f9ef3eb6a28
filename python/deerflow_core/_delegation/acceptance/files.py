"""Checks the criteria about files, wherever the sub-agent's tools keep those."""

import json
import posixpath
from collections.abc import Sequence
from typing import NoReturn

from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._delegation.acceptance.commands import RecordedCall
from deerflow_core._delegation.acceptance.finding import Finding, fails, holds, unverified
from deerflow_core._delegation.task import Delegation
from deerflow_core._delegation.team import Team
from deerflow_core._guards.permissions.middleware import PermissionsMiddleware
from deerflow_core._guards.permissions.policy import Policy
from deerflow_core._guards.permissions.requests import Seen, describe
from deerflow_core._guards.permissions.stage import objections_to, policies_for
from deerflow_core._host import file_stores
from deerflow_core._host.file_stores import File, Place, Store
from deerflow_core._host.tool_nodes import tools_by_name

MOST_JSON_BYTES = 16 << 20
# A file system's clock can be one tick of the kernel behind ours.
_CLOCK_SLACK = 0.01
_MISSING = fails("there is no such file")


def check(
    family: str, path: str, task: Delegation, calls: Sequence[RecordedCall]
) -> Steps[Finding]:
    """A tool that is given no real values has used the path with its placeholders."""
    finding = yield from _check(family, path, task, calls)
    if finding == _MISSING and (real := task.parent.redaction.restore(path)) != path:
        return (yield from _check(family, real, task, calls))
    return finding


def _check(
    family: str, path: str, task: Delegation, calls: Sequence[RecordedCall]
) -> Steps[Finding]:
    """The first store that has the file decides."""
    policies = policies_for(task)
    workspace = next((one.workspace for one in policies if one.workspace), None)
    tools = [*tools_by_name(task.agent).values(), *(task.parent.part(Team).offered or ())]
    stores = file_stores.stores_of(tools, workspace, before=task.given, after=task.state)
    finding = unverified(
        "the path is outside the workspace" if stores else "no workspace or file store is known"
    )
    try:
        for store in stores:
            if (place := (yield Blocking(store.locate, path))) is None:
                continue
            if not (yield from _may_read(store, path, place, policies)):
                return unverified("permissions do not allow reading it")
            if (file := (yield Blocking(place.look))) is not None:
                is_recorded = family == "file_written" and _is_written(path, calls, task)
                found: Finding = yield Blocking(_judge, family, file, is_recorded, task)
                return found
            finding = _MISSING
    except Exception as error:  # A backend may raise anything, and the task's answer must survive.
        return unverified(f"it could not be read: {type(error).__name__}")
    return finding


def _may_read(store: Store, path: str, place: Place, policies: Sequence[Policy]) -> Steps[bool]:
    """Even whether a file exists says something of it, so a rule that asks is a refusal too."""
    if store.rules:
        policies = [*policies, PermissionsMiddleware(filesystem=store.rules)._policy]
    for spelling in dict.fromkeys((path, place.name)):
        args = {"file_path": spelling}
        if (
            yield from objections_to(Seen("read_file", store.tool, args, args, (), True), policies)
        ):
            return False
    return True


def _is_written(path: str, calls: Sequence[RecordedCall], task: Delegation) -> bool:
    """Whether a file tool has a receipt for writing to this path."""
    restore = task.parent.redaction.restore
    seen = (Seen(c.name, None, c.args, c.args, (), True) for c in calls if c.status == "success")
    return any(
        use in ("write", "edit")
        and posixpath.normpath(restore(written)) == posixpath.normpath(restore(path))
        for one in seen
        for use, written in describe(one, {}, secrets=False).request.files
    )


def _judge(family: str, file: File, is_recorded: bool, task: Delegation) -> Finding:
    if not file.is_regular:
        return unverified("it is not a regular file")
    if family == "file_exists":
        return holds("the file exists")
    if family == "file_written":
        return _judge_writing(file, is_recorded, task)
    if file.size == 0:
        return fails("the file is empty")
    if family == "file_non_empty":
        return holds(f"the file has {file.size:,} bytes")
    if file.size > MOST_JSON_BYTES:
        return unverified(f"the file has over {MOST_JSON_BYTES:,} bytes")
    data = file.read()
    try:
        json.loads(data, parse_int=str, parse_constant=_refuse)
    except RecursionError:
        return unverified("the file is nested too deeply")
    except ValueError:
        return fails("the file is not valid JSON")
    return holds("the file is valid JSON")


def _judge_writing(file: File, is_recorded: bool, task: Delegation) -> Finding:
    is_new = file.has_changed
    if is_new is None and file.changed_at is not None:
        # After a pause, only the sub-agent's own record has the time at which it first started.
        started_at = min(task.info.started_at, task.run_record().started_at)
        is_new = file.changed_at >= started_at - _CLOCK_SLACK
    if is_new:
        return holds("the file was written while the task ran")
    # A tool may report a failure in its text alone, so a receipt does not outweigh the file.
    if is_new is not None:
        return fails("the file is as it was before the task")
    if is_recorded:
        return holds("the file exists, and a receipt shows a write to it")
    return unverified("the file exists, but nothing shows that this task wrote it")


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
