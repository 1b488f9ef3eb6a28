"""What guards need from each other. Each service has a default that does nothing.

A guard that provides one puts its own on the run, as its stage starts.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage

from deerflow_core import _native
from deerflow_core._core.state import Writes
from deerflow_core._core.steps import Steps
from deerflow_core._core.usage import TokenUsage
from deerflow_core._engines.open_outputs import OpenOutput
from deerflow_core._engines.tokens import TokenCounter
from deerflow_core._errors import OutputNotFoundError, PIIBlockedError

T = TypeVar("T")


class Redaction:
    """Hides personal data as it is hidden from this agent's model."""

    # What was redacted in an earlier invocation still holds, as long as this is equal.
    conditions: object = None

    def redact(self, text: T) -> T:
        """Takes a text, or plain data that holds texts."""
        return text

    def follow_values(self) -> Callable[[], Writes]:
        """A function that gives the writes which save the values learned since it last did."""
        return Writes

    def restore(self, text: str) -> str:
        """The real values, for a check of our own. No model or tool may be given the result."""
        return text

    def redact_for_log(self, text: str) -> str:
        """The same for a log or a report, where a blocked value must not end the run."""
        try:
            return self.redact(text)
        except PIIBlockedError:
            return "[withheld]"

    def learn_prompt(self, content: Any) -> None:
        """Learns the values in a system prompt, so that its placeholders can be restored."""

    def preview(self, output: OpenOutput, describe: Callable[[str], str]) -> str:
        """`describe` of a large text. Only the values that it shows are remembered."""
        return describe(output.text.string)

    def page(self, output: OpenOutput, query: dict[str, Any], max_chars: int) -> str:
        """One reply of `read_output`."""
        body, _, status = output.text.page(query, max_chars)
        return f"{body}\n{status}"

    def relearn(self, load: Callable[[], str], messages: Sequence[Any]) -> Steps[None]:
        """Learns again what `preview` did, for a stored text that `messages` refer to."""
        yield from ()


class OutputKeeper:
    """Stores text for the model to read back."""

    is_available = False

    def store(self, text: str, runtime: Any) -> Steps[str | None]:
        """The text's reference, or `None` if it was not stored."""
        yield from ()
        return None

    def load(self, ref: str, runtime: Any) -> str:
        """The stored text, whichever thread it belongs to. This blocks, or raises `OutputError`."""
        raise OutputNotFoundError(f"The output {ref} is not stored.")

    def allow_reading(self, ref: str) -> None:
        """Lets this run read a text that it has evicted. Later runs find it in the saved state."""

    def limit_pages(self, chars: int | None) -> None:
        """Keeps this agent's pages of `read_output` this short. `None` lifts that limit."""


class OpenWork:
    """The work that an agent has started, and that would be lost if its run ended now."""

    def waiting_response(self, call: Any) -> ModelResponse[Any] | None:
        """A response for this model call that waits for such work, or `None` if there is none."""
        return None


class UsageEstimator:
    """Counts a model call whose model reported no usage."""

    _counter = TokenCounter()

    def estimate(
        self, request: ModelRequest[Any], history: _native.History, reply: AIMessage | None
    ) -> Steps[TokenUsage]:
        yield from ()
        return TokenUsage()

    def estimate_side_call(self, messages: Sequence[Any], reply: AIMessage) -> TokenUsage:
        count = self._counter.count_messages
        return TokenUsage(count(messages), count([reply]))
