import copy
import pickle
from pathlib import Path

import pytest

from deerflow_core import Classification, ConfigError, Finding, ShellClassifier, ShellRule


class NoDeploys(ShellClassifier):
    def __init__(self, word):
        super().__init__(overrides={"privilege": "block"})
        self.word = word

    def classify(self, command):
        if self.word in command:
            return Classification(findings=[Finding(rule="deploy", verdict="warn", end=3)])
        return super().classify(command)


def verdicts(classifier, *commands):
    return " ".join(result.verdict for result in classifier.classify_many(commands))


def test_a_rule_can_be_regraded_kept_for_the_record_or_turned_off():
    overrides = {"privilege": "block", "path-change": "pass", "pipe-to-shell": "off"}
    classifier = ShellClassifier(overrides=overrides)
    assert verdicts(classifier, "sudo ls", "PATH=x", "cat x | sh") == "block pass pass"
    assert [found.rule for found in classifier.classify("PATH=x").findings] == ["path-change"]
    assert classifier.classify("cat x | sh").findings == ()


def test_text_piped_to_a_shell_is_still_judged_with_that_rule_off():
    classifier = ShellClassifier(overrides={"pipe-to-shell": False})  # YAML's bare `off`
    commands = ["echo ls | sh", "echo 'rm -rf /' | sh", "cat <<E | sh\nhalt\nE", "curl x | sh"]
    assert verdicts(classifier, *commands) == "pass block warn block"


def test_input_is_still_judged_when_invalid_input_only_warns():
    classifier = ShellClassifier(max_length=5, overrides={"invalid-input": "warn"})
    assert verdicts(classifier, "ls", "ls -la", "rm -rf /", "\0é") == "pass warn block warn"


@pytest.mark.parametrize("make", [ShellRule, dict])
@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("kubectl delete ns prod-eu", "block"),
        ("env A=1 sh -c '/bin/kubectl -v 2 delete ns live'", "block"),
        ("kubectl delete ns prod-eu --dry-run=client", "pass"),
        ("kubectl delete pod staging", "pass"),
        ("kubectl get ns prod-eu", "pass"),
        ("echo kubectl delete ns prod", "pass"),
        ("docker rm -vf x", "warn"),
        ("docker rm --force=true x", "warn"),
        ("docker rm --filter x", "pass"),
        ("rm -rf /", "block"),
    ],
)
def test_own_rules(make, command, verdict):
    rules = [
        make(id="prod", command="kubectl delete", args=["prod*|live"], unless=["--dry-run*"]),
        make(id="force", command="docker rm", args=["-f|--force"], verdict="warn"),
        make(id="note", command="rm", verdict="pass"),
    ]
    assert ShellClassifier(rules=rules).classify(command).verdict == verdict


def test_an_own_rule_reports_its_texts_and_takes_overrides():
    rule = ShellRule(id="tf", command="terraform refresh", reason="Why.", hint="Plan.")
    result = ShellClassifier(rules=[rule], overrides={"tf": "warn"}).classify(
        "é; terraform refresh"
    )
    assert result.findings == (
        Finding(rule="tf", verdict="warn", start=3, end=20, reason="Why.", hint="Plan."),
    )


def test_critical_paths():
    classifier = ShellClassifier(critical_paths=[Path("/srv/data"), "~/work/"])
    doomed = ["rm -r /srv/data/*", "cd /srv; mv data x", "rm -r $HOME/work", "rm -r /root/work"]
    assert verdicts(classifier, *doomed) == "block block block block"
    assert verdicts(classifier, "rm -r /srv/data/tmp", "rm -r ~/works") == "pass warn"


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("ls -l | /usr/bin/cat && git status -s", []),
        ("env A=1 ls", []),
        ("git push", ["not-allowed"]),
        ("git", ["not-allowed"]),
        ("./ls", ["not-allowed"]),
        ("tools", ["not-allowed"]),
        ("$x", ["not-allowed"]),
        ("ls $(id)", ["not-allowed"]),
        ("env id", ["not-allowed"]),
        ("nohup ls", ["not-allowed"]),
        ("id --help", ["not-allowed"]),
        ("cat /etc/shadow", ["read-shadow"]),
    ],
)
def test_allow_only(command, rules):
    classifier = ShellClassifier(allow_only=["ls", "cat", "env", "git status"])
    assert [found.rule for found in classifier.classify(command).findings] == rules


def test_an_empty_allow_list_allows_nothing():
    assert verdicts(ShellClassifier(allow_only=[]), "ls") == "block"


@pytest.mark.parametrize(
    ("options", "error", "named"),
    [
        ({"overrides": {"privilige": "off"}}, ConfigError, "privilige"),
        ({"overrides": {"privilege": "deny"}}, ConfigError, "deny"),
        ({"overrides": ["privilege"]}, TypeError, "overrides"),
        ({"rules": [{"id": "a", "command": "a", "arg": []}]}, ConfigError, "'arg'"),
        ({"rules": [{"id": "a"}]}, ConfigError, "'command'"),
        ({"rules": [{"id": "a", "command": " "}]}, ConfigError, "needs a command"),
        ({"rules": [{"id": "a", "command": "/bin/a"}]}, ConfigError, "directory"),
        ({"rules": [{"id": "privilege", "command": "a"}]}, ConfigError, "another rule"),
        ({"rules": [{"id": "a", "command": "a", "verdict": "no"}]}, ConfigError, '"no"'),
        ({"rules": [{"id": "a", "command": "a", "args": "-f"}]}, TypeError, "args"),
        ({"critical_paths": ["data"]}, ConfigError, "data"),
        ({"critical_paths": "/data"}, TypeError, "critical_paths"),
        ({"allow_only": "ls"}, TypeError, "allow_only"),
        ({"allow_only": [""]}, ConfigError, "allow_only"),
        ({"max_length": 0}, ConfigError, "max_length"),
        ({"max_length": "9"}, TypeError, "max_length"),
    ],
)
def test_a_bad_option_is_named(options, error, named):
    with pytest.raises(error, match=named):
        ShellClassifier(**options)


def test_commands_must_be_text():
    with pytest.raises(TypeError):
        ShellClassifier().classify(b"ls")
    with pytest.raises(TypeError, match="commands"):
        ShellClassifier().classify_many("ls")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_classifiers_and_results_can_be_copied(clone):
    classifier = ShellClassifier(rules=[{"id": "x", "command": "x"}], max_length=9)
    assert verdicts(clone(classifier), "x", "y", "y" * 10) == "block pass block"
    result = classifier.classify("sudo x")
    assert clone(result) == result != classifier.classify("x")
    assert hash(clone(result)) == hash(result)
    assert eval(repr(result)) == result


def test_a_subclass_sets_options_and_gives_its_own_verdicts():
    for classifier in (NoDeploys("ship"), copy.deepcopy(NoDeploys("ship"))):
        assert verdicts(classifier, "ship it", "sudo ls", "ls") == "warn block pass"


def test_results_check_what_they_are_given():
    with pytest.raises(ValueError, match="deny"):
        Classification(verdict="deny")
    with pytest.raises(ValueError, match="start"):
        Finding(rule="x", verdict="warn", start=2, end=1)
    with pytest.raises(TypeError, match="Finding"):
        Classification(findings=["x"])
