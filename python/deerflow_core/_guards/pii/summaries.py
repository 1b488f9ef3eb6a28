"""Covers LangChain's and Deep Agents' summarisers, which call a model outside the wrap hooks."""

from __future__ import annotations

import asyncio
import copy
import functools
from typing import TYPE_CHECKING, Any, TypeVar, cast

from langchain.agents.middleware import SummarizationMiddleware

from deerflow_core._core.state import Writes
from deerflow_core._errors import ConfigError
from deerflow_core._fusion.dispatcher import Dispatcher
from deerflow_core._guards.pii.models import BASE, GUARD, ModelCall, send, subclass_of

if TYPE_CHECKING:
    from deerflow_core._guards.pii.middleware import PIIRedactionMiddleware

T = TypeVar("T")

# Where Deep Agents' summariser keeps one of LangChain's, which makes its model calls.
_HELPER = "_lc_helper"


def cover(middleware: T, guard: PIIRedactionMiddleware) -> T:
    covered: Any
    if isinstance(middleware, Dispatcher) and any(map(_summarises, middleware.middleware)):
        covered, options = copy.copy(middleware), middleware._dispatch_options
        listed = tuple(cover(one, guard) for one in options.listed)
        covered._dispatch_options = options._replace(listed=listed)
        covered.middleware = tuple(cover(one, guard) for one in middleware.middleware)
        covered._compile_stack()
        return cast("T", covered)
    if not _summarises(middleware):
        return middleware
    covered = copy.copy(middleware)
    if isinstance(middleware, SummarizationMiddleware):
        covered.__class__ = _covered_class(vars(type(middleware)).get(BASE, type(middleware)))
        setattr(covered, GUARD, guard)
    else:
        setattr(covered, _HELPER, cover(getattr(middleware, _HELPER), guard))
    return cast("T", covered)


def _summarises(middleware: object) -> bool:
    return isinstance(getattr(middleware, _HELPER, middleware), SummarizationMiddleware)


@functools.cache
def _covered_class(base: Any) -> Any:
    """Hides values before the messages are trimmed and escaped, which could disguise one."""

    def create(self: Any, messages: Any, *args: Any, **options: Any) -> Any:
        hidden = ModelCall(getattr(self, GUARD)).hide(messages)
        return base._create_summary(self, hidden, *args, **options)

    async def acreate(self: Any, messages: Any, *args: Any, **options: Any) -> Any:
        hidden = await asyncio.to_thread(ModelCall(getattr(self, GUARD)).hide, messages)
        return await base._acreate_summary(self, hidden, *args, **options)

    def with_values(self: Any, update: Any) -> Any:
        writes = ModelCall(getattr(self, GUARD)).unsaved() if update else Writes()
        if isinstance(update, dict):
            return update | writes
        send(writes)
        return update

    @functools.wraps(base.before_model)
    def before_model(self: Any, *args: Any, **options: Any) -> Any:
        return with_values(self, base.before_model(self, *args, **options))

    @functools.wraps(base.abefore_model)
    async def abefore_model(self: Any, *args: Any, **options: Any) -> Any:
        return with_values(self, await base.abefore_model(self, *args, **options))

    def reduce(self: Any, protocol: object) -> tuple[Any, ...]:
        return _blank, (base,), vars(self)

    if not (hasattr(base, "_create_summary") and hasattr(base, "_acreate_summary")):
        raise ConfigError(
            "deerflow-core cannot keep personal data from this version of "
            "SummarizationMiddleware. Upgrade deerflow-core."
        )
    hooks = {"before_model": before_model, "abefore_model": abefore_model}
    summaries = {"_create_summary": create, "_acreate_summary": acreate}
    return subclass_of(base, hooks | summaries | {"__reduce_ex__": reduce})


def _blank(base: type) -> object:
    return object.__new__(_covered_class(base))
