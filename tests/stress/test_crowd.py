"""One agent serves a crowd at once, while its children fail, hang, ask and are cancelled."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from deerflow_core._native import live_tasks
from stress.audit import audit
from stress.rig import SEED, sized, wait_for
from stress.world import Job, User, World, random_user

USERS = sized(10, 200)


def on_one_loop(world, users):
    async def crowd():
        return await asyncio.gather(*map(world.aserve, users))

    return asyncio.run(crowd())


def on_threads(world, users):
    with ThreadPoolExecutor(len(users)) as pool:
        return list(pool.map(world.serve, users))


def on_threads_and_loops(world, users):
    ways = (on_threads, on_one_loop, on_one_loop, on_one_loop)
    with ThreadPoolExecutor(4) as pool:
        parts = [pool.submit(way, world, users[i::4]) for i, way in enumerate(ways)]
    return [parts[i % 4].result()[i // 4] for i in range(len(users))]


@pytest.mark.parametrize(
    "serve", [on_one_loop, on_threads, *sized([], [on_threads_and_loops])], ids=lambda f: f.__name__
)
def test_every_run_in_a_crowd_adds_up(serve, tmp_path, caplog):
    world = World(tmp_path)
    # So that there is a placeholder and an output to pry at from the start.
    world.serve(User(USERS, [[Job("reads")]]))
    users = [random_user(number, SEED) for number in range(USERS)]
    try:
        states = serve(world, users)
    finally:
        world.released.set()
    assert wait_for(lambda: live_tasks() == 0)
    world.journal.flush()

    ends, exact = Counter(), 0
    for user, state in zip(users, states, strict=True):
        report = audit(world, user, state)
        ends.update(task.status for task in report.tasks)
        exact += report.total_tokens == sum(map(sum, user.billed.values()))
    placeholders = Counter(value for user in users for value in user.placeholders)
    assert set(placeholders.values()) == {1}
    assert all(user.refs <= {user.export_ref} for user in users)
    assert [r.getMessage() for r in caplog.records if r.name != "deerflow_core.shell"] == []

    pauses, cancels = sum(u.pauses for u in users), sum(u.cancelled for u in users)
    assert ends.keys() == {"completed", "failed", "timed_out"}
    assert pauses and cancels
    print(f"{USERS} users: {dict(ends)}, {pauses} pauses, {cancels} cancellations, {exact} exact")
