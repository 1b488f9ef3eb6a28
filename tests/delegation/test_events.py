"""What can be seen of a task: events, streamed tokens, usage and its transcript."""

import asyncio
import json

import pytest
from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.messages import AIMessageChunk
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph.types import Command

from deerflow_core import RunReport
from deerflow_core.testing import tool_call
from teams import (
    GO,
    THREAD,
    Gate,
    answers,
    ask,
    both_stacks,
    brief_of,
    by_brief,
    echo,
    every_stack,
    plays,
    saving,
    task,
    team,
    worker,
)


def usage(calls):
    return {"input_tokens": 100 * calls, "output_tokens": 10 * calls, "total_tokens": 110 * calls}


def two_turns():
    return plays(tool_call("echo", text="x"), "ok")


@every_stack
def test_a_tasks_events(run, stack):
    agent = team(worker(two_turns(), echo), task("look") | {"id": "c1"}, stack=stack)
    events = run.stream(agent, stream_mode="custom")

    json.dumps(events)
    common = {"task_id": "c1", "subagent_type": "worker", "model_name": "scripted"}
    assert events[0] == {"type": "task_started", "description": "look", **common}
    assert events[-1] == {"type": "task_completed", "result": "ok", "usage": usage(2), **common}
    assert [
        (e["type"], e["message"]["type"], e["message_index"], e["total_messages"], e["usage"])
        for e in events[1:-1]
    ] == [
        ("task_running", "ai", 1, 1, usage(1)),
        ("task_running", "tool", 2, 2, usage(1)),
        ("task_running", "ai", 3, 3, usage(2)),
    ]


@both_stacks
def test_events_come_while_the_child_runs(stack):
    def events(agent):
        yield from agent.stream(GO, stream_mode="custom")

    async def aevents(agent):
        async for event in agent.astream(GO, stream_mode="custom"):
            release(event)

    def release(event):
        seen.append(event["type"])
        if event["type"] == "task_running":
            gate.opened.set()

    for is_async in (False, True):
        gate, seen = Gate(), []
        agent = team(
            worker(plays(tool_call("wait"), "ok"), gate.tool), stack=stack, timeout_seconds=20
        )
        if is_async:
            asyncio.run(aevents(agent))
        else:
            list(map(release, events(agent)))
        assert seen[-1] == "task_completed"


@both_stacks
def test_each_task_has_one_closing_event(run, stack):
    gate = Gate()
    child = by_brief({"broken": [RuntimeError("down")], "slow": [tool_call("wait")]})
    specs = [worker(child), worker(child, gate.tool, name="slow", timeout_seconds=0.7)]
    calls = task("broken"), task("slow", "slow"), task(agent="nobody")
    events = run.stream(team(specs, *calls, stack=stack), stream_mode="custom")
    gate.opened.set()

    ends = {e["type"]: (e["error"], e["usage"]) for e in events if "error" in e}
    assert ends == {
        "task_failed": ("down", None),
        "task_timed_out": ("Execution timed out after 0.7 seconds", usage(1)),
    }
    assert len(events) == 5


@both_stacks
def test_a_resumed_task_does_not_repeat_its_messages(run, stack):
    agent = team(worker(plays(tool_call("ask"), "ok"), ask), stack=stack, agent=saving())
    before = run.stream(agent, config=THREAD, stream_mode="custom")
    (asked,) = agent.get_state(THREAD).interrupts
    after = run.stream(agent, Command(resume="yes"), THREAD, stream_mode="custom")

    assert (before[-1]["type"], before[-1]["interrupt_ids"]) == ("task_paused", [asked.id])
    assert [e["message_index"] for e in before + after if "message" in e] == [1, 2, 3]
    assert after[-1]["usage"] == usage(2)


@both_stacks
def test_callbacks_get_the_events_and_each_model_call_once(run, stack):
    class Listener(BaseCallbackHandler):
        def on_custom_event(self, name, data, **_):
            heard.append(name)

    heard, counter = [], UsageMetadataCallbackHandler()
    run(team(worker(plays("ok")), stack=stack), config={"callbacks": [Listener(), counter]})
    assert heard == ["task_started", "task_running", "task_completed"]
    assert counter.usage_metadata["scripted"]["total_tokens"] == 330


@both_stacks
def test_streamed_tokens_name_their_task(run, stack):
    calls = [task(f"answer of {id}") | {"id": id} for id in ("c1", "c2")]
    agent = team(worker(plays(brief_of)), *calls, stack=stack)

    texts = {}
    for _, (chunk, about) in run.stream(agent, stream_mode="messages", subgraphs=True):
        if isinstance(chunk, AIMessageChunk) and about.get("lc_agent_name") == "worker":
            call = about["lc_tool_call_id"]
            texts[call] = texts.get(call, "") + chunk.text
    assert texts == {"c1": "answer of c1", "c2": "answer of c2"}

    plain = run.stream(agent, stream_mode="messages")
    assert "".join(c.text for c, _ in plain if isinstance(c, AIMessageChunk)) == "done"


@both_stacks
def test_a_childs_own_events_stream_with_subgraphs(run, stack):
    @tool
    def shout() -> str:
        """Writes to the stream."""
        get_stream_writer()({"type": "mine"})
        return "ok"

    agent = team(worker(plays(tool_call("shout"), "ok"), shout), stack=stack)
    chunks = run.stream(agent, stream_mode="custom", subgraphs=True)
    assert {event["type"]: len(where) for where, event in chunks} == {
        "task_started": 0,
        "task_running": 0,
        "mine": 1,
        "task_completed": 0,
    }


@both_stacks
def test_the_updates_stream_keeps_its_shape(run, stack):
    updates = run.stream(team(worker(plays("ok")), stack=stack), stream_mode="updates")
    assert [list(update) for update in updates] == [["model"], ["tools"], ["model"]]
    assert all("messages" in value for update in updates for value in update.values())


@every_stack
def test_usage_records_add_up(run, stack):
    state = run(team(worker(two_turns(), echo), task("a"), task("b"), stack=stack))

    ids = set()
    for answer in answers(state):
        records = answer.additional_kwargs["subagent_usage_records"]
        assert answer.additional_kwargs["subagent_token_usage"] == usage(2)
        ids |= {record.pop("source_run_id") for record in records}
        assert records == [{"caller": "subagent:worker", "model_name": "scripted", **usage(1)}] * 2
    assert len(ids) == 4
    assert state["messages"][1].usage_metadata == usage(1)
    assert RunReport.from_state(state).total_tokens == 660


@every_stack
def test_usage_is_merged_once_into_the_dispatching_message(run, stack):
    def call(prompt):
        return tool_call("task", description="x", prompt=prompt, subagent_type="worker")

    lead = plays([call("a"), call("b")], tool_call("echo", text="x"), "done")
    options = {"tools": [echo], "dialect": "deerflow", "agent": saving()}
    agent = team(worker(two_turns(), echo), lead=lead, stack=stack, **options)
    run(agent, config=THREAD)
    state = run(agent, config=THREAD)

    replies = [m.usage_metadata["total_tokens"] for m in state["messages"] if m.type == "ai"]
    assert replies == [550, 110, 110] * 2
    assert all(a.additional_kwargs["subagent_token_usage_attributed"] for a in answers(state))
    report = RunReport.from_state(state)
    assert (report.total_tokens, report.thread_tokens) == (770, 1540)


@both_stacks
@pytest.mark.parametrize("by", ["namespace", "id"])
def test_a_checkpointer_has_each_transcript(run, stack, by):
    child = plays(lambda r: tool_call("echo", text=brief_of(r)), "ok")
    agent = team(worker(child, echo), task("a"), task("b"), stack=stack, agent=saving())
    report = RunReport.from_state(run(agent, config=THREAD))

    for ended, brief in zip(report.tasks, "ab", strict=True):
        if by == "namespace":
            where = {"thread_id": "1", "checkpoint_ns": ended.namespace}
            saved = agent.checkpointer.get_tuple({"configurable": where})
        else:
            (saved,) = agent.checkpointer.list(
                THREAD, filter={"deerflow_task_id": ended.id}, limit=1
            )
        messages = saved.checkpoint["channel_values"]["messages"]
        assert [message.text for message in messages] == [brief, "", brief, "ok"]
