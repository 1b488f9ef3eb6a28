"""A batch in a run that pauses, fails, is cancelled or is killed.

Run as a script, this file is one process of such a run.
"""

import asyncio
import json
import os
import random
import re
import signal
import subprocess
import sys
from collections import Counter
from contextlib import closing
from itertools import islice
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import messages_from_dict
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

import own_graphs
from batches import batch, crew, exporting, lines_of, of_last_output, summaries, turns_of
from deerflow_core import (
    Guard,
    Harness,
    RunReport,
    SubAgentMiddleware,
    TokenBudgetMiddleware,
    ToolOutputMiddleware,
    _native,
)
from deerflow_core.testing import tool_call
from teams import (
    GO,
    THREAD,
    ask,
    both_stacks,
    brief_of,
    by_brief,
    cancel_when_waiting,
    compiled,
    echo,
    every_stack,
    plays,
    resume,
    saving,
    task,
    turn_of,
    worker,
)

FIXTURE = Path(__file__).parent.parent / "fixtures" / "batch-log-v1.json"
ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id")
ITEMS = list("abcdefgh")
ECHO = tool_call("echo", text="x")


def repeat(request):
    return request.messages[-1].text.split("\n")[0]


def asking(*who):
    """Each item calls `echo`. These then ask a question, and answer with what they are told."""
    return by_brief(
        lambda item: [ECHO, *[tool_call("ask", question=item)] * who.count(item), repeat]
    )


def assert_exact(state, child, lead):
    report = RunReport.from_state(state)
    assert set(turns_of(child).values()) == {1}
    assert report.total_tokens == 110 * (len(child.requests) + len(lead.requests))
    assert len({one.id for one in report.tasks}) == len(report.tasks)
    report.receipts.verify()
    return report


@every_stack
@pytest.mark.parametrize("by_id", [True, False])
def test_an_items_question_pauses_the_run_and_says_who_asks(run, stack, by_id):
    child, lead, memory = asking("d"), plays(batch(ITEMS), "done"), saving()

    def agent():  # Nothing but the checkpointer lasts from one invocation to the next.
        return crew(
            worker(child, echo, ask), lead=lead, stack=stack, agent=memory, max_concurrent=2
        )

    paused = run(agent(), "go", THREAD)
    (question,) = paused["__interrupt__"]
    asker = question.value["subagent"]
    assert (asker["name"], asker["item"], _native.live_tasks()) == ("worker", 3, 0)

    state = run(agent(), resume(paused, "yes") if by_id else Command(resume="yes"), THREAD)
    assert [one["result"] for one in lines_of(state)] == [*list("xxx"), "yes", *list("xxxx")]
    report = assert_exact(state, child, lead)
    assert report.tasks[3].id == asker["task_id"]
    assert len(report.receipts) == (0 if stack in ("alone", "no guards") else 10)


@pytest.mark.parametrize("seed", range(6))
def test_each_item_gets_its_own_answers_in_any_order(run, seed):
    rng = random.Random(seed)
    askers = rng.choices(ITEMS, k=6)
    child, lead = asking(*askers), plays([batch(ITEMS[:5]), batch(ITEMS[5:])], "done")
    stack, durability = rng.choice(["alone", "harness"]), rng.choice(["sync", "async", "exit"])
    spec = worker(child, echo, ask)
    agent = crew(spec, lead=lead, stack=stack, agent=saving(), max_concurrent=rng.randint(1, 4))
    state = run(agent, "go", THREAD, durability=durability)
    while questions := state.get("__interrupt__"):
        chosen = rng.sample(questions, rng.randint(1, len(questions)))
        given = {one.id: one.value["question"].upper() for one in chosen}
        state = run(agent, Command(resume=given), THREAD, durability=durability)

    found = {one["item"]: one["result"] for at in (0, 1) for one in lines_of(state, at)}
    assert found == {item: item.upper() if item in askers else "x" for item in ITEMS}
    assert_exact(state, child, lead)


def test_the_leads_approval_rule_holds_in_items(run, ran):
    child = plays(lambda request: own_graphs.bash(f"touch {brief_of(request)}"), "ok")
    rule = HumanInTheLoopMiddleware({"bash": True})
    agent = crew(
        worker(child, own_graphs.shell_tool(ran)),
        batch(["a", "b"]),
        stack=lambda ours: [Harness(subagents=ours, middleware=[rule])],
        agent=saving(),
    )
    first, second = run(agent, "go", THREAD)["__interrupt__"]
    decisions = {first.id: "reject", second.id: "approve"}
    given = {key: {"decisions": [{"type": kind}]} for key, kind in decisions.items()}
    run(agent, Command(resume=given), THREAD)
    assert ran == ["touch b"]


def test_placeholders_and_stored_outputs_outlast_a_pause(run, ran):
    emails = [f"{name}.keller@fastmail.com" for name in ("ann", "bob", "eve")]

    @tool
    def send(to: str) -> str:
        """Sends."""
        ran.append(to)
        return "sent\n" * 5000

    def script(brief):
        address = re.search(r"\[EMAIL_\w+\]", brief)[0]
        return [*[tool_call("ask")] * ("2" in brief[:10]), tool_call("send", to=address), repeat]

    def read(request):
        ref = re.search(r"out_\w+", lines_of({"messages": request.messages})[0]["result"])[0]
        return tool_call("read_output", ref=ref)

    export = exporting("\n".join(json.dumps({"n": n, "to": to}) for n, to in enumerate(emails)))
    memory = saving()

    def agent():
        output = ToolOutputMiddleware(tool_thresholds={"export": 1}, preview_chars=500)
        return crew(
            worker(by_brief(script), ask, send),
            *(tool_call("export"), of_last_output(), read),
            stack=lambda ours: [Harness(subagents=ours, tool_output=output)],
            tools=[export],
            agent=memory,
            max_concurrent=1,
        )

    state = run(agent(), resume(run(agent(), "go", THREAD), "yes"), THREAD)
    assert ran == emails
    assert state["messages"][-2].text.startswith("sent")
    assert RunReport.from_state(state).guards["pii"] == {"email": 3}


def test_the_budget_knows_of_finished_items_before_anything_else_starts(run):
    items, memory = [str(n) for n in range(60)], saving()
    child = by_brief(lambda n: [*[tool_call("ask")] * (n == "12"), "ok"], usage=(900, 100))

    def agent():
        budget = TokenBudgetMiddleware(run_limit=20_000)
        return crew(
            worker(child, ask),
            batch(items),
            stack=lambda ours: [Harness(subagents=ours, token_budget=budget)],
            agent=memory,
        )

    state = run(agent(), resume(run(agent(), "go", THREAD), "yes"), THREAD)
    assert 12_000 < RunReport.from_state(state).total_tokens == 1000 * len(child.requests) + 220
    assert len(child.requests) < 20


def built(build, child, lead, **options):
    spec = worker(child, echo, ask)
    ours = SubAgentMiddleware(subagents=[spec], batch=True, max_concurrent=1)
    harness = Harness(subagents=ours, **options)
    if build is create_agent:
        return create_agent(lead, middleware=[harness], **saving())
    return build(harness, lead, [echo], **saving())


BUILDERS = [create_agent, own_graphs.by_hand, own_graphs.react]


@pytest.mark.parametrize("build", BUILDERS)
def test_a_batch_beside_a_task_that_pauses_is_counted_once(run, build):
    child, lead = asking("c", "t", "t"), plays([batch(ITEMS[:4]), task("t")], "done")
    agent = built(build, child, lead)
    state = run(agent, "go", THREAD)
    while "__interrupt__" in state:
        state = run(agent, resume(state, "yes"), THREAD)
    names = Counter(one.tool_name for one in assert_exact(state, child, lead).receipts)
    assert names == {"echo": 5, "ask": 3, "batch_task": 1, "task": 1}


@pytest.mark.parametrize("build", [create_agent, own_graphs.by_hand])
def test_after_new_input_its_spend_and_receipts_still_count(run, build):
    child, lead = asking("d"), by_brief({"go": [batch(ITEMS)], "stop": ["ok"]})
    agent = built(build, child, lead)
    run(agent, "go", THREAD)
    for _ in range(2):
        report = RunReport.from_state(run(agent, "stop", THREAD))
        assert report.thread_tokens == 110 * (8 + len(lead.requests))
        assert (report.total_tokens, report.tasks) == (110, [])
        assert [one.tool_name for one in report.receipts] == ["echo"] * 4
        report.receipts.verify()


def test_a_batch_that_has_ended_is_not_counted_again_in_a_later_run(run):
    agent = built(
        own_graphs.by_hand, asking(), by_brief({"go": [batch(["a"]), "ok"], "no": ["ok"]})
    )
    run(agent, "go", THREAD)
    assert RunReport.from_state(run(agent, "no", THREAD)).thread_tokens == 110 * 5


def test_a_batch_that_is_refused_as_it_resumes_keeps_what_it_had_done(run):
    class Closing(Guard):
        is_closed = False

        def before_tool(self, call):
            return call.refuse("Closed.") if self.is_closed else None

    child, lead, guard = asking("d"), plays(batch(ITEMS), "done"), Closing()
    agent = built(create_agent, child, lead, guards=[guard])
    paused, guard.is_closed = run(agent, "go", THREAD), True
    state = run(agent, resume(paused, "yes"), THREAD)

    report = assert_exact(state, child, lead)
    assert [(one.item, one.status) for one in report.tasks] == [
        *((n, "completed") for n in range(3)),
        (3, "cancelled"),
    ]
    assert [one.tool_name for one in report.receipts] == [*["echo"] * 4, "batch_task"]
    assert "not undone" in summaries(state)[0].text


@both_stacks
def test_a_cancelled_batch_goes_on_where_it_was(run, stack, gate):
    child = by_brief(lambda item: [tool_call("wait") if item == "d" else ECHO, "ok"])
    lead = plays(batch(ITEMS), "done")
    spec = worker(child, echo, gate.tool)
    agent = crew(spec, lead=lead, stack=stack, agent=saving(), max_concurrent=1)
    cancel_when_waiting(agent, gate)
    assert (len(child.requests), _native.live_tasks()) == (7, 0)

    gate.opened.set()
    assert len(assert_exact(run(agent, None, THREAD), child, lead).tasks) == 8


def test_closing_the_stream_stops_the_batch():
    child = plays("ok", delay=0.01)
    stream = crew(child, batch(ITEMS * 100), max_concurrent=2).stream(GO, stream_mode="custom")
    next(one for one in stream if one["type"] == "task_completed")
    stream.close()
    assert len(child.requests) < 400
    assert _native.live_tasks() == 0


@pytest.mark.parametrize("seed", range(4))
def test_however_often_its_stream_is_closed_each_item_completes_once(seed):
    rng, completed, given = random.Random(seed), Counter(), GO
    child, lead = plays(ECHO, "ok", delay=0.002), plays(batch(ITEMS * 2), "done")
    agent = crew(worker(child, echo), lead=lead, agent=saving(), max_concurrent=4)
    while given or (state := agent.get_state(THREAD)).values["messages"][-1].text != "done":
        with closing(agent.stream(given, THREAD, stream_mode="custom")) as stream:
            events = islice(stream, rng.randrange(5, 30))
            completed.update(one["item"] for one in events if one["type"] == "task_completed")
        given = None

    report = RunReport.from_state(state.values)
    assert set(completed.values()) <= {1}
    assert sum(one.usage.calls for one in report.tasks) == len(child.requests) == 32
    assert len(report.receipts) == 17


def test_after_an_error_no_finished_item_is_repeated(run):
    class Faltering(InMemorySaver):
        starts = 0

        def put_writes(self, config, writes, task_id, task_path=""):
            self.starts += task_id.endswith(":start")
            if self.starts == 5 and task_id.endswith(":start"):
                raise OSError("down")
            return super().put_writes(config, writes, task_id, task_path)

    child, lead = asking(), plays(batch(ITEMS), "done")
    memory = {"checkpointer": Faltering()}
    agent = crew(worker(child, echo), lead=lead, agent=memory, max_concurrent=3)
    with pytest.raises(OSError, match="down"):
        run(agent, "go", THREAD)
    assert len(assert_exact(run(agent, None, THREAD), child, lead).receipts) == 9


@pytest.mark.parametrize("is_resumed", [True, False])
def test_a_compiled_sub_agents_batch_is_counted_once(run, is_resumed):
    child, middle = asking("b"), plays(batch(ITEMS[:3]), "ok")
    lead = by_brief({"go": [task(), "done"], "stop": ["ok"]})
    inner = crew(worker(child, echo, ask), lead=middle)
    agent = crew(compiled(inner), lead=lead, agent=saving())
    paused = run(agent, "go", THREAD)
    report = RunReport.from_state(
        run(agent, resume(paused, "yes") if is_resumed else "stop", THREAD)
    )
    assert set(turns_of(child).values()) == {1}
    assert report.thread_tokens == 110 * sum(len(one.requests) for one in (child, middle, lead))
    assert [one.tool_name for one in report.receipts].count("echo") == 3


def test_a_log_of_version_1_is_written_and_read(run):
    child = asking("b")
    agent = built(create_agent, child, plays(batch(["a", "b"]), "done"))
    paused, saver = run(agent, "go", THREAD), agent.checkpointer
    (page,) = (one for one in saver.list(THREAD) if one.metadata["source"] == "update")
    stored = json.loads(FIXTURE.read_text())
    saver.writes.pop(tuple(page.config["configurable"][key] for key in ADDRESS))
    by_kind = {(old["task"]["item"], "end" in old): old for old in stored}
    for name, key, new in page.pending_writes:
        old = by_kind.pop((new["task"]["item"], "end" in new))
        assert (new.keys(), new["task"].keys()) == (old.keys(), old["task"].keys())
        if "end" in old:
            assert new["end"].keys() == old["end"].keys()
            (old["end"]["message"],) = messages_from_dict([old["end"]["message"]])
        saver.put_writes(page.config, [(key, old | {"task": new["task"]})], name)

    state = run(agent, resume(paused, "yes"), THREAD)
    assert [one["result"] for one in lines_of(state)] == ["From the fixture.", "yes"]
    assert RunReport.from_state(state).total_tokens == 110 * 7


@pytest.mark.skipif(sys.platform == "win32", reason="It has no SIGKILL.")
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_after_a_kill_another_process_repeats_no_finished_item(tmp_path, mode):
    def process(action):
        path = {"LANGGRAPH_STRICT_MSGPACK": "true", "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, __file__, mode, action]
        return subprocess.run(
            command, cwd=tmp_path, env=os.environ | path, capture_output=True, timeout=100
        )

    assert process("start").returncode == -signal.SIGKILL
    done = process("continue")
    assert not done.stderr
    sent = Counter((tmp_path / "log").read_text().split())
    assert sent == {address: 1 + (address == ADDRESSES[5]) for address in ADDRESSES}
    assert json.loads(done.stdout) == {"tokens": 110 * 19, "receipts": 10, "results": ADDRESSES}


ADDRESSES = [f"{name}.keller@fastmail.com" for name in ITEMS]


def main(mode, action):
    @tool
    def send(to: str) -> str:
        """Sends."""
        with Path("log").open("a") as log:
            log.write(to + "\n")
        if action == "start" and to == ADDRESSES[5]:
            os.kill(os.getpid(), signal.SIGKILL)
        return "sent"

    def reply(request):
        return brief_of(request) if turn_of(request) else tool_call("send", to=brief_of(request))

    def agent(saver):
        output = ToolOutputMiddleware(tool_thresholds={"export": 1})
        return crew(
            worker(plays(reply), send),
            *(tool_call("export"), of_last_output()),
            stack=lambda ours: [Harness(subagents=ours, tool_output=output)],
            tools=[exporting(json.dumps(ADDRESSES))],
            agent={"checkpointer": saver},
            max_concurrent=1,
        )

    async def arun():
        async with AsyncSqliteSaver.from_conn_string("thread.db") as saver:
            return await agent(saver).ainvoke(given, THREAD, durability="sync")

    given = GO if action == "start" else None
    if mode == "async":
        state = asyncio.run(arun())
    else:
        with SqliteSaver.from_conn_string("thread.db") as saver:
            state = agent(saver).invoke(given, THREAD, durability="sync")
    report = RunReport.from_state(state)
    report.receipts.verify()
    results = [one["result"] for one in lines_of(state)]
    end = {"tokens": report.total_tokens, "receipts": len(report.receipts), "results": results}
    sys.stdout.write(json.dumps(end))


if __name__ == "__main__":
    main(*sys.argv[1:])
