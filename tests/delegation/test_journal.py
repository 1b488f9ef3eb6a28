"""The journal of real runs."""

import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.runnables import RunnableLambda
from langgraph.errors import GraphRecursionError

from deerflow_core import Harness, RunJournal, RunReport
from deerflow_core.testing import tool_call
from teams import (
    GO,
    NO_GUARDS,
    THREAD,
    Gate,
    ask,
    by_brief,
    cancel_when_waiting,
    compiled,
    echo,
    eventually,
    forever,
    plays,
    resume,
    saving,
    task,
    team,
    worker,
)


@pytest.fixture
def journal(tmp_path):
    with RunJournal(tmp_path / "runs.db") as journal:
        yield journal


@pytest.fixture(params=["guards", "no guards", "compiled"])
def build(request, journal):
    def build(child, tools, *calls, **options):
        off = NO_GUARDS if request.param == "no guards" else {}
        spec = worker(child, *tools)
        if request.param == "compiled":
            spec = compiled(create_agent(child, tools))
        stack = lambda ours: [Harness(subagents=ours, journal=journal, **off)]  # noqa: E731
        return team(spec, *calls, stack=stack, agent=saving(), **options)

    return build


def test_a_run_can_be_read_as_soon_as_it_returns(run, build, tmp_path):
    child = by_brief({"a": [forever, "A"], "b": [forever, RuntimeError("down")]})
    report = RunReport.from_state(run(build(child, [echo], task("a"), task("b")), config=THREAD))

    with RunJournal(tmp_path / "runs.db") as reader:
        (saved,) = reader.runs(thread_id="1")
        assert (saved.id, saved.status) == (report.run_id, "completed")
        assert (saved.lead_tokens, saved.subagent_tokens) == (220, 330)
        assert {(t.description, t.status, t.error, t.total_tokens) for t in saved.tasks} == {
            ("a", "completed", None, 220),
            ("b", "failed", "down", 110),
        }
        transcripts = [[m.text for m in reader.transcript(t.id)] for t in report.tasks]
        assert transcripts == [["a", "", "step 0", "A"], ["b", "", "step 0"]]


def test_a_resumed_run_counts_nothing_twice(run, build, journal):
    child = by_brief({"a": [tool_call("ask"), "A"], "b": ["B"]})
    agent = build(child, [ask], task("a"), task("b"))
    state = run(agent, config=THREAD)
    (saved,) = journal.runs()
    assert sorted(t.status for t in saved.tasks) == ["completed", "paused"]
    assert saved.total_tokens == 330

    run(agent, resume(state, "yes"), THREAD)
    (saved,) = journal.runs()
    assert [t.status for t in saved.tasks] == ["completed"] * 2
    assert (saved.status, saved.total_tokens) == ("completed", 550)


def test_a_cancelled_runs_usage_is_kept(run, build, journal):
    gate = Gate()
    child = plays(forever, tool_call("wait"), "ok")
    agent = build(child, [echo, gate.tool], task("a"), task("b"), max_concurrent=1)
    cancel_when_waiting(agent, gate)

    (saved,) = journal.runs()
    assert (saved.status, saved.lead_tokens, saved.subagent_tokens) == ("cancelled", 110, 220)
    assert [t.status for t in saved.tasks] == ["cancelled"] * 2
    assert sorted(len(journal.transcript(t.id)) for t in saved.tasks) == [1, 4]

    gate.opened.set()
    run(agent, None, THREAD)
    (saved,) = journal.runs()
    assert (saved.status, saved.total_tokens) == ("completed", 880)


def test_a_reply_that_comes_after_the_deadline_is_still_booked(build, journal):
    gate = Gate()
    child = plays(lambda request: gate.blocking.func())
    build(child, [], timeout_seconds=0.7).invoke(GO, THREAD)
    gate.opened.set()
    eventually(lambda: journal.runs()[0].subagent_tokens == 110)
    assert journal.runs()[0].tasks[0].status == "timed_out"


def test_a_task_that_ends_the_run_is_not_left_running(run, journal):
    stack = lambda ours: [Harness(subagents=ours, journal=journal)]  # noqa: E731
    with pytest.raises(ValueError, match="messages"):
        run(team(compiled(RunnableLambda(lambda state: {})), stack=stack))
    (saved,) = journal.runs()
    assert (saved.status, saved.tasks[0].status) == ("failed", "failed")


def test_the_command_shows_a_real_run(run, journal, tmp_path):
    stack = lambda ours: [Harness(subagents=ours, journal=journal)]  # noqa: E731
    report = RunReport.from_state(run(team(worker(plays("found it")), stack=stack)))
    command = [sys.executable, "-m", "deerflow_core", "report", tmp_path / "runs.db", report.run_id]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "worker" in shown
    assert "330" in shown


def test_a_run_that_another_middleware_ends_is_completed(run, journal):
    limit = ModelCallLimitMiddleware(run_limit=1)
    run(create_agent(plays(forever), [echo], middleware=[limit, Harness(journal=journal)]))
    assert [one.status for one in journal.runs()] == ["completed"]


def test_a_run_that_reaches_the_recursion_limit_has_failed(run, journal):
    agent = create_agent(plays(forever), [echo], middleware=[Harness(journal=journal)])
    with pytest.raises(GraphRecursionError):
        run(agent, config={"recursion_limit": 4})
    assert [one.status for one in journal.runs()] == ["failed"]
