"""The permission guard."""
