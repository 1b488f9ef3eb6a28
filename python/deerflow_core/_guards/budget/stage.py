"""Reserves each model call's tokens, and decides when the model must finish."""

from deerflow_core import _native
from deerflow_core._core.calls import (
    ModelCall,
    Notice,
    Postpone,
    Refuse,
    Stop,
    StopReason,
    ToolCall,
)
from deerflow_core._core.counting import RequestCounter
from deerflow_core._core.events import GuardActed
from deerflow_core._core.eviction import Evictions
from deerflow_core._core.notices import ANSWER_NOW
from deerflow_core._core.run import Run
from deerflow_core._core.stage import ModelDecision, Stage
from deerflow_core._core.stand_ins import stand_in
from deerflow_core._core.steps import Steps
from deerflow_core._engines.tokens import TokenCounter
from deerflow_core._errors import TokenBudgetError
from deerflow_core._guards.budget.spending import TOKEN_CAPPED, Spending
from deerflow_core._host.older import ModelError
from deerflow_core._host.providers import model_name
from deerflow_core._host.retries import past_retries

NOTICE = "budget_warning"
_OUT_OF_TOKENS = StopReason(
    TOKEN_CAPPED, "[Stopped: the token budget ran out before the work was finished.]"
)
# The tokens of input and of output that a postponed closing turn keeps beside its request.
_CLOSING_MARGIN = 500
# This has a token for each character, so no real reference costs more.
_LONGEST_REF = "out_" + "a1" * 10


class _FinalTokenBudgetError(TokenBudgetError, ModelError):
    """LangChain's retry middleware lets a `ModelError` through, and makes an answer of others."""


class CountingStage(Stage):
    """Charges each call to the account. Without any limit, the budget needs no more than this."""

    def __init__(self, run: Run, counter: TokenCounter) -> None:
        spending = run.part(Spending)
        self._account, self._tab = spending.account, spending.tab
        self._counter = run.estimator = RequestCounter(counter, run.notices)
        self._reservations: dict[object, _native.Reservation] = {}

    def after_model(self, call: ModelCall) -> None:
        reservation, used = self._reservations.pop(call.key, None), call.usage
        model = (used and used.model) or ""
        self._account.finish(self._tab, model, reservation, used and used[:2])


class LimitingStage(CountingStage):
    def __init__(
        self,
        run: Run,
        counter: TokenCounter,
        *,
        warn_at: float,
        raises: bool,
    ) -> None:
        super().__init__(run, counter)
        self._evictions = run.part(Evictions)
        self._warn_at = warn_at
        self._raises = raises

    def before_tool(self, call: ToolCall) -> Refuse | None:
        if not self._account.is_exhausted(self._tab):
            return None
        call.report("budget", "exhausted")
        return Refuse("Not run: the token budget is spent.")

    def before_model(self, call: ModelCall) -> Steps[ModelDecision]:
        counted = yield from self._counter.count(
            call.history, call.tools, call.request.response_format
        )
        self._reservations[call.key] = reservation = self._reserve(call, counted)
        if reservation.advice is None:
            return None
        advice, used, cap = reservation.advice
        would_end = advice != "warn" and not call.observes
        if would_end and (waiting := call.run.open_work.waiting_response(call)):
            # Running tasks reserve more than they spend, and ending now would waste their work.
            self._account.hold(self._tab, (counted + _CLOSING_MARGIN, _CLOSING_MARGIN))
            return Postpone(waiting)
        spent = f"{used:,} of {cap:,} tokens are spent"
        if advice == "stop" and self._raises:
            raise past_retries(
                _FinalTokenBudgetError(
                    f"The next model call does not fit: {spent}, and its request has {counted:,}."
                )
            )
        if advice == "stop":
            return (yield from self._make_room(call))
        if call.stop_reason:  # Another guard has already told the model to answer.
            return None
        spent += ", and each request sends the history again."
        if advice == "warn":
            text = f"[TOKEN BUDGET WARNING] {spent} Finish soon, with as few calls as you can."
            return Notice(guard="budget", name=NOTICE, text=text)
        text = f"[TOKEN BUDGET EXCEEDED] {spent} {ANSWER_NOW}"
        return Notice(guard="budget", name=NOTICE, text=text, stop_reason=_OUT_OF_TOKENS)

    def _reserve(self, call: ModelCall, counted: int) -> _native.Reservation:
        return self._account.reserve(
            self._tab,
            model_name(call.model) or "",
            counted,
            warn_at=self._warn_at,
            is_last=self._raises or call.stop_reason is not None,
            is_child=call.run.task is not None,
        )

    def _make_room(self, call: ModelCall) -> Steps[ModelDecision]:
        """Saves the closing turn from new results that are longer than the room kept for them."""
        history, messages, count = call.history, call.messages, 0
        unread = [
            (index, "result")
            for index in history.unread_results()
            if not self._evictions.has(messages[index], "result")
            and self._evictions.can_evict(call, (index, "result"))
        ]
        while count < len(unread):
            # Evicting is for good, so it is tried out first, on more results each time.
            count = 2 * count + 1
            for index, part in unread[:count]:
                history.show(index, stand_in(messages[index], part, [_LONGEST_REF]))
            counted = yield from self._counter.count(
                history, call.tools, call.request.response_format
            )
            trial = self._reserve(call, counted)
            self._account.finish(self._tab, "", trial, None)
            if trial.advice is None or trial.advice[0] != "stop":
                call.run.emit(GuardActed("budget", "evicted", len(unread[:count])))
                return (yield from self._evictions.evict(call, unread[:count]))
        history.clear()
        return Stop("budget", _OUT_OF_TOKENS)
