"""Graphs that `create_agent` did not build, through the providers' own clients."""

import itertools
from contextlib import closing

import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel

from deerflow_core import Harness, RunReport
from fake_anthropic import Messages
from fake_openai import Completions, Responses
from fake_provider import call
from own_graphs import BUILDERS, EMAIL, MAIL, react, shell_tool, supervisor


@pytest.fixture(
    params=itertools.product([Completions, Responses, Messages], [False, True]),
    ids=lambda param: param[0].__name__ + "-streamed" * param[1],
)
def provider(request):
    api, streaming = request.param
    with closing(api(streaming)) as server:
        yield server
    assert server.rejections == []


def mail(request):
    return call("bash", command=f"mail {request.placeholder}")


@pytest.mark.parametrize("build", BUILDERS)
def test_delegation_and_a_closing_turn(run, provider, build, ran):
    task = call("task", subagent_type="general-purpose", description="Look.")
    model = provider.play(task, "Found.", *[mail] * 5, lambda r: f"Sent to {r.placeholder}.")
    state = run(build(Harness(model=model), model, [shell_tool(ran)]), MAIL)
    assert ran == [f"mail {EMAIL}"] * 5
    assert state["messages"][-1].text == f"Sent to {EMAIL}."
    assert not any(EMAIL in request.text for request in provider.requests)
    assert "none" in str(provider.requests[-1].body["tool_choice"])
    report = RunReport.from_state(state)
    assert (report.stop_reason, report.total_tokens) == ("loop_capped", provider.billed)


# The stand-in for Claude rejects the reasoning of one agent in the history of another.
@pytest.mark.parametrize("provider", [(Completions, False), (Responses, True)], indirect=True)
def test_a_handoff(run, provider, ran):
    harness = Harness()
    model = provider.play(call("transfer_to_mailer"), mail, "Sent.", "Done.")
    worker = react(harness, model, [shell_tool(ran)], name="mailer")
    state = run(supervisor(harness, model, [], [worker]), MAIL)
    assert ran == [f"mail {EMAIL}"]
    assert RunReport.from_state(state).total_tokens == provider.billed


@pytest.mark.parametrize(
    "provider", [(Completions, True), (Responses, False), (Messages, False)], indirect=True
)
@pytest.mark.parametrize("method", ["function_calling", "json_schema"])
def test_structured_output(provider, method):
    class Contact(BaseModel):
        """Who to write to."""

        address: str

    def answer(request):
        as_call = call("Contact", address=request.placeholder)
        return (
            as_call if method == "function_calling" else f'{{"address": "{request.placeholder}"}}'
        )

    harness, found = Harness(), []
    model = harness.wrap_model(provider.play(answer)).with_structured_output(Contact, method=method)
    graph = StateGraph(harness.extend_state(MessagesState))
    graph.add_node("ask", lambda state: found.append(model.invoke(MAIL))).add_edge(START, "ask")
    graph.compile().invoke({"messages": []})
    assert found == [Contact(address=EMAIL)]
    assert EMAIL not in provider.requests[0].text


@pytest.mark.parametrize("build", BUILDERS)
def test_observing_sends_the_bodies_of_a_bare_graph(run, provider, build, ran):
    class Absent:
        wrap_model = extend_state = staticmethod(lambda given: given)

        @staticmethod
        def tool_node(tools):
            return ToolNode(tools)

    def bodies(harness):
        provider.requests.clear()
        provider._ids = itertools.count(1)
        model = provider.play(
            call("bash", command="cat"), call("bash", command="rm -rf /"), "Done."
        )
        run(build(harness, model, [shell_tool(ran)]), MAIL)
        return [request.body for request in provider.requests]

    assert bodies(Harness(mode="observe")) == bodies(Absent)
