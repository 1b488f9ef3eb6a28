"""Slots, limits, failures, deadlines and cancellation."""

import asyncio
import gc
import threading
import time
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ModelRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from deerflow_core import RunReport, _native
from deerflow_core.testing import tool_call
from teams import (
    GO,
    THREAD,
    answers,
    both_stacks,
    brief_of,
    by_brief,
    cancel_when_waiting,
    compiled,
    echo,
    eventually,
    every_stack,
    forever,
    plays,
    saving,
    saying,
    statuses,
    task,
    team,
    tokens,
    worker,
)


@pytest.fixture(autouse=True)
def _no_task_is_left():
    before = _native.live_tasks()
    yield
    assert _native.live_tasks() <= before


def children_have_ended():
    return not any(thread.name == "deerflow-task" for thread in threading.enumerate())


@every_stack
def test_one_failure_leaves_the_siblings_and_the_lead_running(run, stack):
    broken = [saying("Half way.", tool_call("echo", text="x")), RuntimeError("down")]
    child = by_brief({"a": ["A"], "b": broken, "c": ["C"]})
    state = run(team(worker(child, echo), *map(task, "abc"), stack=stack))

    assert statuses(state) == ["completed", "failed", "completed"]
    failed = answers(state)[1]
    assert failed.status == "error"
    assert failed.text == "Task failed. Error: down\n\nIts work so far:\nHalf way."
    assert tokens(failed) == 110
    assert state["messages"][-1].text == "done"


@both_stacks
@pytest.mark.parametrize("error", [SystemExit(1), asyncio.CancelledError(), TimeoutError()])
def test_odd_exceptions_are_failures_too(stack, error):
    state = team(worker(plays(error)), stack=stack).invoke(GO)
    assert statuses(state) == ["failed"]


@both_stacks
def test_tasks_past_the_cap_queue(run, stack):
    lock, running, peak = threading.Lock(), set(), []
    together = threading.Barrier(2)

    @tool
    def meet(name: str) -> str:
        """Returns once two tasks are in it."""
        together.wait(20)
        return name

    def start(request):
        with lock:
            running.add(brief_of(request))
            peak.append(len(running))
        return tool_call("meet", name=brief_of(request))

    def finish(request):
        running.remove(brief_of(request))
        return brief_of(request)

    spec = worker(plays(start, finish), meet)
    state = run(team(spec, *map(task, "abcdef"), stack=stack, max_concurrent=2))
    assert [answer.text for answer in answers(state)] == list("abcdef")
    assert max(peak) == 2


def test_a_queued_tasks_clock_has_not_started(run, gate):
    child = by_brief({"slow": [tool_call("wait")], "quick": ["ok"]})
    specs = [
        worker(child, gate.tool, timeout_seconds=1.2),
        worker(child, name="other", timeout_seconds=1),
    ]

    class SlowFirst(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            assert request.tool_call["args"]["description"] == "slow" or gate.entered.wait(20)
            return handler(request)

        async def awrap_tool_call(self, request, handler):
            if request.tool_call["args"]["description"] != "slow":
                await asyncio.to_thread(gate.entered.wait, 20)
            return await handler(request)

    calls = task("slow"), task("quick", "other")
    state = run(team(specs, *calls, stack=lambda ours: [SlowFirst(), ours], max_concurrent=1))
    assert statuses(state) == ["timed_out", "completed"]


@both_stacks
def test_calls_past_a_limit_are_refused_and_can_be_sent_again(run, stack):
    many = [task(agent="nobody"), *map(task, "abcdef")]
    lead = plays(many, [task("g"), task("h"), task("i")], task("j"), "done")
    options = {"max_per_response": 2, "max_per_run": 3, "agent": saving()}
    agent = team(worker(plays("ok")), lead=lead, stack=stack, **options)

    for _ in range(2):  # Each run has the whole allowance.
        texts = [answer.text for answer in answers(run(agent, config=THREAD))[-11:]]
        assert texts[1:3] == ["ok", "ok"]
        assert all("2 task calls in one reply" in text for text in texts[3:7])
        assert texts[7] == "ok"
        assert all("limit of 3 tasks" in text for text in texts[8:])


def test_every_limit_can_be_lifted(run):
    lifted = dict.fromkeys(
        ("max_concurrent", "max_per_response", "max_per_run", "timeout_seconds", "max_turns")
    )
    child = by_brief(lambda brief: [*[forever] * 55, "ok"] if brief == "0" else ["ok"])
    calls = [task(str(n)) for n in range(60)]
    state = run(team(worker(child, echo), *calls, stack="alone", **lifted))
    assert [answer.text for answer in answers(state)] == ["ok"] * 60


class Busy(AgentMiddleware):
    def before_model(self, state, runtime):
        return None

    def after_model(self, state, runtime):
        return None


@every_stack
@pytest.mark.parametrize("middleware", [[], [Busy(), ModelRetryMiddleware()]])
def test_max_turns_counts_model_calls_whatever_the_middleware(run, stack, middleware):
    child = plays(forever)
    spec = worker(child, echo, max_turns=6, middleware=middleware)
    state = run(team(spec, stack=stack), config={"recursion_limit": 10})

    (answer,) = answers(state)
    assert len(child.requests) == 6
    assert answer.additional_kwargs["subagent_stop_reason"] == "turn_capped"
    assert "step 4" in answer.text  # The call in its closing turn is not run.
    assert tokens(answer) == 660


@both_stacks
def test_the_deadline_holds_while_a_sync_tool_blocks(run, stack, gate):
    child = plays(saying("Starting.", tool_call("wait")), "never")

    def release(request):
        gate.opened.set()
        return "done"

    spec = worker(child, gate.blocking, timeout_seconds=0.7)
    state = run(team(spec, lead=plays(task(), release), stack=stack))

    (answer,) = answers(state)
    assert statuses(state) == ["timed_out"]
    assert answer.text.startswith("Task timed out. Error: Execution timed out after 0.7 seconds")
    assert "abandoned" in answer.text
    assert answer.text.endswith("Starting.")
    assert tokens(answer) == 110
    eventually(children_have_ended)
    assert len(child.requests) == 1


@pytest.mark.parametrize("kind", ["alone", "harness", "graph"])
def test_a_child_that_swallows_its_cancellation_starts_nothing_new(kind):
    async def main():
        swallowed = asyncio.Event()

        @tool
        async def stubborn() -> str:
            """Ignores cancellation."""
            try:
                await asyncio.sleep(30)
            except asyncio.CancelledError:
                swallowed.set()
            return "still here"

        child = plays(tool_call("stubborn"), "never")
        spec = (
            compiled(create_agent(child, [stubborn]))
            if kind == "graph"
            else worker(child, stubborn)
        )
        stack = "alone" if kind == "alone" else "harness"
        state = await team(spec, stack=stack, timeout_seconds=0.7).ainvoke(GO)
        await swallowed.wait()
        while len(asyncio.all_tasks()) > 1:
            await asyncio.sleep(0.005)
        assert statuses(state) == ["timed_out"]
        assert len(child.requests) == 1

    asyncio.run(main())


@both_stacks
def test_a_cancelled_run_goes_on_from_where_it_was(run, stack, gate):
    child = plays(tool_call("wait"), "ok")
    agent = team(
        worker(child, gate.tool),
        task("a"),
        task("b"),
        stack=stack,
        agent=saving(),
        max_concurrent=1,
    )
    cancel_when_waiting(agent, gate)
    assert len(child.requests) == 1

    gate.opened.set()
    state = run(agent, None, THREAD)
    assert [answer.text for answer in answers(state)] == ["ok", "ok"]
    assert len(child.requests) == 4
    assert RunReport.from_state(state).total_tokens == 660


@every_stack
def test_a_cancelled_thread_takes_new_input(run, stack, gate):
    lead = by_brief({"go": [task()], "again": [tool_call("echo", text="x"), "done"]})
    spec = worker(plays(tool_call("wait")), gate.tool)
    agent = team(spec, lead=lead, tools=[echo], stack=stack, agent=saving())
    cancel_when_waiting(agent, gate)

    state = run(agent, "again", THREAD)
    for request in lead.requests[1:]:
        call, result = request.messages[2:4]
        assert isinstance(result, ToolMessage)
        assert result.tool_call_id == call.tool_calls[0]["id"]
    assert RunReport.from_state(state).total_tokens == 220


@both_stacks
def test_closing_a_sync_stream_stops_the_children(stack, gate):
    child = plays(tool_call("wait"), "never")
    agent = team(worker(child, gate.tool), task("a"), task("b"), stack=stack, max_concurrent=1)
    stream = agent.stream(GO, stream_mode="custom")
    assert next(stream)["type"] == "task_started"
    assert gate.entered.wait(20)
    stream.close()
    gate.opened.set()
    eventually(children_have_ended)
    assert len(child.requests) == 1


@both_stacks
def test_runs_that_share_a_call_id_do_not_meet(stack):
    together = threading.Barrier(3)

    def answer(request):
        together.wait(20)
        return brief_of(request)

    lead = plays(lambda request: task(brief_of(request)) | {"id": "call_0"}, "done")
    agent = team(worker(plays(answer)), lead=lead, stack=stack, max_concurrent=1)
    with ThreadPoolExecutor(3) as pool:
        states = list(pool.map(lambda user: agent.invoke({"messages": [("user", user)]}), "abc"))
    assert [answers(state)[0].text for state in states] == list("abc")
    assert len({RunReport.from_state(state).tasks[0].id for state in states}) == 3


@both_stacks
def test_async_children_run_on_the_parents_loop(stack, tmp_path):
    loops = set()

    @tool
    async def where() -> str:
        """Notes the loop."""
        loops.add(asyncio.get_running_loop())
        return "here"

    async def main():
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "saved.db")) as saver:
            spec = worker(plays(tool_call("where"), "ok"), where)
            agent = team(spec, *map(task, "abc"), stack=stack, agent={"checkpointer": saver})
            assert statuses(await agent.ainvoke(GO, THREAD)) == ["completed"] * 3
        assert loops == {asyncio.get_running_loop()}

    asyncio.run(main())


@both_stacks
def test_a_sync_parents_async_only_tools_share_one_loop(stack, tmp_path):
    loops = set()

    @tool
    async def where(runtime: ToolRuntime) -> str:
        """Notes the loop."""
        loops.add(asyncio.get_running_loop())
        return runtime.tool_call_id

    child = plays(tool_call("where"), "ok")
    with SqliteSaver.from_conn_string(str(tmp_path / "saved.db")) as saver:
        agent = team(
            worker(child, where), *map(task, "ab"), stack=stack, agent={"checkpointer": saver}
        )
        assert statuses(agent.invoke(GO, THREAD)) == ["completed"] * 2
    graph = compiled(create_agent(child, [where]))
    assert statuses(team(graph, stack=stack).invoke(GO)) == ["completed"]
    assert len(loops) == 1


class Marker:
    """Stands for a run: its context is reachable from all that the run holds."""


@both_stacks
@pytest.mark.parametrize("end", ["completed", "failed", "timed_out"])
def test_nothing_keeps_a_finished_run(stack, end):
    turns = {"completed": ["ok"], "failed": [lambda _: RuntimeError()], "timed_out": ["late"]}
    child = plays(*turns[end], delay=0.2 * (end == "timed_out"))
    limit = 0.05 if end == "timed_out" else 900
    agent = team(worker(child), stack=stack, timeout_seconds=limit)

    async def main():
        for is_async in (True, False):
            marker = Marker()
            if is_async:
                state = await agent.ainvoke(GO, context=marker)
            else:
                state = agent.invoke(GO, context=marker)
            assert statuses(state) == [end]
            alive = weakref.ref(marker)
            del marker
            deadline = time.monotonic() + 10
            while gc.collect() is not None and alive() is not None:
                assert time.monotonic() < deadline
                await asyncio.sleep(0.05)

    asyncio.run(main())


@both_stacks
def test_a_run_is_freed_without_the_cycle_collector(run, stack):
    agent = team(worker(plays(tool_call("echo", text="x"), "ok"), echo), stack=stack)
    run(agent)
    marker = Marker()
    alive = weakref.ref(marker)
    gc.disable()
    try:
        run(agent, context=marker)
        del marker
        eventually(lambda: alive() is None)
    finally:
        gc.enable()


@both_stacks
@pytest.mark.parametrize("slots", [40, None])
def test_a_sync_run_fills_its_slots_whatever_the_cpus(stack, slots):
    together = threading.Barrier(40)  # A default pool has at most 32 threads.
    child = plays(lambda request: f"number {together.wait(20)}")
    # The first step fills the pool, and the last finds its threads idle.
    tasks = [task(str(n)) for n in range(40)]
    echoes = [tool_call("echo", text=str(n)) for n in range(60)]
    lead = plays(echoes, tasks, [task(f"again {n}") for n in range(40)], "done")
    limits = {"max_concurrent": slots, "max_per_response": None, "max_per_run": None}
    agent = team(worker(child), lead=lead, tools=[echo], stack=stack, agent=saving(), **limits)
    assert statuses(agent.invoke(GO, THREAD)) == ["completed"] * 80


def test_queued_tasks_do_not_hold_up_a_sync_runs_other_tools(gate):
    @tool
    def release() -> str:
        """Opens the gate."""
        gate.opened.set()
        return "open"

    calls = [*(task(str(n)) for n in range(40)), tool_call("release")]
    spec = worker(plays(tool_call("wait"), "ok"), gate.tool)
    agent = team(spec, *calls, tools=[release], max_concurrent=1, max_per_response=None)
    assert statuses(agent.invoke(GO)) == ["completed"] * 40


def test_the_callers_own_max_concurrency_holds():
    running, peak = set(), []

    def reply(request):
        running.add(brief_of(request))
        time.sleep(0.02)
        peak.append(len(running))
        running.remove(brief_of(request))
        return "ok"

    team(worker(plays(reply)), *map(task, "abcdef")).invoke(GO, {"max_concurrency": 2})
    assert len(peak) == 6
    assert max(peak) <= 2


@pytest.mark.parametrize("inline", [False, True])
def test_stopping_an_unguarded_child_leaves_no_coroutine_unawaited(inline):
    handler = BaseCallbackHandler()
    handler.run_inline = inline
    child = plays(forever, callbacks=[handler])
    agent = team(worker(child, echo, max_turns=1), stack="alone")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        state = asyncio.run(agent.ainvoke(GO))
        gc.collect()
    assert answers(state)[0].additional_kwargs["subagent_stop_reason"] == "turn_capped"
    assert [str(one.message) for one in caught] == []


class AsyncOnly(BaseTool):
    name: str = "fetch"
    description: str = "Fetches"
    calls: int = 0

    def _run(self, page: str) -> str:
        raise NotImplementedError

    async def _arun(self, page: str) -> str:
        self.calls += 1
        return f"page {page}"


class HalfDone(AsyncOnly):
    def _run(self, page: str) -> str:
        return super()._run(page)


@both_stacks
def test_a_tool_class_without_a_sync_form_works_in_a_child(run, stack):
    fetch, child = AsyncOnly(), plays(tool_call("fetch", page="1"), "ok")
    assert statuses(run(team(worker(child, fetch), stack=stack))) == ["completed"]
    assert child.requests[1].messages[-1].text.startswith("page 1")
    assert fetch.calls == 1


def test_a_sync_form_that_fails_further_in_is_not_run_again():
    fetch, child = HalfDone(), plays(tool_call("fetch", page="1"), "ok")
    assert statuses(team(worker(child, fetch)).invoke(GO)) == ["failed"]
    assert fetch.calls == 0


@both_stacks
def test_calls_that_share_an_id_are_limited_in_call_order(run, stack):
    lead = plays(saying("", *(task(brief) | {"id": "same"} for brief in "abc")), "done")
    state = run(team(worker(plays("ok")), lead=lead, stack=stack, max_per_response=2))
    assert [answer.status for answer in answers(state)] == ["success", "success", "error"]
