"""Gives every tool call a receipt in a hash-chained ledger."""

import json
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

from langchain.agents.middleware.types import ModelRequest
from langchain_core.messages import SystemMessage, ToolMessage

from deerflow_core import _native
from deerflow_core._core import results
from deerflow_core._core.layer import Frame
from deerflow_core._core.middleware import Guard, one_of
from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.scope import Scope, saved
from deerflow_core._core.state import RECEIPTS
from deerflow_core._errors import ConfigError

_CITE = (
    "Each tool result ends with its receipt id in square brackets. When you say that you did or "
    "found something, cite the receipt just as it is shown. Citations are checked."
)
_NO_TOOLS = (
    "[Unverified: this sub-agent called no tool, so nothing in its answer was looked up or done.]"
)


class ReceiptMiddleware(Guard):
    """Records each tool call: hashes of its arguments and output, status and guards' verdicts.

    Read the ledger with `RunReport.from_state(result).receipts`. Override `status_of` for tools
    that report failure in their text.

    Args:
        key: Signs the ledger with HMAC-SHA256. Without one, anyone can rebuild the chain.
        cite: Who sees receipt ids and is asked to cite them: `"subagents"`, `"all"` or `"none"`.
    """

    _stage = "receipts"

    def __init__(
        self, *, key: bytes | None = None, cite: Literal["subagents", "all", "none"] = "subagents"
    ) -> None:
        super().__init__()
        if not isinstance(key, bytes | None):
            raise TypeError(f"key must be bytes, not {type(key).__name__}")
        if key == b"":
            raise ConfigError("key is empty. Pass None for an unsigned ledger.")
        one_of("cite", cite, ("subagents", "all", "none"))
        self._key = key
        self._cite = cite

    def status_of(self, result: ToolMessage) -> Literal["success", "error"]:
        """The status to record for a call that ran, given its whole result."""
        return result.status

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_signer"}

    @cached_property
    def _signer(self) -> _native.ReceiptSigner:
        return _native.ReceiptSigner(self._key)

    def _native_stage(self) -> object:
        return (self._key,)

    def _cites(self, scope: Scope) -> bool:
        return self._cite == "all" or (self._cite == "subagents" and scope.task is not None)

    def _ask_to_cite(
        self, scope: Scope, request: ModelRequest[Any], system: SystemMessage | None
    ) -> SystemMessage | None:
        if self._cites(scope) and (
            scope.task is None or any(not isinstance(tool, OwnTool) for tool in request.tools)
        ):
            return results.with_prompt(system, _CITE)
        return system

    def _stamp(
        self, scope: Scope, message: ToolMessage, receipt_id: str, field: dict[str, Any]
    ) -> ToolMessage:
        fields = message.additional_kwargs | {results.RECEIPT: field}
        if self._cites(scope):
            fields[results.RECEIPT_ID] = f"{receipt_id} {field['tool_name']}"
        return results.edited(message, additional_kwargs=fields)

    def _label(self, frame: Frame, message: ToolMessage) -> ToolMessage:
        """The result as the model reads it. State keeps it as the tool gave it."""
        fields, content = message.additional_kwargs, message.content
        match fields.get(results.EXECUTION):
            case {"no_tool_called": True, "had_tools": True} if message.status == "success":
                content = results.with_note(content, _NO_TOOLS)
        citation = fields.get(results.RECEIPT_ID)
        if isinstance(citation, str) and citation in _citations(frame):
            content = results.with_note(content, f"[{citation}]")
        return message if content is message.content else results.edited(message, content=content)


def _citations(frame: Frame) -> set[str]:
    """How each receipt in the ledger is cited. An id on a message counts only if it is here."""
    held: tuple[int, set[str]] = frame.scope.held.get("citations", (0, set()))
    read, known = held
    lines = saved(frame.channels, RECEIPTS).get("lines", ())
    for line in lines[read:]:
        with suppress(ValueError, TypeError, KeyError):  # `verify` names a damaged line.
            known.add("{id} {tool_name}".format_map(json.loads(line)))
    frame.scope.held["citations"] = (len(lines), known)
    return known
