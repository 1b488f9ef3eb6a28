"""A chat model that follows a script."""

import asyncio
import json
import re
import threading
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any, Literal, TypeAlias

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCall
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from pydantic import ConfigDict, PrivateAttr

from deerflow_core._core.results import as_chunk, edited
from deerflow_core._engines.tokens import TokenCounter
from deerflow_core.testing._structured import reply_parser
from deerflow_core.testing._tools import as_bound, as_given, name_of

# All models share this lock, because a model that held a lock could not be copied or pickled.
_LOCK = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class RecordedRequest:
    """One request, as the model received it. `options` has all else that was bound or passed."""

    messages: list[BaseMessage]
    tools: list[Any]
    tool_choice: Any
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def tool_names(self) -> list[str]:
        """The names of the tools on offer."""
        return [name_of(tool) for tool in self.tools]

    @property
    def text(self) -> str:
        """All content and tool-call arguments as one string, to search."""
        parts: list[object] = []
        for message in self.messages:
            parts += [message.content, *getattr(message, "tool_calls", ())]
        return "\n".join(
            part if isinstance(part, str) else json.dumps(part, ensure_ascii=False, default=str)
            for part in parts
        )


Reply: TypeAlias = str | AIMessage | ToolCall | list[ToolCall] | BaseException
Turn: TypeAlias = Reply | Callable[[RecordedRequest], Reply]


def tool_call(name: str, /, **args: Any) -> ToolCall:
    """A call for a script. It gets a fresh id each time that it is played."""
    return ToolCall(name=name, args=args, id=None, type="tool_call")


class ScriptedModel(BaseChatModel):
    """Plays `script`, and keeps what it was sent in `requests`.

    A turn is text, a `tool_call`, a list of them, an `AIMessage`, an exception to raise, or a
    function from the request to one of those. A list of turns is played once, in order. One
    function in place of the list answers every request, which suits parallel sub-agents.

    A deep copy or a pickle continues from the same turn, independently of the original.

    Args:
        usage: What each reply reports: `"counted"` for real token counts, a fixed
            `(input, output)` pair, or `None` for nothing. An `AIMessage`'s own usage wins.
        delay: Seconds to wait before each reply.
    """

    model_config = ConfigDict(extra="forbid")

    model_name: str = "scripted"
    usage: Literal["counted"] | tuple[int, int] | None = "counted"
    delay: float = 0.0
    _script: Any = PrivateAttr()
    _requests: list[RecordedRequest] = PrivateAttr(default_factory=list)

    def __init__(
        self, script: Sequence[Turn] | Callable[[RecordedRequest], Reply], /, **options: Any
    ) -> None:
        if isinstance(script, str | dict | BaseMessage):
            raise TypeError("the script is a list of turns or a function; put one turn in a list")
        super().__init__(**options)
        self._script = script if callable(script) else list(script)

    @property
    def requests(self) -> list[RecordedRequest]:
        """Every request so far, oldest first."""
        return self._requests

    @property
    def _llm_type(self) -> str:
        return "scripted"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        # Without this, models that share a cache would get each other's replies.
        return {"model_name": self.model_name}

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        *,
        tool_choice: Any = None,
        parallel_tool_calls: bool | EllipsisType | None = ...,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        # Libraries pass this option only to a client that names it in this signature.
        if parallel_tool_calls is not ...:
            kwargs["parallel_tool_calls"] = parallel_tool_calls
        return self.bind(tools=list(map(as_bound, tools)), tool_choice=tool_choice, **kwargs)

    def with_structured_output(
        self,
        schema: dict[str, Any] | type | None = None,
        *,
        include_raw: bool = False,
        method: str | None = None,
        strict: bool | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, Any]:
        """Offers `schema` as a tool. With a JSON method, the reply may also be JSON text."""
        reads_text = method in ("json_schema", "json_mode")
        model: Runnable[LanguageModelInput, AIMessage]
        if schema is None:
            if method != "json_mode":
                raise ValueError("with_structured_output needs a schema, or method='json_mode'")
            model = self.bind(**kwargs)
        elif reads_text or kwargs:
            tools = [schema, *(kwargs.pop("tools", None) or ())]
            model = self.bind_tools(tools, **{"tool_choice": "any", **kwargs})
        else:
            return super().with_structured_output(schema, include_raw=include_raw)
        return model | reply_parser(schema, reads_text=reads_text, include_raw=include_raw)

    # LangChain's own forms of these two download a tokenizer.

    def get_num_tokens(self, text: str) -> int:
        """The tokens in `text`, by `custom_get_token_ids` if it was given."""
        if self.custom_get_token_ids is not None:
            return super().get_num_tokens(text)
        return TokenCounter().count(text)

    def get_num_tokens_from_messages(
        self, messages: list[BaseMessage], tools: Sequence[Any] | None = None
    ) -> int:
        """The input tokens of a request, as `usage="counted"` reports them."""
        if self.custom_get_token_ids is not None:
            return super().get_num_tokens_from_messages(messages, tools)
        return TokenCounter().count_messages(messages, tools=tools)

    def _receive(self, messages: list[BaseMessage], stop: Any, options: dict[str, Any]) -> int:
        """Records a request before any delay: a call that is cancelled was still sent."""
        tools = list(map(as_given, options.pop("tools", None) or ()))
        tool_choice = options.pop("tool_choice", None)
        options |= {"stop": stop} if stop else {}
        request = RecordedRequest(
            messages=list(messages), tools=tools, tool_choice=tool_choice, options=options
        )
        with _LOCK:
            self._requests.append(request)
            return len(self._requests) - 1

    def _reply(self, position: int) -> ChatResult:
        request, turn = self._requests[position], self._script
        if not callable(turn):
            if position >= len(turn):
                raise AssertionError(f"the script has {len(turn)} turns and was asked for another")
            turn = turn[position]
        message = _as_message(turn(request) if callable(turn) else turn)
        message.response_metadata.setdefault("model_name", self.model_name)
        if message.usage_metadata is None and self.usage is not None:
            sent, received = _count(request, message) if self.usage == "counted" else self.usage
            message.usage_metadata = {
                "input_tokens": sent,
                "output_tokens": received,
                "total_tokens": sent + received,
            }
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        position = self._receive(messages, stop, kwargs)
        if self.delay:
            time.sleep(self.delay)
        return self._reply(position)

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        position = self._receive(messages, stop, kwargs)
        if self.delay:
            await asyncio.sleep(self.delay)
        return self._reply(position)

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> Iterator[ChatGenerationChunk]:
        yield from _chunks(self._generate(messages, stop, **kwargs))

    async def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in _chunks(await self._agenerate(messages, stop, **kwargs)):
            yield chunk


def _as_message(reply: Reply) -> AIMessage:
    if isinstance(reply, BaseException):
        raise reply
    if isinstance(reply, str):
        return AIMessage(reply)
    if isinstance(reply, AIMessage):
        message = reply.model_copy(deep=True)
    elif isinstance(reply, dict):
        message = AIMessage("", tool_calls=[reply])
    elif isinstance(reply, list) and all(isinstance(call, dict) for call in reply):
        message = AIMessage("", tool_calls=reply)
    else:
        raise TypeError(
            "a turn is text, a tool_call, a list of tool_calls, an AIMessage or an exception, "
            f"not {type(reply).__name__}"
        )
    for call in message.tool_calls:
        if call["id"] is None:
            call["id"] = f"call_{uuid.uuid4().hex[:12]}"
    return message


def _count(request: RecordedRequest, reply: AIMessage) -> tuple[int, int]:
    counter = TokenCounter()
    sent = counter.count_messages(request.messages, tools=request.tools)
    return sent, counter.count_messages([reply])


def _chunks(result: ChatResult) -> Iterator[ChatGenerationChunk]:
    """Four characters a chunk, so that values and placeholders are cut as real streams cut them."""
    message = result.generations[0].message
    assert isinstance(message, AIMessage)
    content = message.content
    for piece in re.findall(r"(?s).{1,4}", content) if isinstance(content, str) else [content]:
        yield ChatGenerationChunk(message=AIMessageChunk(content=piece, id=message.id))
    last = as_chunk(edited(message, content="" if isinstance(content, str) else []))
    yield ChatGenerationChunk(message=last)
