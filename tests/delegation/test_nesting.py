"""Sub-agents that delegate: who may, with what, and within which limits."""

import asyncio
import gc
import json
import operator
import random
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ToolCallLimitMiddleware,
)
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command

import own_graphs
from deerflow_core import (
    Harness,
    RunJournal,
    RunReport,
    ShellGuardMiddleware,
    SubAgentConfig,
    SubAgentMiddleware,
    SubAgentRegistry,
    TokenBudgetMiddleware,
)
from deerflow_core._core.run import Task
from deerflow_core._native import live_tasks
from deerflow_core.testing import tool_call
from teams import (
    GO,
    STACKS,
    THREAD,
    Gate,
    answers,
    ask,
    both_stacks,
    brief_of,
    by_brief,
    echo,
    eventually,
    every_stack,
    forever,
    plays,
    resume,
    saving,
    statuses,
    task,
    team,
    tokens,
    worker,
)

FIXTURES = Path(__file__).parents[1] / "fixtures"
ECHO = tool_call("echo", text="hi")


def manager(model, *tools, **fields):
    return worker(model, *tools, name="manager", **fields)


def tree(scripts, *tools, **options):
    """One spec at every depth, which plays the script for its brief. The lead plays "go"."""
    model = by_brief(scripts)
    spec = worker(model, echo, ask, *tools, **options.pop("spec", {}))
    return team(spec, lead=model, **{"max_depth": 3} | options), model


def outline(state):
    """Each task's brief, its parent's brief and its status."""
    tasks = RunReport.from_state(state).tasks
    briefs = {one.id: one.description for one in tasks}
    assert len(briefs) == len(tasks)
    return sorted((one.description, briefs.get(one.parent_id), one.status) for one in tasks)


def tools_of(request):
    return {getattr(one, "name", None) or one["name"] for one in request.tools}


def offered(model, brief):
    return tools_of(next(one for one in model.requests if brief_of(one) == brief))


def check_books(state, model):
    report = RunReport.from_state(state)
    assert report.thread_tokens == 110 * len(model.requests)
    report.receipts.verify()
    return report


LINE = {
    "go": [task("a"), "done"],
    "a": [task("b"), "A"],
    "b": [task("c"), "B"],
    "c": [ECHO, "C"],
}


@every_stack
def test_three_levels_with_one_slot(run, stack):
    agent, model = tree(LINE, stack=stack, max_concurrent=1)
    state = run(agent)
    assert outline(state) == [
        ("a", None, "completed"),
        ("b", "a", "completed"),
        ("c", "b", "completed"),
    ]
    assert ["task" in offered(model, brief) for brief in "abc"] == [True, True, False]
    assert [one.total_tokens for one in check_books(state, model).tasks] == [220] * 3
    (answer,) = answers(state)
    assert (answer.text, tokens(answer)) == ("A", 660)
    assert len(answer.additional_kwargs["subagent_usage_records"]) == 6


@pytest.mark.parametrize(("depth", "levels"), [(1, 1), (2, 2), (None, 7)])
def test_max_depth(run, depth, levels):
    def deeper(request):
        return task(brief_of(request) + "+") if "task" in tools_of(request) else "leaf"

    agent, _ = tree(lambda brief: [deeper, "done"], max_depth=depth, max_per_run=7)
    assert len(outline(run(agent))) == levels


@pytest.mark.parametrize(
    ("spec", "delegates"),
    [
        (None, True),
        ({"name": "one", "description": ""}, True),
        ({"name": "one", "description": "", "tools": []}, True),
        (SubAgentConfig("one", ""), True),
        (SubAgentConfig("one", "", disallowed_tools=["echo"]), True),
        (SubAgentConfig("one", "", tools=["echo", "task"]), True),
        (SubAgentRegistry([SubAgentConfig("one", "")]).get("one"), True),
        (SubAgentConfig("one", "", disallowed_tools=["task"]), False),
        (SubAgentConfig("one", "", tools=["echo"]), False),
    ],
)
def test_who_delegates(run, spec, delegates):
    model = by_brief({"go": [task("a", "one" if spec else "general-purpose"), "done"], "a": ["A"]})
    run(team([spec] if spec else [], lead=model, tools=[echo], max_depth=2))
    assert ("task" in offered(model, "a")) == delegates


@pytest.mark.parametrize(
    ("keys", "delegates"),
    [
        ("", True),
        ("tools: Read, Agent", True),
        ("tools: Read, Task", True),
        ("tools: Read, Grep", False),
        ("disallowedTools: Agent", False),
        ("disallowedTools: task", False),
    ],
)
def test_which_agent_files_delegate(run, tmp_path, keys, delegates):
    (tmp_path / "one.md").write_text(f"---\nname: one\ndescription: Works\n{keys}\n---\nWork.")
    model = by_brief({"go": [task("a", "one"), "done"], "a": ["A"]})
    ours = SubAgentMiddleware(subagents=SubAgentRegistry.from_directory(tmp_path), max_depth=2)
    run(create_agent(model, [echo], middleware=[ours]))
    assert ("task" in offered(model, "a")) == delegates


@tool
def send_email(to: str) -> str:
    """Sends an email."""
    return f"sent to {to}"


@both_stacks
@pytest.mark.parametrize("given", [None, [echo, send_email]])
def test_a_grandchild_inherits_its_parents_tools_and_model(run, stack, given):
    model = by_brief({"a": [task("b", "general-purpose"), "A"], "b": ["B"]})
    ours = SubAgentMiddleware(subagents=[manager(model, echo)], tools=given, max_depth=2)
    lead = plays(task("a", "manager"), "done")
    agent = create_agent(lead, [echo, send_email], middleware=STACKS[stack](ours))
    run(agent)
    assert offered(model, "b") - {"read_output"} == {"echo"}


def test_a_tool_that_was_denied_stays_denied(run):
    model = by_brief({"go": [task("a", "manager"), "done"], "a": [task("b"), "A"], "b": ["B"]})
    denied = SubAgentConfig("manager", "", disallowed_tools=["send_email"])
    run(team([denied, worker(model, echo, send_email)], lead=model, max_depth=2))
    assert offered(model, "b") - {"read_output"} == {"echo"}


class Deny(AgentMiddleware):
    def __init__(self, text):
        self.text = text

    def _refusal(self, request):
        if request.tool_call["args"].get("text") == self.text:
            return ToolMessage("denied", tool_call_id=request.tool_call["id"])
        return None

    def wrap_tool_call(self, request, handler):
        return self._refusal(request) or handler(request)

    async def awrap_tool_call(self, request, handler):
        return self._refusal(request) or await handler(request)


def results_of(model, brief):
    last = [one for one in model.requests if brief_of(one) == brief][-1]
    return [m.text for m in last.messages if isinstance(m, ToolMessage)]


def below_manager(calls, tools, above, below, **options):
    """A manager, a worker under it, and under that another worker, which makes `calls`."""
    model = by_brief(LINE | {"go": [task("a", "manager"), "done"], "c": [calls, "C"]})
    specs = [manager(model, **above), worker(model, *tools, **below)]
    return team(specs, lead=model, max_depth=3, **options), model


@both_stacks
def test_a_specs_middleware_holds_below_it_beside_a_namesake(run, stack):
    calls = [tool_call("echo", text=text) for text in "xyz"]
    above, below = {"middleware": [Deny("x")]}, {"middleware": [Deny("y")]}
    agent, model = below_manager(calls, [echo], above, below, stack=stack)
    run(agent)
    assert [text[:1] for text in results_of(model, "c")] == ["d", "d", "z"]


@pytest.mark.parametrize("limits", [(2, 3), (3, 2)])
def test_the_lower_of_two_limits_on_calls_holds(run, limits):
    above, below = ({"middleware": [ToolCallLimitMiddleware(run_limit=n)]} for n in limits)
    calls = [tool_call("echo", text=f"hi {number}") for number in range(4)]
    agent, model = below_manager(calls, [echo], above, below)
    run(agent)
    assert sum(text.startswith("hi") for text in results_of(model, "c")) == 2


@both_stacks
def test_a_specs_permissions_hold_below_it(run, stack):
    above = {"permissions": {"deny": ["echo"]}}
    below = {"permissions": {"allow": ["echo"]}}
    agent, model = below_manager(ECHO, [echo], above, below, stack=stack)
    run(agent)
    assert "denied" in results_of(model, "c")[0].lower()


@both_stacks
def test_a_specs_own_guard_holds_below_it(run, stack, ran):
    @tool
    def bash(command: str) -> str:
        """Pretends to run a command."""
        ran.append(command)
        return "ok"

    above = {"middleware": [ShellGuardMiddleware(on_warn="refuse")]}
    below = {"middleware": [ShellGuardMiddleware()]}
    calls = [tool_call("bash", command=text) for text in ("sudo ls", "ls")]
    run(below_manager(calls, [bash], above, below, stack=stack)[0])
    assert ran == ["ls"]


@both_stacks
def test_a_specs_approvals_hold_below_it(run, stack):
    above, below = {"interrupt_on": {"echo": True}}, {"interrupt_on": {"echo": False}}
    agent, model = below_manager(ECHO, [echo], above, below, stack=stack, agent=saving())
    state = run(agent, GO, THREAD)
    assert state["__interrupt__"][0].value["action_requests"][0]["name"] == "echo"
    state = run(agent, Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert results_of(model, "c")[0].startswith("hi")
    check_books(state, model)


def spender(**options):
    """A task whose two children call tools for as long as they are allowed."""
    scripts = {"go": [task("a", "manager"), "done"], "a": [[task("b"), task("c")], "A"]}
    model = by_brief(lambda brief: scripts.get(brief, [forever]), usage="counted")
    specs = [manager(model, **options.pop("above", {})), worker(model, echo)]
    return team(specs, lead=model, max_depth=2, max_turns=None, **options)


def budgeted(**caps):
    budget = TokenBudgetMiddleware(**caps)
    return lambda ours: [Harness(subagents=ours, token_budget=budget, loop_guard=False)]


@pytest.mark.parametrize(
    "options",
    [
        {"above": {"token_limit": 8000}, "stack": "alone"},
        {"above": {"token_limit": 8000}, "stack": budgeted()},
        {"above": {"middleware": [TokenBudgetMiddleware(run_limit=8000)]}, "stack": "alone"},
        {"stack": budgeted(subagent_limit=8000)},
        {"stack": budgeted(run_limit=8000)},
    ],
)
def test_a_token_cap_holds_for_all_the_tasks_below(run, options):
    state = run(spender(**options))
    assert 3000 < sum(one.total_tokens for one in RunReport.from_state(state).tasks) <= 8000
    assert answers(state)[0].text.startswith("A")


def test_a_tasks_token_cap_holds_across_pauses_below_it(run):
    model = by_brief(
        {"a": [[task("b"), task("c")], "A"], "b": [tool_call("ask")], "c": [tool_call("ask")]},
        usage="counted",
    )
    specs = [manager(model, token_limit=5000), worker(model, ask)]
    options = {"stack": "alone", "agent": saving(), "max_depth": 2}
    agent = team(specs, task("a", "manager"), **options)
    state = run(agent, GO, THREAD)
    while "__interrupt__" in state:
        state = run(agent, resume(state, "yes"), THREAD)
    assert 3500 < tokens(answers(state)[0]) <= 5000


def fan(width, leaf=("leaf",)):
    def scripts(brief):
        if len(brief) >= 5:
            return list(leaf)
        return [[task(f"{brief}{number}") for number in range(width)], "done"]

    return scripts


@both_stacks
@pytest.mark.parametrize("most", [2, 3, 7, 20])
def test_max_per_run_counts_the_whole_tree(run, stack, most):
    agent, _ = tree(fan(3), stack=stack, max_per_run=most)
    tasks = outline(run(agent))
    assert len(tasks) == most
    assert sum(parent is None for _, parent, _ in tasks) == min(most, 3)


@both_stacks
@pytest.mark.parametrize("most", [5, 9])
def test_max_per_run_holds_after_a_resume(run, stack, most):
    def scripts(brief):
        calls = [task(f"{brief}{number}") for number in range(2)]
        return [calls, "done"] if brief == "go" else [tool_call("ask"), calls, calls, "done"]

    options, answered = {"stack": stack, "agent": saving(), "max_per_run": most}, 0
    state = run(tree(scripts, **options)[0], GO, THREAD)
    while "__interrupt__" in state:
        answer, answered = Command(resume={state["__interrupt__"][-1].id: "yes"}), answered + 1
        state = run(tree(scripts, **options)[0], answer, THREAD)
    assert answered == most
    assert [status for *_, status in outline(state)] == ["completed"] * most


class Crowd:
    """Finds the most agents that have been in a model call or a tool call at once."""

    def __init__(self):
        self.most, self._inside, self._lock = 0, [], threading.Lock()

    def visit(self, brief):
        with self._lock:
            self._inside.append(brief)
            self.most = max(self.most, len(set(self._inside)))
        time.sleep(0.002)
        with self._lock:
            self._inside.remove(brief)


@pytest.mark.parametrize("seed", range(6))
def test_random_trees_keep_to_their_slots_and_books(run, seed):
    crowd, slots = Crowd(), 1 + seed % 2

    @tool
    def work(brief: str) -> str:
        """Takes a moment."""
        crowd.visit(brief)
        return "ok"

    def scripts(brief):
        chance = random.Random(f"{seed}{brief}")
        calls = [task(f"{brief}{n}") for n in range(chance.randint(1, 3) * (len(brief) < 5))]
        if brief != "go":
            crowd.visit(brief)
            calls += [tool_call("work", brief=brief) for _ in range(chance.randint(0, 2))]
            calls += [tool_call("ask")] * (chance.random() < 0.15)
        chance.shuffle(calls)
        return [calls or "leaf", "done"]

    agent, model = tree(scripts, work, max_concurrent=slots, agent=saving())
    state = run(agent, GO, THREAD)
    while "__interrupt__" in state:
        state = run(agent, resume(state, "yes"), THREAD)
    assert crowd.most <= slots
    assert {status for *_, status in outline(state)} == {"completed"}
    assert len(outline(state)) == len(set(map(brief_of, model.requests))) - 1
    check_books(state, model)


def stuck(gate, first, **options):
    """Below "a", task "b" ends, and "c" waits for "d", which waits at the gate."""
    scripts = {
        "go": [task("a", "manager"), "done"],
        "a": [[task("b"), task("c"), *first], "A"],
        "b": [ECHO, "B"],
        "c": [ECHO, task("d"), "C"],
        "d": [ECHO, tool_call("wait"), "D"],
    }
    model = by_brief(scripts)
    specs = [manager(model, *options.pop("own", ()), **options.pop("above", {}))]
    specs.append(worker(model, echo, gate.tool))
    return team(specs, lead=model, max_depth=3, **options), model


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.opened.set()


@pytest.mark.parametrize("end", ["timed_out", "failed"])
@both_stacks
def test_a_tasks_end_cancels_those_below_it_and_keeps_their_usage(run, stack, end, gate, tmp_path):
    @tool
    def fail() -> str:
        """Fails once the tasks below are under way."""
        assert gate.entered.wait(20)
        eventually(lambda: live_tasks() == before + 3)
        raise RuntimeError("boom")

    before, journal = live_tasks(), RunJournal(tmp_path / "runs.db")
    options = {"above": {"timeout_seconds": 2}} if end == "timed_out" else {"own": [fail]}
    if stack == "harness":
        options["stack"] = lambda ours: [Harness(subagents=ours, journal=journal)]
    first = [tool_call("fail")] * (end == "failed")
    agent, model = stuck(gate, first, **{"stack": stack} | options)
    state = run(agent)
    expected = [
        ("a", None, end),
        ("b", "a", "completed"),
        ("c", "a", "cancelled"),
        ("d", "c", "cancelled"),
    ]
    assert outline(state) == expected
    assert live_tasks() == before
    report = check_books(state, model)
    assert tokens(answers(state)[0]) == report.total_tokens - 220
    if stack == "harness":
        assert sum(one.tool_name == "echo" for one in report.receipts) == 3
        (row,) = journal.runs()
        assert {(t.id, t.parent_id, t.status, t.total_tokens) for t in row.tasks} == {
            (t.id, t.parent_id, t.status, t.total_tokens) for t in report.tasks
        }


@both_stacks
def test_cancelling_the_lead_ends_the_tree_and_it_can_resume(stack, gate):
    before = live_tasks()
    agent, model = stuck(gate, [], stack=stack, agent=saving())

    async def main():
        running = asyncio.create_task(agent.ainvoke(GO, THREAD))
        await asyncio.to_thread(gate.entered.wait, 20)
        await asyncio.to_thread(eventually, lambda: live_tasks() == before + 3)
        await asyncio.sleep(0.05)
        running.cancel()
        await asyncio.wait([running])
        assert await asyncio.to_thread(gate.cancelled.wait, 20)
        assert live_tasks() == before
        gate.opened.set()
        return await agent.ainvoke(None, THREAD)

    state = asyncio.run(main())
    assert [status for *_, status in outline(state)] == ["completed"] * 4
    check_books(state, model)


ASKING = {
    "go": [task("a"), "done"],
    "a": [ECHO, [task("b"), task("e")], "A"],
    "b": [[task("c"), task("d")], "B"],
    "c": [ECHO, tool_call("ask"), tool_call("ask"), "C"],
    "d": [ECHO, "D"],
    "e": [ECHO, "E"],
    "again": ["fine"],
}


@every_stack
@pytest.mark.parametrize("by_id", [True, False])
def test_a_question_from_the_last_level_names_its_asker(run, stack, by_id):
    options = {"stack": stack, "agent": saving()}
    agent, model = tree(ASKING, **options)
    state, askers = run(agent, GO, THREAD), []
    for answer in ("first", "second"):
        askers.append(state["__interrupt__"][0].value["subagent"]["task_id"])
        given = resume(state, answer) if by_id else Command(resume=answer)
        state = run(
            team(worker(model, echo, ask), lead=model, max_depth=3, **options), given, THREAD
        )
    report = check_books(state, model)
    assert askers == [one.id for one in report.tasks if one.description == "c"] * 2
    assert [text.split()[0] for text in results_of(model, "c")] == ["hi", "first", "second"]
    assert len(outline(state)) == 5


@both_stacks
def test_new_input_over_a_paused_tree_keeps_its_usage_and_receipts(run, stack):
    agent, model = tree(ASKING, stack=stack, agent=saving())
    run(agent, GO, THREAD)
    report = check_books(run(agent, "again", THREAD), model)
    assert report.total_tokens == 110
    assert sum(one.tool_name == "echo" for one in report.receipts) == 4 * (stack == "harness")


def test_a_tree_that_is_refused_on_resuming_keeps_its_usage_and_receipts(run):
    options = {"agent": saving()}
    agent, model = tree(ASKING, **options)
    state = run(agent, GO, THREAD)
    options["stack"] = lambda ours: [Harness(subagents=ours, permissions={"deny": ["task"]})]
    denying = team(worker(model, echo, ask), lead=model, max_depth=3, **options)
    state = run(denying, resume(state, "yes"), THREAD)
    assert outline(state) == [
        ("a", None, "cancelled"),
        ("b", "a", "cancelled"),
        ("c", "b", "cancelled"),
        ("d", "b", "completed"),
        ("e", "a", "completed"),
    ]
    assert sum(one.tool_name == "echo" for one in check_books(state, model).receipts) == 4


def test_a_task_that_fails_as_it_resumes_keeps_what_was_below_it(run):
    class Failing(AgentMiddleware):
        is_on = False

        def wrap_tool_call(self, request, handler):
            if self.is_on and request.tool_call["args"].get("description") == "b":
                raise RuntimeError("boom")
            return handler(request)

        async def awrap_tool_call(self, request, handler):
            return await self.wrap_tool_call(request, handler)

    failing = Failing()
    agent, model = tree(ASKING, spec={"middleware": [failing]}, agent=saving())
    state = run(agent, GO, THREAD)
    failing.is_on = True
    state = run(agent, resume(state, "yes"), THREAD)
    ends = ["failed", "cancelled", "cancelled", "completed", "completed"]
    assert [status for *_, status in outline(state)] == ends
    assert sum(one.tool_name == "echo" for one in check_books(state, model).receipts) == 4


def test_the_harnesss_approvals_hold_at_the_last_level(run):
    rule = HumanInTheLoopMiddleware({"echo": True})
    stack = lambda ours: [Harness(subagents=ours, middleware=[rule])]  # noqa: E731
    agent, model = tree(LINE, stack=stack, agent=saving())
    run(agent, GO, THREAD)
    state = run(agent, Command(resume={"decisions": [{"type": "reject"}]}), THREAD)
    assert "rejected" in results_of(model, "c")[0]
    assert statuses(state) == ["completed"]


def test_each_task_receipt_commits_to_all_those_below_it(run):
    report = RunReport.from_state(run(tree(LINE)[0]))
    a, b, c = (one.id for one in report.tasks)
    assert [(one.tool_name, one.task) for one in report.receipts] == [
        ("echo", c),
        ("task", b),
        ("task", a),
        ("task", None),
    ]
    lines = run(tree(LINE)[0])["deerflow_receipts"]["lines"]
    assert [json.loads(line)["children"]["count"] for line in lines[1:]] == [1, 2, 3]


def test_a_placeholder_from_the_last_level_survives_a_pause(run):
    sent = []

    @tool
    def look_up() -> str:
        """Finds an address."""
        return "ann@example.org"

    @tool
    def send(to: str) -> str:
        """Sends an email."""
        sent.append(to)
        return "sent"

    def first_result(request):
        return next(m.text for m in request.messages if isinstance(m, ToolMessage)).split()[0]

    scripts = {
        "go": [task("a"), lambda request: tool_call("send", to=first_result(request)), "done"],
        "a": [task("b"), first_result],
        "b": [tool_call("look_up"), tool_call("ask"), first_result],
    }
    options = {"tools": [send], "agent": saving()}
    state = run(tree(scripts, look_up, **options)[0], GO, THREAD)
    agent, model = tree(scripts, look_up, **options)
    run(agent, resume(state, "yes"), THREAD)
    assert sent == ["ann@example.org"]
    assert "ann@" not in repr([one.messages for one in model.requests])


def test_the_lead_reads_an_output_that_was_stored_at_the_last_level(run):
    @tool
    def dump() -> str:
        """Returns a lot."""
        return "needle\n" + "hay and more hay\n" * 20_000

    def ref(request):
        text = next(m.text for m in request.messages if isinstance(m, ToolMessage))
        return "out_" + text.partition("out_")[2][:20]

    scripts = LINE | {
        "go": [task("a"), lambda request: tool_call("read_output", ref=ref(request)), "done"],
        "a": [task("b"), ref],
        "b": [tool_call("dump"), ref],
    }
    agent, model = tree(scripts, dump)
    run(agent)
    assert "needle" in results_of(model, "go")[1]


class Notes(AgentState):
    notes: Annotated[list[str], operator.add]
    title: str


@both_stacks
def test_changes_to_state_come_back_through_every_level(run, stack):
    @tool
    def note(text: str, runtime: ToolRuntime) -> Command:
        """Keeps a note."""
        done = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
        return Command(update={"notes": [text], "title": "set", "messages": [done]})

    def scripts(brief):
        return fan(2)(brief) if len(brief) < 4 else [tool_call("note", text=brief), "done"]

    agent, _ = tree(scripts, note, stack=stack, agent={"state_schema": Notes})
    state = run(agent, GO | {"notes": ["first"]})
    assert sorted(state["notes"]) == ["first", "go00", "go01", "go10", "go11"]
    assert state["title"] == "set"


def test_merged_usage_has_the_whole_tree(run):
    state = run(tree(LINE, merge_usage=True)[0])
    assert state["messages"][1].usage_metadata["total_tokens"] == 770


@both_stacks
@pytest.mark.parametrize("subgraphs", [False, True])
def test_each_tasks_events_are_streamed_once_with_its_parent(run, stack, subgraphs):
    chunks = run.stream(tree(LINE, stack=stack)[0], stream_mode="custom", subgraphs=subgraphs)
    events = [chunk[1] if subgraphs else chunk for chunk in chunks]
    started = [one for one in events if one["type"] == "task_started"]
    ids = [one["task_id"] for one in started]
    assert [one.get("parent_task_id") for one in started] == [None, *ids[:2]]
    assert [one["task_id"] for one in events if one["type"] == "task_completed"] == ids[::-1]


def test_the_report_draws_the_tree(run):
    scripts = LINE | {"go": [[task("a"), task("e")], "done"], "e": ["E"]}
    report = RunReport.from_state(run(tree(scripts)[0]))
    rows = [line.partition("worker")[0] for line in str(report).splitlines() if "─" in line]
    assert rows == ["├─ ", "│  └─ ", "│     └─ ", "└─ "]
    a, b, _, _ = (one.id for one in report.tasks)
    assert [one.get("parent_id") for one in report.to_dict()["tasks"]] == [None, a, b, None]
    assert report.to_html().count("started by") == 2


def test_a_paused_tree_leaves_no_task_behind(run):
    agent, _ = tree(ASKING, agent=saving())
    gc.collect()
    before = sum(issubclass(type(one), Task) for one in gc.get_objects())
    run(agent, GO, THREAD)
    gc.collect()
    assert sum(issubclass(type(one), Task) for one in gc.get_objects()) <= before


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("build", [own_graphs.by_hand, own_graphs.react])
def test_in_a_graph_of_ones_own(run, build, durability):
    model = by_brief(ASKING)
    ours = SubAgentMiddleware(subagents=[worker(model, echo, ask)], max_depth=3, max_per_run=5)
    agent = build(Harness(subagents=ours), model, [echo], **saving())
    state = run(agent, GO, THREAD, durability=durability)
    for _ in range(2):
        state = run(agent, resume(state, "yes"), THREAD, durability=durability)
    assert [status for *_, status in outline(state)] == ["completed"] * 5
    check_books(state, model)


def test_in_a_deep_agent(run):
    deepagents = pytest.importorskip("deepagents", exc_type=ImportError)
    write = tool_call("write_file", file_path="/note.txt", content="hi")
    scripts = {"go": "a", "a": "b"}
    model = by_brief(
        lambda brief: [task(scripts[brief], "general-purpose") if brief in scripts else write, "ok"]
    )
    harness = Harness(subagents=SubAgentMiddleware(max_depth=2), pii_redaction=False)
    state = run(deepagents.create_deep_agent(model, middleware=[harness]))
    assert outline(state) == [("a", None, "completed"), ("b", "a", "completed")]
    assert list(state["files"]) == ["/note.txt"]


KILLED = """
import os, sys, time
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from deerflow_core import RunReport
from deerflow_core.testing import tool_call
from teams import *

@tool
def crash() -> str:
    "Kills the first process."
    if sys.argv[2] == "first":
        os._exit(9)
    return "ok"

general = lambda brief: task(brief, "general-purpose")
model = by_brief({
    "a": [general("b"), general("c"), general("too many"), "A"],
    "b": ["B"],
    "c": [general("d"), "C"],
    "d": [tool_call("crash"), "D"],
})
with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    options = {"agent": {"checkpointer": saver}, "max_depth": 3, "max_per_run": 4}
    agent = team(worker(model, crash), lead=plays(task("a"), "done"), **options)
    given = {"first": GO, "resume": None, "new": GO}[sys.argv[2]]
    report = RunReport.from_state(agent.invoke(given, THREAD, durability="sync"))
    report.receipts.verify()
    print(len(report.tasks), report.thread_tokens // 110)
"""


@pytest.mark.parametrize(("then", "expected"), [("resume", "4 11"), ("new", "4 17")])
def test_a_tree_that_was_killed_goes_on_in_another_process(tmp_path, then, expected):
    def process(step):
        code = f"import sys; sys.path[:] = {sys.path!r}\n{KILLED}"
        command = [sys.executable, "-c", code, str(tmp_path / "threads.db"), step]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert process("first").returncode == 9
    done = process(then)
    assert done.stdout.strip() == expected, done.stderr


def test_the_stored_form_of_nested_tasks_opens():
    report = RunReport.from_state(json.loads((FIXTURES / "nested-tasks-v1.json").read_text()))
    a, b, _ = (one.id for one in report.tasks)
    assert [one.parent_id for one in report.tasks] == [None, a, b]
    assert report.total_tokens == 880
    report.receipts.verify()


@pytest.mark.parametrize(("name", "nested"), [("journal-v1.sql", 0), ("journal-nested-v1.sql", 2)])
def test_a_stored_journal_opens_and_takes_nested_tasks(run, tmp_path, name, nested):
    def count():
        return sum(bool(one.parent_id) for row in journal.runs() for one in row.tasks)

    with closing(sqlite3.connect(tmp_path / "runs.db")) as connection:
        connection.executescript((FIXTURES / name).read_text("utf-8"))
    with RunJournal(tmp_path / "runs.db") as journal:
        assert count() == nested
        run(tree(LINE, stack=lambda ours: [Harness(subagents=ours, journal=journal)])[0])
        assert count() == nested + 2


def start(brief, agent="worker"):
    return tool_call("start_async_task", description=brief, subagent_type=agent)


@both_stacks
def test_a_background_task_delegates_with_task_alone(run, stack):
    scripts = ASKING | {"go": [start("a"), "done"]}
    options = {"stack": stack, "background": True, "max_concurrent": 1, "agent": saving()}
    agent, model = tree(scripts, **options)
    state = run(agent, GO, THREAD)
    asker = state["__interrupt__"][0].value["subagent"]["task_id"]
    for _ in range(2):
        state = run(agent, resume(state, "yes"), THREAD)
    assert [status for *_, status in outline(state)] == ["completed"] * 5
    assert [one.description for one in check_books(state, model).tasks if one.id == asker] == ["c"]
    assert offered(model, "a") - {"read_output"} == {"echo", "ask", "task"}


@both_stacks
def test_new_input_over_a_paused_background_tree_keeps_its_usage(run, stack):
    options = {"stack": stack, "background": True, "agent": saving()}
    agent, model = tree(ASKING | {"go": [start("a"), "done"]}, **options)
    run(agent, GO, THREAD)
    check_books(run(agent, "again", THREAD), model)


@both_stacks
def test_background_tasks_and_follow_ups_count_towards_max_per_run(run, stack):
    def follow_up(request):
        first = next(m for m in request.messages if isinstance(m, ToolMessage))
        return tool_call("update_async_task", task_id=first.tool_call_id, message="e")

    replies = iter([[start("e"), start("e")], tool_call("ask"), follow_up, [start("e"), task("e")]])

    def lead(request):
        reply = next(replies, "done")
        return reply(request) if callable(reply) else reply

    options = {"background": True, "max_per_run": 4, "agent": saving(), "tools": [ask]}
    agent, _ = tree({"go": [lead], "e": ["E"]}, stack=stack, **options)
    state = run(agent, resume(run(agent, GO, THREAD), "yes"), THREAD)
    assert len(outline(state)) == 4
    assert "limit of 4 tasks" in answers(state)[0].text


def through_the_gate(gate, then, **options):
    """A lead that starts a tree in the background, and makes a call once that is at the gate."""

    @tool
    def watch() -> str:
        """Returns once the last level is at the gate."""
        assert gate.entered.wait(20)
        return "there"

    scripts = {
        "go": [start("a") | {"id": "first"}, tool_call("watch"), then, "done"],
        "a": [ECHO, task("b"), "A"],
        "b": [task("c"), "B"],
        "c": [ECHO, tool_call("wait"), "C"],
    }
    return tree(scripts, gate.tool, background=True, tools=[watch, ask], **options)


def test_cancelling_a_background_task_ends_the_tasks_below_it(run, gate):
    agent, model = through_the_gate(gate, tool_call("cancel_async_task", task_id="first"))
    state = run(agent)
    assert [status for *_, status in outline(state)] == ["cancelled"] * 3
    assert sum(one.tool_name == "echo" for one in check_books(state, model).receipts) == 2


def test_the_tasks_below_a_background_task_pause_with_its_run(run, gate, tmp_path):
    journal = RunJournal(tmp_path / "runs.db")
    options = {"pause_grace_seconds": 0.05, "agent": saving()}
    options["stack"] = lambda ours: [Harness(subagents=ours, journal=journal)]
    agent, model = through_the_gate(gate, tool_call("ask"), **options)
    state = run(agent, GO, THREAD)
    eventually(lambda: [one.status for one in journal.runs()[0].tasks] == ["paused"] * 3)
    gate.opened.set()
    state = run(agent, resume(state, "yes"), THREAD)
    assert [status for *_, status in outline(state)] == ["completed"] * 3
    check_books(state, model)


@both_stacks
@pytest.mark.parametrize("kinds", ["fork fork", "fork worker", "worker fork"])
def test_a_fork_delegates_below_max_depth_and_is_refused_at_it(run, stack, kinds):
    first, second = kinds.split()
    scripts = {
        "go": [task("<a>", first), "done"],
        "a": [task("<b>", second), "A"],
        "b": [[task("<c>"), tool_call("ask")], "B"],
    }

    def name(brief):
        return next((one for one in "ab" if f"<{one}>" in brief), "go")

    model = by_brief(lambda brief: scripts[name(brief)])
    specs = [{"name": "fork", "description": "", "mode": "fork"}, worker(model, ask)]
    agent = team(specs, lead=model, tools=[ask], stack=stack, max_depth=2, agent=saving())
    state = run(agent, resume(run(agent, GO, THREAD), "yes"), THREAD)
    assert outline(state) == [("<a>", None, "completed"), ("<b>", "<a>", "completed")]
    assert answers(state)[0].text.startswith("A")
    check_books(state, model)
    for kind, parent, child in zip(
        (first, second), model.requests, model.requests[1:], strict=False
    ):
        texts = [[m.text for m in one.messages] for one in (parent, child)]
        assert (texts[1][:-1] == texts[0] and child.tools == parent.tools) == (kind == "fork")
