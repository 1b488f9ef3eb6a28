"""Helpers for testing agents without a provider."""

from deerflow_core.testing._assertions import (
    assert_blocked,
    assert_called,
    assert_never_saw,
    assert_not_called,
)
from deerflow_core.testing._model import RecordedRequest, ScriptedModel, tool_call

__all__ = [
    "RecordedRequest",
    "ScriptedModel",
    "assert_blocked",
    "assert_called",
    "assert_never_saw",
    "assert_not_called",
    "tool_call",
]
