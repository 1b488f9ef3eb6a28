"""Counts tokens, and holds a whole tree of agents to a cap."""

from collections.abc import Sequence
from typing import Any, Literal

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.exceptions import ModelError
from langchain_core.messages import AIMessage, BaseMessage
from pydantic import PydanticUserError

from deerflow_core import _native
from deerflow_core._core import closing, structured
from deerflow_core._core.layer import Frame
from deerflow_core._core.middleware import Guard, engine, one_of, positive
from deerflow_core._core.scope import Scope
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._engines.tokens import TokenCounter
from deerflow_core._errors import ConfigError, TokenBudgetError

_MEASURES = ("total", "input", "output")
_NOTICE_TOKENS = 50

Limits = list[tuple[str, int, tuple[int, int]]]


class _FinalTokenBudgetError(TokenBudgetError, ModelError):
    """LangChain's retry middleware lets a `ModelError` through, and makes an answer of others."""


class TokenBudgetMiddleware(Guard):
    """Reserves each model call's tokens before it starts. With no cap, it only counts.

    Near a cap the model is warned once. It then gets a closing turn, and the run ends with
    `stop_reason="token_capped"`. Override `run_limit_for` to give each run its own cap.

    Args:
        run_limit: Input plus output tokens of one run, sub-agents included.
        thread_limit: The same over all runs of a thread. It needs a checkpointer.
        run_input_limit: Like `run_limit`, for input alone; and so the next three.
        subagent_limit: Tokens of each task, unless its spec has a `token_limit`.
        context_limit: When a request would be longer than this, the oldest tool results give
            way to stored references. It needs `ToolOutputMiddleware`.
        warn_at: The share of a cap at which the model is warned.
        on_limit: `"close"` the run, or `"raise"` `TokenBudgetError` when a call does not fit.
        counter: Counts requests. Reported usage corrects it.
    """

    _stage = "budget"

    def __init__(
        self,
        *,
        run_limit: int | None = None,
        thread_limit: int | None = None,
        run_input_limit: int | None = None,
        run_output_limit: int | None = None,
        thread_input_limit: int | None = None,
        thread_output_limit: int | None = None,
        subagent_limit: int | None = None,
        context_limit: int | None = None,
        warn_at: float = 0.8,
        on_limit: Literal["close", "raise"] = "close",
        counter: TokenCounter | None = None,
    ) -> None:
        super().__init__()
        for name, value in tuple(locals().items()):
            if name.endswith("_limit") and name != "on_limit":
                positive(name, value)
        one_of("on_limit", on_limit, ("close", "raise"))
        if not isinstance(warn_at, int | float) or not 0 <= warn_at <= 1:
            raise ConfigError(f"warn_at must be a share from 0 to 1, not {warn_at!r}")
        self.run_limit = run_limit
        self.thread_limit = thread_limit
        self.counter = engine("counter", counter, TokenCounter)
        self._run_parts = (run_input_limit, run_output_limit)
        self._thread_parts = (thread_input_limit, thread_output_limit)
        self.subagent_limit = subagent_limit
        self._context_limit = context_limit
        self._warn_at = warn_at
        self._raises = on_limit == "raise"
        self._counter_loaded = False

    def run_limit_for(self, runtime: Any) -> int | None:
        """The cap of the run that is starting or resuming. `runtime.context` is the caller's."""
        return self.run_limit

    def _native_stage(self) -> object:
        return (self.counter, self._warn_at, not self._raises, self._context_limit)

    def _join(self, scope: Scope, runtime: Any) -> None:
        task, account = scope.task, scope.tree.account
        if task is not None and account.is_capped(task.id):
            return
        if task is not None and task.parent.guards.get("budget") is self:
            return
        cap = self.run_limit_for(runtime)
        positive("run_limit_for()", cap)
        if task is not None:  # It came with the spec, so its run is the task.
            account.limit_tab(task.id, _limits((cap, *self._run_parts)), None)
            return
        earlier = scope.run["earlier"]
        spent = (earlier["input_tokens"], earlier["output_tokens"])
        account.limit_tree(
            _limits((cap, *self._run_parts))
            + _limits((self.thread_limit, *self._thread_parts), spent)
        )

    def _counts(self, scope: Scope) -> bool:
        return self._context_limit is not None or scope.tree.account.is_capped(scope.tab)

    def _other_tokens(self, scope: Scope, request: ModelRequest[Any]) -> Steps[int]:
        """What a request holds besides its messages."""
        if not self._counter_loaded:
            yield Blocking(self.counter.count, "The vocabulary takes a while to load.")
            self._counter_loaded = True
        tools, response_format, tokens = scope.held.get("tool_tokens", (None, None, 0))
        if tools != request.tools or response_format is not request.response_format:
            schemas = [*request.tools, *structured.schemas(request.response_format)]
            tokens = sum(map(self._tool_tokens, schemas))
            scope.held["tool_tokens"] = (list(request.tools), request.response_format, tokens)
        return int(tokens) + _NOTICE_TOKENS * len(scope.notices)

    def _tool_tokens(self, tool: object) -> int:
        try:
            return self.counter.count_messages((), tools=[tool])
        except (TypeError, ValueError, PydanticUserError):
            # Such as a provider's own object. Whether it is a tool is for the model to say.
            return self.counter.count(repr(tool))

    def _count_call(
        self,
        scope: Scope,
        request: ModelRequest[Any],
        history: _native.History,
        reply: AIMessage | None,
    ) -> Steps[tuple[int, int, int]]:
        """Our own count of a call whose model reported nothing."""
        other = yield from self._other_tokens(scope, request)
        received = self.counter.count_messages([reply]) if reply else 0
        return history.tokens(self.counter) + other, received, 0

    def _act(
        self, frame: Frame, messages: Sequence[BaseMessage], advice: str, used: int, cap: int
    ) -> str | None:
        closes = advice == "close"
        spent = f"{used:,} of {cap:,} tokens are spent, and each request sends the history again."
        if closes:
            text = f"[TOKEN BUDGET EXCEEDED] {spent} {closing.ANSWER_NOW}"
        else:
            text = f"[TOKEN BUDGET WARNING] {spent} Finish soon, with as few calls as you can."
        if closing.notify(frame, messages, closing.BUDGET_NOTICE, text):
            frame.scope.note("budget", "stopped" if closes else "warned")
        return "token_capped" if closes else None

    def _stop(
        self, scope: Scope, request: ModelRequest[Any], used: int, cap: int
    ) -> ModelResponse[Any]:
        if self._raises:
            raise _FinalTokenBudgetError(
                f"The next model call does not fit: {used:,} of {cap:,} tokens are spent."
            )
        scope.note("budget", "stopped")
        return closing.stopped(scope, request, "token_capped")


def _limits(caps: Sequence[int | None], earlier: tuple[int, int] = (0, 0)) -> Limits:
    return [(measure, cap, earlier) for measure, cap in zip(_MEASURES, caps, strict=True) if cap]
