"""Spares the nodes of a `create_agent` graph the work that only callbacks and traces would see.

LangGraph runs a node as a sequence: its body, its writes and its route. It reports that as a run,
with a callback manager for each part, and `create_agent` opens a span around each wrap hook. A lean
node leaves these out while nobody listens. Its body, writes and route are still LangChain's own.
"""

import asyncio
import copy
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
from langgraph._internal._runnable import RunnableCallable, RunnableSeq
from langgraph.prebuilt import ToolNode
from langgraph.pregel._write import ChannelWrite
from langsmith.utils import tracing_is_enabled

from deerflow_core._errors import StateError
from deerflow_core._host.clones import is_written_in
from deerflow_core._host.graph import pregel_loop
from deerflow_core._host.inline_calls import with_inline_calls
from deerflow_core._host.tool_runs import run_without_inspection
from deerflow_core._host.unspanned import FACTORY, without_spans


def make_lean(nodes: Mapping[str, Any], *, inline_tool: str) -> None:
    """Makes a graph's nodes lean from now on, if `create_agent` has built it.

    Only the sequence that each node caches is replaced, so a copy of the graph is as it was.

    Args:
        inline_tool: The tool whose calls need no thread of their own.
    """
    model = nodes.get("model")
    if model is None or type(model.node) is not RunnableSeq:
        return
    if not is_written_in(getattr(model.bound, "func", None), FACTORY):
        return
    for node in nodes.values():
        sequence = node.node
        if type(sequence) is RunnableSeq and all(map(_is_plain_writer, sequence.steps[1:])):
            node.node = _LeanSequence(sequence, inline_tool)


def make_running_graph_lean(config: RunnableConfig, *, inline_tool: str) -> None:
    with suppress(StateError):  # Outside a graph there are no nodes.
        nodes = pregel_loop(config, "the graph's nodes", lambda loop: loop.nodes)
        make_lean(nodes, inline_tool=inline_tool)


def _is_plain_writer(step: Any) -> bool:
    """Whether a step only writes, or follows a route of `create_agent`. Neither ever waits."""
    branch = getattr(getattr(step, "func", None), "__self__", None)
    route = getattr(getattr(branch, "path", None), "func", None)
    return type(step) is ChannelWrite or is_written_in(route, FACTORY)


class _LeanSequence(RunnableSeq):
    def __init__(self, sequence: RunnableSeq, inline_tool: str) -> None:
        vars(self).update(vars(sequence))
        body, *writers = sequence.steps
        self._body = None if _is_plain_writer(body) else _quiet(body)
        self._writers = list(map(_direct, writers if self._body else sequence.steps))
        if type(body) is ToolNode and type(self._body) is ToolNode:
            self.steps = [with_inline_calls(body, inline_tool), *writers]
            self._body = with_inline_calls(self._body, inline_tool)

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        if kwargs or _is_heard(config):
            return super().invoke(input, config, **kwargs)
        if self._body:
            config, context = _for_body(config)
            input = context.run(self._body.invoke, input, config)
        return self._write(input, config)

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        if kwargs or _is_heard(config):
            return await super().ainvoke(input, config, **kwargs)
        if self._body:
            config, context = _for_body(config)
            input = await asyncio.create_task(self._body.ainvoke(input, config), context=context)
        return self._write(input, config)

    def _write(self, result: Any, config: Any) -> Any:
        for writer in self._writers:
            result = writer(result, config)
        return result


def _is_heard(config: Any) -> bool:
    """Whether a handler, a trace, or a monitoring library's patch would learn of a node's run."""
    callbacks = config and config.get("callbacks")
    return not (
        isinstance(callbacks, BaseCallbackManager)
        and all(handler.ignore_chain for handler in callbacks.handlers)
        and is_written_in(RunnableSeq.invoke, RunnableSeq.__module__)
        and is_written_in(RunnableSeq.ainvoke, RunnableSeq.__module__)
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


def _direct(writer: Any) -> Callable[[Any, Any], Any]:
    """The function inside a plain writer, with its arguments."""
    arguments = dict(writer.kwargs)
    reader = arguments.get("reader")
    if isinstance(reader, partial) and reader.keywords.get("mapper") is None:
        arguments["reader"] = partial(_read_fresh, reader.keywords["select"])
    return partial(writer.func, **arguments)


def _read_fresh(keys: list[str], config: Any) -> Any:
    """The state with the node's writes. LangGraph would copy even the channels that are empty."""
    read = config["configurable"]["__pregel_read"]
    scratchpad, channels, managed, task = read.args
    written = {key for key, _ in task.writes}
    keys = [k for k in keys if k in written or k in managed or channels[k].is_available()]
    channels = {key: channels[key] for key in keys if key not in managed}
    return read.func(scratchpad, channels, managed, task, keys, True)


def _quiet(body: Any) -> Any:
    """A copy of a node's body that opens no span around our hooks."""
    if type(body) not in (RunnableCallable, ToolNode):
        return body
    made = copy.copy(body)
    for name, value in vars(body).items():
        is_own_method = isinstance(value, MethodType) and value.__self__ is body
        vars(made)[name] = (
            MethodType(value.__func__, made) if is_own_method else without_spans(value)
        )
    if type(made) is ToolNode:
        run_without_inspection(made)
    return made
