"""Where agents keep files: on disk, in DeerFlow's thread folders, and in Deep Agents' backends.

Each store keeps to its own bounds, and none runs a tool or a command of the model's.
"""

import base64
import os
import posixpath
import stat
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from deerflow_core._host import known_tools
from deerflow_core._host.known_tools import DEERFLOW_DATA, DEERFLOW_WORKSPACE
from deerflow_core._host.tools import tool_name


class File(NamedTuple):
    """A file that exists. A store says when it changed, or whether it has, if it knows."""

    is_regular: bool
    size: int
    read: Callable[[], bytes]
    changed_at: float | None = None
    has_changed: bool | None = None


class Place(NamedTuple):
    """Where a path leads. `name` is how tools would spell that, with links followed."""

    name: str
    look: Callable[[], File | None]


@dataclass(frozen=True)
class Store:
    """`locate` gives `None` for a path that is outside the store. It and `look` may block."""

    locate: Callable[[str], Place | None]
    tool: object = None
    """A tool that works on this store, and so says how its paths are read."""
    rules: Sequence[object] = ()
    """Deep Agents' own permissions for it."""


def stores_of(
    tools: Iterable[Any],
    workspace: str | None,
    *,
    before: Mapping[str, Any],
    after: Mapping[str, Any],
) -> list[Store]:
    """The stores of an agent with these tools, whose state went from `before` to `after`."""
    # The agent could have changed the thread's folders in its own state.
    if isinstance(folders := before.get("thread_data"), Mapping) and folders.get("workspace_path"):
        return [Store(partial(_in_thread, folders))]
    in_state = partial(_in_state, before.get("files"), after.get("files"))
    stores: dict[object, Store] = {}
    for tool in tools:
        owner, root = known_tools.deep_agents_owner(tool), known_tools.root_of("", tool, ())
        if owner is not None:
            locate = partial(_in_backend, owner.backend, in_state, workspace)
            stores.setdefault(id(owner), Store(locate, tool, getattr(owner, "_permissions", ())))
        elif root.folder and tool_name(tool) != "memory" and root.folder != DEERFLOW_WORKSPACE:
            locate = partial(_on_disk, root.folder, root.paths == "virtual", workspace)
            stores.setdefault(root, Store(locate, tool))
    found = list(stores.values())
    if workspace is not None:
        found.append(Store(partial(_on_disk, workspace, False, None)))
    if not stores and isinstance(after.get("files"), Mapping):
        found.append(Store(in_state))
    return found


def _on_disk(folder: str, is_virtual: bool, workspace: str | None, path: str) -> Place | None:
    root = Path(folder).resolve()
    if path.startswith("~") or not root.is_dir():  # It may be a folder in a sandbox.
        return None
    target = (root / (path.lstrip("/") if is_virtual else path)).resolve()
    # A tool may reach a folder that holds more than the workspace.
    inner = Path(workspace).resolve() if workspace else root
    if not target.is_relative_to(inner if inner.is_relative_to(root) else root):
        return None
    name = target.relative_to(root).as_posix()
    return Place(f"/{name}" if is_virtual else name, partial(_look_on_disk, target))


def _look_on_disk(target: Path) -> File | None:
    try:
        info = target.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    # Moving or unpacking a file keeps its old `mtime`.
    changed_at = max(info.st_mtime, info.st_ctime)
    return File(stat.S_ISREG(info.st_mode), info.st_size, target.read_bytes, changed_at)


def _in_thread(folders: Mapping[str, Any], path: str) -> Place | None:
    """The thread's uploads are the user's, and no work of a sub-agent's."""
    virtual = PurePosixPath(posixpath.normpath(posixpath.join(DEERFLOW_WORKSPACE, path)))
    for name in ("workspace", "outputs"):
        mount, folder = f"{DEERFLOW_DATA}/{name}", folders.get(f"{name}_path")
        inside = str(virtual.relative_to(mount)) if virtual.is_relative_to(mount) else None
        may_hold = inside or os.path.isabs(path)
        if folder and may_hold and (place := _on_disk(folder, False, None, inside or path)):
            return place._replace(name=f"{mount}/{place.name}")
    return None


def _virtual(path: str) -> str | None:
    """The path as Deep Agents spells it, or `None` if it leads out of the root."""
    inside = posixpath.normpath(path.lstrip("/"))
    return None if inside.partition("/")[0] in ("..", "~") else f"/{inside}"


def _in_state(before: Any, after: Any, path: str, key: str | None = None) -> Place | None:
    """`key` is the file's name in state, if a route has taken a prefix off the `path`."""
    if (name := _virtual(path)) is None:
        return None

    def entry(files: Any) -> Any:
        keys = (key,) if key else (name, name[1:])
        return next((files[k] for k in keys if isinstance(files, Mapping) and k in files), None)

    def look() -> File | None:
        if (now := entry(after)) is None:
            return None
        content: Any = now.get("content") if isinstance(now, Mapping) else now
        content = "\n".join(content) if isinstance(content, list) else content
        if isinstance(now, Mapping) and now.get("encoding") == "base64":
            content = base64.b64decode(content)
        data = content if isinstance(content, bytes) else content.encode("utf-8", "surrogatepass")
        return File(True, len(data), lambda: data, has_changed=now != entry(before))

    return Place(name, look)


def _in_backend(
    backend: Any, in_state: Callable[..., Place | None], workspace: str | None, path: str
) -> Place | None:
    kinds = sys.modules["deepagents.backends"]
    prefix, name = "", _virtual(path)
    for route, routed in getattr(backend, "sorted_routes", ()):
        if name and name.startswith(route):
            backend, prefix, workspace = routed, route.rstrip("/"), None
            path = name = name[len(prefix) :]
            break
    backend = getattr(backend, "default", backend)
    if isinstance(backend, kinds.FilesystemBackend):
        is_virtual = bool(backend.virtual_mode)
        place = _on_disk(os.fspath(backend.cwd), is_virtual, workspace, path)
    elif name is None:
        return None
    elif isinstance(backend, kinds.StateBackend):
        place = in_state(name)
    elif hasattr(backend, "execute"):
        # A sandbox has a whole disk, of which only a workspace is ours to look at.
        name = posixpath.normpath(posixpath.join(workspace or "", path))
        is_inside = workspace and PurePosixPath(name).is_relative_to(workspace)
        place = Place(name, partial(_look_in_backend, backend, name)) if is_inside else None
    else:
        place = Place(name, partial(_look_in_backend, backend, name))
    return place and place._replace(name=prefix + place.name)


def _look_in_backend(backend: Any, name: str) -> File | None:
    def download() -> Any:
        (response,) = backend.download_files([name])
        return response

    def read() -> bytes:
        if (content := download().content) is None:
            raise OSError("the backend did not give the file")
        return bytes(content)

    # A listing gives the size, and so spares the download of a large file.
    listing = backend.ls(posixpath.dirname(name))
    entries = getattr(listing, "entries", listing) or ()
    info: Mapping[str, Any] = next((one for one in entries if one["path"].rstrip("/") == name), {})
    if info.get("is_dir"):
        return File(False, 0, bytes)
    changed_at = _time_of(info.get("modified_at"))
    if info.get("size"):
        return File(True, info["size"], read, changed_at)
    if (response := download()).error == "file_not_found":
        return None
    data = read() if response.content is None else response.content
    return File(True, len(data), lambda: data, changed_at)


def _time_of(text: object) -> float | None:
    """A time without a zone could be any machine's."""
    try:
        moment = datetime.fromisoformat(str(text))
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo else None
