"""The shell guard."""
