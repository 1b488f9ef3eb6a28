"""A guard's refusal ends the run with its error, under any release's retry middleware."""

import pytest
from langchain.agents import middleware as lc
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from deerflow_core import (
    ConfigError,
    Guard,
    Harness,
    SubAgent,
    TokenBudgetError,
    TokenBudgetMiddleware,
    compat,
)
from deerflow_core._host.retries import past_retries, pauses_pass_tool_retries
from deerflow_core.testing import ScriptedModel, tool_call
from support import THREAD, build, pretend_shell, returning


class Refusal(Exception):
    """No release's retry middleware lets this through."""


class Refuses(lc.AgentMiddleware):
    def __init__(self, times):
        self.times = times

    def check(self):
        self.times -= 1
        if self.times >= 0:
            raise past_retries(Refusal("Not now."))

    def wrap_model_call(self, request, handler):
        self.check()
        return handler(request)

    async def awrap_model_call(self, request, handler):
        self.check()
        return await handler(request)


def retry(**options):
    return lc.ModelRetryMiddleware(max_retries=1, initial_delay=0, **options)


def test_the_step_raises_in_place_of_the_notice_and_can_be_resumed(run):
    agent, _ = build(["Done."], [], [retry(), Refuses(2)], checkpointer=InMemorySaver())
    with pytest.raises(Refusal):
        run(agent, config=THREAD)
    assert [message.text for message in run(agent, None, THREAD)["messages"]] == ["go", "Done."]


def test_a_retry_that_succeeds_is_kept(run):
    assert run(build(["Done."], [], [retry(), Refuses(1)])[0])["messages"][-1].text == "Done."


def test_a_programs_own_answer_to_the_error_is_kept(run):
    agent, _ = build([], [], [retry(on_failure=lambda error: f"Sorry. {error}"), Refuses(2)])
    assert run(agent)["messages"][-1].text == "Sorry. Not now."


def test_the_notice_of_another_error_is_kept(run):
    agent, _ = build([TimeoutError("Slow.")], [], [retry(), Refuses(1)])
    assert run(agent)["messages"][-1].text.endswith("Slow.")


def test_outside_a_graph_the_error_is_only_returned():
    error = Refusal()
    assert past_retries(error) is error


@pytest.mark.parametrize("has_harness", [False, True])
def test_the_budgets_error_passes_a_retry_outside_it(run, has_harness):
    budget = TokenBudgetMiddleware(run_limit=100, on_limit="raise")
    agent, model = build([], [], [retry(), Harness(token_budget=budget) if has_harness else budget])
    with pytest.raises(TokenBudgetError):
        run(agent, "word " * 500)
    assert model.requests == []


@pytest.mark.parametrize("cls", [lc.PIIMiddleware, compat.PIIMiddleware])
def test_blocked_personal_data_passes_a_retry_as_with_langchains_class(run, cls):
    agent, _ = build([], [], [retry(), cls("email", strategy="block")])
    with pytest.raises(lc.PIIDetectionError):
        run(agent, "ana@example.com")


def test_whether_a_bare_agent_can_pause_inside_retries_is_foreseen(run):
    asking, retries = returning(lambda _: interrupt("Why?")), lc.ToolRetryMiddleware(max_retries=0)
    agent, _ = build([tool_call("fetch"), "Done."], [asking], [retries])
    assert ("__interrupt__" in run(agent)) == pauses_pass_tool_retries()


class AsksForShell(Guard):
    def before_tool(self, call):
        return call.ask("Sure?") if call.name == "bash" else None


@pytest.mark.parametrize("is_inside", [False, True])
@pytest.mark.parametrize("is_delegated", [False, True])
def test_a_question_inside_retries_pauses_the_run_or_is_an_error(run, is_inside, is_delegated):
    shell, commands = pretend_shell()
    call, retries = tool_call("bash", command="ls"), [lc.ToolRetryMiddleware(initial_delay=0)]
    spec = SubAgent(
        name="a", description="A", system_prompt="A", model=ScriptedModel(lambda _: call)
    )
    first = tool_call("task", subagent_type="a", description="Go.") if is_delegated else call
    harness = Harness(guards=[AsksForShell()], subagents=[spec], middleware=retries * is_inside)
    stack = [harness] if is_inside else [*retries, harness]
    agent, _ = build([first, "Done."], [shell], stack, checkpointer=InMemorySaver())
    if pauses_pass_tool_retries():
        assert run(agent, config=THREAD)["__interrupt__"]
    elif is_inside and is_delegated:  # The sub-agent has the retries too, so it is what fails.
        assert "needs langchain 1.3.12" in run(agent, config=THREAD)["messages"][-2].text
    else:
        with pytest.raises(ConfigError, match=r"ToolRetryMiddleware needs langchain 1\.3\.12"):
            run(agent, config=THREAD)
    assert commands == []
