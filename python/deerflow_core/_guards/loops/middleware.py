"""Stops an agent that goes round in circles."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain.agents.middleware.types import ModelRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.utils.utils import LC_AUTO_PREFIX

from deerflow_core._core import closing
from deerflow_core._core.layer import Frame
from deerflow_core._core.middleware import Guard, names, positive
from deerflow_core._errors import ConfigError

_REPEATING = "[LOOP DETECTED] You are repeating the same tool calls and getting the same results."


class LoopGuardMiddleware(Guard):
    """Warns a model that repeats the same calls with the same results, then ends its run.

    A cycle may be up to five turns long. Override `is_exempt` to leave calls out.

    Args:
        warn_after: Rounds of the cycle after which the model is warned.
        stop_after: Rounds after which it gets a closing turn, and `stop_reason="loop_capped"`.
        polling_seconds: A call repeated after at least this long is polling, and no loop.
        exempt_tools: Tools whose calls never count.
    """

    _stage = "loops"

    def __init__(
        self,
        *,
        warn_after: int = 3,
        stop_after: int = 5,
        polling_seconds: float = 10.0,
        exempt_tools: Iterable[str] = (),
    ) -> None:
        super().__init__()
        positive("warn_after", warn_after, optional=False)
        positive("stop_after", stop_after, optional=False)
        positive("polling_seconds", polling_seconds, optional=False, whole=False)
        if not 2 <= warn_after <= stop_after < 2**32:
            raise ConfigError("warn_after must be at least 2, and stop_after no less than it")
        self._policy = (warn_after, stop_after, polling_seconds)
        self._exempt = names("exempt_tools", exempt_tools)

    def is_exempt(self, call: ToolCall) -> bool:
        """Whether this call is left out when turns are compared."""
        return call["name"] in self._exempt

    def _native_stage(self) -> object:
        return self._policy

    def _turn(self, frame: Frame, request: ModelRequest[Any]) -> tuple[object, list[Any]] | None:
        """This step, and the calls just before it with their results."""
        answers: dict[str | None, Any] = {}
        messages = request.state.get("messages", ())
        for message in reversed(messages):
            if isinstance(message, ToolMessage):
                answers[message.tool_call_id] = _without_ids(message.content)
            elif isinstance(message, AIMessage):
                calls = [
                    [call["name"], call["args"], answers[call["id"]]]
                    for call in message.tool_calls
                    if call["id"] in answers and not self.is_exempt(call)
                ]
                return ([message.id, len(messages)], calls) if calls else None
        return None

    def _act(self, frame: Frame, messages: Sequence[BaseMessage], advice: str) -> str | None:
        closes = advice == "close"
        text = f"{_REPEATING} {closing.ANSWER_NOW if closes else 'Try another way, or answer.'}"
        if closing.notify(frame, messages, closing.LOOP_NOTICE, text):
            frame.scope.note("loops", "stopped" if closes else "warned")
        return "loop_capped" if closes else None


def _without_ids(content: str | list[Any]) -> str | list[Any]:
    """LangChain gives each block a new id, as in every result of an MCP tool."""
    if isinstance(content, str):
        return content
    return [block | {"id": None} if _is_block(block) else block for block in content]


def _is_block(item: object) -> bool:
    return isinstance(item, dict) and str(item.get("id")).startswith(LC_AUTO_PREFIX)
