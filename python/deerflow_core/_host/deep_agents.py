"""What we rely on in Deep Agents, which is never imported here."""

import re
import sys
from pathlib import Path
from typing import Any

from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import convert_to_messages
from langchain_core.tools import BaseTool

from deerflow_core._host.graph import Channels
from deerflow_core._host.names import own_state_keys, unsupported

# Deep Agents adds the values of these state keys to the system prompt, after our hooks have run.
PROMPT_KEYS = frozenset({"memory_contents", "skills_metadata"})
# A graph has this state key if it has Deep Agents' summariser.
SUMMARY_KEY = "_summarization_event"
# The state keys that belong to one agent, and that its sub-agents must not get.
UNSHARED_KEYS = PROMPT_KEYS | {
    *("pinned_skills", "_skill_tools_disclosed", "rubric", "_deepagents_forked_context"),
    "skills_load_errors",
}

_KEY_OWNERS = {
    "MemoryMiddleware": "memory_contents",
    "SkillsMiddleware": "skills_metadata",
    "SummarizationMiddleware": SUMMARY_KEY,
}
_ROSTER_LINE = re.compile(r"^- ([^:\n]+): (.*)$", re.MULTILINE)


def verify_keys(channels: Channels) -> None:
    """Raises if the graph has one of those middleware, and its state lacks the key that we read."""
    if (module := sys.modules.get("deepagents.middleware")) is None:
        return
    for name, key in _KEY_OWNERS.items():
        keys = own_state_keys(owner) if (owner := getattr(module, name, None)) else set()
        if key not in keys and not keys.isdisjoint(channels):
            raise unsupported(f"the state key {key!r} of {name}", "deepagents")


def summary_helper(middleware: object) -> str | None:
    """The attribute in which Deep Agents' summariser keeps one of LangChain's, to call models."""
    for name, value in getattr(middleware, "__dict__", {}).items():
        if isinstance(value, SummarizationMiddleware):
            return str(name)
    summariser = getattr(sys.modules.get("deepagents.middleware"), "SummarizationMiddleware", ())
    if isinstance(middleware, summariser) and not isinstance(middleware, SummarizationMiddleware):
        raise unsupported("the model calls of SummarizationMiddleware", "deepagents")
    return None


def retained(messages: list[Any], event: Any) -> list[Any]:
    """The history as the model has it. The summariser leaves the replaced messages in state."""
    match event:
        case {"summary_message": summary, "cutoff_index": int(cutoff)}:
            return [*convert_to_messages([summary]), *messages[cutoff:]]
    return messages


def takes_subagent_type(tool: Any) -> bool:
    """Whether a tool named `task` delegates, as Deep Agents' and DeerFlow's do."""
    return "subagent_type" in (getattr(tool.args_schema, "model_fields", None) or tool.args)


def listed_agents(task_tool: BaseTool) -> list[tuple[str, str]]:
    """The names and descriptions in the first bulleted list of the tool's description."""
    start = task_tool.description.find("\n- ") + 1
    return _ROSTER_LINE.findall(task_tool.description[start:].partition("\n\n")[0])


def local_root(backend: object) -> Path | None:
    """The folder on this machine that a backend's paths start from, if they are plain files."""
    plain = getattr(sys.modules.get("deepagents.backends"), "FilesystemBackend", None)
    if plain is None or getattr(type(backend), "download_files", None) is not plain.download_files:
        return None
    root = getattr(backend, "cwd", None) if getattr(backend, "virtual_mode", True) else Path("/")
    return root if isinstance(root, Path) else None
