"""The supervisor beside the least that the standard library needs for a slot and a deadline."""

import asyncio
import threading
from contextvars import copy_context

from timing import Row, best, show

from deerflow_core._delegation.supervise import Supervisor, arun_supervised, run_supervised

SLOTS = 8
TIMEOUT = 900


async def answer() -> int:
    return 1


def our_threads(count: int) -> None:
    supervisor = Supervisor(SLOTS)
    for _ in range(count):
        assert run_supervised(supervisor.submit(TIMEOUT), lambda: 1).value == 1


def plain_threads(count: int) -> None:
    slots, results = threading.Semaphore(SLOTS), []
    for _ in range(count):
        with slots:
            thread = threading.Thread(target=copy_context().run, args=(results.append, 1))
            thread.start()
            thread.join(TIMEOUT)
        assert results.pop() == 1


async def our_tasks(count: int, together: int) -> None:
    supervisor = Supervisor(SLOTS)

    async def one() -> int | None:
        return (await arun_supervised(supervisor.submit(TIMEOUT), answer)).value

    for _ in range(count // together):
        assert sum(await asyncio.gather(*(one() for _ in range(together)))) == together


async def plain_tasks(count: int, together: int) -> None:
    slots = asyncio.Semaphore(SLOTS)

    async def one() -> int:
        async with slots:
            task = asyncio.create_task(answer())
            await asyncio.wait([task], timeout=TIMEOUT)
            return task.result()

    for _ in range(count // together):
        assert sum(await asyncio.gather(*(one() for _ in range(together)))) == together


def async_row(case: str, count: int, together: int) -> Row:
    ours, theirs = best(
        lambda: asyncio.run(our_tasks(count, together)),
        lambda: asyncio.run(plain_tasks(count, together)),
        rounds=3,
    )
    return Row("Supervisor", case, ours / count, "asyncio.Semaphore and wait", theirs / count)


def measure() -> list[Row]:
    count = 1000
    ours, theirs = best(lambda: our_threads(count), lambda: plain_threads(count))
    return [
        Row(
            "Supervisor", "a task on a thread", ours / count, "Semaphore and Thread", theirs / count
        ),
        async_row("an async task, slot free", 2000, 1),
        async_row("each of 1,000 queued", 2000, 1000),
        async_row("each of 10,000 queued", 10_000, 10_000),
    ]


if __name__ == "__main__":
    show(measure())
