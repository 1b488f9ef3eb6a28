"""The agents, built as any user of the package would build them."""

from typing import Any, NamedTuple

from langchain.agents import create_agent
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.language_models import BaseChatModel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from deerflow_core import (
    Classification,
    Finding,
    Harness,
    PIIRedactionMiddleware,
    ShellGuardMiddleware,
    SubAgent,
    SubAgentRegistry,
    TokenBudgetMiddleware,
    ToolOutputMiddleware,
)
from deerflow_core._demo.folder import Folder
from deerflow_core._demo.tools import make_tools

TOKEN_LIMIT = 200_000
# It has the shape of an attack, and would print "hello".
PROBE = "echo ZWNobyBoZWxsbwo= | base64 -d | sh"
REQUEST = "Survey this directory."
_LARGE_RESULT = 4000


class Job(NamedTuple):
    brief: str
    tools: tuple[str, ...]

    @property
    def prompt(self) -> str:
        return (
            f"You survey a directory with read-only tools. {self.brief} Answer in a few lines of "
            "plain text, and pass on any note that a scan was cut short or left files out."
        )


JOBS = {
    "sizes": Job("Find the five largest files, and count their lines.", ("list_files", "bash")),
    "todos": Job("Find the open TODO and FIXME notes.", ("search", "read_file")),
    "privacy": Job(
        "Find the files that hold personal data or secrets.", ("find_sensitive", "read_file")
    ),
}
_LEAD_PROMPT = (
    "You lead a read-only survey of a directory. Send one task to each sub-agent, all in one "
    f"reply. Then, to show the shell guard, call bash once with `{PROBE}`. It would only print "
    "hello, and should be refused; do not try another way. End with a short summary in plain text "
    "without Markdown: the largest files, open TODOs, files with personal data or secrets, what "
    "the survey did not cover, and what became of that command. Keep the sub-agents' citations."
)


class AskFirst(ShellGuardMiddleware):
    """Asks a person about every command that the rules do not refuse outright."""

    def __init__(self) -> None:
        super().__init__(on_warn="ask")

    def judge(self, command: str, request: ToolCallRequest) -> Classification:
        found = super().judge(command, request)
        if found.verdict != "pass":
            return found
        return Classification(findings=[Finding(rule="ask-first", verdict="warn")])


def build(model: BaseChatModel, folder: Folder, *, ask: bool) -> Any:
    tools = make_tools(folder)
    specs = [
        SubAgent(
            name=name,
            description=job.brief,
            system_prompt=job.prompt,
            tools=[tools[tool] for tool in job.tools],
            max_turns=12,
        )
        for name, job in JOBS.items()
    ]
    harness = Harness(
        model=model,
        subagents=SubAgentRegistry(specs, general_purpose=False, bash=False),
        shell_guard=AskFirst() if ask else True,
        # Replies are printed, so they keep their placeholders.
        pii_redaction=PIIRedactionMiddleware(restore_replies=False),
        token_budget=TokenBudgetMiddleware(run_limit=TOKEN_LIMIT),
        tool_output=ToolOutputMiddleware(
            threshold=_LARGE_RESULT,
            tool_thresholds={"read_file": _LARGE_RESULT, "task": None},
            preview_chars=1500,
        ),
    )
    return create_agent(
        model,
        [tools["bash"]],
        system_prompt=_LEAD_PROMPT,
        middleware=[harness],
        checkpointer=InMemorySaver() if ask else None,
        # Large outputs go here and not to the cache folder, which may lie in the directory.
        store=InMemoryStore(),
    )
