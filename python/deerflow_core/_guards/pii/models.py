"""Covers models that are called outside the wrap hooks, such as a summariser's.

Each is a copy whose class is a subclass of its own. So a provider's tools, structured output,
profile and streaming work as they did, and so do others' `isinstance` checks.
"""

from __future__ import annotations

import asyncio
import functools
import inspect
import itertools
import os
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING, Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.outputs import LLMResult
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables.config import var_child_runnable_config

from deerflow_core import _native
from deerflow_core._core.layer import FRAME
from deerflow_core._core.scope import TASK, Scope, open_scope
from deerflow_core._core.state import PRIVATE, Writes
from deerflow_core._errors import ConfigError
from deerflow_core._host import pregel

if TYPE_CHECKING:
    from deerflow_core._guards.pii.middleware import PIIRedactionMiddleware

GUARD = "_deerflow_guard"
_SALT = "_deerflow_salt"
BASE = "_deerflow_base"


class ModelCall:
    """One call of a covered model, with the running thread's placeholders if there is a thread."""

    def __init__(self, guard: PIIRedactionMiddleware, salt: bytes | None = None) -> None:
        self._guard = guard
        self._config = var_child_runnable_config.get() or {}
        self._channels = pregel.channels(self._config)
        self._node = self._config.get("metadata", {}).get("langgraph_node")
        self._learned = False
        frame = FRAME.get()
        self._is_guarded = frame is not None and frame.channels is self._channels
        self._scope = self._open() if PRIVATE in self._channels else frame and frame.scope
        self._vault = (
            self._scope.tree.vault if self._scope else _native.Vault(salt or os.urandom(16))
        )
        # This model has been sent nothing, so no value is spared for the sake of a prompt cache.
        self._agent = _native.Agent("", "", False, _native.Account(), self._vault)

    def _open(self) -> Scope:
        channel, task = self._channels.get("messages"), TASK.get()
        messages = channel.get() if channel is not None and channel.is_available() else []
        # Calls that await their results belong to a run that is being resumed.
        waiting = bool(messages and getattr(messages[-1], "tool_calls", None))
        is_child = task is not None and task.guarded and task.scope is None
        history = None if waiting else messages
        return open_scope(self._channels, self._config, history, child=is_child)

    def hide(self, given: Any) -> list[BaseMessage]:
        if isinstance(given, PromptValue):
            given = given.to_messages()
        history, held = _native.History(), len(self._vault)
        history.update(convert_to_messages([given] if isinstance(given, str) else given))
        pipeline = _native.Pipeline(pii=self._guard.redactor)
        hidden = pipeline.before_model(self._agent, history, ("", False, 0), None, False).messages
        self._learned |= len(self._vault) > held
        return hidden

    def restore_calls(self, result: object) -> None:
        """In an agent with no guard, nothing else would give its tools their values."""
        if self._node != "model" or PRIVATE in self._channels or not isinstance(result, LLMResult):
            return
        guard, agent = self._guard, self._agent
        for generation in itertools.chain.from_iterable(result.generations):
            message = getattr(generation, "message", None)
            for call in getattr(message, "tool_calls", ()):
                kept = [t for t in agent.value_types(0) if not guard.may_restore(call["name"], t)]
                call["args"] = agent.reveal(guard.redactor, call["args"], kept, len(self._vault))

    def unsaved(self) -> Writes:
        writes = Writes()
        if self._scope and PRIVATE in self._channels:
            self._scope.save_values(self._channels, writes, everything=False)
        return writes

    def save(self) -> None:
        """Saves new placeholders, since the reply may replace the messages that held them."""
        # Those two steps save their own, and a write from here would outlast their failure.
        if self._learned and not self._is_guarded and self._node not in ("model", "tools"):
            send(self.unsaved())


def send(writes: Writes) -> None:
    if writes:
        pregel.send(var_child_runnable_config.get() or {}, list(writes.items()))


def protect(model: BaseChatModel | str, guard: PIIRedactionMiddleware) -> BaseChatModel:
    if isinstance(model, str):
        model = init_chat_model(model)
    if not isinstance(model, BaseChatModel):
        raise TypeError(
            f"protect takes a chat model or its name, not a {type(model).__name__}. Protect the "
            "model first, and then bind tools, retries or fallbacks to the result."
        )
    if guard_of(model) is guard:
        return model
    if guard_of(model) is not None:
        raise ConfigError("this model is already protected by another PIIRedactionMiddleware")
    protected = model.model_copy()
    object.__setattr__(protected, "__class__", _protected_class(type(model)))
    private = (model.__pydantic_private__ or {}) | {GUARD: guard, _SALT: os.urandom(16)}
    object.__setattr__(protected, "__pydantic_private__", private)
    return protected


def unprotected(model: BaseChatModel) -> BaseChatModel:
    """A protected model as it was."""
    plain = model.model_copy()
    object.__setattr__(plain, "__class__", vars(type(model))[BASE])
    private = {k: v for k, v in _private(model).items() if k not in (GUARD, _SALT)}
    object.__setattr__(plain, "__pydantic_private__", private or None)
    return plain


def _private(model: object) -> dict[str, Any]:
    return getattr(model, "__pydantic_private__", None) or {}


def guard_of(model: object) -> Any:
    return _private(model).get(GUARD)


def subclass_of(base: type, methods: dict[str, Any]) -> type:
    names = {"__module__": base.__module__, "__qualname__": base.__qualname__}
    subclass: type = type(base)(base.__name__, (base,), names | methods)
    setattr(subclass, BASE, base)
    return subclass


@functools.cache
def _protected_class(base: type[BaseChatModel]) -> type:
    def reduce(self: BaseChatModel, protocol: object) -> tuple[Any, ...]:
        return protect, (unprotected(self), guard_of(self))

    entries = ["generate", "agenerate", "stream", "astream", "stream_events", "astream_events"]
    # LangChain's own lead to those above, but a provider's may send a request of their own.
    for name in ("invoke", "ainvoke", "get_num_tokens_from_messages"):
        if getattr(base, name) is not getattr(BaseChatModel, name):
            entries.append(name)
    methods = {name: _hiding(name, getattr(base, name)) for name in entries}
    return subclass_of(base, methods | {"__reduce_ex__": reduce})


def _hiding(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """`method`, with values hidden in its first argument."""
    first = list(inspect.signature(getattr(BaseChatModel, name)).parameters)[1]

    def prepare(model: Any, args: Sequence[Any], options: dict[str, Any]) -> tuple[ModelCall, Any]:
        call = ModelCall(guard_of(model), _private(model)[_SALT])
        given = args[0] if args else options.pop(first)
        hidden = list(map(call.hide, given)) if name.endswith("generate") else call.hide(given)
        return call, (model, hidden, *args[1:])

    def called(self: Any, *args: Any, **options: Any) -> Any:
        call, args = prepare(self, args, options)
        result = method(*args, **options)
        call.restore_calls(result)
        call.save()
        return result

    def iterated(self: Any, *args: Any, **options: Any) -> Any:
        call, args = prepare(self, args, options)
        yield from method(*args, **options)
        call.save()

    async def awaited(self: Any, *args: Any, **options: Any) -> Any:
        call, args = await asyncio.to_thread(prepare, self, args, options)
        result = await method(*args, **options)
        await asyncio.to_thread(call.restore_calls, result)
        call.save()
        return result

    async def aiterated(self: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
        call, args = await asyncio.to_thread(prepare, self, args, options)
        async for chunk in method(*args, **options):
            yield chunk
        call.save()

    forms = {"agenerate": awaited, "ainvoke": awaited, "stream": iterated, "astream": aiterated}
    return functools.wraps(method)(forms.get(name, called))
