"""Counts tokens, and holds a whole tree of agents to a cap."""

from typing import Annotated, Any, Literal

from deerflow_core._core.calls import Call
from deerflow_core._core.eviction import Evictions
from deerflow_core._core.fitting import FittingStage
from deerflow_core._core.middleware import GuardMiddleware
from deerflow_core._core.stage import ActiveGuards, Stage
from deerflow_core._engines.tokens import TokenCounter
from deerflow_core._errors import ConfigError
from deerflow_core._guards.budget.spending import Spending, limits
from deerflow_core._guards.budget.stage import NOTICE, CountingStage, LimitingStage
from deerflow_core._support.options import Engine, Limit, check, checks_options


class TokenBudgetMiddleware(GuardMiddleware):
    """Reserves each model call's tokens before it starts. With no cap, it only counts.

    Near a cap the model is warned once. It then gets a closing turn, and the run ends with
    `stop_reason="token_capped"`. Override `run_limit_for` to give each run its own cap.

    Args:
        run_limit: Input plus output tokens of one run, sub-agents included.
        thread_limit: The same over all runs of a thread. It needs a checkpointer.
        run_input_limit: Like `run_limit`, for input alone; and so the next three.
        subagent_limit: Tokens of each task and those below it, unless its spec has a `token_limit`.
        context_limit: The same as the `limit` of `ContextMiddleware`.
        warn_at: The share of a cap at which the model is warned.
        on_limit: `"close"` the run, or `"raise"` `TokenBudgetError` when a call does not fit.
        counter: Counts requests. Reported usage corrects it.
    """

    _role = "limit"
    _kind = "token_budget"
    _second = "counts twice"
    _notice_name = NOTICE

    @checks_options
    def __init__(
        self,
        *,
        run_limit: Limit = None,
        thread_limit: Limit = None,
        run_input_limit: Limit = None,
        run_output_limit: Limit = None,
        thread_input_limit: Limit = None,
        thread_output_limit: Limit = None,
        subagent_limit: Limit = None,
        context_limit: Limit = None,
        warn_at: float = 0.8,
        on_limit: Literal["close", "raise"] = "close",
        counter: Annotated[TokenCounter | None, Engine()] = None,
    ) -> None:
        super().__init__()
        if not isinstance(warn_at, int | float) or not 0 <= warn_at <= 1:
            raise ConfigError(f"warn_at must be a share from 0 to 1, not {warn_at!r}")
        self.run_limit = run_limit
        self.thread_limit = thread_limit
        self.counter = counter or TokenCounter()
        self._run_parts = (run_input_limit, run_output_limit)
        self._thread_parts = (thread_input_limit, thread_output_limit)
        self.subagent_limit = subagent_limit
        self._context_limit = context_limit
        self._warn_at = warn_at
        self._raises = on_limit == "raise"

    def run_limit_for(self, runtime: Any) -> int | None:
        """The cap of the run that is starting or resuming. `runtime.context` is the caller's."""
        return self.run_limit

    def _start(self, call: Call) -> list[Stage]:
        run, spending = call.run, call.run.part(Spending)
        spending.counter, spending.subagent_limit = self.counter, self.subagent_limit
        account = spending.account
        if run.parent is None:
            earlier = run.record.earlier[:2]
            thread_limits = limits((self.thread_limit, *self._thread_parts), earlier)
            spending.limit_tree(limits(self._run_caps(call)) + thread_limits)
        elif not (
            self in run.parent.part(ActiveGuards).by_kind.values()
            or account.is_capped(spending.tab)
        ):
            # This guard came with the sub-agent's spec, so its run is the task.
            account.limit_tab(spending.tab, limits(self._run_caps(call)), None)
        evictions, is_capped = run.part(Evictions), account.is_capped(spending.tab)
        stages: list[Stage] = [
            LimitingStage(run, self.counter, warn_at=self._warn_at, raises=self._raises)
            if is_capped
            else CountingStage(run, self.counter)
        ]
        if limit := self._context_limit:
            stages.append(FittingStage(run, guard="budget", counter=self.counter, limit=limit))
        return [*stages, evictions] if is_capped or limit or evictions.refs else stages

    def _run_caps(self, call: Call) -> tuple[int | None, ...]:
        cap = check("run_limit_for()", Limit, self.run_limit_for(call.request.runtime))
        return (cap, *self._run_parts)
