"""New input in place of a resume: the dropped step's spend and receipts stay with the thread."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from deerflow_core import Harness, ReceiptMiddleware, RunReport, TokenBudgetMiddleware
from deerflow_core.testing import tool_call
from teams import (
    GUARDED,
    THREAD,
    Gate,
    ask,
    by_brief,
    cancel_when_waiting,
    compiled,
    echo,
    every_stack,
    resume,
    saving,
    task,
    team,
    worker,
)

ECHO = tool_call("echo", text="x")
# The lead's call, and two of each child.
PAUSED = 550
RECEIPTS = [("worker", "echo"), ("lead", "task"), *[("worker", "echo")] * 2, ("lead", "echo")]


def pausing(stack="harness", *, middleware=None, stop=ask, agent=None):
    calls = [task("ends"), task("stops"), ECHO]
    lead = by_brief({"go": [calls, "done"], "again": ["ok"], "fail": [RuntimeError("down")]})
    stops = [ECHO, [tool_call("echo", text="y"), tool_call(stop.name)], "ok"]
    child = by_brief({"ends": [ECHO, "ok"], "stops": stops})
    spec = worker(child, echo, stop)
    if middleware is not None:
        spec = compiled(create_agent(child, [echo, stop], middleware=middleware))
    return team(spec, lead=lead, tools=[echo], stack=stack, agent=agent or saving())


def receipts(state, key=None):
    ledger = RunReport.from_state(state, key=key).receipts
    ledger.verify()
    return [(one.agent, one.tool_name) for one in ledger]


@every_stack
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_paused_steps_work_is_counted_once(run, stack, durability):
    agent = pausing(stack)
    run(agent, "go", THREAD, durability=durability)
    for later in (110, 220):
        state = run(agent, "again", THREAD, durability=durability)
        report = RunReport.from_state(state)
        assert (report.total_tokens, report.thread_tokens) == (110, PAUSED + later)
        assert receipts(state) == (RECEIPTS if stack in GUARDED else [])
        assert report.to_dict()["receipts"] == []


def test_a_compiled_childs_receipts_are_signed_by_the_lead(run):
    key = b"k" * 32
    agent = pausing(
        lambda ours: [Harness(subagents=ours, receipts=ReceiptMiddleware(key=key))],
        middleware=[Harness()],
    )
    run(agent, "go", THREAD)
    state = run(agent, "again", THREAD)
    assert RunReport.from_state(state, key=key).thread_tokens == PAUSED + 110
    assert receipts(state, key) == RECEIPTS


def test_a_cancelled_steps_work_is_counted(run):
    gate = Gate()
    lead = by_brief({"go": [task()], "again": ["ok"]})
    spec = worker(by_brief({"work": [ECHO, tool_call("wait")]}), echo, gate.tool)
    agent = team(spec, lead=lead, agent=saving())
    cancel_when_waiting(agent, gate)
    state = run(agent, "again", THREAD)
    assert RunReport.from_state(state).thread_tokens == 440
    assert receipts(state) == [("worker", "echo")]


def test_an_agent_without_sub_agents_keeps_the_steps_receipts(run):
    model = by_brief({"go": [[ECHO, tool_call("ask")]], "again": ["ok"]})
    agent = create_agent(model, [echo, ask], middleware=[ReceiptMiddleware()], **saving())
    run(agent, "go", THREAD)
    assert receipts(run(agent, "again", THREAD)) == [("lead", "echo")]


@pytest.mark.parametrize("is_listed", [False, True])
def test_the_threads_cap_counts_it_at_once(run, is_listed):
    budget = TokenBudgetMiddleware(thread_limit=PAUSED)
    saver = saving()
    run(pausing(agent=saver), "go", THREAD)
    capped = pausing(
        lambda ours: (
            [budget, ours] if is_listed else [Harness(subagents=ours, token_budget=budget)]
        ),
        agent=saver,
    )
    report = RunReport.from_state(run(capped, "again", THREAD))
    assert (report.stop_reason, report.thread_tokens) == ("token_capped", PAUSED)


@pytest.mark.parametrize("detour", ["failure", "update", "reply", "results"])
@pytest.mark.parametrize("middleware", [None, [Harness()]])
def test_it_is_found_whatever_came_between(run, detour, middleware):
    agent, given = pausing(middleware=middleware), [("user", "again")]
    calls = run(agent, "go", THREAD)["messages"][1].tool_calls
    if detour == "failure":
        with pytest.raises(RuntimeError):
            run(agent, "fail", THREAD)
    elif detour == "update":
        agent.update_state(THREAD, {"messages": [AIMessage("Stopped.")]}, as_node="model")
    elif detour == "reply":
        given.insert(0, AIMessage("Stopped."))
    else:
        given = [ToolMessage("Stopped.", tool_call_id=call["id"]) for call in calls]
    state = run(agent, {"messages": given}, THREAD)
    assert RunReport.from_state(state).thread_tokens == PAUSED + 110
    assert sorted(receipts(state)) == sorted(RECEIPTS)


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_step_that_was_resumed_is_not_counted_again(run, durability, is_compiled):
    lead = by_brief({"go": [[task(), ECHO], RuntimeError("down")], "again": ["ok"]})
    child = by_brief({"work": [ECHO, tool_call("ask"), "ok"]})
    spec = worker(child, echo, ask)
    if is_compiled:
        spec = compiled(create_agent(child, [echo, ask], middleware=[Harness()]))
    agent = team(spec, lead=lead, tools=[echo], agent=saving())
    paused = run(agent, "go", THREAD, durability=durability)
    with pytest.raises(RuntimeError):
        run(agent, resume(paused, "yes"), THREAD, durability=durability)
    state = run(agent, "again", THREAD, durability=durability)
    assert RunReport.from_state(state).thread_tokens == 550
    assert len(receipts(state)) == 4


def test_it_is_found_after_a_restart(tmp_path):
    for text in ("go", "again"):
        with SqliteSaver.from_conn_string(str(tmp_path / "saved.db")) as saver:
            state = pausing(agent={"checkpointer": saver}).invoke({"messages": [text]}, THREAD)
    assert RunReport.from_state(state).thread_tokens == PAUSED + 110
    assert receipts(state) == RECEIPTS


def test_it_is_found_in_a_subgraph_with_its_own_memory(run):
    agent, seen = pausing(agent={"checkpointer": True}), []

    def node(state):
        seen.append(agent.invoke({"messages": state["messages"][-1:]}))

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(**saving())
    run(graph, "go", THREAD)
    run(graph, "again", THREAD)
    assert RunReport.from_state(seen[-1]).thread_tokens == PAUSED + 110


def test_a_thread_whose_last_run_ended_is_read_only_by_langgraph(monkeypatch):
    saver, reads = saving(), []
    agent = team(worker(by_brief({"work": ["ok"]})), agent=saver)
    agent.invoke({"messages": ["go"]}, THREAD)
    read = saver["checkpointer"].get_tuple
    monkeypatch.setattr(
        saver["checkpointer"], "get_tuple", lambda where: reads.append(where) or read(where)
    )
    agent.invoke({"messages": ["go"]}, THREAD)
    assert sum(not where["configurable"].get("checkpoint_ns") for where in reads) == 1
