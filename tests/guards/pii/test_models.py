"""Models that are called outside the wrap hooks."""

import asyncio
import copy
import pickle
import warnings

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    SummarizationMiddleware,
    wrap_model_call,
)
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

import features
from deerflow_core import ConfigError, Dispatcher, Harness, PIIRedactionMiddleware, SubAgent
from deerflow_core.testing import ScriptedModel, tool_call
from pii_agents import (
    ANA,
    PASSWORD,
    RUI,
    THREAD,
    assert_prefixes_hold,
    everything,
    placeholders,
    recorder,
    seen,
)

HISTORY = [("user", f"{ANA} has password={PASSWORD}"), ("ai", "Noted"), ("user", "Send them")]


def summariser():
    return ScriptedModel(lambda request: " ".join(placeholders(request.text)))


def summarising(model):
    return SummarizationMiddleware(model, trigger=("messages", 3), keep=("messages", 1))


def protected(model):
    guard = PIIRedactionMiddleware()
    return [summarising(guard.protect(model)), guard]


def in_harness(model):
    return [Harness(middleware=[summarising(model)])]


def in_dispatcher(model):
    return [Harness(middleware=[Dispatcher([summarising(model)])])]


@pytest.mark.parametrize("stack", [protected, in_harness, in_dispatcher])
def test_a_summary_leaks_nothing_and_resolves_after_a_crash(run, stack):
    (send, sent), saver, small = recorder(), InMemorySaver(), summariser()
    use = lambda request: tool_call("send", value=placeholders(request.text))  # noqa: E731
    model = ScriptedModel([ConnectionError(), use, "Sent"])

    def agent():
        return create_agent(model, [send], middleware=stack(small), checkpointer=saver)

    with pytest.raises(ConnectionError):
        run(agent(), {"messages": HISTORY}, THREAD)
    assert ANA not in repr(agent().get_state(THREAD).values["messages"])
    assert run(agent(), None, THREAD)["messages"][-1].text == "Sent"
    assert sent == [[ANA, PASSWORD]]
    shown = everything(small) + everything(model)
    assert ANA not in shown and PASSWORD not in shown and len(placeholders(shown)) == 2


@pytest.mark.parametrize("stack", [protected, in_harness])
def test_a_value_keeps_its_placeholder_after_its_cue_is_summarised(run, stack):
    small, model = summariser(), ScriptedModel(["Noted", "Yes"])
    agent = create_agent(model, middleware=stack(small), checkpointer=InMemorySaver())
    run(agent, f"password={PASSWORD}", THREAD)
    run(agent, f"is it {PASSWORD}?", THREAD)
    hidden = seen(model.requests[0], "SECRET")
    assert seen(small.requests[0], "SECRET") == hidden
    assert model.requests[1].messages[-1].text == f"is it {hidden}?"


def test_a_harness_covers_a_copy_and_its_sub_agents_too(run):
    small, (look, _) = summariser(), recorder("look", RUI)
    given = summarising(small)
    before = dict(vars(given))
    child = ScriptedModel([tool_call("look"), tool_call("look"), lambda r: seen(r, "EMAIL")])
    spec = SubAgent(name="helper", description="Helps", system_prompt="Help", model=child)
    brief = lambda r: tool_call("task", description=seen(r, "EMAIL"), subagent_type="helper")  # noqa: E731
    lead = ScriptedModel([brief, "Done"])
    harness = Harness(subagents=[spec], middleware=[given])
    run(create_agent(lead, [look], middleware=[harness]), ANA)
    assert len(small.requests) == 3 and "@example" not in everything(small)
    assert len(placeholders(everything(small) + everything(lead))) == 2
    assert type(given) is SummarizationMiddleware and vars(given) == before


def test_a_sub_agent_s_own_summariser_is_covered(run):
    small, (look, _) = summariser(), recorder("look", RUI)
    child = ScriptedModel([tool_call("look"), tool_call("look"), "Found"])
    spec = SubAgent(
        name="helper",
        description="Helps",
        system_prompt="Help",
        model=child,
        middleware=[summarising(small)],
    )
    lead = ScriptedModel([tool_call("task", description="Look", subagent_type="helper"), "Done"])
    run(create_agent(lead, [look], middleware=[Harness(subagents=[spec])]))
    assert placeholders(everything(small), "EMAIL") and RUI not in everything(small)


def test_a_protected_model_can_be_the_agent_s_own(run):
    guard, model = PIIRedactionMiddleware(), ScriptedModel(["One", lambda r: seen(r, "EMAIL")])
    agent = create_agent(guard.protect(model), middleware=[guard], checkpointer=InMemorySaver())
    run(agent, f"{ANA} typed {PASSWORD}", THREAD)
    assert run(agent, f"password={PASSWORD}", THREAD)["messages"][-1].text == ANA
    assert_prefixes_hold(model.requests)


def test_an_agent_with_only_a_protected_model_has_working_tools(run):
    send, sent = recorder(returns=f"wrote {PASSWORD}")
    model = ScriptedModel([lambda r: tool_call("send", value=placeholders(r.text)), "Done"])
    guard = PIIRedactionMiddleware(restore_to={"send": ["secret"]})
    run(create_agent(guard.protect(model), [send]), f"{ANA} password={PASSWORD}")
    assert sent == [[seen(model.requests[0], "EMAIL"), PASSWORD]]
    assert PASSWORD not in everything(model)
    assert_prefixes_hold(model.requests)


def test_a_call_in_a_tool_or_an_outer_hook_uses_the_thread_s_placeholders(run):
    guard, small = PIIRedactionMiddleware(), summariser()
    side = guard.protect(small)

    @tool
    def ask() -> str:
        """Asks."""
        return side.invoke(f"{ANA} {RUI}").text

    def before(request, handler):
        side.invoke(request.messages[:1])
        return handler(request)

    async def abefore(request, handler):
        await side.ainvoke(request.messages[:1])
        return await handler(request)

    outer = wrap_model_call(before if run.mode == "sync" else abefore)
    model = ScriptedModel([tool_call("ask"), lambda request: request.messages[-1].text])
    result = run(create_agent(model, [ask], middleware=[outer, guard]), ANA)
    assert result["messages"][-1].text == f"{ANA} {RUI}"
    assert len(placeholders(everything(small) + everything(model))) == 2


class HostState(AgentState):
    memory_contents: dict[str, str]
    _summarization_event: object


class Memory(AgentMiddleware):
    """Adds to the prompt from state, as Deep Agents does inside users' middleware."""

    state_schema = HostState

    def wrap_model_call(self, request, handler):
        prompt = SystemMessage(str(request.state["memory_contents"]))
        return handler(request.override(system_message=prompt))


def test_a_deep_agents_host_s_memory_is_hidden_and_its_summariser_is_warned_of():
    guard, model = PIIRedactionMiddleware(), ScriptedModel(lambda r: seen(r, "EMAIL"))
    given = {"messages": [("user", "who?")], "memory_contents": {"/notes.md": ANA}}
    with warnings.catch_warnings(action="error"):
        result = create_agent(guard.protect(model), middleware=[guard, Memory()]).invoke(given)
    assert (result["messages"][-1].text, result["memory_contents"]) == (ANA, {"/notes.md": ANA})
    with pytest.warns(UserWarning, match=r"protect\("):
        create_agent(model, middleware=[guard, Memory()]).invoke(given)
    assert ANA not in everything(model)


class Answer(BaseModel):
    to: str


async def drain(stream):
    return [item async for item in stream]


async def older_events(model):
    return await (await model.astream_v2(ANA))


EVENTS = features.needs(hasattr(ScriptedModel, "stream_events"), "stream_events on a model")
OLDER_EVENTS = features.needs(hasattr(ScriptedModel, "stream_v2"), "stream_v2 on a model")


@pytest.mark.parametrize(
    "use",
    [
        lambda model: model.invoke(ANA),
        lambda model: model.invoke(input=[{"role": "user", "content": ANA}]),
        lambda model: model.batch([ANA]),
        lambda model: model.generate(messages=[[HumanMessage(ANA)]]),
        lambda model: list(model.stream([("user", ANA)])),
        lambda model: asyncio.run(model.ainvoke(ANA)),
        lambda model: asyncio.run(drain(model.astream(ANA))),
        lambda model: asyncio.run(drain(model.astream_events(ANA))),
        pytest.param(lambda model: model.stream_events(ANA, version="v3").output, marks=EVENTS),
        pytest.param(lambda model: model.stream_v2(ANA).output, marks=OLDER_EVENTS),
        pytest.param(lambda model: asyncio.run(older_events(model)), marks=OLDER_EVENTS),
        lambda model: model.bind_tools([Answer]).with_retry().invoke(ANA),
        lambda model: model.with_structured_output(Answer).invoke(ANA).to,
        lambda model: (ChatPromptTemplate([("user", "{x}")]) | model).invoke({"x": ANA}),
        lambda model: model.model_copy().invoke(ANA),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(beta|experimental)")
def test_outside_a_graph_every_way_of_calling_is_redacted(use):
    model = ScriptedModel([tool_call("Answer", to="x")])
    assert use(PIIRedactionMiddleware().protect(model))
    (message,) = model.requests[0].messages
    assert placeholders(message.text) == [message.text]


def test_the_copy_is_the_same_kind_of_model_and_the_original_is_untouched():
    guard, model = PIIRedactionMiddleware(), ScriptedModel(["a"], profile={"max_input_tokens": 9})
    safe = guard.protect(model)
    assert isinstance(safe, ScriptedModel) and guard.protect(safe) is safe
    assert (safe.profile, safe._get_ls_params()) == (model.profile, model._get_ls_params())
    model.invoke(ANA)
    assert model.requests[0].messages[0].text == ANA
    with pytest.raises(ConfigError, match="already protected"):
        PIIRedactionMiddleware().protect(safe)
    with pytest.raises(TypeError, match="Protect the model first"):
        guard.protect(model.with_retry())


class Parrot(FakeListChatModel):
    def _call(self, messages, *args, **options):
        return messages[-1].text


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_of_a_protected_model_is_protected(clone):
    safe = clone(PIIRedactionMiddleware().protect(Parrot(responses=[])))
    assert placeholders(safe.invoke(ANA).text, "EMAIL")
