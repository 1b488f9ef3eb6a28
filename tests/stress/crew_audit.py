"""What must hold for a thread of `crews.py`, however its tasks were started and stopped."""

import json
import re
from collections import Counter
from itertools import chain, groupby

from langchain_core.messages import ToolMessage

from deerflow_core import RunReport
from stress.crews import BRIEF, WRITTEN
from stress.plans import POOR_LIMIT, Move, Work
from stress.world import ADDRESS, KEY
from support import assert_paired

FINAL = {"completed", "failed", "timed_out", "cancelled"}
STARTING = ("start_async_task", "update_async_task")
SHOWN_AS_FINAL = {"success", "error", "timeout", "cancelled"}


def audit_crew(world, user, state, *, was_killed=False):
    """Checks a thread whose last run has ended, and returns that run's report."""
    try:
        return _audit(world, user, state, was_killed)
    except AssertionError as error:
        error.add_note(f"User {user.number} was stopped {user.cancelled} times: {user.plan}")
        raise


def _audit(world, user, state, was_killed):
    report = RunReport.from_state(state, key=KEY)
    runs = world.journal.runs(thread_id=str(user.number))
    assert not world.faults, world.faults
    text = "\n".join(message.text for message in state["messages"])
    assert set(ADDRESS.findall(text)) == {str(user.number)}, text
    _nothing_was_repeated(user)
    _the_ledger_has_each_receipt_once(report)
    if user.has_moved_on:
        _the_thread_has_the_abandoned_usage(user, report, runs)
        return report
    tasks = {BRIEF.search(task.description)[2]: task for task in report.tasks}
    assert_paired(state["messages"])
    _each_task_ended_once(user, report, tasks)
    _the_lead_was_told_each_outcome_once(user, state, tasks)
    _usage_is_what_the_model_billed(user, report, tasks)
    _each_call_has_its_receipt(user, state, report, tasks)
    _the_journal_agrees(user, report, runs, was_killed)
    return report


def billed_in_all(user):
    return sum(map(sum, user.billed.values()))


def _is_poor(user):
    return user.limit == POOR_LIMIT


def _nothing_was_repeated(user):
    """A cancellation or a kill loses the step that is in progress, and a pause loses none."""
    for what, times in (user.ran + user.replies).items():
        assert times <= 1 + user.cancelled, (what, times, user.cancelled)


def _each_task_ended_once(user, report, tasks):
    assert len(report.tasks) == len(tasks) == len({t.id for t in report.tasks}), report.tasks
    for work in user.plan.tree():
        task = tasks.get(work.name)
        if task is not None:
            assert task.status in _possible(work), (work, task)
        elif work is not user.plan:
            assert work.is_at_risk, work
        for child in work.steps:
            if isinstance(child, Work) and child.name in tasks:
                assert tasks[child.name].parent_id == (task and task.id), (work, child)
    ends = Counter(e["task_id"] for e in user.events if e["type"].removeprefix("task_") in FINAL)
    ids = Counter(t.tool_call_id + (f":{t.item}" if t.batch else "") for t in report.tasks)
    # A stream that has been closed, or has raised, misses events.
    assert not ends - ids or user.cancelled, ends - ids
    assert not ids - ends or user.cancelled or user.has_failed, ids - ends


def _possible(work):
    planned = "failed" if {"fail", "crash"} & set(map(str, work.steps)) else "completed"
    return FINAL if work.is_at_risk else {planned}


def _the_lead_was_told_each_outcome_once(user, state, tasks):
    untold, results = set(), [m for m in state["messages"] if isinstance(m, ToolMessage)]
    # A wait also shows the tasks that later calls of the same reply have started.
    turns = groupby(state["messages"], lambda message: isinstance(message, ToolMessage))
    turns = (sorted(turn, key=lambda m: m.name not in STARTING) for kept, turn in turns if kept)
    for message in chain.from_iterable(turns):
        named = set(re.findall(r"(?:task_id|subagent task): ([\w-]+)", message.text))
        if message.name in STARTING:
            untold |= named
        elif message.name == "cancel_async_task":
            untold -= named | {one["task_id"] for one in _shown(message)}
        elif message.name in ("wait_async_tasks", "check_async_task"):
            ended = {o["task_id"] for o in _shown(message) if o["status"] in SHOWN_AS_FINAL}
            assert ended <= untold or message.tool_call_id.startswith(WRITTEN), message
            untold -= ended
    if _is_poor(user):
        return
    assert not untold, untold
    assert state["messages"][-1].text == f"Done by lead, for {user.address}."
    text = "\n".join(message.text for message in results)
    for step in user.plan.steps:
        if isinstance(step, Move) and step.kind in ("start", "update"):
            name = step.works[0].name
            # One that is stopped just after its answer shows that too, as its work so far.
            assert f"Done by {name}," in text or tasks[name].status != "completed", tasks[name]


def _shown(message):
    if (start := message.text.find("{")) < 0:
        return []
    shown = json.JSONDecoder().raw_decode(message.text[start:])[0]
    return shown.get("tasks", [shown])


def _usage_is_what_the_model_billed(user, report, tasks):
    """Each stop may lose one reply: the one that was on its way to the sub-agent's state."""
    spent = {"lead": report.lead_usage} | {name: task.usage for name, task in tasks.items()}
    for name in user.billed.keys() | spent.keys():
        billed, usage = user.billed[name], spent.get(name)
        was_stopped = name in tasks and tasks[name].status in ("timed_out", "cancelled")
        lost = len(billed) - (usage.calls if usage else 0)
        assert 0 <= lost <= user.cancelled + was_stopped, (name, billed, tasks.get(name), usage)
        missing = sum(billed) - (usage.total_tokens if usage else 0)
        assert lost * min(billed, default=0) <= missing <= lost * max(billed, default=0)
    assert report.thread_tokens == report.total_tokens, (
        report.thread_tokens,
        report.usage,
        report.lead_usage,
    )
    assert report.total_tokens == sum(usage.total_tokens for usage in spent.values())
    assert report.total_tokens <= user.limit, (report.total_tokens, user.limit)


def _the_thread_has_the_abandoned_usage(user, report, runs):
    most_lost = sum(
        max(billed) * (user.cancelled + user.works[name].is_at_risk)
        for name, billed in user.billed.items()
        if billed
    )
    billed = billed_in_all(user)
    assert billed - most_lost <= report.thread_tokens <= billed, (report.thread_tokens, billed)
    assert billed - most_lost <= sum(run.total_tokens for run in runs) <= billed, (runs, billed)
    assert not report.tasks, report.tasks
    # The rows of a run that is never resumed stay as it has left them.
    assert {task.status for run in runs for task in run.tasks} <= FINAL | {"paused"}, runs


def _the_ledger_has_each_receipt_once(report):
    report.receipts.verify()
    # A call that was cancelled, or that raised, may have run again.
    succeeded = Counter(r.tool_call_id for r in report.receipts if r.status == "success")
    assert max(succeeded.values(), default=1) == 1, succeeded.most_common(1)
    assert len({r.id for r in report.receipts}) == len(report.receipts)


def _each_call_has_its_receipt(user, state, report, tasks):
    by_task = Counter(receipt.task for receipt in report.receipts)
    assert by_task.keys() <= {None, *(task.id for task in report.tasks)}, by_task
    own = Counter(r.tool_call_id for r in report.receipts if r.task is None)
    assert own == Counter(m.tool_call_id for m in state["messages"] if isinstance(m, ToolMessage))
    for name, task in tasks.items():
        work = user.works[name]
        if task.status == "completed" and not _is_poor(user):
            assert by_task[task.id] == len(work.steps), (work, task, by_task[task.id])
        # Only the call in which a task was stopped may lack one.
        ran = sum(by.split()[1] == name for by in user.ran)
        assert by_task[task.id] >= ran - 1, (work, task, ran, by_task[task.id])


def _the_journal_agrees(user, report, runs, was_killed):
    run = runs[0]
    assert (run.id, run.status) == (report.run_id, "completed"), run
    rows = {task.id: (task.status, task.parent_id) for task in run.tasks}
    records = {task.id: (task.status, task.parent_id) for task in report.tasks}
    assert sum(one.total_tokens for one in runs) <= billed_in_all(user)
    if was_killed:  # That loses the rows which had not been committed.
        return
    # A task that was stopped before its first checkpoint, and never taken up again, has only a row.
    assert {rows.pop(one)[0] for one in rows.keys() - records.keys()} <= {"cancelled"}, run.tasks
    assert rows == records, rows.items() ^ records.items()
    # It also hears of replies that came too late for the graph's state.
    assert report.total_tokens <= run.total_tokens, (report.usage, run)
