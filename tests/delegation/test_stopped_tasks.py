"""Tasks and runs that are stopped at an awkward moment lose nothing, and count nothing twice."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from background import MEANWHILE, crew, entered, leading, on_task, outcomes, start, wait
from batches import batch
from deerflow_core import Harness, RunJournal, RunReport, _native
from deerflow_core.testing import tool_call
from teams import (
    GO,
    THREAD,
    ask,
    both_stacks,
    by_brief,
    compiled,
    echo,
    eventually,
    plays,
    resume,
    saving,
    task,
    worker,
)

ECHO = tool_call("echo", text="x")


def until(check, **options):
    """A tool, `meanwhile`, that returns once `check()` holds."""

    @tool(**options)
    def meanwhile() -> str:
        """Waits."""
        eventually(check)
        return "waited"

    return meanwhile


def failing_once(then):
    errors = [ConnectionError("down")]
    return lambda request: errors.pop() if errors else then


@pytest.fixture
def journal(tmp_path):
    with RunJournal(tmp_path / "runs.db") as journal:
        yield journal


def writing_to(journal):
    return lambda ours: [Harness(subagents=ours, journal=journal)]


@pytest.mark.parametrize("step", ["wait", "ask"])
def test_a_streamed_run_can_end_while_a_task_is_open(run, gate, step):
    go = threading.Event()

    def is_open():
        go.set()
        return gate.entered.is_set() or _native.live_tasks() == 0

    child = worker(plays(MEANWHILE, tool_call(step)), until(go.is_set), gate.tool, ask)
    leave = until(is_open, return_direct=True)
    agent = crew(child, leading(start(), MEANWHILE), tools=[leave], agent=saving())
    events = run.stream(agent, "go", THREAD, stream_mode="custom")
    assert [event["type"] for event in events][-1] == "task_cancelled"


@both_stacks
def test_a_task_that_is_redirected_before_it_has_resumed_keeps_its_work(run, gate, stack):
    go = threading.Event()
    scripts = {
        "first": [MEANWHILE, tool_call("ask"), tool_call("wait"), "over"],
        "second": [ECHO, tool_call("ask")],
        "again": [lambda request: next(m.text[0] for m in request.messages if m.type == "tool")],
    }
    child = by_brief(scripts)
    # After the pause the first task has the only slot, and the second is in the queue.
    lead = leading(
        start("first"),
        start("second"),
        MEANWHILE,
        on_task("update_async_task", 1, message="again"),
        lambda _: gate.opened.set() or "done",
    )
    both_ask = until(lambda: go.set() or (len(child.requests), _native.live_tasks()) == (4, 0))
    spec = worker(child, echo, ask, gate.tool, until(go.is_set))
    options = {"max_concurrent": 1, "agent": saving()}
    agent = crew(spec, lead, stack=stack, tools=[both_ask], **options)
    state = run(agent, resume(run(agent, "go", THREAD), "yes"), THREAD)

    assert sorted(one.get("result") or one["error"] for one in outcomes(state)) == ["over", "x"]
    report = RunReport.from_state(state)
    assert report.total_tokens == 110 * (len(lead.requests) + len(child.requests))
    assert sum(r.tool_name == "echo" for r in report.receipts) == (stack == "harness")


@pytest.mark.parametrize("kind", ["spec", "compiled", "nested"])
def test_a_reply_that_comes_after_its_task_was_cancelled_is_counted(gate, journal, kind):
    slow = lambda _: gate.blocking.invoke({})  # noqa: E731
    child = by_brief({"work": [task("below") if kind == "nested" else slow], "below": [slow]})
    spec = compiled(create_agent(child)) if kind == "compiled" else worker(child)

    @tool
    def release() -> str:
        """Lets the sub-agent's model answer."""
        gate.opened.set()
        eventually(lambda: journal.runs()[0].subagent_tokens == 110 * len(child.requests))
        return "released"

    lead = leading(start(), MEANWHILE, on_task("cancel_async_task"), tool_call("release"), "done")
    tools = [entered(gate), release]
    agent = crew(spec, lead, tools=tools, stack=writing_to(journal), max_depth=2)
    report = RunReport.from_state(agent.invoke({"messages": [("user", "go")]}))
    assert {(one.status, one.total_tokens) for one in report.tasks} == {("cancelled", 110)}
    assert report.total_tokens == journal.runs()[0].total_tokens


class InOrder(AgentMiddleware):
    """Holds the tool `later` until the model's call of `earlier` has returned, and tasks ended."""

    def __init__(self, earlier, later):
        self.earlier, self.later, self.is_done = earlier, later, threading.Event()

    def wrap_tool_call(self, request, handler):
        name = request.tool_call["name"]
        if name == self.later:
            eventually(lambda: self.is_done.is_set() and _native.live_tasks() == 0)
        result = handler(request)
        if name == self.earlier:
            self.is_done.set()
        return result


def after_a_failure(lead, child, order):
    stack = lambda ours: [order, Harness(subagents=ours)]  # noqa: E731
    agent = crew(worker(child), lead, stack=stack, agent=saving())
    with pytest.raises(ConnectionError):
        agent.invoke({"messages": [("user", "go")]}, THREAD)
    return agent.invoke(None, THREAD)


def test_a_task_that_one_reply_starts_and_collects_is_collected_once():
    lead = leading([wait(), start()], failing_once("done"))
    state = after_a_failure(lead, plays("found"), InOrder("start_async_task", "wait_async_tasks"))
    assert len(outcomes(state)) == len(RunReport.from_state(state).tasks) == 1


def test_a_follow_up_is_not_forgotten_for_a_check_in_the_same_reply():
    go = threading.Event()

    def both(request):
        go.set()
        eventually(lambda: _native.live_tasks() == 0)
        return [on_task("update_async_task", message="more")(request), check(request)]

    check = on_task("check_async_task")
    child = by_brief({"work": [lambda _: go.wait(20) and "found"], "more": ["found more"]})
    lead = leading(start(), both, failing_once("done"))
    state = after_a_failure(lead, child, InOrder("check_async_task", "update_async_task"))
    assert [one["result"] for one in outcomes(state)] == ["found more"]
    assert len(RunReport.from_state(state).tasks) == 2


def test_a_model_step_that_fails_after_its_reply_counts_that_reply_once():
    class Fussy(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            response = handler(request)
            if len(lead.requests) == 2:
                raise ConnectionError("down")
            return response

    lead = plays(ECHO, "done")
    agent = create_agent(lead, [echo], middleware=[Harness(middleware=[Fussy()])], **saving())
    with pytest.raises(ConnectionError):
        agent.invoke({"messages": [("user", "go")]}, THREAD)
    report = RunReport.from_state(agent.invoke(None, THREAD))
    assert report.total_tokens == report.thread_tokens == 330


@pytest.mark.parametrize("call", [start(), batch(["a"])], ids=["background", "batch"])
def test_a_task_whose_start_cannot_be_logged_does_not_stay_running(run, journal, call):
    class Full(InMemorySaver):
        def put_writes(self, config, writes, task_id, task_path=""):
            if task_id.endswith("start"):
                raise OSError("The disk is full.")
            super().put_writes(config, writes, task_id, task_path)

    options = {"stack": writing_to(journal), "agent": {"checkpointer": Full()}, "batch": True}
    with pytest.raises(OSError, match="full"):
        run(crew(worker(plays("found")), leading(call, "done"), **options), "go", THREAD)
    assert [one.status for one in journal.runs()[0].tasks] == ["cancelled"]


def test_a_run_that_is_cancelled_as_it_pauses_leaves_no_task_behind(gate):
    @tool("wait")
    async def slow_to_stop() -> str:
        """Takes a while to clean up."""
        try:
            return await gate.tool.ainvoke({})
        finally:
            await asyncio.sleep(0.1)
            cleaned.append(True)

    async def main():
        running = asyncio.create_task(agent.ainvoke(GO, THREAD))
        while not any(one.interrupts for one in (await agent.aget_state(THREAD)).tasks):
            await asyncio.sleep(0.005)
        await asyncio.sleep(0.05)
        running.cancel()
        await asyncio.wait([running])
        assert cleaned

    cleaned, lead = [], leading(start(), MEANWHILE, tool_call("ask"))
    child, options = plays(tool_call("wait")), {"pause_grace_seconds": None, "agent": saving()}
    agent = crew(worker(child, slow_to_stop), lead, tools=[entered(gate), ask], **options)
    asyncio.run(main())
