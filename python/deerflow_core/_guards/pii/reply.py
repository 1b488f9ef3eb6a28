"""A model's reply as people see it: its own values hidden if asked, and the thread's put back."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

from langchain.agents.middleware.types import ModelResponse
from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel

from deerflow_core import _native
from deerflow_core._core import results
from deerflow_core._guards.pii.policy import Policy

SECRET = "secret"
# Where providers repeat a reply's tool calls, and its text.
RAW_CALLS = ("tool_calls", "function_call")
_RAW_TEXT = ("reasoning_content", "refusal")
_ARGUMENTS = frozenset({"args", "arguments", "input"})


class Reply:
    """Edits one reply.

    Args:
        withheld: The types whose values a tool of this name does not get.
        known: How many values the vault held before the reply. Later ones are never put back.
    """

    def __init__(
        self,
        policy: Policy,
        conversation: _native.Conversation,
        withheld: Callable[[str], list[str]],
        *,
        known: int,
        restores: bool,
    ) -> None:
        self.redactor = policy.redactor
        self.redacts = policy.redact_output
        self.restores = restores
        self._conversation = conversation
        self._withheld = withheld
        self._known = known

    def kept_from(self, tool_name: str) -> list[str]:
        """The types that stay hidden in a call of this tool."""
        return [SECRET, *self._withheld(tool_name)]

    def restore(self, text: str, kept: list[str], *, json: bool = False) -> str:
        """`text` with its values back, except those of the `kept` types."""
        return self._conversation.restore(text, kept=kept, known=self._known, json=json)

    def response(self, response: ModelResponse[Any]) -> ModelResponse[Any]:
        messages = [self._message(message) for message in response.result]
        return ModelResponse(messages, self.structured(response.structured_response))

    def structured(self, value: Any) -> Any:
        def field(key: object, text: Any) -> Any:
            if self.redacts:
                (text,) = _native.redact_for_good(self.redactor, {key: text}).values()
            return self.restore(text, [SECRET]) if self.restores else text

        return map_fields(value, field)

    def arguments(self, tool_name: str, arguments: Any) -> Any:
        """The model's own values get placeholders here, so that the tool still gets them."""
        if self.redacts:
            arguments = self._conversation.redact(self.redactor, arguments)
        return self._restore_for_history(arguments, self.kept_from(tool_name))

    def _restore_for_history(self, value: Any, kept: list[str]) -> Any:
        """Restores only those values that the next request will be able to redact again."""
        if not self.restores:
            return value
        return self._conversation.restore_for_history(
            self.redactor, value, kept=kept, known=self._known
        )

    def _message(self, message: BaseMessage) -> BaseMessage:
        fields: dict[str, Any] = {}
        if self.redacts:
            fields = self._redacted(message)
        if isinstance(message, AIMessage):
            content = fields.get("content", message.content)
            fields["content"] = map_text(
                content, lambda text: self._restore_for_history(text, [SECRET])
            )
            fields["tool_calls"] = [
                call | {"args": self.arguments(call["name"], call["args"])}
                for call in message.tool_calls
            ]
        changed = {name: new for name, new in fields.items() if new != getattr(message, name)}
        return results.edited(message, **changed) if changed else message

    def _redacted(self, message: BaseMessage) -> dict[str, Any]:
        def block(value: Any) -> Any:
            is_call = isinstance(value, dict) and not _ARGUMENTS.isdisjoint(value)
            return (
                redact(value)
                if is_call
                else _native.redact_for_good(self.redactor, value, blocks=True)
            )

        def redact(value: Any) -> Any:
            return self._conversation.redact(self.redactor, value, blocks=True)

        content = message.content
        fields: dict[str, Any] = {
            "content": block(content) if isinstance(content, str) else list(map(block, content))
        }
        if isinstance(message, AIMessage):
            edits = dict.fromkeys(RAW_CALLS, redact) | dict.fromkeys(_RAW_TEXT, block)
            edits["parsed"] = self.structured
            fields["additional_kwargs"] = {
                key: edits[key](value) if key in edits else value
                for key, value in message.additional_kwargs.items()
            }
            fields["invalid_tool_calls"] = redact(message.invalid_tool_calls)
            fields["response_metadata"] = without_tokens(message.response_metadata)
        return fields


def without_tokens(metadata: dict[Any, Any]) -> dict[Any, Any]:
    """Log probabilities spell out the reply."""
    return metadata | {"logprobs": None} if metadata.get("logprobs") else metadata


def map_text(content: results.Content, change: Callable[[str], str]) -> results.Content:
    """Changes a reply's text, and so leaves reasoning as it was signed."""
    if isinstance(content, str):
        return change(content)
    return [
        change(block)
        if isinstance(block, str)
        else block | {"text": change(block["text"])}
        if results.is_text(block)
        else block
        for block in content
    ]


def map_fields(value: Any, change: Callable[[object, Any], Any], key: object = None) -> Any:
    """Changes the strings and integers of a structured response, keeping its classes."""
    if isinstance(value, BaseModel):
        fields = {name: map_fields(field, change, name) for name, field in value}
        changed = {name: fields[name] for name, field in value if fields[name] != field}
        return value.model_copy(update=changed) if changed else value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = copy.copy(value)
        for name in (field.name for field in dataclasses.fields(value)):
            object.__setattr__(value, name, map_fields(getattr(value, name), change, name))
        return value
    if type(value) is dict:
        return {map_fields(k, change): map_fields(item, change, k) for k, item in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map_fields(item, change, key) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_fields(item, change, key) for item in value)
    return change(key, value) if type(value) in (str, int) else value
