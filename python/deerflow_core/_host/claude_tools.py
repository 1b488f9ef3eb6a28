"""Which of other products' tools stand for each of Claude Code's."""

from deerflow_core._host.known_tools import EDITORS as ALL_EDITORS
from deerflow_core._host.known_tools import FETCH_TOOLS, FILE_TOOLS
from deerflow_core._support.shell_names import COMMON_SHELL_TOOLS

# Each of these reads, creates and edits files.
EDITORS = tuple(name for name in ALL_EDITORS if name != "memory")
# Claude Code has no tool for these uses. So no name of its own grants them.
_REARRANGING = ("delete", "copy", "move")


def _file_tools(alias: str) -> list[str]:
    return [
        name
        for name, tool in FILE_TOOLS.items()
        if tool.alias == alias and tool.use not in _REARRANGING and not name.startswith("Notebook")
    ]


_COUNTERPARTS = {
    **{alias: _file_tools(alias) for alias in ("Read", "LS", "Glob", "Grep", "Write", "Edit")},
    "MultiEdit": [name for name in _file_tools("Edit") if name != "Edit"],
    "Bash": list(COMMON_SHELL_TOOLS),
    "WebFetch": sorted(FETCH_TOOLS),
    "WebSearch": [
        *("web_search", "web_search_preview", "websearch", "search_web", "internet_search"),
        *("google_search", "brave_search", "duckduckgo_search", "duckduckgo_results_json"),
        *("tavily_search", "tavily_search_results_json"),
    ],
    "TodoWrite": ["write_todos"],
    "TodoRead": ["read_todos"],
    "Skill": ["read_skill"],
    "Agent": ["task"],
    "NotebookRead": [],
    "NotebookEdit": [],
}
_SPELLINGS = {name.lower(): name for name in _COUNTERPARTS} | {"task": "Agent"}
_CHANGING = [*EDITORS, *(name for name, tool in FILE_TOOLS.items() if tool.use in _REARRANGING)]
_ALSO_REMOVED = {"Read": EDITORS, "Write": _CHANGING, "Edit": _CHANGING}


def spelling(name: str) -> str | None:
    """Claude Code's present name for one of its tools that has counterparts, given in any case."""
    return _SPELLINGS.get(name.lower())


def granted_by(name: str, *, is_from_mcp: bool = True) -> list[str]:
    """Patterns for the names of the tools that a list of allowed tools means by `name`.

    LangChain's adapters leave out a tool's server, or put only its name in front. Those spellings
    count only for a tool that `is_from_mcp`, or if they cannot be another tool's by chance.
    """
    if not name.startswith("mcp__"):
        return [name, *_COUNTERPARTS.get(name, ())]
    server, _, tool = name.removeprefix("mcp__").partition("__")
    tool, is_one = tool or "*", bool(tool) and "*" not in name
    patterns = [name, f"mcp__{server}__{tool}"]
    if is_one or (is_from_mcp and "*" not in server):
        patterns.append(f"{server}_{tool}")
    return [*patterns, tool] if is_one and is_from_mcp else patterns


def removed_by(name: str) -> list[str]:
    """The same for a list of disallowed tools, where a doubtful tool counts."""
    return [*granted_by(name), *_ALSO_REMOVED.get(name, ())]


def server_patterns(name: str) -> list[str]:
    """The patterns for `name` if it stands for several of an MCP server's tools, or else none."""
    is_several = name.startswith("mcp__") and ("*" in name or name.count("__") == 1)
    return granted_by(name) if is_several else []


def is_from_mcp(tool: object) -> bool:
    """Whether one of LangChain's MCP adapters has made this tool."""
    module = getattr(getattr(tool, "coroutine", None), "__module__", None) or ""
    return module.startswith(("langchain_mcp_adapters.", "langchain.mcp"))
