"""Sub-agents and guards for LangChain agents, in one middleware."""

from importlib import import_module

# Names load on first use, so that the engines can be used without importing LangChain.
_HOMES = {
    "_errors": (
        "ConfigError DeerflowCoreError InputLimitError InternalError JournalError LedgerError "
        "OutputError OutputNotFoundError PIIBlockedError StateError TokenBudgetError"
    ),
    "_journal": "JournalRun JournalTask RunJournal",
    "_middleware.budget": "TokenBudgetMiddleware",
    "_middleware.dispatcher": "Dispatcher",
    "_middleware.harness": "Harness",
    "_middleware.loops": "LoopGuardMiddleware",
    "_middleware.output": "ToolOutputMiddleware",
    "_middleware.pii": "PIIRedactionMiddleware",
    "_middleware.receipts": "ReceiptMiddleware",
    "_middleware.shell": "ShellGuardMiddleware",
    "_middleware.subagents": "SubAgentMiddleware",
    "_output": "OutputPage OutputStore Synopsis synopsis",
    "_pii": "Redactor Span",
    "_receipts": "Receipt ReceiptLedger",
    "_redaction.restore": "restore_stream",
    "_report": "RunReport TaskReport Usage",
    "_shell": "Classification Finding ShellClassifier ShellRule",
    "_subagents.registry": "SubAgentRegistry",
    "_subagents.specs": "CompiledSubAgent SubAgent SubAgentConfig",
    "_tokens": "TokenCounter",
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
