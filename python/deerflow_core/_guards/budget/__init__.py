"""The token budget."""
