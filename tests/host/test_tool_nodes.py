"""What we rely on in `ToolNode` and in langgraph-supervisor."""

from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph_supervisor import create_handoff_tool

from deerflow_core._host.tool_nodes import (
    has_hooks,
    is_handoff,
    single_call,
    state_values,
    tool_nodes,
)
from own_graphs import bash, shell_tool


def test_a_node_finds_the_graphs_tool_nodes_and_makes_one_call(run, ran):
    plain = ToolNode([shell_tool(ran)])
    hooked = ToolNode([], wrap_tool_call=lambda request, handler: handler(request))

    def look(state, config):
        assert {name: has_hooks(node) for name, node in tool_nodes(config)} == {
            "plain": False,
            "hooked": True,
        }
        assert state_values(config) == state
        return plain.invoke(single_call(bash("ls") | {"id": "1"}, state), config)

    graph = StateGraph(MessagesState).add_node(look).add_edge(START, "look")
    graph.add_node("plain", plain.with_fallbacks([RunnableLambda(dict)]))
    graph.add_node("hooked", hooked.with_retry())
    assert run(graph.compile())["messages"][-1].tool_call_id == "1"
    assert ran == ["ls"]


def test_a_handoff_tool_is_recognised():
    assert is_handoff(create_handoff_tool(agent_name="worker"))
    assert not is_handoff(shell_tool([]))
