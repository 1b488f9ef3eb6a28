import asyncio
import base64
import copy
import functools
import json
import operator
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel, Field

from deerflow_core import Harness, RunReport, TokenCounter
from deerflow_core.testing import (
    ScriptedModel,
    assert_blocked,
    assert_called,
    assert_never_saw,
    assert_not_called,
    tool_call,
)
from report_samples import EMAIL, agent, bash, fetch


class Answer(BaseModel):
    """An answer."""

    value: int


def joined(chunks):
    return functools.reduce(operator.add, chunks)


async def ajoined(chunks):
    return joined([chunk async for chunk in chunks])


@pytest.fixture(params=["invoke", "ainvoke", "stream", "astream"])
def ask(request):
    finish = {
        "invoke": lambda reply: reply,
        "ainvoke": asyncio.run,
        "stream": joined,
        "astream": lambda chunks: asyncio.run(ajoined(chunks)),
    }[request.param]
    return lambda model, given="hi", **kw: finish(getattr(model, request.param)(given, **kw))


def test_each_kind_of_turn(ask):
    blocks = [
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "text", "text": "a"},
    ]
    call = tool_call("bash", command="ls", name="é")
    whole = AIMessage(blocks, additional_kwargs={"a": "b"}, response_metadata={"stop": "end"})
    turns = ["two\nlines", "", call, [call, call], whole, lambda r: r.text.upper(), OSError("down")]
    model = ScriptedModel(turns)
    assert [ask(model).content, ask(model).content] == ["two\nlines", ""]
    calls = ask(model).tool_calls + ask(model).tool_calls
    assert [(c["name"], c["args"]) for c in calls] == [("bash", {"command": "ls", "name": "é"})] * 3
    assert len({c["id"] for c in calls}) == 3
    assert call["id"] is None
    reply = ask(model)
    assert (reply.content, reply.additional_kwargs) == (blocks, {"a": "b"})
    assert reply.response_metadata == {"stop": "end", "model_name": "scripted"}
    assert whole.usage_metadata is None
    assert ask(model, "echo").content == "ECHO"
    with pytest.raises(OSError, match="down"):
        ask(model)
    with pytest.raises(AssertionError, match="has 7 turns"):
        ask(model)


def test_an_invalid_call_stays_invalid(ask):
    broken = {"name": "bash", "args": "not json", "id": "1", "error": None}
    reply = ask(ScriptedModel([AIMessage("", invalid_tool_calls=[broken])]))
    assert (reply.tool_calls, reply.invalid_tool_calls[0]["args"]) == ([], "not json")


def test_usage(ask):
    counter = TokenCounter()
    sent = counter.count_messages([HumanMessage("hi")], tools=[bash])
    received = counter.count_messages([AIMessage("a reply in chunks")])
    counted = ask(ScriptedModel(["a reply in chunks"]).bind_tools([bash])).usage_metadata
    assert counted == {
        "input_tokens": sent,
        "output_tokens": received,
        "total_tokens": sent + received,
    }
    assert ask(ScriptedModel(["a reply"], usage=(7, 2))).usage_metadata["total_tokens"] == 9
    assert ask(ScriptedModel(["a reply"], usage=None)).usage_metadata is None
    own = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    assert ask(ScriptedModel([AIMessage("a", usage_metadata=own)])).usage_metadata == own


def test_requests_are_recorded_whole(ask):
    model = ScriptedModel(["a"])
    ask(model.bind_tools([bash, {"type": "web_search"}], tool_choice="any", seed=1), stop=["x"])
    (request,) = model.requests
    assert (request.text, request.tool_names) == ("hi", ["bash", "web_search"])
    assert (request.tool_choice, request.options) == ("any", {"seed": 1, "stop": ["x"]})


def test_a_request_that_is_cancelled_was_still_sent():
    model = ScriptedModel(["late"], delay=60)

    async def cancel():
        call = asyncio.create_task(model.ainvoke("hi"))
        while not model.requests:
            await asyncio.sleep(0.001)
        call.cancel()

    asyncio.run(asyncio.wait_for(cancel(), 20))
    assert model.requests[0].text == "hi"


def test_an_agent_streams_it_in_small_chunks(run):
    chunks = run.stream(create_agent(ScriptedModel(["0123456789"])), stream_mode="messages")
    assert [chunk.content for chunk, _ in chunks if chunk.content] == ["0123", "4567", "89"]


def test_structured_output(run):
    call = tool_call("Answer", value=3)
    assert ScriptedModel([call]).with_structured_output(Answer).invoke("hi") == Answer(value=3)
    for turn, strategy in [(call, ToolStrategy), ('{"value": 3}', ProviderStrategy)]:
        graph = create_agent(ScriptedModel([turn]), response_format=strategy(Answer))
        assert run(graph)["structured_response"] == Answer(value=3)


@pytest.mark.parametrize(
    "clone",
    [copy.deepcopy, lambda m: m.model_copy(deep=True), lambda m: pickle.loads(pickle.dumps(m))],
)
def test_a_deep_copy_goes_on_by_itself(clone):
    model = ScriptedModel(["a", "b"], usage=(1, 1))
    model.bind_tools([Answer]).invoke("hi")
    other = clone(model)
    assert (other.invoke("x").text, other.usage, len(model.requests)) == ("b", (1, 1), 1)
    assert model.invoke("y").text == "b"


@pytest.mark.parametrize("clone", [copy.copy, ScriptedModel.model_copy])
def test_a_shallow_copy_shares_the_script(clone):
    model = ScriptedModel(["a", "b"])
    assert [clone(model).invoke("hi").text, model.invoke("hi").text] == ["a", "b"]


def test_threads_get_each_turn_once():
    model = ScriptedModel([str(n) for n in range(50)], usage=None, delay=0.001)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(int(m.text) for m in pool.map(model.invoke, "x" * 50)) == list(range(50))


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="put one turn in a list"):
        ScriptedModel("hello")
    with pytest.raises(ValueError, match="dealy"):
        ScriptedModel([], dealy=1)
    with pytest.raises(TypeError, match="not NoneType"):
        ScriptedModel(lambda _: None).invoke("hi")


@pytest.mark.parametrize(
    "form", [dict, RunReport.from_state, lambda state: RunReport.from_state(state).receipts]
)
def test_assertions_on_tools(run, form):
    result = form(run(agent()))
    assert [receipt.agent for receipt in assert_called(result, "bash", times=1)] == ["lead"]
    assert_called(result, "task", times=2)
    assert_not_called(result, "bash", agent="reader")
    assert_not_called(result, "deploy")
    (blocked,) = assert_blocked(result, "bash", agent="reader", rule="destroy-critical-path")
    for check, tool, options, expected in [
        (assert_called, "deploy", {}, "'deploy' to run. It ran 0 times"),
        (assert_called, "bash", {"agent": "reader"}, "It ran 0 times and was refused 1 time"),
        (assert_called, "task", {"times": 1}, "to run 1 time. It ran 2 times"),
        (assert_called, "task", {"times": 0}, "to run 0 times"),
        (assert_not_called, "fetch", {}, "'fetch' to never run. It ran 1 time"),
        (assert_blocked, "fetch", {}, "to be refused"),
        (assert_blocked, "bash", {"agent": "lead"}, "to be refused in 'lead'"),
        (assert_blocked, "bash", {"rule": "disk-wipe"}, "to be refused as disk-wipe"),
    ]:
        with pytest.raises(AssertionError, match=expected) as failure:
            check(result, tool, **options)
        assert blocked.id in str(failure.value)


def test_a_state_stands_for_its_latest_run(run):
    graph, thread = agent(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "1"}}
    run(graph, config=thread)
    state = run(graph, config=thread)
    assert_not_called(state, "fetch")
    assert_called(RunReport.from_state(state).receipts, "fetch")


def test_nothing_passes_for_want_of_evidence(run):
    model = ScriptedModel([tool_call("bash", command="ls"), "ok"])
    with pytest.raises(AssertionError, match="no request"):
        assert_never_saw(model, "x")
    state = run(create_agent(model, [bash], middleware=[Harness(receipts=False)]))
    with pytest.raises(AssertionError, match="no receipts"):
        assert_not_called(state, "bash")
    with pytest.raises(TypeError, match="tool's name"):
        assert_not_called(state, bash)
    for values in [(), ("",), (["x"],)]:
        with pytest.raises(TypeError, match="one or more values"):
            assert_never_saw(model, *values)


@pytest.mark.parametrize("redacted", [True, False])
def test_never_saw_in_an_agent(run, redacted):
    model = ScriptedModel([tool_call("fetch", page=EMAIL), "ok"])
    run(create_agent(model, [fetch], middleware=[Harness(pii_redaction=redacted)]), f"I'm {EMAIL}")
    if redacted:
        assert_never_saw(model, EMAIL, re.compile(r"\w@\w"))
    else:
        with pytest.raises(AssertionError, match=r"requests\[0\].messages\[0\].content: \"I'm"):
            assert_never_saw([ScriptedModel([]), model], "absent", re.compile(r"\w@\w"))


VALUE = 'Zoë "Z" 😀'
ENCODED = base64.b64encode(f"about {VALUE}".encode()).decode()


class Telling(BaseModel):
    name: str = Field(description=VALUE)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        (SystemMessage([{"type": "text", "text": VALUE}]), {}),
        (HumanMessage("hi", name=VALUE), {}),
        (HumanMessage([{"type": "file", "base64": ENCODED, "mime_type": "text/plain"}]), {}),
        (
            HumanMessage([{"type": "image_url", "image_url": {"url": f"data:;base64,{ENCODED}"}}]),
            {},
        ),
        (AIMessage([{"type": "reasoning", "reasoning": VALUE}]), {}),
        (AIMessage("", tool_calls=[{"name": "t", "id": "1", "args": {"a": [{VALUE: 1}]}}]), {}),
        (AIMessage("", invalid_tool_calls=[{"name": "t", "id": "1", "args": VALUE}]), {}),
        (AIMessage("", additional_kwargs={"function_call": {"arguments": json.dumps(VALUE)}}), {}),
        (ToolMessage("Rows: " + json.dumps([json.dumps(VALUE)]), tool_call_id="1"), {}),
        (ToolMessage("", tool_call_id=VALUE), {}),
        ("hi", {"tools": [Telling]}),
        ("hi", {"tool_choice": VALUE}),
        ("hi", {"response_format": Telling}),
        ("hi", {"stop": [VALUE]}),
    ],
)
def test_never_saw_covers_every_part_of_a_request(message, options):
    model = ScriptedModel(lambda _: "ok", usage=None)
    model.invoke("before")
    model.invoke([message], **options)
    model.invoke("after")
    assert_never_saw(model, "something else")
    with pytest.raises(AssertionError, match=r"requests\[1\]"):
        assert_never_saw(model, VALUE)


def test_never_saw_reads_numbers_and_not_what_stays_in_the_application():
    model = ScriptedModel(["ok"])
    call = AIMessage("", tool_calls=[{"name": "t", "id": "1", "args": {"pin": 90210}}])
    model.invoke([call, ToolMessage("", tool_call_id="1", artifact=VALUE)])
    assert_never_saw(model, VALUE)
    with pytest.raises(AssertionError, match=r"tool_calls\[0\].args.pin"):
        assert_never_saw(model, "90210")


def test_a_turn_that_mixes_text_and_calls_is_explained():
    with pytest.raises(TypeError, match="a list of tool_calls"):
        ScriptedModel([["First:", tool_call("bash")]]).invoke("go")
