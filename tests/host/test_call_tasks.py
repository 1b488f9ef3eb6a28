"""A call with the config of a `CallTask` pauses and writes as a task of its own would."""

from contextvars import copy_context

from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from deerflow_core._host.call_tasks import CallTask
from support import THREAD


def ask(task, config, was_shown):
    def inside():
        own = task.configurable(was_shown=was_shown, unfinished=[])
        var_child_runnable_config.set({**config, "configurable": own})
        try:
            return interrupt("Go on?")
        except GraphInterrupt as pause:
            return pause.args[0][0]

    return copy_context().run(inside)


def test_each_has_its_own_question_and_only_the_shown_one_gets_an_answer(run):
    seen = []

    def node(state, config):
        tasks = [CallTask(config, key) for key in "ab"]
        seen.append([ask(task, config, task is tasks[1]) for task in tasks])
        seen.append([task.answers for task in tasks])
        raise GraphInterrupt([seen[0][1]])

    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node")
    agent = graph.compile(checkpointer=InMemorySaver())
    run(agent, config=THREAD)
    first, second = seen[0]
    assert first.id != second.id
    run(agent, Command(resume={second.id: "By id."}), THREAD)
    assert seen[-2:] == [[first, "By id."], [[], ["By id."]]]
    run(agent, Command(resume="Without."), THREAD)
    assert seen[-2:] == [[first, "Without."], [[], ["Without."]]]
