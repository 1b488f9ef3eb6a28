"""Leads delegate in every way, and their runs pause, fail, and are cancelled or killed."""

import asyncio
import json
import os
import signal
import sqlite3
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from deerflow_core._native import live_tasks
from stress.crew_audit import audit_crew, billed_in_all
from stress.crews import CrewWorld, random_crew
from stress.rig import SEED, isolated, reap, sized, wait_for

CREWS = sized(16, 200)
PRESSED = sized(4, 60)
KILLED = sized(4, 60)
# More would only make every deadline pass.
AT_ONCE = 4


def on_one_loop(world, users):
    async def serve(user, room):
        async with room:
            return await world.aserve(user)

    async def crowd():
        room = asyncio.Semaphore(AT_ONCE)
        try:
            return await asyncio.gather(*(serve(user, room) for user in users))
        finally:
            world.released.set()

    return asyncio.run(crowd())


def on_threads(world, users):
    try:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return list(pool.map(world.serve, users))
    finally:
        world.released.set()


@pytest.mark.parametrize("serve", [on_one_loop, on_threads], ids=lambda f: f.__name__)
@pytest.mark.parametrize("has_server", [False, True], ids=["local", "with a server"])
def test_every_kind_of_task_ends_once_and_adds_up(serve, has_server, tmp_path, caplog):
    numbers = range(CREWS // (1 + 3 * has_server))
    users = [random_crew(number, SEED, has_server=has_server) for number in numbers]
    with closing(CrewWorld(tmp_path, has_server=has_server)) as world:
        states = serve(world, users)
    assert wait_for(lambda: live_tasks() == 0)

    ends, exact = Counter(), 0
    for user, state in zip(users, states, strict=True):
        report = audit_crew(world, user, state)
        ends.update(task.status for task in report.tasks)
        exact += report.thread_tokens == billed_in_all(user)
    assert [record.getMessage() for record in caplog.records] == []
    pauses, cancels = sum(u.pauses for u in users), sum(u.cancelled for u in users)
    print(f"{len(users)} leads: {dict(ends)}, {pauses} pauses, {cancels} stops, {exact} exact")


def stopped_often(number):
    """A user whose run is sure to be stopped, since each lead makes a few calls."""
    user = random_crew(number, f"{SEED} signals")
    user.stops = (5 + number % 4, *user.stops)
    return user


def presses(folder, count):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    world, users = CrewWorld(folder), list(map(stopped_often, range(count)))
    try:
        states = [world.serve(user, world.invoke_until_ctrl_c) for user in users]
    finally:
        world.released.set()
    assert wait_for(lambda: live_tasks() == 0)
    for user, state in zip(users, states, strict=True):
        audit_crew(world, user, state)
    return sum(user.cancelled for user in users)


def test_ctrl_c_stops_every_kind_of_task_and_the_run_resumes(tmp_path):
    count = isolated(presses, tmp_path, PRESSED)
    assert count > 0
    print(f"{PRESSED} leads were stopped {count} times")


def go_on(folder, number, kills):
    """Takes a thread up from its files, and audits it unless this process is killed first."""
    user, path = stopped_often(number), f"{folder}/threads.db"
    user.cancelled, user.kill = kills, lambda: os.kill(os.getpid(), signal.SIGKILL)

    async def aserve():
        async with AsyncSqliteSaver.from_conn_string(path) as saver:
            world = CrewWorld(folder, saver=saver)
            return world, await world.aserve(user)

    with open(f"{folder}/books-{number}", "a+") as user.books:
        user.books.seek(0)
        for line in user.books:
            user.enter(*json.loads(line))
        if number % 2:
            world, state = asyncio.run(aserve())
        else:
            world = CrewWorld(
                folder, saver=SqliteSaver(sqlite3.connect(path, check_same_thread=False))
            )
            state = world.serve(user)
        with user.lock:
            audit_crew(world, user, state, was_killed=True)


def kills(folder, count):
    # Whatever is imported on first use is then imported once.
    world = CrewWorld(folder)
    world.released.set()
    world.serve(random_crew(count, SEED))
    world.journal.flush()
    counts = Counter()
    for number in range(count):
        while True:
            if (child := os.fork()) == 0:
                try:
                    go_on(folder, number, counts[number])
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            if (code := reap(child)) == 0:
                break
            assert code == -signal.SIGKILL, (number, code)
            counts[number] += 1
    return counts.total()


def test_a_killed_run_goes_on_in_another_process(tmp_path):
    count = isolated(kills, tmp_path, KILLED)
    assert count > 0
    print(f"{KILLED} leads were killed {count} times")
