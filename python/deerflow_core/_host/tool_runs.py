"""Spares a `@tool` the inspection that LangChain repeats at each of its calls.

To learn whether a tool wants the config or the callbacks, LangChain reads the signatures and
evaluates the type hints of two functions. Most tools want neither, and that is found out once here.
"""

import inspect
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.tools import StructuredTool
from langgraph.prebuilt import ToolNode

from deerflow_core._host.names import private
from deerflow_core._host.stand_ins import field_with_stand_in
from deerflow_core._host.subclasses import copy_as

_METHODS = (StructuredTool._run, StructuredTool._arun)
_EXECUTORS = {"_execute_tool_sync", "_execute_tool_async"}
_SUPPLIED = frozenset({"callbacks", "config", "run_manager"})
_TAKES_ONLY_ARGUMENTS: WeakKeyDictionary[FunctionType, bool] = WeakKeyDictionary()
_SHOWN_FIELDS: WeakKeyDictionary[type, frozenset[str]] = WeakKeyDictionary()


class _PlainTool(StructuredTool):
    """A tool whose functions take only the call's arguments. All else is LangChain's own."""

    # As in the base class, `config` and `run_manager` do not reach the function.
    def _run(self, *args: Any, config: Any = None, run_manager: Any = None, **kwargs: Any) -> Any:
        if self.func is None:
            return super()._run(*args, config=config, **kwargs)
        return self.func(*args, **kwargs)

    async def _arun(
        self, *args: Any, config: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Any:
        assert self.coroutine is not None  # Without one, `ainvoke` calls `invoke`.
        return await self.coroutine(*args, **kwargs)

    def _filter_injected_args(self, tool_input: dict[str, Any]) -> dict[str, Any]:
        """Finds what callbacks are shown. If a schema has nothing to hide, that is remembered."""
        schema = self.args_schema
        if self._injected_args_keys or not isinstance(schema, type):
            return super()._filter_injected_args(tool_input)
        if (shown := _SHOWN_FIELDS.get(schema)) is None:
            fields = dict.fromkeys(getattr(schema, "model_fields", ()))
            shown = _SHOWN_FIELDS[schema] = frozenset(super()._filter_injected_args(fields))
        if shown.issuperset(tool_input):
            return dict(tool_input)
        return super()._filter_injected_args(tool_input)


_PlainTool.__name__ = StructuredTool.__name__  # Some tracers record the name of the class.
for _method in (_PlainTool._run, _PlainTool._arun):  # This leaves LangChain nothing to work out.
    _method.__annotations__ = {}
    _method.__signature__ = inspect.signature(lambda self: None)  # type: ignore[union-attr]


def _takes_only_arguments(function: object) -> bool:
    if not isinstance(function, FunctionType):
        return function is None
    if (known := _TAKES_ONLY_ARGUMENTS.get(function)) is None:
        known = False
        with suppress(Exception):  # LangChain is then left to inspect the function, or to fail.
            finds_config = private("langchain_core.tools.base", "_get_runnable_config_param")
            parameters = inspect.signature(function).parameters
            known = not finds_config(function) and _SUPPLIED.isdisjoint(parameters)
        _TAKES_ONLY_ARGUMENTS[function] = known
    return known


def _plain(tool: Any) -> Any:
    # A test may have patched the methods that `_PlainTool` replaces.
    is_usual = type(tool) is StructuredTool and (type(tool)._run, type(tool)._arun) == _METHODS
    if not (
        is_usual and _takes_only_arguments(tool.func) and _takes_only_arguments(tool.coroutine)
    ):
        return tool
    getattr(tool, "_injected_args_keys", None)  # The tool caches this, and each copy then has it.
    return copy_as(tool, _PlainTool, None)


class _PlainToolRequest(ToolCallRequest):
    tool = field_with_stand_in("tool", _plain, readers=_EXECUTORS)


def without_inspection(request: ToolCallRequest) -> ToolCallRequest:
    """An equivalent request, whose tool `ToolNode` runs faster if it can."""
    if type(request) is not ToolCallRequest:
        return request
    made = object.__new__(_PlainToolRequest)  # The constructor would take much of what is saved.
    vars(made).update(vars(request))
    return made


def run_without_inspection(node: ToolNode) -> None:
    """Has `node` treat each request so, also if no middleware of ours sees its calls."""

    def execute(method: Any, request: ToolCallRequest, *args: Any, **kwargs: Any) -> Any:
        return method(without_inspection(request), *args, **kwargs)

    for name in _EXECUTORS:
        if method := getattr(node, name, None):
            setattr(node, name, partial(execute, method))
