"""Each guard, in each kind of graph that `create_agent` did not build."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from deerflow_core import (
    Guard,
    Harness,
    PIIRedactionMiddleware,
    RunJournal,
    RunReport,
    ShellGuardMiddleware,
    TokenBudgetMiddleware,
)
from deerflow_core.testing import ScriptedModel, assert_never_saw
from own_graphs import EMAIL, MAIL, bash, hidden, mail, read, task
from support import THREAD, assert_each_extends_the_last

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


def names(state):
    return [receipt.tool_name for receipt in RunReport.from_state(state).receipts]


def test_all_guards_and_delegation(run, build, tools, ran):
    child = [bash("cat"), lambda request: request.messages[-1].text]
    script = [task(), *child, read, bash("rm -rf /"), mail, lambda r: f"Sent to {hidden(r)}."]
    model = ScriptedModel(script, usage=(10, 1))
    state = run(build(Harness(model=model), model, tools), MAIL)

    assert ran == ["cat", f"mail {EMAIL}"]
    assert_never_saw(model, EMAIL)
    assert "line 100:" in model.requests[4].messages[-1].text
    assert state["messages"][-1].text == f"Sent to {EMAIL}."
    assert set(state) == {"messages", "deerflow_run", "deerflow_receipts"}
    report = RunReport.from_state(state)
    assert (report.total_tokens, [one.total_tokens for one in report.tasks]) == (77, [22])
    assert names(state) == ["bash", "task", "read_output", "bash", "bash"]
    assert report.guards["pii"] == {"email": 1}
    report.receipts.verify()
    assert_each_extends_the_last([model.requests[0], *model.requests[3:]])


def test_an_agent_with_no_tools_of_its_own_delegates(run, build):
    model = ScriptedModel([task(), "Found it.", "Done."])
    state = run(build(Harness(model=model), model, []))
    assert [one.status for one in RunReport.from_state(state).tasks] == ["completed"]
    assert {"task", "read_output"} <= set(model.requests[0].tool_names)


def test_the_budget_closes_the_run(run, build, tools):
    def reply(request):
        return "Out." if request.tool_choice == "none" else bash(f"echo {len(request.messages)}")

    harness = Harness(token_budget=TokenBudgetMiddleware(run_limit=3000))
    report = RunReport.from_state(run(build(harness, ScriptedModel(reply), tools)))
    assert report.stop_reason == "token_capped"
    assert 1500 < report.total_tokens <= 3000


def test_a_loop_is_stopped(run, build, tools, ran):
    state = run(build(Harness(), ScriptedModel(lambda request: bash("ls")), tools))
    assert (RunReport.from_state(state).stop_reason, len(ran)) == ("loop_capped", 5)


def test_a_thread_keeps_its_placeholders_and_ledger(run, build, tools, ran):
    saver, first = InMemorySaver(), ScriptedModel([bash("id"), "Noted."], usage=(10, 1))
    run(build(Harness(), first, tools, checkpointer=saver), MAIL, THREAD)
    second = ScriptedModel([bash(f"mail {hidden(first.requests[0])}"), "Sent."], usage=(10, 1))
    agent = build(Harness(), second, tools, checkpointer=saver)
    state = run(agent, "Again.", THREAD)

    assert ran == ["id", f"mail {EMAIL}"]
    report = RunReport.from_state(state)
    assert (report.total_tokens, report.thread_tokens, len(report.receipts)) == (22, 44, 2)
    report.receipts.verify()
    assert RunReport.from_state(agent.get_state(THREAD).values).to_dict() == report.to_dict()


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("is_delegated", [False, True])
def test_an_approval_resumes_in_another_process(run, build, tools, ran, is_delegated, durability):
    saver = InMemorySaver()

    def deploy(script):
        model = ScriptedModel(script, usage=(10, 1))
        harness = Harness(model=model, shell_guard=ShellGuardMiddleware(on_warn="ask"))
        return build(harness, model, tools, checkpointer=saver)

    def risky(request):
        return bash(f"git reset --hard && mail {hidden(request)}")

    before = deploy([bash("ls"), *[task("Mail " + EMAIL)] * is_delegated, risky])
    assert run(before, MAIL, THREAD, durability=durability)["__interrupt__"]
    assert ran == ["ls"]
    state = run(deploy(["Done."] * (1 + is_delegated)), APPROVE, THREAD, durability=durability)

    assert ran == ["ls", f"git reset --hard && mail {EMAIL}"]
    report = RunReport.from_state(state)
    assert report.usage.calls == 3 + 2 * is_delegated
    assert report.thread_tokens == report.total_tokens == 11 * report.usage.calls
    assert names(state) == ["bash", "bash", *["task"] * is_delegated]
    report.receipts.verify()


def test_a_run_that_is_abandoned_at_a_pause_still_counts(run, build, tools):
    model = ScriptedModel([bash("ls"), bash("git reset --hard"), "Fine."], usage=(10, 1))
    harness = Harness(shell_guard=ShellGuardMiddleware(on_warn="ask"))
    agent = build(harness, model, tools, checkpointer=InMemorySaver())
    run(agent, "Reset.", THREAD)
    history = agent.get_state(THREAD).values["messages"]
    answers = [
        {"role": "tool", "content": "No.", "tool_call_id": call["id"]}
        for call in getattr(history[-1], "tool_calls", ())
    ]
    state = run(agent, {"messages": [*answers, ("user", "Never mind.")]}, THREAD)
    report = RunReport.from_state(state)
    assert (report.total_tokens, report.thread_tokens, names(state)) == (11, 33, ["bash"])


def test_parallel_tasks(run, build, tools, ran):
    def reply(request):
        last = request.messages[-1]
        if last.text == "go":
            return [task(f"echo {n}") for n in range(4)]
        return bash(last.text) if last.type == "human" else "Done."

    model = ScriptedModel(reply, usage=(10, 1))
    report = RunReport.from_state(run(build(Harness(model=model), model, tools)))
    assert sorted(ran) == [f"echo {n}" for n in range(4)]
    assert [one.total_tokens for one in report.tasks] == [22] * 4
    assert len(report.receipts) == 8
    report.receipts.verify()


def test_a_users_guard_judges_real_values(run, build, tools, ran):
    class NoMail(Guard):
        def before_tool(self, call):
            return call.refuse("No mail.") if EMAIL in call.args["command"] else None

    state = run(build(Harness(guards=[NoMail()]), ScriptedModel([mail, "Oh."]), tools), MAIL)
    assert ran == []
    assert "No mail." in state["messages"][-2].text


def test_streamed_tokens_are_restored_and_not_repeated(run, build, tools):
    model = ScriptedModel([lambda request: f"I wrote to {hidden(request)} today."])
    harness = Harness(pii_redaction=PIIRedactionMiddleware(restore_streams=True))
    chunks = run.stream(build(harness, model, tools), MAIL, stream_mode="messages", subgraphs=True)
    texts = [message.text for _, (message, _) in chunks if message.type != "human"]
    assert len(texts) > 3
    assert "".join(texts) == f"I wrote to {EMAIL} today."


def test_no_stream_shows_the_private_state(run, build, tools):
    agent = build(Harness(), ScriptedModel([mail, "Sent."]), tools, checkpointer=InMemorySaver())
    modes = ["values", "updates", "tasks", "checkpoints"]
    chunks = run.stream(agent, MAIL, THREAD, stream_mode=modes, subgraphs=True)
    assert "deerflow_receipts" in repr(chunks)
    assert "salt" not in repr(chunks)


def test_the_journal_has_one_run(run, build, tools, tmp_path):
    model = ScriptedModel([task(), "Found.", bash("ls"), "Done."], usage=(10, 1))
    with RunJournal(tmp_path / "runs.db") as journal:
        state = run(build(Harness(model=model, journal=journal), model, tools))
        (found,) = journal.runs()
    assert (found.id, found.status) == (RunReport.from_state(state).run_id, "completed")
    assert found.total_tokens == 44
