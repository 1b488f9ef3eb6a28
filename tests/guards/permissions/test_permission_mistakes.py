"""Mistakes in setting permissions up must not leave an agent unprotected in silence."""

import pytest

from deerflow_core import (
    ConfigError,
    Harness,
    PermissionsMiddleware,
    ShellClassifier,
    ShellGuardMiddleware,
)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("permissions: .claude/setings.json", "setings.json"),
        ("permissions: [Read(.env)]", "deny"),
        ("permission: {deny: [Read(.env)]}", "permissions"),
        ("permissions: {denied: [Read(.env)]}", "denied"),
        ("deny: [Read(.env)]", "belongs under `permissions`"),
        ("workspce: ../repo", "workspace"),
    ],
)
def test_a_slip_beside_a_preset_is_an_error_and_elsewhere_someone_else_s(tmp_path, line, named):
    path = tmp_path / "config.yaml"
    path.write_text(f"preset: coding\n{line}")
    with pytest.raises(ConfigError, match=named):
        Harness.from_config(path)
    path.write_text(line)
    assert Harness.from_config(path).permissions is None


@pytest.mark.parametrize(
    "rule", ["Read('.env')", 'Edit(".env")', "Read(.env, .env.local)", "Bash(git push: *)"]
)
def test_a_rule_that_could_match_nothing_is_an_error(rule):
    with pytest.raises(ConfigError) as error:
        PermissionsMiddleware(deny=[rule])
    assert rule in str(error.value)


def test_the_workspace_reaches_a_shell_guard_or_a_classifier_that_has_none():
    def rules(shell_guard):
        harness = Harness(workspace="/srv/app", shell_guard=shell_guard)
        found = harness.shell_guard.classifier.classify("sudo rm -rf /srv/app")
        return [finding.rule for finding in found.findings]

    classifier = ShellClassifier(overrides={"privilege": "off"})
    assert rules(ShellGuardMiddleware()) == ["privilege", "delete-workspace"]
    assert rules({"classifier": classifier}) == ["delete-workspace"]
    assert classifier.classify("rm -rf /srv/app").verdict == "pass"
    own = ShellClassifier(workspace="/srv")
    assert rules(ShellGuardMiddleware(classifier=own)) == ["privilege"]
