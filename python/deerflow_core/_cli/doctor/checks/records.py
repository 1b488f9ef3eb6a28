"""What a run leaves behind: receipts, stored outputs, state and the journal."""

import re
from contextlib import suppress
from typing import Any

from langchain.agents.middleware import AgentState, after_agent
from langchain_core.messages import RemoveMessage, ToolCall
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from deerflow_core import ReceiptMiddleware, RunJournal, RunReport
from deerflow_core._cli.doctor.check import Failure, check, expect
from deerflow_core._cli.doctor.probe import (
    DANGEROUS,
    EMAIL,
    Probe,
    delegate,
    shell,
    write_to_placeholder,
)
from deerflow_core.testing import RecordedRequest, ScriptedModel, tool_call


@check("Each call in the tree has a receipt, and the ledger verifies.")
def receipts(probe: Probe) -> None:
    key = b"k" * 32
    model = ScriptedModel([delegate(), shell("ls"), "Done.", shell(DANGEROUS), "Done."])
    harness = probe.harness(model=model, receipts=ReceiptMiddleware(key=key))
    ledger = RunReport.from_state(probe.run(probe.agent(model, harness)), key).receipts
    ledger.verify()
    expect(
        "the receipts",
        [f"{receipt.agent} {receipt.tool_name} {receipt.status}" for receipt in ledger],
        ["general-purpose bash success", "lead task success", "lead bash refused"],
    )


@check("A large output is stored, and the model can read it back.")
def large_output(probe: Probe) -> None:
    log = "".join(f"line {number} of the log\n" for number in range(3000))

    def read_log() -> str:
        """Returns a long log."""
        return log

    def read_back(request: RecordedRequest) -> ToolCall:
        preview = request.messages[-1].text
        if len(preview) >= len(log) or not (reference := re.search(r"out_[0-9a-f]+", preview)):
            raise Failure("the model was not sent a preview with a reference")
        return tool_call("read_output", ref=reference[0], search="line 1234 ")

    model = ScriptedModel([tool_call("read_log"), read_back, "Done."])
    probe.run(probe.agent(model, tools=[read_log]))
    page = model.requests[-1].messages[-1].text
    expect("whether the line was read back", "line 1234 of the log" in page, True)


@check("Placeholders, receipts and usage survive a checkpoint.")
def checkpoint(probe: Probe) -> None:
    first = ScriptedModel([write_to_placeholder, "Done."], usage=(100, 10))
    probe.run(probe.agent(first), f"Write to {EMAIL}")
    second = ScriptedModel([write_to_placeholder(first.requests[0]), "Done."], usage=(100, 10))
    # With the history gone, only the saved state knows what the placeholder stands for.
    fresh = {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), ("user", "Write again.")]}
    report = RunReport.from_state(probe.run(probe.agent(second), fresh))
    report.receipts.verify()
    expect("what the tool got", probe.ran, [EMAIL, EMAIL])
    expect("the thread's receipts", len(report.receipts), 2)
    expect("the thread's tokens", report.thread_tokens, 440)


@check("The journal records how a run ends.")
def journal(probe: Probe) -> None:
    @after_agent
    def crash(state: AgentState[Any], runtime: object) -> None:
        if state["messages"][-1].text == "Crash.":
            raise ConnectionError  # The guards' hooks do not see this, only the graph's exit does.

    model = ScriptedModel(["Done.", "Crash."])
    with RunJournal(probe.folder / "runs.db") as runs:
        agent = probe.agent(model, crash, probe.harness(journal=runs))
        probe.run(agent)
        with suppress(ConnectionError):
            probe.run(agent)
        expect("the runs", sorted(run.status for run in runs.runs()), ["completed", "failed"])
