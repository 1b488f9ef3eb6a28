import gc
import json
import weakref
from collections import namedtuple

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_openai_messages,
    messages_to_dict,
    trim_messages,
)
from langchain_core.prompt_values import ChatPromptValue
from langchain_core.tools import StructuredTool, tool
from langchain_core.utils import function_calling

from deerflow_core import TokenCounter
from deerflow_core.testing import ScriptedModel

counter = TokenCounter()
count = counter.count
CALL = {"name": "search", "args": {"q": "北京 weather", "n": [1, 2.5, None]}, "id": "c1"}
CALL_TOKENS = 3 + count("search") + count(json.dumps(CALL["args"], ensure_ascii=False))
DATA = "QUJD" * 50_000


def unframed(message):
    return counter.count_messages([message]) - 7


def test_framing_follows_openai():
    messages = [SystemMessage("Be brief."), HumanMessage("Hello, world", name="ana")]
    assert counter.count_messages(messages) == (4 + 3) + (4 + 3 + 1 + count("ana")) + 3
    assert counter.count_messages(messages) == sum(map(counter._count_message, messages)) + 3
    assert counter.count_messages([]) == 0


@pytest.mark.parametrize(
    "message",
    [
        "one two",
        ("user", "one two"),
        ["user", [{"type": "text", "text": "one two"}]],
        {"role": "user", "content": "one two"},
        HumanMessage(["one", {"type": "text", "text": "two", "cache_control": {"type": "x"}}]),
        HumanMessage("one two").to_json(),
        type("Duck", (), {"content": "one two"})(),
        namedtuple("Pair", "role content")("user", "one two"),
    ],
)
def test_every_form_of_message_counts_alike(message):
    assert unframed(message) == 2


def test_a_history_counts_alike_in_every_form():
    history = [AIMessage("", tool_calls=[CALL]), ToolMessage("sun", tool_call_id="c1", name="s")]
    forms = [
        history,
        iter(history),
        convert_to_openai_messages(history),
        messages_to_dict(history),
        ChatPromptValue(messages=history),
    ]
    assert {counter.count_messages(form) for form in forms} == {4 + CALL_TOKENS + 4 + 3 + 1 + 3}


@pytest.mark.parametrize("one", ["one two", HumanMessage("one two"), {"content": "one two"}])
def test_one_message_is_not_taken_for_a_list(one):
    assert counter.count_messages(one) == 9


@pytest.mark.parametrize("value", [None, 3, b"text", ("a", "b", "c"), {"messages": []}])
def test_what_is_no_message_is_refused(value):
    with pytest.raises(TypeError, match="not a message"):
        counter.count_messages([value])


@pytest.mark.parametrize(
    "block",
    [
        {"type": "tool_use", "id": "c1", "name": "search", "input": CALL["args"]},
        {"type": "tool_call", **CALL},
        {
            "type": "function_call",
            "id": "fc_9",
            "call_id": "c1",
            "name": "search",
            "arguments": json.dumps(CALL["args"], ensure_ascii=False),
        },
    ],
)
def test_a_tool_call_counts_once_wherever_it_stands(block):
    assert unframed(AIMessage([block], tool_calls=[CALL])) == CALL_TOKENS
    assert unframed({"role": "assistant", "content": [block]}) == CALL_TOKENS


def test_an_invalid_tool_call_counts():
    call = {"name": "search", "args": '{"q": ', "id": "c1", "error": None}
    assert unframed(AIMessage("", invalid_tool_calls=[call])) == 3 + 1 + count('{"q": ')


@pytest.mark.parametrize(
    ("block", "tokens"),
    [
        ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{DATA}"}}, 1000),
        ({"type": "image_url", "image_url": {"url": DATA, "detail": "low"}}, 85),
        ({"type": "image_url", "image_url": DATA}, 1000),
        ({"type": "image", "base64": DATA, "mime_type": "image/png"}, 1000),
        ({"type": "image", "source": {"type": "base64", "data": DATA}}, 1000),
        ({"image": {"format": "png", "source": {"bytes": DATA.encode()}}}, 1000),
        ({"type": "file", "file": {"file_data": DATA}}, 1500),
        ({"type": "input_audio", "input_audio": {"data": DATA}}, 1500),
        ({"type": "document", "source": {"type": "base64", "data": DATA}}, 1500),
        ({"type": "document", "source": {"type": "text", "data": "one two"}}, 2),
        ({"type": "text-plain", "text": "one two", "mime_type": "text/plain"}, 2),
        ({"type": "tool_result", "content": ["one", {"type": "image", "base64": DATA}]}, 1004),
        ({"type": "non_standard", "value": {"type": "media", "data": DATA}}, 1500),
        ({"type": "thinking", "thinking": "one two", "signature": DATA}, 2),
        ({"type": "redacted_thinking", "data": DATA}, 0),
        ({"type": "reasoning", "summary": [], "encrypted_content": DATA}, 0),
        ({"type": "reasoning", "extras": {"encrypted_content": DATA}}, 0),
        ({"type": "novel", "x": 1}, count('{"type": "novel", "x": 1}')),
    ],
)
def test_blocks_count_as_documented(block, tokens):
    assert unframed(HumanMessage([block])) == tokens


def test_deep_and_circular_content_is_counted():
    deep = "word"
    for _ in range(50_000):
        deep = [deep]
    assert unframed({"content": deep}) > 10_000
    loop = ["one"]
    loop += [loop, loop]
    assert unframed({"content": loop}) == 1


def lookup(city: str, days: int = 1) -> str:
    """Looks up the weather."""
    return city


def schema_tokens(given):
    schema = function_calling.convert_to_openai_tool(given)["function"]
    return 3 + count(json.dumps(schema, ensure_ascii=False))


def test_a_tool_counts_as_its_schema():
    forms = [tool(lookup), lookup, function_calling.convert_to_openai_tool(lookup)]
    assert [counter.count_messages([], tools=[f]) for f in forms] == list(map(schema_tokens, forms))
    with pytest.raises(TypeError, match="not str"):
        counter.count_messages([], tools=["lookup"])


def test_a_tool_is_converted_again_only_when_it_changes(monkeypatch):
    weather, convert, calls = tool(lookup), function_calling.convert_to_openai_tool, []
    monkeypatch.setattr(
        function_calling, "convert_to_openai_tool", lambda t: calls.append(1) or convert(t)
    )
    assert counter([], tools=[weather]) == counter([], tools=[weather])
    assert len(calls) == 1
    weather.description += " At length." * 20
    assert counter([], tools=[weather]) == schema_tokens(weather)


def test_a_schema_edited_in_place_is_counted_anew():
    schema = {"type": "object", "properties": {}}
    weather = StructuredTool(name="w", description="d", args_schema=schema, func=lookup)
    before = counter([], tools=[weather])
    weather.args_schema["properties"]["city"] = {"type": "string"}
    assert before < counter([], tools=[weather]) == schema_tokens(weather)


def test_counting_keeps_no_tool_alive():
    weather = tool(lookup)
    counter([], tools=[weather])
    alive = weakref.ref(weather)
    del weather
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("token_counter", [counter, counter.count_messages])
def test_it_trims_messages(token_counter):
    history = [HumanMessage(f"message {n}") for n in range(10)]
    limit = counter(history[-3:])
    assert trim_messages(history, max_tokens=limit, token_counter=token_counter) == history[-3:]


@pytest.mark.parametrize("token_counter", [counter, counter.count_messages])
@pytest.mark.parametrize("margin", [0, 1])
def test_it_triggers_summarisation_at_the_exact_count(run, token_counter, margin):
    history = [HumanMessage("天气怎么样？" * 20), HumanMessage("And tomorrow?")]
    middleware = SummarizationMiddleware(
        ScriptedModel(["the gist"]),
        trigger=("tokens", counter(history) + margin),
        keep=("messages", 1),
        token_counter=token_counter,
    )
    agent = create_agent(ScriptedModel(["Sunny."]), middleware=[middleware])
    first = run(agent, {"messages": history})["messages"][0]
    assert ("the gist" in first.text) == (margin == 0)
