"""A graph that is run from inside another gets its parent's config, its own and ours."""

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from deerflow_core._host.subgraphs import subgraph_config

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
