"""What a batch costs its lead, and whether an item's CPU time and memory grow with the batch.

Each item is a row of a stored table. It holds an address, and calls one tool with it. Memory
is the growth of the process's peak.
"""

import asyncio
import multiprocessing
import re
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from subagents import GIVEN, USAGE, Model
from timing import duration

from deerflow_core import (
    Harness,
    RunReport,
    SubAgentMiddleware,
    TokenBudgetMiddleware,
    ToolOutputMiddleware,
)
from deerflow_core.testing import ScriptedModel, tool_call

# Items, whether the run is async, and whether it has a checkpointer and a budget.
CASES = [(100, True, False), (1000, True, False), (100, False, True), (1000, False, True)]
# `python benches/batches.py --all` takes several minutes.
ALL = [
    (n, mode, saves) for saves in (False, True) for mode in (False, True) for n in (100, 1000, 5000)
]


class Worker(Model):
    def _generate(self, messages, stop=None, run_manager=None, **options):
        address = re.search(r"\[EMAIL_\w+\]", messages[-1].text)[0]
        calls = [{"name": "look_up", "args": {"email": address}, "id": "1"}]
        is_done = messages[-1].type == "tool"
        reply = AIMessage(f"Ask {address}.", tool_calls=calls * (not is_done), usage_metadata=USAGE)
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def look_up(email: str) -> str:
    """Finds a customer's account manager."""
    return f"manager.{email}"


def run_batch(items: int, is_async: bool, saves: bool, folder: str) -> dict:
    def batch(request):
        ref = re.search(r"stored as (\w+)", request.text)[1]
        return tool_call("batch_task", subagent_type="worker", prompt="Check {item}", items=ref)

    rows = "".join(f"{n},anna.k{n}@fastmail.com,customer since 2019\n" for n in range(items))
    export = StructuredTool.from_function(
        lambda: f"id,email,note\n{rows}", None, "export", "Exports"
    )
    spec = {"name": "worker", "description": "Works", "model": Worker(calls=[]), "tools": [look_up]}
    harness = Harness(
        subagents=SubAgentMiddleware(subagents=[spec], batch=True),
        tool_output=ToolOutputMiddleware(directory=folder, tool_thresholds={"export": 100}),
        token_budget=TokenBudgetMiddleware(run_limit=10**8 if saves else None),
    )
    lead = ScriptedModel([tool_call("export"), batch, "Done."])
    saver = InMemorySaver() if saves else None
    agent = create_agent(lead, [export], middleware=[harness], checkpointer=saver)
    config = {"configurable": {"thread_id": "1"}}
    return asyncio.run(agent.ainvoke(GIVEN, config)) if is_async else agent.invoke(GIVEN, config)


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def row(items: int, is_async: bool, saves: bool) -> str:
    with tempfile.TemporaryDirectory() as folder:
        run_batch(16, is_async, saves, folder)  # This loads the tokenizer and starts the threads.
        start, before = time.process_time(), peak_bytes()
        state = run_batch(items, is_async, saves, folder)
        seconds, grown = time.process_time() - start, peak_bytes() - before
    report = RunReport.from_state(state)
    assert [task.status for task in report.tasks] == ["completed"] * items
    case = ("async" if is_async else "sync") + ", a checkpointer and a budget" * saves
    return (
        f"| {case} | {items:,} | {report.lead_usage.calls} | {report.lead_usage.input_tokens:,} "
        f"| {duration(seconds / items)} | {grown / items / 1000:.0f} kB |"
    )


def section(cases: list[tuple[int, bool, bool]] = CASES) -> str:
    lines = [
        "| Run | Items | Lead's calls | Lead's input tokens | CPU per item | Memory per item |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    # A process for each case, since a peak never falls.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        lines += [pool.submit(row, *case).result() for case in cases]
    return "\n".join(lines)


if __name__ == "__main__":
    print(section(ALL if "--all" in sys.argv else CASES))
