"""Refuses to resume a thread whose paused hook has moved to another node of the graph.

LangGraph resumes a node by its name, and a hook's node is named after its middleware or after the
dispatcher that holds it. After a move, it would drop a person's answer without a word.
"""

from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware

from deerflow_core._errors import StateError
from deerflow_core._host.invocation import Invocation, hook_owner

_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")
_ASK_AGAIN = (
    'To ask again here, call agent.update_state(config, None, as_node="model") and then '
    "agent.invoke(None, config), and answer the new interrupt."
)


def check_resume(invocation: Invocation) -> None:
    """Raises if the invocation that is starting would pass over the hook at which it paused."""
    paused = [name for name in invocation.pending_nodes() if name.endswith(_HOOKS)]
    nodes = invocation.nodes() if paused else {}
    for name in paused:
        if name not in nodes or _approvals_have_left(name, nodes, invocation.questions()):
            remedy = _ASK_AGAIN if name.endswith(".after_model") else "Or send new input."
            raise StateError(
                f"This thread is paused in the node {name!r}, and the middleware that paused it "
                "has since been moved or removed, so your answer would be ignored. Nothing was "
                f"run. The thread can be resumed with the earlier list of middleware. {remedy}"
            )


def _approvals_have_left(name: str, nodes: dict[str, Any], questions: list[Any]) -> bool:
    """Whether a tool that awaits approval in this node is now watched only from another."""
    asked = {
        action.get("name")
        for question in questions
        if isinstance(question, dict) and "review_configs" in question
        for action in question.get("action_requests", ())
    }
    watchers = [other for other, node in nodes.items() if asked & _watched(hook_owner(node))]
    return bool(watchers) and name not in watchers


def _watched(owner: object) -> set[str]:
    members = getattr(owner, "middleware", None)
    listed = members if isinstance(members, tuple) else [owner]
    return {
        n for one in listed if isinstance(one, HumanInTheLoopMiddleware) for n in one.interrupt_on
    }
