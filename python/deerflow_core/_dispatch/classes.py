"""A class for each shape of stack, since LangChain looks for hooks and jumps on the class."""

import inspect
import types
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langsmith.utils import tracing_is_enabled

from deerflow_core._dispatch.members import NODE_HOOKS, WRAP_HOOKS
from deerflow_core._dispatch.steps import adrive, drive

_Forms = tuple[Callable[..., Any], Callable[..., Any]]
# The span asks for its function's signature at every call.
HOOK_SIGNATURE = inspect.signature(lambda request, handler: None)


def written_class(cls: type) -> type:
    """The class that somebody wrote, given that or one made from it here."""
    return vars(cls).get("_written_class", cls)  # type: ignore[no-any-return]


@lru_cache(maxsize=256)
def stack_class(
    cls: type, nodes: tuple[tuple[str, tuple[str, ...]], ...], wraps: tuple[str, ...]
) -> type:
    """A subclass of `cls` that has only these hooks, each node hook with its jumps."""
    namespace: dict[str, Any] = {
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__doc__": cls.__doc__,
        "__slots__": (),
        "_written_class": cls,
    }
    for hook in (*NODE_HOOKS, *WRAP_HOOKS):
        for form in (hook, f"a{hook}"):
            namespace[form] = _WrapHook(form) if hook in wraps else getattr(AgentMiddleware, form)
    for hook, jumps in nodes:
        for form, function in zip((hook, f"a{hook}"), _node_forms(hook, jumps), strict=True):
            namespace[form] = function
            function.__name__, function.__qualname__ = form, f"{cls.__qualname__}.{form}"
    return types.new_class(cls.__name__, (cls,), exec_body=lambda body: body.update(namespace))


def _node_forms(hook: str, jumps: tuple[str, ...]) -> _Forms:
    def run(self: Any, state: Any, runtime: Any) -> Any:
        return drive(self._stack.nodes[hook].steps(state, runtime))

    async def arun(self: Any, state: Any, runtime: Any) -> Any:
        return await adrive(self._stack.nodes[hook].steps(state, runtime))

    for form in (run, arun):
        form.__can_jump_to__ = list(jumps)  # type: ignore[union-attr]
    return run, arun


class _WrapHook:
    """One form of a wrap hook, bound so that `create_agent`'s span around it costs least.

    Even with tracing off, that span takes a coroutine function through two worker threads and a
    task at every call. A function that returns the coroutine is spared them.
    """

    def __init__(self, form: str) -> None:
        self._form = form

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return self
        form = self._form

        def hook(request: Any, handler: Any) -> Any:
            return instance._stack.chains[form](request, handler)

        async def traced(request: Any, handler: Any) -> Any:
            return await hook(request, handler)

        bound: Any = traced if form.startswith("a") and tracing_is_enabled() else hook
        bound.__name__, bound.__signature__ = form, HOOK_SIGNATURE
        return bound

    def __call__(self, instance: Any, request: Any, handler: Any) -> Any:
        return instance._stack.chains[self._form](request, handler)
