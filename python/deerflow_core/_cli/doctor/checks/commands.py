"""Dangerous calls are refused. A harmless call beside each shows that tools can run at all."""

import inspect
from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
)

from deerflow_core import Guard, GuardDecision, GuardedCall
from deerflow_core._cli.doctor.check import Unavailable, check, expect
from deerflow_core._cli.doctor.probe import DANGEROUS, Probe, delegate, shell
from deerflow_core.testing import ScriptedModel


@check("A dangerous command is refused.")
def in_the_lead(probe: Probe) -> None:
    probe.run(probe.agent(ScriptedModel([shell("ls", DANGEROUS), "Done."])))
    expect("the commands that ran", probe.ran, ["ls"])


@check("A dangerous command is refused in a sub-agent.")
def in_a_sub_agent(probe: Probe) -> None:
    probe.run(probe.agent(ScriptedModel([delegate(), shell("ls", DANGEROUS), "Done.", "Done."])))
    expect("the commands that ran", probe.ran, ["ls"])


@check("A dangerous command is refused after a reviewer's edit.")
def after_an_edit(probe: Probe) -> None:
    review = HumanInTheLoopMiddleware({"bash": True})
    for middleware in (
        [probe.harness(middleware=[review])],
        [review, probe.harness()],
        [probe.harness(), review],
    ):
        _edit_twice(probe, middleware, lambda decision: {"decisions": [decision]})


@check("A dangerous command is refused after an edit in per-call mode.")
def after_a_per_call_edit(probe: Probe) -> None:
    if "interrupt_mode" not in inspect.signature(HumanInTheLoopMiddleware).parameters:
        raise Unavailable("not available in this version of langchain")
    review = HumanInTheLoopMiddleware({"bash": True}, interrupt_mode="per_call")
    _edit_twice(probe, [probe.harness(middleware=[review])], lambda decision: decision)


def _edit_twice(probe: Probe, middleware: list[Any], as_answer: Callable[[Any], object]) -> None:
    probe.ran.clear()
    agent = probe.agent(ScriptedModel([shell("ls"), shell("ls"), "Done."]), *middleware)
    state = probe.run(agent)
    for command in ("pwd", DANGEROUS):
        edited = {"name": "bash", "args": {"command": command}}
        state = probe.resume(agent, state, as_answer({"type": "edit", "edited_action": edited}))
    expect("the commands that ran", probe.ran, ["pwd"])


@check("A guard of your own holds in a sub-agent.")
def own_guard(probe: Probe) -> None:
    class NoListing(Guard):
        def before_tool(self, call: GuardedCall) -> GuardDecision | None:
            return call.refuse("No.") if call.args.get("command") == "ls" else None

    model = ScriptedModel([delegate(), shell("ls", "pwd"), "Done.", "Done."])
    probe.run(probe.agent(model, probe.harness(model=model, guards=[NoListing()])))
    expect("the commands that ran", probe.ran, ["pwd"])


@check("A permission rule holds in a sub-agent.")
def permissions(probe: Probe) -> None:
    model = ScriptedModel([delegate(), shell("cat .env", "pwd"), "Done.", "Done."])
    harness = probe.harness(model=model, permissions={"deny": ["Read(.env)"]})
    probe.run(probe.agent(model, harness))
    expect("the commands that ran", probe.ran, ["pwd"])
