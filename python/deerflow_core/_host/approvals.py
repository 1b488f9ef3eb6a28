"""`HumanInTheLoopMiddleware`: where it is installed, its reviewers' edits, and its wire format.

Guards depend on the first two, so both are verified in each run that has such a middleware.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    InterruptOnConfig,
    human_in_the_loop,
)
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.types import interrupt

from deerflow_core._errors import ConfigError
from deerflow_core._host.graph import Channels, graph_nodes
from deerflow_core._host.invocation import hook_owner
from deerflow_core._host.names import own_state_keys, too_old, unsupported

# The private state key under which a reviewer's edit waits for the middleware's tool hook.
_EDITS = "hitl_edited_tool_calls"
_DECISIONS = ["approve", "edit", "reject"]


def check_rule(tool: str, rule: bool | Mapping[str, Any]) -> None:
    """Raises for an `interrupt_on` rule that the middleware would ignore, in whole or in part."""
    if isinstance(rule, bool):
        return
    if not (decisions := rule.get("allowed_decisions")):
        # Older releases drop such a rule, and the tool then runs without a question.
        raise ConfigError(f"the rule for {tool!r} needs a list of allowed_decisions")
    if rule.get("when") is not None and "when" not in InterruptOnConfig.__annotations__:
        raise too_old(f"`when` in the rule for {tool!r}", "1.3.3")
    if "respond" in decisions and "respond" not in get_args(human_in_the_loop.DecisionType):
        raise too_old(f'the decision "respond" in the rule for {tool!r}', "1.2.17")


def has_approvals(channels: Channels) -> bool:
    """Whether the graph shows signs of the middleware: its state keys, or its node."""
    if not own_state_keys(HumanInTheLoopMiddleware).isdisjoint(channels):
        return True
    return HumanInTheLoopMiddleware.__name__ in " ".join(channels)


def has_tool_hook(middleware: HumanInTheLoopMiddleware[Any, Any, Any]) -> bool:
    """If it has none, it writes a reviewer's edit into the reply."""
    return type(middleware).wrap_tool_call is not AgentMiddleware.wrap_tool_call


def verify_edits() -> None:
    """Raises unless reviewers' edits still wait under the key that `as_reviewed` reads."""
    if HumanInTheLoopMiddleware.wrap_tool_call is AgentMiddleware.wrap_tool_call:
        return  # This version writes an edit into the message, where every guard sees it.
    call = ToolCall(name="probe", args={}, id="probe")
    state = {_EDITS: {"probe": {"name": "probe", "args": {"edited": True}}}}
    runtime: Any = None
    middleware: Any = HumanInTheLoopMiddleware({})
    result = middleware.wrap_tool_call(
        ToolCallRequest(tool_call=call, tool=None, state=state, runtime=runtime),
        lambda request: ToolMessage("", tool_call_id="probe", artifact=request.tool_call["args"]),
    )
    if not result.artifact or _EDITS not in own_state_keys(HumanInTheLoopMiddleware):
        raise unsupported(f"the edits of HumanInTheLoopMiddleware under {_EDITS!r}", "langchain")


def _edits(request: ToolCallRequest) -> dict[Any, Any]:
    return (request.state.get(_EDITS) if isinstance(request.state, dict) else None) or {}


def as_reviewed(request: ToolCallRequest, calls_of_reply: list[ToolCall]) -> ToolCallRequest:
    """The call as the middleware will make it, in case that runs inside the guards."""
    call = request.tool_call
    edit = _edits(request).get(call["id"])
    if edit is None or call not in calls_of_reply:  # Or it has been edited already.
        return request
    tool = request.tool
    if edit["name"] != call["name"]:
        tool = next((tool for tool in request.runtime.tools if tool.name == edit["name"]), None)
    edited: Any = {**call, "name": edit["name"], "args": edit["args"]}
    return dataclasses.replace(request, tool=tool, tool_call=edited)


def as_checked(request: ToolCallRequest) -> ToolCallRequest:
    """Keeps the middleware from replacing the checked arguments with the reviewer's again."""
    call, edits = request.tool_call, _edits(request)
    if call["id"] not in edits or edits[call["id"]]["args"] == call["args"]:
        return request
    checked = {call["id"]: {"name": call["name"], "args": call["args"]}}
    return request.override(state={**request.state, _EDITS: edits | checked})


def node_middleware(config: RunnableConfig, channels: Channels) -> Iterator[Any]:
    """The middleware whose hooks are nodes of the running graph, if it may hold approvals."""
    # `has_approvals` can miss one: a subclass or a dispatcher hides its name, and older releases
    # give it no state key.
    if not any(name.endswith(".after_model") for name in channels):
        return
    owners = {name: hook_owner(node) for name, node in graph_nodes(config).items()}
    # `create_agent` gives a hook's node a name such as "Middleware.after_model".
    lost = [name for name, owner in owners.items() if "." in name and owner is None]
    # The tool node has an owner too, which says nothing about whether hooks' owners can be found.
    found = [owner for owner in owners.values() if isinstance(owner, AgentMiddleware)]
    is_ruled_out = own_state_keys(HumanInTheLoopMiddleware) and not has_approvals(channels)
    if (
        lost
        and not is_ruled_out
        and (not found or HumanInTheLoopMiddleware.__name__ in " ".join(lost))
    ):
        raise unsupported(f"the middleware of the node {lost[0]!r}", "langchain")
    yield from found


def ask(call: ToolCall, description: str) -> dict[str, Any] | None:
    """Pauses for a person, and returns their decision, or `None` if the answer holds none.

    The question has the keys of both the batched and the per-call shape, so that a client written
    for either can show it. The answer may have either shape.
    """
    action = {"name": call["name"], "args": call["args"], "description": description}
    answer = interrupt(
        {
            "action_requests": [action],
            "review_configs": [{"action_name": call["name"], "allowed_decisions": _DECISIONS[:]}],
            "type": "tool_approval",
            "tool_call_id": call["id"],
            **action,
        }
    )
    match answer:
        case {"decisions": [dict(decision)]} | ({"type": _} as decision):
            return dict(decision)
    return None
