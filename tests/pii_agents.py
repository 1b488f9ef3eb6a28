"""Values, tools and script turns for the tests of PII redaction in agents."""

import re

from langchain.agents import create_agent
from langchain_core.tools import tool

from deerflow_core import Harness, PIIRedactionMiddleware
from deerflow_core.testing import ScriptedModel

ANA, RUI = "ana@example.org", "rui@example.net"
CARD = "4111 1111 1111 1111"
TOKEN = "ghp" + "_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ3kL6"
PASSWORD = "Xq7" + "tRw92kLmz"
THREAD = {"configurable": {"thread_id": "one"}}
PLACEHOLDER = re.compile(r"\[([A-Z_]+)_[a-z2-9]{8,}\]")


def placeholders(text, label=None):
    """The distinct placeholders of a text, in order."""
    found = (m[0] for m in PLACEHOLDER.finditer(text) if label in (None, m[1]))
    return list(dict.fromkeys(found))


def seen(request, label):
    """The first placeholder of this type in a request."""
    return placeholders(request.text, label)[0]


def everything(model):
    """Every field of every message that the model was sent."""
    return "\n".join(repr(request.messages) for request in model.requests)


def assert_prefixes_hold(requests):
    assert len(requests) > 1
    for earlier, later in zip(requests, requests[1:], strict=False):  # noqa: RUF007
        assert later.messages[: len(earlier.messages)] == earlier.messages


def recorder(name="send", returns="sent"):
    """A tool, and the list of what it was given."""
    calls = []

    @tool(name)
    def record(value: object = None) -> str:
        """Takes anything."""
        calls.append(value)
        return returns

    return record, calls


def build(script, tools=(), *, harness=False, agent=None, **options):
    """An agent under the guard, alone or in a Harness, and its model."""
    model, guard = ScriptedModel(script, usage=None), PIIRedactionMiddleware(**options)
    middleware = Harness(pii_redaction=guard) if harness else guard
    return create_agent(model, list(tools), middleware=[middleware], **(agent or {})), model
