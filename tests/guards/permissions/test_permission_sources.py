"""Claude Code's settings, Deep Agents' lists and our config files. No command here is run."""

import copy
import json
import pickle
import random

import pytest
from deepagents import FilesystemPermission, create_deep_agent
from deepagents.middleware.filesystem import _check_fs_permission

from deerflow_core import ConfigError, Harness, PermissionsMiddleware
from deerflow_core.testing import ScriptedModel, tool_call
from permission_agents import by_command, decided, outcome_of

SETTINGS = {
    "$schema": "https://json.schemastore.org/claude-code-settings.json",
    "env": {"A": "1"},
    "permissions": {
        "allow": ["Bash(npm run test:*)", "Edit(/docs/**)", "Skill(review)", "mcp__hub"],
        "ask": ["Bash(git push:*)"],
        "deny": ["Read(./.env)", "PowerShell(Remove-Item *)"],
        "additionalDirectories": ["../library"],
        "disableBypassPermissionsMode": "disable",
    },
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="project/.claude/settings.json", encoding="utf-8"):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content), encoding)
        return file

    return write


def test_in_settings_whatever_is_not_allowed_asks(write, tmp_path):
    guard = PermissionsMiddleware.from_settings(write(SETTINGS))
    by_command(
        guard,
        allow=["npm run test", "ls | wc -l", "git status", "cat ../library/a", "echo a > docs/a"],
        ask=["npm install", "git push", "touch a", "cat /etc/hosts", "echo a > b", "wc < ~/a"],
        deny=["cat .env", f"cat {tmp_path}/project/.env"],
    )
    assert decided(guard, "read_file", path="src/a") == "allow"
    assert decided(guard, "write_file", path="docs/a") == "allow"
    assert decided(guard, "mcp__hub__open") == decided(guard, "write_todos") == "allow"
    assert decided(guard, "write_file", path="src/a") == decided(guard, "send_mail") == "ask"


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("default", "ask ask ask ask"),
        ("acceptEdits", "allow allow ask ask"),
        ("plan", "deny deny deny deny"),
        ("dontAsk", "deny deny deny deny"),
        ("bypassPermissions", "allow allow allow ask"),
    ],
)
def test_the_last_files_mode_decides_the_rest(write, mode, expected):
    local = write({"permissions": {"defaultMode": mode}}, "project/.claude/settings.local.json")
    guard = PermissionsMiddleware.from_settings(write(SETTINGS), local)
    commands = [decided(guard, "bash", command=c) for c in ("mkdir a", "mkdir /opt/a", "git push")]
    assert [decided(guard, "write_file", path="a"), *commands] == expected.split()
    by_command(guard, allow=["cat a"], deny=["cat .env"])


def test_options_beside_settings(write):
    guard = PermissionsMiddleware.from_settings(
        write(SETTINGS), default="allow", deny=["Bash(rm *)"]
    )
    by_command(guard, allow=["make"], deny=["rm a", "cat .env"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_as_windows_saves_them(write, encoding):
    guard = PermissionsMiddleware.from_settings(write(SETTINGS, encoding=encoding))
    by_command(guard, deny=["cat .env"])


def test_an_allow_rule_that_means_nothing_here_is_left_out(write):
    with pytest.warns(UserWarning, match=r"Search\(a\)"):
        guard = PermissionsMiddleware.from_settings(
            write({"permissions": {"allow": ["Search(a)"]}})
        )
    assert decided(guard, "Search", query="a") == "ask"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"permissions": {"deny": [],}}', "not valid JSON.*line 1"),
        ('{"permissions": {"deny": [], "deny": []}}', "'deny' is given twice"),
        ("[]", "expected"),
        ({"permissions": []}, "expected"),
        ({"permission": {}}, "Did you mean 'permissions'"),
        ({"deny": []}, "belongs under"),
        ({"permissions": {"Deny": []}}, "Did you mean 'deny'"),
        ({"permissions": {"deny": "Read(a)"}}, "deny must be a list"),
        ({"permissions": {"deny": ["Search(a)"]}}, r"Search\(a\)"),
        ({"permissions": {"allow": ["Raed(a)"]}}, r"Raed\(a\)"),
        ({"permissions": {"allow": ["Bash(ls"]}}, "unbalanced"),
        ({"permissions": {"defaultMode": "plann"}}, "Did you mean 'plan'"),
    ],
)
def test_bad_settings_name_the_file_and_the_cause(write, content, words):
    with pytest.raises(ConfigError, match=f"settings.json.*{words}"):
        PermissionsMiddleware.from_settings(write(content))


def test_every_form_that_harness_takes(write):
    file, rule = write(SETTINGS), {"operations": ["read"], "paths": ["/.env"], "mode": "deny"}
    guard = PermissionsMiddleware(deny=["Read(./.env)"])
    forms = [guard, {"deny": ["Read(./.env)"]}, SETTINGS, file, str(file), [file], [rule]]
    forms += [{"deny": ["Read(./.env)"], "defaultMode": "plan"}, [FilesystemPermission(**rule)]]
    for form in [*forms, pickle.loads(pickle.dumps(guard)), copy.deepcopy(guard)]:
        by_command(Harness(permissions=form), allow=["cat a"], deny=["cat .env"])
    with pytest.raises(TypeError, match="permissions must be"):
        Harness(permissions=1)
    with pytest.raises(TypeError, match="no option 'denny'"):
        Harness(permissions={"denny": []})
    with pytest.raises(ConfigError, match=r"Read\(a\)"):
        Harness(permissions=["Read(a)"])


def test_in_deep_agents_lists_the_first_match_decides(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    guard = PermissionsMiddleware.from_deep_agents(
        [
            FilesystemPermission(["write"], ["/site/{a,b}/*.lock"], "deny"),
            FilesystemPermission(["read", "write"], ["/site/**"]),
            {"operations": ["write"], "paths": ["/review/**"], "mode": "interrupt"},
            FilesystemPermission(["write"], ["/**"], "deny"),
            FilesystemPermission(["read"], ["/secrets/**"], "deny"),
        ]
    )
    paths = {"/site/a/x": "allow", "/site/b/x.lock": "deny", "/review/a": "ask", "/.env": "deny"}
    assert {path: decided(guard, "write_file", file_path=path) for path in paths} == paths
    by_command(guard, allow=["touch site/a/x"], deny=["cat secrets/a", "touch a", "rm -r site"])

    def outcome(name, **arguments):
        model = ScriptedModel([tool_call(name, **arguments), "done"])
        return outcome_of(run(create_deep_agent(model, middleware=[guard])))

    assert outcome("write_file", file_path="/site/a/x", content="") == "allow"
    assert outcome("ls", path="/") == outcome("grep", pattern="a", path="/site") == "allow"
    # Deep Agents would leave the denied files out of the matches, which a guard cannot do.
    assert outcome("grep", pattern="a") == outcome("read_file", file_path="/secrets/a") == "deny"


@pytest.mark.parametrize("seed", range(4))
def test_lists_are_decided_as_deep_agents_decides_them(seed):
    rng = random.Random(seed)
    parts = ["a", "b", "*", "**", "a*", "?", "{a,bc}", "[ab]", "[!a]*", "v{1..2}"]
    for _ in range(6):
        rules = [
            FilesystemPermission(
                [rng.choice(["read", "write"])],
                ["/".join(["", *rng.choices(parts, k=rng.randint(0, 2)), rng.choice(parts[:3])])],
                rng.choice(["allow", "deny", "interrupt"]),
            )
            for _ in range(8)
        ]
        guard = PermissionsMiddleware(filesystem=rules)
        for _ in range(6):
            path = "/".join(["", *rng.choices(["a", "b", "bc", "v2"], k=rng.randint(1, 3))])
            theirs = _check_fs_permission(rules, "write", path).replace("interrupt", "ask")
            assert decided(guard, "write_file", file_path=path) == theirs, (rules, path)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"operations": ["read"], "paths": ["secrets/**"]}, r"secrets/\*\*. must start with /"),
        ({"operations": ["edit"], "paths": ["/a"]}, "'edit' is no operation"),
        ({"operations": ["read"], "paths": "/a"}, "paths must be a list"),
        ({"operations": ["read"], "paths": ["/a"], "mode": "ask"}, "'ask' is no mode"),
        ({"operations": ["read"], "paths": ["/a"], "mod": "deny"}, "optional `mode`"),
        (1, "the rule 1"),
    ],
)
def test_bad_rules_of_deep_agents(rule, words):
    with pytest.raises(ConfigError, match=words):
        PermissionsMiddleware.from_deep_agents([rule])


@pytest.mark.parametrize(
    "text",
    [
        "permissions:\n  deny:\n    - Read(./.env)\n  tool_arguments: {save: {to: write}}\n  ask:",
        "permissions: project/.claude/settings.json",
        "permissions: {settings: [project/.claude/settings.json], read_only: 'false'}",
        "permissions: {deny: [Read(./.env)], defaultMode: acceptEdits}",
        "permissions: [{operations: [read], paths: [/.env], mode: deny}]",
    ],
)
def test_config_files(write, tmp_path, text):
    write(SETTINGS)
    harness = Harness.from_config(write(f"workspace: project\n{text}", "config.yaml"))
    assert harness.workspace == harness.permissions.workspace == str(tmp_path / "project")
    by_command(harness, deny=[f"cat {tmp_path}/project/.env"], ask=["touch /opt/a"], allow=["ls"])


def test_a_config_files_preset_and_switch(write):
    def load(text, **options):
        return Harness.from_config(write(text, "config.yaml"), **options)

    by_command(load("preset: coding\nworkspace: /srv/a"), ask=["touch /opt/a"])
    by_command(load("shell_guard: {audit_only: false}", workspace="/srv/a"), ask=["touch /opt/a"])
    by_command(load("permissions: true\nworkspace: /srv/a"), ask=["touch /opt/a"])
    with pytest.warns(UserWarning, match="no effect here: workspace"):
        assert load("workspace: .").permissions is None
    assert load("preset: coding\npermissions: false").permissions is None
    assert load("preset: coding\npermissions: {enabled: false}").permissions is None
    with pytest.raises(ConfigError, match=r"config.yaml: permissions.*Raed\(a\)"):
        load("permissions: {deny: [Raed(a)]}")
    with pytest.raises(ConfigError, match="Did you mean 'deny'"):
        load("permissions: {denny: [Read(a)]}")


@pytest.mark.parametrize(
    "text",
    [
        "workspace: /srv/data",
        "workspace: {name: team}\npermissions: {admin: [ana]}",
        "permissions: [read, write]\nread_only: true\non_secret: a",
        "permissions: admin\nworkspace: team",
    ],
)
def test_a_released_file_may_have_its_own_keys_of_these_names(write, text):
    harness = Harness.from_config(write(text, "config.yaml"))
    assert harness.permissions is harness.workspace is None
