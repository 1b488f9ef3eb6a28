"""A child of a busy parent can use all that it inherits."""

import asyncio
import itertools
import os
import random
import threading
import time
import traceback

from langchain.agents.middleware import AgentMiddleware

from deerflow_core import RunJournal
from stress.audit import audit
from stress.crew_audit import audit_crew
from stress.crews import CrewWorld, random_crew
from stress.engines import Engines, repeat
from stress.rig import PATIENCE, SEED, isolated, reap, sized
from stress.world import Job, User, World
from teams import plays, statuses, team, worker

FORKS = sized(1, 30)
JOBS = [[Job("works"), Job("reads"), Job("asks")], [Job("model hangs", "hasty")]]


def use_everything(world, engines, expected, number):
    assert engines.results() == expected
    for user, serve in (
        (User(number, JOBS), world.serve),
        (User(number + 1, JOBS), lambda user: asyncio.run(world.aserve(user))),
    ):
        audit(world, user, serve(user))


def delegate_in_every_way(world, number):
    first, second = (random_crew(number + offset, SEED) for offset in (0, 1))
    states = world.serve(first), asyncio.run(world.aserve(second))
    for user, state in zip((first, second), states, strict=True):
        audit_crew(world, user, state)


def while_a_child_is_compiled():
    parent, compiling, forked = os.getpid(), threading.Event(), threading.Event()

    class Slow(AgentMiddleware):
        @property
        def tools(self):
            if os.getpid() == parent and threading.current_thread() is not threading.main_thread():
                compiling.set()
                forked.wait()
            return []

    agent, given = team(worker(plays("done"), middleware=[Slow()])), {"messages": [("user", "go")]}
    first = threading.Thread(target=agent.invoke, args=(given,))
    first.start()
    assert compiling.wait(PATIENCE)
    if (child := os.fork()) == 0:
        os._exit(statuses(agent.invoke(given)) != ["completed"])
    forked.set()
    first.join()
    return reap(child)


def forks(folder, count):
    engines, worlds = Engines(folder), [World(folder)]
    expected = engines.results()
    worlds[0].released.set()
    stop, numbers, chance = threading.Event(), itertools.count(), random.Random(SEED)
    # Whatever LangChain imports on first use is in by now. A fork during an import is Python's.
    asyncio.run(worlds[0].aserve(User(next(numbers), [[Job("works"), Job("asks")]])))

    def serve():
        # A new agent each time, so that forks also land in what is done at first use.
        worlds[0] = world = World(folder)
        world.serve(User(next(numbers), [[Job("works"), Job("reads")]]))

    def lead():
        crews.serve(random_crew(next(numbers), SEED))

    crews = CrewWorld(folder)
    crews.released.set()
    lead()
    works = itertools.cycle(engines.works())
    threads = [repeat(work, stop) for work in (serve, lead, lambda: next(works)())]
    codes = []
    for number in range(count):
        time.sleep(chance.uniform(0, 0.1))
        if (child := os.fork()) == 0:
            try:
                use_everything(worlds[0], engines, expected, 10**6 + 2 * number)
                crews.released.clear()
                delegate_in_every_way(crews, 2 * 10**6 + 2 * number)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        codes.append(reap(child))
        if codes[-1]:
            break
    stop.set()
    for thread in threads:
        thread.join()
    assert engines.results() == expected
    worlds[0].journal.flush()
    return [*codes, while_a_child_is_compiled()]


def test_everything_works_in_the_child_of_a_busy_parent(tmp_path):
    assert isolated(forks, tmp_path, FORKS) == [0] * (FORKS + 1)
    print(f"{FORKS} of {FORKS} forked children worked")


def while_a_dropped_journal_closes(folder):
    closing, closed = threading.Event(), threading.Event()

    class SlowConnection:
        def close(self):
            closing.set()
            time.sleep(0.2)
            closed.set()

    journals = [RunJournal(f"{folder}/runs.db")]
    journals[0]._writer.database._open.append(SlowConnection())
    threading.Thread(target=journals.clear).start()
    assert closing.wait(PATIENCE)
    if (child := os.fork()) == 0:
        os._exit(not closed.is_set())
    return reap(child)


def test_no_half_closed_connection_crosses_a_fork(tmp_path):
    assert isolated(while_a_dropped_journal_closes, tmp_path) == 0
