"""The two sub-agents that a registry starts with."""

from deerflow_core._delegation.specs import TASK_BY_DEFAULT, Definition
from deerflow_core._support.shell_names import SHELL_TOOLS

_FILE_TOOLS = ("ls", "glob", "grep", "read_file", "write_file", "edit_file", "str_replace")
# These speak to the user, whom a child cannot reach.
LEAD_ONLY_TOOLS = (TASK_BY_DEFAULT, "ask_clarification", "present_files")

_REPORTING = (
    "The brief is all that you know of the wider job, and nobody can answer questions. Where it "
    "is unclear, take the most reasonable reading and say which you took.\n\n"
    "The agent that sent you sees only your last message. Put the result first, then the "
    "evidence, paths or sources that it needs, then anything that failed or is left undone. "
    "Claim only what you did or saw."
)

GENERAL_PURPOSE = Definition(
    name="general-purpose",
    description=(
        "Has the same tools as you. Use it for a self-contained job of several steps, such as "
        "research, a wide search or a set of edits, when you need the result but not the steps."
    ),
    system_prompt=f"Carry out the task that another agent has handed to you.\n\n{_REPORTING}",
    disallowed_tools=LEAD_ONLY_TOOLS,
    skill_sources=None,
)

BASH = Definition(
    name="bash",
    description=(
        "Has the shell and file tools. Use it for a series of commands with long output, such as "
        "builds, tests or git work. Run a single quick command yourself."
    ),
    system_prompt=(
        "Carry out the command-line task that another agent has handed to you. Check the outcome "
        "of each command before you rely on it. Delete or overwrite only what the brief asks "
        "for. If a command is refused, report that and do not look for a way round. Quote the "
        f"lines of output that matter, errors word for word.\n\n{_REPORTING}"
    ),
    allowed_tools=SHELL_TOOLS + _FILE_TOOLS,
    disallowed_tools=LEAD_ONLY_TOOLS,
    skill_sources=None,
    needs_shell=True,
)
