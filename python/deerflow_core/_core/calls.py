"""A model call and a tool call, as the stages of one layer see them, and what stages decide.

Usually all the guards are in one layer. Other middleware can stand between them, and then each
layer has a call object of its own. These share their writes, and each knows the one around it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from langchain.agents.middleware.types import ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import BaseMessage, ToolMessage

from deerflow_core import _native
from deerflow_core._core.events import Verdict
from deerflow_core._core.run import Step
from deerflow_core._core.sent import SentRequest
from deerflow_core._core.steps import Steps
from deerflow_core._core.usage import TokenUsage
from deerflow_core._host.binding import CachingRequest
from deerflow_core._host.content import Content, text_of

# The roles of a layer that only sets a call up. The guards are then behind other middleware.
SETUP_ONLY = frozenset({"setup"})


class Call(Step):
    """The layer fills in these attributes before any stage runs."""

    request: ModelRequest[Any] | ToolCallRequest
    stages: _native.Stages
    roles: frozenset[str]
    key: object
    """Stages keep their state for this call under this key, since calls can run in parallel."""
    observes: bool
    """Whether this layer only reports what it would do. Its stages must then leave no trace."""
    outer: Self | None
    """The same call in the nearest of our layers around this one."""

    def depth(self) -> int:
        """How many layers with guards are around this one."""
        return sum(layer.roles != SETUP_ONLY for layer in self.layers() if layer is not self)

    def layers(self) -> Iterator[Self]:
        """This call in each of our layers, from the outermost to this one."""
        if self.outer is not None:
            yield from self.outer.layers()
        yield self


CURRENT_CALL: ContextVar[Call | None] = ContextVar("deerflow_core.call", default=None)


class SideRequest(ModelRequest[Any]):
    """A request for a reply alone, such as a router's, which must not be offered our tools."""


class ModelCall(Call):
    """Stages change a request by setting `system`, `tools`, `state` or `model`."""

    is_model_call = True
    request: ModelRequest[Any]
    history: _native.History
    cache: _native.MessageCache | None = None
    messages: list[Any]
    """The system message, if there is one, and the request's messages, before any `view`."""
    request_class: type[ModelRequest[Any]] = CachingRequest
    adapt: Callable[[ModelRequest[Any]], ModelRequest[Any]] | None = None
    """A last change to the request, which is made again if middleware swaps the model."""
    watch: Callable[[ModelRequest[Any]], ModelRequest[Any]] | None = None
    """Is shown the request as it is handed on, and again whenever middleware overrides it."""
    should_retry: Callable[[ModelCall, Exception], bool] | None = None
    """Says whether, after this error, the stages decide anew and the model is called once more."""
    around: Callable[[ModelCall, Steps[Any]], Steps[Any]] | None = None
    """Is given the steps that ask the stages and the model. It may skip them, or edit their end."""
    retried_after: Exception | None = None
    """That error, during the second attempt."""
    cut_id: str | None = None
    """The id of the reply at which the request goes on, if `omission.py` is to shorten it."""
    is_unchained = False
    """Whether the whole history must be sent, even to a provider that keeps a copy of its own."""
    is_reconsidered = False
    stop_reason: StopReason | None = None
    """Set once a stage has made this the closing turn."""
    has_inner_layer = False
    has_notices = False
    is_sent = False
    """Whether the request has passed this layer's guards."""
    sent: SentRequest | None = None
    """In the outermost layer of a run that `keeps_requests`, what the model got in the end."""
    already_sent: Sequence[int] = ()
    """The indices of `messages` that a fork's model has had, redacted, from the fork's parent."""
    response: ModelResponse[Any] | None = None
    usage: TokenUsage | None = None
    """That of the first reply. This and `response` stay `None` if the model gave no reply."""
    heard: Sequence[tuple[str | None, TokenUsage]] = ()
    """The id and usage of each reply that a meter has heard of inside this layer's handler."""
    has_dropped_reasoning = False
    """Whether Claude rejected the request, which was then sent again without any reasoning."""

    def __init__(self, request: ModelRequest[Any]) -> None:
        self.request = request
        self.system = request.system_message
        self.tools = request.tools
        self.state: Any = request.state
        self.model = request.model
        # The messages in the graph's state, which other middleware has not trimmed or edited.
        self.thread: Sequence[BaseMessage] = request.state.get("messages", ())

    def older_messages(self) -> tuple[int, int]:
        """The range of `messages` that comes before the thread's newest turn.

        A guard must not raise for one of these, or the thread could never get past it.
        """
        first, messages = int(self.system is not None), self.messages
        # Middleware may have added a message of its own behind the thread's.
        newest = self.thread and getattr(self.thread[start_of_newest(self.thread)], "id", None)
        for index in range(len(messages) - 1, first - 1, -1) if newest else ():
            if messages[index].id == newest:
                return first, index
        return first, start_of_newest(messages)


def start_of_newest(messages: Sequence[Any]) -> int:
    """The index of the last message that is not a tool's result."""
    index = len(messages) - 1
    while index > 0 and isinstance(messages[index], ToolMessage):
        index -= 1
    return max(index, 0)


def starts_with_prompt(messages: Sequence[Any]) -> bool:
    return bool(messages) and messages[0].type == "system"


class StoredContent(NamedTuple):
    """The text of a call's `whole_content`, and the SHA-256 of that text."""

    text: str
    sha256: bytes


class ToolCall(Call):
    """Before the tool runs, stages may set `request` and `args`. Then they may edit `messages`."""

    request: ToolCallRequest
    is_refused = False
    is_recorded = False
    """Whether this layer or one around it has opened a receipt."""
    error: Exception | None = None
    """What the tool raised."""
    guard_error: Exception | None = None
    messages: list[ToolMessage]
    """The tool messages of the result. A `Command` may hold several, or none."""
    own: int | None = None
    """The index of the message that answers this call."""
    returned: ToolMessage | None = None
    """That message as it reached this layer."""
    whole_content: Content | None = None
    """Its content before any layer shortened it. Once this is set, the result is checked."""
    output_ref: str | None = None
    stored: StoredContent | None = None
    """What storing the result has worked out, so that no other guard does it again."""
    child_receipts: list[str] | None = None
    further_writes: Sequence[tuple[str, Any]] = ()
    """Writes to the user's keys that the outermost layer makes just ahead of the result's own."""

    def __init__(self, request: ToolCallRequest) -> None:
        self.request = request
        self.name: str = request.tool_call["name"]
        self.id: str = request.tool_call.get("id") or ""
        # What the tool will get. `request` keeps the arguments as they were written.
        self.args: dict[str, Any] = request.tool_call["args"]
        self.verdicts: list[Verdict] = []
        # These are added to the end of the result, after a large one has been stored.
        self.notes: list[str] = []

    def whole_text(self) -> str:
        """All that a model would read as text in `whole_content`."""
        return self.stored.text if self.stored else text_of(self.whole_content or "")

    def report(self, guard: str, verdict: str) -> None:
        """Adds a guard's verdict to the call's receipt."""
        self.verdicts.append(event := Verdict(guard, verdict))
        if self.run.observers:
            self.run.emit(event)

    def fail(self, error: Exception) -> None:
        """Raises a guard's `error` as the call leaves our outermost layer.

        By then the receipt is closed, and no retry middleware can take it for the tool's error.
        """
        outermost = next(self.layers())
        outermost.guard_error = outermost.guard_error or error


@dataclass(frozen=True)
class Refuse:
    """The tool does not run, and the model gets `text` as an error."""

    text: str


@dataclass(frozen=True, kw_only=True)
class Ask:
    """A person decides, unless another guard refuses the call anyway."""

    guard: str
    """Tells this guard from the others, since an approval covers only those that asked."""
    reason: str
    subject: str = "call"
    """What the question calls the thing to approve."""
    on_outcome: Callable[[str], None] | None = None
    """Is told "approved", "edited", "rejected", or "refuse" if nobody was asked."""
    otherwise: Refuse | None = None
    """Takes the question's place if there is no checkpointer, so that nobody could answer."""


@dataclass(frozen=True)
class StopReason:
    """Why a guard ends a run. `last_words` stand in for the answer if the model gives none."""

    name: str
    last_words: str


@dataclass(frozen=True, kw_only=True)
class Notice:
    """The model is told `text`. With a `stop_reason`, this is its closing turn."""

    guard: str
    name: str
    text: str
    stop_reason: StopReason | None = None


@dataclass(frozen=True)
class Stop:
    """The run ends, and the model is not called."""

    guard: str
    reason: StopReason


@dataclass(frozen=True)
class Postpone:
    """The model is not called in this step, whose response is `response` instead."""

    response: ModelResponse[Any]


@dataclass(frozen=True)
class Reconsider:
    """The messages at these indices are viewed again, and then every stage decides again."""

    indices: list[int]
