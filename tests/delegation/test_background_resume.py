"""Background tasks in a run that pauses, fails or is cancelled."""

import asyncio
import threading
import time

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.types import Command, interrupt

import own_graphs
from background import (
    MEANWHILE,
    Notes,
    crew,
    entered,
    leading,
    note,
    on_task,
    outcomes,
    start,
    wait,
)
from batches import turns_of
from deerflow_core import ConfigError, Harness, RunReport, SubAgentMiddleware, _native
from deerflow_core._core.run import CURRENT_TASK
from deerflow_core.testing import assert_never_saw, tool_call
from teams import (
    GO,
    THREAD,
    ask,
    both_stacks,
    by_brief,
    compiled,
    echo,
    eventually,
    every_stack,
    plays,
    resume,
    saving,
    worker,
)


def repeat(request):
    return request.messages[-1].text.split("\n")[0]


@every_stack
@pytest.mark.parametrize("then", ["answers", "waits"])
@pytest.mark.parametrize("by_id", [True, False])
def test_a_tasks_question_pauses_the_run_and_says_who_asks(run, stack, then, by_id):
    child, memory = plays(tool_call("ask"), repeat), saving()
    lead = leading(start(), *[wait()] * (then == "waits"), "done")

    def agent():  # Nothing but the checkpointer lasts from one invocation to the next.
        return crew(worker(child, ask), lead, stack=stack, agent=memory)

    paused = run(agent(), "go", THREAD)
    (question,) = paused["__interrupt__"]
    assert (question.value["question"], question.value["subagent"]["name"]) == ("May I?", "worker")
    assert _native.live_tasks() == 0

    state = run(agent(), resume(paused, "yes") if by_id else Command(resume="yes"), THREAD)
    assert [one["result"] for one in outcomes(state)] == ["yes"]
    report = RunReport.from_state(state)
    assert [one.id for one in report.tasks] == [question.value["subagent"]["task_id"]]
    assert report.total_tokens == 110 * (len(lead.requests) + 2)
    assert len(child.requests) == 2


@both_stacks
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_each_task_gets_its_own_answers(run, stack, durability):
    def script(brief):
        asked = [tool_call("ask", question=f"{brief}{n}") for n in (1, 2)]
        return [*asked, lambda r: " ".join(m.text[:3] for m in r.messages if m.type == "tool")]

    child = by_brief(script)
    lead = leading([start(one) for one in "abc"], "done")
    agent = crew(worker(child, ask), lead, stack=stack, agent=saving(), max_concurrent=2)
    state, seen = run(agent, "go", THREAD, durability=durability), []
    while questions := state.get("__interrupt__"):
        seen.append(question := questions[-1].value["question"])  # One at a time.
        answer = Command(resume={questions[-1].id: f"{question}!"})
        state = run(agent, answer, THREAD, durability=durability)

    assert sorted(seen) == ["a1", "a2", "b1", "b2", "c1", "c2"]
    assert sorted(one["result"] for one in outcomes(state)) == [f"{b}1! {b}2!" for b in "abc"]
    assert set(turns_of(child).values()) == {1}
    assert RunReport.from_state(state).total_tokens == 110 * (len(lead.requests) + 9)


def test_an_answer_without_an_id_is_used_once(run):
    child = plays(tool_call("ask", question="1"), tool_call("ask", question="2"), repeat)
    agent = crew(worker(child, ask), leading(start(), wait(), "done"), agent=saving())
    run(agent, "go", THREAD)
    for given in (Command(resume="first"), None):
        assert run(agent, given, THREAD)["__interrupt__"][0].value["question"] == "2"
    assert outcomes(run(agent, Command(resume="second"), THREAD))[0]["result"] == "second"


@pytest.mark.parametrize("kind", ["graph", "function"])
def test_a_compiled_sub_agent_can_ask(run, kind):
    child = create_agent(plays(tool_call("ask"), repeat), [ask])
    if kind == "function":
        child = RunnableLambda(lambda state: {"messages": [("ai", interrupt("May I?"))]})
    agent = crew(compiled(child), leading(start(), "done"), agent=saving())
    run(agent, "go", THREAD)
    assert outcomes(run(agent, Command(resume="yes"), THREAD))[0]["result"] == "yes"


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_the_trees_approvals_hold(run, ran, decision):
    approvals = HumanInTheLoopMiddleware({"bash": True})
    child = plays(own_graphs.mail, "over")
    lead = leading(lambda request: start(own_graphs.hidden(request)), "done")
    stack = lambda ours: [Harness(subagents=ours, middleware=[approvals])]  # noqa: E731
    agent = crew(worker(child, own_graphs.shell_tool(ran)), lead, stack=stack, agent=saving())
    assert run(agent, own_graphs.MAIL, THREAD)["__interrupt__"] and ran == []

    state = run(agent, Command(resume={"decisions": [{"type": decision}]}), THREAD)
    assert ran == [f"mail {own_graphs.EMAIL}"] * (decision == "approve")
    assert_never_saw([lead, child], own_graphs.EMAIL)
    RunReport.from_state(state).receipts.verify()


class Slow:
    """A tool, `slow`, that is still running when its lead stops, and a tool that stops the lead."""

    def __init__(self, stop):
        self.calls, begun, self.has_stopped = 0, threading.Event(), False

        @tool
        def slow() -> str:
            """Takes a while."""
            self.calls += 1
            begun.set()
            eventually(CURRENT_TASK.get().must_suspend)
            return f"slow result for {own_graphs.EMAIL}"

        @tool
        def meanwhile() -> str:
            """Stops the run, the first time."""
            if not self.has_stopped:
                self.has_stopped = begun.wait(20)
                stop()
            return "went on"

        self.slow, self.meanwhile = slow, meanwhile


def fail():
    raise OSError("the lead's tool broke")


def stopped_once(run, agent, stop):
    if stop is fail:
        with pytest.raises(OSError, match="broke"):
            run(agent, "go", THREAD)
    else:
        assert run(agent, "go", THREAD)["__interrupt__"]
    assert _native.live_tasks() == 0


def pause():
    interrupt("The lead asks.")


@every_stack
@pytest.mark.parametrize("stop", [pause, fail])
def test_when_the_lead_stops_its_tasks_finish_their_steps_and_later_go_on(run, stack, stop):
    tools, memory = Slow(stop), saving()
    scripts = {"slow": [tool_call("slow"), repeat], "queued": ["second"]}
    child, lead = by_brief(scripts), leading(start("slow"), start("queued"), MEANWHILE, "done")

    def agent():
        spec = worker(child, tools.slow)
        options = {"tools": [tools.meanwhile], "agent": memory, "max_concurrent": 1}
        return crew(spec, lead, stack=stack, **options)

    stopped_once(run, agent(), stop)
    assert len(child.requests) == 1
    state = run(agent(), None, THREAD)

    assert sorted(one["result"][:6] for one in outcomes(state)) == ["second", "slow r"]
    assert tools.calls == 1 and set(turns_of(child).values()) == {1}
    report = RunReport.from_state(state)
    assert report.total_tokens == 110 * (len(lead.requests) + 3)
    if stack not in ("alone", "no guards"):
        assert [one.tool_name for one in report.receipts].count("slow") == 1
        assert_never_saw([lead, child], own_graphs.EMAIL)
        report.receipts.verify()


@both_stacks
@pytest.mark.parametrize("stop", [pause, fail])
def test_new_input_cancels_them_and_keeps_their_usage(run, stack, stop):
    tools = Slow(stop)
    child, lead = plays(tool_call("slow"), "never"), leading(start(), MEANWHILE, "done")
    agent = crew(
        worker(child, tools.slow), lead, stack=stack, tools=[tools.meanwhile], agent=saving()
    )
    stopped_once(run, agent, stop)
    run(agent, "something else", THREAD)
    state = run(agent, "and more", THREAD)

    assert [one["status"] for one in outcomes(state)] == ["cancelled"]
    assert len(child.requests) == 1
    report = RunReport.from_state(state)
    assert report.thread_tokens == 110 * (len(lead.requests) + 1)
    if stack == "harness":
        assert [one.tool_name for one in report.receipts].count("slow") == 1
        report.receipts.verify()


def test_a_task_that_ended_unseen_is_not_run_again(run):
    @tool
    def meanwhile() -> str:
        """Asks, once both tasks have ended."""
        while _native.live_tasks():
            time.sleep(0.005)
        return interrupt("The lead asks.")

    child = by_brief({"good": ["fine"], "bad": [RuntimeError("no quota")]}, delay=0.05)
    lead = leading([start("good"), start("bad")], MEANWHILE, "done")
    agent = crew(worker(child), lead, tools=[meanwhile], agent=saving())
    events = run.stream(agent, "go", THREAD, stream_mode="custom")
    events += run.stream(agent, Command(resume="ok"), THREAD, stream_mode="custom")

    ends = [one["type"] for one in events if one["type"] not in ("task_started", "task_running")]
    assert sorted(ends) == ["task_completed", "task_failed"]
    assert len(child.requests) == 2
    assert sorted(one["status"] for one in outcomes(agent.get_state(THREAD).values)) == [
        "error",
        "success",
    ]


def test_a_step_that_outlasts_the_grace_is_repeated(run, gate):
    child = plays(tool_call("echo", text="x"), tool_call("wait"), "FOUND")
    lead = leading(start(), MEANWHILE, tool_call("ask"), "done")
    options = {"tools": [entered(gate), ask], "agent": saving(), "pause_grace_seconds": 0.05}
    agent = crew(worker(child, echo, gate.tool), lead, **options)
    events = run.stream(agent, "go", THREAD, stream_mode="custom")
    assert "task_cancelled" not in [one["type"] for one in events]

    gate.opened.set()
    state = run(agent, Command(resume="ok"), THREAD)
    assert [one["result"] for one in outcomes(state)] == ["FOUND"]
    assert len(child.requests) == 3


def test_cancelling_the_run_stops_its_tasks_and_a_resume_goes_on(gate):
    child, lead = plays(tool_call("wait"), "FOUND"), leading(start(), "done")
    agent = crew(worker(child, gate.tool), lead, agent=saving())

    async def main():
        running = asyncio.create_task(agent.ainvoke(GO, THREAD))
        await asyncio.to_thread(gate.entered.wait, 20)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert gate.cancelled.is_set() and _native.live_tasks() == 0
        assert asyncio.all_tasks() == {asyncio.current_task()}
        gate.opened.set()
        return await agent.ainvoke(None, THREAD)

    assert [one["result"] for one in outcomes(asyncio.run(main()))] == ["FOUND"]
    assert len(child.requests) == 2


def test_closing_a_stream_stops_its_tasks(gate):
    lead = leading(start(), MEANWHILE, "done")
    agent = crew(worker(plays(tool_call("wait")), gate.tool), lead, tools=[entered(gate)])
    stream = agent.stream(GO)
    while not gate.entered.is_set():
        next(stream)
    stream.close()
    assert _native.live_tasks() == 0


def test_only_a_tasks_own_changes_are_merged_after_a_resume(run):
    child = plays(tool_call("note", text="child"), tool_call("ask"), "ok", delay=0.05)
    lead = leading(start(), tool_call("note", text="own"), "done")
    options = saving() | {"state_schema": Notes}
    agent = crew(worker(child, note, ask), lead, tools=[note], agent=options)
    run(agent, {"messages": [("user", "go")], "notes": ["given"]}, THREAD)
    assert run(agent, Command(resume="yes"), THREAD)["notes"] == ["given", "own", "child"]


@pytest.mark.parametrize("build", own_graphs.BUILDERS)
def test_a_question_in_a_graph_of_the_users_own(run, build):
    lead, spec = leading(start(), "done"), worker(plays(tool_call("ask"), repeat), ask)
    harness = Harness(subagents=SubAgentMiddleware(subagents=[spec], background=True))
    graph = build(harness, lead, [echo], **saving())
    assert run(graph, "go", THREAD)["__interrupt__"]
    state = run(graph, Command(resume="yes"), THREAD)
    assert [one["result"] for one in outcomes(state)] == ["yes"]
    assert RunReport.from_state(state).total_tokens == 110 * (len(lead.requests) + 2)


def test_an_approved_step_is_finished_even_if_another_task_pauses_the_run_at_once(run, ran):
    @tool
    def send(name: str) -> str:
        """Asks, and then takes longer than the grace."""
        interrupt({"question": name})
        time.sleep(0.1)
        ran.append(name)
        return name

    child = by_brief(lambda brief: [tool_call("send", name=str(brief)), repeat])
    lead = leading([start(one) for one in "abc"], "done")
    options = {"agent": saving(), "max_concurrent": 1, "pause_grace_seconds": 0.01}
    agent = crew(worker(child, send), lead, **options)
    state, approved = run(agent, "go", THREAD), []
    while questions := state.get("__interrupt__"):
        approved.append(questions[-1].value["question"])
        state = run(agent, Command(resume={questions[-1].id: "yes"}), THREAD)
        assert ran == approved
    assert sorted(ran) == ["a", "b", "c"]


@pytest.mark.parametrize("option", ["background", "batch"])
def test_a_rule_for_task_must_cover_the_other_ways_to_start_one(run, option):
    def agent(*tools):
        approvals = HumanInTheLoopMiddleware(dict.fromkeys(tools, True))
        ours = SubAgentMiddleware(subagents=[worker(plays("x"))], **{option: True})
        return create_agent(
            plays("done"), middleware=[Harness(subagents=ours, middleware=[approvals])]
        )

    with pytest.raises(ConfigError, match=r"unasked with (batch|start_async)_task"):
        run(agent("task"))
    assert run(agent("task", "batch_task", "start_async_task", "update_async_task"))["messages"]


def test_an_abandoned_follow_up_does_not_count_the_earlier_replies_again(run):
    child = by_brief({"work": ["first"], "why?": [tool_call("ask")]})
    lead = leading(start(), wait(), on_task("update_async_task", message="why?"), wait(), "done")
    agent = crew(worker(child, ask), lead, stack="alone", agent=saving())
    assert run(agent, "go", THREAD)["__interrupt__"]
    report = RunReport.from_state(run(agent, "never mind", THREAD))
    assert report.thread_tokens == 110 * (len(lead.requests) + 2)
