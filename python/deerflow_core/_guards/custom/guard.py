"""The classes with which users write their own guards."""

from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import ToolMessage


@dataclass(frozen=True, kw_only=True)
class GuardDecision:
    """What `call.refuse` and `call.ask` return."""

    action: Literal["refuse", "ask"]
    reason: str


@dataclass(frozen=True, kw_only=True)
class GuardedCall:
    """A tool call, as a `Guard` sees it. To test a guard by itself, make one and pass it in.

    Attributes:
        name: The tool's name.
        args: A copy of the arguments that the tool will get, with placeholders restored.
        agent: `"lead"`, or the name of the sub-agent that makes the call.
        id: The tool call's id.
        context: The `context` that the caller gave to `invoke`, or `None`.
    """

    name: str
    args: dict[str, Any]
    agent: str = "lead"
    id: str = ""
    context: Any = None
    _decisions: list[GuardDecision] = field(
        default_factory=list, init=False, repr=False, compare=False
    )

    def refuse(self, reason: str) -> GuardDecision:
        """Return this from `before_tool` to stop the call. The model reads `reason`."""
        return self._decide("refuse", reason)

    def ask(self, reason: str) -> GuardDecision:
        """Return this from `before_tool` to pause for a person, who reads `reason`."""
        return self._decide("ask", reason)

    def _decide(self, action: Literal["refuse", "ask"], reason: str) -> GuardDecision:
        self._decisions.append(decision := GuardDecision(action=action, reason=str(reason)))
        return decision


class Guard:
    """The base class for your own check on tool calls, given as `Harness(guards=[...])`.

    Override either method, as a plain or an `async` function. One instance serves every agent and
    run at once. If a method raises, the run ends with that exception.

    Receipts and the report call a guard by its class's name, unless you give it a `name` attribute.
    """

    def before_tool(
        self, call: GuardedCall
    ) -> GuardDecision | Awaitable[GuardDecision | None] | None:
        """Returns `None` to let the call go on, or else `call.refuse(...)` or `call.ask(...)`."""
        return None

    def after_tool(self, call: GuardedCall, result: ToolMessage) -> Awaitable[None] | None:
        """Sees each call's whole result. After a refusal or an exception, its status is "error"."""
        return None
