"""Ctrl-C and `kill -9`, sent from outside to a process whose agent is at work."""

import asyncio
import itertools
import json
import os
import random
import signal
import sqlite3
import threading
import time
from contextlib import closing

from deerflow_core import OutputStore, RunJournal, RunReport
from deerflow_core._native import live_tasks
from stress.audit import audit
from stress.rig import SEED, isolated, reap, sized, wait_for
from stress.world import Job, User, World

PRESSES = sized(3, 30)
KILLS = sized(2, 40)


def presses(folder, count):
    """Children that hang for 900 s, and more in the queue, so only a cancellation ends the run."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    world, chance, delays = World(folder), random.Random(SEED), []
    for number in range(count):
        hanging = [Job(chance.choice(["model hangs", "tool hangs"])) for _ in range(5)]
        user = User(number, [hanging[: chance.choice([1, 2, 5])]])
        running, sent = min(len(user.jobs), 3), []

        def press(running=running, sent=sent):
            for _ in range(running):
                world.hanging.acquire()
            sent.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=press).start()
        try:
            world.agent.invoke(*world.admit(user), context={"limit": user.limit})
        except KeyboardInterrupt:
            delays.append(time.monotonic() - sent[0])
        assert live_tasks() == 0
        (run,) = world.journal.runs(thread_id=str(number))
        assert {run.status, *(task.status for task in run.tasks)} == {"cancelled"}, run

        # The thread goes on where it stopped, and this time nothing hangs.
        world.released.set()
        state = world.agent.invoke(None, user.config, context={"limit": user.limit})
        assert state["messages"][-1].text == f"Wrote to {user.address}."
        assert len(RunReport.from_state(state).tasks) == len(user.jobs)
        world.released.clear()
        while world.hanging.acquire(blocking=False):
            pass
    user = User(count, [[Job("works")]])
    audit(world, user, world.serve(user))
    return delays


def test_ctrl_c_stops_a_sync_run_which_can_then_resume(tmp_path):
    delays = isolated(presses, tmp_path, PRESSES)
    assert len(delays) == PRESSES
    print(f"{PRESSES} of {PRESSES} stopped, the slowest after {max(delays) * 1000:.0f} ms")


def write_for_ever(world, first, pipe):
    """Tells of each run that has returned, so its outputs and its record must last."""

    def store():
        outputs = OutputStore(world.outputs)
        for number in itertools.count(first):
            outputs.put(f"{number:>10}" * 300_000)

    async def serve(start):
        for number in itertools.count(start, 3):
            user = User(number, [[Job("reads")]])
            await world.aserve(user)
            os.write(pipe, json.dumps([number, user.export_ref]).encode() + b"\n")
            if number < first + 3 and start == first:
                threading.Thread(target=store).start()

    async def main():
        await asyncio.gather(*(serve(first + offset) for offset in range(3)))

    asyncio.run(main())


def kills(folder, count):
    world, chance = World(folder), random.Random(SEED)
    asyncio.run(world.aserve(User(0, [[Job("reads")]])))
    finished, torn, store = [], 0, OutputStore(world.outputs)
    for number in range(1, count + 1):
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                write_for_ever(world, number * 10**6, writer)
            finally:
                os._exit(1)
        os.close(writer)
        with open(reader) as lines:
            finished += [lines.readline() for _ in range(3)]
            time.sleep(chance.uniform(0, 0.05))
            # Every other kill is aimed at a write that is under way.
            assert number % 2 or wait_for(lambda: any(store.directory.glob("v1/*.tmp")))
            os.kill(child, signal.SIGKILL)
            assert reap(child) == -signal.SIGKILL
            finished += lines
        for path in store.directory.glob("v1/*"):
            if path.suffix == ".tmp":
                torn += 1
            elif len(store.get(path.stem)) < 1_000_000:
                continue
            path.unlink()
        with closing(sqlite3.connect(f"{folder}/runs.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    user = User(1, [[Job("reads")]])
    audit(world, user, world.serve(user))
    return [json.loads(line) for line in finished], torn


def test_kill_9_corrupts_neither_the_store_nor_the_journal(tmp_path):
    finished, torn = isolated(kills, tmp_path, KILLS)
    store = OutputStore(tmp_path / "outputs")
    with RunJournal(tmp_path / "runs.db") as journal:
        runs = {run.thread_id: run for run in journal.runs(limit=None)}
        for number, ref in finished:
            run = runs[str(number)]
            assert (run.status, [task.status for task in run.tasks]) == ("completed", ["completed"])
            assert len(journal.transcript(run.tasks[0].id)) == 6
            assert f"owner-{number}," in store.get(ref)
        cut_short = sum(run.status == "running" for run in runs.values())
    assert len(finished) >= 3 * KILLS
    print(f"{KILLS} kills: {len(finished)} runs kept, {cut_short} cut short, {torn} torn writes")
