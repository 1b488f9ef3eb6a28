"""The fake providers refuse what they should, or passing their checks would prove nothing."""

import copy
from contextlib import closing

import httpx
import pytest
from langchain_core.messages import HumanMessage, ToolMessage

from fake_anthropic import Messages
from fake_openai import Completions, Responses
from fake_provider import Reply

TOOL = {"name": "ls", "description": "Lists.", "parameters": {"type": "object", "properties": {}}}
DROP = object()
TEXT = {"type": "text", "text": "Hurry."}
RESULT = {"type": "tool_result", "tool_use_id": "toolu_0001", "content": "a.txt"}

# A place in a valid request, what is put there, and the rule that this breaks.
FAULTS = [
    (Completions, "messages.2", DROP, "a call has no result"),
    (Completions, "messages.2", {"role": "user", "content": "Hurry."}, "a call has no result"),
    (Completions, "messages.1", DROP, "a result answers no call"),
    (Completions, "messages.2.content", None, "content is null"),
    (Completions, "messages.2.content", [{"type": "image_url"}], "invalid content type"),
    (Completions, "messages.1.tool_calls", [], "empty array"),
    (Completions, "messages.1.tool_calls.0.id", "x" * 41, "invalid call id"),
    (Completions, "messages.1.name", "legal review", "invalid message name"),
    (Completions, "tools", DROP, "only allowed with tools"),
    (Responses, "input.4", DROP, "a call has no result"),
    (Responses, "input.3", DROP, "a result answers no call"),
    (Responses, "input.2", DROP, "reasoning lacks its following item"),
    (Responses, "input.1", DROP, "an item lacks its reasoning"),
    (Responses, "input.1.summary", [], "reasoning was modified"),
    (Responses, "input.0.name", "notice", "unknown item or field"),
    (Messages, "messages.2.content", [TEXT], "a call has no result"),
    (Messages, "messages.2.content", [TEXT, RESULT], "results must come first"),
    (Messages, "messages.1", DROP, "a result answers no call"),
    (Messages, "messages.2", DROP, "the last message must be the user's"),
    (Messages, "messages.0.content", "", "content is empty"),
    (Messages, "messages.1.content.1.text", " ", "text is blank"),
    (Messages, "messages.1.content.1.index", 1, "extra inputs"),
    (Messages, "messages.1.content.0.thinking", "Edited.", "reasoning was modified"),
    (Messages, "messages.0.content", "Edited.", "bound to a different conversation"),
    (Messages, "system", "Added.", "bound to a different conversation"),
    (Messages, "tool_choice", {"type": "any"}, "thinking forbids a forced tool"),
    (Messages, "system", [TEXT | {"cache_control": {}}] * 5, "too many cache breakpoints"),
]


def spoiled(body, place, value):
    *parents, last = (int(key) if key.isdigit() else key for key in place.split("."))
    holder = body = copy.deepcopy(body)
    for key in parents:
        holder = holder[key]
    if value is DROP:
        del holder[last]
    else:
        holder[last] = value
    return body


@pytest.mark.parametrize(("api", "place", "value", "rule"), FAULTS)
def test_a_bad_request_is_rejected(api, place, value, rule):
    with closing(api()) as provider:
        client = provider.play(Reply("Looking.", [("ls", {})]), "Done.", "Done.")
        model = client.bind_tools([TOOL], tool_choice="auto")
        history = [HumanMessage("Go.")]
        reply = model.invoke(history)
        model.invoke(
            [*history, reply, ToolMessage("a.txt", tool_call_id=reply.tool_calls[0]["id"])]
        )
        body = spoiled(provider.requests[1].body, place, value)
        response = httpx.post(provider.url + api.path, json=body, trust_env=False)
    assert response.status_code == 400
    assert rule in response.json()["error"]["message"]
