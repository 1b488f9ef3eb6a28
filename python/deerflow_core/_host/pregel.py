"""The only module that touches LangGraph's private keys."""

import inspect
import itertools
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph import errors
from langgraph.channels import BaseChannel
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.types import Command, Interrupt

from deerflow_core._core.steps import Steps, adrive, drive
from deerflow_core._errors import StateError

Channels = Mapping[str, BaseChannel[Any, Any, Any]]
Writes = list[tuple[str, Any]]

# The key of a dict that stands for an `Overwrite`, which not every serializer takes.
OVERWRITE = "__overwrite__"
_BRANCH = "branch:"
# How the names of LangGraph's own channels start.
OWN_PREFIXES = ("__", _BRANCH, "join:")

# The id under which a caller's `Command` is stored among a step's pending writes.
_CALLER = "00000000-0000-0000-0000-000000000000"
_RESUME = "__resume__"
_RETURN = "__return__"
_INTERRUPT = "__interrupt__"
_ERROR = "__error__"
_CALLBACKS = "langchain_core.callbacks.manager"
_SENDS = "__pregel_tasks"
_COUNTERS = ("interrupt_counter", "call_counter", "subgraph_counter")


def _unsupported(what: str, package: str = "langgraph") -> StateError:
    return StateError(
        f"deerflow-core cannot find {what} in {package} {version(package)}. "
        f"Upgrade deerflow-core, or install a {package} version that it supports."
    )


def channels(config: RunnableConfig) -> Channels:
    """The running graph's channels, with their real reducers. Empty outside a graph."""
    configurable = config.get("configurable", {})
    if "checkpoint_ns" not in configurable:
        return {}
    try:
        found = configurable["__pregel_read"].args[1]
    except (KeyError, AttributeError, IndexError):
        found = None
    if not isinstance(found, Mapping):
        raise _unsupported("the graph's channels")
    return found


def send(config: RunnableConfig, writes: Sequence[tuple[str, Any]]) -> None:
    """Adds to the running step's writes, leaving its result untouched."""
    try:
        write = config["configurable"]["__pregel_send"]
    except KeyError:
        raise _unsupported("the step's writer") from None
    write(writes)


def send_with_result(config: RunnableConfig, writes: Writes) -> None:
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
    held: _Held = shared.setdefault(key, _Held(shared["__pregel_send"]))
    held.writes += writes
    shared["__pregel_send"] = held


class _Held:
    """A step's writer that puts some earlier writes before the next."""

    def __init__(self, write: Callable[[Writes], None]) -> None:
        self._write = write
        self.writes: Writes = []

    def __call__(self, writes: Sequence[tuple[str, Any]]) -> None:
        held, self.writes = self.writes, []
        self._write([*held, *writes])


@cache
def _steps_share_configurable() -> bool:
    """Whether a node's writers get the very dict that its body does."""
    shared: dict[str, Any] = {}
    patch = _private("langgraph._internal._runnable", "patch_config")
    return patch({"configurable": shared}, callbacks=[])["configurable"] is shared


def give_way(config: RunnableConfig, values: Mapping[str, Any]) -> None:
    """If the running step writes one of these values and another to its key, drops the first."""
    configurable = config["configurable"]
    try:
        write = configurable["__pregel_send"]
        made = _loop(configurable).tasks[configurable["__pregel_task_id"]].writes
    except (KeyError, AttributeError):
        raise _unsupported("the step's writes") from None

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


def _loop(configurable: Mapping[str, Any]) -> Any:
    return configurable["__pregel_call"].keywords["schedule_task"].__self__


def step_tasks(config: RunnableConfig) -> list[tuple[str, Writes]]:
    """The namespace of each task of the running step, and its writes if it has finished."""
    try:
        tasks = list(_loop(config["configurable"]).tasks.values())
        return [(one.config["configurable"]["checkpoint_ns"], list(one.writes)) for one in tasks]
    except (KeyError, AttributeError):
        raise _unsupported("the step's tasks") from None


def current_checkpoint(config: RunnableConfig) -> str | None:
    """The id of the checkpoint that the running step started from."""
    configurable = config.get("configurable", {})
    graph = configurable.get("checkpoint_ns", "").rpartition("|")[0]
    checkpoint: str | None = configurable.get("checkpoint_map", {}).get(graph)
    return checkpoint


def written_since_input(config: RunnableConfig, key: str) -> bool:
    """Whether `key` was written after the graph last took new input."""
    try:
        checkpoint = _loop(config["configurable"]).checkpoint
        written = checkpoint["channel_versions"].get(key)
        taken = checkpoint["versions_seen"].get("__start__", {}).get("__start__")
    except (KeyError, AttributeError):
        raise _unsupported("the channels' versions") from None
    return written is not None and taken is not None and bool(written > taken)


def is_continued(config: RunnableConfig) -> bool:
    """Whether this invocation only answers an interrupt, or takes up a step that did not end."""
    try:
        loop = _loop(config["configurable"])
        given, loaded = loop.input, loop._initial_checkpoint_config["configurable"]
        is_first_step = loaded.get("checkpoint_id") == loop.checkpoint["id"]
        source = loop.checkpoint_metadata.get("source")
    except (KeyError, AttributeError):
        raise _unsupported("the invocation's input") from None
    if isinstance(given, Command):
        return given.resume is not None
    # After `update_state`, no input may still start a new turn.
    return given is None and is_first_step and source == "loop"


def _versions(config: RunnableConfig) -> Any:
    try:
        return _loop(config["configurable"]).checkpoint["channel_versions"]
    except (KeyError, AttributeError):
        raise _unsupported("the channels' versions") from None


def written_after(config: RunnableConfig, key: str, other: str) -> bool:
    """Whether `key` was last written in a later step than `other`."""
    versions = _versions(config)
    return key in versions and other in versions and bool(versions[key] > versions[other])


def sent_since(config: RunnableConfig, key: str) -> bool:
    """Whether tasks were sent or taken in the step that last wrote `key`, or after it."""
    versions = _versions(config)
    return _SENDS in versions and key in versions and bool(versions[_SENDS] >= versions[key])


def first_checkpoint(config: RunnableConfig) -> RunnableConfig | None:
    """The address of the checkpoint that this invocation loaded, if it found one."""
    try:
        where = _loop(config["configurable"])._initial_checkpoint_config["configurable"]
    except (KeyError, AttributeError):
        raise _unsupported("the invocation's first checkpoint") from None
    address = {key: where.get(key) for key in ("thread_id", "checkpoint_ns", "checkpoint_id")}
    return {"configurable": address} if address["checkpoint_id"] else None


def saved_tasks(config: RunnableConfig, step: CheckpointTuple) -> list[tuple[str, Writes]]:
    """Like `step_tasks`, for the tasks that were sent at an earlier checkpoint of this graph."""
    if not (sends := step.checkpoint["channel_values"].get(_SENDS)):
        return []
    written: dict[str, Writes] = {}
    for task_id, key, value in step.pending_writes or ():
        written.setdefault(task_id, []).append((key, value))
    graph = config["configurable"]["checkpoint_ns"].rpartition("|")[0]
    checkpoint, number = uuid.UUID(step.checkpoint["id"]).bytes, str(step.metadata["step"] + 1)
    make_id = _private("langgraph.pregel._algo", "_xxhash_str")
    tasks = []
    for index, packet in enumerate(sends):
        path = f"{graph}|{packet.node}" if graph else packet.node
        task_id = make_id(checkpoint, path, number, packet.node, "__pregel_push", str(index))
        tasks.append((f"{path}:{task_id}", written.get(task_id, [])))
    return tasks


def hook_owners(config: RunnableConfig) -> list[Any]:
    """The middleware whose hooks are nodes of the running graph."""
    if "checkpoint_ns" not in config.get("configurable", {}):
        return []
    try:
        bound = [node.bound for node in _loop(config["configurable"]).nodes.values()]
    except (KeyError, AttributeError):
        raise _unsupported("the graph's nodes") from None
    hooks: list[Any] = [getattr(one, "func", None) or getattr(one, "afunc", None) for one in bound]
    return [hook.__self__ for hook in hooks if hasattr(hook, "__self__")]


def exit_stacks(config: RunnableConfig) -> Iterator[ExitStack]:
    """What each sync graph around this call unwinds on exit, innermost first."""
    while True:
        try:
            loop = _loop(config["configurable"])
            stack, config = loop.stack, loop.config
        except (AttributeError, KeyError):
            return
        if isinstance(stack, ExitStack):
            yield stack


def at_exit(
    config: RunnableConfig, leave: Callable[[BaseException | None, bool], Steps[None]]
) -> None:
    """Runs `leave(error, is_done)` as the running graph's invocation ends, however it does."""
    try:
        loop = _loop(config["configurable"])
        stack = loop.stack
    except (KeyError, AttributeError):
        return

    def steps(error: BaseException | None) -> Steps[None]:
        if error is None and loop.status == "out_of_steps":  # It is raised after the exit.
            error = errors.GraphRecursionError()
        return leave(error, loop.status == "done")

    if isinstance(stack, AsyncExitStack):
        stack.push_async_exit(lambda _, error, __: adrive(steps(error)))
    else:
        stack.push(lambda _, error, __: drive(steps(error)))


def step_pool(config: RunnableConfig) -> ThreadPoolExecutor | None:
    """The threads on which a sync graph runs the tasks of a step."""
    try:
        pool = _loop(config["configurable"]).submit.__self__.executor
    except (KeyError, AttributeError):
        return None
    return pool if isinstance(pool, ThreadPoolExecutor) else None


def widen(pool: Any, extra: int) -> None:
    """Allows a run's pool `extra` more threads than it began with, also for work that waits now."""
    # Without the threads, the run is only slower.
    with suppress(AttributeError, RuntimeError), pool._shutdown_lock:
        size = vars(pool).setdefault("_deerflow_size", pool._max_workers) + extra
        if pool._shutdown or size <= pool._max_workers:
            return
        pool._max_workers = size
        # A pool that has been full takes busy threads for idle, and would start none.
        while pool._idle_semaphore.acquire(blocking=False):
            pass
        for _ in range(min(pool._work_queue.qsize(), extra)):
            pool._adjust_thread_count()


def drop_unsent_events() -> None:
    """Call this from an inline callback handler that is about to raise at a model's start.

    LangChain has by then made a coroutine for each later handler, and would leave it unawaited.
    """
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__name__") != _CALLBACKS:
        frame = frame.f_back
    while frame is not None and frame.f_globals.get("__name__") == _CALLBACKS:
        for name in ("inline_tasks", "non_inline_tasks"):
            for event in frame.f_locals.get(name, ()):
                if inspect.iscoroutine(event) and not event.cr_running:
                    event.close()
        frame = frame.f_back


def is_invalid_resume(error: BaseException) -> bool:
    """Whether an interrupt's answer was refused, and can be given again."""
    check = getattr(errors, "is_invalid_resume", None)
    return check is not None and bool(check(error))


@cache
def _private(module: str, name: str) -> Any:
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError):
        raise _unsupported(f"{module}.{name}", module.partition(".")[0]) from None


def from_agent_factory(name: str) -> Any:
    """A private name in the module of LangChain's `create_agent`."""
    return _private("langchain.agents.factory", name)


def searchable_names(middleware: object) -> set[str]:
    """The tools that a `ToolSearchMiddleware` fails without. Any other middleware has none."""
    is_search = any(one.__name__ == "ToolSearchMiddleware" for one in type(middleware).__mro__)
    return set(getattr(middleware, "_static_names", ())) if is_search else set()


def is_search_tool(tool: object) -> bool:
    """Whether a `ToolSearchMiddleware` made this tool."""
    return bool((getattr(tool, "metadata", None) or {}).get("langchain_tool_search"))


def message_streamers() -> tuple[Any, Any]:
    """The classes of the callback handlers behind the `messages` stream, and its event protocol."""
    module = "langgraph.pregel._messages"
    return _private(module, "StreamMessagesHandler"), _private(module, "StreamMessagesHandlerV2")


def as_node(function: Callable[..., Any] | None, afunction: Callable[..., Any] | None) -> Any:
    """A runnable that calls a hook as a graph does, filling in `config`, `store` and the like."""
    return _private("langgraph._internal._runnable", "RunnableCallable")(
        function, afunction, trace=False
    )


def writes_of(command: Command[Any]) -> Writes:
    """A command's update as pairs, whichever form it was given in."""
    return list(command._update_as_tuples())


def fix_message_ids(channels: Channels, writes: Writes) -> None:
    """Gives new messages their ids now, so that applying `writes` twice gives the same state."""
    _private("langgraph.pregel._messages", "ensure_message_ids")(channels, writes)


def node_names(channels: Channels) -> list[str]:
    """The graph's nodes, in the order in which they were added."""
    prefix = f"{_BRANCH}to:"
    return [name.removeprefix(prefix) for name in channels if name.startswith(prefix)]


def take_answers(config: RunnableConfig, asked: Sequence[str]) -> dict[str, Any]:
    """What the caller has answered to interrupts that the running node raised under these ids."""
    configurable = config["configurable"]
    if by_id := configurable.get("__pregel_resume_map"):
        return {key: by_id[key] for key in asked if key in by_id}
    try:
        answer = configurable["__pregel_scratchpad"].get_null_resume(True)
        loop = _loop(configurable)
        while "__pregel_call" in (outer := loop.config["configurable"]):
            loop = _loop(outer)
    except (KeyError, AttributeError):
        raise _unsupported("the caller's answer") from None
    if answer is None:
        return {}
    # A stored answer outlives its use, and would go to the node's next question.
    loop.put_writes(_CALLER, [(_RESUME, None)])
    return {asked[0]: answer}


class Task:
    """The running node, divided into parts that pause and resume as separate nodes would.

    LangGraph matches answers, `task` results and subgraph checkpoints to a node's calls by
    counting them. To start at a later part, the counts of the parts before it must be restored.
    """

    __slots__ = ("_answered", "_config", "_counters", "_id", "_loop", "_pad", "_pending", "_stale")

    def __init__(self, config: RunnableConfig) -> None:
        self._config = configurable = config["configurable"]
        try:
            self._id: str = configurable["__pregel_task_id"]
            self._pad = configurable["__pregel_scratchpad"]
            self._loop = _loop(configurable)
            self._pending: list[tuple[str, str, Any]] = self._loop.checkpoint_pending_writes[:]
            self._counters = [getattr(self._pad, name) for name in _COUNTERS]
            self.counts()
        except (KeyError, AttributeError):
            raise _unsupported("the running task") from None
        self._stale = self._answered = False
        if self._pending:
            self._stale = bool(self._written(self._id, _INTERRUPT, _ERROR))
            self._answered = any(v is not None for v in self._written(_CALLER, _RESUME))

    def _written(self, task_id: str, *keys: str) -> list[Any]:
        return [value for task, key, value in self._pending if task == task_id and key in keys]

    @property
    def steps_left(self) -> int:
        """How many more steps the recursion limit allows."""
        return int(self._pad.stop - self._pad.step)

    def caller_writes(self) -> Writes:
        """The updates that callers have sent in a `Command` during this step, oldest first."""
        return [(k, v) for task, k, v in self._pending if task == _CALLER and k != _RESUME]

    def notes(self) -> list[Any]:
        """What `leave_note` stored in earlier attempts at this node, oldest first."""
        notes: list[Any] = []
        while self._pending and (note := self._written(self._note_id(len(notes)), _RETURN)):
            notes += note
        return notes

    def leave_note(self, note: Any) -> None:
        """Stores `note` with the checkpoint, as the result of a `task` that no stream shows."""
        self._loop.put_writes(self._note_id(len(self.notes())), [(_RETURN, note)])
        if self._answered:
            # A stored answer outlives its use, and would go to the next part that asks.
            self._loop.put_writes(_CALLER, [(_RESUME, None)])

    def leave_named_note(self, name: str, note: Any) -> None:
        """Stores `note` in the same way, for `note_before_pause`."""
        self._loop.put_writes(self._note_id(name), [(_RETURN, note)])

    def note_before_pause(self, name: str) -> Any:
        """That note, or None if there is none or the node has not been paused."""
        notes = self._written(self._note_id(name), _RETURN)
        return notes[-1] if notes and self._written(self._id, _INTERRUPT) else None

    def _note_id(self, name: int | str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"deerflow-core:{self._id}:{name}"))

    def skip_subgraphs(self, count: int) -> None:
        """Carries on as if the node had started at least `count` subgraphs."""
        for _ in range(count - self.counts()[2]):
            self._pad.subgraph_counter()

    def counts(self) -> list[int]:
        """How many interrupts, tasks and subgraphs the node has started."""
        counts = [0, 0, 0]
        for index, counter in enumerate(self._counters):
            if counter._counter is not None:
                counts[index] = counter()
                counter._counter = itertools.count(counts[index]).__next__
        return counts

    def end_part(self) -> list[int]:
        """Keeps whatever resumed this part from the next one. Returns `counts()`."""
        counts = self.counts()
        if self._stale:
            self._stale = False
            self._config.pop("__pregel_resuming", None)
            del self._pad.resume[counts[0] :]
            if self._answered:
                self._pad.get_null_resume(True)
        return counts

    def skip_parts(self, counts: Sequence[int]) -> None:
        """Carries on from the end of the part for which `end_part` returned `counts`."""
        for counter, count in zip(self._counters, counts, strict=True):
            counter._counter = itertools.count(count).__next__
        if not counts[0]:
            return
        answers, by_id = self._pad.resume, self._config.get("__pregel_resume_map") or {}
        asked = {one.id for many in self._written(self._id, _INTERRUPT) for one in many}
        first = Interrupt.from_ns(None, self._config["checkpoint_ns"]).id
        if first in by_id and asked.isdisjoint(by_id):
            # LangGraph lets a node's first id answer any of its questions. That id is spent.
            answers.pop()
        if len(answers) < counts[0]:
            # Replaying a checkpoint forgets its answers, but later ones still need their places.
            answers[:0] = [None] * (counts[0] - len(answers))
            self._config["__pregel_send"]([(_RESUME, answers[:])])
