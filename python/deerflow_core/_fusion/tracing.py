"""A LangSmith span for each member's hook, under that member's own trace policy."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain.agents.middleware import TracePolicy, omit_payload
from langsmith import traceable

from deerflow_core._host.agent_factory import node_trace_policy, wrap_span_options

_OMIT = TracePolicy(process_inputs=omit_payload, process_outputs=omit_payload)


def shared_policy(policies: Sequence[TracePolicy | None]) -> TracePolicy | None:
    """The policy for a span that covers several members: it shows nothing that one would hide."""
    if not policies:
        return None
    return policies[0] if all(policy == policies[0] for policy in policies) else _OMIT


def wrap_span(member: Any, form: str, hook: Callable[..., Any]) -> Callable[..., Any]:
    """`hook(request, handler)`, with the span that `create_agent` would give it."""
    return traceable(name=f"{member.name}.{form}", **wrap_span_options(member))(hook)


def node_span(member: Any, name: str, hook: Callable[..., Any]) -> Callable[..., Any]:
    """`hook(state, runtime)`, with a span in place of the node that it would have had."""
    policy = node_trace_policy(member.trace_policy)
    inputs: Any = policy.process_inputs
    return traceable(
        name=f"{member.name}.{name}",
        process_inputs=lambda arguments: inputs(arguments["state"]),
        process_outputs=policy.process_outputs,
    )(hook)
