"""A copy of a chat model, each of whose calls passes through a harness's model hook."""

import functools
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable, RunnableBinding, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase

from deerflow_core._core.results import as_chunk
from deerflow_core._core.steps import adrive, drive
from deerflow_core._errors import ConfigError
from deerflow_core._graphs.model_call import Wrapping, guarded_call
from deerflow_core._graphs.tool_node import StandIn
from deerflow_core._guards.pii.models import guard_of, unprotected
from deerflow_core._host.subclasses import attachment_of, copy_as, original_class, subclass_of


def wrap(model: Any, wrapping: Callable[[BaseChatModel], Wrapping]) -> Any:
    """`model`, with the chat model inside it wrapped. Bindings, retries and fallbacks are kept."""
    if isinstance(model, str):
        model = init_chat_model(model)
    if isinstance(model, RunnableWithFallbacks):
        first, *others = (wrap(one, wrapping) for one in model.runnables)
        return model.model_copy(update={"runnable": first, "fallbacks": others})
    if isinstance(model, RunnableBinding) and "tools" in model.kwargs:
        # A prebuilt agent counts the tools of a binding, and its tool node has ours as well.
        options = dict(model.kwargs)
        inner = wrap(model.bound, wrapping)
        bound = _bound(
            inner, options.pop("tools"), options, model.model_copy(update={"config": {}})
        )
        return bound.with_config(model.config) if model.config else bound
    if isinstance(model, RunnableBindingBase):
        return model.model_copy(update={"bound": wrap(model.bound, wrapping)})
    if not isinstance(model, BaseChatModel):
        raise TypeError(
            f"wrap_model takes a chat model or its name, not a {type(model).__name__}. Wrap the "
            "model first, and then add a prompt or structured output to the result."
        )
    plain = unprotected(model) if guard_of(model) else model
    if not isinstance(earlier := attachment_of(plain), Wrapping):
        return _copy(wrapping(plain))
    if earlier.harness is not wrapping(plain).harness:
        raise ConfigError("This model is already wrapped by another Harness.")
    return model


def _copy(wrapping: Wrapping) -> Any:
    return copy_as(wrapping.model, _wrapped_class(original_class(wrapping.model)), wrapping)


def _wrapping_of(model: BaseChatModel) -> Wrapping:
    """Calls go to the plain model, which must have any settings that this copy was given since."""
    wrapping: Wrapping | None = attachment_of(model)
    if wrapping is None:
        raise ConfigError("A wrapped model cannot be built anew from its fields. Wrap a new model.")
    if vars(model).items() <= vars(wrapping.model).items():  # That one gains cached attributes.
        return wrapping
    plain = copy_as(model, original_class(model), None)
    binding = plain.bind_tools(wrapping.tools, **wrapping.options) if wrapping.tools else None
    return replace(wrapping, model=plain, binding=binding)


def _bound(model: Any, tools: Sequence[Any], options: dict[str, Any], binding: Any) -> Any:
    return _copy(replace(_wrapping_of(model), tools=tools, options=options, binding=binding))


@functools.cache
def _wrapped_class(base: type[BaseChatModel]) -> type:
    # Frameworks read this method's signature to learn what the provider supports.
    @functools.wraps(base.bind_tools)
    def bind_tools(self: Any, tools: Sequence[Any], *args: Any, **options: Any) -> Any:
        wrapping: Wrapping = _wrapping_of(self)
        given = wrapping.without_own([t.original if isinstance(t, StandIn) else t for t in tools])
        if not options and wrapping.has_bound(given):
            return self  # A prebuilt agent binds again what it does not recognise as bound.
        binding = wrapping.model.bind_tools(given, *args, **options) if given else None
        return _bound(self, given, options, binding)

    @functools.wraps(base.with_structured_output)
    def with_structured_output(self: Any, *args: Any, **options: Any) -> Any:
        unbound = replace(_wrapping_of(self), tools=None, options={}, binding=None)
        structured = _copy(replace(unbound, is_structured=True))
        return base.with_structured_output(structured, *args, **options)

    def invoke(self: Any, input: Any, config: Any = None, **options: Any) -> AIMessage:
        return drive(guarded_call(_wrapping_of(self), input, config, options))

    async def ainvoke(self: Any, input: Any, config: Any = None, **options: Any) -> AIMessage:
        return await adrive(guarded_call(_wrapping_of(self), input, config, options))

    # The guards need the whole reply. Its tokens still reach the graph's streams as they come.
    def stream(self: Any, *args: Any, **options: Any) -> Iterator[AIMessageChunk]:
        yield as_chunk(self.invoke(*args, **options))

    async def astream(self: Any, *args: Any, **options: Any) -> AsyncIterator[AIMessageChunk]:
        yield as_chunk(await self.ainvoke(*args, **options))

    # `generate` and the like come here, so that no method reaches the provider unguarded.
    def generate(self: Any, messages: Any, stop: Any = None, *_: Any, **options: Any) -> ChatResult:
        return _result(self.invoke(messages, stop=stop, **_for_provider(options)))

    async def agenerate(
        self: Any, messages: Any, stop: Any = None, *_: Any, **options: Any
    ) -> ChatResult:
        return _result(await self.ainvoke(messages, stop=stop, **_for_provider(options)))

    def reduce(self: Any, protocol: object) -> tuple[Any, ...]:
        return _copy, (_wrapping_of(self),)

    methods: dict[str, Any] = {"bind_tools": bind_tools, "__reduce_ex__": reduce}
    methods |= {"with_structured_output": with_structured_output}
    methods |= {"invoke": invoke, "ainvoke": ainvoke, "stream": stream, "astream": astream}
    methods |= {"_generate_with_cache": generate, "_agenerate_with_cache": agenerate}
    events = (name for name in ("stream_events", "astream_events") if hasattr(Runnable, name))
    return subclass_of(base, methods | {name: getattr(Runnable, name) for name in events})


def _for_provider(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name != "run_manager"}


def _result(reply: AIMessage) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=reply)])
