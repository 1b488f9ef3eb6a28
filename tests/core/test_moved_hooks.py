"""A thread that is paused for approval while the approval middleware moves."""

import itertools

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, after_model
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from deerflow_core import Harness, StateError
from own_graphs import bash, shell_tool
from support import THREAD, build


def approval():
    return HumanInTheLoopMiddleware({"bash": True})


@after_model
def other(state, runtime):
    return None


STACKS = {
    "bare": lambda: [approval()],
    "before": lambda: [approval(), Harness()],
    "inside": lambda: [Harness(middleware=[approval()])],
    "inside with another hook": lambda: [Harness(middleware=[other, approval()])],
    "after another hook": lambda: [Harness(middleware=[other]), approval()],
}
MOVES = [pair for pair in itertools.permutations(STACKS, 2) if pair[1] != "bare"]


@pytest.fixture
def deploy(ran):
    saver = InMemorySaver()
    return lambda stack, *script: build(
        script, [shell_tool(ran)], STACKS[stack](), checkpointer=saver
    )[0]


@pytest.mark.parametrize("decision", ["approve", "reject"])
@pytest.mark.parametrize(("before", "after"), MOVES)
def test_the_answer_counts_or_the_error_says_what_to_do(run, deploy, ran, before, after, decision):
    assert run(deploy(before, bash("ls")), config=THREAD)["__interrupt__"]
    agent, answer = deploy(after, "Done."), Command(resume={"decisions": [{"type": decision}]})
    if before.startswith("inside") != after.startswith("inside"):
        with pytest.raises(StateError, match=r'update_state\(config, None, as_node="model"\)'):
            run(agent, answer, THREAD)
        agent.update_state(THREAD, None, as_node="model")
        assert run(agent, None, THREAD)["__interrupt__"]
        assert ran == []
    assert run(agent, answer, THREAD)["messages"][-1].text == "Done."
    assert ran == ["ls"] * (decision == "approve")


def test_the_earlier_deployment_can_still_resume(run, deploy, ran):
    run(deploy("bare", bash("ls")), config=THREAD)
    with pytest.raises(StateError):
        run(deploy("inside"), Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    run(deploy("bare", "Done."), Command(resume={"decisions": [{"type": "reject"}]}), THREAD)
    assert ran == []


def test_the_thread_can_be_read_and_given_new_input(run, deploy, ran):
    run(deploy("bare", bash("ls")), config=THREAD)
    agent = deploy("inside", bash("id"), "Done.")
    assert len(agent.get_state(THREAD).values["messages"]) == 2
    assert run(agent, "Do this instead.", THREAD)["__interrupt__"]
    run(agent, Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert ran == ["id"]
