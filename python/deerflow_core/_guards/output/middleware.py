"""Moves large tool results out of context, and reads them back on demand."""

import logging
import os
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ToolCallRequest
from langchain_core.messages import AIMessage, ToolMessage

from deerflow_core import _native
from deerflow_core._core import results
from deerflow_core._core.layer import Frame, ToolFrame
from deerflow_core._core.middleware import Guard, names, positive
from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.scope import Scope
from deerflow_core._core.steps import Blocking, Steps
from deerflow_core._engines.output import MAX_AGE_SECONDS, MAX_BYTES, OutputStore, synopsis
from deerflow_core._errors import ConfigError, OutputError, OutputNotFoundError, PIIBlockedError
from deerflow_core._guards.output.storage import (
    BackendStorage,
    DirectoryStorage,
    GraphStorage,
    Storage,
)

READ_OUTPUT = "read_output"
_PLACEHOLDER = re.compile(r"_[a-z2-9]{8,28}\]")
_DESCRIPTION = (
    "Read a large tool output that was stored under a reference. Give a range of lines, a search, "
    "or a JSON Pointer; with only `ref` it reads from the start. Each reply is bounded, and its "
    "last line says how to go on."
)
_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "ref": {"type": "string", "description": "The output's reference, out_..."},
        "start_line": {"type": "integer", "description": "From 1; -20 reads the last 20 lines"},
        "end_line": {"type": "integer", "description": "Included"},
        "search": {"type": "string", "description": "Show only the lines that hold this text"},
        "regex": {"type": "boolean", "description": "Treat search as a regular expression"},
        "ignore_case": {"type": "boolean"},
        "context": {"type": "integer", "description": "Lines to show around each match"},
        "pointer": {"type": "string", "description": "JSON Pointer, such as /items/0/name"},
        "cursor": {"type": "integer", "description": "From the last reply, to continue it"},
    },
    "required": ["ref"],
}
_READ_FILE = 80_000
_SMALLEST_PREVIEW = 500
# What notes may add to a preview without making it count as a new oversized result.
_NOTES = 8000

logger = logging.getLogger("deerflow_core")


class ToolOutputMiddleware(Guard):
    """Stores a large result, and leaves the model a synopsis and the `read_output` tool.

    Outputs go to `directory` or `backend` if given, else to the graph's store if it has one,
    else to the user's cache folder. Override `threshold_for` to choose what is stored, and
    `preview` for what stands in its place.

    Args:
        directory: Where to store outputs.
        visible_as: The path at which the agent's sandbox sees `directory`.
        backend: A Deep Agents backend, so that the agent's file tools reach each output.
        threshold: A result of more characters than this is stored.
        tool_thresholds: The same by tool name. `read_file` has 80,000 unless given.
        exempt_tools: Tools whose results always pass whole.
        turn_limit: The most characters of all of one turn's parallel results.
        preview_chars: The most characters that stand in for a stored result.
        page_chars: The most characters in a reply of `read_output`.
        max_bytes: The store's size, past which the oldest outputs go.
        max_age_seconds: How long an output is kept.
    """

    _stage = "output"

    def __init__(
        self,
        *,
        directory: str | os.PathLike[str] | None = None,
        visible_as: str | None = None,
        backend: Any = None,
        threshold: int | None = 12_000,
        tool_thresholds: Mapping[str, int | None] | None = None,
        exempt_tools: Iterable[str] = (),
        turn_limit: int | None = 100_000,
        preview_chars: int = 4000,
        page_chars: int = 10_000,
        max_bytes: int | None = MAX_BYTES,
        max_age_seconds: float | None = MAX_AGE_SECONDS,
    ) -> None:
        super().__init__()
        positive("threshold", threshold)
        positive("turn_limit", turn_limit)
        self._thresholds = {"read_file": threshold and max(threshold, _READ_FILE)}
        self._thresholds |= tool_thresholds or {}
        self._thresholds |= dict.fromkeys(names("exempt_tools", exempt_tools))
        for name, value in self._thresholds.items():
            positive(f"tool_thresholds[{name!r}]", value)
        for name, size in (("preview_chars", preview_chars), ("page_chars", page_chars)):
            positive(name, size, optional=False)
            if size < _SMALLEST_PREVIEW:
                raise ConfigError(f"{name} must be at least {_SMALLEST_PREVIEW}, not {size}")
        if backend is not None and directory is not None:
            raise ConfigError("give either a directory or a backend, not both")
        if visible_as is not None and directory is None:
            raise ConfigError("visible_as is the sandbox's path for `directory`, which is missing")
        self._threshold = threshold
        self._turn_limit = turn_limit
        self._preview_chars = preview_chars
        self._page_chars = page_chars
        self._limits: dict[str, Any] = {"max_bytes": max_bytes, "max_age_seconds": max_age_seconds}
        self._chosen = backend is not None or directory is not None
        self._storage: Storage = (
            DirectoryStorage(OutputStore(directory, **self._limits), visible_as)
            if backend is None
            else BackendStorage(backend)
        )
        self.tools = [
            OwnTool(
                name=READ_OUTPUT,
                description=_DESCRIPTION,
                args_schema=_SCHEMA,
                steps=self._read_output,
                takes_placeholders=True,
            )
        ]

    def threshold_for(self, tool_name: str) -> int | None:
        """The most characters of this tool's result that pass whole. `None` exempts it."""
        return self._thresholds.get(tool_name, self._threshold)

    def preview(self, text: str, max_chars: int) -> str:
        """What the model sees of a stored `text`, in which personal data is already hidden."""
        return str(synopsis(text, max_chars=max_chars))

    def _bound(
        self, frame: ToolFrame, request: ToolCallRequest, message: ToolMessage, own: bool
    ) -> Steps[ToolMessage]:
        name = request.tool_call["name"]
        limit = None if name == READ_OUTPUT else self.threshold_for(name)
        if limit is None or _is_answer(request):
            return message
        size, room = results.size_of(message.content), self._preview_chars
        if own and self._turn_limit is not None and len(results.calls_of_turn(request)) > 1:
            share = _turn(frame, request, self._turn_limit, room).take(size, limit)
            room = min(room, share)
            limit = limit if size > limit else max(share, _SMALLEST_PREVIEW)
        if size <= limit:
            return message
        message = yield from self._replace(frame, request.runtime, message, min(room, limit))
        if own:
            frame.attempt.ref = ref = message.additional_kwargs[results.OUTPUT_REF]
            frame.attempt.verdicts.append(("output", "stored" if ref else "cut"))
        return message

    def _bound_history(
        self, frame: Frame, request: ModelRequest[Any], message: ToolMessage
    ) -> Steps[ToolMessage]:
        """Bounds a result that came with the history, or that was changed after it passed us."""
        if message.name == READ_OUTPUT:
            return message
        ref = message.additional_kwargs.get(results.OUTPUT_REF)
        if isinstance(ref, str) and ref not in frame.scope.tree.outputs:
            yield from self._relearn(frame, request, ref)
        size, limit = results.size_of(message.content), self.threshold_for(message.name or "")
        if limit is None or size <= limit:
            return message
        fields = message.additional_kwargs
        has_passed = results.OUTPUT_REF in fields or results.RECEIPT in fields
        if has_passed and size <= max(limit, self._preview_chars) + _NOTES:
            return message
        room = min(self._preview_chars, limit)
        return (yield from self._replace(frame, request.runtime, message, room))

    def _relearn(self, frame: Frame, request: ModelRequest[Any], ref: str) -> Steps[None]:
        """A history passed back in has an output's placeholders, but not their values."""
        scope = frame.scope
        pii: Any = scope.guards.get("pii")
        if pii is None:
            return
        if "history text" not in scope.held:
            scope.held["history text"] = _text_with_placeholders(request.messages)

        def learn() -> None:
            with suppress(OutputError, PIIBlockedError):
                text = self._storage_for(request.runtime).get(ref)
                if veiled := scope.native.veil(pii.redactor, text):
                    scope.native.adopt(veiled[1], scope.held["history text"])

        if scope.held["history text"]:
            yield Blocking(learn)

    def _replace(
        self, frame: Frame, runtime: Any, message: ToolMessage, room: int
    ) -> Steps[ToolMessage]:
        text = results.text_of(message.content)
        room = max(room, _SMALLEST_PREVIEW)
        ref, shown = yield Blocking(self._store_and_preview, frame.scope, runtime, text, room)
        if ref:
            frame.scope.keep_output(ref, frame.writes)
        return results.edited(
            message,
            content=results.with_text(message.content, shown),
            additional_kwargs=message.additional_kwargs | {results.OUTPUT_REF: ref},
        )

    def _store_and_preview(
        self, scope: Scope, runtime: Any, text: str, room: int
    ) -> tuple[str | None, str]:
        pii: Any = scope.guards.get("pii")
        veiled = scope.native.veil(pii.redactor, text) if pii else None
        ref: str | None
        try:
            ref, path = self._store(runtime, text)
            where = f"{ref} (file {path})" if path else ref
            head = f"[{len(text):,} characters, stored as {where}. Use read_output for more.]\n"
        except OutputError as error:
            logger.warning("A large tool output could not be stored: %s", error)
            ref = None
            head = (
                f"[{len(text):,} characters, which could not be stored: {error!s:.150} Only this "
                "preview is left. Call the tool again for a smaller part.]\n"
            )
        room = max(room - len(head), _SMALLEST_PREVIEW // 2)
        shown = self.preview(veiled[0] if veiled else text, room)[:room]
        if veiled:
            scope.native.adopt(veiled[1], shown)
        return ref, head + shown

    def _store(self, runtime: Any, text: str) -> tuple[str, str | None]:
        ref = _native.output_reference(text)
        return ref, self._storage_for(runtime).put(ref, text)

    def _storage_for(self, runtime: Any) -> Storage:
        store = None if self._chosen else getattr(runtime, "store", None)
        return self._storage if store is None else GraphStorage(store, **self._limits)

    def _read_output(self, frame: ToolFrame, arguments: dict[str, Any]) -> Steps[ToolMessage]:
        call = frame.request.tool_call
        try:
            page = yield Blocking(self._page, frame, arguments)
        except OutputError as error:
            return results.refusal(call, str(error))
        return ToolMessage(page, tool_call_id=call["id"] or "", name=READ_OUTPUT)

    def _page(self, frame: ToolFrame, arguments: dict[str, Any]) -> str:
        scope, ref = frame.scope, str(arguments.get("ref", "")).strip()
        # A history passed back in without a checkpointer is all that is left of its thread.
        if ref not in scope.tree.outputs and not any(
            isinstance(message, ToolMessage)
            and message.additional_kwargs.get(results.OUTPUT_REF) == ref
            for message in results.history_of(frame.request)
        ):
            raise OutputNotFoundError(
                "No output with that reference was stored in this conversation. Copy `ref` from "
                "the first line of a stored result."
            )
        text = self._storage_for(frame.request.runtime).get(ref)
        pii: Any = scope.guards.get("pii")
        return scope.native.read(pii and pii.redactor, text, arguments, self._page_chars)


def _text_with_placeholders(messages: Sequence[Any]) -> str:
    """All that replies and results say, or nothing if no result has a placeholder."""
    found = [m.text for m in messages if isinstance(m, ToolMessage)]
    if not any(map(_PLACEHOLDER.search, found)):
        return ""
    replies = (m for m in messages if isinstance(m, AIMessage))
    return "\n".join([*found, *(f"{reply.text}\n{reply.tool_calls}" for reply in replies)])


def _is_answer(request: ToolCallRequest) -> bool:
    """Whether the result ends the run, and so goes to a caller who has no `read_output`."""
    return getattr(request.tool, "return_direct", False) and all(
        call["name"] == request.tool_call["name"] for call in results.calls_of_turn(request)
    )


class _Turn:
    """Shares one turn's characters among its calls. Each is sure of room for a preview."""

    def __init__(self, limit: int, calls: int, preview: int) -> None:
        self._least = min(preview, limit // calls)
        self._spare = limit - self._least * calls
        self._lock = threading.Lock()

    def take(self, size: int, threshold: int) -> int:
        with self._lock:
            share = self._least + self._spare
            if size <= min(share, threshold):
                self._spare = share - size
                return share
            return self._least


def _turn(frame: ToolFrame, request: ToolCallRequest, limit: int, preview: int) -> _Turn:
    def start() -> _Turn:
        return _Turn(limit, len(results.calls_of_turn(request)), preview)

    return frame.scope.of_step(request.runtime, "turn", start)
