"""The interpreter exits at a random moment. Each exit is a forked child's, and is a whole one."""

import asyncio
import atexit
import concurrent.futures.thread
import gc
import itertools
import os
import random
import sys
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from langchain_core.messages import HumanMessage

from stress.crews import CrewWorld, random_crew
from stress.engines import Engines, repeat
from stress.rig import PATIENCE, SEED, isolated, reap, sized, wait_for
from stress.world import Job, User, World, random_user

EXITS = sized(10, 200)


def release_during_exit(world):
    """Python waits at exit for a call on a thread pool, and LangGraph runs sync tools on one."""

    def release():
        wait_for(lambda: concurrent.futures.thread._shutdown)
        world.released.set()

    threading.Thread(target=release, daemon=True).start()


def after_a_sync_run_with_abandoned_children(world, engines, chance):
    release_during_exit(world)
    # On a busy machine a deadline may fall before the hang.
    for number, agent in enumerate(["brisk", "steady", "patient"], 1):
        world.serve(User(number, [[Job("model hangs", agent), Job("tool hangs", agent)]]))
        if sum(world.hanging.acquire(blocking=False) for _ in "ab") == 2:
            return


def as_a_sync_runs_children_finish(world, engines, chance):
    world.serve(User(1, [[Job("spends", "hasty"), Job("reads", "hasty"), Job("works", "hasty")]]))


def from_inside_a_sync_stream(world, engines, chance):
    release_during_exit(world)
    user = User(1, [[Job("model hangs"), Job("tool hangs"), Job("works"), Job("reads")]])
    stream = world.agent.stream(*world.admit(user), **world.options(user))
    for _ in itertools.islice(stream, chance.randint(1, 8)):
        pass
    stream.close()


def from_inside_a_stream_with_every_kind_of_task(world, engines, chance):
    world = CrewWorld(Path(world.outputs).parent)
    release_during_exit(world)
    user = random_crew(0, chance.random())
    user.outages.clear()
    with closing(world.agent.stream(*world.admit(user), **world.options(user))) as stream:
        for _ in itertools.islice(stream, chance.randint(1, 12)):
            pass


def from_a_loop_with_every_kind_of_task(world, engines, chance):
    world = CrewWorld(Path(world.outputs).parent)

    async def main():
        runs = [asyncio.create_task(world.aserve(random_crew(n, chance.random()))) for n in (1, 2)]
        await asyncio.wait(runs, timeout=chance.uniform(0.05, 0.3))

    asyncio.run(main())


def from_a_loop_with_runs_pending(world, engines, chance):
    async def main():
        runs = [asyncio.create_task(world.aserve(random_user(n, chance.random()))) for n in (1, 2)]
        await asyncio.wait(runs, timeout=chance.uniform(0.01, 0.1))

    asyncio.run(main())


def beside_a_daemon_threads_loop(world, engines, chance):
    loop, parked = asyncio.new_event_loop(), threading.Event()
    jobs = [[Job("works"), Job("model hangs", "hasty"), Job("asks")]]

    async def serve():
        for number in itertools.count(1):
            # Python itself refuses new work to thread pools at exit.
            try:
                await world.aserve(User(number, jobs))
            except RuntimeError as error:
                assert "shutdown" in str(error)
                await asyncio.sleep(PATIENCE)

    @atexit.register
    def park():
        """Before Python 3.14, pydantic aborts if finalisation finds a daemon thread inside it."""
        loop.call_soon_threadsafe(lambda: (parked.set(), time.sleep(PATIENCE)))
        parked.wait()

    repeat(lambda: loop.run_until_complete(serve()))
    time.sleep(chance.uniform(0.01, 0.1))


def beside_native_calls(world, engines, chance):
    for work in chance.sample(engines.works(), 3):
        repeat(work)
    time.sleep(chance.uniform(0.005, 0.05))


def beside_native_calls_into_python(world, engines, chance):
    repeat(lambda: engines.calling_back.redact("Ana " * 5000))
    time.sleep(chance.uniform(0.005, 0.05))


def beside_guards_at_work(world, engines, chance):
    """The guards copy each message that they redact, which runs Python code under native code."""
    copying = threading.Event()

    class Slow(HumanMessage):
        def model_copy(self, **options):
            copying.set()
            while True:
                time.sleep(0.001)

    user = User(1, [])
    given = {"messages": [Slow(f"User 1 lead: write to {user.address}")]}
    repeat(lambda: world.agent.invoke(given, user.config, context={"limit": user.limit}))
    assert copying.wait(PATIENCE)


MOMENTS = [
    after_a_sync_run_with_abandoned_children,
    as_a_sync_runs_children_finish,
    from_inside_a_sync_stream,
    from_inside_a_stream_with_every_kind_of_task,
    from_a_loop_with_every_kind_of_task,
    from_a_loop_with_runs_pending,
    beside_a_daemon_threads_loop,
    beside_native_calls,
    beside_native_calls_into_python,
    beside_guards_at_work,
]


class Last:
    """Freed with this module, so it shows that finalisation ran, and makes it take a while."""

    def __init__(self, descriptor):
        self.descriptor = descriptor

    def __del__(self, sleep=time.sleep, write=os.write):
        sleep(0.02)
        write(self.descriptor, b"finalised")


def exits(folder, count):
    world, engines = World(folder), Engines(folder)
    engines.results()
    world.serve(User(0, [[Job("works"), Job("reads", "patient"), Job("answers", "brisk")]]))
    gc.collect()
    gc.freeze()
    outcomes = []
    for number in range(count):
        moment = MOMENTS[number % len(MOMENTS)]
        with open(f"{folder}/noise", "w+") as noise:
            if (child := os.fork()) == 0:
                os.dup2(noise.fileno(), 1)
                os.dup2(noise.fileno(), 2)
                sys.last_to_go = Last(os.dup(1))
                moment(world, engines, random.Random(f"{SEED} {number}"))
                sys.exit()
            code = reap(child)
            noise.seek(0)
            outcomes.append((moment.__name__, code, noise.read()))
        if sum(code != 0 for _, code, _ in outcomes) >= 3:
            break
    return outcomes


def test_every_exit_is_clean_and_silent(tmp_path):
    outcomes = isolated(exits, tmp_path, EXITS)
    unclean = [outcome for outcome in outcomes if outcome[1:] != [0, "finalised"]]
    assert not unclean, "\n".join(f"{name}: {code}\n{noise}" for name, code, noise in unclean[:4])
    assert len(outcomes) == EXITS
    print(f"{len(outcomes)} of {EXITS} clean: {dict(Counter(name for name, _, _ in outcomes))}")
