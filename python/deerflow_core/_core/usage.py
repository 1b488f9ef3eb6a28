"""Token usage, as records of single model calls and as totals."""

from collections.abc import Iterable, Mapping
from typing import Any

from deerflow_core._core.state import Record

COUNTS = ("input_tokens", "output_tokens", "total_tokens")
_MOST = 2**48  # Far past any real count, and safe to add up in 64 bits.


def reported(message: object) -> tuple[int, int, int] | None:
    """Input, output and cached tokens, if the model reported any."""
    usage = getattr(message, "usage_metadata", None)
    if not usage:
        return None
    sent, received = _count(usage.get("input_tokens")), _count(usage.get("output_tokens"))
    # Some providers count reasoning in the total alone.
    received = max(received, _count(usage.get("total_tokens")) - sent)
    cached = _count((usage.get("input_token_details") or {}).get("cache_read"))
    return (sent, received, cached) if sent or received else None


def _count(value: object) -> int:
    return min(max(value, 0), _MOST) if isinstance(value, int) else 0


def call_record(key: str, caller: str, model: str | None, used: tuple[int, int, int]) -> Record:
    """One model call's usage, with DeerFlow's field names."""
    sent, received, cached = used
    record = {
        "source_run_id": key,
        "caller": caller,
        "model_name": model,
        "input_tokens": sent,
        "output_tokens": received,
        "total_tokens": sent + received,
    }
    return record | {"cache_read_tokens": cached} if cached else record


def total(parts: Iterable[Mapping[str, Any]]) -> Record:
    """The sum of records and of other totals."""
    sent = received = cached = calls = 0
    for part in parts:
        sent += part["input_tokens"]
        received += part["output_tokens"]
        cached += part.get("cache_read_tokens", 0)
        calls += part.get("calls", 1)
    return {
        "input_tokens": sent,
        "output_tokens": received,
        "total_tokens": sent + received,
        "cache_read_tokens": cached,
        "calls": calls,
    }


def tree_total(run: Mapping[str, Any]) -> Record:
    """What a saved run's lead and ended tasks used."""
    owners = [run, *run.get("tasks", ())]
    return total(owner["usage"] for owner in owners if "usage" in owner)


def model_name(model: object) -> str | None:
    for field in ("model_name", "model", "model_id"):
        # A pydantic model is slow to say that it lacks an attribute.
        name = getattr(model, "__dict__", {}).get(field)
        if isinstance(name, str):
            return name
    return None
