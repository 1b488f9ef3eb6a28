"""What must hold for a user's run, whatever happened to it and beside it."""

from collections import Counter

from langchain_core.messages import ToolMessage

from deerflow_core import RunReport
from stress.world import ADDRESS, KEY, SCRIPTS
from support import assert_paired

ENDS = ("task_completed", "task_failed", "task_timed_out")


def audit(world, user, state):
    """Checks one finished run, and returns its report."""
    report = RunReport.from_state(state, key=KEY)
    tasks = {task.description.split()[2].rstrip(":"): task for task in report.tasks}
    _each_task_ended_once(user, state, report, tasks)
    _usage_is_what_the_model_reported(user, report, tasks)
    _the_ledger_is_whole(user, report, tasks)
    _the_journal_agrees(world, user, report)
    text = "\n".join(message.text for message in state["messages"])
    assert set(ADDRESS.findall(text)) == {str(user.number)}, text
    assert not world.faults, world.faults
    return report


def _is_poor(user):
    return any(job.script == "spends" for job in user.jobs.values())


def _each_task_ended_once(user, state, report, tasks):
    assert_paired(state["messages"])
    assert len(report.tasks) == len(tasks), report.tasks
    assert tasks.keys() == user.jobs.keys(), (tasks.keys(), user.jobs)
    results = {m.tool_call_id: m for m in state["messages"] if isinstance(m, ToolMessage)}
    for place, job in user.jobs.items():
        task = tasks[place]
        assert task.status in _possible(job), (job, task)
        assert results[task.tool_call_id].additional_kwargs["subagent_status"] == task.status
        ends = [
            event["type"]
            for event in user.events
            if event["task_id"] == task.tool_call_id and event["type"] in ENDS
        ]
        # A cancelled listener misses events.
        assert ends == [f"task_{task.status}"] or user.cancelled, (job, ends)
    if not _is_poor(user):
        assert report.stop_reason is None, report.stop_reason
        assert state["messages"][-1].text == f"Wrote to {user.address}."


def _possible(job):
    if "hangs" in job.script:
        return {"timed_out"}
    if job.script == "spends":
        return {"completed", "failed"}
    end = "failed" if "fails" in job.script else "completed"
    return {end} if job.agent == "worker" else {end, "timed_out"}


def _usage_is_what_the_model_reported(user, report, tasks):
    spent = {"lead": report.lead_usage} | {place: task.usage for place, task in tasks.items()}
    for caller, usage in spent.items():
        billed = user.billed[caller]
        # A reply that was on its way at a deadline or a cancellation never arrived.
        cut = user.cancelled + (caller in tasks and tasks[caller].status == "timed_out")
        lost = len(billed) - usage.calls
        assert 0 <= lost <= cut, (caller, user.jobs.get(caller), billed, usage)
        missing = sum(billed) - usage.total_tokens
        assert lost * min(billed, default=0) <= missing <= lost * max(billed, default=0)
    assert report.total_tokens == sum(usage.total_tokens for usage in spent.values())
    assert report.total_tokens <= user.limit, (report.total_tokens, user.limit)
    if _is_poor(user):
        assert {task.stop_reason for task in report.tasks} == {"token_capped"}, report.tasks
        assert report.total_tokens > user.limit / 2, report.total_tokens


def _the_ledger_is_whole(user, report, tasks):
    report.receipts.verify()
    receipts = list(report.receipts)
    delegations = Counter(r.tool_call_id for r in receipts if r.tool_name == "task")
    assert delegations == {task.tool_call_id: 1 for task in report.tasks}, delegations
    assert {r.task for r in receipts} <= {None, *(task.id for task in report.tasks)}
    assert {r.output_ref for r in receipts if r.output_ref} <= {user.export_ref}
    assert max(user.ran.values(), default=0) <= 1 + user.cancelled, user.ran
    for place, job in user.jobs.items():
        if tasks[place].status == "completed" and job.script != "spends":
            own = [r for r in receipts if r.task == tasks[place].id]
            assert len(own) == len(SCRIPTS[job.script]), (job, own)
            for step, receipt in zip(SCRIPTS[job.script], own, strict=True):
                is_denied = step == "wipe" or "another's" in step
                assert (receipt.status != "success") == is_denied, (step, receipt)


def _the_journal_agrees(world, user, report):
    (run,) = world.journal.runs(thread_id=str(user.number))
    assert (run.id, run.status) == (report.run_id, "completed"), run
    ends = {task.id: task.status for task in report.tasks}
    assert {task.id: task.status for task in run.tasks} == ends, (run.tasks, ends)
    # It also hears of replies that came too late for the graph's state.
    billed = sum(map(sum, user.billed.values()))
    assert report.total_tokens <= run.total_tokens <= billed, (report.usage, run, billed)
