"""Background tasks in a run that is not interrupted."""

import contextvars
import copy
import json
import pickle
import random
import re
import threading
import time

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelCallLimitMiddleware,
    SummarizationMiddleware,
    ToolCallLimitMiddleware,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from pydantic import BaseModel

import own_graphs
from background import (
    MEANWHILE,
    Notes,
    crew,
    entered,
    ids_in,
    leading,
    note,
    on_task,
    outcomes,
    replies,
    start,
    wait,
)
from deerflow_core import (
    ConfigError,
    Harness,
    RunJournal,
    RunReport,
    SubAgentMiddleware,
    TokenBudgetMiddleware,
    _native,
)
from deerflow_core.testing import ScriptedModel, assert_never_saw, tool_call
from teams import (
    THREAD,
    both_stacks,
    brief_of,
    by_brief,
    compiled,
    echo,
    eventually,
    every_stack,
    forever,
    plays,
    saving,
    task,
    team,
    worker,
)

TOOLS = [f"{verb}_async_task" for verb in ("start", "check", "update", "cancel")]
TOOLS += ["list_async_tasks", "wait_async_tasks"]


def held(gate):
    """A worker that waits at the gate, and then answers."""
    return worker(plays(tool_call("wait"), "FOUND"), gate.tool)


def test_the_tools_are_offered_only_when_asked_for(run):
    plain, busy = plays("done"), plays("done")
    run(team(worker(plays("x")), lead=plain))
    run(crew(worker(plays("x")), busy))
    assert [name for name in plain.requests[0].tool_names if "async" in name] == []
    assert [name for name in busy.requests[0].tool_names if "async" in name] == TOOLS
    assert "async" not in plain.requests[0].text


@every_stack
def test_the_lead_works_on_and_is_told_once_before_its_next_call(run, stack, gate):
    ended = threading.Event()

    @tool
    def meanwhile() -> str:
        """Lets the sub-agent finish."""
        assert gate.entered.wait(20)
        gate.opened.set()
        eventually(lambda: _native.live_tasks() == 0 and ended.wait(0.05) is False)
        return "worked"

    lead = leading(start(), MEANWHILE, tool_call("echo", text="more"), "done")
    state = run(crew(held(gate), lead, stack=stack, tools=[meanwhile, echo]))

    assert [request.text.count("FOUND") for request in lead.requests] == [0, 0, 1, 1]
    assert replies(state, TOOLS[0])[0].startswith("Launched async subagent. task_id: t")
    report = RunReport.from_state(state)
    assert [one.status for one in report.tasks] == ["completed"]
    assert report.total_tokens == 6 * 110


@every_stack
def test_an_early_answer_waits_for_the_tasks_and_earns_another_turn(run, stack):
    child = by_brief(lambda brief: [f"answer to {brief}"], delay=0.05)
    lead = leading([start("a"), start("b")], "too early", "final")
    state = run(crew(worker(child), lead, stack=stack))

    assert sorted(one["result"] for one in outcomes(state)) == ["answer to a", "answer to b"]
    assert state["messages"][-1].text == "final"
    assert len(lead.requests) == 3


class Verdict(BaseModel):
    text: str


@pytest.mark.parametrize("strategy", [ToolStrategy, ProviderStrategy])
def test_an_early_structured_answer_is_withdrawn(run, strategy):
    def answer(request):
        text = "final" if "FOUND" in request.text else "early"
        is_call = strategy is ToolStrategy
        return tool_call("Verdict", text=text) if is_call else json.dumps({"text": text})

    options = {"response_format": strategy(Verdict)}
    agent = crew(worker(plays("FOUND", delay=0.1)), leading(start(), answer), agent=options)
    state = run(agent)

    assert state["structured_response"] == Verdict(text="final")
    calls = [one["id"] for m in state["messages"] for one in getattr(m, "tool_calls", ())]
    assert calls == [m.tool_call_id for m in state["messages"] if isinstance(m, ToolMessage)]


@both_stacks
def test_check_list_and_cancel(run, stack, gate):
    lead = leading(
        [start("first"), start("second")],
        MEANWHILE,
        on_task("check_async_task"),
        tool_call("list_async_tasks"),
        lambda request: [
            tool_call("cancel_async_task", task_id=one) for one in ids_in(request.text)
        ],
        tool_call("list_async_tasks", status_filter="running"),
        on_task("check_async_task"),
        "done",
    )
    state = run(crew(held(gate), lead, stack=stack, tools=[entered(gate)], max_concurrent=1))

    first, second = ids_in(lead.requests[-1].text)
    before, later = map(json.loads, replies(state, "check_async_task"))
    listed, empty = replies(state, "list_async_tasks")
    assert (before["thread_id"], later["status"]) == (first, "cancelled")
    assert listed.startswith("2 tracked task(s):\n- task_id: t")
    assert sorted(line.split("status: ")[1] for line in listed.splitlines()[1:]) == [
        "pending",
        "running",
    ]
    assert f"- task_id: {first}  agent: worker  status: {before['status']}" in listed
    assert empty == "No async subagent tasks tracked."
    assert replies(state, "cancel_async_task") == [
        f"Cancelled async subagent task: {one}" for one in (first, second)
    ]
    assert replies(state, "wait_async_tasks") == []
    assert later["error"].startswith("Task cancelled. Error: Its lead cancelled it")
    assert [one.status for one in RunReport.from_state(state).tasks] == ["cancelled"] * 2


def test_cancelling_a_task_that_has_ended_gives_its_result(run):
    lead = leading(start(), wait(), on_task("cancel_async_task"), "done")
    state = run(crew(worker(plays("FOUND")), lead))
    (reply,) = replies(state, "cancel_async_task")
    assert reply.startswith("Not cancelled") and "FOUND" in reply
    assert [one.status for one in RunReport.from_state(state).tasks] == ["completed"]


def test_a_wait_can_end_with_the_first_task_or_at_a_deadline(run, gate):
    child = by_brief({"slow": [tool_call("wait"), "late"], "quick": ["soon"]}, delay=0.05)

    def release(request):
        gate.opened.set()
        return wait()

    turns = [[start("slow"), start("quick")], wait(until="any"), wait(timeout_seconds=0.05)]
    state = run(crew(worker(child, gate.tool), leading(*turns, release, "done")))

    shown = [json.loads(text)["tasks"] for text in replies(state, "wait_async_tasks")]
    assert [sorted(one["status"] for one in tasks) for tasks in shown] == [
        ["running", "success"],
        ["running"],
        ["success"],
    ]


@both_stacks
def test_failures_and_timeouts_are_outcomes(run, stack, gate):
    child = by_brief({"fail": [RuntimeError("no quota")], "hang": [tool_call("wait")]})
    specs = [worker(child), worker(child, gate.tool, name="slow", timeout_seconds=0.3)]
    specs.append(compiled(RunnableLambda(lambda state: {"other": 1}), name="odd"))
    lead = leading([start("fail"), start("hang", "slow"), start("x", "odd")], wait(), "done")
    state = run(crew(specs, lead, stack=stack))

    found = sorted((one["status"], one["error"]) for one in outcomes(state))
    assert [status for status, _ in found] == ["error", "error", "timeout"]
    assert "'messages'" in found[0][1] and "no quota" in found[1][1]


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (start(agent="nobody"), "Unknown async subagent type `nobody`. Available types: `"),
        (start(" "), "start_async_task needs the argument 'description', as text."),
        (tool_call("check_async_task", task_id="t1"), "No tracked task found for task_id: 't1'"),
        (tool_call("cancel_async_task", id="t1"), "cancel_async_task has no argument 'id'."),
        (wait(task_ids=["t1"]), "No tracked task found"),
        (wait(task_ids="t1"), "wait_async_tasks needs the argument 'task_ids', as a list"),
        (wait(timeout_seconds=-1), "wait_async_tasks needs the argument 'timeout_seconds'"),
        (tool_call("list_async_tasks", status_filter="x"), "list_async_tasks needs the argument"),
    ],
)
def test_a_mistaken_call_is_told_why(run, call, text):
    result = run(crew(worker(plays("x")), leading(call, "done")))["messages"][2]
    assert result.status == "error" and result.text.startswith(text)


def test_a_long_answer_hides_no_other_outcome(run, gate):
    long = "".join(f'Line {n} is "quoted".\n' for n in range(5000)) + "Ask bob@fastmail.com."
    answers = {"a": long, "b": RuntimeError("boom"), "c": "Found it.\n" * 900}

    def read(request):
        ref, pointer = re.findall(r"stored as (\w+).*\n.* at (/[\w/]+)", request.text)[0]
        return tool_call("read_output", ref=ref, pointer=pointer)

    child = by_brief(lambda brief: [tool_call("wait"), answers[brief]])
    lead = leading([*map(start, "abc")], lambda _: gate.opened.set() or wait(), read, "done")
    state = run(crew(worker(child, gate.tool), lead))
    shown = json.loads(lead.requests[2].messages[-1].text.partition("\n")[2])["tasks"]
    whole, preview = sorted((one["result"] for one in shown if "result" in one), key=len)[::-1]
    assert whole.startswith(answers["c"].strip())
    assert "Ask [EMAIL_" in preview
    assert ["boom" in one["error"] for one in shown if "error" in one] == [True]
    assert "Line 150 is" in replies(state, "read_output")[0]


@both_stacks
@pytest.mark.parametrize("tags", [[], ["nostream"]])
def test_the_messages_stream_has_each_call_before_its_result(run, stack, tags, gate):
    lead = leading(start(), lambda _: gate.opened.set() or "early", "done", tags=tags)
    agent = crew(worker(plays(tool_call("wait"), "ok"), gate.tool), lead, stack=stack)
    calls, answered = [], []
    for message, _ in run.stream(agent, stream_mode="messages"):
        calls += [one["id"] for one in getattr(message, "tool_calls", ()) if one["id"]]
        answered += [message.tool_call_id] if message.type == "tool" else []
    assert calls == answered
    assert len(calls) == 2


@both_stacks
def test_merged_usage_has_each_task_once(run, stack):
    lead = plays([start("a"), start("b")], wait(), on_task("check_async_task"), "done")
    state = run(crew(worker(plays("ok")), lead, stack=stack, merge_usage=True))
    used = [getattr(message, "usage_metadata", None) for message in state["messages"]]
    total = sum(one["total_tokens"] for one in used if one)
    assert total == RunReport.from_state(state).total_tokens == 110 * (len(lead.requests) + 2)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_middleware_that_has_been_used_can_be_copied(run, clone):
    spec = worker(ScriptedModel(["first", "second"]))
    ours = SubAgentMiddleware(subagents=[spec], background=True, batch=True, max_depth=2)
    for answer in ("first", "second"):
        state = run(create_agent(ScriptedModel([start(), "done", "done"]), middleware=[ours]))
        assert [one["result"] for one in outcomes(state)] == [answer]
        ours = clone(ours)


def test_after_a_summary_an_outcome_says_what_its_task_was_for(run, gate):
    summariser = SummarizationMiddleware(
        plays("A summary."), trigger=("messages", 4), keep=("messages", 2)
    )
    turns = [start("Mail bob@fastmail.com"), tool_call("echo", text="x")]
    lead = ScriptedModel([*turns, lambda _: gate.opened.set() or wait(), "done"])
    spec = worker(plays(tool_call("wait"), "ok"), gate.tool)
    run(crew(spec, lead, tools=[echo], stack=lambda ours: [summariser, Harness(subagents=ours)]))
    (outcome,) = json.loads(lead.requests[-1].messages[-1].text)["tasks"]
    assert outcome["description"].startswith("Mail [EMAIL_")


@both_stacks
def test_a_wait_covers_the_tasks_that_its_own_reply_starts(run, stack):
    lead = leading([wait(), start("a"), start(agent="nobody"), start("b")], "done")
    state = run(crew(worker(plays("ok")), lead, stack=stack))
    assert len(replies(state, "wait_async_tasks")) == 1
    assert len(outcomes(state)) == 2


def test_an_id_that_was_taken_for_personal_data_still_names_its_task(run):
    def wait_for_it(request):
        return wait(task_ids=re.findall(r"task_id: (\[\w+\])", request.text)[:1])

    pii = {"patterns": {"ticket": r"\bt[0-9a-f]{15}\b"}}
    child, lead = plays("ok", delay=0.05), leading(start(), wait_for_it, "done")
    state = run(
        crew(worker(child), lead, stack=lambda ours: [Harness(subagents=ours, pii_redaction=pii)])
    )
    assert "task_id: [TICKET_" in lead.requests[-1].text
    assert [one["result"] for one in outcomes(state)] == ["ok"]


def test_a_wait_for_nothing_returns_at_once(run):
    state = run(crew(worker(plays("x")), leading(wait(task_ids=None), "done")))
    assert replies(state, "wait_async_tasks") == ['{"tasks": []}']


@tool(return_direct=True)
def finish() -> str:
    """Ends the run."""
    return "over"


@both_stacks
@pytest.mark.parametrize("way", ["return_direct", "call limit", "refused wait"])
def test_a_run_that_ends_otherwise_cancels_its_tasks_and_keeps_their_usage(run, stack, way, gate):
    child = plays(tool_call("echo", text="x"), tool_call("wait"), "never")
    last = tool_call("finish") if way == "return_direct" else "early"
    limits = {
        "call limit": [ModelCallLimitMiddleware(run_limit=3)],
        "refused wait": [ToolCallLimitMiddleware(tool_name="wait_async_tasks", run_limit=0)],
    }.get(way, [])
    lead = leading(start(), MEANWHILE, MEANWHILE if way == "call limit" else last, last)
    wrap = (lambda ours: ours) if stack == "alone" else (lambda ours: Harness(subagents=ours))
    agent = crew(
        worker(child, echo, gate.tool),
        lead,
        stack=lambda ours: [*limits, wrap(ours)],
        tools=[entered(gate), finish],
        agent=saving(),
    )
    state = run(agent, "go", THREAD)

    for found in (state, agent.get_state(THREAD).values):
        report = RunReport.from_state(found)
        assert [(one.status, one.total_tokens) for one in report.tasks] == [("cancelled", 220)]
        assert report.total_tokens == 110 * (len(lead.requests) + 2)
    if stack == "harness":
        report.receipts.verify()
        assert [one.tool_name for one in report.receipts if one.agent == "worker"] == ["echo"]
    assert _native.live_tasks() == 0
    saved = len(list(agent.checkpointer.list(THREAD)))
    gate.opened.set()
    eventually(lambda: all(one.name != "deerflow-task" for one in threading.enumerate()))
    assert len(list(agent.checkpointer.list(THREAD))) == saved
    assert len(child.requests) == 2


def test_the_next_turn_is_told_of_a_task_that_ended_with_its_run(run, gate):
    lead = leading(start(), MEANWHILE, tool_call("finish"), "second turn")
    agent = crew(held(gate), lead, tools=[entered(gate), finish], agent=saving())
    run(agent, "go", THREAD)
    state = run(agent, "and now?", THREAD)

    assert [one["status"] for one in outcomes(state)] == ["cancelled"]
    report = RunReport.from_state(state)
    assert (report.tasks, report.thread_tokens) == ([], 5 * 110)
    report.receipts.verify()


def test_one_budget_holds_for_the_lead_and_its_tasks(run):
    child, budget = plays(forever, usage="counted"), TokenBudgetMiddleware(run_limit=20_000)
    lead = ScriptedModel([[start("a"), start("b")], *["done"] * 3])
    stack = lambda ours: [Harness(subagents=ours, token_budget=budget, loop_guard=False)]  # noqa: E731
    report = RunReport.from_state(run(crew(worker(child, echo), lead, stack=stack, max_turns=None)))

    assert report.stop_reason == "token_capped"
    assert 10_000 < report.total_tokens <= 20_000
    assert report.usage.calls == len(child.requests) + len(lead.requests)


def test_the_guards_hold_and_the_collecting_receipt_commits(run, ran, tmp_path):
    child = plays(own_graphs.bash("rm -rf /"), own_graphs.mail, own_graphs.hidden)
    lead = leading(lambda request: start(own_graphs.hidden(request)), wait(), "done")
    with RunJournal(tmp_path / "runs.db") as journal:
        stack = lambda ours: [Harness(subagents=ours, journal=journal)]  # noqa: E731
        agent = crew(worker(child, own_graphs.shell_tool(ran)), lead, stack=stack)
        report = RunReport.from_state(run(agent, own_graphs.MAIL))
        (row,) = journal.run(report.run_id).tasks

    assert ran == [f"mail {own_graphs.EMAIL}"]
    assert_never_saw([lead, child], own_graphs.EMAIL)
    report.receipts.verify()
    assert [(one.tool_name, one.status, bool(one.children)) for one in report.receipts] == [
        ("start_async_task", "success", False),
        ("bash", "refused", False),
        ("bash", "success", False),
        ("wait_async_tasks", "success", True),
    ]
    assert (row.status, row.id) == ("completed", report.tasks[0].id)


@both_stacks
def test_the_events_are_those_of_a_blocking_task(run, stack):
    def events(lead):
        agent = crew(worker(plays(tool_call("echo", text="x"), "ok"), echo), lead, stack=stack)
        return [(one["type"], one.keys()) for one in run.stream(agent, stream_mode="custom")]

    assert events(leading(start(), "done")) == events(leading(task(), "done"))


def test_a_tasks_tokens_stream_only_to_those_who_ask_for_subgraphs(run):
    agent = crew(worker(plays("FOUND", delay=0.05)), leading(start(), "done"))
    plain = run.stream(agent, stream_mode="messages")
    nested = run.stream(agent, stream_mode="messages", subgraphs=True)
    assert {about.get("lc_agent_name") for _, about in plain} == {None}
    assert "".join(chunk.text for place, (chunk, _) in nested if place) == "FOUND"


@both_stacks
def test_the_changes_of_tasks_that_one_call_collects_are_all_kept(run, stack):
    child = by_brief(lambda brief: [tool_call("note", text=brief), "ok"], delay=0.02)
    lead = leading([start(one) for one in "abc"], tool_call("note", text="own"), wait(), "done")
    agent = crew(
        worker(child, note), lead, stack=stack, tools=[note], agent={"state_schema": Notes}
    )
    state = run(agent, {"messages": [("user", "go")], "notes": ["given"]})
    assert (sorted(state["notes"]), state["owner"]) == (["a", "b", "c", "given", "own"], "child")


TENANT = contextvars.ContextVar("tenant")


def test_a_task_has_the_callers_context_and_config(run):
    @tool
    def who(runtime: ToolRuntime[str]) -> str:
        """Says whose run this is."""
        return f"{TENANT.get()} {runtime.context} {runtime.config['configurable']['plan']}"

    child = plays(tool_call("who"), lambda request: request.messages[-1].text)
    agent = crew(worker(child, who), leading(start(), "done"), stack="alone")
    context = contextvars.copy_context()
    context.run(TENANT.set, "acme")
    state = context.run(run, agent, "go", {"configurable": {"plan": "gold"}}, context="ctx")
    assert outcomes(state)[0]["result"] == "acme ctx gold"


@pytest.mark.parametrize("build", own_graphs.BUILDERS)
def test_in_a_graph_of_the_users_own(run, build):
    lead = leading([start("a"), start("b")], "done")
    spec = worker(
        by_brief(lambda brief: [tool_call("echo", text=brief), str(brief)], delay=0.02), echo
    )
    harness = Harness(subagents=SubAgentMiddleware(subagents=[spec], background=True))
    state = run(build(harness, lead, [echo], **saving()), "go", THREAD)

    assert sorted(one["result"] for one in outcomes(state)) == ["a", "b"]
    report = RunReport.from_state(state)
    report.receipts.verify()
    assert report.total_tokens == 110 * (len(lead.requests) + 4)


def test_a_users_tool_with_one_of_the_names_is_refused(run):
    rival = echo.model_copy(update={"name": "check_async_task"})
    with pytest.raises(ConfigError, match="has a tool named 'check_async_task'"):
        run(crew(worker(plays("x")), plays("done"), tools=[rival]))


def test_a_compiled_sub_agent_runs_in_the_background(run):
    child = create_agent(plays(tool_call("echo", text="x"), "FOUND"), [echo])
    state = run(crew(compiled(child), leading(start(), "done")))
    assert outcomes(state)[0]["result"] == "FOUND"
    assert RunReport.from_state(state).tasks[0].total_tokens == 220


@pytest.mark.parametrize("seed", range(6))
def test_whatever_the_lead_does_each_outcome_comes_once_and_usage_is_exact(run, seed):
    chance = random.Random(seed)

    def steps(brief):
        return [*[forever] * (int(brief) % 3), f"<{brief}>"]

    def turn(request):
        kind = chance.choice(["start", "start", "wait", "list", "echo"])
        briefs.extend(new := [str(len(briefs) + n) for n in range(3 * (kind == "start"))])
        return [start(brief) for brief in new] or {
            "wait": wait(until=chance.choice(["any", "all"])),
            "list": tool_call("list_async_tasks"),
            "echo": tool_call("echo", text=str(chance.random())),
        }[kind]

    briefs, child = [], by_brief(steps, delay=0.003)
    lead = leading(*[turn] * 12, "done")
    state = run(crew(worker(child, echo), lead, tools=[echo], max_concurrent=3))

    assert sorted(one["result"] for one in outcomes(state)) == sorted(f"<{b}>" for b in briefs)
    assert {brief_of(request) for request in child.requests} == set(briefs)
    report = RunReport.from_state(state)
    assert report.total_tokens == 110 * (len(lead.requests) + len(child.requests))
    assert len({one.id for one in report.tasks}) == len(report.tasks) == len(briefs)
    report.receipts.verify()


def until_no_task_runs():
    @tool
    def meanwhile(step: int = 0) -> str:
        """Works until the tasks have ended."""
        eventually(lambda: _native.live_tasks() == 0)
        time.sleep(0.02)
        return f"worked {step}"

    return meanwhile


def test_a_call_that_is_made_for_a_thinking_model_has_reasoning(run):
    thinking = {"additional_kwargs": {"reasoning_content": "Hm."}}
    turns = [AIMessage("", tool_calls=[call], **thinking) for call in (start(), MEANWHILE)]
    child = plays("FOUND", delay=0.05)
    state = run(crew(worker(child), leading(*turns, "done"), tools=[until_no_task_runs()]))
    calling = [m for m in state["messages"] if getattr(m, "tool_calls", None)]
    assert [bool(m.additional_kwargs["reasoning_content"]) for m in calling] == [True] * 3


def test_the_loop_guard_does_not_mind_the_calls_that_are_made_for_the_model(run):
    turns = [[start(f"part {n}"), tool_call("meanwhile", step=n)] for n in range(40)]
    lead = leading(*turns, "done")
    state = run(crew(worker(plays("the same answer")), lead, tools=[until_no_task_runs()]))
    report = RunReport.from_state(state)
    assert (len(outcomes(state)), report.stop_reason) == (40, None)
    assert "loop" not in " ".join(report.guards)


@pytest.mark.parametrize("order", ["harness", "budget first", "budget last"])
def test_a_lead_that_is_short_of_tokens_waits_for_its_tasks_before_it_closes(run, order):
    budget = TokenBudgetMiddleware(run_limit=12_000)
    stack = {
        "harness": lambda ours: [Harness(subagents=ours, token_budget=budget)],
        "budget first": lambda ours: [budget, ours],
        "budget last": lambda ours: [ours, budget],
    }[order]
    child = plays("answer", usage="counted", delay=0.3)
    starts = [start(f"part {n} " + "word " * 300) for n in range(6)]
    lead = ScriptedModel(lambda request: "done" if ids_in(request.text) else starts, delay=0.02)
    report = RunReport.from_state(state := run(crew(worker(child), lead, stack=stack)))

    assert "cancelled" not in [one.status for one in report.tasks]
    assert len(outcomes(state)) == 6 and report.total_tokens <= 12_000
