"""Each guard's unusual path, through the providers' own clients."""

import itertools
import re
from contextlib import closing
from functools import partial

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from deerflow_core import (
    Harness,
    RunReport,
    ShellGuardMiddleware,
    SubAgent,
    SubAgentMiddleware,
    TokenBudgetMiddleware,
    _native,
)
from deerflow_core.testing import ScriptedModel
from fake_anthropic import Messages
from fake_openai import Completions, Responses
from fake_provider import HANG, Reply, call
from teams import eventually

EMAIL = "maria.keller@fastmail.com"
CARD = "4539 1488 0343 6467"
ASK = f"Write to {EMAIL} about card {CARD}."
THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture(
    params=itertools.product([Completions, Responses, Messages], [False, True]),
    ids=lambda param: param[0].__name__ + "-streamed" * param[1],
)
def provider(request):
    api, streaming = request.param
    with closing(api(streaming)) as server:
        yield server
    assert server.rejections == []
    for sent in server.requests:
        assert EMAIL not in sent.text
        assert CARD not in sent.text


@pytest.fixture
def build(ran):
    @tool
    def bash(command: str) -> str:
        """Runs a command."""
        ran.append(command)
        if command.startswith("cat"):
            lines = int(command.split()[1])
            return "".join(f"{command}, line {n}: sent to {EMAIL}\n" for n in range(lines))
        return "" if command == "true" else f"owner: {EMAIL}"

    def build(model, host=create_agent, saver=None, **options):
        harness = Harness(model=model, **options)
        return host(
            harness.pii_redaction.protect(model) if host is create_deep_agent else model,
            [bash],
            system_prompt=f"You work for {EMAIL}.",
            middleware=[harness],
            checkpointer=InMemorySaver() if saver is None else saver,
        )

    return build


def assert_appended(requests):
    assert len(requests) > 1
    for earlier, later in itertools.pairwise(requests):
        assert later.prompt[: len(earlier.prompt)] == earlier.prompt
        assert later.extends(earlier)


def task(name="general-purpose", description="Look into it."):
    return call("task", subagent_type=name, description=description)


def forbids_tools(request):
    return request.body.get("tool_choice") in ("none", {"type": "none"})


@pytest.mark.parametrize("host", [create_agent, create_deep_agent])
def test_personal_data_stays_home_over_two_runs(provider, run, build, ran, host):
    def mail(request):
        hidden = request.placeholder
        thinking = f"{hidden} is like joe.bloggs@gmail.com"
        return Reply(f"Mailing {hidden}.", [("bash", {"command": f"mail {hidden}"})], thinking)

    saver = InMemorySaver()
    model = provider.play(mail, lambda request: f"Sent to {request.placeholder}.", "Welcome.")
    state = run(build(model, host, saver), ASK, THREAD)
    assert ran == [f"mail {EMAIL}"]
    assert state["messages"][-1].text == f"Sent to {EMAIL}."
    run(build(model, host, saver), "Thanks.", THREAD)
    if host is create_deep_agent and isinstance(provider, Messages):
        assert "cache_control" in provider.requests[-1].text
    assert_appended(provider.requests)


def test_a_result_passed_back_in_extends_the_last_request(provider, run, build):
    model = provider.play(call("bash", command="id"), lambda r: f"{r.placeholder}.", "Welcome.")
    agent = build(model, saver=False)
    history = run(agent, ASK)["messages"]
    run(agent, {"messages": [*history, ("user", "Thanks.")]})
    assert_appended(provider.requests)


def test_a_value_recognised_late_changes_no_earlier_message(provider, run, build):
    secret = "hunter" + "2Xq9vLm4"
    made_up = Reply("Try joe.bloggs@gmail.com.", [("bash", {"command": "id joe.bloggs@gmail.com"})])
    model, saver = provider.play(made_up, "Noted.", "Noted.", "Welcome."), InMemorySaver()
    for text in (f"What is {secret}?", f"password={secret} for joe.bloggs@gmail.com", "Thanks."):
        run(build(model, saver=saver), text, THREAD)
    assert secret not in provider.requests[2].last
    assert_appended(provider.requests)


def test_refused_risky_empty_and_unknown_calls(provider, run, build, ran):
    commands = ["rm -rf /", "git reset --hard", "true", "mail [EMAIL_r8j3p2yh]"]
    calls = [*(("bash", {"command": command}) for command in commands), ("absent", {})]
    state = run(build(provider.play(Reply(calls=calls), "Done.")), ASK, THREAD)
    assert sorted(ran) == ["git reset --hard", "true"]
    statuses = [receipt.status for receipt in RunReport.from_state(state).receipts]
    assert statuses == ["refused", "success", "success", "refused", "error"]
    assert_appended(provider.requests)


def test_a_command_that_waits_for_a_human(provider, run, build, ran):
    model = provider.play(task(), call("bash", command="git reset --hard"), "Reset.", "Done.")
    agent = build(model, shell_guard=ShellGuardMiddleware(on_warn="ask"))
    assert run(agent, ASK, THREAD)["__interrupt__"]
    state = run(agent, Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert ran == ["git reset --hard"]
    assert RunReport.from_state(state).total_tokens == provider.billed
    assert_appended(provider.requests[1:3])
    assert_appended(provider.requests[::3])


def test_usage_and_cache_fields_are_the_providers(provider, run, build):
    first = task()
    first.usage = (1000, 0, 50)
    model = provider.play(
        first, Reply("A.", usage=(300, 100, 7)), Reply("B.", usage=(1200, 900, 9))
    )
    report = RunReport.from_state(run(build(model), ASK, THREAD))
    spent = report.usage
    assert (spent.input_tokens, spent.cache_read_tokens, spent.output_tokens) == (2500, 1000, 66)
    assert report.tasks[0].total_tokens == 307


@pytest.mark.parametrize("obeys", [True, False])
def test_a_budget_stop_leaves_a_thread_that_goes_on(provider, run, build, ran, obeys):
    def work(request):
        if forbids_tools(request) and obeys:
            return "This is what I have."
        return call("bash", command=f"cat {len(provider.requests) + 20}")

    agent = build(provider.play(*[work] * 30), token_budget=TokenBudgetMiddleware(run_limit=20_000))
    state = run(agent, ASK, THREAD)
    report = RunReport.from_state(state)
    assert report.stop_reason == "token_capped"
    assert report.total_tokens == provider.billed <= 20_000
    assert forbids_tools(provider.requests[-1])
    assert len(ran) == len(provider.requests) - 1
    assert state["messages"][-1].text.strip()
    provider.script[:] = ["Welcome."]
    assert run(agent, "Thanks.", THREAD)["messages"][-1].text == "Welcome."
    assert_appended(provider.requests)


class Finding(BaseModel):
    owner: str


@pytest.mark.filterwarnings("ignore:tool_choice is forced but thinking")
@pytest.mark.parametrize("reason", ["token_capped", "loop_capped"])
def test_a_closing_turn_under_a_response_tool_keeps_reasoning_valid(provider, run, build, reason):
    def work(request):
        if "No more tools can be used" in request.text:
            return call("Finding", owner=request.placeholder)
        lines = len(provider.requests) + 20 if reason == "token_capped" else 1
        return call("bash", command=f"cat {lines}")

    host = partial(create_agent, response_format=ToolStrategy(Finding))
    budget = TokenBudgetMiddleware(run_limit=20_000)
    agent = build(provider.play(*[work] * 30), host, token_budget=budget)
    state = run(agent, ASK, THREAD)
    assert RunReport.from_state(state).stop_reason == reason
    assert state["structured_response"] == Finding(owner=EMAIL)
    provider.script[:] = [call("Finding", owner="nobody")]
    assert run(agent, "Thanks.", THREAD)["structured_response"] == Finding(owner="nobody")


def test_a_call_that_does_not_fit_is_not_made(provider, run, build):
    model, saver = provider.play("Hello."), InMemorySaver()
    capped = build(model, saver=saver, token_budget=TokenBudgetMiddleware(run_limit=10))
    assert RunReport.from_state(run(capped, ASK, THREAD)).stop_reason == "token_capped"
    assert provider.requests == []
    assert run(build(model, saver=saver), "Again.", THREAD)["messages"][-1].text == "Hello."


def test_a_loop_is_warned_of_then_closed(provider, run, build, ran):
    again = Reply("Once more.", [("bash", {"command": "ls"})])
    agent = build(provider.play(*[again] * 6, "Welcome."))
    assert RunReport.from_state(run(agent, ASK, THREAD)).stop_reason == "loop_capped"
    assert len(ran) == 5
    assert "LOOP DETECTED" in provider.requests[3].last
    assert forbids_tools(provider.requests[5])
    run(agent, "Thanks.", THREAD)
    assert_appended(provider.requests)


def test_a_large_result_is_stored_and_read(provider, run, build):
    def read(request):
        return call("read_output", ref=re.search(r"stored as (\w+)", request.last)[1])

    run(build(provider.play(call("bash", command="cat 3000"), read, "Done.")), ASK, THREAD)
    assert len(provider.requests[1].last) < 6000
    assert f"line 100: sent to {provider.requests[0].placeholder}" in provider.requests[2].last
    assert_appended(provider.requests)


def test_old_results_are_moved_out_of_context(provider, run, build):
    script = [call("bash", command=f"cat {n}") for n in range(60, 68)]
    model, saver = provider.play(*script, "Done.", "Welcome."), InMemorySaver()
    options = {"saver": saver, "token_budget": TokenBudgetMiddleware(context_limit=6000)}
    state = run(build(model, **options), ASK, THREAD)
    assert RunReport.from_state(state).guards["budget"]["evicted"]
    assert "moved out of context" in provider.requests[-1].text
    run(build(model, **options), "Thanks.", THREAD)
    assert_appended(provider.requests[-2:])


def test_a_broken_history_is_repaired(provider, run, build):
    def asking(*ids):
        return AIMessage("", tool_calls=[{"name": "bash", "args": {}, "id": id} for id in ids])

    history = [
        HumanMessage(ASK),
        ToolMessage("answers nothing", tool_call_id="lost"),
        asking("answered_late", "unanswered"),
        HumanMessage("Hurry."),
        ToolMessage(EMAIL, tool_call_id="answered_late"),
        asking(None),
        asking("twice"),
        ToolMessage("one", tool_call_id="twice"),
        ToolMessage("two", tool_call_id="twice"),
        HumanMessage("Go on."),
    ]
    model = provider.play(call("bash", command="ls"), "Done.")
    assert run(build(model), {"messages": history}, THREAD)["messages"][-1].text == "Done."
    assert_appended(provider.requests)


def test_a_run_abandoned_at_its_tools_takes_a_new_message(provider, run, build, ran):
    agent = build(provider.play(call("bash", command="ls"), call("bash", command="id"), "Done."))
    run(agent, ASK, THREAD, interrupt_before=["tools"])
    run(agent, "Never mind.", THREAD)
    assert ran == ["id"]
    assert_appended(provider.requests)


def test_arguments_that_are_not_json(provider, run, build, ran):
    def broken(request):
        whole = ("bash", {"command": "ls"})
        if isinstance(provider, Messages) and not provider.streaming:
            return Reply(calls=[("bash", {}), whole])  # Its JSON body cannot hold broken JSON.
        return Reply(calls=[("bash", f'{{"command": mail {request.placeholder}}}'), whole])

    state = run(build(provider.play(broken, "Done.")), ASK, THREAD)
    assert ran == ["ls"]
    assert state["messages"][-1].text == "Done."
    assert_appended(provider.requests)


def test_a_child_that_times_out(provider, run, build):
    # A model of its own, since on a busy machine the deadline may come before its request.
    with closing(type(provider)(provider.streaming)) as silent:
        slow = SubAgent(name="slow", description="Hangs.", model=silent.play(HANG))
        delegation = SubAgentMiddleware(subagents=[slow], timeout_seconds=0.2)
        model = provider.play(lambda request: task("slow", request.placeholder), "It was late.")
        state = run(build(model, subagents=delegation), ASK, THREAD)
    assert [one.status for one in RunReport.from_state(state).tasks] == ["timed_out"]
    assert "timed out" in provider.requests[1].last
    assert not any(EMAIL in request.text for request in silent.requests)
    assert_appended(provider.requests)


def test_a_childs_name_and_silence_break_no_request(provider, run, build):
    spec = SubAgent(name="Légal review/EU", description="Reviews.")
    model = provider.play(task(spec["name"]), call("bash", command="ls"), "", "Done.")
    state = run(build(model, subagents=[spec]), ASK, THREAD)
    assert [one.status for one in RunReport.from_state(state).tasks] == ["completed"]


@pytest.mark.parametrize("by", ["the client", "middleware"])
def test_429_and_500_are_retried_with_the_same_body_and_counted_once(provider, run, build, by):
    script = [429, task(), 500, "Found.", 429, 500, "Done."]
    model = provider.play(*script, max_retries=2 if by == "the client" else 0)
    retry = [] if by == "the client" else [ModelRetryMiddleware(initial_delay=0, jitter=False)]
    agent = build(model, middleware=retry, token_budget=TokenBudgetMiddleware(run_limit=20_000))
    report = RunReport.from_state(run(agent, ASK, THREAD))
    assert (report.total_tokens, report.usage.calls) == (provider.billed, 3)
    bodies = [request.text for request in provider.requests]
    assert (bodies[0], bodies[2], bodies[4]) == (bodies[1], bodies[3], bodies[6])


def test_a_500_fails_a_child_and_pauses_a_lead(provider, run, build):
    agent = build(provider.play(task(), 500, 500, "Done."))
    with pytest.raises(Exception, match="Try again"):
        run(agent, ASK, THREAD)
    report = RunReport.from_state(run(agent, None, THREAD))
    assert [one.status for one in report.tasks] == ["failed"]
    assert report.total_tokens == provider.billed
    assert provider.requests[2].text == provider.requests[3].text


@pytest.mark.parametrize("host", [create_agent, create_deep_agent])
@pytest.mark.parametrize("version", ["v0", "v1"])
def test_the_calls_that_collect_background_tasks_are_valid(provider, run, build, host, version):
    def start(name):
        return call("start_async_task", subagent_type=name, description="Look into it.")

    def after_the_quick_one(request):
        eventually(lambda: quick.requests and _native.live_tasks() == 0)
        return start("slow")

    quick, slow = ScriptedModel([f"Ask {EMAIL}."]), ScriptedModel(["Late."], delay=0.5)
    specs = [
        SubAgent(name=n, description=n, model=m) for n, m in (("quick", quick), ("slow", slow))
    ]
    script = [start("quick"), after_the_quick_one, "Too early.", "Final.", "Welcome."]
    model = provider.play(*script, output_version=version)
    agent = build(model, host, subagents=SubAgentMiddleware(subagents=specs, background=True))

    assert run(agent, ASK, THREAD)["messages"][-1].text == "Final."
    run(agent, "Thanks.", THREAD)
    assert [one.text.count("Late.") for one in provider.requests] == [0, 0, 0, 1, 1]
    assert_appended(provider.requests)


def test_a_provider_that_keeps_the_conversation_is_sent_the_call_that_we_add(run, build):
    slow = SubAgent(name="slow", description="Slow", model=ScriptedModel(["Late."], delay=0.3))
    start = call("start_async_task", subagent_type="slow", description="Look into it.")
    with closing(Responses()) as server:
        server.check = lambda body: None  # This server keeps no conversations.
        model = server.play(start, "Too early.", "Final.", use_previous_response_id=True)
        run(
            build(model, subagents=SubAgentMiddleware(subagents=[slow], background=True)),
            ASK,
            THREAD,
        )

    *_, before, last = (request.body for request in server.requests)
    assert last["previous_response_id"] == before["previous_response_id"]
    assert [item["type"] for item in last["input"][-2:]] == [
        "function_call",
        "function_call_output",
    ]
