"""Protects models that are called outside the wrap hooks, such as a summariser's."""

import asyncio
import functools
import inspect
import itertools
import os
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.outputs import LLMResult
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables.config import var_child_runnable_config

from deerflow_core import _native
from deerflow_core._core.calls import CURRENT_CALL
from deerflow_core._core.run import CURRENT_TASK, Run, open_run
from deerflow_core._core.state import PRIVATE, Writes, saved
from deerflow_core._errors import ConfigError
from deerflow_core._guards.pii.placeholders import Placeholders
from deerflow_core._guards.pii.policy import Policy
from deerflow_core._host import graph
from deerflow_core._host.subclasses import attachment_of, copy_as, original_class, subclass_of


class ProtectedCall:
    """One call of a protected model, with the running thread's placeholders, if there is one."""

    def __init__(self, guard: Policy, salt: bytes | None = None) -> None:
        self._guard = guard
        self._config = var_child_runnable_config.get() or {}
        self._channels = graph.channels(self._config)
        self._node = self._config.get("metadata", {}).get("langgraph_node")
        self._learned = False
        call = CURRENT_CALL.get()
        self._is_guarded = call is not None and call.channels is self._channels
        run = self._open_run() if PRIVATE in self._channels else call and call.run
        self._placeholders = run.part(Placeholders) if run else None
        self._vault = (
            self._placeholders.vault
            if self._placeholders
            else _native.Vault(salt or os.urandom(16))
        )
        # This model has been sent nothing, so no value is spared for the sake of a prompt cache.
        self._conversation = _native.Conversation(self._vault)

    def _open_run(self) -> Run:
        channel, task = self._channels.get("messages"), CURRENT_TASK.get()
        messages = channel.get() if channel is not None and channel.is_available() else []
        # Calls that await their results belong to a run that is being resumed.
        is_waiting = bool(messages and getattr(messages[-1], "tool_calls", None))
        is_child = task is not None and task.is_guarded and task.run is None
        history = None if is_waiting else messages
        return open_run(self._channels, self._config, history, is_child=is_child)

    def redact(self, given: Any) -> list[BaseMessage]:
        if isinstance(given, PromptValue):
            given = given.to_messages()
        history, known = _native.History(), len(self._vault)
        history.update(convert_to_messages([given] if isinstance(given, str) else given))
        self._conversation.redact_request(self._guard.redactor, history)
        self._learned |= len(self._vault) > known
        return history.messages()

    def restore_calls(self, result: object) -> None:
        """In an agent with no guard, nothing else would give its tools their values."""
        if self._node != "model" or PRIVATE in self._channels or not isinstance(result, LLMResult):
            return
        guard, conversation = self._guard, self._conversation
        for generation in itertools.chain.from_iterable(result.generations):
            for call in getattr(getattr(generation, "message", None), "tool_calls", ()):
                kept = [
                    t for t in conversation.count_types() if not guard.may_restore(call["name"], t)
                ]
                call["args"] = conversation.restore_for_history(
                    guard.redactor, call["args"], kept=kept, known=len(self._vault)
                )

    def unsaved(self) -> Writes:
        writes = Writes()
        if self._placeholders and PRIVATE in self._channels:
            self._placeholders.add_unsaved(saved(self._channels, PRIVATE), writes, everything=False)
        return writes

    def save(self) -> None:
        """Saves new placeholders, since the reply may replace the messages that held them."""
        # Those two steps save their own, and a write from here would outlast their failure.
        if self._learned and not self._is_guarded and self._node not in ("model", "tools"):
            send(self.unsaved())


def send(writes: Writes) -> None:
    if writes:
        graph.send(var_child_runnable_config.get() or {}, list(writes.items()))


def protect(model: BaseChatModel | str, guard: Policy) -> BaseChatModel:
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
    return copy_as(model, _protected_class(type(model)), (guard, os.urandom(16)))


def unprotected(model: BaseChatModel) -> BaseChatModel:
    """A protected model as it was."""
    return copy_as(model, original_class(model), None)


def guard_of(model: object) -> Policy | None:
    guard: Policy | None = (attachment_of(model) or (None,))[0]
    return guard


@functools.cache
def _protected_class(base: type[BaseChatModel]) -> type:
    def reduce(self: BaseChatModel, protocol: object) -> tuple[Any, ...]:
        return protect, (unprotected(self), guard_of(self))

    entries = ["generate", "agenerate", "stream", "astream", "stream_events", "astream_events"]
    # LangChain's own lead to those above, but a provider's may send a request of their own.
    for name in ("invoke", "ainvoke", "get_num_tokens_from_messages"):
        if getattr(base, name) is not getattr(BaseChatModel, name):
            entries.append(name)
    methods = {name: _redacting(name, getattr(base, name)) for name in entries}
    return subclass_of(base, methods | {"__reduce_ex__": reduce})


def _redacting(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """`method`, with values hidden in its first argument."""
    first = list(inspect.signature(getattr(BaseChatModel, name)).parameters)[1]

    def prepare(
        model: Any, args: Sequence[Any], options: dict[str, Any]
    ) -> tuple[ProtectedCall, Any]:
        call = ProtectedCall(*attachment_of(model))
        given = args[0] if args else options.pop(first)
        redacted = (
            list(map(call.redact, given)) if name.endswith("generate") else call.redact(given)
        )
        return call, (model, redacted, *args[1:])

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
