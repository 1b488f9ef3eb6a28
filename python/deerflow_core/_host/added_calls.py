"""Shows a call that we add to a model's reply in the `messages` stream."""

import json

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.runnables import RunnableConfig
from langgraph.graph.message import push_message

from deerflow_core._host.names import private


def stream_last_call(config: RunnableConfig, reply: AIMessage) -> None:
    """Sends it as one more chunk. A client would otherwise get a result of a call that it lacks.

    LangGraph streams each message once, so a reply that it has not seen yet comes whole later. A
    stream of events, which has a subclass as its handler, takes no chunks.
    """
    kind = private("langgraph.pregel._messages", "StreamMessagesHandler")
    handlers = getattr(config.get("callbacks"), "handlers", ())
    streams = [one for one in handlers if isinstance(one, kind)]
    if streams and all(type(one) is kind and reply.id in one.seen for one in streams):
        call = reply.tool_calls[-1]
        chunk = tool_call_chunk(name=call["name"], args=json.dumps(call["args"]), id=call["id"])
        added = AIMessageChunk(content="", id=reply.id, tool_call_chunks=[chunk])
        push_message(added, state_key=None)
