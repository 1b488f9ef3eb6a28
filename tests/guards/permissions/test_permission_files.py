"""Path rules with real file tools, and on a real disk. No command here is run."""

import asyncio
import threading

import pytest
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, FilesystemBackend, StateBackend
from langchain.agents.middleware import FilesystemFileSearchMiddleware, ShellToolMiddleware
from langchain_anthropic.middleware import (
    FilesystemClaudeTextEditorMiddleware,
    StateClaudeMemoryMiddleware,
    StateClaudeTextEditorMiddleware,
)
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver

from deerflow_core import ConfigError, PermissionsMiddleware
from deerflow_core.testing import ScriptedModel, tool_call
from permission_agents import by_command, decided, outcome_of, pretend
from support import THREAD, build, results

EDITOR = "str_replace_based_edit_tool"
RULES = ["Read(./.env)", "Edit(/src/**)"]


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    for name in (".env", "src/a.py", "docs/a.md", "lib/deep/key.pem", "../outside/inner/a"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("hunter2")
    return folder


def test_links_do_not_get_round_a_rule(project):
    (project / "notes").symlink_to(".env")
    (project / "code").symlink_to("src")
    (project / "dangling").symlink_to("src/new.py")
    (project / "docs/down").symlink_to("../lib")
    (project / "loop").symlink_to("loop")
    one = PermissionsMiddleware(deny=RULES, workspace=project)
    by_command(
        one,
        deny=[
            *("cat notes", "cat n*", "touch code/b", "echo > dangling", "cat docs/down/../.env"),
            *("cd docs/down && cat ../.env", "rm -r code/", "cp docs/a.md code"),
        ],
        ask=["cat loop"],
        allow=["cat code/a.py", "rm code", "cat docs/*"],
    )
    assert decided(one, "read_file", path="notes") == "deny"
    assert decided(one, "read_file", path="/notes") == "deny"
    assert decided(one, "read_file", path="docs/down/../.env") == "deny"


def test_a_path_through_too_many_links_asks(project):
    (project / "here").symlink_to(".")
    guard = PermissionsMiddleware(deny=RULES, workspace=project)
    assert decided(guard, "read_file", path="here/" * 40 + ".env") == "deny"
    assert decided(guard, "read_file", path="here/" * 41 + ".env") == "ask"


def test_without_a_workspace_the_project_is_the_current_directory(project, monkeypatch):
    monkeypatch.chdir(project)
    guard = PermissionsMiddleware(deny=RULES)
    by_command(guard, deny=[f"cat {project}/.env", "cat ../project/.env"], allow=["cat ../.env"])


def test_both_ends_of_a_link_count(project):
    outside = project.parent / "outside"
    (project / "docs/away").symlink_to(outside)
    (project / "secret").symlink_to(outside / "inner/a")
    (alias := project.parent / "alias").symlink_to(project)
    one = PermissionsMiddleware(allow=["Read(/docs/**)"], default="deny", workspace=project)
    assert decided(one, "Read", file_path="docs/a.md") == "allow"
    assert decided(one, "Read", file_path="docs/away/inner/a") == "deny"
    by_command(
        PermissionsMiddleware(deny=["Read(./secret)", "Read(./.env)"], workspace=alias),
        deny=[f"cat {outside}/inner/a", f"cat {project}/.env"],
        ask=["touch docs/away/b"],
        allow=[f"touch {project}/b {alias}/c"],
    )


def test_the_disk_says_what_a_folder_or_a_wildcard_holds(project):
    by_command(
        PermissionsMiddleware(deny=["Edit(*.pem)", "Read(*.pem)"], workspace=project),
        deny=["rm -r lib", "mv lib x", "cp -r lib /tmp/x", "cat lib/*/*", "rm lib/deep/k*"],
        allow=["rm -r docs", "cp -r docs /tmp/x", "cat docs/*", "ls lib"],
    )
    one = PermissionsMiddleware(deny=["Edit(/docs/a.py)"], workspace=project)
    by_command(one, deny=["cp src/a.py docs"], allow=["cp .env docs"])


def test_the_disk_is_not_read_on_the_event_loop(project):
    one, threads = PermissionsMiddleware(deny=RULES, workspace=project), []

    class Watching:
        decide_without_disk = (engine := one._policy._engine).decide_without_disk

        def decide(self, *arguments):
            threads.append(threading.current_thread())
            return self.engine.decide(*arguments)

    one._policy._engine = Watching()
    script = [tool_call("bash", command="cat a"), tool_call("bash", command="date"), "done"]
    agent, _ = build(script, [pretend("bash", [])], [one])
    asyncio.run(agent.ainvoke({"messages": [("user", "go")]}))
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()


def in_deep_agent(run, guard, backend, name, **arguments):
    model = ScriptedModel([tool_call(name, **arguments), "done"])
    saver = InMemorySaver()
    agent = create_deep_agent(model, backend=backend, middleware=[guard], checkpointer=saver)
    return outcome_of(run(agent, config=THREAD))


@pytest.mark.parametrize("has_workspace", [False, True])
@pytest.mark.parametrize("on_disk", [False, True])
def test_deep_agents_paths_start_at_the_project(run, project, has_workspace, on_disk):
    (project / "notes").symlink_to(".env")
    guard = PermissionsMiddleware(deny=RULES, workspace=project if has_workspace else None)
    backend = FilesystemBackend(project, virtual_mode=True) if on_disk else StateBackend()

    def outcome(name, **arguments):
        return in_deep_agent(run, guard, backend, name, **arguments)

    assert outcome("read_file", file_path="/.env") == "deny"
    assert outcome("read_file", file_path=".env") == "deny"
    assert outcome("read_file", file_path="/notes") == ("deny" if on_disk else "allow")
    assert outcome("grep", pattern="a", glob="**/.env") == "deny"
    assert outcome("edit_file", file_path="/.env", old_string="a", new_string="b") == "deny"
    assert outcome("write_file", file_path="/src/b.py", content="") == "deny"
    assert outcome("write_file", file_path="/etc/plan.md", content="") == "allow"
    assert outcome("ls", path="/") == "allow"


def test_deep_agents_other_backends(run, project):
    guard = PermissionsMiddleware(workspace=project)
    disk = FilesystemBackend(project, virtual_mode=False)
    both = CompositeBackend(disk, routes={"/memories/": StateBackend()})
    above = FilesystemBackend(project.parent, virtual_mode=True)

    def write(backend, path, guard=guard):
        return in_deep_agent(run, guard, backend, "write_file", file_path=str(path), content="")

    assert write(both, project / "b") == write(both, "/memories/b") == "allow"
    assert write(both, project.parent / "b") == "ask"
    assert (write(above, "/project/c"), write(above, "/c")) == ("allow", "ask")
    named = PermissionsMiddleware(workspace="/no/such/folder")
    assert write(StateBackend(), "/no/such/folder/a", named) == "allow"
    assert write(StateBackend(), "/a", named) == "ask"


def with_middleware(run, guard, host, name, **arguments):
    script = [tool_call(name, **arguments), "done"]
    agent, _ = build(script, [], [host, guard], checkpointer=InMemorySaver())
    return outcome_of(run(agent, config=THREAD))


@pytest.mark.parametrize("on_disk", [False, True])
def test_anthropics_editor_does_what_its_command_says(run, project, on_disk):
    host = StateClaudeTextEditorMiddleware()
    host = FilesystemClaudeTextEditorMiddleware(root_path=str(project)) if on_disk else host
    guard = PermissionsMiddleware(deny=RULES, workspace=project)

    def outcome(command, path, **arguments):
        return with_middleware(run, guard, host, EDITOR, command=command, path=path, **arguments)

    assert outcome("view", "/.env") == outcome("rename", "/.env", new_path="/a") == "deny"
    assert outcome("view", "/src/a.py") == outcome("create", "/b", file_text="") == "allow"
    assert outcome("create", "/src/b", file_text="") == outcome("delete", "/src") == "deny"
    assert outcome("str_replace", "/src/a.py", old_str="h", new_str="b") == "deny"
    assert outcome("rename", "/docs/a.md", new_path="/src/a.md") == "deny"


def test_anthropics_memory_is_never_outside_the_workspace(run):
    guard = PermissionsMiddleware(deny=["Edit(/memories/fixed/**)"], workspace="/no/such/folder")
    for path, expected in (("/memories/a", "allow"), ("/memories/fixed/a", "deny")):
        call = {"command": "create", "path": path, "file_text": ""}
        assert (
            with_middleware(run, guard, StateClaudeMemoryMiddleware(), "memory", **call) == expected
        )


def test_langchains_shell_starts_in_its_root(run, project):
    [shell] = ShellToolMiddleware(project / "docs").tools
    guard = PermissionsMiddleware(deny=RULES, workspace=project)
    state = run(build([tool_call("shell", command="cat ../.env"), "done"], [shell], [guard])[0])
    assert outcome_of(state) == "deny"


def test_a_toolkits_paths_start_at_its_root(run, project):
    class ReadFileTool(BaseTool):
        """It has the fields of langchain-community's."""

        name: str = "read_file"
        description: str = "Reads."
        root_dir: str

        def _run(self, file_path: str) -> str:
            return "ran"

    guard, read = PermissionsMiddleware(deny=RULES), ReadFileTool(root_dir=str(project))
    script = [tool_call("read_file", file_path=f"{project}/.env"), "done"]
    assert outcome_of(run(build(script, [read], [guard])[0])) == "deny"


def test_langchains_search_tools(run, project):
    host = FilesystemFileSearchMiddleware(root_path=str(project), use_ripgrep=False)
    guard = PermissionsMiddleware(deny=["Read(/lib/**)", "Read(./.env)"])

    def outcome(name, **arguments):
        return with_middleware(run, guard, host, name, pattern="h", **arguments)

    assert outcome("grep_search", path="/lib") == outcome("glob_search", path="/lib/deep") == "deny"
    assert outcome("grep_search", include=".env") == "deny"
    assert outcome("grep_search", include="*.py") == outcome("glob_search") == "allow"


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("copy_file", {"source_path": ".env", "destination_path": "a"}, "deny"),
        ("copy_file", {"source_path": "src/a", "destination_path": "a"}, "allow"),
        ("copy_file", {"source_path": "a", "destination_path": "src/a"}, "deny"),
        ("move_file", {"source_path": ".env", "destination_path": "a"}, "deny"),
        ("move_file", {"source_path": "src", "destination_path": "a"}, "deny"),
        ("move_file", {"src": ".env", "dst": "a"}, "deny"),
        ("read_file", {"target_file": ".env"}, "deny"),
        ("write_file", {"fileName": "src/a", "file_text": "a"}, "deny"),
        ("write_file", {"path": "a", "name": "src/a"}, "allow"),
        ("delete", {"name": "src"}, "allow"),
        ("file_delete", {"file_path": "src/a"}, "deny"),
        ("list_directory", {"dir_path": "src"}, "allow"),
        ("read_file", {"path": "/mnt/user-data/workspace/.env"}, "deny"),
        ("read_file", {"path": "/mnt/user-data/uploads/../workspace/.env"}, "deny"),
        ("str_replace", {"path": "/mnt/user-data/workspace/src/a"}, "deny"),
        ("write_file", {"path": "/mnt/user-data/outputs/a.md"}, "allow"),
        ("write_file", {"path": "/mnt/skills/a.md"}, "ask"),
        ("present_files", {"filepaths": ["a", "/mnt/user-data/workspace/.env"]}, "deny"),
        ("bash", {"command": "cat /mnt/user-data/workspace/.env"}, "deny"),
        ("MultiEdit", {"file_path": "/srv/project/src/a"}, "deny"),
        ("NotebookEdit", {"notebook_path": "src\\a.ipynb"}, "deny"),
        ("mcp__files__read_multiple_files", {"paths": ["a", ".env"]}, "deny"),
        ("read_file", {"path": "a\\b/../.env"}, "deny"),
        ("read_file", {"path": "\ud800\0"}, "allow"),
    ],
)
def test_other_hosts_tools(name, arguments, expected):
    guard = PermissionsMiddleware(deny=RULES, workspace="/srv/project")
    assert decided(guard, name, **arguments) == expected


def test_a_path_that_may_be_virtual_is_allowed_only_if_it_is_not_real():
    guard = PermissionsMiddleware(allow=["Edit(./**)"], default="deny")
    assert decided(guard, "write_file", file_path="/chapters/a.md") == "allow"
    assert decided(guard, "write_file", file_path="/etc/hosts") == "deny"


def test_tools_that_the_user_maps(run):
    uses = {"export": {"table": "read", "to": "write", "hook": "url"}, "sh": {"line": "command"}}
    guard = PermissionsMiddleware(deny=[*RULES, "WebFetch(domain:a.test)"], tool_arguments=uses)
    assert decided(guard, "export", table="a", to="b") == "allow"
    assert decided(guard, "export", table=["a", ".env"], to="b") == "deny"
    assert decided(guard, "export", table="a", to="src/b") == "deny"
    assert decided(guard, "export", table="a", to="b", hook="https://a.test") == "deny"
    assert decided(guard, "sh", line="cat .env") == "deny"

    @tool
    def sh(command: str) -> str:
        """Has another argument than the one that was mapped."""
        return "ran"

    with pytest.raises(ConfigError, match="'sh' has no 'line'"):
        results(run(build([tool_call("sh", command="ls"), "done"], [sh], [guard])[0]))
