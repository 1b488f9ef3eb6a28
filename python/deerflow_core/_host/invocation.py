"""One invocation of a graph, reached through the private object that runs it."""

import copy
import dataclasses
import inspect
import sys
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import Runtime

from deerflow_core._host.graph import (
    INTERRUPT,
    RESUMING,
    RETURN,
    SENDS,
    Channels,
    PendingWrites,
    is_answer,
    pregel_loop,
)
from deerflow_core._host.names import unsupported

_TRIGGER = "branch:to:"
_LATE_WRITERS = "_deerflow_late_writers"
_LAST_WRITERS = "_deerflow_last_writers"
_ENTRIES = ("__enter__", "__aenter__")
# How many frames may lie between an invocation's start and a channel that it loads.
_LOADING_DEPTH = 4


class Invocation:
    """It refers to the invocation weakly, so that a channel may keep it."""

    def __init__(self, loop: Any) -> None:
        self._loop = weakref.proxy(loop)
        self._reference = weakref.ref(loop)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Invocation) and self._reference == other._reference

    def __hash__(self) -> int:
        return hash(self._reference)

    @property
    def channels(self) -> Channels:
        channels: Channels = self._loop.channels
        return channels

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self._loop.config.get("metadata") or {}

    @property
    def thread_id(self) -> str:
        """The thread that has this graph's state. A node may run a subgraph under another id."""
        return str(self._loop.config["configurable"].get("thread_id"))

    @property
    def path(self) -> tuple[str, ...]:
        """The names of the nodes in which this graph is nested, outermost first."""
        places = self._loop.config["configurable"].get("checkpoint_ns", "").split("|")
        return tuple(place.partition(":")[0] for place in places if ":" in place)

    @property
    def input_version(self) -> str:
        """This changes whenever the graph takes new input, and stays the same over a resume."""
        return str(self._loop.checkpoint["versions_seen"].get("__start__", {}).get("__start__"))

    @property
    def is_resuming(self) -> bool:
        """Whether the caller wants the paused or failed step to go on."""
        given = self._loop.input
        if self._loop.config["configurable"].get(RESUMING):
            return True
        return given is None or is_answer(given)

    @property
    def is_replaying(self) -> bool:
        """Whether the caller has named a checkpoint, in order to run its step anew."""
        named = self._loop.config["configurable"].get("checkpoint_id")
        return bool(named) and not is_answer(self._loop.input)

    def pending_nodes(self) -> list[str]:
        """The nodes that the loaded checkpoint was to run next, whether or not they still exist."""
        values, versions = (
            self._loop.checkpoint[k] for k in ("channel_values", "channel_versions")
        )
        triggers = [key for key in values if key.startswith(_TRIGGER) and key in versions]
        # Some checkpointers go on loading the trigger of a node that has since been removed.
        newest = max(versions.values(), default=None)
        return [key.removeprefix(_TRIGGER) for key in triggers if versions[key] == newest]

    def questions(self) -> list[Any]:
        """The values of the interrupts with which the loaded checkpoint's step has paused."""
        writes = self._loop.checkpoint_pending_writes
        return [one.value for _, key, many in writes if key == INTERRUPT for one in many]

    def nodes(self) -> dict[str, Any]:
        """The runnable of each node, by name."""
        return {name: node.bound for name, node in self._loop.nodes.items()}

    def subgraphs(self) -> list[tuple[str, Any]]:
        """The graphs that LangGraph has found inside the nodes, each with its node's name."""
        return [(name, one) for name, node in self._loop.nodes.items() for one in node.subgraphs]

    def pauses_before(self, node: str) -> bool:
        """Whether `interrupt_before` names this node."""
        return self._loop.interrupt_before != "*" and node in self._loop.interrupt_before

    def call_at_end(self, function: Callable[[], None]) -> None:
        """The object that runs an invocation is in a cycle, so it outlives the invocation."""
        try:
            self._loop.stack.callback(function)
        except AttributeError:
            raise unsupported("the end of a graph's invocation") from None

    def leave_note(self, name: str, note: Any) -> None:
        """Stores `note` beside the running step's checkpoint, where no state or stream shows it."""
        if self._loop.checkpointer is not None:
            self._loop.put_writes(str(uuid.uuid4()), [(RETURN, {name: note})])

    def notes(self, name: str) -> list[Any]:
        """The notes of earlier attempts at the loaded step, unless the caller is replaying it."""
        if self.is_replaying:
            return []
        found = (value for _, key, value in self._loop.checkpoint_pending_writes if key == RETURN)
        return [value[name] for value in found if isinstance(value, dict) and name in value]

    def write_as_step_ends(self, give: Callable[[PendingWrites], PendingWrites]) -> None:
        """Adds `give(the step's writes)` to the running step, if and when all its nodes finish.

        An ordinary write would mark its node as done even if that then failed, and would show in
        the `updates` stream.
        """
        self._writers(_LATE_WRITERS).append(give)

    def write_in_last_step(self, give: Callable[[], PendingWrites]) -> None:
        """Adds `give()` in the same way to the step after which the graph has nothing to run."""
        self._writers(_LAST_WRITERS).append(give)

    def _writers(self, kind: str) -> list[Any]:
        loop: Any = self._reference()
        if _LATE_WRITERS not in vars(loop):
            is_known = inspect.ismethod(getattr(loop, "after_tick", None))
            if not is_known and "after_tick" not in vars(loop):
                raise unsupported("the end of a graph's step")
            loop.after_tick = partial(_end_step, self._reference)
            vars(loop).setdefault(_LATE_WRITERS, [])
        writers: list[Any] = vars(loop).setdefault(kind, [])
        return writers


def _end_step(reference: Callable[[], Any]) -> None:
    loop = reference()
    waiting, tasks = vars(loop)[_LATE_WRITERS], list(loop.tasks.values())
    # The task's own list may be on its way to a node cache, which other threads read.
    last = tasks[-1] = dataclasses.replace(tasks[-1], writes=copy.copy(tasks[-1].writes))
    loop.tasks[last.id] = last
    if _LAST_WRITERS in vars(loop) and not any(
        key == SENDS or key in loop.trigger_to_nodes for task in tasks for key, _ in task.writes
    ):
        for give in vars(loop).pop(_LAST_WRITERS):
            last.writes.extend(give())
    while waiting:
        last.writes.extend(waiting.pop(0)([w for task in tasks for w in task.writes]))
    type(loop).after_tick(loop)


def being_loaded() -> Invocation | None:
    """From a channel's `from_checkpoint`, the invocation that is starting, if one is."""
    frame: Any = sys._getframe(2)
    for _ in range(_LOADING_DEPTH):
        if frame is None:
            break
        if frame.f_code.co_name in _ENTRIES:
            loop = frame.f_locals.get("self")
            return Invocation(loop) if hasattr(loop, "checkpoint_pending_writes") else None
        frame = frame.f_back
    return None


def running(config: RunnableConfig) -> Invocation:
    return pregel_loop(config, "the running graph", Invocation)


def enclosing(config: RunnableConfig) -> Iterator[tuple[Invocation, RunnableConfig]]:
    """The running graph and those around it, innermost first, each with its node's config."""
    while "__pregel_call" in config.get("configurable", {}):
        loop = pregel_loop(config, "the running graph", lambda found: found)
        yield Invocation(loop), config
        config = loop.config


def hook_owner(node: object) -> object:
    """The middleware whose hook this node's runnable calls, if it is such a node."""
    hook = getattr(node, "func", None) or getattr(node, "afunc", None)
    return getattr(hook and inspect.unwrap(hook, stop=inspect.ismethod), "__self__", None)


def runtime_of(config: RunnableConfig) -> Any:
    """The running node's `Runtime`, or an empty one outside a graph."""
    return config.get("configurable", {}).get("__pregel_runtime") or Runtime()
