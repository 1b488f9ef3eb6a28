"""Reads criteria, tells them to a sub-agent, and gives the verdict on its finished task."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from deerflow_core._core.state import Record
from deerflow_core._core.steps import Steps
from deerflow_core._delegation.acceptance import commands, files
from deerflow_core._delegation.acceptance.finding import unverified
from deerflow_core._delegation.delegate import Collected
from deerflow_core._delegation.task import Delegation

FIELD = "subagent_acceptance_verdict"
MOST_CRITERIA = 20
MOST_CHARS = 500
# The lead has written the criteria itself, so the start of each is enough to know it by.
_SHOWN_CHARS = 200
_FORMS = {
    "file_exists": r"file:(.+)\sexists",
    "file_non_empty": r"file:(.+)\snon[-_ ]?empty",
    "file_json_valid": r"file:(.+)\sjson[-_]valid",
    "file_written": r"file_written:(.+)",
    "tests_passed": r"tests_passed:(.+)",
}
_TOLD = (
    "Your work is accepted only if these criteria hold. Those about files and tests are checked "
    "in code when you finish. Run a test command as it is written, in a call of its own. Say "
    "which criteria you could not meet."
)


class Verdict(NamedTuple):
    record: Record
    """For the result's `additional_kwargs`, under `FIELD`."""
    note: str
    """The same for the lead's model."""


def criteria_in(given: Any) -> list[str] | None:
    """The criteria that a model has written, or `None` if `given` is no list of texts."""
    if isinstance(given, str) and given.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):  # Some models write a list as JSON text.
            given = json.loads(given)
    items = [given] if isinstance(given, str) else [] if given is None else given
    if not isinstance(items, list | tuple) or not all(isinstance(one, str) for one in items):
        return None
    return [one.strip() for one in items if one.strip()]


def with_criteria(brief: str, criteria: Sequence[str]) -> str:
    if not criteria:
        return brief
    return "\n".join([brief, "", _TOLD, *(f"- {one}" for one in criteria)])


def check(criteria: Sequence[str], task: Delegation, collected: Collected) -> Steps[Verdict | None]:
    """The verdict on a task that has ended. There is none unless it completed and has criteria."""
    if not criteria or collected.ending.status != "completed":
        return None
    calls = commands.recorded_calls(collected.ending.answer.messages, collected.result.receipts)
    leaves = []
    for criterion in criteria[:MOST_CRITERIA]:
        family, subject = _form_of(criterion)
        if len(criterion) > MOST_CHARS:
            finding = unverified(f"it is longer than {MOST_CHARS} characters")
        elif family == "undecidable":
            finding = unverified("it has none of the forms that code can check")
        elif family == "tests_passed":
            finding = commands.check(task.parent.redaction.restore(subject), task, calls)
        else:
            finding = yield from files.check(family, subject, task, calls or ())
        leaves.append({"criterion": criterion[:MOST_CHARS], "family": family, **finding._asdict()})
    surplus = [criterion[:MOST_CHARS] for criterion in criteria[MOST_CRITERIA:]]
    record = {
        "source": "acceptance_checklist",
        "requirement": "delegation_acceptance_criteria",
        "leaves": leaves,
        "unchecked": [*(leaf["criterion"] for leaf in leaves if not leaf["checked"]), *surplus],
        "all_hold": not surplus and all(leaf["holds"] for leaf in leaves),
    }
    # A value that was cut in two would no longer be found, so each is redacted whole.
    shown = map(task.parent.redaction.redact_for_log, criteria)
    lines = [_line(text, leaf) for text, leaf in zip(shown, leaves, strict=False)]
    if surplus:
        lines.append(f"- [UNVERIFIED] {len(surplus)} more: only {MOST_CRITERIA} are checked")
    head = "Acceptance criteria, checked in code. This shows what was done, not that it is right:"
    return Verdict(record, "\n".join([head, *lines]))


def _form_of(criterion: str) -> tuple[str, str]:
    """The criterion's family, and the path or the command that it is about."""
    for family, form in _FORMS.items() if len(criterion) <= MOST_CHARS else ():
        if (match := re.fullmatch(form, criterion, re.IGNORECASE)) and match[1].strip():
            subject = match[1].strip()
            is_quoted = re.fullmatch(r"""(["'`])[^"'`]+\1""", subject)
            return family, subject[1:-1] if is_quoted else subject
    return "undecidable", ""


def _line(criterion: str, leaf: Record) -> str:
    """A criterion stays on one line, so that it cannot pass for another's verdict."""
    mark = "holds" if leaf["holds"] else "does not hold" if leaf["checked"] else "UNVERIFIED"
    text = " ".join(criterion.split())
    shown = text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}…"
    return f"- [{mark}] {shown} ({leaf['detail']})"
