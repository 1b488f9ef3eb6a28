"""Messages get their ids before they are written, whether or not LangGraph can do that."""

from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk, RemoveMessage
from langgraph.graph import StateGraph, add_messages
from langgraph.types import Overwrite

import features
from deerflow_core._host import message_ids as host

either_way = pytest.mark.parametrize("fix", [host.fix_message_ids, host._fix_each_write])


class State(TypedDict):
    messages: Annotated[list, add_messages]
    configured: Annotated[list, add_messages(format=None)]
    plain: list


def applied(channel, value):
    twin = channel.copy()
    twin.update([value])
    return twin.get()


@either_way
@pytest.mark.parametrize("key", ["messages", "configured"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: "Hello.",
        lambda: ("user", "Hello."),
        lambda: [("user", "Hello.")],
        lambda: {"role": "user", "content": "Hello."},
        lambda: [AIMessage("Hello.")],
        lambda: AIMessageChunk("Hello."),
    ],
)
def test_a_write_that_is_applied_twice_gives_the_same_messages(fix, key, make):
    channels, writes = StateGraph(State).channels, [(key, make())]
    fix(channels, writes)
    (first,), (second,) = (applied(channels[key], writes[0][1]) for _ in range(2))
    assert (first.text, first.id) == ("Hello.", second.id)


@either_way
def test_other_writes_keep_their_meaning(fix):
    def given():
        return [
            ("plain", [("user", "Hello.")]),
            ("messages", [RemoveMessage("old")]),
            ("messages", Overwrite([AIMessage("Hello.", id="new")])),
        ]

    writes = given()
    fix(StateGraph(State).channels, writes)
    assert writes == given()


@features.delta_channels
def test_a_message_for_a_delta_channel_gets_an_id():
    writes = [("log", [AIMessage("Hello.")])]
    host.fix_message_ids({"log": features.DeltaChannel(lambda old, new: old)}, writes)
    assert writes[0][1][0].id
