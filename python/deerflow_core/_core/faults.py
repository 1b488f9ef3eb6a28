"""What becomes of an exception inside a guard that only observes."""

import logging
import traceback

from deerflow_core._core.events import GuardActed
from deerflow_core._core.run import Run
from deerflow_core._engines.pii import Redactor
from deerflow_core._errors import PIIBlockedError, TokenBudgetError

# The report lists what observing has found under this name, beside the guards' own verdicts.
OBSERVER = "observe"
# These are verdicts and no faults: with them, a guard would have ended the run.
_STOPS = {PIIBlockedError: "pii", TokenBudgetError: "budget"}

logger = logging.getLogger("deerflow_core")


def log_fault(run: Run | None, error: Exception) -> None:
    stopper = next((guard for kind, guard in _STOPS.items() if isinstance(error, kind)), None)
    if run and stopper:
        note_stop(run, stopper)
        return
    if run:
        run.emit(GuardActed(OBSERVER, "fault"))
    # An exception's text may quote a request, so it is redacted and not attached to the record.
    text = Redactor().redact("".join(traceback.format_exception(error)))
    logger.error("A guard failed while observing, and the run goes on.\n%s", text)


def note_stop(run: Run, guard: str) -> None:
    """The run goes on, and the guard would stop it again at each step. It is counted once."""
    if "stopped" not in run.record.guards.get(guard, ()):
        run.emit(GuardActed(guard, "stopped"))
