"""A LangSmith span for each member's hook, under that member's own trace policy."""

from collections.abc import Callable, Sequence
from typing import Any

from langsmith import traceable

from deerflow_core._host.tracing import node_span_options, policy_that_omits, wrap_span_options

_OMIT = policy_that_omits("process_inputs", "process_outputs")


def shared_policy(policies: Sequence[Any]) -> Any:
    """The policy for a span that covers several members: it shows nothing that one would hide."""
    if not policies:
        return None
    return policies[0] if all(policy == policies[0] for policy in policies) else _OMIT


def wrap_span(member: Any, form: str, hook: Callable[..., Any]) -> Callable[..., Any]:
    """`hook(request, handler)`, with the span that `create_agent` would give it."""
    return traceable(name=f"{member.name}.{form}", **wrap_span_options(member))(hook)


def node_span(member: Any, name: str, hook: Callable[..., Any]) -> Callable[..., Any]:
    """`hook(state, runtime)`, with a span in place of the node that it would have had."""
    return traceable(name=f"{member.name}.{name}", **node_span_options(member))(hook)
