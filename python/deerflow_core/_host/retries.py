"""Keeps LangChain's retry middleware from making an ordinary message out of a refusal or a pause.

Newer releases let a `ModelError` and an interrupt through. Older ones retry whatever is raised, and
then write a message about it, as if all were well. So we raise when the step writes that message.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NoReturn, TypeVar

from langchain.agents.middleware import ModelRetryMiddleware, ToolRetryMiddleware
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt

from deerflow_core._host.agent_factory import is_stop_notice
from deerflow_core._host.names import too_old

E = TypeVar("E", bound=Exception)


def past_retries(error: E) -> E:
    """Returns `error`, for a model hook to raise. Retries cannot make an answer out of it."""

    def is_notice(message: object) -> bool:
        if not isinstance(message, AIMessage):
            return False
        return is_stop_notice(message) and str(error) in message.text

    kind: type = type(error)
    if not _passes_model_retries(kind):
        _raise_in_place_of(is_notice, error)
    return error


def check_pause(error: BaseException) -> None:
    """Call this with what a tool hook raises. If retries swallow a pause, the step fails."""

    def is_notice(message: object) -> bool:
        return isinstance(message, ToolMessage) and f"with GraphInterrupt: {error}" in message.text

    if isinstance(error, GraphInterrupt) and not pauses_pass_tool_retries():
        _raise_in_place_of(is_notice, too_old("A pause inside ToolRetryMiddleware", "1.3.12"))


def _raise_in_place_of(is_notice: Callable[[object], bool], error: Exception) -> None:
    shared = (var_child_runnable_config.get() or {}).get("configurable", {})
    if (write := shared.get("__pregel_send")) is None:
        return

    def raise_or_write(writes: Sequence[tuple[str, Any]]) -> None:
        lists = (value for _, value in writes if isinstance(value, list))
        if any(is_notice(message) for messages in lists for message in messages):
            raise error
        write(writes)

    shared["__pregel_send"] = raise_or_write


@cache
def _passes_model_retries(kind: type[Exception]) -> bool:
    return _passes(ModelRetryMiddleware(max_retries=0).wrap_model_call, None, kind)


@cache
def pauses_pass_tool_retries() -> bool:
    runtime: Any = None
    call = ToolCall(name="probe", args={}, id="probe")
    request = ToolCallRequest(tool_call=call, tool=None, state={}, runtime=runtime)
    return _passes(ToolRetryMiddleware(max_retries=0).wrap_tool_call, request, GraphInterrupt)


def _passes(hook: Callable[..., Any], request: object, kind: type[Exception]) -> bool:
    def fail(request: object) -> NoReturn:
        raise kind.__new__(kind)

    try:
        hook(request, fail)
    except kind:
        return True
    return False
