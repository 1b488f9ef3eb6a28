"""Tells tools and graphs that have only an async form, for which LangChain has no public test."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.pregel.remote import RemoteGraph
from pydantic import PydanticUserError

_FUNCTION_FIELDS = frozenset({"function", "parameters", "input_schema", "properties", "toolSpec"})
_ARGUMENT_BYTES: WeakKeyDictionary[object, int] = WeakKeyDictionary()


def is_async_only(tool: object) -> bool:
    return getattr(tool, "coroutine", None) is not None and getattr(tool, "func", True) is None


def has_own_async_form(tool: BaseTool) -> bool:
    """Whether the tool is of a subclass that defines `_arun`. Its `_run` may only raise."""
    return not hasattr(tool, "coroutine") and type(tool)._arun is not BaseTool._arun


def lacks_sync_form(tool: BaseTool, error: NotImplementedError) -> bool:
    """Whether `_run` itself raised `error`. From deeper down, the work may be half done."""
    *_, (origin, _) = traceback.walk_tb(error.__traceback__)
    return origin.f_code is getattr(inspect.unwrap(tool._run), "__code__", None)


def needs_loop(runnable: object) -> bool:
    """Whether a compiled child cannot run through its sync API."""
    if isinstance(runnable, RunnableLambda):
        return not hasattr(runnable, "func")
    if isinstance(runnable, RemoteGraph):
        return runnable.sync_client is None
    nodes = runnable.nodes.values() if isinstance(runnable, Pregel) else ()
    return any(
        any(map(is_async_only, node.bound.tools_by_name.values()))
        if isinstance(node.bound, ToolNode)
        else getattr(node.bound, "func", True) is None
        for node in nodes
    )


def schema_bytes(tool: Any) -> int:
    """About the size of the tool's schema. A class of arguments is converted only once."""
    source, size = tool, 0
    if isinstance(tool, BaseTool):
        source, size = tool.args_schema, len(tool.name) + len(tool.description)
    if isinstance(source, type) or inspect.isfunction(source):
        # Whether something that LangChain cannot convert is a tool is for the model to say.
        with suppress(TypeError, ValueError, PydanticUserError):
            if source not in _ARGUMENT_BYTES:
                _ARGUMENT_BYTES[source] = len(ascii(convert_to_openai_tool(tool)))
            return size + _ARGUMENT_BYTES[source]
    return size + len(ascii(source))


def tool_name(tool: BaseTool | Mapping[str, Any] | Callable[..., Any]) -> str:
    """The name of a tool. A provider's built-in tool may have only a type, or only one key."""
    if isinstance(tool, BaseTool):
        return tool.name
    if not isinstance(tool, Mapping):  # A model can also be bound to a function or a class.
        return str(getattr(tool, "__name__", ""))
    return str(tool.get("function", tool).get("name") or tool.get("type") or next(iter(tool), ""))


def is_providers_tool(tool: object) -> bool:
    """Whether this is a provider's built-in tool, and not the definition of a function."""
    return isinstance(tool, Mapping) and _FUNCTION_FIELDS.isdisjoint(tool)
