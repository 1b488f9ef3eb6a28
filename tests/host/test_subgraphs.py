"""A graph that is run from inside another gets its parent's config, its own and ours."""

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from deerflow_core import Harness, ShellGuardMiddleware
from deerflow_core._host.subgraphs import subgraph_config
from deerflow_core.testing import ScriptedModel
from own_graphs import bash, shell_tool, task
from support import THREAD, build

NAMES = ("parent", "bound", "own")


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.starts = []

    def on_chain_start(self, serialized, inputs, *, name=None, tags=(), **kwargs):
        self.starts += [tags] * (name == "inner")


def graph(name, node, saver=None):
    return StateGraph(MessagesState).add_node(name, node).add_edge(START, name).compile(saver)


def nested(inner, configs):
    def outer(state, config):
        return child.invoke(state, subgraph_config(child, config, configs["own"]))

    child = graph("inner", inner).with_config(configs["bound"])
    return graph("outer", outer, InMemorySaver())


def sample_configs():
    configs = {
        name: {
            "configurable": {name: 1},
            "metadata": {f"{name} note": 1},
            "tags": [name],
            "callbacks": [Listener()],
        }
        for name in NAMES
    }
    configs["parent"]["configurable"]["thread_id"] = "one"
    return configs


def test_each_part_of_the_three_configs_reaches_the_child_once(run):
    seen, configs = {}, sample_configs()
    configs["bound"]["recursion_limit"] = 7
    run(nested(lambda state, config: seen.update(config), configs), config=configs["parent"])
    assert seen["recursion_limit"] == 7
    for name in NAMES:
        assert seen["configurable"][name] == seen["metadata"][f"{name} note"] == 1
        (tags,) = configs[name]["callbacks"][0].starts
        assert set(NAMES) <= set(tags)


def test_the_childs_question_pauses_its_parent(run):
    configs = sample_configs()
    parent = nested(lambda state: {"messages": [interrupt("Why?")]}, configs)
    assert run(parent, config=configs["parent"])["__interrupt__"][0].value == "Why?"
    assert run(parent, Command(resume="So."), configs["parent"])["messages"][-1].text == "So."


@pytest.mark.parametrize("kind", ["spec", "compiled", "remembering"])
def test_a_sub_agent_that_resumes_does_not_repeat_a_finished_call(run, ran, kind):
    tools, asks = [shell_tool(ran)], ShellGuardMiddleware(on_warn="ask")
    commands = ["ls", "git reset --hard a", "git reset --hard b"]
    model = ScriptedModel([list(map(bash, commands)), "Done."])
    spec = {"name": "general-purpose", "description": "Works.", "model": model}
    if kind != "spec":
        remembers = kind == "remembering" or None
        del spec["model"]
        spec["runnable"] = create_agent(model, tools, middleware=[asks], checkpointer=remembers)
    harness = Harness(subagents=[spec], shell_guard=asks)
    agent, _ = build([task(), "End."], tools, [harness], checkpointer=InMemorySaver())
    state = run(agent, config=THREAD)
    while questions := state.get("__interrupt__"):
        state = run(agent, Command(resume={questions[0].id: {"type": "approve"}}), THREAD)
    assert sorted(ran) == sorted(commands)
