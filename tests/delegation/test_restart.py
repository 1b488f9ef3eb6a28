"""A run on SQLite that is killed, or paused, and goes on in other processes.

Run as a script, this file is one such process.
"""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from deerflow_core import Harness, RunJournal, RunReport, TokenBudgetMiddleware
from deerflow_core.testing import tool_call
from teams import GO, THREAD, ask, brief_of, by_brief, echo, task, team, turn_of, worker

CAP = 20_000


def process(folder, mode, story, action):
    done = subprocess.run(
        [sys.executable, __file__, mode, story, action],
        cwd=folder,
        env=os.environ
        | {"LANGGRAPH_STRICT_MSGPACK": "true", "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert not done.stderr
    return json.loads(done.stdout) if done.returncode == 0 else None


def logged(folder, kind):
    lines = map(json.loads, (folder / "log").read_text().splitlines())
    return [value for name, value in lines if name == kind]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_after_a_kill_no_finished_work_is_repeated(tmp_path, mode):
    assert process(tmp_path, mode, "kill", "start") is None
    end = process(tmp_path, mode, "kill", "continue")

    assert end["statuses"] == ["completed", "token_capped"]
    assert set(Counter(logged(tmp_path, "turn")).values()) == {1}
    assert logged(tmp_path, "tool") == ["crash", "crash"]
    assert end["tokens"] == end["journal"] == sum(logged(tmp_path, "tokens")) <= CAP * 1.05
    assert end["tools"].count("crash") == 1


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.timeout(300)
def test_one_cap_holds_over_three_processes(tmp_path, mode):
    assert process(tmp_path, mode, "pause", "start")["waiting"] == 2
    assert process(tmp_path, mode, "pause", "answer")["waiting"] == 1
    end = process(tmp_path, mode, "pause", "answer")

    assert end["waiting"] == 0
    assert set(Counter(logged(tmp_path, "turn")).values()) == {1}
    assert CAP * 0.7 < end["tokens"] <= CAP * 1.05
    assert end["tokens"] == end["journal"] == sum(logged(tmp_path, "tokens"))


def log(kind, value):
    with open("log", "a") as file:
        file.write(json.dumps([kind, value]) + "\n")


class Meter(BaseCallbackHandler):
    def on_llm_end(self, response, **_):
        log("tokens", response.generations[0][0].message.usage_metadata["total_tokens"])


def dig(request):
    log("turn", f"{brief_of(request)} {turn_of(request)}")
    if request.tool_choice == "none":
        return "Best so far."
    return tool_call("echo", text=f"{turn_of(request)} " + "word " * 50)


def build(story, saver, journal):
    @tool
    def crash() -> str:
        """Ends the process the first time, once the sibling's result is saved."""
        log("tool", "crash")
        if len(logged(Path(), "tool")) > 1:
            return "fine"
        with SqliteSaver.from_conn_string("saved.db") as reader:
            while not reader.get_tuple(THREAD).pending_writes:
                time.sleep(0.02)
        journal.flush()
        os._exit(9)

    pausing = [dig, dig, dig, tool_call("ask"), dig]
    scripts = {
        "go": [
            [
                task(brief)
                for brief in (["done", "crash"] if story == "kill" else ["done", "a", "b"])
            ],
            "Summary.",
        ],
        "done": [dig, dig, dig, "ok"],
        "crash": [dig, dig, dig, tool_call("crash"), dig],
        "a": pausing,
        "b": pausing,
    }
    model = by_brief(scripts, usage="counted", callbacks=[Meter()])
    budget = TokenBudgetMiddleware(run_limit=CAP)
    return team(
        worker(model, echo, ask, crash),
        lead=model,
        stack=lambda ours: [Harness(subagents=ours, token_budget=budget, journal=journal)],
        agent={"checkpointer": saver},
    )


async def arun(story, given, journal):
    async with AsyncSqliteSaver.from_conn_string("saved.db") as saver:
        return await build(story, saver, journal).ainvoke(given, THREAD, durability="sync")


def main(mode, story, action):
    with RunJournal("runs.db") as journal, SqliteSaver.from_conn_string("saved.db") as saver:
        saver.setup()
        agent, given = build(story, saver, journal), GO if action == "start" else None
        if action == "answer":
            given = Command(resume={logged(Path(), "waiting")[-1][0]: "yes"})
        if mode == "sync":
            state = agent.invoke(given, THREAD, durability="sync")
        else:
            state = asyncio.run(arun(story, given, journal))
        waiting = [one.id for one in state.get("__interrupt__", ())]
        log("waiting", waiting)
        report = RunReport.from_state(state)
        if not waiting:
            report.receipts.verify()
        summary = {
            "waiting": len(waiting),
            "tokens": report.total_tokens,
            "journal": journal.run(report.run_id).total_tokens,
            "statuses": [ended.stop_reason or ended.status for ended in report.tasks],
            "tools": [receipt.tool_name for receipt in report.receipts],
        }
        print(json.dumps(summary))


if __name__ == "__main__":
    main(*sys.argv[1:])
