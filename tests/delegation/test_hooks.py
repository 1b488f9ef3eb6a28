"""Delegation beside hooks that write state, retry a task, or narrow the tools."""

import json
from pathlib import Path
from typing import NotRequired

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents import middleware as lc
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

import features
from deerflow_core import Harness, RunReport, StateError
from deerflow_core.testing import ScriptedModel, tool_call
from teams import (
    THREAD,
    answers,
    by_brief,
    compiled,
    echo,
    forever,
    plays,
    resume,
    saving,
    statuses,
    task,
    team,
    worker,
)

APPROVE = {"decisions": [{"type": "approve"}]}
STOPPED = json.loads((Path(__file__).parents[1] / "fixtures/stopped-task-v1.json").read_text())
placings = pytest.mark.parametrize("place", ["inside", "before", "after"])


def beside(hook, place="inside"):
    return {
        "inside": lambda ours: [Harness(subagents=ours, middleware=[hook])],
        "before": lambda ours: [hook, Harness(subagents=ours)],
        "after": lambda ours: [ours, hook],
    }[place]


class Noted(AgentState):
    note: NotRequired[str]


@tool
def note(runtime: ToolRuntime) -> Command:
    """Writes the note."""
    result = ToolMessage("ok", tool_call_id=runtime.tool_call_id)
    return Command(update={"note": "child", "messages": [result]})


def noting(stack="harness"):
    spec = worker(plays(tool_call("note"), "ok"), note)
    return team(spec, task("a"), task("b"), stack=stack, agent={"state_schema": Noted, **saving()})


class NotesEachCall(lc.AgentMiddleware):
    def wrap_model_call(self, request, handler):
        return self._noted(handler(request))

    async def awrap_model_call(self, request, handler):
        return self._noted(await handler(request))

    def _noted(self, response):
        return lc.ExtendedModelResponse(response, Command(update={"note": response.result[0].text}))


@placings
def test_a_model_hook_may_write_a_key_that_parallel_tasks_changed(run, place):
    assert run(noting(beside(NotesEachCall(), place)), config=THREAD)["note"] == "done"


def test_a_hooks_later_write_outlasts_a_tasks(run):
    @lc.before_model
    def later(state, runtime):
        return {"note": "hook"} if state["messages"][-1].name == "task" else None

    assert run(noting(beside(later, "before")), config=THREAD)["note"] == "hook"


@pytest.mark.parametrize(("update", "kept"), [({"note": "caller"}, "caller"), ({}, "child")])
def test_a_callers_later_write_outlasts_a_tasks(run, update, kept):
    agent = noting()
    run(agent, config=THREAD, interrupt_after=["tools"])
    # The update counts as the model's, and older releases give that node no edge to itself.
    loops = any(edge.source == edge.target == "model" for edge in agent.get_graph().edges)
    agent.update_state(THREAD, update, as_node=None if loops else "tools")
    assert run(agent, None, THREAD)["note"] == kept


class RetriesTasks(lc.AgentMiddleware):
    def wrap_tool_call(self, request, handler):
        result = handler(request)
        return handler(request) if result.status == "error" else result

    async def awrap_tool_call(self, request, handler):
        result = await handler(request)
        return await handler(request) if result.status == "error" else result


def retrying(kind="spec", place="inside"):
    """A first attempt that fails at its second turn, and a second that asks before it sends."""
    sent = []

    @tool
    def send(to: str) -> str:
        """Notes a recipient."""
        sent.append(to)
        return "sent"

    script = [forever, RuntimeError("503"), tool_call("send", to="shown"), "ok"]
    model, rules = ScriptedModel(script, usage=(100, 10)), {"send": True}
    graph = create_agent(model, [send, echo], middleware=[lc.HumanInTheLoopMiddleware(rules)])
    spec = {
        "spec": worker(model, send, echo, interrupt_on=rules),
        "graph": compiled(graph),
        "runnable": compiled(RunnableLambda(lambda state: state) | graph),
    }[kind]
    return team(spec, stack=beside(RetriesTasks(), place), agent=saving()), sent


@placings
@pytest.mark.parametrize("kind", ["spec", "graph", "runnable"])
@pytest.mark.parametrize("by_id", [False, True])
def test_a_failed_attempt_does_not_take_the_next_ones_approval(run, kind, place, by_id):
    agent, sent = retrying(kind, place)
    paused = run(agent, config=THREAD)
    state = run(agent, resume(paused, APPROVE) if by_id else Command(resume=APPROVE), THREAD)
    assert (sent, answers(state)[0].text) == (["shown"], "ok")
    report = RunReport.from_state(state)
    assert [(one.status, one.error) for one in report.tasks] == [
        ("failed", "503"),
        ("completed", None),
    ]
    assert report.total_tokens == 550


def with_record(run, record):
    """Resumes a run whose record of the failed attempt has been replaced."""
    agent, sent = retrying()
    paused, saver = run(agent, config=THREAD), agent.checkpointer
    (place,) = [(w, k) for w in saver.writes.values() for k in w if w[k][1] == "__return__"]
    writes, key = place
    assert saver.serde.loads_typed(writes[key][2]).keys() == record.keys()
    writes[key] = (*writes[key][:2], saver.serde.dumps_typed(record), *writes[key][3:])
    return run(agent, resume(paused, APPROVE), THREAD), sent


def test_a_stopped_tasks_record_of_version_1_opens(run):
    state, sent = with_record(run, STOPPED)
    first = RunReport.from_state(state).tasks[0]
    assert (first.status, first.error, sent) == ("timed_out", STOPPED["error"], ["shown"])
    with pytest.raises(StateError, match="version 2"):
        with_record(run, STOPPED | {"version": 2})


def remembering(name):
    def recite(request):
        return ",".join(m.text for m in request.messages if m.type == "human")

    return compiled(create_agent(ScriptedModel(recite), checkpointer=True), name=name)


def test_each_child_that_remembers_has_its_own_memory_and_one_task_a_reply(run):
    lead = plays(
        [task("a", "one"), task("b", "one"), task("c", "two")],
        [task("d", "one"), task("e", "two")],
        "done",
    )
    agent = team([remembering("one"), remembering("two")], lead=lead, agent=saving())
    first, refused, *others = [answer.text for answer in answers(run(agent, config=THREAD))]
    assert refused.startswith("Not started: one takes one task a reply")
    assert [first, *others] == ["a", "c", "a,d", "c,e"]


@pytest.mark.parametrize(
    ("hook", "ending", "error"),
    [
        (lc.ModelCallLimitMiddleware(run_limit=1), "ok", "Model call limits exceeded"),
        (lc.ModelRetryMiddleware(max_retries=0), RuntimeError("503"), "Model call failed after"),
    ],
)
def test_a_child_that_langchain_stops_has_failed_and_keeps_its_work(run, hook, ending, error):
    finding = AIMessage("Found 42.", tool_calls=[tool_call("echo", text="x")])
    spec = worker(ScriptedModel([finding, ending]), echo, middleware=[hook])
    state = run(team(spec))
    assert statuses(state) == ["failed"]
    assert error in answers(state)[0].text
    assert answers(state)[0].text.endswith("Found 42.")


def test_a_reply_with_a_malformed_call_is_no_final_answer(run):
    broken = {"name": "echo", "args": "{", "id": "1", "error": None}
    spec = worker(ScriptedModel([AIMessage("Let me look.", invalid_tool_calls=[broken])]), echo)
    assert answers(run(team(spec)))[0].additional_kwargs["subagent_result_is_final"] is False


def general(hook, place, tools):
    model = by_brief({"go": [task("a", "general-purpose"), "done"], "a": [forever, "ok"]})
    return team([], lead=model, tools=tools, stack=beside(hook, place)), model


def test_a_selector_that_always_includes_task_works_in_children(run):
    class Picker(ScriptedModel):
        def with_structured_output(self, *_, **__):
            return RunnableLambda(lambda _: {"tools": ["echo"]})

    selector = lc.LLMToolSelectorMiddleware(model=Picker([]), always_include=["task"])
    assert statuses(run(general(selector, "inside", [echo, note])[0])) == ["completed"]


@features.tool_search
@pytest.mark.filterwarnings("ignore:.*is in beta")
@pytest.mark.parametrize("place", ["inside", "before"])
def test_a_child_is_not_offered_a_search_for_tools_that_it_lacks(run, place):
    agent, model = general(lc.ToolSearchMiddleware(searchable_tools=["note"]), place, [echo, note])
    assert statuses(run(agent)) == ["completed"]
    lead, child = model.requests[:2]
    assert "tool_search" in lead.tool_names
    assert set(child.tool_names) == {"echo", "read_output"}
