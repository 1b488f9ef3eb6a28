"""A class for each shape of stack, since LangChain looks for hooks and jumps on the class."""

import types
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from langchain.agents.middleware import AgentMiddleware, hook_config
from langsmith import get_current_run_tree

from deerflow_core._core.steps import adrive, drive
from deerflow_core._fusion.members import NODE_HOOKS, WRAP_HOOKS
from deerflow_core._host.unspanned import Unspanned

_Forms = tuple[Callable[..., Any], Callable[..., Any]]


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
        namespace |= {form: getattr(AgentMiddleware, form) for form in (hook, f"a{hook}")}
    used = {hook: _node_forms(hook, jumps) for hook, jumps in nodes}
    used |= {hook: _wrap_forms(hook) for hook in wraps}
    for hook, functions in used.items():
        for form, function in zip((hook, f"a{hook}"), functions, strict=True):
            function.__name__, function.__qualname__ = form, f"{cls.__qualname__}.{form}"
            namespace[form] = Unspanned(function) if hook in wraps else function
    return types.new_class(cls.__name__, (cls,), exec_body=lambda body: body.update(namespace))


def _node_forms(hook: str, jumps: tuple[Any, ...]) -> _Forms:
    def run(self: Any, state: Any, runtime: Any) -> Any:
        return drive(self._stack.nodes[hook].steps(state, runtime))

    async def arun(self: Any, state: Any, runtime: Any) -> Any:
        return await adrive(self._stack.nodes[hook].steps(state, runtime))

    declare = hook_config(can_jump_to=list(jumps))
    return declare(run), declare(arun)


def _wrap_forms(hook: str) -> _Forms:
    ahook = f"a{hook}"

    # A span costs more than most hooks do, so members get theirs only while a trace is being made.
    def run(self: Any, request: Any, handler: Any) -> Any:
        chain = self._stack.chains[hook]
        return (chain.traced if get_current_run_tree() else chain.plain)(request, handler)

    async def arun(self: Any, request: Any, handler: Any) -> Any:
        chain = self._stack.chains[ahook]
        return await (chain.traced if get_current_run_tree() else chain.plain)(request, handler)

    return run, arun
