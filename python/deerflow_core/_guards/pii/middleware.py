"""Keeps personal data and secrets from the model, and gives them back to tools and people."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, overload

from langchain.agents.middleware.types import ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.language_models import BaseChatModel

from deerflow_core._core.layer import Frame
from deerflow_core._core.middleware import Guard, flag, names
from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.scope import Scope
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._engines.pii import Redactor
from deerflow_core._errors import ConfigError
from deerflow_core._guards.output.middleware import READ_OUTPUT
from deerflow_core._guards.pii import models, stream, summaries
from deerflow_core._guards.pii.cache import remembering
from deerflow_core._guards.pii.reply import Reply
from deerflow_core._guards.pii.restore import RESTORING

T = TypeVar("T")
ModelT = TypeVar("ModelT", bound=BaseChatModel)

# Deep Agents' keys in state.
_LATE_KEYS = frozenset({"memory_contents", "skills_metadata"})
_HOST_SUMMARY = "_summarization_event"
_UNCOVERED = (
    "Deep Agents' summarisation calls the model outside PIIRedactionMiddleware, so it would see "
    "real values. Use create_deep_agent(pii.protect(model), ...), where pii is this middleware "
    "or harness.pii_redaction."
)


class PIIRedactionMiddleware(Guard):
    """Replaces values with placeholders in every request. The history itself keeps them.

    Override `may_restore` to decide which tool gets which values.

    Args:
        redactor: What to find, and each type's strategy. A type with no chosen strategy gets a
            reversible placeholder.
        restore_to: Which tools get real values: `True` for all, `False` for none, a list of
            names, or by name a list of types (or `True`). Other tools get the placeholder.
        restore_replies: Put real values, except secrets, back in the model's text, structured
            response and tool calls, which is what people see and approve.
        restore_streams: Do the same in every `messages` stream, as `restore_stream` does in one.
        redact_output: Also hide the values that the model writes by itself, streamed or not.
    """

    _stage = "pii"
    _warned = False

    def __init__(
        self,
        *,
        redactor: Redactor | None = None,
        restore_to: bool | Iterable[str] | Mapping[str, bool | Iterable[str]] = True,
        restore_replies: bool = True,
        restore_streams: bool = False,
        redact_output: bool = False,
    ) -> None:
        super().__init__()
        self.redactor = Redactor() if redactor is None else remembering(_checked(redactor))
        self.restore_replies = flag("restore_replies", restore_replies)
        self.restore_streams = flag("restore_streams", restore_streams)
        self.redact_output = flag("redact_output", redact_output)
        self._restore_to: bool | dict[str, bool | frozenset[str]]
        if isinstance(restore_to, bool):
            self._restore_to = restore_to
        elif isinstance(restore_to, Mapping):
            self._restore_to = {
                tool: types if isinstance(types, bool) else names(f"restore_to[{tool!r}]", types)
                for tool, types in restore_to.items()
            }
        else:
            self._restore_to = dict.fromkeys(names("restore_to", restore_to), True)

    def may_restore(self, tool_name: str, pii_type: str) -> bool:
        """Whether this tool gets the real values of this type."""
        allowed = self._restore_to
        types = allowed if isinstance(allowed, bool) else allowed.get(tool_name, False)
        return types if isinstance(types, bool) else pii_type in types

    @overload
    def protect(self, model: ModelT) -> ModelT: ...
    @overload
    def protect(self, model: str) -> BaseChatModel: ...
    def protect(self, model: BaseChatModel | str) -> BaseChatModel:
        """A copy of `model` that hides values in all it is sent, with the thread's placeholders.

        It is for models that are called outside the agent's own model call, such as a summariser.
        """
        return models.protect(model, self)

    def _cover(self, middleware: T) -> T:
        """`middleware`, or for a summariser a copy whose model sees no values."""
        return summaries.cover(middleware, self)

    def _native_stage(self) -> object:
        return self.redactor

    def _withheld(self, scope: Scope, request: ToolCallRequest) -> list[str] | None:
        if isinstance(request.tool, OwnTool):
            return None if request.tool.takes_placeholders else []
        return self._types_withheld(scope, request.tool_call["name"])

    def _types_withheld(self, scope: Scope, tool_name: str) -> list[str]:
        # It searches what the model sees, so the history must not restore its arguments either.
        if tool_name == READ_OUTPUT and {"pii", "output"} <= scope.guards.keys():
            return list(scope.native.value_types(0))
        decide = getattr(self.may_restore, "__func__", None)
        if self._restore_to is True and decide is PIIRedactionMiddleware.may_restore:
            return []
        return [
            kind for kind in scope.native.value_types(0) if not self.may_restore(tool_name, kind)
        ]

    def _refusal(self, unresolved: list[str]) -> str:
        shown = ", ".join(list(dict.fromkeys(unresolved))[:10])
        return (
            f"Not run: no value in this conversation has the placeholder {shown}. "
            "Copy each placeholder exactly as you were given it, and do not invent one."
        )

    def _before_call(self, frame: Frame, request: ModelRequest[Any]) -> ModelRequest[Any]:
        if not _LATE_KEYS.isdisjoint(request.state):
            request = self._with_hidden_state(frame.scope, request)
        restores = self.restore_streams or RESTORING.get()
        if self.redact_output or (restores and frame.scope.native.has_values()):
            stream.intercept(Reply(self, frame.scope, restores=restores))
        protector = models.guard_of(request.model)
        if protector is self:
            # This request is redacted already, and a second pass could change its cached prefix.
            return request.override(model=models.unprotected(request.model))
        is_exposed = protector is None and _HOST_SUMMARY in frame.channels
        if is_exposed and frame.scope.task is None and not self._warned:
            self._warned = True
            warnings.warn(_UNCOVERED, UserWarning, stacklevel=1)
        return request

    def _with_hidden_state(self, scope: Scope, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """Hides what Deep Agents adds to the system prompt after our hook has run."""
        state: Any = dict(request.state)
        for key in _LATE_KEYS.intersection(state):
            # Once an invocation, so that a value learned later does not change the prompt.
            given, hidden = scope.held.get((self, key), (None, None))
            if given != state[key]:
                given = state[key]
                hidden = scope.native.hide(self.redactor, given)
                scope.held[self, key] = (given, hidden)
            state[key] = hidden
        return request.override(state=state)

    def _after_call(self, frame: Frame, response: ModelResponse[Any]) -> Steps[ModelResponse[Any]]:
        stream.release()
        native = frame.scope.native
        if not self.redact_output and not (self.restore_replies and native.has_values()):
            return response
        edit = Reply(self, frame.scope, restores=self.restore_replies).response
        if native.calls_host(self.redactor):
            edited: ModelResponse[Any] = yield Blocking(edit, response)
            return edited
        return edit(response)


def _checked(redactor: object) -> Redactor:
    if not isinstance(redactor, Redactor):
        raise TypeError(f"redactor must be a Redactor, not {type(redactor).__name__}")
    for method in ("find", "redact"):
        own = vars(redactor).get(method) or getattr(type(redactor), method)
        if own is not getattr(Redactor, method):
            raise ConfigError(
                f"{type(redactor).__name__} overrides {method}, which the middleware would not "
                "call, since it runs the engine directly. To find more, pass `detectors=` to "
                "Redactor; to find less, `allow=` or `types=`; to change the form, `strategy=`."
            )
    return redactor
