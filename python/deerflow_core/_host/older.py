"""Names that older LangChain releases lack, or keep in another module."""

from typing import TYPE_CHECKING

from langchain_core import exceptions

if TYPE_CHECKING:
    from langchain.agents.middleware import PIIMatch
    from langchain_core.exceptions import ModelError
else:
    from langchain.agents.middleware.pii import PIIMatch

    ModelError = getattr(exceptions, "ModelError", exceptions.LangChainException)

__all__ = ["ModelError", "PIIMatch"]
