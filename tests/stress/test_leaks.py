"""A server's worth of runs leaves nothing behind."""

import asyncio
import ctypes
import gc
import os
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from deerflow_core._native import live_tasks
from stress.crews import CrewWorld, random_crew
from stress.rig import SEED, isolated, sized, wait_for
from stress.world import Job, User, World

RUNS = sized(100, 10_000)
# Past the 1,024 runs whose model is remembered, at the full size.
WARM_UP = sized(100, 1500)
TROUBLE = [
    {"waves": [[Job("works")]]},
    {"waves": [[Job("reads"), Job("answers")]]},
    {"waves": [[Job("asks twice")]]},
    {"waves": [[Job("tool fails"), Job("model fails")]]},
    {"waves": [[Job("model hangs", "hasty")]]},
    {"waves": [[Job("works"), Job("answers")]], "cancels": (3,)},
    {"waves": [[Job("spends")]], "limit": 5000},
]
OF_A_RUN = {"Scope", "Tree", "Task", "Frame", "ToolFrame", "Runner", "Outcome"}
OF_A_RUN |= {"Run", "Delegation", "Job", "Jobs", "Board", "Window", "Finished"}
MESSAGES = {"HumanMessage", "AIMessage", "ToolMessage"}


def user_for(number):
    """One in twenty delegates, with some trouble. Of the rest, one in five calls a tool."""
    if number % 20 == 0:
        return User(number, **TROUBLE[number // 20 % len(TROUBLE)])
    return User(number, [[]] * (number % 5 == 1))


def heap_in_use():
    """The bytes that `malloc` has handed out, which include all of Rust's. 0 without glibc."""

    class Info(ctypes.Structure):
        _fields_ = [(name, ctypes.c_size_t) for name in "abcdefghij"]

    if (mallinfo := getattr(ctypes.CDLL(None), "mallinfo2", None)) is None:
        return 0
    mallinfo.restype = Info
    info = mallinfo()
    return info.e + info.h


def census(world):
    world.journal.flush()
    passing = ("deerflow-task", "deerflow-idle", "deerflow-journal", "ThreadPoolExecutor")
    wait_for(lambda: not any(t.name.startswith(passing) for t in threading.enumerate()))
    for held in (world.users, world.saver.storage, world.saver.writes, world.saver.blobs):
        held.clear()
    world.journal.close()
    gc.collect()
    gc.collect()
    kinds = Counter(
        type(one).__name__
        for one in gc.get_objects()
        if str(type(one).__module__).startswith(("deerflow_core", "langchain_core.messages"))
    )
    with open("/proc/self/statm") as statm:
        resident = int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return {
        "resident": resident,
        "heap": heap_in_use(),
        "blocks": sys.getallocatedblocks(),
        "threads": len(os.listdir("/proc/self/task")),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "tasks": live_tasks(),
        "left": {kind: kinds[kind] for kind in OF_A_RUN | MESSAGES if kinds[kind]},
    }


def censuses(folder, warm_up, runs):
    # With this little room, the caches are full by the end of the warm-up.
    world = World(folder, cache_bytes=100_000)
    world.released.set()

    async def aserve(users):
        for user in users:
            await world.aserve(user)
        await asyncio.sleep(0)

    def serve(first, last):
        for start in range(first, last, 100):
            users = [user_for(number) for number in range(start, start + 100)]
            for user in users[:40]:
                world.serve(user)
            # A loop that lasts, as a server's does, and one that is closed.
            runner.run(aserve(users[40:80]))
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as brief:
                brief.run(aserve(users[80:]))
            for held in (world.users, world.saver.storage, world.saver.writes, world.saver.blobs):
                held.clear()
        del users, user
        return census(world) | {"asyncio": len(asyncio.all_tasks(runner.get_loop()))}

    with asyncio.Runner() as runner:
        # Its pool would otherwise grow, a thread at a time, up to its limit.
        runner.get_loop().set_default_executor(pool := ThreadPoolExecutor(1, "default"))
        pool.submit(int)
        figures = [serve(0, warm_up), serve(warm_up, warm_up + runs)]
    assert not world.faults, world.faults
    return figures


def test_memory_threads_descriptors_and_tasks_are_flat(tmp_path):
    before, after = isolated(censuses, tmp_path, WARM_UP, RUNS)
    print(f"before: {before}\nafter {RUNS} runs: {after}")
    assert (after["left"], after["tasks"], after["asyncio"]) == ({}, 0, 0)
    assert (after["threads"], after["descriptors"]) == (before["threads"], before["descriptors"])
    # The quick size ends while bounded caches are still filling.
    assert after["blocks"] - before["blocks"] < sized(4000, 2000)
    # The loop guard's automata grow, ever more slowly, as they meet new ids. They have a bound.
    assert after["heap"] - before["heap"] < sized(1_000_000, 2_000_000)
    assert after["resident"] - before["resident"] < 16_000_000


def after_crews(folder, count):
    world = CrewWorld(folder, cache_bytes=100_000)
    world.released.set()

    def serve(numbers):
        for number in numbers:
            world.serve(random_crew(number, SEED))
            runner.run(world.aserve(random_crew(number + count, SEED)))
        # An asyncio task that has been cancelled needs a few turns of the loop to end.
        loop = runner.get_loop()
        wait_for(lambda: not runner.run(asyncio.sleep(0.01)) and not asyncio.all_tasks(loop))
        return census(world) | {"asyncio": len(asyncio.all_tasks(loop))}

    with asyncio.Runner() as runner:
        runner.get_loop().set_default_executor(pool := ThreadPoolExecutor(1, "default"))
        pool.submit(int)
        return serve(range(2)), serve(range(2, count))


def test_no_kind_of_task_leaves_anything_behind(tmp_path):
    before, after = isolated(after_crews, tmp_path, sized(8, 200))
    print(f"before: {before}\nafter: {after}")
    assert (after["left"], after["tasks"], after["asyncio"]) == ({}, 0, 0)
    assert (after["threads"], after["descriptors"]) == (before["threads"], before["descriptors"])
