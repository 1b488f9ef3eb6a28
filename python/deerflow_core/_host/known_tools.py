"""What the tools of LangChain, Deep Agents, DeerFlow, Anthropic and Claude Code do with paths."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from deerflow_core._engines.permissions import Paths, PathUse

# DeerFlow's sandbox has the uploads and the outputs here, beside the folder in which tools start.
DEERFLOW_DATA = "/mnt/user-data"
DEERFLOW_WORKSPACE = f"{DEERFLOW_DATA}/workspace"


class FileTool(NamedTuple):
    use: PathUse
    alias: str
    """What Claude Code calls such a tool."""


def _tools(use: PathUse, alias: str, names: str) -> dict[str, FileTool]:
    return dict.fromkeys(names.split(), FileTool(use, alias))


FILE_TOOLS = {
    **_tools("read", "Read", "Read NotebookRead read_file view_image present_files get_file_info"),
    **_tools("read", "Read", "read read_text_file read_media_file read_multiple_files view_file"),
    **_tools("read", "LS", "LS ls list_directory list_dir directory_tree"),
    **_tools("read", "Glob", "Glob glob glob_search file_search search_files"),
    **_tools("search", "Grep", "Grep grep grep_search"),
    **_tools("write", "Write", "Write write write_file create_file create_directory"),
    **_tools("write", "Write", "write_to_file append_file"),
    **_tools("edit", "Edit", "replace_in_file"),
    **_tools("edit", "Edit", "Edit MultiEdit NotebookEdit edit edit_file str_replace"),
    **_tools("delete", "Edit", "delete delete_file file_delete remove_file"),
    **_tools("copy", "Edit", "copy_file"),
    **_tools("move", "Edit", "move_file"),
}
# Anthropic's tools, which do what their `command` says.
EDITORS = ("str_replace_based_edit_tool", "str_replace_editor", "text_editor", "memory")
_EDITOR_COMMANDS = {
    **_tools("read", "Read", "view"),
    **_tools("write", "Write", "create"),
    **_tools("delete", "Edit", "delete"),
    **_tools("move", "Edit", "rename"),
}
PATH_ARGUMENTS = (
    *("file_path", "path", "filepath", "filePath", "filename", "file", "paths", "filepaths"),
    *("dir_path", "directory", "notebook_path", "image_path"),
)
SOURCE_ARGUMENTS = ("source_path", "source", "src", "old_path")
DESTINATION_ARGUMENTS = ("destination_path", "destination", "dest", "dst", "new_path")
FILTER_ARGUMENTS = ("glob", "include")
DIRECTORY_ARGUMENTS = ("cwd", "workdir", "working_directory", "directory", "dir_path")

FETCH_TOOLS = frozenset(
    {"WebFetch", "webfetch", "web_fetch", "fetch", "fetch_url", "fetch_page", "fetch_webpage"}
    | {"requests_get", "http_get", "web_capture", "browser_navigate", "navigate_browser"}
)
# Tools that serve the agent itself, and use no file, command or host that a rule could be about.
HELPER_TOOLS = frozenset(
    {"write_todos", "read_todos", "TodoWrite", "TodoRead", "read_skill", "tool_search"}
    | {"ask_clarification", "AskUserQuestion", "compact_conversation"}
)
ALIASES = {"web_search": "WebSearch", "write_todos": "TodoWrite", "read_skill": "Skill"}


def file_tool(name: str, arguments: Mapping[str, Any]) -> FileTool | None:
    if name in EDITORS:
        return _EDITOR_COMMANDS.get(str(arguments.get("command")), FileTool("edit", "Edit"))
    return FILE_TOOLS.get(name)


class Root(NamedTuple):
    """How a tool reads paths, and the folder in which they start if it has one."""

    paths: Paths
    folder: str | None = None
    is_own_store: bool = False
    """Whether its files are the agent's own notes, which are never outside a workspace."""


def root_of(name: str, tool: object, paths: Sequence[str]) -> Root:
    """A tool that cannot be placed is judged by both meanings of an absolute path."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    module, owner = getattr(function, "__module__", None) or "", _owner(function)
    if module.startswith("deerflow."):
        return Root("real", DEERFLOW_WORKSPACE)
    if deep_agents_owner(tool) is not None:
        return _root_of_backend(owner.backend, paths)
    if module.startswith("langchain") and (folder := _folder(owner, "root_path")):
        return Root("virtual", folder, is_own_store=name == "memory")
    if module.startswith("langchain") and (folder := _folder(owner, "_workspace_root")):
        return Root("real", folder)
    if name == "memory" or module.startswith("langchain_anthropic."):
        return Root("stored", is_own_store=name == "memory")
    if hasattr(tool, "root_dir"):  # langchain-community's file toolkit.
        return Root("real", _folder(tool, "root_dir"))
    return Root("real" if name[:1].isupper() else "either")


def deep_agents_owner(tool: object) -> Any:
    """The middleware of Deep Agents whose backend this tool works on, if there is one."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    is_theirs = (getattr(function, "__module__", None) or "").startswith("deepagents.")
    return owner if is_theirs and hasattr(owner := _owner(function), "backend") else None


def _root_of_backend(backend: Any, paths: Sequence[str]) -> Root:
    for route in getattr(backend, "routes", ()):
        if paths and all(f"/{path.strip('/')}/".startswith(route) for path in paths):
            return Root("stored", is_own_store=True)
    backend = getattr(backend, "default", backend)
    if folder := _folder(backend, "cwd"):
        if getattr(backend, "virtual_mode", False):
            return Root("virtual", folder)
        return Root("either", folder)
    module = sys.modules.get("deepagents.backends")
    stores = tuple(getattr(module, name, ()) for name in ("StateBackend", "StoreBackend"))
    return Root("stored" if isinstance(backend, stores) else "either")


def _owner(function: Any) -> Any:
    """The middleware in one of whose methods a tool's function was defined."""
    names = getattr(getattr(function, "__code__", None), "co_freevars", ())
    return function.__closure__[names.index("self")].cell_contents if "self" in names else None


def _folder(holder: object, attribute: str) -> str | None:
    folder = getattr(holder, attribute, None)
    return os.fspath(folder) if isinstance(folder, str | os.PathLike) else None
