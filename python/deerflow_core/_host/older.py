"""Names that older LangChain and LangGraph releases lack, or have in another form."""

from typing import TYPE_CHECKING, TypeAlias, TypeVar

from langchain.agents.middleware.pii import PIIMatch
from langchain.agents.middleware.types import ExtendedModelResponse, ModelResponse
from langchain_core import exceptions
from langchain_core.messages import AIMessage
from langgraph import channels

if TYPE_CHECKING:
    from langchain_core.exceptions import ModelError
else:
    ModelError = getattr(exceptions, "ModelError", exceptions.LangChainException)

_Response = TypeVar("_Response")
# Older releases define this alias as a string, which takes no type argument.
ModelCallResult: TypeAlias = ModelResponse[_Response] | AIMessage | ExtendedModelResponse[_Response]

# This is for `isinstance`, and is empty if LangGraph has no such channel.
DELTA_CHANNELS: tuple[type, ...] = (
    (channels.DeltaChannel,) if hasattr(channels, "DeltaChannel") else ()
)

__all__ = ["DELTA_CHANNELS", "ModelCallResult", "ModelError", "PIIMatch"]
