"""The config for a graph that runs apart from the node that has started it.

Such a graph has a namespace of its own among the thread's checkpoints, and is in the run's streams
and traces. It shares neither the node's writes nor its answers, so it can outlive the node.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from deerflow_core._host.checkpointers import Saver
from deerflow_core._host.graph import INTERRUPT, RESUMING, pregel_loop
from deerflow_core._host.node import COUNTERS, interrupt_id

# These refer to the node's step, or say how that step is run.
_OF_THE_STEP = frozenset(
    {
        "__pregel_call",
        "__pregel_read",
        "__pregel_read_state",
        "__pregel_replay_state",
        "__pregel_strict_resume",
        "checkpoint_id",
    }
)


def next_namespace(config: RunnableConfig) -> str:
    """Takes the namespace that LangGraph would give to the running node's next subgraph."""
    own = config["configurable"]
    count = pregel_loop(
        config, "the node's subgraphs", lambda _: own["__pregel_scratchpad"].subgraph_counter()
    )
    return f"{own['checkpoint_ns']}|{count}" if count else str(own["checkpoint_ns"])


def detached_config(
    config: RunnableConfig, namespace: str, saver: Saver | None, answers: Mapping[str, Any] | None
) -> RunnableConfig:
    """`config` is the running node's.

    Args:
        answers: `None` for a graph that starts now. For one that goes on from its checkpoint, the
            answers to its interrupts by their ids.
    """
    own = {key: value for key, value in config["configurable"].items() if key not in _OF_THE_STEP}
    pad, callbacks = pregel_loop(
        config,
        "the graph's callbacks",
        # The node's span ends before this graph's does, so it goes under the span of the run.
        lambda loop: (own["__pregel_scratchpad"], loop.manager and loop.manager.get_child()),
    )
    given, first = dict(answers or {}), interrupt_id(namespace, 0)
    own |= {
        "checkpoint_ns": namespace,
        RESUMING: answers is not None,
        "__pregel_resume_map": given,
        "__pregel_checkpointer": saver,
        "__pregel_send": lambda writes: None,
        "__pregel_scratchpad": dataclasses.replace(
            pad,
            resume=[given[first]] if first in given else [],
            get_null_resume=lambda consume=False: None,
            **{name: type(getattr(pad, name))() for name in COUNTERS},
        ),
    }
    # Under "exit" a subgraph saves nothing if it ends well, and this one may end unseen.
    if own.get("__pregel_durability") == "exit":
        del own["__pregel_durability"]
    return {**config, "configurable": own, "callbacks": callbacks}


def answers_in(config: RunnableConfig) -> Mapping[str, Any]:
    """The answers with which `detached_config` has made this config."""
    answers: Mapping[str, Any] = config["configurable"]["__pregel_resume_map"]
    return answers


def state_address(config: RunnableConfig) -> RunnableConfig:
    """The config with which `get_state` reads a graph that runs under this detached config."""
    keys = ("thread_id", "checkpoint_ns", "__pregel_checkpointer")
    return {"configurable": {key: config["configurable"][key] for key in keys}}


def open_questions(saved: CheckpointTuple | None) -> set[str]:
    """The ids of the interrupts with which a checkpoint's step has paused."""
    writes = (saved and saved.pending_writes) or ()
    return {one.id for _, key, asked in writes if key == INTERRUPT for one in asked}
