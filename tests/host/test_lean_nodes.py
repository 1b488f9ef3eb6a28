"""A delegating agent and its sub-agents do with lean nodes what they do with LangGraph's own."""

import asyncio
import operator
import random
import re
import threading
from collections import Counter
from contextvars import ContextVar
from typing import Annotated
from unittest.mock import MagicMock

import pytest
from langchain.agents import AgentState
from langchain.agents.middleware import before_model, wrap_tool_call
from langchain.tools import ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableBinding, ensure_config
from langchain_core.tools import tool
from langgraph._internal._runnable import RunnableSeq
from langgraph.channels import LastValue
from langgraph.types import Command
from langsmith import Client, run_helpers, tracing_context

from deerflow_core._delegation import children, middleware
from deerflow_core._host.callbacks import is_idle_writer
from deerflow_core.testing import ScriptedModel, tool_call
from teams import STACKS, THREAD, answers, ask, echo, plays, resume, saving, task, team, worker

CONFIG = THREAD | {"tags": ["mine"], "metadata": {"tenant": "acme"}}
every_stack = pytest.mark.parametrize("stack", STACKS)


@pytest.fixture
def both_ways(monkeypatch):
    """Asserts that a function returns the same with and without lean nodes, but for ids."""

    def compare(outcome):
        lean = outcome()
        monkeypatch.setattr(children, "make_lean", lambda *args, **options: None)
        monkeypatch.setattr(middleware, "make_running_graph_lean", lambda *args, **options: None)
        assert without_ids(lean) == without_ids(outcome())
        return lean

    return compare


def without_ids(value):
    return re.sub(r"[0-9a-f][0-9a-f-]{11,}|call_\w+", "ID", repr(value))


def described(config):
    callbacks = config["callbacks"]
    return (
        sorted(config),
        sorted(config["configurable"]),
        config["tags"],
        config["metadata"],
        {name: value for name, value in vars(callbacks).items() if "handlers" not in name},
        [type(one) for one in (type(callbacks), *callbacks.handlers)],
    )


class Hearing(BaseCallbackHandler):
    def __init__(self):
        self.heard = []

    def on_chat_model_start(self, serialized, messages, *, tags, metadata, **kwargs):
        self.heard.append((sorted(tags), metadata))

    def on_chain_start(self, serialized, inputs, *, tags, name, **kwargs):
        self.heard.append((name, tags))


@every_stack
def test_tools_and_a_models_own_callbacks_get_the_same_config(run, both_ways, stack):
    def outcome():
        hearing = Hearing()

        @tool
        def look(runtime: ToolRuntime) -> str:
            """Looks at its config."""
            hearing.heard += [described(runtime.config), described(ensure_config())]
            return "seen"

        child = plays(tool_call("look"), "found", callbacks=[hearing])
        lead = plays(task(), tool_call("look"), "done", callbacks=[hearing])
        run(team(worker(child, look), stack=stack, lead=lead, tools=[look]), "go", CONFIG)
        return hearing.heard

    assert len(both_ways(outcome)) == 9


@every_stack
def test_a_handler_hears_of_every_node(run, both_ways, stack):
    def outcome():
        agent = team(worker(plays(tool_call("echo", text="x"), "found"), echo), stack=stack)
        run(agent, "go", CONFIG | {"callbacks": [hearing := Hearing()]})
        return hearing.heard

    assert sum(name == "tools" for name, _ in both_ways(outcome)) == 2


class Counting(AgentState):
    total: Annotated[int, operator.add]
    last: str


@tool
def add(amount: int, runtime: ToolRuntime) -> Command:
    """Adds to the total."""
    result = ToolMessage(f"had {runtime.state['total']}", tool_call_id=runtime.tool_call_id)
    return Command(update={"total": amount, "last": str(amount), "messages": [result]})


@tool(return_direct=True)
def finish() -> str:
    """Ends the agent's work."""
    return "finished"


@before_model(can_jump_to=["end"])
def stop_at_ten(state, runtime):
    return {"jump_to": "end"} if state["total"] >= 10 else None


@pytest.mark.parametrize("seed", range(12))
def test_routes_streams_and_checkpoints_are_the_same(run, both_ways, seed):
    def outcome():
        chance, tools, memory = random.Random(seed), [add, finish, ask], saving()

        def calls():
            choices = [tool_call("add", amount=chance.randrange(7)), tool_call("ask")] * 3
            return chance.choices([*choices, tool_call("finish"), tool_call("missing")], k=3)

        spec = worker(plays(*calls(), "found"), *tools, middleware=[stop_at_ten])
        agent = team(
            spec,
            lead=plays(task(), *calls(), "done"),
            tools=tools,
            stack=lambda ours: [stop_at_ten, *STACKS[chance.choice(list(STACKS))](ours)],
            agent=memory | {"state_schema": Counting},
        )
        given, seen = {"messages": [("user", "go")], "total": 0}, []
        while given is not None:
            chunks = run.stream(agent, given, THREAD, stream_mode="updates", subgraphs=True)
            seen += [(len(place), list(chunk)) for place, chunk in chunks]
            given = resume(chunks[-1][1], "yes") if "__interrupt__" in chunks[-1][1] else None
        saved = [one.checkpoint["channel_values"] for one in memory["checkpointer"].list(None)]
        texts = [[m.text for m in one.get("messages", ())] for one in saved]
        return seen, texts, [(sorted(one), one.get("total"), one.get("last")) for one in saved]

    both_ways(outcome)


def counting(monkeypatch, counts, owner, name):
    original = getattr(owner, name)

    def counted(*args, **kwargs):
        counts[name] += 1
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, counted)


@pytest.mark.parametrize("stack", ["alone", "harness"])
def test_while_nobody_listens_no_span_is_opened_and_no_empty_channel_copied(
    run, monkeypatch, stack
):
    with tracing_context(enabled=False):
        agent, counts = team(worker(plays("found"), echo), stack=stack), Counter()
        run(agent)
        counting(monkeypatch, counts, run_helpers, "_setup_run")
        counting(monkeypatch, counts, LastValue, "copy")
        counting(monkeypatch, counts, RunnableBinding, "_merge_configs")
        assert answers(run(agent))[0].text.startswith("found")
    assert counts <= Counter(copy=1)  # An older `ToolNode` reads the state in that way itself.


def test_a_trace_that_starts_later_has_the_same_spans(run, both_ways):
    def outcome():
        with tracing_context(enabled=False):
            run(agent := team(worker(plays("found")), stack="alone"))
        with tracing_context(enabled=True, client=(client := MagicMock(spec=Client))):
            run(agent)
        return [call.kwargs["name"] for call in client.create_run.call_args_list]

    assert sum(name.endswith("wrap_model_call") for name in both_ways(outcome)) == 3


def test_a_library_that_patches_the_sequence_sees_every_node(run, both_ways):
    def outcome():
        agent, counts = team(worker(plays("found"), echo), stack="alone"), Counter()
        run(agent)
        with pytest.MonkeyPatch.context() as patch:
            counting(patch, counts, RunnableSeq, "invoke" if run.mode == "sync" else "ainvoke")
            run(agent)
        return counts

    assert both_ways(outcome)


def test_only_a_task_call_stays_on_the_graphs_thread_and_it_keeps_its_own_context():
    threads, variable = {}, ContextVar("variable", default="unset")

    @wrap_tool_call
    def note(request, handler):
        threads[request.tool_call["name"]] = threading.current_thread()
        variable.set("set")
        return handler(request)

    lead = plays(task(), tool_call("echo", text="x"), "done")
    spec = worker(plays("found"))
    team(spec, stack=lambda ours: [note, ours], lead=lead, tools=[echo]).invoke({"messages": "go"})
    assert threads["task"] is threading.current_thread() is not threads["echo"]
    assert variable.get() == "unset"


def test_in_a_notebook_a_hook_around_a_task_can_still_run_a_loop_of_its_own():
    @wrap_tool_call
    def waits(request, handler):
        asyncio.run(asyncio.sleep(0))
        return handler(request)

    async def cell():
        agent = team(worker(plays("found")), stack=lambda ours: [waits, ours])
        return agent.invoke({"messages": "go"})

    assert answers(asyncio.run(cell()))[0].text == "found"


def test_a_model_that_overrides_invoke_is_still_given_a_config(run):
    class Tenanted(ScriptedModel):
        def invoke(self, input, config=None, **kwargs):
            assert config["metadata"]["tenant"] == "acme"
            return super().invoke(input, config, **kwargs)

        async def ainvoke(self, input, config=None, **kwargs):
            return self.invoke(input, config, **kwargs)

    agent = team(worker(Tenanted(["found"]), echo), stack="alone", lead=Tenanted([task(), "done"]))
    assert answers(run(agent, "go", CONFIG))[0].text.startswith("found")


@pytest.mark.parametrize("mode", ["values", "messages", "custom"])
def test_the_stream_writer_is_idle_unless_somebody_streams_custom_events(run, mode):
    found = []

    @tool
    def look(runtime: ToolRuntime) -> str:
        """Looks at its writer."""
        found.append(is_idle_writer(runtime.stream_writer))
        return "seen"

    run.stream(team(worker(plays()), tool_call("look"), tools=[look]), stream_mode=mode)
    assert found == [mode != "custom"]
