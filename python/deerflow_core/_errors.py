"""Every error that the package raises on purpose.

DeerflowCoreError
├── ConfigError          (also a ValueError)
├── InputLimitError      (also a ValueError)
├── PIIBlockedError
├── TokenBudgetError
├── LedgerError
├── OutputError
│   └── OutputNotFoundError   (also a LookupError)
├── JournalError
├── StateError
└── InternalError
"""


class DeerflowCoreError(Exception):
    """The base of all our errors."""


class ConfigError(DeerflowCoreError, ValueError):
    """An option, spec, config file or middleware order that cannot work."""


class InputLimitError(DeerflowCoreError, ValueError):
    """Input past a stated limit."""


class PIIBlockedError(DeerflowCoreError):
    """Text holds a value whose strategy is `block`. The message names types, never values."""

    def __init__(self, message: str, types: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.types = types


class TokenBudgetError(DeerflowCoreError):
    """A model call did not fit a budget that was set to raise."""


class LedgerError(DeerflowCoreError):
    """A ledger is unreadable or was altered. `index` counts receipts from 0, where known."""

    def __init__(
        self, message: str, index: int | None = None, receipt_id: str | None = None
    ) -> None:
        super().__init__(message)
        self.index = index
        self.receipt_id = receipt_id


class OutputError(DeerflowCoreError):
    """A tool output could not be stored or read."""


class OutputNotFoundError(OutputError, LookupError):
    """No stored output has this reference: it never did, or it was pruned."""


class JournalError(DeerflowCoreError):
    """The run journal could not be opened, read or written."""


class StateError(DeerflowCoreError):
    """Graph state, or LangGraph itself, is of a version that this release does not understand."""


class InternalError(DeerflowCoreError):
    """A bug in the native code. The call that hit it did not go through."""
