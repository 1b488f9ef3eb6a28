"""`restore_thread` leaves a thread that can go on without the harness."""

import asyncio
import json
import operator
import re
from typing import Annotated

import pytest
from langchain.agents.middleware import (
    AgentState,
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
)
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from deerflow_core import (
    ConfigError,
    Harness,
    PIIRedactionMiddleware,
    ShellGuardMiddleware,
    StateError,
    arestore_thread,
    restore_thread,
)
from deerflow_core.testing import ScriptedModel, tool_call
from own_graphs import BUILDERS, EMAIL, MAIL, bash, hidden, shell_tool
from support import THREAD, build

PLACEHOLDER = re.compile(r"\[(?:EMAIL|SECRET)_\w+\]")
PASSWORD = 'tr0ub4"dor"Xy9'


@pytest.fixture
def restore(run):
    if run.mode == "sync":
        return restore_thread
    return lambda *args, **options: asyncio.run(arestore_thread(*args, **options))


def secret(request):
    return re.search(r"\[SECRET_\w+\]", request.text)[0]


def text_of(agent):
    values = agent.get_state(THREAD).values
    return repr({key: value for key, value in values.items() if not key.startswith("deerflow_")})


@pytest.mark.parametrize("is_removed_already", [False, True])
def test_a_summarised_thread_goes_on_without_the_harness(run, restore, ran, is_removed_already):
    saver, tools = InMemorySaver(), [shell_tool(ran)]
    writer = ScriptedModel(lambda request: f"The user is {hidden(request)}.")
    summarise = SummarizationMiddleware(writer, trigger=("messages", 4), keep=("messages", 2))
    script = [bash("ls"), bash("cat"), "Done."]
    agent, _ = build(script, tools, [Harness(middleware=[summarise])], checkpointer=saver)
    run(agent, MAIL, THREAD)
    assert PLACEHOLDER.search(agent.get_state(THREAD).values["messages"][0].text)
    bare, model = build(["Hello."], tools, checkpointer=saver)

    assert restore(bare if is_removed_already else agent, THREAD) == 2
    assert agent.get_state(THREAD).next == ()
    run(bare, "Who am I?", THREAD)
    assert f"The user is {EMAIL}." in model.requests[0].text
    assert not PLACEHOLDER.search(model.requests[0].text)


@pytest.mark.parametrize("builder", BUILDERS)
def test_secrets_in_calls_and_in_their_raw_json(run, restore, ran, builder):
    def log_in(request):
        arguments = {"command": f"login {secret(request)}"}
        raw = [{"function": {"name": "bash", "arguments": json.dumps(arguments)}}]
        return AIMessage("", tool_calls=[bash(**arguments)], additional_kwargs={"tool_calls": raw})

    model = ScriptedModel([log_in, "Done."])
    agent = builder(Harness(), model, [shell_tool(ran)], checkpointer=InMemorySaver())
    run(agent, f"DB_PASSWORD={PASSWORD}", THREAD)
    assert restore(agent, THREAD) == 2
    messages = agent.get_state(THREAD).values["messages"]
    assert len(messages) == 4
    raw = messages[1].additional_kwargs["tool_calls"][0]["function"]["arguments"]
    assert json.loads(raw) == messages[1].tool_calls[0]["args"] == {"command": f"login {PASSWORD}"}

    checkpoints = len(list(agent.get_state_history(THREAD)))
    assert restore(agent, THREAD) == 0
    assert len(list(agent.get_state_history(THREAD))) == checkpoints


def test_other_keys_are_restored_whatever_their_reducer(run, restore):
    class State(AgentState):
        notes: Annotated[list[str], operator.add]
        owner: dict

    @tool
    def note(text: str) -> Command:
        """Notes."""
        result = {"role": "tool", "content": "ok", "tool_call_id": "1"}
        return Command(update={"notes": [text], "owner": {"mail": text}, "messages": [result]})

    script = [lambda request: tool_call("note", text=hidden(request)) | {"id": "1"}, "Done."]
    harness = Harness(pii_redaction=PIIRedactionMiddleware(restore_to=False))
    agent, _ = build(script, [note], [harness], checkpointer=InMemorySaver(), state_schema=State)
    run(agent, MAIL, THREAD)
    restore(agent, THREAD)
    values = agent.get_state(THREAD).values
    assert (values["notes"], values["owner"]) == ([EMAIL], {"mail": EMAIL})
    assert not PLACEHOLDER.search(text_of(agent))


def test_deep_agents_summary(run, restore, ran):
    from deepagents.backends import StateBackend
    from deepagents.middleware import SummarizationMiddleware

    writer = ScriptedModel(lambda request: f"The user is {hidden(request)}.")
    options = {"trigger": ("messages", 4), "keep": ("messages", 2)}
    harness = Harness(
        middleware=[SummarizationMiddleware(writer, backend=StateBackend(), **options)]
    )
    script = [bash("ls"), bash("id"), "Done."]
    agent, _ = build(script, [shell_tool(ran)], [harness], checkpointer=InMemorySaver())
    run(agent, MAIL, THREAD)
    assert PLACEHOLDER.search(text_of(agent))
    restore(agent, THREAD)
    assert f"The user is {EMAIL}." in text_of(agent)
    assert not PLACEHOLDER.search(text_of(agent))


def test_reasoning_that_was_signed_for_the_redacted_history_is_dropped(run, restore):
    def think(request):
        blocks = [{"type": "thinking", "thinking": hidden(request), "signature": "s"}, "Done."]
        return AIMessage(blocks, response_metadata={"model_provider": "anthropic"})

    agent, _ = build([think], [], [Harness()], checkpointer=InMemorySaver())
    run(agent, MAIL, THREAD)
    restore(agent, THREAD)
    assert agent.get_state(THREAD).values["messages"][-1].content == ["Done."]


def test_a_pause_in_a_node_that_has_gone_is_not_lost(run, restore, ran):
    tools, saver = [shell_tool(ran)], InMemorySaver()
    harness = Harness(middleware=[HumanInTheLoopMiddleware({"bash": True})])
    old, _ = build([bash("ls")], tools, [harness], checkpointer=saver)
    run(old, MAIL, THREAD)
    with pytest.raises(StateError, match="paused in a node that this graph does not have"):
        restore(build([], tools, checkpointer=saver)[0], THREAD)
    assert old.get_state(THREAD).interrupts


def test_what_cannot_be_restored(run, restore, ran):
    harness = Harness(shell_guard=ShellGuardMiddleware(on_warn="ask"))
    script = [bash("git reset --hard")]
    agent, _ = build(script, [shell_tool(ran)], [harness], checkpointer=InMemorySaver())
    assert restore(agent, THREAD) == 0
    run(agent, MAIL, THREAD)
    with pytest.raises(StateError, match="yet to run tools"):
        restore(agent, THREAD)
    with pytest.raises(ConfigError, match="checkpointer"):
        restore(build([])[0], THREAD)
