"""`protect` alone, in a graph that has no guard at its tools."""

import functools
import operator

import pytest
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode, create_react_agent

from deerflow_core import Harness
from deerflow_core.testing import ScriptedModel, assert_never_saw, tool_call
from own_graphs import EMAIL, MAIL, by_hand, hidden, loop, mail, model_node, quietly


def streaming_node(model):
    return lambda state: {
        "messages": functools.reduce(operator.add, model.stream(state["messages"]))
    }


@pytest.mark.parametrize("node", [model_node, streaming_node])
@pytest.mark.parametrize("has_state", [False, True])
def test_tools_get_real_values_whatever_the_node_is_called(run, tools, ran, node, has_state):
    harness, script = Harness(), ScriptedModel([mail, "Sent."])
    schema = harness.extend_state(MessagesState) if has_state else MessagesState
    model = harness.pii_redaction.protect(script).bind_tools(tools)
    run(loop(schema, node(model), ToolNode(tools)), MAIL)
    assert ran == [f"mail {EMAIL}"]
    assert_never_saw(script, EMAIL)


def test_create_react_agent(run, tools, ran):
    script = ScriptedModel([mail, "Sent."])
    run(quietly(create_react_agent, Harness().pii_redaction.protect(script), tools), MAIL)
    assert ran == [f"mail {EMAIL}"]
    assert_never_saw(script, EMAIL)


def test_its_placeholders_are_the_threads(run, tools, ran):
    harness, script = Harness(), ScriptedModel([tool_call("look_up"), mail, "Sent."])

    def look_up() -> str:
        """Finds an address."""
        return harness.pii_redaction.protect(ScriptedModel([hidden])).invoke(MAIL).text

    run(by_hand(harness, script, [look_up, *tools]))
    assert ran == [f"mail {EMAIL}"]
