"""One decision on a path, beside Deep Agents' check of the same rules.

Each side works out what the call does, and follows links if the files are on a disk.
"""

import tempfile
from pathlib import Path

from deepagents import FilesystemPermission
from deepagents.backends import FilesystemBackend, StateBackend
from deepagents.middleware.filesystem import FilesystemMiddleware, _permission_error
from timing import Row, best, show

from deerflow_core import PermissionsMiddleware
from deerflow_core._core.steps import drive
from deerflow_core._guards.permissions.requests import Seen
from deerflow_core._guards.permissions.stage import objections_to

PATHS = [f"/src/package{n % 7}/module{n}.py" for n in range(450)] + ["/private3/key.pem"] * 50


def compare(count: int, backend: FilesystemBackend | StateBackend, where: str) -> Row:
    rules = [
        FilesystemPermission(["read"], [f"/private{n}/**/*.pem"], "deny") for n in range(count)
    ]
    policies = [PermissionsMiddleware.from_deep_agents(rules)._policy]
    tool = next(t for t in FilesystemMiddleware(backend=backend).tools if t.name == "read_file")
    calls = [Seen("read_file", tool, (a := {"file_path": p}), a, (), False) for p in PATHS]

    def ours() -> list[bool]:
        return [bool(drive(objections_to(call, policies))) for call in calls]

    def theirs() -> list[bool]:
        return [bool(_permission_error(rules, "read", backend, path)) for path in PATHS]

    assert ours() == theirs()
    mine, peers = (seconds / len(PATHS) for seconds in best(ours, theirs))
    return Row("Permissions", f"A read, {count} rules, {where}", mine, "Deep Agents", peers)


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for path in PATHS:
            (file := Path(folder + path)).parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        disk = FilesystemBackend(folder, virtual_mode=True)
        backends = {"in state": StateBackend(), "on disk": disk}
        return [compare(n, one, where) for where, one in backends.items() for n in (5, 50)]


if __name__ == "__main__":
    show(measure())
