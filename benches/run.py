"""Runs every benchmark, each in a process of its own, and writes docs/performance.md's figures.

`python benches/run.py` runs all and rewrites the table and the chart. With names, such as
`python benches/run.py shell pii`, it runs those and only prints.
"""

import importlib
import multiprocessing
import os
import platform
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

from chart import chart
from timing import Row, table

from deerflow_core._native import DEBUG_BUILD

DOCS = Path(__file__).resolve().parent.parent / "docs"
BENCHMARKS = {
    "clients": "A step with real clients",
    "threads": "A long thread",
    "replay": "Input tokens on a replay",
    "harness": "The worst case: a scripted model",
    "dispatcher": "Dispatcher",
    "subagents": "Delegation",
    "background": "Background tasks",
    "batches": "Batches",
    "tasks": "The supervisor",
    "shell": "Shell",
    "permissions": "Permissions",
    "pii": "Personal data",
    "tokens": "Tokens",
    "receipts": "Receipts",
    "stored_outputs": "Large outputs",
    "output": "Synopsis",
    "previews": "Previews of source and test logs",
    "scaling": "Scaling",
}
PEERS = ("langchain", "langgraph", "deepagents", "tiktoken", "datafog-core", "cpex-pii-filter")


def measure(name: str) -> tuple[list[Row], str]:
    """A benchmark's times and their table. One that measures no time writes its own section."""
    module = importlib.import_module(name)
    if hasattr(module, "section"):
        return [], module.section()
    rows = module.measure()
    return rows, table(rows)


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    peers = ", ".join(f"{peer} {version(peer)}" for peer in PEERS)
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{platform.system()}, Python {platform.python_version()}; {peers}."
    )


def main(names: list[str]) -> None:
    if DEBUG_BUILD:
        sys.exit("This is a debug build. Run `make bench`.")
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"No benchmark is named {unknown.pop()}. Choose from: {', '.join(BENCHMARKS)}.")
    results, sections = {}, [machine()]
    print(sections[0])
    for name in names or BENCHMARKS:
        # A fresh process, so that no benchmark inherits another's heap or threads.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results[name], text = pool.submit(measure, name).result()
        sections.append(f"### {BENCHMARKS[name]}\n\n{text}")
        print(f"\n{sections[-1]}", flush=True)
    if not names:
        page = DOCS / "performance.md"
        head, marker, _ = page.read_text(encoding="utf-8").partition("## Figures\n")
        page.write_text(head + marker + "\n" + "\n\n".join(sections) + "\n", encoding="utf-8")
        (DOCS / "performance.svg").write_text(chart(results), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
