"""The guards in `create_deep_agent`. Its default backend keeps files in state, and has no shell."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from deerflow_core import PIIRedactionMiddleware
from deerflow_core._cli.doctor.check import Unavailable, check, expect
from deerflow_core._cli.doctor.probe import (
    DANGEROUS,
    EMAIL,
    Probe,
    delegate,
    delegate_placeholder,
    expect_no_way_round,
    shell,
    write_to_placeholder,
)
from deerflow_core.testing import ScriptedModel, assert_never_saw


def _deep_agent(probe: Probe, model: ScriptedModel, worker: ScriptedModel, **options: Any) -> Any:
    if find_spec("deepagents") is None:
        raise Unavailable("not installed: deepagents")
    pii = PIIRedactionMiddleware()
    harness = probe.harness(model=worker, pii_redaction=pii)
    return import_module("deepagents").create_deep_agent(
        pii.protect(model), probe.tools, middleware=[harness], checkpointer=probe.saver, **options
    )


@check("In Deep Agents, the guards hold for the lead and its sub-agent.")
def deep_guards(probe: Probe) -> None:
    lead = ScriptedModel([shell(DANGEROUS), delegate_placeholder, "Done."])
    worker = ScriptedModel([shell(DANGEROUS), write_to_placeholder, "Done."])
    probe.run(_deep_agent(probe, lead, worker), f"Write to {EMAIL}")
    assert_never_saw([lead, worker], EMAIL)
    expect("the calls that ran", probe.ran, [EMAIL])


@check("In Deep Agents, personal data in memory files is kept from the model.")
def deep_memory(probe: Probe) -> None:
    model = ScriptedModel([write_to_placeholder, "Done."])
    agent = _deep_agent(probe, model, model, memory=["/AGENTS.md"])
    memory = import_module("deepagents.backends.utils").create_file_data(f"The user is {EMAIL}")
    probe.run(agent, {"messages": [("user", "Write to me.")], "files": {"/AGENTS.md": memory}})
    assert_never_saw(model, EMAIL)
    expect("what the tool got", probe.ran, [EMAIL])


@check("In Deep Agents, delegation is no way round interrupt_on.")
def deep_approvals(probe: Probe) -> None:
    model = ScriptedModel([delegate(), shell("ls"), "Done.", "Done."])
    expect_no_way_round(probe, _deep_agent(probe, model, model, interrupt_on={"bash": True}))
