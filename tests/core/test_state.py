"""Our keys in graph state: what a released version saved must still open."""

import base64
import json
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command, Overwrite

from deerflow_core import (
    Harness,
    ReceiptMiddleware,
    RunReport,
    ShellGuardMiddleware,
    StateError,
    TokenBudgetMiddleware,
)
from deerflow_core.testing import ScriptedModel
from support import THREAD, build

FIXTURE = Path(__file__).parents[1] / "fixtures" / "state-v1.json"
KEY = b"fixture key"


def strict_saver():
    return InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))


def team(lead, child, saver, ran):
    @tool
    def bash(command: str) -> str:
        """Pretends to run a command."""
        ran.append(command)
        return "ran"

    harness = Harness(
        model=child,
        receipts=ReceiptMiddleware(key=KEY),
        shell_guard=ShellGuardMiddleware(on_warn="ask"),
        token_budget=TokenBudgetMiddleware(thread_limit=1_000_000),
    )
    return create_agent(lead, [bash], middleware=[harness], checkpointer=saver)


def typed(pair):
    return pair[0], base64.b64decode(pair[1])


def test_a_thread_paused_by_version_1_resumes_whole(run):
    """Its second run has one finished child, and one that waits to use a hidden secret."""
    saved, saver, ran = json.loads(FIXTURE.read_text()), strict_saver(), []
    for namespace, checkpoint_id, checkpoint, metadata, parent in saved["checkpoints"]:
        saver.storage["one"][namespace][checkpoint_id] = (
            typed(checkpoint),
            typed(metadata),
            parent,
        )
    for key, value in saved["blobs"]:
        saver.blobs[tuple(key)] = typed(value)
    for key, place, (task, channel, value, *rest) in saved["writes"]:
        saver.writes[tuple(key)][tuple(place)] = (task, channel, typed(value), *rest)
    lead, child = (ScriptedModel(["Done."], usage=(100, 10)) for _ in range(2))

    approve = Command(resume={"decisions": [{"type": "approve"}]})
    report = RunReport.from_state(run(team(lead, child, saver, ran), approve, THREAD), KEY)

    report.receipts.verify()
    assert ran == ["sudo login --password Tr0ub4dor-3x"]
    assert [r.tool_name for r in report.receipts] == ["bash", "bash", "task", "bash", "task"]
    assert report.receipts[0].id == saved["first_receipt"]
    assert (report.total_tokens, report.thread_tokens) == (660, 880)
    assert saved["placeholder"] in lead.requests[0].text
    assert "Tr0ub4dor" not in lead.requests[0].text + child.requests[0].text


@pytest.mark.parametrize("key", ["deerflow_run", "deerflow_receipts", "deerflow_private"])
def test_a_newer_version_is_refused_by_name(run, key):
    agent, model = build(["hi"], [], [Harness()], checkpointer=strict_saver())
    run(agent, "go", THREAD)
    agent.update_state(THREAD, {key: Overwrite({"version": 2})}, "model")
    with pytest.raises(StateError, match=f"{key}.*version 2"):
        run(agent, "again", THREAD)
    assert len(model.requests) == 1


def test_private_state_stays_out_of_the_result_and_live_objects_out_of_everything(run):
    agent, _ = build(["hi"], [], [Harness()], checkpointer=strict_saver())
    assert set(run(agent, "ana@example.org", THREAD)) == {
        "messages",
        "deerflow_run",
        "deerflow_receipts",
    }
    ours = {k: v for k, v in agent.get_state(THREAD).values.items() if k != "messages"}
    assert set(ours) == {"deerflow_run", "deerflow_receipts", "deerflow_private"}
    assert json.loads(json.dumps(ours)) == ours
