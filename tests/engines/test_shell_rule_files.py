"""The user's own rule files. Every command here is a string to classify, and none is run."""

import fnmatch
import pickle
import random

import pytest

from deerflow_core import ConfigError, Harness, ShellClassifier, ShellRule

SHOP = """\
[programs.shopctl]
aliases = ["shop ctl"]
options = "-e --env"
dry_run = "-n"

[rules.shop-wipe]
reason = "This deletes the café's orders."
hint = "Archive them."
match = ["shopctl orders wipe"]
unless = ["shopctl -e|--env=test"]
examples = ["shopctl -e live orders wipe"]
near_misses = ["shopctl orders list"]
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="shop.toml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


def found(classifier, command):
    return [(f.rule, f.verdict, f.destructive) for f in classifier.classify(command).findings]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_adds_rules(write, encoding):
    classifier = ShellClassifier(rule_files=[write(SHOP.replace("\n", "\r\n"), encoding=encoding)])
    (finding,) = classifier.classify("ls; sh -c 'shop ctl orders --env live wipe'").findings
    assert (finding.rule, finding.verdict, finding.destructive) == ("shop-wipe", "warn", True)
    assert (finding.reason, finding.hint) == ("This deletes the café's orders.", "Archive them.")
    for command in ("shopctl orders wipe -n", "shopctl -etest orders wipe", "shop orders wipe"):
        assert found(classifier, command) == []
    assert found(ShellClassifier(), "shopctl orders wipe") == []


def test_files_rules_and_overrides_go_together(write):
    other = SHOP.replace("shop-wipe", "other") + 'verdict = "block"\ndestructive = false'
    classifier = ShellClassifier(
        rule_files=[write(SHOP), write(other, "other.toml"), str(write(SHOP))],
        rules=[ShellRule(id="own", command="shopctl", verdict="warn", destructive=True)],
        overrides={"shop-wipe": "pass"},
        max_length=20,
    )
    assert found(classifier, "shopctl orders wipe") == [
        ("other", "block", False),
        ("own", "warn", True),
        ("shop-wipe", "pass", True),
    ]


def test_a_file_reads_a_known_program_as_the_built_in_files_do(write):
    text = """[rules.no-restart]
    reason = "Why."
    hint = "Wait."
    match = ["kubectl rollout restart", "docker compose restart"]
    examples = ["oc -n shop rollout restart web", "docker-compose -f prod.yml restart"]
    near_misses = ["kubectl rollout restart web --dry-run=client"]
    """
    classifier = ShellClassifier(rule_files=write(text))
    assert found(classifier, "kubectl delete ns shop") == [("kubectl-delete", "warn", True)]


def test_a_rule_replaces_the_built_in_rule_for_a_tool_with_its_id(write):
    rule = ShellRule(id="terraform-destroy", command="terraform apply")
    classifier = ShellClassifier(
        rules=[rule],
        rule_files=[write(SHOP.replace("shop-wipe", "helm-uninstall"))],
        overrides={"terraform-destroy": "warn"},
    )
    assert found(classifier, "terraform destroy; helm uninstall shop") == []
    assert found(classifier, "terraform apply") == [("terraform-destroy", "warn", False)]
    with pytest.raises(ConfigError, match="another rule"):
        ShellClassifier(rules=[rule, rule])


def test_a_pickled_classifier_does_not_need_its_files(write):
    path = write(SHOP)
    stored = pickle.dumps(ShellClassifier(rule_files=[path]))
    path.unlink()
    assert pickle.loads(stored).classify("shopctl orders wipe").verdict == "warn"


def test_a_config_file_names_rule_files_beside_itself(write):
    write(SHOP)
    rules = "rules: [{id: own, command: shopctl, destructive: true}]"
    config = write(f"shell_guard:\n  rule_files: [shop.toml]\n  {rules}\n", "config.yaml")
    classifier = Harness.from_config(config).shell_guard.classifier
    expected = [("own", "block", True), ("shop-wipe", "warn", True)]
    assert found(classifier, "shopctl orders wipe") == expected


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("hint =", "hints =", 'rule "shop-wipe": unknown field `hints`'),
        ('hint = "Archive them."', "", 'rule "shop-wipe": missing field `hint`'),
        ('"Archive them."', '" "', 'rule "shop-wipe": `hint` is empty'),
        ('"Archive them."', "Archive them.", "line 8"),
        ('["shopctl orders wipe"]', '"shopctl orders wipe"', 'rule "shop-wipe": .* in `match`'),
        ("hint =", 'verdict = "deny"\nhint =', 'rule "shop-wipe": `verdict` is "deny"'),
        ("-e live", "-x live", 'rule "shop-wipe": `examples` has "shopctl -x live orders wipe"'),
        ("orders list", "orders wipe", 'rule "shop-wipe": `near_misses` has'),
        ('["shopctl orders wipe', '["bin/shopctl orders wipe', "`match` has .* no directory"),
        ('["shopctl orders wipe', '["shopctl {SQL}', "`match` has .* is not one of {sql}"),
        ('["shopctl orders wipe', '["shopctl -rf', "`match` has .* bundle of letters"),
        ('["shopctl orders wipe', '["shopctl wipe|-w', "`match` has .* mixes operands"),
        ('["shopctl orders wipe', '["shopctl wipe | purge', "`match` has .* is empty"),
        ("shopctl -e|--env=test", "shopcl --env=test", "`unless` has .* that `match` names"),
        ("shopctl -e|--env=test", "--env=test", "`unless` has .* a program's name"),
        ("-e --env", "-e, --env", 'program "shopctl": `options` has "-e,"'),
        ("dry_run", "dry-run", 'program "shopctl": unknown field `dry-run`'),
        ("[programs.shopctl]", "[programs.shopcl]", 'program "shopcl": no pattern'),
        ("[rules.", "[rule.", "unknown field `rule`"),
        ("shop-wipe", "privilege", 'rule "privilege" has the id of another rule'),
    ],
)
def test_a_mistake_is_named_with_its_file(write, old, new, named):
    with pytest.raises(ConfigError, match=rf"shop\.toml: .*(?s:.*){named}"):
        ShellClassifier(rule_files=[write(SHOP.replace(old, new))])


def test_other_mistakes_are_named(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.toml: cannot be read"):
        ShellClassifier(rule_files=[tmp_path / "absent.toml"])
    with pytest.raises(TypeError, match="rule_files"):
        ShellClassifier(rule_files=[1])
    with pytest.raises(TypeError, match="destructive"):
        ShellRule(id="a", command="a", destructive="yes")
    with pytest.raises(ConfigError, match=r"the nearest ids are helm-uninstall, [^,]+, [^,]+$"):
        ShellClassifier(overrides={"helm-uninstal": "off"})


def test_wildcards_match_as_fnmatch_does():
    chance = random.Random(3)
    for _ in range(300):
        pattern = "".join(chance.choices("aé*?", k=chance.randint(1, 6)))
        classifier = ShellClassifier(rules=[ShellRule(id="x", command="x", args=[pattern])])
        for _ in range(20):
            word = "".join(chance.choices("aé\n", k=chance.randint(0, 6)))
            is_blocked = classifier.classify(f"x '{word}'").verdict == "block"
            assert is_blocked == fnmatch.fnmatchcase(word, pattern), (pattern, word)
