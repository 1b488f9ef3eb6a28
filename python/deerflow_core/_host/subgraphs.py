"""The config for a graph that is run from inside another."""

from contextvars import Context
from functools import cache
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel

from deerflow_core._host.invocation import enclosing
from deerflow_core._host.names import private

_CONFIGS = "langgraph._internal._config"


def subgraph_config(child: object, parent: RunnableConfig, own: RunnableConfig) -> RunnableConfig:
    """The config to pass to `child`, so that it gets `own` on top of its parent's.

    Newer releases join the two themselves. In older ones a key that is passed replaces the
    parent's, and the child would lose its checkpointer, its store and its place in the streams.
    """
    if not (isinstance(child, Pregel) and (keys := _replaced_keys())):
        return own
    joined = private(_CONFIGS, "merge_configs")(parent, child.config, own)
    config: Any = {**own, **{key: joined[key] for key in keys if key in joined}}
    return config  # type: ignore[no-any-return]


def keeping_finished_calls(parent: RunnableConfig) -> RunnableConfig:
    """`parent`, such that a graph which resumes under it does not repeat the calls that had ended.

    Older releases take a `checkpoint_id` for a request to replay, even the `None` that every node
    has. They then ignore what the paused step's other tasks have written.
    """
    shared = parent.get("configurable", {})
    if not shared.get("__pregel_resuming") or shared.get("checkpoint_id"):
        return parent
    if any(invocation.is_replaying for invocation, _ in enclosing(parent)):
        return parent
    return {**parent, "configurable": {k: v for k, v in shared.items() if k != "checkpoint_id"}}


@cache
def _replaced_keys() -> list[str]:
    def sample(name: str) -> dict[str, Any]:
        return {
            "configurable": {name: name},
            "metadata": {name: name},
            "tags": [name],
            "callbacks": [BaseCallbackHandler()],
        }

    first = sample("first")
    joined = Context().run(private(_CONFIGS, "ensure_config"), first, sample("second"))
    return [key for key, (item,) in first.items() if item not in joined[key]]
