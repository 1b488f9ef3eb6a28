"""Threads that paused at the shell guard's question before questions were stored."""

import copy
import json
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from deerflow_core import Guard, Harness, ShellGuardMiddleware
from deerflow_core.testing import tool_call
from teams import GO, THREAD, plays

INTERRUPT = json.loads((Path(__file__).parents[2] / "fixtures/shell-interrupt-v1.json").read_text())
COMMAND = INTERRUPT["action_requests"][0]["args"]["command"]
EDIT = {"type": "edit", "edited_action": {"args": {"command": "sudo ls"}}}


@wrap_tool_call
def asks_as_released(request, handler):
    """That release took only batched answers. It asked again after an edit or any other answer."""
    value = copy.deepcopy(INTERRUPT)
    while True:
        if interrupt(value) == {"decisions": [EDIT]}:
            value["action_requests"][0]["args"] = EDIT["edited_action"]["args"]


@pytest.fixture
def upgraded(ran):
    def bash(command: str) -> str:
        """Pretends to run a command."""
        ran.append(command)
        return "ok"

    def pause_and_upgrade(earlier_answers=(), on_warn="ask", guards=()):
        model, saver = plays(tool_call("bash", command=COMMAND), "done"), InMemorySaver()
        old = create_agent(model, [bash], middleware=[asks_as_released], checkpointer=saver)
        state = old.invoke(GO, THREAD)
        for answer in earlier_answers:
            state = old.invoke(Command(resume=answer), THREAD)
        harness = Harness(shell_guard=ShellGuardMiddleware(on_warn=on_warn), guards=guards)
        agent = create_agent(model, [bash], middleware=[harness], checkpointer=saver)
        return agent, state["__interrupt__"][0].id

    return pause_and_upgrade


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("decision", ["approve", "reject"])
@pytest.mark.parametrize(
    ("earlier", "command"),
    [
        ([], COMMAND),
        ([{"type": "approve"}], COMMAND),
        ([EDIT], COMMAND),
        ([{"decisions": [EDIT]}], "sudo ls"),
        ([{"type": "approve"}, {"decisions": [EDIT]}], "sudo ls"),
    ],
)
def test_the_new_answer_decides_the_open_question(
    run, upgraded, ran, earlier, command, decision, by_id
):
    agent, question = upgraded(earlier)
    answer = {"decisions": [{"type": decision}]}
    state = run(agent, Command(resume={question: answer} if by_id else answer), THREAD)
    assert ("__interrupt__" in state, ran) == (False, [command] if decision == "approve" else [])


def test_a_rejection_counts_after_the_guard_was_relaxed(run, upgraded, ran):
    agent, _ = upgraded(on_warn="note")
    state = run(agent, Command(resume={"decisions": [{"type": "reject"}]}), THREAD)
    assert ("__interrupt__" in state, ran) == (False, [])


def test_a_guard_that_came_with_the_upgrade_asks_for_itself(run, upgraded, ran):
    class New(Guard):
        def before_tool(self, call):
            return call.ask("This is the new policy.")

    agent, _ = upgraded(guards=[New()])
    (question,) = run(agent, Command(resume={"type": "approve"}), THREAD)["__interrupt__"]
    assert (ran, "new policy" in question.value["description"]) == ([], True)
    run(agent, Command(resume={"type": "approve"}), THREAD)
    assert ran == [COMMAND]
