"""How the cost grows with the input, what a second core gains, and what importing takes.

The second core's rows are wall-clock times, so run this alone on a quiet machine.
"""

import asyncio
import functools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import Row, best, paired, show

import deerflow_core as core
from deerflow_core._native import ReceiptSigner

Work = Callable[[], object]
KEY = bytes(range(32))


def log(lines: int) -> str:
    levels = ["INFO"] * 49 + ["ERROR"]
    return "".join(
        f"2026-01-01 10:{n % 60:02}:07 {levels[n % 50]} order {n} of ana{n}@northwind.com "
        f"took {n % 977} ms on shard {n % 13}\n"
        for n in range(lines)
    )


def table(rows: int) -> str:
    return "id,name,amount\n" + "".join(f'{n},"Lee, A{n}",{n % 977}.50\n' for n in range(rows))


def records(count: int) -> str:
    return json.dumps([{"id": n, "tags": ["a", "b"], "size": n / 7} for n in range(count)])


def json_lines(count: int) -> str:
    return "".join(f'{{"id": {n}, "tags": ["a", "b"], "size": {n / 7}}}\n' for n in range(count))


def commands(count: int) -> list[str]:
    return [f"cd src/{n} && grep -rn 'TODO {n}' . | sort > /tmp/out{n}" for n in range(count)]


def calling(function: Callable[..., object], make: Callable[[int], object]):
    def prepare(size: int) -> Work:
        given = make(size)
        return lambda: function(given)

    return prepare


def engines(folder: str) -> dict[str, tuple[Callable[[int], Work], int]]:
    """By case, what prepares the work for a size, and the smaller size."""
    shell = core.ShellClassifier()
    redactor, counter, store = core.Redactor(), core.TokenCounter(), core.OutputStore(folder)

    def ledger(count: int) -> Path:
        signer, path = ReceiptSigner(KEY), Path(folder, f"{count}.jsonl")
        lines = [signer.close("read_file", {"path": "a"}, "ok") for _ in range(count)]
        core.ReceiptLedger._from_state(lines, [], KEY).export(path)
        return path

    def lines(count: int) -> list[str]:
        return log(count).splitlines()

    return {
        "classify, a script": (calling(shell.classify, lambda n: "\n".join(commands(n))), 1500),
        "classify_many": (calling(shell.classify_many, commands), 5000),
        "redact, a log": (calling(redactor.redact, log), 5000),
        "redact, only digits": (calling(redactor.redact, lambda n: "4111 " * n), 5000),
        "redact_many": (calling(redactor.redact_many, lines), 5000),
        "count, a log": (calling(counter.count, log), 5000),
        "count, one word": (calling(counter.count, lambda n: "ab" * n), 50_000),
        "count_many": (calling(counter.count_many, lines), 5000),
        "synopsis, a log": (calling(core.synopsis, log), 20_000),
        "synopsis, a table": (calling(core.synopsis, table), 50_000),
        "synopsis, JSON": (calling(core.synopsis, records), 20_000),
        "synopsis, JSON Lines": (calling(core.synopsis, json_lines), 20_000),
        "store and search": (
            calling(lambda text: store.search(store.put(text), "shard 12"), log),
            10_000,
        ),
        "load and verify a ledger": (
            calling(lambda path: core.ReceiptLedger.load(path, KEY).verify(), ledger),
            5000,
        ),
    }


def graphs() -> dict[str, tuple[Callable[[int, bool], Work], int]]:
    """The same for whole runs, which are prepared with the guards or without."""
    from langchain.agents import create_agent
    from langchain_core.messages import AIMessage, HumanMessage
    from langchain_core.tools import tool

    from deerflow_core.testing import ScriptedModel, tool_call

    @tool
    async def echo(text: str) -> str:
        """Returns the text."""
        return text

    def running(guarded: bool, history: list, turns: list) -> Work:
        def reply(request):
            return next(script)

        def work() -> None:
            nonlocal script
            script = iter([*turns, "Done."])
            model.requests.clear()
            state = asyncio.run(agent.ainvoke({"messages": history}))
            assert state["messages"][-1].text == "Done."

        script, model = iter(()), ScriptedModel(reply, usage=(1000, 20))
        budget = core.TokenBudgetMiddleware(run_limit=10**12)
        harness = core.Harness(token_budget=budget, tool_output=False)
        agent = create_agent(model, [echo], middleware=[harness] if guarded else [])
        return work

    def calls(count: int, first: int = 0) -> list:
        return [tool_call("echo", text=f"part {first + n}") for n in range(count)]

    def history(size: int, guarded: bool) -> Work:
        kinds = (HumanMessage, AIMessage)
        earlier = [kinds[n % 2](f"Message {n}. " + "Some words. " * 30) for n in range(size + 1)]
        return running(guarded, earlier, calls(3))

    def values(size: int, guarded: bool) -> Work:
        turns = [tool_call("echo", text=f"to ana{n}@northwind.com") for n in range(3)]
        return running(guarded, [HumanMessage(log(size))], turns)

    def parallel(size: int, guarded: bool) -> Work:
        return running(guarded, [HumanMessage("Go.")], [calls(size)])

    def receipts(size: int, guarded: bool) -> Work:
        turns = [calls(size // 10, first) for first in range(0, size, size // 10)]
        return running(guarded, [HumanMessage("Go.")], turns)

    return {
        "messages of history": (history, 2000),
        "values in the vault": (values, 5000),
        "parallel calls": (parallel, 30),
        "receipts over ten steps": (receipts, 50),
    }


def tenfold(case: str, prepare: Callable[[int], Work], size: int) -> Row:
    small, large = best(prepare(size), prepare(10 * size), rounds=3)
    note = f"{large / small:.1f}× the time"
    return Row("Ten times the input", case, large, "a tenth, ten times", 10 * small, note)


def tenfold_run(case: str, prepare: Callable[[int, bool], Work], size: int) -> Row:
    works = [prepare(count, guarded) for guarded in (True, False) for count in (size, 10 * size)]
    small, large, bare_small, bare_large = best(*works, rounds=3)
    note = f"{large / small:.1f}× the time; a bare agent takes {bare_large / bare_small:.1f}×"
    case = f"a run with {10 * size:,} {case}"
    return Row("Ten times the input", case, large, "a tenth, ten times", 10 * small, note)


ON_CORES = (
    "classify_many",
    "redact, a log",
    "redact_many",
    "count, a log",
    "count_many",
    "synopsis, a log",
    "synopsis, a table",
    "synopsis, JSON Lines",
    "synopsis, JSON",
    "load and verify a ledger",
)


@functools.lru_cache(maxsize=1)
def large(folder: str, case: str) -> Work:
    prepare, size = engines(folder)[case]
    return prepare(10 * size)


def wall_time(folder: str, case: str) -> float:
    return best(large(folder, case), rounds=2, clock=time.perf_counter)[0]


def worker(threads: int) -> ProcessPoolExecutor:
    spawn = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, spawn, os.putenv, ("RAYON_NUM_THREADS", str(threads)))


def second_core() -> list[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as folder, worker(1) as one, worker(2) as two:
        for case in ON_CORES:
            # In short turns, since a shared machine's speed drifts from one second to the next.
            turns = (pool.submit(wall_time, folder, case).result() for pool in (one, two) * 21)
            alone, ours = paired(list(zip(turns, turns, strict=True)))
            rows.append(Row("A second core", case, ours, "one core", alone, "wall clock"))
    return rows


def python(code: str) -> str:
    return subprocess.check_output([sys.executable, "-c", code], text=True)


def importing() -> list[Row]:
    def seconds(statement: str, first: str = "", rounds: int = 5) -> float:
        code = f"{first}\nfrom time import perf_counter as now\nt = now()\n{statement}\n"
        return min(float(python(code + "print(now() - t)")) for _ in range(rounds))

    peer = "from langchain.agents import create_agent"
    theirs = seconds(peer, rounds=2)
    names = "from deerflow_core import Redactor, ShellClassifier, TokenCounter, synopsis"
    cases = {
        "import deerflow_core": seconds("import deerflow_core"),
        "four engines": seconds(names),
        "Harness, after LangChain": seconds("from deerflow_core import Harness", peer, rounds=2),
    }
    return [
        Row("Import", case, ours, "langchain.agents", theirs, "wall clock")
        for case, ours in cases.items()
    ]


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        rows = [tenfold(case, *how) for case, how in engines(folder).items()]
    rows += [tenfold_run(case, *how) for case, how in graphs().items()]
    return rows + second_core() + importing()


if __name__ == "__main__":
    show(measure())
