"""What the model and the person are told of a policy's objections."""

from collections.abc import Sequence

from deerflow_core._core.services import Redaction
from deerflow_core._engines.permissions import Objection
from deerflow_core._guards.permissions.requests import Seen

_EXCERPT = 200
DENIED = "Permission denied, and the call was not run."
UNANSWERED = (
    "Permission denied: this call needs a person's approval, which an agent with no checkpointer "
    "cannot ask for."
)

# For each cause, what is wrong with the subject, and the safer way.
_CAUSES = {
    "rule": (
        "falls under the rule {rule}",
        "Do not try to get round the rule. Go on without this, or tell the user what you need.",
    ),
    "default": (
        "is not allowed by any rule",
        "Use what is allowed instead, or tell the user what you need.",
    ),
    "read-only": (
        "is not certain to be read-only, and this agent may only read",
        "Read with the file tools or with plain commands such as cat, grep, ls and git diff, and "
        "describe any change instead of making it.",
    ),
    "workspace": (
        "is outside the workspace, and would be changed or deleted",
        "Write inside the workspace or a temporary folder instead, or leave this to the user.",
    ),
    "secret": (
        "would be sent a secret, and no rule allows that host",
        "Leave the secret out, or ask the user to allow the host with WebFetch(domain:…).",
    ),
    "unreadable": (
        "cannot be checked in full against the permissions",
        "Write it more plainly: in shorter commands, with programs and paths spelled out.",
    ),
}


def explain(
    objections: Sequence[Objection], seen: Seen, redaction: Redaction, *, advises: bool
) -> str:
    """A line for each objection."""
    written = "\n".join([seen.name, *map(str, seen.written.values())])
    known = redaction.redact_for_log(written)
    hides_nothing = known == written and seen.args == seen.written
    lines = []
    for _, cause, rule, subject in objections:
        problem, advice = _CAUSES[cause]
        # A path or a host may hold part of a hidden value, which no detector would know.
        is_safe = subject and (hides_nothing or subject in known)
        shown = f"`{_excerpt(subject)}`" if is_safe else "Part of this call"
        problem = problem.format(rule=redaction.redact_for_log(rule))
        lines.append(f"- {shown} {problem}. {advice if advises else ''}".rstrip())
    return "\n".join(dict.fromkeys(lines))


def _excerpt(text: str) -> str:
    return text if len(text) <= _EXCERPT else text[:_EXCERPT] + "…"
