"""Everything that depends on a private name or on a quirk of LangChain, LangGraph or CPython.

Each assumption has a test in `tests/host`. Where a guard depends on one, it is also verified at
run time, and `StateError` says what is missing.
"""
