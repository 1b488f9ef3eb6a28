"""The guards hold in a graph that `create_agent` did not build."""

from typing import Any

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from deerflow_core import Harness, RunReport, ShellGuardMiddleware
from deerflow_core._cli.doctor.check import check, expect
from deerflow_core._cli.doctor.probe import (
    APPROVE,
    DANGEROUS,
    EMAIL,
    Probe,
    delegate_placeholder,
    shell,
    write_to_placeholder,
)
from deerflow_core.testing import ScriptedModel


@check("In a graph of your own, the guards hold and private state stays out of the result.")
def own_graph(probe: Probe) -> None:
    child: list[Any] = [write_to_placeholder, shell(DANGEROUS), "Done."]
    model = ScriptedModel([delegate_placeholder, *child, "Done."], usage=(100, 10))
    state = probe.run(_agent(probe, probe.harness(model=model), model, probe.saver), EMAIL)
    expect("the calls that ran", probe.ran, [EMAIL])
    expect("whether the result has the private state", "deerflow_private" in state, False)
    expect("the receipts and the tokens", _totals(state), (3, 550))


@check("An agent in a subgraph of your own resumes with its receipts and tokens.")
def own_subgraph(probe: Probe) -> None:
    model = ScriptedModel([shell("ls"), shell("git reset --hard"), "Done."], usage=(100, 10))
    harness = probe.harness(shell_guard=ShellGuardMiddleware(on_warn="ask"))
    outer = StateGraph(harness.extend_state(MessagesState))
    outer.add_node("worker", _agent(probe, harness, model, None)).add_edge(START, "worker")
    graph = outer.compile(checkpointer=probe.saver)
    state = probe.resume(graph, probe.run(graph), APPROVE)
    expect("the receipts and the tokens", _totals(state), (2, 330))


@check("In a graph of your own, each of a reply's calls gets its own answer and runs once.")
def own_parallel_calls(probe: Probe) -> None:
    commands = ["ls", "git reset --hard a", "git reset --hard b"]
    harness = probe.harness(shell_guard=ShellGuardMiddleware(on_warn="ask"))
    graph = _agent(probe, harness, ScriptedModel([shell(*commands), "Done."]), probe.saver)
    probe.resume(graph, probe.resume(graph, probe.run(graph), {"type": "reject"}), APPROVE)
    expect("the calls that ran", probe.ran, [commands[0], commands[2]])


def _agent(probe: Probe, harness: Harness, model: ScriptedModel, saver: Any) -> Any:
    guarded = harness.wrap_model(model).bind_tools(probe.tools)
    think = (lambda state: state["messages"]) | guarded | (lambda reply: {"messages": [reply]})
    graph = StateGraph(harness.extend_state(MessagesState))
    graph.add_node("think", think).add_node("tools", harness.tool_node(probe.tools))
    graph.add_edge(START, "think").add_edge("tools", "think")
    return graph.add_conditional_edges("think", tools_condition).compile(checkpointer=saver)


def _totals(state: dict[str, Any]) -> tuple[int, int]:
    report = RunReport.from_state(state)
    return len(report.receipts), report.total_tokens
