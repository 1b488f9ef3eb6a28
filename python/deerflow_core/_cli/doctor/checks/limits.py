"""Budgets and the loop guard end a run that would go on for ever."""

from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import ToolCall
from pydantic import BaseModel

from deerflow_core import LoopGuardMiddleware, RunReport, TokenBudgetMiddleware
from deerflow_core._cli.doctor.check import Failure, check, expect
from deerflow_core._cli.doctor.probe import Probe, delegate, shell
from deerflow_core.testing import RecordedRequest, ScriptedModel, tool_call

_LIMIT = 10_000
_USAGE = (1000, 10)
# The scripts give up after this many messages, so that a check ends even if no guard stops it.
_PATIENCE = 40


class Answer(BaseModel):
    """The final answer."""

    text: str


def _must_answer(request: RecordedRequest) -> bool:
    is_forbidden = request.tool_choice == "none" or "bash" not in request.tool_names
    return is_forbidden or len(request.messages) > _PATIENCE


def _tireless(request: RecordedRequest) -> list[ToolCall] | str:
    """Makes a new call each time, unless it is forbidden to."""
    return "Done." if _must_answer(request) else shell(f"echo {len(request.messages)}")


def _expect_capped(state: dict[str, Any], *models: ScriptedModel) -> None:
    spent = sum(len(model.requests) for model in models) * sum(_USAGE)
    if spent > _LIMIT:
        raise Failure(f"{spent:,} tokens were spent under a cap of {_LIMIT:,}")
    expect("the tokens counted", RunReport.from_state(state).total_tokens, spent)


@check("One token budget holds for the lead and its sub-agents.")
def budget_of_the_tree(probe: Probe) -> None:
    lead = ScriptedModel([delegate(), *[_tireless] * _PATIENCE], usage=_USAGE)
    worker = ScriptedModel(_tireless, usage=_USAGE)
    harness = probe.harness(model=worker, token_budget=TokenBudgetMiddleware(run_limit=_LIMIT))
    _expect_capped(probe.run(probe.agent(lead, harness)), lead, worker)
    expect("whether the sub-agent worked", len(worker.requests) > 1, True)


@check("The token budget holds for a sub-agent that you compiled.")
def budget_of_a_compiled_graph(probe: Probe) -> None:
    lead = ScriptedModel([delegate(agent="own"), "Done."], usage=_USAGE)
    worker = ScriptedModel(_tireless, usage=_USAGE)
    own = {"name": "own", "description": "Works.", "runnable": create_agent(worker, probe.tools)}
    budget = TokenBudgetMiddleware(run_limit=_LIMIT)
    agent = probe.agent(lead, probe.harness(subagents=[own], token_budget=budget))
    _expect_capped(probe.run(agent, allow_failed=True), lead, worker)
    expect("whether the sub-agent worked", len(worker.requests) > 1, True)


@check("A loop is stopped, and the run ends with an answer.")
def loop(probe: Probe) -> None:
    model = ScriptedModel(lambda request: "Done." if _must_answer(request) else shell("ls"))
    state = probe.run(probe.agent(model, probe.harness(loop_guard=_loop_guard())))
    expect("the stop reason", RunReport.from_state(state).stop_reason, "loop_capped")
    expect("the answer", state["messages"][-1].text, "Done.")


@check("A run that is stopped still gives its structured response.")
def structured_closing_turn(probe: Probe) -> None:
    def reply(request: RecordedRequest) -> ToolCall | list[ToolCall]:
        may_go_on = request.tool_choice == "any" and not _must_answer(request)
        return shell("ls") if may_go_on else tool_call("Answer", text="Done.")

    harness = probe.harness(loop_guard=_loop_guard())
    state = probe.run(probe.agent(ScriptedModel(reply), harness, response_format=Answer))
    expect("the stop reason", RunReport.from_state(state).stop_reason, "loop_capped")
    expect("the response", state.get("structured_response"), Answer(text="Done."))


def _loop_guard() -> LoopGuardMiddleware:
    # On a very slow machine, the default would take the repeats for polling.
    return LoopGuardMiddleware(polling_seconds=3600)
