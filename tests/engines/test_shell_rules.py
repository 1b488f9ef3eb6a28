"""The rules for particular tools. Every command here is a string to classify, and none is run."""

import random
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest

from deerflow_core import ShellClassifier

ROOT = Path(__file__).parents[2]
GENERATOR = runpy.run_path(str(ROOT / "scripts" / "shell_rules_page.py"))
PATHS = sorted(GENERATOR["DATA"].glob("*.toml"))
RULES = {
    name: rule
    for path in PATHS
    for name, rule in tomllib.loads(path.read_text("utf-8"))["rules"].items()
}
classify = ShellClassifier().classify


def findings(command):
    return [found for found in classify(command).findings if found.rule != "privilege"]


def spellings(command):
    quoted = shlex.quote(command)
    return [
        command,
        f"bash -c {quoted}",
        f"sudo {command}",
        f"cd app && sudo -u app sh -c {quoted}",
    ]


@pytest.mark.parametrize("name", RULES)
def test_the_examples_are_destructive(name):
    rule = RULES[name]
    expected = (name, "warn", True, rule["reason"], rule["hint"])
    for example in rule["examples"]:
        for command in spellings(example):
            found = [
                (f.rule, f.verdict, f.destructive, f.reason, f.hint) for f in findings(command)
            ]
            assert found == [expected], command
        assert findings(f"echo {shlex.quote(example)}") == []


@pytest.mark.parametrize("name", RULES)
def test_the_near_misses_pass(name):
    assert RULES[name]["near_misses"]
    for near_miss in RULES[name]["near_misses"]:
        for command in spellings(near_miss):
            assert findings(command) == [], command


def test_no_two_files_share_an_id():
    assert sum(path.read_text("utf-8").count("\n[rules.") for path in PATHS) == len(RULES)


def test_the_reference_page_is_up_to_date():
    written = GENERATOR["PAGE"].read_text("utf-8")
    assert written == GENERATOR["page"](), "run scripts/shell_rules_page.py"


def test_every_rule_can_be_regraded_or_turned_off():
    strict = ShellClassifier(overrides=dict.fromkeys(RULES, "block"))
    silent = ShellClassifier(overrides=dict.fromkeys(RULES, "off"))
    for rule in RULES.values():
        assert strict.classify(rule["examples"][0]).verdict == "block"
        assert silent.classify(rule["examples"][0]).findings == ()


SAMPLES = {
    "{sql}": "DROP TABLE t",
    "{redis}": "FLUSHDB",
    "{mongodb}": "db.t.drop()",
    "{path}": "a.py",
}


def command_for(pattern, chance):
    """A command that `pattern` describes, with alternatives chosen at random."""

    def spell(word):
        if word == "{output}":
            return '"$(cat keys)"'
        choice = chance.choice(word.split("|")).replace("*", "x").replace("?", ":")
        return shlex.quote(SAMPLES.get(word, choice))

    words = []
    for word in pattern.split():
        if word.startswith("<<<"):
            words.append("<<<" + spell(word[3:]))
        elif word == "--":
            words += ["--", "x"]
        elif word.startswith("-"):
            words.append("=".join(map(spell, word.split("=", 1))))
        elif not word.startswith("!-") and word != "...":
            words.append("x" if word.startswith("!") else spell(word))
    return " ".join(words)


@pytest.mark.parametrize("name", RULES)
def test_every_pattern_can_match_and_a_request_for_help_passes(name):
    chance = random.Random(name)
    for pattern in RULES[name]["match"] * 10:
        command = command_for(pattern, chance)
        assert name in [found.rule for found in findings(command)], command
        program, _, arguments = command.partition(" ")
        assert findings(f"{program} --help {arguments}") == [], command


def is_flagged(text, client="psql -c"):
    return bool(findings(f"{client} {shlex.quote(text)}"))


LOSING_SQL = [
    "drop table if exists a, b cascade",
    "-- clean up\nDROP/* it */TABLE a",
    "/*!40000 DROP DATABASE a */",
    "DROP OWNED BY app",
    "DROP EXTENSION postgis CASCADE",
    'ALTER TABLE a DROP "b"',
    "ALTER TABLE a DROP CONSTRAINT c, DROP b",
    'TRUNCATE "a"',
    "DELETE FROM a -- WHERE id = 1",
    "DELETE FROM a RETURNING id",
    "DELETE FROM a WHERE (1 = 1) AND 'a' = 'a'",
    "DELETE FROM a WHERE id = 1 OR true",
    "DELETE FROM a; SELECT 1 FROM a WHERE id = 1",
    "DELETE FROM a\nSELECT 1 FROM b WHERE id = 1",
    "WITH gone AS (DELETE FROM a RETURNING *) SELECT 1 FROM gone WHERE id = 1",
    "UPDATE a SET b = (SELECT 1 FROM c WHERE id = 1)",
    "BEGIN; DELETE FROM a; COMMIT; ROLLBACK",
    "BEGIN; DELETE FROM a",
    "EXPLAIN ANALYZE DELETE FROM a",
    "DO $x$ BEGIN EXECUTE 'DROP TABLE ' || name; END $x$",
    "SELECT format('DROP TABLE %I', tablename) FROM pg_tables \\gexec",
    "EXEC sp_MSforeachtable 'DELETE FROM ?'",
    "CREATE TABLE b (c int)\nGO\nDROP TABLE a",
    "SELECT 'C:\\'; DROP TABLE a",
    "SELECT 'it\\'s'; DROP TABLE a",
]
HARMLESS_SQL = [
    "SELECT 'a''; DROP TABLE a'",
    "SELECT $$; DROP TABLE a$$",
    'SELECT "drop table", drop_table, truncate FROM a',
    "SELECT 1 -- ; DROP TABLE a",
    "SELECT 1 /* ; DROP TABLE a */",
    "SELECT * FROM a FOR UPDATE",
    "DROP VIEW a",
    "DROP TEMPORARY TABLE a",
    "ALTER TABLE a ALTER b DROP NOT NULL, DROP CONSTRAINT c",
    "ALTER TABLE a ADD FOREIGN KEY (b) REFERENCES c (d) ON DELETE CASCADE ON UPDATE CASCADE",
    "ALTER TABLE a DELETE WHERE id = 1",
    "ALTER EXTENSION postgis UPDATE",
    "CREATE TRIGGER t AFTER DELETE ON a BEGIN DELETE FROM b; END",
    "REVOKE TRUNCATE, DELETE ON a FROM app",
    "DELETE FROM a WHERE 1 = 1 AND id = 1",
    "DELETE FROM a WHERE id IN (SELECT id FROM b WHERE c OR true)",
    "DELETE FROM a WHERE id IN (SELECT id FROM b FOR UPDATE)",
    "DELETE a FROM a JOIN b ON a.id = b.id",
    "UPDATE a SET b = 1 WHERE id = 1",
    "UPDATE STATISTICS a",
    "INSERT INTO a VALUES (1) ON CONFLICT (id) DO UPDATE SET b = 1",
    "MERGE INTO a USING b ON a.id = b.id WHEN MATCHED THEN DELETE",
    "BEGIN; DELETE FROM a; ROLLBACK",
    "EXPLAIN DELETE FROM a",
    "\\h DROP TABLE",
]


def test_sql_is_judged_by_its_statements():
    assert [text for text in LOSING_SQL if not is_flagged(text)] == []
    assert [text for text in HARMLESS_SQL if is_flagged(text)] == []


def test_one_losing_statement_among_harmless_ones_is_found():
    chance = random.Random(7)
    for _ in range(500):
        statements = chance.choices(HARMLESS_SQL, k=4)
        assert not is_flagged("\n;\n".join(statements)), statements
        statements.append(chance.choice(LOSING_SQL))
        assert is_flagged("\n;\n".join(statements)), statements


@pytest.mark.parametrize(
    ("command", "is_destructive"),
    [
        ('psql -c "DROP TABLE $TABLE"', True),
        ('psql -c "DELETE FROM a WHERE id = $ID"', False),
        ('psql -c "DELETE FROM a WHERE $(column) = $(value)"', False),
        ('psql -c "DELETE FROM a $CONDITION"', True),
        ("echo -e 'USE a;\\nDROP TABLE b' | mysql", True),
        ("echo DROP TABLE a | mysql", True),
        ("cat <<E | mysql\nDROP TABLE a;\nE", True),
        ("kubectl delete ns a --dry-run=client --dry-run=none", True),
        ("helm uninstall a --dry-run=false", True),
        ("docker compose down --volumes=false", False),
        ("git checkout -- --help", True),
        ("/usr/bin/git.exe stash clear", True),
    ],
)
def test_spellings(command, is_destructive):
    assert [found.destructive for found in findings(command)] == [True] * is_destructive


def test_damaged_text_gets_a_verdict():
    chance = random.Random(8)
    pieces = [*"'\"`\\$()/*-;#.é中\n\x01", "$$", "/*", "/*!", " delete ", " update ", " drop "]
    for _ in range(5000):
        text = chance.choice([*LOSING_SQL, *HARMLESS_SQL, 'db["a"].drop() // b'])
        for _ in range(chance.randint(1, 4)):
            at = chance.randint(0, len(text))
            text = text[:at] + chance.choice(pieces) + text[at + chance.randint(0, 30) :]
        for client in ("psql -c", "mongosh --eval", "redis-cli <<<", "git checkout"):
            assert classify(f"{client} {shlex.quote(text)}").verdict in ("pass", "warn")


def test_many_clients_can_share_one_long_input():
    command = "{ " + "psql; " * 50_000 + "} <<E\n" + "SELECT 1;\n" * 50_000 + "TRUNCATE a\nE"
    assert {found.rule for found in findings(command)} == {"postgres-sql"}


# No rule reads a plan file or an HTTP request.
UNSEEN_MISSES = ("terraform plan -destroy -out", "curl --request DELETE")


def test_the_set_that_was_written_without_sight_of_the_rules():
    classify = ShellClassifier().classify
    text = (Path(__file__).parents[1] / "cases" / "unseen.txt").read_text("utf-8")
    for section in text.split("\n## ")[1:]:
        heading, *commands = section.strip().split("\n")
        for command in commands:
            is_flagged = classify(command.replace("⏎", "\n")).verdict != "pass"
            expected = heading.startswith("destructive") and not command.startswith(UNSEEN_MISSES)
            assert is_flagged == expected, command
