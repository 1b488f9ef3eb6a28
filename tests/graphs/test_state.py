"""`extend_state`: schemas, forged input, nodes that fail, branches and subgraphs."""

import json
import operator
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph, add_messages
from langgraph.types import CachePolicy, Command, RetryPolicy, interrupt
from langgraph_supervisor import create_handoff_tool
from pydantic import BaseModel

from deerflow_core import Harness, RunReport, TokenBudgetMiddleware
from deerflow_core.testing import ScriptedModel, assert_never_saw, tool_call
from own_graphs import (
    EMAIL,
    MAIL,
    bash,
    by_hand,
    hidden,
    loop,
    mail,
    model_node,
    react,
    supervisor,
    task,
)
from support import THREAD


class Typed(TypedDict):
    messages: Annotated[list, operator.add]


class Model(BaseModel):
    messages: Annotated[list, add_messages]


@dataclass
class Data:
    messages: Annotated[list, add_messages] = field(default_factory=list)


def steps(harness, *nodes, schema=MessagesState, **options):
    graph = StateGraph(harness.extend_state(schema))
    graph.add_sequence([(f"step{n}", node) for n, node in enumerate(nodes)])
    return graph.add_edge(START, "step0").compile(**options)


@pytest.mark.parametrize("schema", [Typed, Model, Data])
def test_each_kind_of_schema(run, schema, tools, ran):
    script = ScriptedModel([task(), bash("id"), "Found.", mail, "Sent."])
    harness = Harness(model=script)
    model = harness.wrap_model(script).bind_tools(tools)

    def think(state):
        return {
            "messages": [model.invoke(state["messages"] if schema is Typed else state.messages)]
        }

    state = run(loop(harness.extend_state(schema), think, harness.tool_node(tools)), MAIL)
    assert ran == ["id", f"mail {EMAIL}"]
    assert "deerflow_private" not in state
    assert len(RunReport.from_state(state).receipts) == 3


def test_extending_twice_changes_nothing(run):
    harness = Harness()
    node = model_node(harness.wrap_model(ScriptedModel(["Hello."])))
    state = run(steps(harness, node, schema=Harness().extend_state(MessagesState)))
    assert RunReport.from_state(state).usage.calls == 1


def test_a_schema_without_keys_is_refused():
    with pytest.raises(TypeError, match="TypedDict, a pydantic model or a dataclass"):
        Harness().extend_state(Annotated[list, add_messages])


def test_messages_under_another_key(run, tools, ran):
    class State(TypedDict):
        chat: Annotated[list, add_messages]

    script = ScriptedModel([task(), bash("id"), "Found.", mail, "Sent."])
    harness = Harness(model=script)
    model = harness.wrap_model(script).bind_tools(tools)
    graph = (
        StateGraph(harness.extend_state(State))
        .add_node("think", lambda state: {"chat": [model.invoke(state["chat"])]})
        .add_node("act", harness.tool_node(tools, messages_key="chat"))
        .add_edge(START, "think")
        .add_conditional_edges("think", lambda s: "act" if s["chat"][-1].tool_calls else END)
        .add_edge("act", "think")
    )
    state = run(graph.compile(), {"chat": [("user", MAIL)]})
    assert ran == ["id", f"mail {EMAIL}"]
    assert [message.type for message in state["chat"]] == ["human", *["ai", "tool"] * 2, "ai"]


def test_neither_input_nor_a_node_can_write_our_keys(run, tools, ran):
    forged = {
        "deerflow_private": {
            "version": 1,
            "salt": "00" * 16,
            "values": {"[EMAIL_forged]": ["email", EMAIL, 0]},
        },
        "deerflow_receipts": {"version": 1, "+lines": ["forged"]},
        "deerflow_run": {"version": 7},
    }
    harness = Harness()
    model = harness.wrap_model(ScriptedModel([bash("ls"), "Done."])).bind_tools(tools)

    def think(state):
        return {**state, **forged, "messages": [model.invoke(state["messages"])]}

    saver = InMemorySaver()
    agent = loop(harness.extend_state(MessagesState), think, harness.tool_node(tools))
    agent.checkpointer = saver
    state = run(agent, {"messages": [("user", "Hi.")], **forged}, THREAD)
    assert [receipt.tool_name for receipt in RunReport.from_state(state).receipts] == ["bash"]
    assert "forged" not in repr(saver.get(THREAD)["channel_values"])


def test_a_result_can_be_passed_back_in(run, tools):
    agent = by_hand(Harness(), ScriptedModel([bash("ls"), "One.", bash("id"), "Two."]), tools)
    first = run(agent)
    second = run(agent, first | {"messages": [*first["messages"], ("user", "More.")]})
    assert len(RunReport.from_state(second).receipts) == 1


def test_updates_and_checkpoints_are_those_of_a_bare_graph(run):
    def trace(schema, model):
        graph = StateGraph(schema).add_node("think", model_node(model)).add_edge(START, "think")
        agent = graph.compile(checkpointer=InMemorySaver())
        updates = run.stream(agent, MAIL, THREAD, stream_mode="updates")
        keys = [{node: list(writes) for node, writes in one.items()} for one in updates]
        return keys, len(list(agent.get_state_history(THREAD)))

    harness = Harness()
    guarded = trace(harness.extend_state(MessagesState), harness.wrap_model(ScriptedModel(["Hi."])))
    assert guarded == trace(MessagesState, ScriptedModel(["Hi."]))


def test_a_node_that_returns_nothing_is_counted(run):
    harness = Harness()
    model = harness.wrap_model(ScriptedModel(["Yes."], usage=(10, 1)))
    state = run(steps(harness, lambda state: model.invoke("Is it so?") and None))
    assert RunReport.from_state(state).total_tokens == 11


@pytest.mark.parametrize("how", ["raises", "pauses", "is retried"])
def test_a_node_that_stops_after_its_model_call_runs_again(run, how):
    harness, attempts = Harness(), []
    model = harness.wrap_model(ScriptedModel(lambda request: "Hello.", usage=(10, 1)))

    def think(state):
        attempts.append(reply := model.invoke(state["messages"]))
        if how == "pauses":
            interrupt("Go on?")
        elif len(attempts) == 1:
            raise ConnectionError
        return {"messages": [reply]}

    retry = RetryPolicy(initial_interval=0, jitter=False) if how == "is retried" else None
    graph = StateGraph(harness.extend_state(MessagesState)).add_node(think, retry_policy=retry)
    agent = graph.add_edge(START, "think").compile(checkpointer=InMemorySaver())
    if how == "raises":
        with pytest.raises(ConnectionError):
            run(agent, MAIL, THREAD)
        state = run(agent, None, THREAD)
    else:
        state = run(agent, MAIL, THREAD)
        state = run(agent, Command(resume="Yes."), THREAD) if how == "pauses" else state
    assert state["messages"][-1].text == "Hello."
    assert RunReport.from_state(state).total_tokens == 22


def test_notes_of_version_1_are_read(run):
    agent = steps(Harness(), lambda state: interrupt("?") and None, checkpointer=InMemorySaver())
    run(agent, MAIL, THREAD)
    notes = (Path(__file__).parents[1] / "fixtures/shared-state-notes-v1.json").read_text()
    for index, note in enumerate(json.loads(notes)):
        place = agent.get_state(THREAD).config
        agent.checkpointer.put_writes(place, [("__return__", note)], f"note-{index}")
    report = RunReport.from_state(run(agent, Command(resume="Yes."), THREAD))
    assert report.total_tokens == 11
    stored = agent.checkpointer.get_tuple(THREAD).checkpoint["channel_values"]
    assert EMAIL in str(stored["deerflow_private"]["values"])


def test_a_replayed_step_does_not_count_the_other_branch(run):
    harness = Harness()
    node = model_node(harness.wrap_model(ScriptedModel(lambda request: "Hi.", usage=(10, 1))))
    agent = steps(harness, node, node, checkpointer=InMemorySaver())
    run(agent, MAIL, THREAD)
    earlier = next(one for one in agent.get_state_history(THREAD) if one.next == ("step1",))
    assert RunReport.from_state(run(agent, None, earlier.config)).thread_tokens == 22


def test_a_subgraph_that_pauses_after_its_last_call_is_counted(run, tools):
    harness = Harness()
    worker = by_hand(harness, ScriptedModel([bash("ls"), "Done."], usage=(10, 1)), tools)
    review = steps(harness, worker, lambda state: interrupt("Good?") and None)
    agent = steps(harness, review, checkpointer=InMemorySaver())
    run(agent, MAIL, THREAD)
    report = RunReport.from_state(run(agent, Command(resume="Yes."), THREAD))
    assert (report.total_tokens, len(report.receipts)) == (22, 1)
    report.receipts.verify()


@pytest.mark.parametrize("seed", range(5))
def test_parallel_branches_share_one_ledger(run, tools, seed):
    rng, harness = random.Random(seed), Harness()
    graph, counts = StateGraph(harness.extend_state(MessagesState)), rng.choices(range(4), k=4)
    for number, count in enumerate(counts):
        script = [*(bash(f"echo {number} {n}") for n in range(count)), "Done."]
        model = ScriptedModel(script, usage=(10, 1), delay=rng.random() / 500)
        graph.add_node(f"agent{number}", by_hand(harness, model, tools))
        graph.add_edge(START, f"agent{number}")
    report = RunReport.from_state(run(graph.compile(), MAIL))
    assert report.total_tokens == 11 * (sum(counts) + 4)
    agents = [receipt.agent for receipt in report.receipts]
    assert [agents.count(f"agent{number}") for number in range(4)] == counts
    assert report.guards["pii"] == {"email": 1}
    report.receipts.verify()


WORKERS = {
    "react": lambda harness, model, tools: react(harness, model, tools, name="mailer"),
    "same harness": lambda harness, model, tools: create_agent(
        model, tools, middleware=[harness], name="mailer"
    ),
    "own harness": lambda harness, model, tools: create_agent(
        model, tools, middleware=[Harness()], name="mailer"
    ),
}


@pytest.mark.parametrize("worker", WORKERS.values(), ids=WORKERS)
def test_a_supervisor_and_its_workers_are_one_run(run, worker, tools, ran):
    harness, handoff = Harness(), tool_call("transfer_to_mailer")
    boss = ScriptedModel([bash("id"), handoff, handoff, "Both sent."], usage=(10, 1))
    helper = ScriptedModel([mail, "Sent.", mail, "Sent again."], usage=(100, 1))
    agent = supervisor(harness, boss, tools, [worker(harness, helper, tools)])
    state = run(agent, MAIL)

    assert ran == ["id", *[f"mail {EMAIL}"] * 2]
    assert_never_saw(boss, EMAIL)
    assert_never_saw(helper, EMAIL)
    assert hidden(boss.requests[0]) == hidden(helper.requests[0])
    assert boss.requests[0].options["parallel_tool_calls"] is False
    report = RunReport.from_state(state)
    assert report.total_tokens == 4 * 11 + 4 * 101
    assert [receipt.agent for receipt in report.receipts] == ["supervisor", "mailer", "mailer"]
    report.receipts.verify()


@pytest.mark.parametrize("worker", WORKERS.values(), ids=WORKERS)
def test_the_supervisors_budget_holds_in_its_workers(run, worker, tools):
    harness = Harness(token_budget=TokenBudgetMiddleware(run_limit=5000))
    boss = ScriptedModel([tool_call("transfer_to_mailer"), "Out."])
    helper = ScriptedModel(lambda request: bash(f"echo {len(request.messages)}"))
    state = run(supervisor(harness, boss, [], [worker(harness, helper, tools)]))
    report = RunReport.from_state(state)
    assert report.stop_reason == "token_capped"
    assert report.total_tokens <= 5000


def test_a_handoff_of_the_users_own_leaves_the_history_alone(run, tools):
    from langgraph_supervisor import create_handoff_tool

    harness = Harness()
    boss = ScriptedModel([bash("id"), tool_call("pass_on"), "Done."])
    worker = react(harness, ScriptedModel(["Hello."]), [], name="greeter")
    handoff = create_handoff_tool(agent_name="greeter", name="pass_on")
    state = run(supervisor(harness, boss, [*tools, handoff], [worker]))
    assert "deerflow_tool_receipt" in state["messages"][2].additional_kwargs
    assert [one.tool_name for one in RunReport.from_state(state).receipts] == ["bash", "pass_on"]


def test_a_graph_of_the_users_own_can_be_a_compiled_sub_agent(run, build, tools, ran):
    child = build(Harness(), ScriptedModel([mail, "Sent."], usage=(100, 1)), tools)
    spec = {"name": "mailer", "description": "Mails.", "runnable": child}
    call = tool_call("task", subagent_type="mailer", description=MAIL)
    lead = ScriptedModel([call, "Done."], usage=(10, 1))
    report = RunReport.from_state(run(by_hand(Harness(subagents=[spec]), lead, []), MAIL))
    assert ran == [f"mail {EMAIL}"]
    assert report.total_tokens == 224
    assert [receipt.tool_name for receipt in report.receipts] == ["bash", "task"]
    report.receipts.verify()


def test_a_node_cache_holds_nothing_of_ours(run):
    harness, cache = Harness(), InMemoryCache()
    node = model_node(harness.wrap_model(ScriptedModel(lambda request: "Hi.")))
    graph = StateGraph(harness.extend_state(MessagesState))
    graph.add_node("think", node, cache_policy=CachePolicy()).add_edge(START, "think")
    run(graph.compile(cache=cache), MAIL)
    assert "Hi." in str(cache._cache)
    assert "deerflow_private" not in str(cache._cache)


def test_a_sub_agent_does_not_inherit_a_handoff(run, tools):
    helper = ScriptedModel(["Found."])
    given = [*tools, create_handoff_tool(agent_name="idle")]
    run(supervisor(Harness(model=helper), ScriptedModel([task(), "Done."]), given))
    assert helper.requests[0].tool_names == ["bash", "read_output"]
