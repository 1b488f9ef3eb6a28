import itertools
import time

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware
from langchain_core.messages.content import create_text_block
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from deerflow_core import ConfigError, Harness, LoopGuardMiddleware, RunReport
from deerflow_core.testing import tool_call
from support import THREAD, assert_each_extends_the_last, assert_paired, build, results, returning


def calling(page_of, turns=16):
    def reply(request):
        turn = sum(message.type == "tool" for message in request.messages)
        if request.tool_choice == "none" or turn >= turns:
            return "What I have."
        return tool_call("fetch", page=page_of(turn))

    return reply


@pytest.mark.parametrize("cycle", [1, 2, 3])
def test_a_cycle_is_warned_and_then_closed(run, cycle):
    agent, model = build(calling(lambda turn: turn % cycle), [returning("same")], [Harness()])
    state = run(agent)
    warned = next(i for i, r in enumerate(model.requests) if "[LOOP DETECTED]" in r.text)
    assert (warned, len(results(state))) == (3 * cycle, 5 * cycle)
    assert RunReport.from_state(state).stop_reason == "loop_capped"
    assert state["messages"][-1].content == "What I have."
    assert_paired(model.requests[-1].messages)
    assert_each_extends_the_last(model.requests)


def test_blocks_that_differ_only_in_their_ids_are_the_same_result(run):
    fetch = returning(lambda _: [create_text_block("not found")])
    state = run(build(calling(lambda turn: 0), [fetch], [Harness()])[0])
    assert (RunReport.from_state(state).stop_reason, len(results(state))) == ("loop_capped", 5)


def changing(_, ticks=itertools.count()):  # noqa: B008
    return f"{next(ticks)}% done"


def slow(_):
    time.sleep(0.03)
    return "waiting"


@pytest.mark.parametrize(
    ("page_of", "result", "options"),
    [
        (lambda turn: turn, "same", {}),
        (lambda _: 0, changing, {}),
        (lambda _: 0, slow, {"polling_seconds": 0.02}),
        (lambda _: 0, "same", {"exempt_tools": ["fetch"]}),
        (lambda turn: turn * (turn % 2), "same", {}),
    ],
    ids=["paging", "changing result", "slow polling", "exempt", "retrying between other work"],
)
def test_what_is_no_loop(run, page_of, result, options):
    guard = LoopGuardMiddleware(**options)
    agent, model = build(calling(page_of, 12), [returning(result)], [guard])
    state = run(agent)
    assert len(results(state)) == 12
    assert "LOOP" not in model.requests[-1].text


def test_parallel_calls_in_another_order_are_the_same_turn(run):
    def reply(request):
        pages = (1, 2) if len(request.messages) % 2 else (2, 1)
        return "enough" if request.tool_choice else [tool_call("fetch", page=p) for p in pages]

    assert len(results(run(build(reply, [returning("same")], [LoopGuardMiddleware()])[0]))) == 10


def test_a_retried_request_is_one_turn(run):
    script = [tool_call("fetch"), *[OSError()] * 6, "done"]
    retry = ModelRetryMiddleware(max_retries=6, initial_delay=0, jitter=False)
    agent, model = build(script, [returning("same")], [retry, LoopGuardMiddleware()])
    assert RunReport.from_state(run(agent)).stop_reason is None
    assert "LOOP" not in model.requests[-1].text


def test_a_loop_is_seen_across_pauses_and_forgotten_in_a_new_run(run):
    stack = [HumanInTheLoopMiddleware({"fetch": True}), LoopGuardMiddleware()]
    agent, _ = build(calling(lambda _: 0), [returning("same")], stack, checkpointer=InMemorySaver())
    for expected in (5, 10):
        state = run(agent, "go", THREAD)
        while "__interrupt__" in state:
            state = run(agent, Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
        assert len(results(state)) == expected


def test_is_exempt_can_be_overridden(run):
    class Patient(LoopGuardMiddleware):
        def is_exempt(self, call):
            return call["args"]["page"] == 7

    for page, expected in ((7, 16), (8, 5)):
        script = calling(lambda _, page=page: page)
        agent, _ = build(script, [returning("same")], [Harness(loop_guard=Patient())])
        assert len(results(run(agent))) == expected


@pytest.mark.parametrize("options", [{"warn_after": 1}, {"stop_after": 2}, {"exempt_tools": "ls"}])
def test_bad_options_are_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        LoopGuardMiddleware(**options)
