"""Delegation: specs, the `task` tool, and running a child."""
