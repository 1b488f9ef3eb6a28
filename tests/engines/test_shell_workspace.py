"""Deletions in and around a workspace, and the narrow rules. No command here is run."""

import random

import pytest

from deerflow_core import ShellClassifier

WHOLE, OUTSIDE = "delete-workspace", "delete-outside-workspace"


def rules(command, **options):
    return [finding.rule for finding in ShellClassifier(**options).classify(command).findings]


@pytest.mark.parametrize(
    "workspace",
    ["/srv/a/proj", "/tmp/a/proj", "/home/sam/proj", "~/proj", "/build/proj", "/mnt/c/a/proj"],
)
@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("rm -rf *", WHOLE),
        ("rm -rf .", WHOLE),
        ("rm -f ./*", WHOLE),
        ("rm -rf ../proj", WHOLE),
        ("rm -rf ../pro*", WHOLE),
        ('rm -rf "$PWD"', WHOLE),
        ("cd src && rm -rf ../*", WHOLE),
        ("rm -rf !(keep)", WHOLE),
        ("find . -delete", WHOLE),
        ("find . -type f | xargs rm", WHOLE),
        ("find . -mindepth 1 ! -name .env -exec rm -rf {} +", WHOLE),
        ("rsync -a --delete /tmp/new/ .", WHOLE),
        ("rm -rf .git", "delete-git-directory"),
        ("rm -rf .*", "delete-git-directory"),
        ("rm /data/report.csv", OUTSIDE),
        ("unlink /var/log/app.log", OUTSIDE),
        ("shred /data/$NAME", OUTSIDE),
        ("find /data -mtime +7 -delete", OUTSIDE),
        ("rm -rf ~/other/src", OUTSIDE),
        ("rm -rf src tests/*.py *.txt", None),
        ("cd src && rm -rf *", None),
        ("find . -name '*.txt' -delete", None),
        ("rm -rf /tmp/x /var/tmp/x /private/tmp/x /var/folders/x /dev/shm/x $TMPDIR/x", None),
        ("rm -rf /var/lib/apt/lists/* ~/.cache/pip ~/.npm ../other/node_modules", None),
        ("find / -name '*.pyc' -delete", None),
        ('rm -rf "$DIR" ../"$(cat name)"; cd "${DIR:?}" && rm -rf *', None),
        ('cd "$DIR" && rm -rf *', "empty-variable-path"),
        ('cd "$(mktemp -d)" && rm -rf *; cd "$DIR" && rm -rf src *.txt', None),
        ("rm -rf $(ls -A)", WHOLE),
        ("rm -rf `pwd`/*", WHOLE),
        ("ls | xargs rm -rf", WHOLE),
        ("ls | grep -v keep | xargs -I{} rm -rf {}", WHOLE),
        ('ls | while read -r f; do rm -rf "$f"; done', WHOLE),
        ("git ls-files -z | xargs -0 rm", WHOLE),
        ("ls *.txt | xargs rm; ls | grep old | xargs rm; ls src | xargs rm; rm $(ls src)", None),
        ("ls -t | tail -n +6 | xargs rm; ls | xargs -a list rm; git ls-files -o | xargs rm", None),
        ("pushd src; pushd a; popd; popd; rm -rf *", WHOLE),
        ("cd src && cd - && rm -rf *", WHOLE),
        ("pushd src; pushd a; popd; rm -rf *", None),
        ("cd src; (cd a); cd b; cd -; rm -rf *", None),
        ("python -c \"os.chdir('src'); shutil.rmtree('.')\"", None),
        ("python -c \"import subprocess; subprocess.run('rm -r *', shell=True, cwd=d)\"", None),
        (
            "rm -rf /opt/conda/pkgs /opt/py/site-packages/a /var/lib/dpkg/lock* /data/pip_cache",
            None,
        ),
        ("mv /data/a /data/b; rmdir /data/c", None),
        ("ssh box 'rm -rf /data/a *'; docker exec web rm -rf /srv/a", None),
    ],
)
def test_deletions_given_a_workspace(workspace, command, rule):
    findings = ShellClassifier(workspace=workspace).classify(command).findings
    expected = [(rule, "warn", True)] if rule else []
    assert [(found.rule, found.verdict, found.destructive) for found in findings] == expected


@pytest.mark.parametrize(
    ("workspace", "command", "expected"),
    [
        ("/srv/a/proj", "rm -rf /srv", [WHOLE]),
        ("/srv/a/proj", "rm -rf ../proj2", [OUTSIDE]),
        ("/build/proj", "rm -rf ../other", [OUTSIDE]),
        ("/tmp/proj", "rm -rf /tmp/*", [WHOLE]),
        ("/tmp/proj", "rm -rf ../other", []),
        ("/home/sam/proj", "rm -rf ~/proj", [WHOLE]),
        ("/home/sam/proj", "rm -rf ~/proj/src", []),
        ("/home/sam/proj", "rm -rf /home/kim/proj/src", [OUTSIDE]),
        ("/home/sam/Documents", "rm *.txt", []),
        ("/root", "rm -rf clone *.txt", []),
        ("/root", "rm -rf Documents", ["delete-home-folder"]),
        ("/root", "rm -rf *", ["destroy-critical-path"]),
        ("/mnt/c/proj", "rm -rf C:/proj/src", []),
        ("/", "rm -rf /data/a", []),
        ("/usr/lib/app", "echo a > b; rm -r c", []),
        ("/usr/lib/app", "echo a > ../b", ["write-system-file"]),
        ("/etc/nginx", "ssh box 'echo a > /etc/nginx/b'", ["write-system-file"]),
        ("/etc", "echo a > passwd", ["write-system-file"]),
        (None, "rm -rf * ../other /data/a", []),
    ],
)
def test_where_the_workspace_lies(workspace, command, expected):
    assert rules(command, workspace=workspace) == expected


def test_a_loop_that_tests_its_items_is_not_blocked_for_all_of_them():
    assert rules('for d in /opt/*; do rm -rf "$d"; done') == ["destroy-critical-path"]
    assert rules('for d in /opt/*; do [ -e "$d/stale" ] && rm -rf "$d"; done') == []


def test_a_path_is_judged_the_same_however_it_is_spelled():
    rng = random.Random(19)
    for _ in range(300):
        names = rng.choices(["srv", "proj", "tmp", "build", ".git", "a"], k=rng.randint(1, 4))
        spelled = "".join(rng.choice(["/", "//", "/./", "/x/../"]) + name for name in names)
        expected = rules("rm -r /" + "/".join(names), workspace="/srv/proj")
        assert rules(f"rm -r {spelled}/", workspace="/srv/proj") == expected, spelled
        assert rules(f"rm -r ../..{spelled}", workspace="/srv/proj") == expected, spelled


@pytest.mark.parametrize(
    ("command", "narrow", "wide"),
    [
        (" \n", "blank-command", "invalid-input"),
        ("echo x >> /etc/hosts", "write-etc-config", "write-system-file"),
        ("cp site.conf /etc/nginx/conf.d/", "write-etc-config", "write-system-file"),
        ("tee /etc/apt/sources.list.d/$NAME.list", "write-etc-config", "write-system-file"),
        ("rm /etc/nginx/sites-enabled/default", "write-etc-config", "write-system-file"),
    ],
)
def test_a_narrow_rule_exists_once_it_is_named(command, narrow, wide):
    assert ShellClassifier().classify(command).verdict == "block"
    assert rules(command) == [wide]
    assert rules(command, overrides={wide: "off"}) == []
    assert rules(command, overrides={narrow: "off"}) == []
    assert rules(command, overrides={wide: "off", narrow: "warn"}) == [narrow]


@pytest.mark.parametrize(
    "command",
    [
        "ls\0",
        *(f"tee /etc/{name}" for name in ["passwd", "sudoers.d/a", "pam.d/su", "ssh/sshd_config"]),
        *(f"tee /etc/{name}" for name in ["cron.d/a", "ld.so.preload", "fstab", "profile.d/a.sh"]),
        *(f"tee /etc/{name}" for name in ["*", "pass*", "$NAME", "nginx/../group", "../bin/ls"]),
        "cp passwd /etc",
        "cp -r conf/. /etc",
    ],
)
def test_the_rest_of_the_wider_rule_still_blocks(command):
    classifier = ShellClassifier(overrides={"blank-command": "off", "write-etc-config": "warn"})
    assert classifier.classify(command).verdict == "block"
