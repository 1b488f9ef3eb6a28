"""`Harness(mode="observe")` changes nothing, and reports what the guards would have done."""

import itertools
import json
import logging
import random

import pytest
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
)
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from deerflow_core import (
    ConfigError,
    Dispatcher,
    Guard,
    Harness,
    LoopGuardMiddleware,
    PIIRedactionMiddleware,
    Redactor,
    RunReport,
    ShellGuardMiddleware,
    TokenBudgetMiddleware,
    ToolOutputMiddleware,
)
from deerflow_core._host import graph
from deerflow_core.testing import ScriptedModel, assert_never_saw, tool_call
from own_graphs import BUILDERS, EMAIL, MAIL, bash, shell_tool
from support import THREAD, build

COMMANDS = ["ls", "ls", "ls", "cat", "rm -rf /", "git reset --hard", "mail [EMAIL_abcdefgh]"]


class PassesOn(AgentMiddleware):
    def wrap_tool_call(self, request, handler):
        return handler(request)

    async def awrap_tool_call(self, request, handler):
        return await handler(request)


class Strict(Guard):
    def before_tool(self, call):
        return call.refuse("No.") if call.args["command"] == "ls" else call.ask("Sure?")


def strictest():
    return Harness(
        mode="observe",
        guards=[Strict()],
        shell_guard=ShellGuardMiddleware(on_warn="ask"),
        pii_redaction=PIIRedactionMiddleware(redact_output=True, restore_streams=True),
        token_budget=TokenBudgetMiddleware(run_limit=30_000, context_limit=2000),
        loop_guard=LoopGuardMiddleware(warn_after=2, stop_after=2),
    )


def plain(message):
    return message.model_dump(exclude={"id"})


def observed(run, script, tools, **options):
    agent, model = build(script, tools, [Harness(mode="observe", **options)])
    return RunReport.from_state(run(agent, MAIL)), model


@pytest.mark.parametrize("seed", range(8))
def test_model_tools_and_caller_see_what_they_would_without_it(run, seed, tmp_path):
    def trace(middleware):
        rng, ids, ran = random.Random(seed), map(str, itertools.count()), []

        def turn():
            commands = rng.choices(COMMANDS, k=rng.randint(1, 2))
            return AIMessage(MAIL, tool_calls=[bash(one) | {"id": next(ids)} for one in commands])

        script = [*(turn() for _ in range(6)), f"Ask bo@example.net or {EMAIL}."]
        agent, model = build(script, [shell_tool(ran)], middleware, checkpointer=InMemorySaver())
        dangling = AIMessage("", tool_calls=[bash("id") | {"id": "lost"}])
        given = {"messages": [HumanMessage("Hi."), dangling, HumanMessage(MAIL)]}
        chunks = run.stream(agent, given, THREAD, stream_mode="messages")
        state = agent.get_state(THREAD).values
        assert not state.get("deerflow_private")
        return (
            [(list(map(plain, r.messages)), r.tool_names, r.tool_choice) for r in model.requests],
            sorted(ran),
            [message.text for message, _ in chunks if message.type != "tool"],
            list(map(plain, state["messages"])),
            len(list(agent.get_state_history(THREAD))),
        )

    assert trace([strictest()]) == trace([])
    assert not (tmp_path / "cache").exists()


def test_the_report_says_what_would_have_happened(run, ran):
    script = [*map(bash, ["rm -rf /", "git reset --hard", "cat", *["ls"] * 7]), "Done."]
    shell = ShellGuardMiddleware(on_warn="ask")
    report, model = observed(run, script, [shell_tool(ran)], shell_guard=shell)

    assert len(ran) == 10
    assert (report.mode, report.stop_reason) == ("observe", None)
    assert report.guards["observe"] == {"would_refuse": 1, "would_ask": 1}
    assert report.guards["pii"] == {"email": 1}
    assert report.guards["output"] == {"stored": 1}
    assert report.guards["loops"] == {"warned": 1, "stopped": 1}
    assert report.guards["receipts"] == {"success": 10}
    report.receipts.verify()
    assert "would have done" in str(report)
    assert "but RUN, as the harness only observes" in report.to_html()
    assert json.loads(report.to_json())["mode"] == "observe"
    assert model.requests[0].tool_names == ["bash"]


@pytest.mark.parametrize("on_limit", ["close", "raise"])
def test_a_budget_would_have_stopped_the_run_once(run, ran, on_limit, caplog):
    budget = TokenBudgetMiddleware(run_limit=400, on_limit=on_limit)
    script = [*(bash(f"echo {n}") for n in range(8)), "Done."]
    report, model = observed(run, script, [shell_tool(ran)], token_budget=budget)
    assert (len(model.requests), report.guards["budget"]["stopped"]) == (9, 1)
    assert report.usage.calls == 9
    assert caplog.text == ""


def test_a_blocked_value_would_have_stopped_the_run(run, ran, caplog):
    pii = PIIRedactionMiddleware(redactor=Redactor(strategy="block"))
    report, model = observed(run, [bash("ls"), "Done."], [shell_tool(ran)], pii_redaction=pii)
    assert report.guards["pii"] == {"stopped": 1}
    assert EMAIL in model.requests[1].text
    assert caplog.text == ""


def fail(*args, **options):
    raise RuntimeError(f"broken by {EMAIL}")


def broken(base, method, **options):
    return type("Broken", (base,), {method: fail})(**options)


FAULTS = {
    "a judge": lambda: {"shell_guard": broken(ShellGuardMiddleware, "judge")},
    "a start": lambda: {"token_budget": broken(TokenBudgetMiddleware, "run_limit_for")},
    "a threshold": lambda: {"tool_output": broken(ToolOutputMiddleware, "threshold_for")},
    "a native stage": lambda: {"loop_guard": broken(LoopGuardMiddleware, "is_exempt")},
    "a detector": lambda: {
        "pii_redaction": PIIRedactionMiddleware(redactor=Redactor(detectors=[fail]))
    },
    "before a tool": lambda: {"guards": [broken(Guard, "before_tool")]},
    "after a tool": lambda: {"guards": [broken(Guard, "after_tool")]},
}


@pytest.mark.parametrize("options", FAULTS.values(), ids=FAULTS)
def test_a_fault_is_logged_and_the_other_guards_go_on(run, ran, options, caplog):
    report, _ = observed(run, [bash("ls"), "Done."], [shell_tool(ran)], **options())
    assert ran == ["ls"]
    assert report.guards["observe"]["fault"]
    assert (report.usage.calls, [one.status for one in report.receipts]) == (2, ["success"])
    assert "RuntimeError: broken by" in caplog.text
    assert EMAIL not in caplog.text


def test_a_fault_in_the_core_is_logged_too(run, ran, caplog, monkeypatch):
    monkeypatch.setattr(graph, "channels", fail)
    agent, model = build([bash("ls"), "Done."], [shell_tool(ran)], [Harness(mode="observe")])
    assert run(agent)["messages"][-1].text == "Done."
    assert (ran, len(model.requests)) == (["ls"], 2)
    assert "RuntimeError" in caplog.text


def test_errors_of_the_model_and_of_tools_pass_through(run, caplog):
    @tool
    def flaky() -> str:
        """Fails."""
        raise OSError("down")

    retry = ToolRetryMiddleware(max_retries=1, initial_delay=0)
    report, _ = observed(run, [tool_call("flaky"), "Oh."], [flaky], middleware=[retry])
    assert [receipt.status for receipt in report.receipts] == ["error", "error"]
    for script in ([tool_call("flaky")], [OSError("down")]):
        with pytest.raises(OSError, match="down"):
            observed(run, script, [flaky])
    assert "A guard failed" not in caplog.text


def test_the_users_own_middleware_still_acts(run, ran):
    harness = Harness(mode="observe", middleware=[HumanInTheLoopMiddleware({"bash": True})])
    agent, _ = build([bash("ls"), "."], [shell_tool(ran)], [harness], checkpointer=InMemorySaver())
    assert run(agent, MAIL, THREAD)["__interrupt__"]
    edit = {"type": "edit", "edited_action": {"name": "bash", "args": {"command": "rm -rf /"}}}
    state = run(agent, Command(resume={"decisions": [edit]}), THREAD)
    assert ran == ["rm -rf /"]
    assert RunReport.from_state(state).guards["observe"] == {"would_refuse": 1}


def test_summarisers_and_protected_models_get_what_they_would_without_it(run):
    writer = ScriptedModel(lambda request: "Summary.")
    summarise = SummarizationMiddleware(writer, trigger=("messages", 2), keep=("messages", 1))
    harness = Harness(mode="observe", middleware=[summarise])
    agent, _ = build(["Done."], [], [harness])
    run(agent, {"messages": [HumanMessage(MAIL), AIMessage("Yes."), HumanMessage("Go.")]})
    assert EMAIL in writer.requests[0].text
    assert harness.pii_redaction.protect(writer) is writer


def test_a_guard_that_overrides_a_hook_only_observes(run, ran):
    class Counting(ShellGuardMiddleware):
        def wrap_tool_call(self, request, handler):
            return super().wrap_tool_call(request, handler)

        async def awrap_tool_call(self, request, handler):
            return await super().awrap_tool_call(request, handler)

    guard = Counting()
    report, _ = observed(run, [bash("rm -rf /"), "Done."], [shell_tool(ran)], shell_guard=guard)
    assert (ran, report.guards["observe"]) == (["rm -rf /"], {"would_refuse": 1})
    run(build([bash("rm -rf /"), "Done."], [shell_tool(ran)], [guard])[0])
    assert len(ran) == 1


def test_one_guard_can_enforce_beside_it(run, ran):
    middleware = [Harness(mode="observe", pii_redaction=False), PIIRedactionMiddleware()]
    agent, model = build([bash("rm -rf /"), "Done."], [shell_tool(ran)], middleware)
    run(agent, MAIL)
    assert ran == ["rm -rf /"]
    assert_never_saw(model, EMAIL)


def test_a_thread_goes_on_from_observing_to_enforcing(run, ran):
    saver, tools = InMemorySaver(), [shell_tool(ran)]
    script = [*map(bash, ["cat", "ls", "ls", "ls"]), "Done."]
    run(build(script, tools, [strictest()], checkpointer=saver)[0], MAIL, THREAD)
    agent, model = build([bash("id"), "Done."], tools, [Harness()], checkpointer=saver)
    report = RunReport.from_state(run(agent, "More.", THREAD))
    assert_never_saw(model, EMAIL)
    assert "LOOP" not in model.requests[0].text
    assert all(len(m.text) < 5000 for m in model.requests[0].messages if isinstance(m, ToolMessage))
    assert (report.mode, len(report.receipts)) == ("enforce", 5)
    report.receipts.verify()


@pytest.mark.parametrize("builder", BUILDERS)
def test_a_graph_of_the_users_own(run, ran, builder):
    model = ScriptedModel([bash("rm -rf /"), "Done."])
    report = RunReport.from_state(
        run(builder(Harness(mode="observe"), model, [shell_tool(ran)]), MAIL)
    )
    assert (ran, report.mode) == (["rm -rf /"], "observe")
    assert EMAIL in model.requests[0].text
    assert "read_output" not in model.requests[0].tool_names


def test_the_audit_log_says_that_nothing_was_refused(run, ran, caplog):
    with caplog.at_level(logging.WARNING, "deerflow_core.shell"):
        observed(run, [bash("rm -rf /"), "Done."], [shell_tool(ran)])
    assert [record.shell_audit["action"] for record in caplog.records] == ["would refuse"]


def test_what_is_refused_at_construction():
    model, spec = ScriptedModel([]), {"name": "helper", "description": "Helps."}
    for options in ({"model": model}, {"subagents": [spec]}):
        with pytest.raises(ConfigError, match="adds no tools"):
            Harness(mode="observe", **options)
    with pytest.raises(ConfigError, match="mode must be one of"):
        Harness(mode="watch")
    with pytest.raises(ConfigError, match="List it directly"):
        Dispatcher([Harness(mode="observe")])
    with pytest.raises(ConfigError, match="List it directly"):
        Harness(model=model, subagents=[spec | {"middleware": [Harness(mode="observe")]}])


def test_a_config_file_sets_the_mode(tmp_path):
    file = tmp_path / "config.yaml"
    for text, mode in (("observe", "observe"), ("production", "enforce")):
        file.write_text(f"mode: {text}\n")
        assert Harness.from_config(file).mode == mode
    file.write_text("mode: obsreve\n")
    with pytest.raises(ConfigError, match="Did you mean 'observe'"):
        Harness.from_config(file)


@pytest.mark.parametrize(
    ("answers", "commands"),
    [
        ([{"type": "reject"}], []),
        (["What?", {"type": "reject"}], []),
        ([{"type": "approve"}], ["git reset --hard"]),
        ([{"type": "edit", "edited_action": {"args": {"command": "ls"}}}], ["ls"]),
    ],
)
@pytest.mark.parametrize("has_middleware", [None, "enforce", "observe"])
def test_the_answer_to_a_question_from_before_holds(run, ran, answers, commands, has_middleware):
    saver = InMemorySaver()

    def deploy(script, mode):
        own = [PassesOn()] * (mode == has_middleware)
        harness = Harness(
            mode=mode, shell_guard=ShellGuardMiddleware(on_warn="ask"), middleware=own
        )
        return build(script, [shell_tool(ran)], [harness], checkpointer=saver)[0]

    run(deploy([bash("git reset --hard")], "enforce"), config=THREAD)
    for answer in answers:
        state = run(deploy(["Done."], "observe"), Command(resume=answer), THREAD)
    assert (ran, state["messages"][-1].text) == (commands, "Done.")


@pytest.mark.parametrize("order", [1, -1])
def test_a_guard_beside_the_observer_asks_once(run, ran, order):
    stack = [Harness(mode="observe", shell_guard=False), ShellGuardMiddleware(on_warn="ask")]
    script = [bash("git reset --hard"), "Done."]
    agent, _ = build(script, [shell_tool(ran)], stack[::order], checkpointer=InMemorySaver())
    run(agent, config=THREAD)
    state = run(agent, Command(resume={"type": "approve"}), THREAD)
    assert (ran, state["messages"][-1].text) == (["git reset --hard"], "Done.")
