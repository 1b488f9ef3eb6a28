"""One token budget for a lead and its children."""

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import UsageMetadataCallbackHandler

from deerflow_core import Harness, RunReport, TokenBudgetError, TokenBudgetMiddleware
from deerflow_core.testing import tool_call
from teams import (
    THREAD,
    answers,
    ask,
    by_brief,
    compiled,
    echo,
    plays,
    resume,
    saving,
    statuses,
    task,
    team,
    tokens,
    turn_of,
    worker,
)

KINDS = ["spec", "graph", "graph with harness"]


def dig(request):
    if request.tool_choice == "none":
        return "Best so far."
    return tool_call("echo", text=f"{turn_of(request)} " + "word " * 50)


def child_of(kind, model, **limits):
    if kind == "spec":
        return worker(model, echo, ask, **limits)
    middleware = [Harness()] if "harness" in kind else []
    return compiled(create_agent(model, [echo, ask], middleware=middleware), **limits)


def capped(**limits):
    return lambda ours: [Harness(subagents=ours, token_budget=TokenBudgetMiddleware(**limits))]


class Meter:
    """Makes models, and adds up what they really used."""

    def __init__(self):
        self.counter = UsageMetadataCallbackHandler()

    def __call__(self, scripts):
        return by_brief(scripts, usage="counted", callbacks=[self.counter])

    @property
    def total(self):
        return self.counter.usage_metadata["scripted"]["total_tokens"]


@pytest.fixture
def meter():
    return Meter()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("at_once", [1, 6])
def test_children_cannot_overspend_together(run, meter, kind, at_once):
    lead = meter({"go": [[task(str(n)) for n in range(6)], "Summary."]})
    spec = child_of(kind, meter(lambda brief: [dig]))
    state = run(team(spec, lead=lead, stack=capped(run_limit=15_000), max_concurrent=at_once))

    assert 10_000 < meter.total <= 15_000 * 1.05
    report = RunReport.from_state(state)
    assert report.total_tokens == meter.total
    assert {ended.stop_reason for ended in report.tasks} == {"token_capped"}
    assert state["messages"][-1].text == "Summary."


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("where", ["spec", "spec alone", "budget"])
def test_each_task_has_its_own_cap(run, meter, kind, where):
    child = meter({"long": [dig], "short": ["ok"]})
    spec = child_of(kind, child, **({} if where == "budget" else {"token_limit": 3000}))
    stack = {"spec": "harness", "spec alone": "alone", "budget": capped(subagent_limit=3000)}[where]
    state = run(team(spec, task("long"), task("long"), task("short"), stack=stack))

    *long, short = answers(state)
    for answer in long:
        assert 1500 < tokens(answer) <= 3000 * 1.05
        assert answer.additional_kwargs["subagent_stop_reason"] == "token_capped"
        assert answer.text.startswith("Best so far." if kind == "spec" else "Task failed (capped")
    assert short.text.startswith("ok")
    assert RunReport.from_state(state).stop_reason is None


def test_a_child_at_its_cap_gets_a_closing_turn(run, meter):
    (answer,) = answers(
        run(team(child_of("spec", meter({"work": [dig]}), token_limit=30_000, max_turns=None)))
    )
    assert answer.text.startswith("Best so far.")


def test_room_for_answers_is_kept_only_for_children_that_start(run):
    lead = by_brief({"go": [[task(str(n)) for n in range(8)], "Summary."]}, usage=(100, 900))
    child = by_brief(lambda brief: [dig], usage=(100, 900))
    state = run(team(worker(child, echo), lead=lead, stack=capped(run_limit=10_000)))
    assert child.requests
    assert 4000 <= RunReport.from_state(state).total_tokens <= 10_000
    assert state["messages"][-1].text == "Summary."


def test_a_child_that_cannot_start_says_why(run):
    child = plays("never")
    state = run(team(worker(child, token_limit=1)))
    assert (
        answers(state)[0].text
        == "Task failed (capped: token budget). Error: Reached the token budget"
    )
    assert not child.requests


def test_raising_ends_the_child_and_then_the_lead(run, meter):
    lead = meter({"go": [task(), dig]})
    agent = team(
        child_of("spec", meter(lambda brief: [dig])),
        lead=lead,
        tools=[echo],
        stack=capped(run_limit=5000, on_limit="raise"),
    )
    with pytest.raises(TokenBudgetError):
        run(agent)
    assert meter.total <= 5000 * 1.05


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("at_once", [1, 3])
def test_spend_before_a_pause_still_counts(run, meter, kind, at_once):
    pausing = [*[dig] * 4, tool_call("ask"), dig]
    child = meter({"done": [*[dig] * 4, "ok"], "a": pausing, "b": pausing})
    lead, store = meter({"go": [[task("a"), task("b"), task("done")], "Summary."]}), saving()

    def agent():
        options = {"stack": capped(run_limit=30_000), "max_concurrent": at_once, "agent": store}
        return team(child_of(kind, child), lead=lead, **options)

    state = run(agent(), config=THREAD)
    assert len(state["__interrupt__"]) == 2
    assert meter.total > 5000
    state = run(agent(), resume(state, "yes"), THREAD)

    assert 22_000 < meter.total <= 30_000 * 1.05
    assert RunReport.from_state(state).total_tokens == meter.total
    assert state["messages"][-1].text == "Summary."


def test_a_finished_childs_spend_counts_when_the_lead_itself_paused(run, meter):
    lead = meter({"go": [[task(), tool_call("ask")], dig]})
    spec = child_of("spec", meter({"work": [*[dig] * 8, "ok"]}))
    agent = team(spec, lead=lead, tools=[ask, echo], stack=capped(run_limit=15_000), agent=saving())
    state = run(agent, resume(run(agent, config=THREAD), "yes"), THREAD)

    assert statuses(state) == ["completed"]
    assert RunReport.from_state(state).stop_reason == "token_capped"
    assert meter.total <= 15_000 * 1.05


def test_children_count_towards_the_threads_cap(run, meter):
    lead = meter({"go": [task(), "Summary."]})
    spec = child_of("spec", meter({"work": [*[dig] * 5, "ok"]}))
    agent = team(spec, lead=lead, stack=capped(thread_limit=9000), agent=saving())
    for _ in range(4):
        report = RunReport.from_state(run(agent, config=THREAD))
    assert report.stop_reason == "token_capped"
    assert report.thread_tokens == meter.total <= 9000 * 1.05


@pytest.mark.parametrize("kind", KINDS)
def test_a_child_whose_model_reports_nothing_is_counted_and_stopped(run, kind):
    spec = child_of(kind, plays(dig, usage=None), token_limit=3000)
    (answer,) = answers(run(team(spec)))
    assert answer.additional_kwargs["subagent_stop_reason"] == "token_capped"
    assert 1500 < tokens(answer) <= 3000 * 1.05


def test_a_looping_child_is_closed(run):
    child = plays(lambda r: "Stuck." if r.tool_choice == "none" else tool_call("echo", text="x"))
    state = run(team(worker(child, echo)))
    assert answers(state)[0].additional_kwargs["subagent_stop_reason"] == "loop_capped"
    assert answers(state)[0].text.startswith("Stuck.")
    assert RunReport.from_state(state).stop_reason is None


def test_a_run_whose_cap_stopped_its_children_says_so(run):
    usage = (500, 500)
    lead = by_brief({"go": [[task(str(n)) for n in range(8)], "Summary."]}, usage=usage)
    spec = child_of("spec", plays(dig, usage=usage))
    state = run(team(spec, lead=lead, stack=capped(run_limit=10_000)))

    assert state["messages"][-1].text == "Summary."
    assert RunReport.from_state(state).stop_reason == "token_capped"


def test_a_budget_in_a_specs_middleware_caps_its_task(run, meter):
    budget = TokenBudgetMiddleware(run_limit=3000)
    spec = child_of("spec", meter({"work": [dig]}), middleware=[budget])
    (answer,) = answers(run(team(spec, stack="alone")))
    assert answer.additional_kwargs["subagent_stop_reason"] == "token_capped"
    assert 1500 < tokens(answer) <= 3000 * 1.05
