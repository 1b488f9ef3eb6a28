import asyncio
import contextvars
import gc
import math
import random
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.errors import GraphInterrupt

from deerflow_core import ConfigError, _native
from deerflow_core._delegation import workers
from deerflow_core._delegation.supervise import (
    Outcome,
    Supervisor,
    arun_supervised,
    run_in_background,
    run_supervised,
)

WHO = contextvars.ContextVar("who", default="nobody")


class LoopWithoutReaders(asyncio.SelectorEventLoop):
    """Refuses what Windows' default loop refuses."""

    def add_reader(self, *args):
        raise NotImplementedError


@pytest.fixture(autouse=True)
def _no_task_is_left(caplog):
    before = _native.live_tasks()
    yield
    assert _native.live_tasks() <= before
    assert not caplog.get_records("call")


@pytest.fixture(params=[asyncio.new_event_loop, LoopWithoutReaders], ids=["readers", "no readers"])
def on_loop(request):
    def run(coroutine):
        with asyncio.Runner(loop_factory=request.param) as runner:
            return runner.run(coroutine)

    return run


@pytest.fixture(params=["sync", "async"])
def supervised(request):
    def on_a_loop(ticket, work):
        async def call():
            return work()

        return asyncio.run(arun_supervised(ticket, call))

    return run_supervised if request.param == "sync" else on_a_loop


def ticket(timeout=None):
    return Supervisor(None).submit(timeout)


def raiser(error):
    def work():
        raise error

    return work


@pytest.mark.parametrize("slots", [0, -1])
def test_a_limit_below_one_is_refused(slots):
    with pytest.raises(ConfigError, match="max_concurrent"):
        Supervisor(slots)


@pytest.mark.parametrize("seconds", [0, -1, math.nan])
def test_a_timeout_must_be_positive(seconds):
    with pytest.raises(ConfigError, match="timeout_seconds"):
        ticket(seconds)


@pytest.mark.parametrize("seconds", [1e18, 1e300, math.inf])
def test_an_endless_timeout_is_no_timeout(seconds):
    assert ticket(seconds).state == "running"


def test_a_ticket_ends_once():
    before, task = _native.live_tasks(), ticket()
    assert _native.live_tasks() == before + 1
    with pytest.raises(ConfigError, match="cannot end"):
        task.end("running")
    assert (task.ended, task.end("paused"), task.end("failed")) == (False, True, False)
    assert (task.ended, task.state) == (True, "paused")
    assert task.running_seconds == task.running_seconds


def test_dropping_a_ticket_frees_its_slot():
    supervisor = Supervisor(1)
    first, second = supervisor.submit(None), supervisor.submit(None)
    assert (second.state, second.running_seconds) == ("queued", 0)
    del first
    assert second.state == "running"


def test_work_runs_in_a_copy_of_the_context(supervised):
    def work():
        seen = WHO.get()
        WHO.set("child")
        return seen

    def call():
        WHO.set("lead")
        return supervised(ticket(60), work), WHO.get()

    assert contextvars.copy_context().run(call) == (Outcome("completed", "lead"), "lead")


@pytest.mark.parametrize(
    ("error", "state"),
    [
        (ValueError("no"), "failed"),
        (SystemExit(1), "failed"),
        (asyncio.CancelledError(), "failed"),
        (GraphInterrupt(), "paused"),
    ],
)
def test_what_work_raises_is_returned(supervised, error, state):
    assert supervised(ticket(), raiser(error)) == Outcome(state, error=error)


def test_work_never_starts_under_a_ticket_that_ends_in_the_queue(supervised):
    supervisor, calls = Supervisor(1), []
    holder, waiter = supervisor.submit(None), supervisor.submit(None)
    threading.Timer(0.02, waiter.end, ["cancelled"]).start()
    assert supervised(waiter, lambda: calls.append(1)) == Outcome("cancelled")
    assert (calls, holder.state) == ([], "running")
    holder.end("completed")


def test_a_deadline_frees_the_slot_for_the_next(supervised):
    supervisor = Supervisor(1)
    holder, waiter = supervisor.submit(0.03), supervisor.submit(60)
    assert supervised(waiter, lambda: holder.state).value == "timed_out"
    assert waiter.queued_seconds > 0


def test_the_deadline_holds_while_work_blocks():
    release, threads = threading.Event(), []

    def work():
        threads.append(threading.current_thread())
        release.wait()
        raise ValueError("too late to matter")

    task = ticket(0.7)
    assert run_supervised(task, work) == Outcome("timed_out", abandoned=True)
    release.set()
    threads[0].join()
    assert task.state == "timed_out"


def test_running_out_of_threads_fails_the_task(monkeypatch):
    error = RuntimeError("can't start new thread")
    monkeypatch.setattr(workers, "_idle", [])
    monkeypatch.setattr(threading.Thread, "start", lambda self: raiser(error)())
    assert run_supervised(ticket(), lambda: 1) == Outcome("failed", error=error)


def test_threads_never_exceed_the_limit():
    supervisor, running, peaks = Supervisor(3), set(), []

    def work():
        running.add(threading.get_ident())
        time.sleep(0.002)
        peaks.append(len(running))
        running.remove(threading.get_ident())

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda _: run_supervised(supervisor.submit(60), work), range(60)))
    assert len(peaks) == 60
    assert max(peaks) <= 3


def test_the_deadline_holds_when_a_task_swallows_cancellation(on_loop):
    async def main():
        swallowed, release, tasks = asyncio.Event(), asyncio.Event(), []

        async def work():
            tasks.append(weakref.ref(asyncio.current_task()))
            try:
                await asyncio.sleep(60)
            except asyncio.CancelledError:
                swallowed.set()
                await release.wait()
            raise ValueError("too late to matter")

        assert await arun_supervised(ticket(0.1), work) == Outcome("timed_out", abandoned=True)
        await swallowed.wait()
        release.set()
        await asyncio.sleep(0.01)
        gc.collect()
        assert tasks[0]() is None

    on_loop(main())


def test_cancelling_the_caller_cancels_ticket_and_work(on_loop):
    async def main():
        supervisor, started, stopped = Supervisor(1), asyncio.Event(), asyncio.Event()

        async def work():
            started.set()
            try:
                await asyncio.sleep(60)
            finally:
                stopped.set()

        tickets = [supervisor.submit(60) for _ in range(3)]
        callers = asyncio.gather(*(arun_supervised(each, work) for each in tickets))
        await started.wait()
        callers.cancel()
        with pytest.raises(asyncio.CancelledError):
            await callers
        await stopped.wait()
        assert [each.state for each in tickets] == ["cancelled"] * 3

    on_loop(main())


def test_ctrl_c_inside_a_task_is_not_swallowed():
    async def work():
        raise KeyboardInterrupt

    task = ticket()
    with pytest.raises(KeyboardInterrupt):
        asyncio.run(arun_supervised(task, work))
    assert task.state == "cancelled"


def test_thousands_queue_and_start_in_order(on_loop):
    order = []

    async def main():
        supervisor = Supervisor(4)

        async def one(number):
            async def work():
                order.append(number)

            return await arun_supervised(supervisor.submit(60), work)

        return await asyncio.gather(*map(one, range(3000)))

    assert {outcome.state for outcome in on_loop(main())} == {"completed"}
    assert order == list(range(3000))


def test_random_failures_deadlines_and_cancellations(on_loop):
    chance = random.Random(3)

    async def one(supervisor):
        fate = chance.choice(["completed", "failed", "timed_out", "cancelled", "paused"])
        task = supervisor.submit(0.002 if fate == "timed_out" else 60)

        async def work():
            await asyncio.sleep(chance.random() / 1000)
            if fate == "cancelled":
                threading.Thread(target=task.end, args=("cancelled",)).start()
            if fate in ("timed_out", "cancelled"):
                await asyncio.sleep(60)
            if fate != "completed":
                raise GraphInterrupt() if fate == "paused" else ValueError()

        assert (await arun_supervised(task, work)).state == task.state == fate

    async def main():
        supervisors = [Supervisor(chance.randint(1, 4)) for _ in range(20)]
        await asyncio.gather(*(one(chance.choice(supervisors)) for _ in range(600)))

    on_loop(main())


def test_background_work_shares_one_loop_and_sees_the_context():
    async def work():
        return asyncio.get_running_loop(), WHO.get()

    def call(name):
        WHO.set(name)
        task = ticket()
        return *run_in_background(work, task), task.state

    with ThreadPoolExecutor(4) as pool:
        loops, names, states = zip(*pool.map(call, "abcd"), strict=True)
    assert (len(set(loops)), names, set(states)) == (1, tuple("abcd"), {"running"})


@pytest.mark.parametrize("error", [ValueError(), GraphInterrupt(), SystemExit(), TimeoutError()])
def test_background_errors_reach_the_caller(error):
    async def work():
        raise error

    task = ticket()
    with pytest.raises(type(error)) as caught:
        run_in_background(work, task)
    assert caught.value is error
    assert run_in_background(lambda: asyncio.sleep(0, "alive"), task) == "alive"
    assert task.end("completed")


def test_background_work_is_cancelled_when_the_ticket_ends():
    task, stopped = ticket(), threading.Event()

    async def work():
        task.end("timed_out")
        try:
            await asyncio.sleep(60)
        finally:
            stopped.set()

    with pytest.raises(asyncio.CancelledError, match="timed_out"):
        run_in_background(work, task)
    assert stopped.wait(30)
    with pytest.raises(asyncio.CancelledError):
        run_in_background(raiser(AssertionError("started late")), task)
