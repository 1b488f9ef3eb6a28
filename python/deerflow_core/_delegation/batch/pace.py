"""Starts no more items than the token budget has room for."""

from deerflow_core._core.run import Step
from deerflow_core._core.state import RUN
from deerflow_core._delegation.finished import Finished
from deerflow_core._guards.budget.spending import TOKEN_CAPPED, Spending

# The input and output tokens that an item is taken to use, until one has ended.
_GUESS = (4000, 500)
# An agent reserves its next call and keeps room for a closing turn, each with a margin.
_MARGIN = (1000, 500)


class Pace:
    """Items that compete for a budget's last tokens cut each other short, so they go one by one."""

    def __init__(self, step: Step, summary_tokens: int) -> None:
        spending = step.run.part(Spending)
        self._account, self._tab = spending.account, spending.tab
        # The lead must be able to read the batch's summary.
        self._account.hold(self._tab, (summary_tokens, 0))
        self._counted = 0
        self._spent = (0, 0)
        self._was_cut = False

    def note(self, finished: Finished) -> None:
        """Learns from an item that has ended."""
        fields = finished.message.additional_kwargs
        used = fields["subagent_token_usage"]
        self._was_cut = fields.get("subagent_stop_reason") == TOKEN_CAPPED
        if used["total_tokens"]:
            self._counted += 1
            sent, received = self._spent
            self._spent = (sent + used["input_tokens"], received + used["output_tokens"])

    def allows(self, running: int) -> bool:
        """Whether an item may start beside so many others. With none, `False` is final."""
        usual = [spent // (self._counted or 1) for spent in self._spent]
        expected = zip(usual if self._counted else _GUESS, _MARGIN, strict=True)
        if self._has_room([(running + 1) * (2 * one + margin) for one, margin in expected]):
            return True
        return not running and not self._was_cut and self._has_room(usual)

    def _has_room(self, tokens: list[int]) -> bool:
        return self._account.has_room(self._tab, (tokens[0], tokens[1]))


def mark_as_cut(step: Step) -> None:
    """The budget has cut the work short, even if the lead has room left to answer."""
    step.run.record.stop_reason = step.writes.record(RUN)["stop_reason"] = TOKEN_CAPPED
