"""Trace policies, which say what a middleware's spans show. Older LangChain releases have none."""

from typing import Any

from langchain.agents import middleware as langchain_middleware

from deerflow_core._host.names import private

_FACTORY = "langchain.agents.factory"
_HAS_POLICIES = hasattr(langchain_middleware, "TracePolicy")


def policy_of(middleware: object) -> Any:
    return getattr(middleware, "trace_policy", None)


def policy_that_omits(*processors: str) -> Any:
    """A policy that hides the payload of `process_inputs`, of `process_outputs`, or of both."""
    if not _HAS_POLICIES:
        return None
    omitted: dict[str, Any] = dict.fromkeys(processors, langchain_middleware.omit_payload)
    return langchain_middleware.TracePolicy(**omitted)


def wrap_span_options(middleware: object) -> dict[str, Any]:
    """The arguments of `traceable` for the span around a wrap hook."""
    if not _HAS_POLICIES:
        return {"process_inputs": private(_FACTORY, "_scrub_inputs")}
    return dict(private(_FACTORY, "_wrap_trace_kwargs")(middleware))


def node_span_options(middleware: object) -> dict[str, Any]:
    """The same for a node hook, whose span shows the state as a node's does."""
    if not _HAS_POLICIES:
        return {"process_inputs": lambda arguments: arguments["state"]}
    policy = private(_FACTORY, "_node_trace_policy")(policy_of(middleware))
    return {
        "process_inputs": lambda arguments: policy.process_inputs(arguments["state"]),
        "process_outputs": policy.process_outputs,
    }
