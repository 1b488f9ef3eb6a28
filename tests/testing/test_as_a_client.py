"""`ScriptedModel` in the places where a provider's client is used."""

import asyncio
import copy
import gc
import json
import pickle
import weakref
from collections.abc import Callable

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    LLMToolSelectorMiddleware,
    ModelFallbackMiddleware,
    SummarizationMiddleware,
)
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import HumanMessage, trim_messages
from langchain_core.tools import StructuredTool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import create_react_agent
from pydantic import BaseModel
from typing_extensions import TypedDict

from deerflow_core import TokenCounter
from deerflow_core.testing import ScriptedModel, _tools, assert_never_saw, tool_call

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")


@tool
def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


def negate(a: int) -> int:
    """Negates."""
    return -a


class Answer(BaseModel):
    """An answer."""

    value: int


Fields = TypedDict("Answer", {"value": int})  # noqa: UP013
SCHEMAS = [
    (Answer, Answer(value=3)),
    (Fields, {"value": 3}),
    (Answer.model_json_schema(), {"value": 3}),
]
CALL, TEXT = tool_call("Answer", value=3), '{"value": 3}'


def test_bound_tools_are_schemas_and_the_request_has_the_objects():
    model, given = ScriptedModel(["ok"]), [add, negate, Answer, {"type": "web_search"}]
    bound = model.bind_tools(given)
    assert json.loads(json.dumps(bound.kwargs["tools"])) == list(map(convert_to_openai_tool, given))
    bound.invoke("hi")
    (request,) = model.requests
    assert list(map(id, request.tools)) == list(map(id, given))
    assert (request.tool_choice, request.options) == (None, {})


def test_a_tool_is_converted_once_until_it_changes(monkeypatch):
    converted = []

    def convert(one):
        converted.append(one.description)
        return convert_to_openai_tool(one)

    monkeypatch.setattr(_tools, "convert_to_openai_tool", convert)
    model, changing = ScriptedModel(lambda _: "ok", usage=None), tool(negate)
    for description in ("Old.", "Old.", "New.", "New."):
        changing.description = description
        bound = model.bind_tools([changing])
        bound.invoke("hi")
        assert bound.kwargs["tools"][0]["function"]["description"] == description
    assert converted == ["Old.", "New."]


def test_binding_does_not_keep_a_tool_alive():
    passing = tool(negate)
    key, watcher = id(passing), weakref.ref(passing)
    ScriptedModel([]).bind_tools([passing])
    del passing
    gc.collect()
    assert watcher() is None and key not in _tools._SCHEMAS


def test_a_tool_with_no_json_schema_can_still_be_bound():
    class Arguments(BaseModel):
        then: Callable[[], None]

    odd = StructuredTool(name="odd", description="Odd.", args_schema=Arguments, func=print)
    model = ScriptedModel(["ok"], usage=None)
    model.bind_tools([odd]).invoke("hi")
    assert model.requests[0].tools == [odd]


def test_a_providers_own_tool_has_a_name():
    model = ScriptedModel(["ok"])
    model.bind_tools([{"google_search": {}}]).invoke("hi")
    assert model.requests[0].tool_names == ["google_search"]
    assert_never_saw(model, "absent")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda bound: pickle.loads(pickle.dumps(bound))])
def test_a_copy_of_a_bound_model_still_has_the_objects(clone):
    other = clone(ScriptedModel(["ok"]).bind_tools([Answer]))
    other.invoke("hi")
    assert other.bound.requests[0].tools == [Answer]


def test_binding_again_replaces_the_tools():
    model = ScriptedModel(lambda _: "ok")
    first = model.bind_tools([add])
    first.bind_tools([negate]).invoke("hi")
    model.bind_tools([*first.kwargs["tools"], negate]).invoke("hi")
    assert [request.tools for request in model.requests] == [[negate], [add, negate]]


def test_a_react_agent_takes_a_bound_model(run):
    model = ScriptedModel([tool_call("add", a=1, b=2), "3", CALL])
    state = run(create_react_agent(model.bind_tools([add]), [add], response_format=Answer))
    assert (state["messages"][2].text, state["structured_response"]) == ("3", Answer(value=3))
    with pytest.raises(ValueError, match="Missing tools"):
        create_react_agent(model.bind_tools([negate]), [add])


@pytest.mark.parametrize("parallel", [True, False])
def test_it_can_be_a_supervisor(run, parallel):
    create_supervisor = pytest.importorskip("langgraph_supervisor").create_supervisor
    worker = create_agent(ScriptedModel(["It is 4."]), name="adder")
    model = ScriptedModel([tool_call("transfer_to_adder"), "The adder says 4."])
    state = run(create_supervisor([worker], model=model, parallel_tool_calls=parallel).compile())
    assert state["messages"][-1].text == "The adder says 4."
    assert model.requests[0].options == {"parallel_tool_calls": parallel}


def test_it_can_be_a_deep_agent(run):
    create_deep_agent = pytest.importorskip("deepagents").create_deep_agent
    task = tool_call("task", subagent_type="general-purpose", description="Add.")
    turns = [task, tool_call("add", a=1, b=2), "3", "It is 3."]
    model = ScriptedModel(turns, profile={"max_input_tokens": 100_000})
    assert run(create_deep_agent(model, [add]))["messages"][-1].text == "It is 3."
    assert model.requests[2].messages[-1].text == "3"


@pytest.mark.parametrize(("schema", "parsed"), SCHEMAS)
@pytest.mark.parametrize(
    ("method", "turn"),
    [
        *[(method, CALL) for method in (None, "function_calling", "json_schema", "json_mode")],
        *[(method, TEXT) for method in ("json_schema", "json_mode")],
    ],
)
def test_structured_output_by_each_method(schema, parsed, method, turn):
    model = ScriptedModel(lambda _: turn)
    plain = model.with_structured_output(schema, method=method, strict=True)
    assert plain.invoke("hi") == asyncio.run(plain.ainvoke("hi")) == parsed
    assert list(plain.stream("hi"))[-1] == parsed
    whole = model.with_structured_output(schema, method=method, include_raw=True).invoke("hi")
    assert (whole["parsed"], whole["parsing_error"], whole["raw"].type) == (parsed, None, "ai")
    for request in model.requests:
        assert (request.tools, request.tool_choice, request.options) == ([schema], "any", {})


def test_structured_output_that_does_not_parse():
    model = ScriptedModel(lambda _: "No.")
    assert model.with_structured_output(Answer).invoke("hi") is None
    with pytest.raises(OutputParserException):
        model.with_structured_output(Answer, method="json_schema").invoke("hi")
    whole = model.with_structured_output(Answer, method="json_mode", include_raw=True).invoke("hi")
    assert (whole["raw"].text, whole["parsed"]) == ("No.", None)
    assert isinstance(whole["parsing_error"], OutputParserException)


def test_structured_output_with_options_or_without_a_schema():
    model = ScriptedModel([CALL, TEXT])
    assert model.with_structured_output(Answer, seed=1, tools=[add]).invoke("hi").value == 3
    assert (model.requests[0].tools, model.requests[0].options) == ([Answer, add], {"seed": 1})
    assert model.with_structured_output(method="json_mode").invoke("hi") == {"value": 3}
    with pytest.raises(ValueError, match="needs a schema"):
        model.with_structured_output()


def test_a_profile_chooses_an_agents_strategy(run):
    for turn, profile in [(CALL, None), (TEXT, {"structured_output": True})]:
        agent = create_agent(ScriptedModel([turn], profile=profile), [add], response_format=Answer)
        assert run(agent)["structured_response"] == Answer(value=3)


def test_it_can_select_tools(run):
    selector = ScriptedModel([tool_call("ToolSelectionResponse", tools=["add"])])
    model = ScriptedModel(["ok"])
    run(create_agent(model, [add, negate], middleware=[LLMToolSelectorMiddleware(model=selector)]))
    assert model.requests[0].tool_names == ["add"]


def test_fallbacks_and_retries(run):
    down, spare = ScriptedModel(lambda _: OSError("down")), ScriptedModel(["a", CALL, "b"])
    either = down.with_fallbacks([spare])
    assert either.bind_tools([add]).invoke("hi").text == "a"
    assert spare.requests[0].tools == [add]
    assert either.with_structured_output(Answer).invoke("hi") == Answer(value=3)
    agent = create_agent(down, middleware=[ModelFallbackMiddleware(spare)])
    assert run(agent)["messages"][-1].text == "b"
    flaky = ScriptedModel([OSError("down"), "c"]).bind_tools([add])
    assert flaky.with_retry(wait_exponential_jitter=False).invoke("hi").text == "c"


def test_batches():
    model = ScriptedModel(lambda request: request.text.upper()).bind_tools([add])
    for replies in (model.batch(["a", "b"]), asyncio.run(model.abatch(["a", "b"]))):
        assert [reply.text for reply in replies] == ["A", "B"]


def test_events_have_its_name_and_its_chunks():
    async def collect():
        agent = create_agent(ScriptedModel(["0123456789"], name="writer"), [add])
        return [event async for event in agent.astream_events({"messages": ["hi"]}, version="v2")]

    events = [event for event in asyncio.run(collect()) if "chat_model" in event["event"]]
    assert {event["name"] for event in events} == {"writer"}
    assert "".join(event["data"]["chunk"].text for event in events[1:-1]) == "0123456789"
    assert events[-1]["data"]["output"].usage_metadata["output_tokens"] > 0


def test_callbacks_see_its_tools_and_its_usage():
    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, *_, invocation_params, **__):
            self.tools = invocation_params["tools"]

    listener, usage = Listener(), UsageMetadataCallbackHandler()
    ScriptedModel(["a"], usage=(7, 2), callbacks=[listener, usage]).bind_tools([add]).invoke("hi")
    assert listener.tools == [convert_to_openai_tool(add)]
    assert usage.usage_metadata["scripted"]["total_tokens"] == 9


def test_a_cache_tells_models_apart_by_name():
    cache = InMemoryCache()
    one, other = (ScriptedModel([name], model_name=name, cache=cache) for name in "ab")
    replies = [model.bind_tools([tool(negate)]).invoke("hi").text for model in (one, other, one)]
    assert (replies, len(one.requests)) == (["a", "b", "a"], 1)


def test_it_counts_tokens_offline():
    model, messages = ScriptedModel(["a"]), [HumanMessage("one two"), HumanMessage("three")]
    assert model.get_num_tokens("one two") == TokenCounter().count("one two")
    reported = model.bind_tools([add]).invoke(messages).usage_metadata["input_tokens"]
    assert model.get_num_tokens_from_messages(messages, tools=[add]) == reported
    limit = model.get_num_tokens_from_messages(messages[1:])
    assert trim_messages(messages, max_tokens=limit, token_counter=model) == messages[1:]
    by_letter = ScriptedModel([], custom_get_token_ids=lambda text: list(text.encode()))
    assert by_letter.get_num_tokens("one two") == 7
    assert by_letter.get_num_tokens_from_messages(messages[1:]) == len("Human: three")


def test_it_can_summarise_at_a_fraction_of_its_profile(run):
    writer = ScriptedModel(["They talked."], profile={"max_input_tokens": 100})
    summariser = SummarizationMiddleware(
        writer,
        trigger=("fraction", 0.5),
        keep=("messages", 1),
        token_counter=writer.get_num_tokens_from_messages,
    )
    model, history = (
        ScriptedModel(["ok"]),
        [("user", "word " * 60), ("ai", "Yes."), ("user", "So?")],
    )
    run(create_agent(model, middleware=[summariser]), {"messages": history})
    assert "They talked." in model.requests[0].text and "word" not in model.requests[0].text
