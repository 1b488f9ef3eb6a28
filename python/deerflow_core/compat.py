"""Stand-ins for other projects' classes, so that migrating is one changed import."""

# LangChain's own, so that an `except` clause works with either import.
from langchain.agents.middleware import PIIDetectionError, RedactionRule

from deerflow_core._guards.pii.compat import PIIMiddleware
from deerflow_core._host.older import PIIMatch

__all__ = ["PIIDetectionError", "PIIMatch", "PIIMiddleware", "RedactionRule"]
