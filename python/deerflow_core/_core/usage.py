"""Token usage, of one model call or of several."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from deerflow_core._core.state import Record

# Far past any real count, and safe to add up in 64 bits.
_MOST = 2**48


class TokenUsage(NamedTuple):
    """`cache_read_tokens` is the cached part of `input_tokens`. A sum names no model."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    calls: int = 0
    model: str | None = None

    def plus(self, other: "TokenUsage") -> "TokenUsage":
        return TokenUsage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.calls + other.calls,
        )

    def counts(self) -> dict[str, int]:
        """The three counts of LangChain's `usage_metadata`."""
        return {
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "total_tokens": self.input_tokens + self.output_tokens,
        }

    def as_record(self) -> Record:
        """The form in which state keeps a total."""
        return self.counts() | {"cache_read_tokens": self.cache_read_tokens, "calls": self.calls}


def reported(message: object, model: str | None) -> TokenUsage | None:
    """The usage of the call that gave `message`, if the model reported any."""
    usage = getattr(message, "usage_metadata", None)
    if not usage:
        return None
    cached = (usage.get("input_token_details") or {}).get("cache_read")
    counts: list[Any] = [
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        usage.get("total_tokens"),
        cached,
    ]
    for index, count in enumerate(counts):
        counts[index] = min(count, _MOST) if isinstance(count, int) and count > 0 else 0
    sent, received, both, cached = counts
    # Some providers count reasoning in the total alone.
    received = max(received, both - sent)
    return TokenUsage(sent, received, cached, 1, model) if sent or received else None


def total(records: Iterable[Mapping[str, Any]]) -> TokenUsage:
    """The sum of stored records, each of which is a total or one call's."""
    spent = TokenUsage()
    for record in records:
        counts = (record["input_tokens"], record["output_tokens"])
        spent = spent.plus(
            TokenUsage(*counts, record.get("cache_read_tokens", 0), record.get("calls", 1))
        )
    return spent


def tree_total(run: Mapping[str, Any]) -> TokenUsage:
    """What a saved run's lead and ended tasks used."""
    return total(owner["usage"] for owner in (run, *run.get("tasks", ())) if "usage" in owner)
