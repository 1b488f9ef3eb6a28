"""Keeps `ModelRetryMiddleware` from making an answer out of a guard's refusal.

Newer releases let a `ModelError` through. Older ones retry every error, and then end the run with
a message about it, as if all were well.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn, TypeVar

from langchain.agents.middleware import ModelRetryMiddleware
from langchain_core.messages import AIMessage
from langchain_core.runnables.config import var_child_runnable_config

from deerflow_core._host.agent_factory import is_stop_notice

E = TypeVar("E", bound=Exception)


def past_retries(error: E) -> E:
    """Returns `error`, to be raised. If retries only make a message of it, the step raises it."""
    shared = (var_child_runnable_config.get() or {}).get("configurable", {})
    if (write := shared.get("__pregel_send")) is None or _is_let_through(type(error)):
        return error

    def raise_or_write(writes: Sequence[tuple[str, Any]]) -> None:
        lists = (value for key, value in writes if key == "messages" and isinstance(value, list))
        replies = (one for messages in lists for one in messages if isinstance(one, AIMessage))
        if any(is_stop_notice(reply) and str(error) in reply.text for reply in replies):
            raise error
        write(writes)

    shared["__pregel_send"] = raise_or_write
    return error


@cache
def _is_let_through(kind: type[Exception]) -> bool:
    def fail(request: object) -> NoReturn:
        raise kind.__new__(kind)

    request: Any = None
    try:
        ModelRetryMiddleware(max_retries=0).wrap_model_call(request, fail)
    except kind:
        return True
    return False
