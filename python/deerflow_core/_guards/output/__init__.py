"""The guard for large tool outputs."""
