"""Several calls in one `ToolNode` step, of which some pause."""

import json
import random
import time
from base64 import b64decode
from pathlib import Path

import pytest
from langchain.agents.middleware import AgentMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task as graph_task
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from deerflow_core import Guard, Harness, RunReport, ShellGuardMiddleware
from deerflow_core.testing import ScriptedModel, tool_call
from own_graphs import bash, by_hand, loop, model_node, task
from support import THREAD

APPROVE, REJECT = {"type": "approve"}, {"type": "reject"}


class Asks(Guard):
    """Asks about each `send`. The delays vary the order in which the calls get there."""

    def __init__(self, rng=None):
        self.rng = rng

    def before_tool(self, call):
        time.sleep(self.rng.random() / 200 if self.rng else 0)
        return call.ask("Sure?") if call.args.get("command", "").startswith("send") else None


def asked(state):
    return [question.value["args"]["command"] for question in state.get("__interrupt__", ())]


def worker(request):
    """Runs the command that its brief is."""
    last = request.messages[-1]
    return "Done." if last.type == "tool" else bash(last.text)


def deploy(script, tools, saver, guard=None, **options):
    helper = {} if "mode" in options else {"model": ScriptedModel(worker, usage=(10, 1))}
    harness = Harness(guards=[guard or Asks()], **helper, **options)
    return by_hand(harness, ScriptedModel(script, usage=(10, 1)), tools, checkpointer=saver)


@pytest.mark.parametrize("seed", range(12))
def test_each_answer_reaches_the_call_that_was_shown(run, tools, ran, seed):
    rng, saver = random.Random(seed), InMemorySaver()
    commands = [f"{rng.choice(['send', 'send', 'ls'])} {n}" for n in range(5)]
    calls = [rng.choice([bash, task])(command) for command in commands]
    approved = {command for command in commands if rng.random() < 0.5}
    durability = rng.choice(["sync", "async", "exit"])

    def start(script, given):  # Each invocation is made as if by a new process.
        return run(deploy(script, tools, saver, Asks(rng)), given, THREAD, durability=durability)

    state, shown = start([calls, "End."], "Go."), []
    while questions := state.get("__interrupt__"):
        shown += asked(state)
        if rng.random() < 0.3:  # Going on without an answer must not reuse the last one.
            assert asked(start(["End."], None)) == shown[-1:]
        answer = APPROVE if shown[-1] in approved else REJECT
        state = start(["End."], Command(resume=rng.choice([answer, {questions[0].id: answer}])))

    assert shown == [command for command in commands if command.startswith("send")]
    assert sorted(ran) == sorted(one for one in commands if one in approved or one not in shown)
    tasks = sum(call["name"] == "task" for call in calls)
    report = RunReport.from_state(state)
    assert (len(report.tasks), len(report.receipts)) == (tasks, 5 + tasks)
    assert report.total_tokens == 22 + 22 * tasks
    report.receipts.verify()
    ids = [message.tool_call_id for message in state["messages"][2:-1]]
    assert ids == [call["id"] for call in state["messages"][1].tool_calls]


def test_calls_with_one_id_are_kept_apart(run, tools, ran):
    calls = [bash(command) | {"id": "same"} for command in ("send 1", "send 2")]
    agent = deploy([calls, "End."], tools, InMemorySaver())
    run(agent, config=THREAD)
    assert asked(run(agent, Command(resume=REJECT), THREAD)) == ["send 2"]
    run(agent, Command(resume=APPROVE), THREAD)
    assert ran == ["send 2"]


@tool
def confirm(what: str) -> str:
    """Asks twice."""
    return f"{what}: {interrupt(f'{what}?')}, {interrupt(f'{what} again?')}"


def test_tools_that_ask_by_themselves(run):
    calls = [tool_call("confirm", what=what) for what in "ab"]
    agent = deploy([calls, "End."], [confirm], InMemorySaver())
    state = run(agent, config=THREAD)
    while questions := state.get("__interrupt__"):
        state = run(agent, Command(resume=questions[0].value.upper()), THREAD)
    results = [message.text for message in state["messages"][2:4]]
    assert results == ["a: A?, A AGAIN?", "b: B?, B AGAIN?"]


def test_a_call_that_fails_does_not_repeat_an_approved_one(run, tools, ran):
    @tool
    def flaky() -> str:
        """Pauses, and then fails once."""
        interrupt("Now?")
        if "failed" not in ran:
            ran.append("failed")
            raise ConnectionError
        return "Fine."

    calls = [bash("send"), tool_call("flaky")]
    agent = deploy([calls, "End."], [*tools, flaky], InMemorySaver())
    run(agent, config=THREAD)
    run(agent, Command(resume=APPROVE), THREAD)
    with pytest.raises(ConnectionError):
        run(agent, Command(resume="Yes."), THREAD)
    assert run(agent, None, THREAD)["messages"][-1].text == "End."
    assert ran == ["send", "failed"]


def test_a_replay_asks_again(run, tools, ran):
    agent = deploy([[bash("ls"), bash("send")], "End.", "End."], tools, InMemorySaver())
    run(agent, config=THREAD)
    paused = agent.get_state(THREAD).config
    run(agent, Command(resume=APPROVE), THREAD)
    assert asked(run(agent, None, paused)) == ["send"]
    assert ran == ["ls", "send", "ls"]


def test_a_step_that_paused_before_the_harness_takes_its_answer(run, tools):
    saver, calls = InMemorySaver(), [tool_call("confirm", what="a"), bash("ls")]
    node = ToolNode([confirm, *tools])
    bare = loop(MessagesState, model_node(ScriptedModel([calls])), node, checkpointer=saver)
    run(bare, config=THREAD)
    agent = deploy(["End."], [confirm, *tools], saver)
    run(agent, Command(resume="1"), THREAD)
    assert run(agent, Command(resume="2"), THREAD)["messages"][2].text == "a: 1, 2"


def test_an_observer_finishes_the_step(run, tools, ran):
    saver = InMemorySaver()
    run(deploy([[bash("ls"), bash("send")]], tools, saver), config=THREAD)
    state = run(deploy(["End."], tools, saver, mode="observe"), Command(resume=REJECT), THREAD)
    assert (ran, state["messages"][-1].text) == (["ls"], "End.")


def test_state_that_a_finished_call_changed_is_kept(run, tools):
    class AddsNote(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return Command(update={"messages": [handler(request), ("user", "Noted.")]})

        async def awrap_tool_call(self, request, handler):
            return Command(update={"messages": [await handler(request), ("user", "Noted.")]})

    calls = [bash("ls"), bash("send")]
    agent = deploy([calls, "End."], tools, InMemorySaver(), middleware=[AddsNote()])
    run(agent, config=THREAD)
    state = run(agent, Command(resume=APPROVE), THREAD)
    assert [message.text for message in state["messages"]].count("Noted.") == 2


def test_a_node_of_the_users_that_pauses_after_a_task(run, tools):
    harness = Harness(model=ScriptedModel(worker))
    node, model = harness.tool_node(tools), ScriptedModel([task("ls"), "End."])

    def act(state):
        results = node.invoke(state)
        interrupt("Good?")
        return results

    think = model_node(harness.wrap_model(model).bind_tools(tools))
    agent = loop(harness.extend_state(MessagesState), think, act, checkpointer=InMemorySaver())
    run(agent, config=THREAD)
    receipts = RunReport.from_state(run(agent, Command(resume="Yes."), THREAD)).receipts
    assert [receipt.tool_name for receipt in receipts] == ["bash", "task"]
    receipts.verify()


@pytest.mark.parametrize("size", [1, 2, 4])
def test_a_node_of_the_users_that_makes_its_calls_in_batches(run, tools, ran, size):
    harness, commands = Harness(guards=[Asks()]), [f"send {n}" for n in range(4)]
    node, model = harness.tool_node(tools), ScriptedModel([list(map(bash, commands)), "End."])

    def act(state):
        calls = state["messages"][-1].tool_calls
        outputs = [node.invoke(calls[at : at + size]) for at in range(0, 4, size)]
        interrupt({"args": {"command": "review"}})
        return {"messages": [message for output in outputs for message in output["messages"]]}

    think = model_node(harness.wrap_model(model).bind_tools(tools))
    agent = loop(harness.extend_state(MessagesState), think, act, checkpointer=InMemorySaver())
    state = run(agent, config=THREAD)
    for expected in [*commands, "review"]:
        assert asked(state) == [expected]
        state = run(agent, Command(resume=APPROVE), THREAD)
    assert (ran, state["messages"][-1].text) == (commands, "End.")


def test_tools_that_start_langgraphs_tasks(run):
    @tool
    def bash(command: str) -> str:
        """Hands its work to a task."""
        return graph_task(lambda: command.upper())().result()

    async def abash(command):
        return await graph_task(lambda: command.upper())()

    bash.coroutine = abash
    calls = [tool_call("bash", command=command) for command in ("send a", "send b")]
    agent = deploy([calls, "End."], [bash], InMemorySaver())
    run(agent, config=THREAD)
    run(agent, Command(resume=APPROVE), THREAD)
    state = run(agent, Command(resume=APPROVE), THREAD)
    assert [message.text for message in state["messages"][2:4]] == ["SEND A", "SEND B"]


@pytest.mark.parametrize("seed", range(3))
def test_in_a_plain_node_only_one_call_may_ask(run, tools, ran, seed):
    guard = ShellGuardMiddleware(on_warn="ask")
    node = ToolNode(
        tools, wrap_tool_call=guard.wrap_tool_call, awrap_tool_call=guard.awrap_tool_call
    )
    calls = [bash(f"git reset --hard {n}") for n in random.Random(seed).sample(range(4), 4)]
    think = model_node(ScriptedModel([calls, "End."]))
    agent = loop(MessagesState, think, node, checkpointer=InMemorySaver())
    shown = asked(run(agent, config=THREAD))
    state = run(agent, Command(resume=APPROVE), THREAD)
    assert ran == shown
    assert sum("Make it again, alone" in message.text for message in state["messages"]) == 3
    stored = [w[2] for one in agent.checkpointer.list(THREAD) for w in one.pending_writes]
    assert fixture("asker-v1.json").keys() in [one.keys() for one in stored if type(one) is dict]


def fixture(name):
    return json.loads((Path(__file__).parents[1] / "fixtures" / name).read_text())


def test_a_step_that_was_paused_in_version_1_resumes(run, tools, ran):
    """The fixture has the last checkpoint of each namespace. The call of `ls` had finished."""
    saver = InMemorySaver()
    for namespace, packed in fixture("parallel-calls-v1.json").items():
        checkpoint, metadata, writes = saver.serde.loads_typed(("msgpack", b64decode(packed)))
        place = {"configurable": {**THREAD["configurable"], "checkpoint_ns": namespace}}
        place = saver.put(place, checkpoint, metadata, checkpoint["channel_versions"])
        for task_id in dict.fromkeys(write[0] for write in writes):
            saver.put_writes(place, [write[1:] for write in writes if write[0] == task_id], task_id)
    agent = deploy(["End."], tools, saver)
    assert asked(run(agent, Command(resume=REJECT), THREAD)) == ["send 2"]
    report = RunReport.from_state(run(agent, Command(resume=APPROVE), THREAD))
    assert (ran, len(report.receipts), report.total_tokens) == (["send 2"], 4, 44)
    report.receipts.verify()
