"""What the lead is told about delegating."""

from collections.abc import Iterable
from typing import Any

TASK_DESCRIPTION = """\
Hand a piece of work to a sub-agent, and get its answer back. A sub-agent is stateless: it sees \
only your brief, so give it the goal, the facts it needs and the form of answer you want. It \
answers once, and only to you; the user does not see its answer.

Sub-agents:
{available_agents}"""

GUIDANCE = """\
## Delegating with `task`
Split large work into independent parts, send them as parallel `task` calls in one reply, then \
combine the answers yourself. Do simple or step-by-step work directly, and settle an unclear \
request with the user before you delegate it.{limits}

Sub-agents:
{available_agents}"""

NESTED_GUIDANCE = """\
## Delegating with `task`
Your brief is yours to carry out, so never hand the whole of it on. If it has large, independent \
parts, you may send those as parallel `task` calls in one reply, and combine the answers yourself. \
All agents that work on this request share one allowance of tasks and tokens.

Sub-agents:
{available_agents}"""

FORK_NOTE = (
    "(A fork: unlike other sub-agents, it also sees this whole conversation, up to your reply "
    "that starts it. Its brief need only say what to do.)"
)

_FORK_PREAMBLE = """\
You are now a fork: a copy of the assistant above, started by that assistant to do one task. The \
conversation so far is background, and the assistant is dealing with the user's request. Do only \
the task below, and do it yourself unless this message lets you delegate. Nobody can answer \
questions. Your last message goes to the assistant, not to the user, and is all that it sees of \
your work."""

_TYPE = {"type": "string", "description": "The sub-agent's name"}
_BRIEF = {"type": "string", "description": "The whole brief"}
_LABEL = {"type": "string", "description": "A label of a few words, for display"}
_CRITERIA = {
    "type": "array",
    "items": {"type": "string"},
    "description": (
        "Up to 20 conditions that the work must meet. These forms are checked in code: "
        "`file:<path> exists`, `file:<path> non-empty`, `file:<path> json-valid`, "
        "`file_written:<path>` and `tests_passed:<command>`. Any other comes back as unverified."
    ),
}
_CONTEXT_MODE = {
    "type": "string",
    "enum": ["isolated", "snapshot"],
    "description": (
        "By default the sub-agent sees only the brief. With `snapshot` it also gets this "
        "conversation so far, which costs more tokens."
    ),
}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "deepagents": {"description": _BRIEF, "subagent_type": _TYPE},
    "deerflow": {
        "description": _LABEL,
        "prompt": _BRIEF,
        "subagent_type": _TYPE,
        "acceptance_criteria": _CRITERIA,
        "context_mode": _CONTEXT_MODE,
    },
}
REQUIRED = {"deepagents": ("description", "subagent_type"), "deerflow": ("prompt", "subagent_type")}


def schema(dialect: str) -> dict[str, Any]:
    return {"type": "object", "properties": ARGUMENTS[dialect], "required": list(REQUIRED[dialect])}


def roster(agents: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- {name}: {description}" for name, description in agents)


def fork_brief(instructions: str, brief: str) -> str:
    return "\n\n".join(filter(None, (_FORK_PREAMBLE, instructions, f"Your task:\n{brief}")))


def limits(concurrent: int | None, per_response: int | None, per_run: int | None) -> str:
    sentences = [
        concurrent and f"Up to {concurrent} tasks run at once, and the rest wait their turn.",
        per_response
        and f"Make at most {per_response} `task` calls in one reply; send more in later batches.",
        per_run and f"You have {per_run} tasks for this request in all.",
    ]
    return "".join(f" {sentence}" for sentence in sentences if sentence)


def fill(template: str, **values: str) -> str:
    """Unlike `str.format`, leaves any other braces in a user's template alone."""
    for name, value in values.items():
        template = template.replace(f"{{{name}}}", value)
    return template
