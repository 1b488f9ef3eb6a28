"""The running graph, through LangGraph's private keys: its channels, writes and checkpoints."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.channels import BaseChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.types import Command, Overwrite

from deerflow_core._host.names import private, unsupported

T = TypeVar("T")
Channels = Mapping[str, BaseChannel[Any, Any, Any]]
PendingWrites = list[tuple[str, Any]]

# The key of a dict that stands for an `Overwrite`, which not every serializer takes.
OVERWRITE = "__overwrite__"
# The keys under which a task's questions, answers and result are stored beside a checkpoint.
INTERRUPT = "__interrupt__"
RESUME = "__resume__"
# The config key that is true in the first step after a pause or a failure.
RESUMING = "__pregel_resuming"
RETURN = "__return__"
_BRANCH = "branch:"
# How the names of LangGraph's own channels start.
OWN_PREFIXES = ("__", _BRANCH, "join:")

# A config key, followed by the id of a `CallTask`. It has the namespaces of that node's open calls.
SIBLINGS = "__deerflow_siblings:"

# The channel of the tasks that a step sends to the next.
SENDS = "__pregel_tasks"


def pregel_loop(config: Mapping[str, Any], what: str, read: Callable[[Any], T]) -> T:
    """`read(loop)`, for the object that runs the graph. `what` names the thing that is wanted."""
    try:
        return read(config["configurable"]["__pregel_call"].keywords["schedule_task"].__self__)
    except (KeyError, AttributeError):
        raise unsupported(what) from None


def channels(config: RunnableConfig) -> Channels:
    """The running graph's channels, with their real reducers. Empty outside a graph."""
    configurable = config.get("configurable", {})
    if "checkpoint_ns" not in configurable:
        return {}
    try:
        found = configurable["__pregel_read"].args[1]
    except (KeyError, AttributeError, IndexError):
        found = None
    if not isinstance(found, (dict, Mapping)):
        raise unsupported("the graph's channels")
    return found


def send(config: RunnableConfig, writes: Sequence[tuple[str, Any]]) -> None:
    """Adds to the running step's writes, leaving its result untouched."""
    try:
        write = config["configurable"]["__pregel_send"]
    except KeyError:
        raise unsupported("the step's writer") from None
    write(writes)


def send_with_result(config: RunnableConfig, writes: PendingWrites) -> None:
    """Like `send` from a tool hook, but the writes are made only together with the node's own.

    LangGraph takes a step with any write for done. If it were cancelled between ours and the
    result's, a resumed run would neither have the result nor call the tool again.
    """
    node = var_child_runnable_config.get() or {}
    run = getattr(config.get("callbacks"), "parent_run_id", None)
    is_nodes = run is not None and run == getattr(node.get("callbacks"), "parent_run_id", None)
    shared = node.get("configurable", {})
    if not (is_nodes and "__pregel_send" in shared and _steps_share_configurable()):
        send(config, writes)
        return
    key = f"__deerflow_held:{run}"
    held: _DeferringWriter = shared.setdefault(key, _DeferringWriter(shared["__pregel_send"]))
    held.writes += writes
    shared["__pregel_send"] = held


class _DeferringWriter:
    """A step's writer that sends some writes that were held back, together with the next ones."""

    def __init__(self, write: Callable[[PendingWrites], None]) -> None:
        self._write = write
        self.writes: PendingWrites = []

    def __call__(self, writes: Sequence[tuple[str, Any]]) -> None:
        held, self.writes = self.writes, []
        self._write([*held, *writes])


@cache
def _steps_share_configurable() -> bool:
    """Whether a node's writers get the very dict that its body does."""
    shared: dict[str, Any] = {}
    patch = private("langgraph._internal._runnable", "patch_config")
    return patch({"configurable": shared}, callbacks=[])["configurable"] is shared


def drop_if_rewritten(config: RunnableConfig, values: Mapping[str, Any]) -> None:
    """If the running step writes one of these values and another to its key, drops the first."""
    configurable = config["configurable"]
    write, made = pregel_loop(
        config,
        "the step's writes",
        lambda loop: (
            configurable["__pregel_send"],
            loop.tasks[configurable["__pregel_task_id"]].writes,
        ),
    )

    def send_and_drop(writes: Sequence[tuple[str, Any]]) -> None:
        write(writes)
        for key, value in values.items():
            places = [index for index, (written, _) in enumerate(made) if written == key]
            if len(places) > 1 and (ours := [at for at in places if made[at][1] is value]):
                del made[ours[0]]

    configurable["__pregel_send"] = send_and_drop


def checkpointer(config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    """The running graph's checkpointer, if it has one."""
    saver = config.get("configurable", {}).get("__pregel_checkpointer")
    return saver if isinstance(saver, BaseCheckpointSaver) else None


def step_tasks(config: RunnableConfig) -> list[tuple[str, PendingWrites]]:
    """The namespace of each task of the running step, and its writes if it has finished."""
    tasks = pregel_loop(config, "the step's tasks", lambda loop: list(loop.tasks.values()))
    found = [(one.config["configurable"]["checkpoint_ns"], list(one.writes)) for one in tasks]
    own = config["configurable"]
    return found + [(place, []) for place in own.get(SIBLINGS + own["__pregel_task_id"], ())]


def current_checkpoint(config: RunnableConfig) -> str | None:
    """The id of the checkpoint that the running step started from."""
    configurable = config.get("configurable", {})
    graph = configurable.get("checkpoint_ns", "").rpartition("|")[0]
    checkpoint: str | None = configurable.get("checkpoint_map", {}).get(graph)
    return checkpoint


def child_namespace(config: RunnableConfig, agent: str, task_id: str) -> str | None:
    """A namespace for a graph with `checkpointer=True`, which keeps one memory for each agent.

    LangGraph drops the part after each colon, and would name the memory after the node alone.
    """
    place = config.get("configurable", {}).get("checkpoint_ns")
    return f"{place}|agent-{quote(agent, safe='')}:{task_id}" if place else None


def _versions(config: RunnableConfig, kind: str = "channel_versions") -> Any:
    return pregel_loop(config, "the channels' versions", lambda loop: loop.checkpoint[kind])


def written_since_input(config: RunnableConfig, key: str) -> bool:
    """Whether `key` was written after the graph last took new input."""
    written = _versions(config).get(key)
    taken = _versions(config, "versions_seen").get("__start__", {}).get("__start__")
    return written is not None and taken is not None and bool(written > taken)


def written_after(config: RunnableConfig, key: str, other: str) -> bool:
    """Whether `key` was last written in a later step than `other`."""
    versions = _versions(config)
    return key in versions and other in versions and bool(versions[key] > versions[other])


def sent_since(config: RunnableConfig, key: str) -> bool:
    """Whether tasks were sent or taken in the step that last wrote `key`, or after it."""
    versions = _versions(config)
    return SENDS in versions and key in versions and bool(versions[SENDS] >= versions[key])


def is_answer(given: object) -> bool:
    """Whether a graph's input answers an interrupt."""
    return isinstance(given, Command) and given.resume is not None


def is_continued(config: RunnableConfig) -> bool:
    """Whether this invocation only answers an interrupt, or takes up a step that did not end."""
    given, source, checkpoint = pregel_loop(
        config,
        "the invocation's input",
        lambda loop: (loop.input, loop.checkpoint_metadata.get("source"), loop.checkpoint["id"]),
    )
    if isinstance(given, Command):
        return given.resume is not None
    is_first_step = first_checkpoint(config)["configurable"]["checkpoint_id"] == checkpoint
    # After `update_state`, no input may still start a new turn.
    return given is None and is_first_step and source == "loop"


def first_checkpoint(config: RunnableConfig) -> RunnableConfig:
    """The address of the checkpoint that this invocation loaded. A new thread has none there."""
    where, checkpoint = pregel_loop(
        config,
        "the first checkpoint",
        lambda loop: (loop.checkpoint_config["configurable"], loop.checkpoint_id_saved),
    )
    address = {key: where.get(key) for key in ("thread_id", "checkpoint_ns")}
    return {"configurable": address | {"checkpoint_id": checkpoint}}


def saved_tasks(config: RunnableConfig, step: CheckpointTuple) -> list[tuple[str, PendingWrites]]:
    """Like `step_tasks`, for the tasks that were sent at an earlier checkpoint of this graph."""
    if not (sends := step.checkpoint["channel_values"].get(SENDS)):
        return []
    written: dict[str, PendingWrites] = {}
    for task_id, key, value in step.pending_writes or ():
        written.setdefault(task_id, []).append((key, value))
    graph = config["configurable"]["checkpoint_ns"].rpartition("|")[0]
    checkpoint, number = uuid.UUID(step.checkpoint["id"]).bytes, str(step.metadata["step"] + 1)
    make_id = private("langgraph.pregel._algo", "_xxhash_str")
    tasks = []
    for index, packet in enumerate(sends):
        path = f"{graph}|{packet.node}" if graph else packet.node
        task_id = make_id(checkpoint, path, number, packet.node, "__pregel_push", str(index))
        tasks.append((f"{path}:{task_id}", written.get(task_id, [])))
    return tasks


def graph_nodes(config: RunnableConfig) -> dict[str, Any]:
    """The runnable of each node, by name."""
    return pregel_loop(
        config, "the graph's nodes", lambda loop: {k: node.bound for k, node in loop.nodes.items()}
    )


def node_names(channels: Channels) -> list[str]:
    """The graph's nodes, in the order in which they were added."""
    prefix = f"{_BRANCH}to:"
    return [name.removeprefix(prefix) for name in channels if name.startswith(prefix)]


def writes_of(command: Command[Any]) -> PendingWrites:
    """A command's update as pairs, whichever form it was given in."""
    return list(command._update_as_tuples())


def is_overwrite(value: Any) -> bool:
    """Whether a write bypasses the reducer, in any of the forms that LangGraph accepts."""
    if isinstance(value, dict):
        return value.keys() == {OVERWRITE} or ("value" in value and value.get("type") == OVERWRITE)
    return isinstance(value, Overwrite)
