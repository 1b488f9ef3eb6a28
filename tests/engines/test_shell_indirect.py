"""Commands behind runners, other machines, variables and inline code. None is run."""

import copy
import json
import pickle
import random
import shlex

import pytest

from deerflow_core import Classification, Finding, ShellClassifier

classify = ShellClassifier().classify

COMMANDS = [
    "rm -rf /",
    "git reset --hard",
    "git stash clear",
    "terraform destroy",
    "psql -c 'DROP TABLE orders'",
    "chmod 777 x",
    "ls -l",
    "rm -rf build",
]
LAYERS = [
    lambda line: f"uv run sh -c {shlex.quote(line)}",
    lambda line: f"npx -c {shlex.quote(line)}",
    lambda line: f"ssh box {shlex.quote(line)}",
    lambda line: f"docker exec web bash -c {shlex.quote(line)}",
    lambda line: f"kubectl exec web -- sh -c {shlex.quote(line)}",
    lambda line: f'LINE={shlex.quote(line)}; eval "$LINE"',
    lambda line: "python -c " + shlex.quote(f"import os; os.system({line!r})"),
    lambda line: "node -e " + shlex.quote(f"cp.execSync({json.dumps(line)})"),
]


def rules(command, classify=classify):
    return [finding.rule for finding in classify(command).findings]


def test_a_command_is_judged_as_it_would_be_alone_under_any_layers():
    chance = random.Random(19)
    for _ in range(1000):
        wrapped = command = chance.choice(COMMANDS)
        for layer in chance.choices(LAYERS, k=chance.randint(1, 3)):
            wrapped = layer(wrapped)
        assert rules(wrapped) == rules(command), wrapped
        assert not classify(wrapped).read_only, wrapped


@pytest.mark.parametrize(
    ("command", "part"),
    [
        ("ssh box 'cd app; git reset --hard; ls'", "git reset --hard"),
        ("""python -c 'x = "é"; shutil.rmtree("/opt"); y = 1'""", 'shutil.rmtree("/opt")'),
        ("python <<'E'\nx = 1\nos.system('reboot')\nE", "os.system('reboot')"),
        ('D=/; rm -rf "$D"; ls', 'rm -rf "$D"'),
    ],
)
def test_the_span_is_the_offending_part(command, part):
    finding = classify(command).findings[0]
    assert command[finding.start : finding.end] == part


@pytest.mark.parametrize(
    ("command", "effects"),
    [
        ("F=.env; cat $F", {"reads": (".env",)}),
        ("for f in a b; do cat $f; done", {"reads": ("a", "b")}),
        ('D=out; echo > "$D/$NAME" 2> /dev/null', {"writes": ("out/$NAME",)}),
        ("uv run --directory app rm old", {"deletes": ("app/old",)}),
        ("source .env; python run.py", {"reads": (".env", "run.py")}),
        (
            """python -c 'open(".env").read(); open("o", "w")'""",
            {"reads": (".env",), "writes": ("o",)},
        ),
        ("""node -e 'fs.unlinkSync("a")'""", {"deletes": ("a",)}),
        (
            "ssh me@Box 'rm /srv/a' > log",
            {"writes": ("log",), "deletes": ("Box:/srv/a",), "hosts": ("box",)},
        ),
        ("docker exec -w /app web cat a", {"reads": ("web:/app/a",)}),
        ("echo > /dev/tcp/example.com/80", {"hosts": ("example.com",)}),
        ('curl "$URL"', {"hosts": ("$URL",)}),
    ],
)
def test_effects_are_found_there_too(command, effects):
    result = classify(command)
    found = {name: getattr(result, name) for name in ("reads", "writes", "deletes", "hosts")}
    assert {name: value for name, value in found.items() if value} == effects


@pytest.mark.parametrize(
    "command",
    [
        "timeout 5 nice ls | xargs wc -l",
        "bash -lc 'cd src && cat a 2>&1 >/dev/null'",
        "LC_ALL=C sort a",
        'for f in *.py; do echo "${f%.py}"; head -n $((2 * 3)) "$f"; done',
        '[[ -f a ]] && cat "$(pwd)/a"',
        "command -v git",
        "env",
    ],
)
def test_what_only_runs_readers_is_read_only(command):
    assert classify(command).read_only


@pytest.mark.parametrize(
    "command",
    [
        *("sudo ls", "nohup ls", "./env ls", "/usr/bin/time -o t ls", "timeout $T ls"),
        *("uv run ls", "ssh box ls", "docker exec web ls", "./tool --help", "rm --version x"),
        *("bash script.sh", "sh", "source a", "eval ls", "python -c 1", 'sh -c "cat $F"'),
        *("PATH=. ls", "GIT_PAGER=x git log", "for PATH in .; do ls; done", "ls() { cat a; }"),
        *("c=ls; $c", 'c="rm a"; false && c=ls; sh -c "$c"', "o=-name; find . $o"),
        *("ls | xargs sed -n 1p", "ls | xargs -I{} sh -c 'cat {}'", "echo $(touch a)"),
        *("echo $((x))", "echo ${a[x]}", "echo ${x@P}", "echo ${X:=a}", "((x))", "[[ x -eq 1 ]]"),
        *("ls > a", "ls <> a", "cat < /dev/tcp/example.com/80", "ls; 'open", "ls\0", "$(" * 99),
    ],
    ids=ascii,
)
def test_what_might_do_more_is_not(command):
    assert not classify(command).read_only


def test_an_allow_list_covers_what_it_covered_and_trusts_no_variable():
    classify = ShellClassifier(allow_only=["uv run", "ssh", "python", "ls"]).classify
    for command in ("uv run pytest", "ssh box df", "python -c 'os.system(\"df\")'"):
        assert rules(command, classify) == []
    assert rules("uv run rm -rf /", classify) == ["destroy-critical-path"]
    assert rules("c=rm; ls x && c=ls; $c", classify) == ["not-allowed"]


@pytest.mark.parametrize(
    "command",
    [
        "a=x; " + "a=$a$a; " * 5000,
        "a=" + "x" * 50_000 + "; " + "echo $a; " * 10_000,
        "for a in 1 2 3 4; do " * 40 + "ls" + "; done" * 40,
    ],
    ids=["doubling", "repeating", "nested loops"],
)
def test_values_that_multiply_become_unknown_and_the_rest_is_judged(command):
    result = classify(f"{command}\nreboot")
    assert [finding.rule for finding in result.findings] == ["system-power"]


def test_a_result_keeps_its_effects_when_copied_and_equals_one_built_without_them():
    result = classify("git reset --hard > log; cat a; rm b; curl example.com")
    for clone in (copy.deepcopy(result), pickle.loads(pickle.dumps(result)), eval(repr(result))):
        assert repr(clone) == repr(result)
        assert (clone.writes, clone.findings[0].destructive) == (("log",), True)
    names = ("rule", "verdict", "start", "end", "reason", "hint")
    built = Finding(**{name: getattr(result.findings[0], name) for name in names})
    assert {Classification(findings=[built])} == {result}
    assert (Classification().read_only, Classification().reads) == (False, ())


def test_a_glob_with_several_stars_can_name_the_workspace():
    assert rules("rm -rf ../*p*", ShellClassifier(workspace="/srv/app").classify) == [
        "delete-workspace"
    ]


def test_the_top_of_the_repository_is_taken_for_the_workspace():
    classify = ShellClassifier(workspace="/srv/app").classify
    assert rules('rm -rf "$(git rev-parse --show-toplevel)"', classify) == ["delete-workspace"]
    assert rules('cd /tmp/a && rm -rf "$(git rev-parse --show-toplevel)"', classify) == []
