"""`update_async_task`, on tasks that run and on tasks that have ended."""

import re

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage

from background import (
    MEANWHILE,
    crew,
    entered,
    ids_in,
    leading,
    on_task,
    outcomes,
    replies,
    start,
    wait,
)
from deerflow_core import Harness, PIIRedactionMiddleware, Redactor, RunReport
from deerflow_core.testing import tool_call
from teams import THREAD, both_stacks, by_brief, compiled, echo, resume, saving, task, worker

FOLLOW_UP = on_task("update_async_task", message="why?")
SCRIPTS = {"work": [tool_call("echo", text="a fact"), "first answer"], "why?": ["second answer"]}


def conversation(request):
    return [m.text for m in request.messages if isinstance(m, HumanMessage | AIMessage) and m.text]


@both_stacks
@pytest.mark.parametrize("first", [[task()], [start(), wait()]], ids=["blocking", "background"])
@pytest.mark.parametrize("kind", ["built", "compiled"])
def test_a_finished_task_answers_with_its_history(run, stack, first, kind):
    child, lead = by_brief(SCRIPTS), leading(*first, FOLLOW_UP, "done")
    spec = worker(child, echo) if kind == "built" else compiled(create_agent(child, [echo]))
    state = run(crew(spec, lead, stack=stack))

    (task_id,) = ids_in(lead.requests[-1].text)
    assert replies(state, "update_async_task") == [f"Updated async subagent. task_id: {task_id}"]
    assert conversation(child.requests[-1]) == ["work", "first answer", "why?"]
    earlier = [m.content for m in child.requests[-2].messages]
    assert [m.content for m in child.requests[-1].messages[: len(earlier)]] == earlier
    assert (outcomes(state)[-1]["task_id"], outcomes(state)[-1]["result"]) == (
        task_id,
        "second answer",
    )
    report = RunReport.from_state(state)
    assert [one.total_tokens for one in report.tasks] == [220, 110]
    assert report.total_tokens == 110 * (len(lead.requests) + 3)


@pytest.mark.parametrize("first", [[task()], [start(), wait()]], ids=["blocking", "background"])
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_later_turn_on_another_worker_can_follow_up(run, first, durability):
    child, memory = by_brief(SCRIPTS), saving()
    lead = leading(*first, "turn one", on_task("check_async_task"), FOLLOW_UP, "done")
    for text in ("go", "ask it why"):
        agent = crew(worker(child, echo), lead, agent=memory)
        state = run(agent, text, THREAD, durability=durability)

    assert "first answer" in replies(state, "check_async_task")[0]
    assert conversation(child.requests[-1]) == ["work", "first answer", "why?"]
    report = RunReport.from_state(state)
    assert [one.total_tokens for one in report.tasks] == [110]
    assert report.thread_tokens == 110 * (len(lead.requests) + 3)
    assert [one.tool_name for one in report.receipts].count("echo") == 1
    report.receipts.verify()


def test_a_follow_up_may_cite_the_earlier_receipts(run):
    def cite(request):
        return "Because " + re.findall(r"\[r\w+ echo\]", request.text)[0]

    child = by_brief(SCRIPTS | {"why?": [cite]})
    state = run(crew(worker(child, echo), leading(task(), FOLLOW_UP, "done")))
    assert "note" not in outcomes(state)[0]
    execution = RunReport.from_state(state).tasks[1].execution
    assert execution["cited"] and not execution["calls"]


@both_stacks
def test_a_running_task_is_redirected(run, stack, gate):
    scripts = {"work": [tool_call("echo", text="a fact"), tool_call("wait")], "why?": ["new way"]}
    child, lead = by_brief(scripts), leading(start(), MEANWHILE, FOLLOW_UP, "done")
    spec = worker(child, echo, gate.tool)
    state = run(crew(spec, lead, stack=stack, tools=[entered(gate)], max_concurrent=1))

    assert [one["result"] for one in outcomes(state)] == ["new way"]
    kinds = [m.type for m in child.requests[-1].messages if m.type != "system"]
    assert kinds == ["human", "ai", "tool", "ai", "tool", "human"]
    report = RunReport.from_state(state)
    assert [(one.status, one.total_tokens) for one in report.tasks] == [
        ("cancelled", 220),
        ("completed", 110),
    ]


def test_a_task_takes_one_message_a_reply(run):
    def both(request):
        return [FOLLOW_UP(request), FOLLOW_UP(request)]

    state = run(crew(worker(by_brief(SCRIPTS), echo), leading(task(), both, "done")))
    assert sorted(text[:8] for text in replies(state, "update_async_task")) == [
        "Not sent",
        "Updated ",
    ]


def test_the_id_of_the_call_names_its_task_too(run):
    def by_call(request):
        call_id = request.messages[-1].tool_call_id
        return tool_call("update_async_task", task_id=call_id, message="why?")

    state = run(crew(worker(by_brief(SCRIPTS), echo), leading(task(), by_call, "done")))
    assert outcomes(state)[0]["result"] == "second answer"


def test_a_thread_remembers_its_latest_hundred_tasks(run):
    lead = leading(*[[task()] * 10] * 11, "one", task(), "two")
    spec = worker(by_brief(lambda brief: ["ok"]))
    agent = crew(spec, lead, stack="alone", agent=saving(), max_per_run=None)
    sizes = []
    for text in ("go", "more"):
        run(agent, text, THREAD)
        sizes.append(len(agent.get_state(THREAD).values["deerflow_private"]["task_table"]))
    assert sizes == [110, 100]


def test_a_permission_on_an_agent_holds_for_its_follow_ups(run):
    stack = lambda ours: [Harness(subagents=ours, permissions={"ask": ["Agent(worker)"]})]  # noqa: E731
    lead = leading(task(), FOLLOW_UP, "done")
    agent = crew(worker(by_brief(SCRIPTS), echo), lead, stack=stack, agent=saving())
    state, asked = run(agent, "go", THREAD), []
    while "__interrupt__" in state:
        asked.append(state["__interrupt__"][0].value["name"])
        state = run(agent, resume(state, {"type": "approve"}), THREAD)
    assert asked == ["task", "update_async_task"]


def test_it_holds_too_if_the_tasks_id_has_passed_for_personal_data(run):
    def follow_up(request):
        hidden = re.search(r"task_id: (\[\w+\])", request.text)[1]
        return tool_call("update_async_task", task_id=hidden, message="why?")

    redactor = Redactor(patterns={"ticket": r"\bt[0-9a-f]{15}\b"})
    pii = PIIRedactionMiddleware(redactor=redactor, restore_to=False)
    options = {"pii_redaction": pii, "permissions": {"ask": ["Agent(worker)"]}}
    stack = lambda ours: [Harness(subagents=ours, **options)]  # noqa: E731
    lead = leading(start(), wait(), follow_up, "done")
    agent = crew(worker(by_brief(SCRIPTS), echo), lead, stack=stack, agent=saving())
    state, asked = run(agent, "go", THREAD), []
    while "__interrupt__" in state:
        asked.append(state["__interrupt__"][0].value["name"])
        state = run(agent, resume(state, {"type": "approve"}), THREAD)
    assert asked == ["start_async_task", "update_async_task"]
    assert outcomes(state)[-1]["result"] == "second answer"
