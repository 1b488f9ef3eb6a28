"""What we rely on in LangChain's callbacks, and in LangGraph's handlers for its streams."""

import copy
import inspect
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langgraph.pregel import Pregel

from deerflow_core._host.clones import is_written_in
from deerflow_core._host.names import private

_CALLBACKS = "langchain_core.callbacks.manager"
_STREAMS = "langgraph.pregel._messages"
_EMPTY = (lambda chunk: None).__code__.co_code

# Takes one `(namespace, mode, (message, metadata))` for the `messages` stream.
Put = Callable[[Any], None]


def is_idle_writer(write: object) -> bool:
    """Whether this is the empty function that LangGraph hands out if nobody streams `custom`."""
    return is_written_in(write, Pregel.__module__) and write.__code__.co_code == _EMPTY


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


def with_filtered_messages(
    callbacks: BaseCallbackManager, around: Callable[[Put], Put], *, inline: bool
) -> BaseCallbackManager | None:
    """A copy whose `messages` streams write through `around`, or `None` if nobody is streaming."""
    stand_ins: dict[int, list[Any]] = {}
    for handler in callbacks.handlers:
        if isinstance(handler, _event_handlers()):
            # If this handler hears nothing, the reply comes whole and edited at the step's end.
            stand_ins[id(handler)] = []
        elif isinstance(handler, private(_STREAMS, "StreamMessagesHandler")):
            edited = copy.copy(handler)
            edited.stream, edited.run_inline = around(handler.stream), inline
            stand_ins[id(handler)] = [edited]
    if not stand_ins:
        return None
    callbacks = callbacks.copy()
    for handlers in (callbacks.handlers, callbacks.inheritable_handlers):
        handlers[:] = [new for old in handlers for new in stand_ins.get(id(old), [old])]
    return callbacks


@cache
def _event_handlers() -> tuple[type, ...]:
    """The handler that streams a reply as events. A LangGraph without such streams has none."""
    if find_spec("langgraph.stream") is None:
        return ()
    return (private(_STREAMS, "StreamMessagesHandlerV2"),)
