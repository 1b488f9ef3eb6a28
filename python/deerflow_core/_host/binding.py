"""Keeps what `bind_tools` returns, since `create_agent` converts each tool again at each step."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableBinding

from deerflow_core._host.stand_ins import StandIn, field_with_stand_in
from deerflow_core._host.tool_cache import entry_for

# The packages whose `bind_tools` is known to depend only on its arguments and the model's settings.
# Any other, such as that of a test's fake model, is called at each step.
_CLIENTS = tuple(
    f"langchain_{name}." for name in ("anthropic", "aws", "google_genai", "ollama", "openai")
)
# A model's other fields hold such things as its HTTP client, its key and its callbacks.
_SETTINGS = (str, int, float, dict, list, tuple)


def bind_tools(model: Any, tools: Sequence[Any], /, **options: Any) -> Any:
    """The same as `model.bind_tools(tools, **options)`."""
    if not _is_known_client(model):
        return model.bind_tools(tools, **options)
    return _bind_tools(model, model.bind, tools, **options)


def _bind_tools(
    model: BaseChatModel, bind: Callable[..., Any], tools: Sequence[Any], /, **options: Any
) -> Any:
    """`bind` gets the kept arguments. They are a copy, which a client or a callback may edit."""
    entry = entry_for(model, tools, (options, _settings(model)))
    if entry and (arguments := entry.get()) is not None:
        return bind(**arguments)
    binding = model.bind_tools(tools, **options)
    if entry and isinstance(binding, RunnableBinding) and binding.bound is model:
        entry.set(binding.kwargs)
    return binding


def _is_known_client(model: object) -> bool:
    """A stand-in is none. Whoever has made it binds its original through the cache."""
    return (
        type(model) is not StandIn
        and isinstance(model, BaseChatModel)
        and _module_of(model.bind_tools).startswith(_CLIENTS)
        and _module_of(model.bind).startswith("langchain_core.")
    )


def _module_of(method: object) -> str:
    """Where a method was written. A wrapper may have copied the `__module__` of what it wraps."""
    return str(getattr(method, "__globals__", {}).get("__name__"))


def _settings(model: BaseChatModel) -> dict[str, Any]:
    # Private entries are cached properties, which appear as the model is used.
    return {
        name: value
        for name, value in vars(model).items()
        if value is not None and isinstance(value, _SETTINGS) and name[0] != "_"
    }


class _BriefBinding:
    """A binding for `create_agent`, which only invokes it. A real one would copy the config."""

    def __init__(self, model: BaseChatModel, /, **arguments: Any) -> None:
        self.invoke = partial(model.invoke, **arguments)
        self.ainvoke = partial(model.ainvoke, **arguments)
        self._model = model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model.bind(**self.invoke.keywords), name)


def _bind_briefly(bind: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """`bind(...)`, as a brief binding if all that it does is add arguments."""
    binding = bind(*args, **options)
    is_plain = (
        _module_of(getattr(type(binding), "invoke", None)) == RunnableBinding.__module__
        and type(binding).__module__.startswith("langchain_core.")
        and isinstance(binding, RunnableBinding)
        and not (binding.config or binding.config_factories)
        # A model that overrides these may count on being given a config.
        and _module_of(binding.bound.invoke) == BaseChatModel.__module__
        and _module_of(binding.bound.ainvoke) == BaseChatModel.__module__
    )
    return _BriefBinding(binding.bound, **binding.kwargs) if is_plain else binding


def _with_cache(model: Any) -> Any:
    if _is_known_client(model):
        return StandIn(model, bind_tools=partial(_bind_tools, model, partial(_BriefBinding, model)))
    if type(model) is StandIn or not isinstance(model, BaseChatModel):
        return model
    return StandIn(
        model,
        bind=partial(_bind_briefly, model.bind),
        bind_tools=partial(_bind_briefly, model.bind_tools),
    )


class CachingRequest(ModelRequest[Any]):
    """A request that is bound through the cache, whichever model and tools it ends up with."""

    model = field_with_stand_in("model", _with_cache, readers={"_get_bound_model"})


def with_cache(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """An equivalent request that is bound through the cache."""
    if type(request) is not ModelRequest:
        return request
    made = object.__new__(CachingRequest)  # The constructor would take much of what is saved.
    vars(made).update(vars(request))
    return made
