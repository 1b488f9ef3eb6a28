"""Spares the nodes of a `create_agent` graph the work that only callbacks and traces would see.

LangGraph runs a node as a sequence: its body, its writes and its route. It reports that as a run,
with a callback manager for each part, and `create_agent` opens a span around each wrap hook. A lean
node leaves these out while nobody listens. Its body, writes and route are still LangChain's own.

This is only for saving time. A node that is not built as expected is left as it is.
"""

import asyncio
import copy
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from types import MethodType
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.utils.uuid import uuid7
from langgraph.prebuilt import ToolNode
from langsmith.utils import tracing_is_enabled

from deerflow_core._errors import StateError
from deerflow_core._host.clones import is_written_in
from deerflow_core._host.graph import pregel_loop
from deerflow_core._host.inline_calls import with_inline_calls
from deerflow_core._host.names import private
from deerflow_core._host.stand_ins import StandIn
from deerflow_core._host.tool_runs import run_without_inspection
from deerflow_core._host.unspanned import FACTORY, without_spans

_RUNNABLES = "langgraph._internal._runnable"
_READ_PARAMETERS = ["scratchpad", "channels", "managed", "task", "select", "fresh"]


def make_lean(nodes: Mapping[str, Any], *, inline_tool: str) -> None:
    """Makes a graph's nodes lean from now on, if `create_agent` has built it.

    Only the sequence that each node caches is replaced, and not what it was made from.

    Args:
        inline_tool: The tool whose calls need no thread of their own.
    """
    with suppress(AttributeError, KeyError, StateError):
        model, usual = nodes["model"], private(_RUNNABLES, "RunnableSeq")
        if type(model.node) is not usual or not is_written_in(model.bound.func, FACTORY):
            return
        for node in nodes.values():
            if type(node.node) is usual and all(map(_is_plain_writer, node.node.steps[1:])):
                lean = _LeanSequence(node.node, inline_tool)
                node.node = StandIn(lean.usual, invoke=lean.invoke, ainvoke=lean.ainvoke)


def make_running_graph_lean(config: RunnableConfig, *, inline_tool: str) -> None:
    with suppress(StateError):  # Outside a graph there are no nodes.
        nodes = pregel_loop(config, "the graph's nodes", lambda loop: loop.nodes)
        make_lean(nodes, inline_tool=inline_tool)


class _LeanSequence:
    def __init__(self, sequence: Any, inline_tool: str) -> None:
        self.usual = copy.copy(sequence)
        body, *writers = sequence.steps
        self._body = None if _is_plain_writer(body) else _without_spans(body)
        self._writers = list(map(_function_of, writers if self._body else sequence.steps))
        if type(self._body) is ToolNode:
            run_without_inspection(self._body)
            self._body = with_inline_calls(self._body, inline_tool)
            self.usual.steps = [with_inline_calls(body, inline_tool), *writers]

    def invoke(self, given: Any, config: Any = None, **options: Any) -> Any:
        if options or self._is_heard(config):
            return self.usual.invoke(given, config, **options)
        if self._body:
            config, context = _for_body(config)
            given = context.run(self._body.invoke, given, config)
        return self._write(given, config)

    async def ainvoke(self, given: Any, config: Any = None, **options: Any) -> Any:
        if options or self._is_heard(config):
            return await self.usual.ainvoke(given, config, **options)
        if self._body:
            config, context = _for_body(config)
            given = await asyncio.create_task(self._body.ainvoke(given, config), context=context)
        return self._write(given, config)

    def _write(self, result: Any, config: Any) -> Any:
        for write in self._writers:
            result = write(result, config=config)
        return result

    def _is_heard(self, config: Any) -> bool:
        """Whether a handler, a trace, or a monitoring library's patch would learn of this run."""
        callbacks, usual = config and config.get("callbacks"), type(self.usual)
        return not (
            isinstance(callbacks, BaseCallbackManager)
            and all(handler.ignore_chain for handler in callbacks.handlers)
            and is_written_in(usual.invoke, _RUNNABLES)
            and is_written_in(usual.ainvoke, _RUNNABLES)
            and not tracing_is_enabled()
        )


def _for_body(config: Any) -> tuple[Any, Context]:
    """The config and the context that LangGraph gives to the first part of a sequence."""
    given = config["callbacks"]
    given.add_tags(config.get("tags") or [])
    given.add_metadata(config.get("metadata") or {}, inherit=False)
    config = {key: value for key, value in config.items() if key not in ("run_name", "run_id")}
    config["callbacks"] = type(given)(
        given.inheritable_handlers.copy(),
        given.inheritable_handlers.copy(),
        uuid7(),
        tags=[*given.inheritable_tags, "seq:step:1"],
        inheritable_tags=given.inheritable_tags.copy(),
        metadata=given.metadata.copy(),
        inheritable_metadata=given.metadata.copy(),
    )
    context = copy_context()
    context.run(var_child_runnable_config.set, config)
    return config, context


def _without_spans(body: Any) -> Any:
    """A copy of a node's body that opens no span around our hooks."""
    if type(body) not in (private(_RUNNABLES, "RunnableCallable"), ToolNode):
        return body
    made = copy.copy(body)
    for name, value in vars(body).items():
        is_own = isinstance(value, MethodType) and value.__self__ is body
        vars(made)[name] = MethodType(value.__func__, made) if is_own else without_spans(value)
    return made


def _is_plain_writer(step: Any) -> bool:
    """Whether a step only writes, or follows a route of `create_agent`. Neither ever waits."""
    branch = getattr(getattr(step, "func", None), "__self__", None)
    route = getattr(getattr(branch, "path", None), "func", None)
    writes = type(step) is private("langgraph.pregel._write", "ChannelWrite")
    return (writes or is_written_in(route, FACTORY)) and list(step.func_accepts) == ["config"]


def _function_of(writer: Any) -> Callable[..., Any]:
    """The function inside a plain writer, with its arguments."""
    arguments = dict(writer.kwargs)
    how = getattr(arguments.get("reader"), "keywords", {})
    read = inspect.signature(private("langgraph.pregel._algo", "local_read"))
    is_usual = how.get("fresh") and isinstance(how["select"], list) and how["mapper"] is None
    if is_usual and list(read.parameters) == _READ_PARAMETERS:
        # The routes of `create_agent` know nothing of our keys.
        keys = [key for key in how["select"] if not key.startswith("deerflow_")]
        arguments["reader"] = partial(_read_fresh, keys)
    return partial(writer.func, **arguments)


def _read_fresh(keys: list[str], config: Any) -> Any:
    """The state with the node's writes. LangGraph would copy even the channels that are empty."""
    read = config["configurable"]["__pregel_read"]
    scratchpad, channels, managed, task = read.args
    written = {key for key, _ in task.writes}
    keys = [k for k in keys if k in written or k in managed or channels[k].is_available()]
    channels = {key: channels[key] for key in keys if key not in managed}
    return read.func(scratchpad, channels, managed, task, keys, True)
