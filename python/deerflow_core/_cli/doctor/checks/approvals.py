"""A call that needs approval waits for it, and then runs once."""

from contextlib import suppress
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware

from deerflow_core import Dispatcher, RunReport, ShellGuardMiddleware, StateError
from deerflow_core._cli.doctor.check import check, expect
from deerflow_core._cli.doctor.probe import APPROVE, Probe, delegate, expect_no_way_round, shell
from deerflow_core.testing import ScriptedModel, tool_call


@check("A guard's question pauses the run, and the answer is obeyed.")
def question(probe: Probe) -> None:
    model = ScriptedModel([shell("git reset --hard"), shell("git clean -fd"), "Done."])
    agent = probe.agent(model, probe.harness(shell_guard=ShellGuardMiddleware(on_warn="ask")))
    state = probe.run(agent)
    expect("what ran before the answer", probe.ran, [])
    state = probe.resume(agent, state, APPROVE)
    probe.resume(agent, state, {"decisions": [{"type": "reject"}]})
    expect("the commands that ran", probe.ran, ["git reset --hard"])


@check("An approval pauses a sub-agent, which resumes without repeating its work.")
def approval_in_a_sub_agent(probe: Probe) -> None:
    send = tool_call("send_email", to="Ana")
    model = ScriptedModel([delegate(), shell("ls"), send, "Done.", "Done."], usage=(100, 10))

    def build() -> Any:
        review = HumanInTheLoopMiddleware({"send_email": True})
        return probe.agent(model, probe.harness(model=model, middleware=[review]))

    paused = probe.run(build())
    expect("what ran before the answer", probe.ran, ["ls"])
    # A new agent resumes the run, as another process would.
    report = RunReport.from_state(probe.resume(build(), paused, APPROVE))
    expect("the calls that ran", probe.ran, ["ls", "Ana"])
    expect("the receipts and the tokens", (len(report.receipts), report.total_tokens), (3, 550))


@check("A sub-agent that pauses at one call of a reply does not repeat the others.")
def parallel_calls_in_a_sub_agent(probe: Probe) -> None:
    commands = ["ls", "git reset --hard"]
    model = ScriptedModel([delegate(), shell(*commands), "Done.", "Done."])
    asks = ShellGuardMiddleware(on_warn="ask")
    agent = probe.agent(model, probe.harness(model=model, shell_guard=asks))
    probe.resume(agent, probe.run(agent), APPROVE)
    expect("the calls that ran", probe.ran, commands)


@check("Delegation is no way round an approval outside Harness.")
def approval_outside_the_harness(probe: Probe) -> None:
    _delegate_past(probe, HumanInTheLoopMiddleware({"bash": True}))


@check("Delegation is no way round an approval in a Dispatcher outside Harness.")
def approval_in_a_dispatcher(probe: Probe) -> None:
    _delegate_past(probe, Dispatcher([HumanInTheLoopMiddleware({"bash": True})]))


def _delegate_past(probe: Probe, approvals: object) -> None:
    model = ScriptedModel([delegate(), shell("ls"), "Done.", "Done."])
    expect_no_way_round(probe, probe.agent(model, approvals, probe.harness(model=model)))


@check("An answer is not dropped silently after the approval middleware has moved.")
def moved_approval(probe: Probe) -> None:
    model, review = ScriptedModel([shell("ls"), "Done."]), HumanInTheLoopMiddleware({"bash": True})
    paused = probe.run(probe.agent(model, review))
    with suppress(StateError):
        probe.resume(probe.agent(model, probe.harness(middleware=[review])), paused, APPROVE)
        expect("the commands that ran", probe.ran, ["ls"])
