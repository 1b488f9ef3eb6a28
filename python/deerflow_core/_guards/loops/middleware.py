"""Stops an agent that goes round in circles. The stage itself is written in Rust."""

from collections.abc import Iterable
from typing import Annotated

from langchain_core.messages import ToolCall
from langchain_core.utils.utils import LC_AUTO_PREFIX

from deerflow_core import _native
from deerflow_core._core.calls import Call, Notice, StopReason
from deerflow_core._core.middleware import GuardMiddleware
from deerflow_core._core.notices import ANSWER_NOW
from deerflow_core._errors import ConfigError
from deerflow_core._support.options import Count, Positive, checks_options

_NOTICE = "loop_warning"
_REPEATING = "[LOOP DETECTED] You are repeating the same tool calls and getting the same results."
_WARNING = Notice(guard="loops", name=_NOTICE, text=f"{_REPEATING} Try another way, or answer.")
_CLOSING = Notice(
    guard="loops",
    name=_NOTICE,
    text=f"{_REPEATING} {ANSWER_NOW}",
    stop_reason=StopReason(
        "loop_capped", "[Stopped: the same tool calls kept giving the same results.]"
    ),
)


class LoopGuardMiddleware(GuardMiddleware):
    """Warns a model that repeats the same calls with the same results, then ends its run.

    A cycle may be up to five turns long. Override `is_exempt` to leave calls out.

    Args:
        warn_after: Rounds of the cycle after which the model is warned.
        stop_after: Rounds after which it gets a closing turn, and `stop_reason="loop_capped"`.
        polling_seconds: A call repeated after at least this long is polling, and no loop.
        exempt_tools: Tools whose calls never count.
    """

    _role = "watch"
    _kind = "loop_guard"
    _second = "adds checks"
    _notice_name = _NOTICE

    @checks_options
    def __init__(
        self,
        *,
        warn_after: Count = 3,
        stop_after: Count = 5,
        polling_seconds: Annotated[float, Positive()] = 10.0,
        exempt_tools: Iterable[str] = (),
    ) -> None:
        super().__init__()
        if not 2 <= warn_after <= stop_after < 2**32:
            raise ConfigError("warn_after must be at least 2, and stop_after no less than it")
        self._warn_after = warn_after
        self._stop_after = stop_after
        self._polling_seconds = polling_seconds
        self._exempt = exempt_tools

    def is_exempt(self, call: ToolCall) -> bool:
        """Whether this call is left out when turns are compared."""
        return call["name"] in self._exempt

    def _start(self, call: Call) -> list[_native.NativeStage]:
        is_overridden = (
            getattr(self.is_exempt, "__func__", None) is not LoopGuardMiddleware.is_exempt
        )
        stage = _native.loop_stage(
            call.run.record.memory,
            same_run=call.run.resumed,
            warn_after=self._warn_after,
            stop_after=self._stop_after,
            polling_seconds=self._polling_seconds,
            is_exempt=self.is_exempt if self._exempt or is_overridden else None,
            generated_id_prefix=LC_AUTO_PREFIX,
            on_warn=_WARNING,
            on_stop=_CLOSING,
        )
        return [stage]
