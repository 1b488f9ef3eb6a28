import datetime
import json
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    ToolMessage,
    message_to_dict,
)
from langchain_core.tools import tool
from pydantic import BaseModel

from deerflow_core._delegation.answer import final_answer
from deerflow_core.testing import ScriptedModel, tool_call

BRIEF = HumanMessage("the brief", id="brief")
CALL = {"name": "look", "args": {}, "id": "1"}
RESULT = ToolMessage("raw", tool_call_id="1")
IMAGE = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
USAGE = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}


def answer(*messages, finished=True, **state):
    state["messages"] = [BRIEF, *messages]
    return final_answer(state, brief_id="brief", finished=finished)


@pytest.mark.parametrize(
    ("messages", "text", "is_final"),
    [
        ([AIMessage("  done \n")], "  done", True),
        ([AIMessageChunk("done")], "done", True),
        ([AIMessage("done"), HumanMessage("a notice")], "done", True),
        (["done"], "done", True),
        ([("assistant", "done")], "done", True),
        ([{"role": "assistant", "content": "done"}], "done", True),
        ([AIMessage("", additional_kwargs={"refusal": "I can't."})], "I can't.", True),
        ([ToolMessage([{"rows": 2}], tool_call_id="1")], '[{"rows": 2}]', True),
        ([AIMessage("It is 4.", tool_calls=[CALL]), RESULT, AIMessage(" ")], "It is 4.", False),
        ([AIMessage("", tool_calls=[CALL]), RESULT, AIMessage([])], "raw", False),
        ([AIMessage("Let me look.", tool_calls=[CALL])], "Let me look.", False),
        ([ToolMessage("failed", tool_call_id="1", status="error")], "failed", False),
        ([HumanMessage("a node's string")], "a node's string", False),
        ([HumanMessage("the brief")], "", False),
        ([AIMessage("")], "", False),
        ([], "", False),
    ],
)
def test_text(messages, text, is_final):
    found = answer(*messages)
    assert (found.text, found.is_final) == (text, is_final)


def test_nothing_before_the_brief_or_like_it_is_an_answer():
    state = {"messages": [AIMessage("an earlier task"), BRIEF]}
    assert final_answer(state, brief_id="brief").text == ""
    assert final_answer({"messages": [HumanMessage("the brief")]}, brief_id="lost").text == ""


def test_a_stopped_child_gives_its_words_rather_than_a_tools():
    found = answer(AIMessage("So far: 3.", tool_calls=[CALL]), RESULT, finished=False)
    assert (found.text, found.is_final) == ("So far: 3.", False)


def test_return_direct(run):
    @tool(return_direct=True, response_format="content_and_artifact")
    def chart():
        """Draws."""
        return [{"type": "text", "text": "the chart"}, IMAGE], {"rows": 2}

    agent = create_agent(ScriptedModel([tool_call("chart")], usage=None), [chart])
    found = final_answer(run(agent, {"messages": [BRIEF]}), brief_id="brief")
    assert (found.text, found.is_final) == ("the chart", True)
    assert (found.blocks, found.artifact) == ([IMAGE], {"rows": 2})


@pytest.mark.parametrize("dump", [lambda m: m.model_dump(), message_to_dict, dumpd])
def test_messages_from_a_server(dump):
    messages = [
        AIMessage("", tool_calls=[CALL], usage_metadata=USAGE, id="a"),
        ToolMessage("raw", tool_call_id="1", artifact=[1], status="error", id="b"),
        AIMessage("done", id="c"),
    ]
    wire = json.loads(json.dumps([dump(message) for message in [BRIEF, *messages]]))
    found = final_answer({"messages": wire}, brief_id="brief")
    assert (found.text, found.artifact, found.messages) == ("done", [1], messages)


def test_only_portable_blocks_pass():
    content = [
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "reasoning", "reasoning": "hm"},
        {"type": "file", "file_id": "file-1"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    ]
    found = answer(AIMessage(content))
    assert (found.text, found.is_final, found.blocks) == ("", True, [IMAGE])


class Model(BaseModel):
    day: datetime.date


@dataclass
class Record:
    day: datetime.date


@pytest.mark.parametrize("kind", [Model, Record, dict])
def test_a_structured_response_wins(kind):
    found = answer(AIMessage("prose"), structured_response=kind(day=datetime.date(2025, 1, 2)))
    assert json.loads(found.text) == found.artifact == {"day": "2025-01-02"}


def test_an_empty_structured_response_counts():
    assert answer(AIMessage("prose"), structured_response=[]).text == "[]"


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("done", "mapping with a 'messages' key, not str"),
        ({"output": 1}, "'messages' key; this one has 'output'"),
        ({"messages": [3]}, "int that is not a message"),
    ],
)
def test_a_result_of_the_wrong_shape(result, message):
    with pytest.raises(ValueError, match=message):
        final_answer(result, brief_id=None)
