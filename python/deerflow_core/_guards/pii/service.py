"""What the other guards use of this one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from deerflow_core import _native
from deerflow_core._core.services import Redaction, T
from deerflow_core._core.state import Writes
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._engines.open_outputs import OpenOutput
from deerflow_core._engines.pii import Redactor
from deerflow_core._errors import OutputError, PIIBlockedError
from deerflow_core._guards.pii.placeholders import Placeholders


class RedactionService(Redaction):
    def __init__(self, redactor: Redactor, placeholders: Placeholders) -> None:
        self._redactor = redactor
        self._placeholders = placeholders
        self._conversation = placeholders.conversation
        self._history_text: str | None = None
        self.conditions = placeholders.conditions(redactor)

    def redact(self, text: T) -> T:
        return self._conversation.redact(self._redactor, text)

    def follow_values(self) -> Callable[[], Writes]:
        return partial(
            self._placeholders.new_writes, _native.Conversation(self._placeholders.vault)
        )

    def restore(self, text: str) -> str:
        return self._placeholders.vault.restore(text)[0]

    def learn_prompt(self, content: Any) -> None:
        self._conversation.redact_prompt(self._redactor, content)

    def preview(self, output: OpenOutput, describe: Callable[[str], str]) -> str:
        findings = self._findings(output)
        redacted, scratch = findings.redact(self._conversation)
        shown = describe(redacted or output.text.string)
        if redacted is not None:
            findings.keep_shown(self._conversation, scratch, shown)
        return shown

    def page(self, output: OpenOutput, query: dict[str, Any], max_chars: int) -> str:
        return self._findings(output).page(self._conversation, query, max_chars)

    def relearn(self, load: Callable[[], str], messages: Sequence[Any]) -> Steps[None]:
        self._placeholders.has_lost_previews = True
        shown = self._history_text = self._history_text or _text_with_placeholders(messages)
        with suppress(OutputError, PIIBlockedError):
            yield Blocking(lambda: self.preview(OpenOutput(load()), lambda _: shown))

    def _findings(self, output: OpenOutput) -> _native.Findings:
        findings = output.findings
        if findings is None or not findings.suit(self._conversation, self._redactor):
            findings = _native.Findings(self._conversation, self._redactor, output.text)
            output.findings = findings
        return findings


def _text_with_placeholders(messages: Sequence[Any]) -> str:
    """All that replies and results say."""
    found = [str(m.text) for m in messages if isinstance(m, ToolMessage)]
    replies = (m for m in messages if isinstance(m, AIMessage))
    return "\n".join([*found, *(f"{reply.text}\n{reply.tool_calls}" for reply in replies)])
