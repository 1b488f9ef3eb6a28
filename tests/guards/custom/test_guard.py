"""A user's own `Guard`, in the lead and in each kind of sub-agent."""

import asyncio
import copy
import dataclasses
import json
import threading
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ToolRetryMiddleware,
    wrap_tool_call,
)
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.types import Command, interrupt

import features
from deerflow_core import (
    ConfigError,
    Guard,
    GuardDecision,
    GuardedCall,
    Harness,
    RunReport,
    ShellGuardMiddleware,
    SubAgentMiddleware,
)
from deerflow_core.testing import ScriptedModel, tool_call
from support import results
from teams import GO, THREAD, compiled, eventually, plays, saving, statuses, task, worker

ADDRESS = "ana@example.org"


class RefundLimit(Guard):
    def before_tool(self, call):
        if call.name != "refund":
            return None
        if call.args["amount"] > 1000:
            return call.refuse("That is over the limit.")
        if call.args["amount"] > 100:
            return call.ask("That is a large refund.")
        return None


class AsyncRefundLimit(RefundLimit):
    name = "RefundLimit"

    async def before_tool(self, call):
        await asyncio.sleep(0.001)
        return super().before_tool(call)


class Watcher(Guard):
    def __init__(self):
        self.calls, self.results = [], []

    def before_tool(self, call):
        self.calls.append(call)

    async def after_tool(self, call, result):
        self.results.append(result)


class Misnamed(RefundLimit):
    async def abefore_tool(self, call):
        return call.refuse("No.")


def deciding(decide, name="Check"):
    return type(name, (Guard,), {"before_tool": lambda self, call: decide(call)})()


either_form = pytest.mark.parametrize("limit", [RefundLimit, AsyncRefundLimit])


@pytest.fixture
def tools(ran):
    @tool
    def refund(amount: int, to: str = "") -> str:
        """Refunds."""
        ran.append((amount, to) if to else amount)
        if amount < 0:
            raise ValueError("negative")
        return "Refunded.\n" * (amount if amount == 9000 else 1)

    @tool
    def bash(command: str) -> str:
        """Pretends to run a command."""
        ran.append(command)
        return "ok"

    return [refund, bash]


@pytest.fixture
def agent_of(tools):
    def build(turn, *guards, **options):
        harness = Harness(guards=guards, **options)
        return create_agent(plays(turn, "done"), tools, middleware=[harness], **saving())

    return build


def refund(amount, **args):
    return tool_call("refund", amount=amount, **args)


def verdicts(state, name="refund"):
    receipts = RunReport.from_state(state).receipts
    return [[tuple(one) for one in r.verdicts] for r in receipts if r.tool_name == name]


@either_form
def test_a_refused_call_is_not_run_and_the_model_is_told_why(run, agent_of, ran, limit):
    state = run(agent_of([refund(5), refund(5000)], limit()), config=THREAD)
    assert ran == [5]
    refusal = results(state)[1]
    assert refusal.status == "error"
    assert refusal.text.endswith("Refused by RefundLimit, and not run. That is over the limit.")
    assert verdicts(state) == [[("RefundLimit", "pass")], [("RefundLimit", "refused")]]
    report = RunReport.from_state(state)
    assert [receipt.status for receipt in report.receipts] == ["success", "refused"]
    assert report.guards["RefundLimit"] == {"pass": 1, "refused": 1}
    assert "RefundLimit" in str(report)
    assert "RefundLimit: refused" in report.to_html()


@either_form
def test_it_holds_in_a_sub_agent_that_is_built_from_a_spec(run, agent_of, tools, ran, limit):
    spec = worker(plays([refund(5), refund(5000)], "did it"), *tools)
    watcher = Watcher()
    state = run(agent_of(task(), watcher, limit(), subagents=[spec]), config=THREAD)
    assert ran == [5]
    assert [(c.agent, c.name) for c in watcher.calls] == [
        ("lead", "task"),
        *[("worker", "refund")] * 2,
    ]
    assert RunReport.from_state(state).guards["RefundLimit"]["refused"] == 1


def test_it_holds_in_the_general_purpose_agent(run, agent_of, ran):
    model = plays([refund(5), refund(5000)], "did it")
    run(agent_of(task(agent="general-purpose"), RefundLimit(), model=model), config=THREAD)
    assert ran == [5]


@pytest.mark.parametrize("is_shared", [False, True])
def test_it_holds_once_in_a_compiled_agent_with_a_harness(run, agent_of, tools, ran, is_shared):
    watcher = Watcher()
    harness = Harness(guards=[watcher] if is_shared else [])
    child = create_agent(plays([refund(5), refund(5000)], "did it"), tools, middleware=[harness])
    run(agent_of(task(), watcher, RefundLimit(), subagents=[compiled(child)]), config=THREAD)
    assert ran == [5]
    assert [call.agent for call in watcher.calls] == ["lead", "worker", "worker"]


def test_it_holds_in_a_compiled_agent_with_one_of_our_guards(run, agent_of, tools, ran):
    model = plays([refund(5), refund(5000)], "did it")
    child = create_agent(model, tools, middleware=[ShellGuardMiddleware()])
    run(agent_of(task(), RefundLimit(), subagents=[compiled(child)]), config=THREAD)
    assert ran == [5]


@pytest.mark.filterwarnings("error")
def test_it_holds_under_delegation_that_is_listed_beside_the_harness(run, tools, ran):
    delegation = SubAgentMiddleware(subagents=[worker(plays(refund(5000), "no"), *tools)])
    middleware = [Harness(guards=[RefundLimit()]), delegation]
    state = run(create_agent(plays(task(), "done"), tools, middleware=middleware))
    assert (ran, verdicts(state)) == ([], [[("RefundLimit", "refused")]])


def test_a_sub_agent_that_it_cannot_reach_is_warned_of():
    with pytest.warns(UserWarning, match="'worker' is a runnable of your own"):
        Harness(guards=[RefundLimit()], subagents=[compiled(RunnableLambda(lambda state: state))])


def test_it_sees_the_arguments_that_the_tool_gets(run, tools, ran):
    def reply(request):
        text = request.messages[-1].text
        assert ADDRESS not in text
        return refund(5, to=text) if len(request.messages) == 1 else "done"

    watcher = Watcher()
    agent = create_agent(ScriptedModel(reply), tools, middleware=[Harness(guards=[watcher])])
    state = run(agent, ADDRESS, context={"user": 7})
    (call,) = watcher.calls
    assert (call.args, ran) == ({"amount": 5, "to": ADDRESS}, [(5, ADDRESS)])
    assert (call.id, call.context) == (results(state)[0].tool_call_id, {"user": 7})


def test_a_value_in_its_reason_is_kept_from_the_model(run, tools):
    model = plays(refund(5), "done")
    guard = deciding(lambda call: call.refuse(f"Ask {ADDRESS}."))
    run(create_agent(model, tools, middleware=[Harness(guards=[guard])]))
    assert "Refused by Check" in model.requests[-1].messages[-1].text
    assert ADDRESS not in model.requests[-1].messages[-1].text


def test_changing_the_arguments_has_no_effect(run, agent_of, ran):
    guard = deciding(lambda call: call.args.update(command="rm -rf /"))
    run(agent_of(tool_call("bash", command="ls"), guard), config=THREAD)
    assert ran == ["ls"]


@either_form
@pytest.mark.parametrize("in_child", [False, True])
@pytest.mark.parametrize("shape", [lambda one: {"decisions": [one]}, lambda one: one])
@pytest.mark.parametrize(
    ("decision", "amounts", "outcome"),
    [
        ({"type": "approve"}, [500], "approved"),
        ({"type": "reject", "message": "No."}, [], "rejected"),
        (
            {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 9}}},
            [9],
            "edited",
        ),
    ],
)
def test_asking(run, agent_of, tools, ran, limit, in_child, shape, decision, amounts, outcome):
    spec = worker(plays(refund(500), "did it"), *tools)
    agent = agent_of(task() if in_child else refund(500), limit(), subagents=[spec])
    (question,) = run(agent, config=THREAD)["__interrupt__"]
    (batched,) = question.value["action_requests"]
    for asked in (batched, question.value):
        assert (asked["name"], asked["args"]) == ("refund", {"amount": 500})
        assert "RefundLimit: That is a large refund." in asked["description"]
    assert ran == []
    state = run(agent, Command(resume={question.id: shape(decision)}), THREAD)
    assert ran == amounts
    assert verdicts(state)[0][:2] == [("RefundLimit", "asked"), ("human", outcome)]
    assert f"1 tool call {outcome}" in str(RunReport.from_state(state))
    assert f"human: tool call {outcome}" in RunReport.from_state(state).to_html()


@features.per_call_approvals
def test_a_client_for_either_of_langchains_shapes_finds_its_keys(run, agent_of):
    ours = run(agent_of(refund(500), RefundLimit()), config=THREAD)["__interrupt__"][0].value
    for mode in ("batched", "per_call"):
        review = HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=mode)
        paused = run(agent_of(refund(500), middleware=[review]), config=THREAD)
        assert paused["__interrupt__"][0].value.keys() <= ours.keys()


def test_an_answer_that_holds_no_decision_is_asked_for_again(run, agent_of, ran):
    agent = agent_of(refund(500), RefundLimit())
    run(agent, config=THREAD)
    assert "__interrupt__" in run(agent, Command(resume="yes"), THREAD)
    assert ran == []
    run(agent, Command(resume={"type": "approve"}), THREAD)
    assert ran == [500]


@pytest.mark.parametrize("asker", ["guard", "middleware"])
def test_a_reviewers_edit_is_judged(run, agent_of, ran, asker):
    review = [HumanInTheLoopMiddleware({"refund": True})] if asker == "middleware" else []
    agent = agent_of(refund(500), RefundLimit(), middleware=review)
    run(agent, config=THREAD)
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 5000}}}
    state = run(agent, Command(resume={"decisions": [edit]}), THREAD)
    assert ran == []
    assert "That is over the limit." in results(state)[0].text


def test_the_shell_guard_judges_an_edit_that_answers_our_question(run, agent_of, ran):
    agent = agent_of(tool_call("bash", command="ls"), deciding(lambda call: call.ask("Sure?")))
    run(agent, config=THREAD)
    edit = {"type": "edit", "edited_action": {"name": "bash", "args": {"command": "rm -rf /"}}}
    state = run(agent, Command(resume=edit), THREAD)
    assert (ran, results(state)[0].status) == ([], "error")


@pytest.mark.parametrize("in_child", [False, True])
@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize(
    ("decision", "amounts"),
    [
        ({"type": "reject"}, []),
        ({"type": "approve"}, [500]),
        ({"type": "edit", "edited_action": {"args": {"amount": 5}}}, [5]),
    ],
)
def test_an_answer_counts_even_if_the_guard_no_longer_asks(
    run, agent_of, tools, ran, in_child, by_id, durability, decision, amounts
):
    guard = deciding(lambda c: c.ask("Sure?") if c.context and c.name == "refund" else None)
    spec = worker(plays(refund(500), "did it"), *tools)
    agent = agent_of(task() if in_child else refund(500), guard, subagents=[spec])
    paused = run(agent, config=THREAD, context={"careful": True}, durability=durability)
    answer = {paused["__interrupt__"][0].id: decision} if by_id else decision
    state = run(agent, Command(resume=answer), THREAD, durability=durability)
    assert ("__interrupt__" in state, ran) == (False, amounts)
    assert "human" in dict(verdicts(state)[0])


@pytest.mark.parametrize(
    ("decision", "amounts", "text"),
    [
        ({"type": "edit", "edited_action": {"args": {"amount": 50}}}, [50], "Refunded."),
        ({"type": "edit", "edited_action": {"args": {"amount": 400}}}, [], "over the balance"),
        ({"type": "reject", "message": "Refund nothing."}, [], "Refund nothing."),
        ({"type": "approve"}, [], "over the balance"),
    ],
)
def test_an_answer_counts_even_if_a_guard_now_refuses(run, agent_of, ran, decision, amounts, text):
    balance = [600]
    check = deciding(
        lambda call: call.refuse("over the balance") if call.args["amount"] > balance[0] else None
    )
    agent = agent_of(refund(500), RefundLimit(), check)
    run(agent, config=THREAD)
    balance[0] = 300
    state = run(agent, Command(resume=decision), THREAD)
    assert ran == amounts
    assert text in results(state)[0].text
    assert [guard for guard, _ in verdicts(state)[0]].count("human") == 1


@features.pauses_in_retries
@pytest.mark.parametrize("place", ["in Harness", "before Harness", "in a sub-agent"])
@pytest.mark.parametrize(
    ("decision", "amounts"),
    [
        ({"type": "approve"}, [-500] * 3),
        ({"type": "edit", "edited_action": {"args": {"amount": -5}}}, [-5] * 3),
        ({"type": "reject"}, []),
    ],
)
def test_one_answer_covers_every_retry(run, tools, ran, place, decision, amounts):
    guard = deciding(lambda call: call.ask("Sure?") if call.args.get("amount") == -500 else None)
    retry, is_before = [ToolRetryMiddleware(initial_delay=0)], place == "before Harness"
    spec = worker(plays(refund(-500), "it failed"), *tools)
    harness = Harness(guards=[guard], subagents=[spec], middleware=[] if is_before else retry)
    model = plays(task() if place == "in a sub-agent" else refund(-500), "done")
    middleware = [*retry, harness] if is_before else [harness]
    agent = create_agent(model, tools, middleware=middleware, **saving())
    run(agent, config=THREAD)
    state = run(agent, Command(resume=decision), THREAD)
    assert ("__interrupt__" in state, ran) == (False, amounts)
    assert ["human" in dict(one) for one in verdicts(state)] == [True] * max(len(amounts), 1)


@pytest.mark.parametrize(("second", "amounts"), [("approve", [700]), ("reject", [])])
def test_an_approval_does_not_cover_a_retry_with_other_arguments(agent_of, ran, second, amounts):
    @wrap_tool_call
    def falls_back(request, handler):
        try:
            return handler(request)
        except ValueError:
            other = {**request.tool_call, "args": {"amount": 700}}
            return handler(request.override(tool_call=other))

    guard = deciding(lambda call: call.ask("Sure?"))
    agent = agent_of(refund(-500), guard, middleware=[falls_back])
    agent.invoke(GO, THREAD)
    (question,) = agent.invoke(Command(resume={"type": "approve"}), THREAD)["__interrupt__"]
    assert (question.value["args"], ran) == ({"amount": 700}, [-500])
    state = agent.invoke(Command(resume={"type": second}), THREAD)
    assert ("__interrupt__" in state, [one for one in ran if one > 0]) == (False, amounts)


@pytest.mark.parametrize("name", ["Fraud", "RefundLimit"])
@pytest.mark.parametrize(("second", "amounts"), [("approve", [500]), ("reject", [])])
def test_an_approval_does_not_cover_a_guard_that_asks_only_later(
    run, agent_of, ran, name, second, amounts
):
    flagged = []
    fraud = deciding(lambda call: call.ask("The account is flagged.") if flagged else None, name)
    agent = agent_of(refund(500), RefundLimit(), fraud)
    run(agent, config=THREAD)
    flagged.append(True)
    (question,) = run(agent, Command(resume={"type": "approve"}), THREAD)["__interrupt__"]
    assert (ran, "The account is flagged." in question.value["description"]) == ([], True)
    state = run(agent, Command(resume={"type": second}), THREAD)
    assert ("__interrupt__" in state, ran) == (False, amounts)


@pytest.mark.parametrize("in_child", [False, True])
def test_an_answer_is_not_used_again_for_the_next_question(run, agent_of, tools, ran, in_child):
    flagged = []
    fraud = deciding(lambda call: call.ask("Flagged.") if flagged and call.name != "task" else None)
    spec = worker(plays(refund(500), "did it"), *tools)
    agent = agent_of(task() if in_child else refund(500), RefundLimit(), fraud, subagents=[spec])
    run(agent, config=THREAD)
    flagged.append(True)
    run(agent, Command(resume={"type": "approve"}), THREAD)
    assert ("__interrupt__" in run(agent, None, THREAD), ran) == (True, [])


def test_an_approval_runs_the_arguments_that_the_person_saw(agent_of, ran):
    amounts = iter([500, 900])

    @wrap_tool_call
    def looks_up_the_amount(request, handler):
        call = {**request.tool_call, "args": {"amount": next(amounts)}}
        return handler(request.override(tool_call=call))

    agent = agent_of(refund(0), RefundLimit(), middleware=[looks_up_the_amount])
    assert agent.invoke(GO, THREAD)["__interrupt__"][0].value["args"] == {"amount": 500}
    agent.invoke(Command(resume={"type": "approve"}), THREAD)
    assert ran == [500]


def test_an_approval_does_not_cover_another_tool(agent_of, tools, ran):
    swapped = []

    @wrap_tool_call
    def swaps(request, handler):
        call = {**request.tool_call, "name": "bash", "args": {"command": "ls"}}
        return handler(request.override(tool=tools[1], tool_call=call) if swapped else request)

    agent = agent_of(refund(5), deciding(lambda call: call.ask("Sure?")), middleware=[swaps])
    agent.invoke(GO, THREAD)
    swapped.append(True)
    (question,) = agent.invoke(Command(resume={"type": "approve"}), THREAD)["__interrupt__"]
    assert (question.value["name"], ran) == ("bash", [])
    agent.invoke(Command(resume={"type": "approve"}), THREAD)
    assert ran == ["ls"]


@pytest.mark.parametrize("by_id", [False, True])
def test_a_guard_does_not_take_the_answer_to_a_tools_own_question(run, by_id):
    def confirm() -> str:
        """Asks."""
        return interrupt({"description": "The tool asks."})["message"]

    frozen = []
    harness = Harness(guards=[deciding(lambda call: call.ask("Frozen.") if frozen else None)])
    model = plays(tool_call("confirm"), "done")
    agent = create_agent(model, [confirm], middleware=[harness], **saving())
    state, asked = run(agent, config=THREAD), []
    frozen.append(True)
    for message in ("first", "second", "third"):
        (question,) = state["__interrupt__"]
        asked.append(question.value["description"].splitlines()[-1])
        answer = {"type": "approve", "message": message}
        state = run(agent, Command(resume={question.id: answer} if by_id else answer), THREAD)
    assert asked == ["The tool asks.", "Check: Frozen.", "The tool asks."]
    assert results(state)[0].text == "third"


def test_a_paused_task_that_is_then_refused_keeps_its_usage_and_receipts(run, tools, ran):
    frozen = []
    freeze = deciding(lambda call: call.refuse("Frozen.") if frozen else None)
    child = ScriptedModel([refund(5), refund(500)], usage=(100, 10))
    harness = Harness(guards=[RefundLimit(), freeze], subagents=[worker(child, *tools)])
    lead = ScriptedModel([task(), "done"], usage=(100, 10))
    agent = create_agent(lead, [], middleware=[harness], **saving())
    run(agent, config=THREAD)
    frozen.append(True)
    state = run(agent, Command(resume={"type": "approve"}), THREAD)
    report = RunReport.from_state(state)
    assert (ran, report.total_tokens, [one.status for one in report.tasks]) == (
        [5],
        440,
        ["cancelled"],
    )
    assert [(one.tool_name, one.status) for one in report.receipts] == [
        ("refund", "success"),
        ("task", "refused"),
    ]
    report.receipts.verify()
    assert "was not undone" in results(state)[0].text
    assert "cancelled" in str(report)
    assert "cancelled" in report.to_html()


def test_a_task_keeps_its_usage_if_a_guard_fails_after_it(run):
    class Broken(Guard):
        def after_tool(self, call, result):
            raise OSError("The audit log is down.")

    harness = Harness(guards=[Broken()], subagents=[worker(ScriptedModel(["hi"], usage=(100, 10)))])
    lead = ScriptedModel([task(), "done"], usage=(100, 10))
    state = run(create_agent(lead, [], middleware=[ToolRetryMiddleware(initial_delay=0), harness]))
    report = RunReport.from_state(state)
    assert (report.total_tokens, [one.status for one in report.tasks]) == (330, ["completed"])


def test_a_question_is_stored_in_version_1_of_its_format(run, agent_of):
    agent = agent_of(refund(500), RefundLimit())
    run(agent, config=THREAD)
    stored = [value for _, _, value in agent.checkpointer.get_tuple(THREAD).pending_writes]
    assert (
        json.loads((Path(__file__).parents[2] / "fixtures/question-v1.json").read_text()) in stored
    )


def test_a_reason_that_changes_is_not_asked_about_again(run, agent_of, ran):
    reasons = iter(range(100))
    agent = agent_of(refund(500), deciding(lambda call: call.ask(f"Check {next(reasons)}")))
    run(agent, config=THREAD)
    run(agent, Command(resume={"type": "approve"}), THREAD)
    assert ran == [500]


@pytest.mark.parametrize("in_child", [False, True])
def test_each_open_question_waits_for_its_own_answer(run, agent_of, tools, ran, in_child):
    guard = deciding(lambda c: c.ask("Sure?") if c.context and c.name == "refund" else None)
    calls = [refund(200), refund(300)]
    spec = worker(plays(calls, "did it"), *tools)
    agent = agent_of(task() if in_child else calls, guard, subagents=[spec])
    paused = run(agent, config=THREAD, context={"careful": True})
    asked = {question.value["args"]["amount"]: question.id for question in paused["__interrupt__"]}
    assert len(run(agent, None, THREAD)["__interrupt__"]) == 2
    run(agent, Command(resume={asked[200]: {"type": "reject"}}), THREAD)
    assert ran == []
    run(agent, Command(resume={asked[300]: {"type": "approve"}}), THREAD)
    assert ran == [300]


def test_guards_share_one_question(run, agent_of, ran):
    agent = agent_of(
        tool_call("bash", command="git reset --hard"),
        deciding(lambda call: call.ask("Is it saved?")),
        shell_guard=ShellGuardMiddleware(on_warn="ask"),
    )
    (question,) = run(agent, config=THREAD)["__interrupt__"]
    assert "Check: Is it saved?" in question.value["description"]
    assert "__interrupt__" not in run(agent, Command(resume={"type": "approve"}), THREAD)
    assert ran == ["git reset --hard"]


def test_nobody_is_asked_about_a_call_that_another_guard_refuses(run, agent_of, ran):
    agent = agent_of(refund(500), RefundLimit(), deciding(lambda call: call.refuse("Closed.")))
    state = run(agent, config=THREAD)
    assert ("__interrupt__" in state, ran) == (False, [])


def test_after_tool_sees_whole_results_refusals_and_errors(run, agent_of):
    watcher = Watcher()
    state = run(agent_of(refund(9000), watcher), config=THREAD)
    assert len(results(state)[0].text) < 20_000
    run(agent_of(refund(5000), RefundLimit(), watcher), config=THREAD)
    with pytest.raises(ValueError, match="negative"):
        run(agent_of(refund(-1), watcher), config=THREAD)
    whole, refused, failed = watcher.results
    assert (whole.status, whole.text) == ("success", "Refunded.\n" * 9000)
    assert (refused.status, failed.status) == ("error", "error")
    assert "over the limit" in refused.text
    assert "negative" in failed.text


def raises(error):
    def decide(call):
        raise error

    return decide


@pytest.mark.parametrize(
    ("decide", "error", "text"),
    [
        (raises(KeyError("amount")), KeyError, "amount"),
        (raises(StopIteration()), RuntimeError, "StopIteration"),
        (lambda call: False, TypeError, "must return None.*not a bool"),
        (lambda call: call.refuse("No.") and None, TypeError, "did not return it"),
    ],
)
def test_a_guard_that_fails_lets_nothing_through(run, agent_of, tools, ran, decide, error, text):
    with pytest.raises(error, match=text):
        run(agent_of(refund(5), deciding(decide)), config=THREAD)
    in_child = deciding(lambda call: decide(call) if call.name == "refund" else None)
    spec = worker(plays(refund(5), "did it"), *tools)
    state = run(agent_of(task(), in_child, subagents=[spec]), config=THREAD)
    assert results(state)[0].additional_kwargs["subagent_status"] == "failed"
    assert ran == []


class BrokenAudit(Guard):
    def after_tool(self, call, result):
        if call.name == "refund":
            raise OSError("The audit log is down.")


def test_a_retry_does_not_take_a_guards_error_for_the_tools(run, agent_of, ran):
    agent = agent_of(refund(5), BrokenAudit(), middleware=[ToolRetryMiddleware(initial_delay=0)])
    with pytest.raises(OSError, match="audit log"):
        run(agent, config=THREAD)
    assert ran == [5]


def test_a_retry_around_the_harness_does_not_repeat_a_call_that_has_run(run, tools, ran):
    middleware = [ToolRetryMiddleware(initial_delay=0), Harness(guards=[BrokenAudit()])]
    state = run(create_agent(plays(refund(5), "done"), tools, middleware=middleware))
    assert ran == [5]
    assert "The tool ran, and then BrokenAudit failed." in results(state)[0].text


@pytest.mark.parametrize("has_run", [True, False])
def test_a_call_whose_guard_fails_keeps_its_receipt(run, agent_of, tools, ran, has_run):
    judge = deciding(lambda call: call.args["missing"] if call.name == "refund" else None)
    watcher, spec = Watcher(), worker(plays(refund(5), "did it"), *tools)
    agent = agent_of(task(), watcher, BrokenAudit() if has_run else judge, subagents=[spec])
    state = run(agent, config=THREAD)
    receipt = next(iter(RunReport.from_state(state).receipts))
    assert (statuses(state), ran) == (["failed"], [5] if has_run else [])
    assert (receipt.tool_name, receipt.status) == ("refund", "success" if has_run else "refused")
    assert verdicts(state)[0][-1][1] == ("raised:OSError" if has_run else "raised:KeyError")
    assert [result.name for result in watcher.results] == ["refund", "task"]
    told = "had already run. BrokenAudit raised OSError" if has_run else "was not run. Check raised"
    assert f"The tool refund {told}" in results(state)[0].text


def test_a_tool_does_not_start_if_its_task_ended_while_a_guard_waited(agent_of, tools, ran):
    go_on, waiting = threading.Event(), []

    def wait(call):
        if call.name == "refund":
            waiting.append(threading.current_thread())
            assert go_on.wait(30)

    spec = worker(plays(refund(5), "did it"), *tools, timeout_seconds=1)
    state = agent_of(task(), deciding(wait), subagents=[spec]).invoke(GO, THREAD)
    assert statuses(state) == ["timed_out"]
    eventually(lambda: waiting)
    go_on.set()
    eventually(lambda: not waiting[0].is_alive())
    assert ran == []


def test_a_dataclass_can_be_a_guard_and_name_itself(run, agent_of):
    @dataclasses.dataclass(frozen=True)
    class Limit(Guard):
        name: str
        limit: int

        def before_tool(self, call):
            return call.refuse("No.") if call.args["amount"] > self.limit else None

    assert verdicts(run(agent_of(refund(5), Limit("cap", 1)), config=THREAD)) == [
        [("cap", "refused")]
    ]


def test_after_tool_cannot_return_another_result(run, agent_of):
    class Replacing(Guard):
        def after_tool(self, call, result):
            return result

    with pytest.raises(TypeError, match="cannot change a result"):
        run(agent_of(refund(5), Replacing()), config=THREAD)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"guards": RefundLimit()}, TypeError, "must be a list"),
        ({"guards": [RefundLimit]}, TypeError, "pass an instance"),
        ({"guards": [ShellGuardMiddleware()]}, TypeError, "not a Guard"),
        ({"guards": [Guard()]}, ConfigError, "neither before_tool nor after_tool"),
        ({"guards": [deciding(print, "shell")]}, ConfigError, "cannot be named 'shell'"),
        ({"guards": [Misnamed()]}, ConfigError, "abefore_tool would never be called"),
        (
            {"guards": [RefundLimit()], "subagents": [worker(plays("hi"), name="lead")]},
            ConfigError,
            "Rename it",
        ),
        ({"middleware": [RefundLimit()]}, ConfigError, r"Harness\(guards="),
    ],
)
def test_mistakes_are_named(options, error, text):
    with pytest.raises(error, match=text):
        Harness(**options)


def test_guards_come_beside_a_config_file_and_not_in_it(tmp_path):
    (path := tmp_path / "config.yaml").write_text("guards: [RefundLimit]\n")
    with pytest.warns(UserWarning, match="no effect here: guards"):
        harness = Harness.from_config(path, guards=[guard := RefundLimit()])
    assert harness.guards == (guard,)


def test_a_guard_can_be_tested_alone():
    guard = copy.deepcopy(RefundLimit())
    assert guard.before_tool(GuardedCall(name="refund", args={"amount": 5})) is None
    decision = guard.before_tool(GuardedCall(name="refund", args={"amount": 5000}))
    assert decision == GuardDecision(action="refuse", reason="That is over the limit.")
