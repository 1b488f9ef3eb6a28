"""The shell classifier beside `shlex.split`, which only splits words. Nothing is run."""

import json
import shlex
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from timing import Row, best, show

from deerflow_core import ShellClassifier

CASES = Path(__file__).parent.parent / "tests" / "cases" / "shell.jsonl"
SIZE = 50_000
SHAPES = {
    "a heredoc of source code": ("cat > f <<'E'\n", "total = price * count\n"),
    "an && chain": ("", "touch file && "),
    "one-letter commands": ("", "a; "),
    "a cd chain": ("", "cd a; rm b; "),
    "repeated eval": ("", "eval "),
    "variables": ("", 'd=build; rm -rf "$d"/*; '),
    "inline Python": ("python - <<'E'\n", "shutil.rmtree('build')  # Clean up.\n"),
    "SQL for a client": ("psql <<'E'\n", "DELETE FROM orders WHERE id = 7;\n"),
    "brace expansion": ("rm ", "{a,b}{c,d} "),
}


def splits(command: str) -> bool:
    try:
        shlex.split(command)
    except ValueError:
        return False
    return True


def each(work: Callable[[str], object], commands: list[str]) -> None:
    for command in commands:
        work(command)


def measure() -> list[Row]:
    classifier = ShellClassifier()
    cases = [json.loads(line) for line in CASES.read_text("utf-8").splitlines()]
    for case in cases:
        assert classifier.classify(case["command"]).verdict == case["verdict"], case
    commands = [case["command"] for case in cases if splits(case["command"])]
    rows = []
    for name, chosen in (
        ("a labelled command", commands * 10),
        ("a command under 100 characters", [one for one in commands if len(one) < 100] * 10),
    ):
        ours, theirs = best(
            partial(each, classifier.classify, chosen), partial(each, shlex.split, chosen)
        )
        rows.append(Row("shell", name, ours / len(chosen), "shlex.split", theirs / len(chosen)))

    chosen, in_workspace = commands * 10, ShellClassifier(workspace="/home/sam/app")
    for name, work in (
        ("a labelled command, with a workspace", in_workspace.classify),
        ("a labelled command, and its effects", lambda one: classifier.classify(one).reads),
    ):
        ours, theirs = best(partial(each, work, chosen), partial(each, shlex.split, chosen))
        rows.append(Row("shell", name, ours / len(chosen), "shlex.split", theirs / len(chosen)))

    batch = commands * 100
    ours, theirs = best(
        partial(classifier.classify_many, batch),
        lambda: [classifier.classify(command) for command in batch],
        clock=time.perf_counter,
    )
    name = f"classify_many, {len(batch):,} commands"
    rows.append(Row("shell", name, ours, "classify in a loop", theirs, "wall time"))

    # The allocator keeps the small text's memory between rounds, and returns the large one's to
    # the system. Page faults, not more work, are what can take the ratio above ten.
    for name, (head, unit) in SHAPES.items():
        small, large = (head + unit * (size // len(unit)) + "x" for size in (SIZE, SIZE * 10))
        ours, tenfold, theirs = best(
            partial(classifier.classify, small),
            partial(classifier.classify, large),
            partial(shlex.split, small),
            rounds=3,
        )
        note = f"ten times the text takes {tenfold / ours:.1f} times as long"
        rows.append(Row("shell", f"50 KB, {name}", ours, "shlex.split", theirs, note))
    return rows


if __name__ == "__main__":
    show(measure())
