"""Sub-agents and guards for LangChain agents, in one middleware."""

from importlib import import_module

# Names load on first use, so that the engines can be used without importing LangChain.
_HOMES = {
    "_errors": (
        "ConfigError DeerflowCoreError InputLimitError InternalError JournalError LedgerError "
        "OutputError OutputNotFoundError PIIBlockedError StateError TokenBudgetError"
    ),
    "_observers.journal": "JournalRun JournalTask RunJournal",
    "_guards.budget.middleware": "TokenBudgetMiddleware",
    "_guards.context.middleware": "ContextMiddleware",
    "_fusion.dispatcher": "Dispatcher",
    "_guards.custom.guard": "Guard GuardDecision GuardedCall",
    "_harness": "Harness",
    "_guards.loops.middleware": "LoopGuardMiddleware",
    "_guards.output.middleware": "ToolOutputMiddleware",
    "_guards.permissions.middleware": "PermissionsMiddleware",
    "_guards.pii.middleware": "PIIRedactionMiddleware",
    "_guards.receipts.middleware": "ReceiptMiddleware",
    "_guards.shell.middleware": "ShellGuardMiddleware",
    "_delegation.middleware": "SubAgentMiddleware",
    "_engines.output": "OutputPage OutputStore Synopsis synopsis",
    "_engines.pii": "Redactor Span",
    "_engines.receipts": "Receipt ReceiptLedger",
    "_guards.pii.restore": "restore_stream",
    "_guards.pii.thread": "arestore_thread restore_thread",
    "_observers.report": "RunReport TaskReport Usage",
    "_engines.shell": "Classification Finding ShellClassifier ShellRule",
    "_delegation.registry": "SubAgentRegistry",
    "_delegation.specs": "CompiledSubAgent SubAgent SubAgentConfig",
    "_engines.tokens": "TokenCounter",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
