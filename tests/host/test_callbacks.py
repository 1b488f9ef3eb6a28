"""What we rely on in LangChain's callbacks, and in LangGraph's handlers for its streams."""

import asyncio
import gc
import warnings

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.graph import START, MessagesState, StateGraph

import features
from deerflow_core._host.callbacks import drop_unsent_events, with_filtered_messages
from deerflow_core.testing import ScriptedModel

REPLY = "one two three"


class Refusal(Exception):
    pass


class Refuser(BaseCallbackHandler):
    run_inline = raise_error = True

    def __init__(self, before_raising):
        self.before_raising = before_raising

    def on_chat_model_start(self, *args, **kwargs):
        self.before_raising()
        raise Refusal


def unawaited_events(before_raising):
    """How many coroutines are left unawaited when a handler refuses a model call."""
    inline = BaseCallbackHandler()
    inline.run_inline = True
    config = {"callbacks": [Refuser(before_raising), inline, BaseCallbackHandler()]}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with pytest.raises(Refusal):
            asyncio.run(ScriptedModel([REPLY]).ainvoke("go", config))
        gc.collect()
    return sum("'ahandle_event' was never awaited" in str(one.message) for one in caught)


def test_the_events_for_later_handlers_are_found_in_the_managers_frame():
    assert unawaited_events(lambda: None) == 2
    assert unawaited_events(drop_unsent_events) == 0


def shouting(put):
    def put_in_capitals(item):
        namespace, mode, (message, metadata) = item
        edited = message.model_copy(update={"content": message.text.upper()})
        put((namespace, mode, (edited, metadata)))

    return put_in_capitals


def graph(node):
    return StateGraph(MessagesState).add_node("node", node).add_edge(START, "node").compile()


def filtered_reply(config, inline=True):
    callbacks = with_filtered_messages(config["callbacks"], shouting, inline=inline)
    return ScriptedModel([REPLY]).invoke("go", {**config, "callbacks": callbacks})


@pytest.mark.parametrize("inline", [True, False])
def test_the_messages_handler_writes_every_chunk_through_its_stream_attribute(run, inline):
    def node(state, config):
        filtered_reply(config, inline)
        ScriptedModel([" and four"]).invoke("go", config)

    chunks = run.stream(graph(node), stream_mode="messages")
    assert "".join(message.text for message, _ in chunks) == "ONE TWO THREE and four"


def test_a_copy_of_the_messages_handler_shares_what_it_has_sent(run):
    def node(state, config):
        return {"messages": [filtered_reply(config)]}

    chunks = run.stream(graph(node), stream_mode="messages")
    assert "".join(message.text for message, _ in chunks) == "ONE TWO THREE"


@features.event_streams
@pytest.mark.filterwarnings("ignore:.*(beta|experimental|deprecated)")
def test_the_v2_handler_sends_the_nodes_reply_whole_if_it_heard_no_chunk():
    def node(state, config):
        return {"messages": [filtered_reply(config).model_copy(update={"content": "edited"})]}

    stream = graph(node).stream_events({"messages": ["go"]}, version="v3")
    assert ["".join(message.text) for message in stream.messages] == ["edited"]


def test_no_handler_is_found_when_messages_are_not_streamed(run):
    found = []

    def node(state, config):
        found.append(with_filtered_messages(config["callbacks"], shouting, inline=True))

    run.stream(graph(node), stream_mode="updates")
    assert found == [None]
