"""The receipt ledger."""
