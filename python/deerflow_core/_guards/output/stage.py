"""Stores each large tool result, and puts a preview in its place."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from deerflow_core import _native
from deerflow_core._core import results
from deerflow_core._core.calls import Call, ModelCall, StoredContent, ToolCall
from deerflow_core._core.events import GuardActed
from deerflow_core._core.own_tool import DELEGATING_TOOLS, READ_OUTPUT, OwnTool
from deerflow_core._core.services import OutputKeeper
from deerflow_core._core.stage import Outcome, Stage
from deerflow_core._core.steps import Blocking, PerStep, Steps
from deerflow_core._engines.open_outputs import OpenOutput, OpenOutputs
from deerflow_core._errors import OutputError, PIIBlockedError
from deerflow_core._guards.output.outcomes import OUTCOME_TOOLS, preview_outcomes
from deerflow_core._guards.output.previews import Preview, Previews
from deerflow_core._guards.output.readable import Readable
from deerflow_core._guards.output.storage import Storage
from deerflow_core._host.content import Content, has_data, size_of, text_of, with_text
from deerflow_core._host.providers import may_refuse_a_function

SMALLEST_PREVIEW = 500
# What notes may add to a preview without making it count as a new oversized result.
_NOTES = 8000
_WITHHELD = "[This result is withheld, because it holds blocked data.]"

logger = logging.getLogger("deerflow_core")


@dataclass(kw_only=True)
class OutputStage(Stage, OutputKeeper):
    """The fields are the options and decision methods of `ToolOutputMiddleware`."""

    is_available = True
    viewed = ToolMessage

    readable: Readable
    storage_for: Callable[[Any], Storage]
    open_outputs: OpenOutputs
    threshold_for: Callable[[str], int | None]
    preview: Callable[[str, int], str]
    preview_chars: int
    turn_limit: int | None
    observes: bool

    def __post_init__(self) -> None:
        self._turn = PerStep[_Turn]()
        self._is_offered = False
        self._previews: Previews | None = None

    def prepare_request(self, call: ModelCall) -> None:
        """For a model that may take no tools, leaves `read_output` out until it could be needed."""
        if self._is_offered:
            return
        others = [tool for tool in call.tools if getattr(tool, "name", None) != READ_OUTPUT]
        self._is_offered = (
            bool(self.readable.in_tree)
            or not may_refuse_a_function(call.model, others)
            or any(isinstance(message, ToolMessage) for message in call.request.messages)
        )
        if not self._is_offered:
            call.tools = [tool for tool in call.tools if not isinstance(tool, OwnTool)]

    def after_tool(self, call: ToolCall) -> Outcome[None]:
        threshold = None if call.name == READ_OUTPUT else self.threshold_for(call.name)
        if threshold is None:
            return None
        if getattr(call.request.tool, "return_direct", False) and all(
            one["name"] == call.name for one in results.calls_of_turn(call.request)
        ):
            return None  # It ends the run, and goes to a caller who has no `read_output`.
        if any(has_data(message.content) for message in call.messages):
            return self._bound_data(call, threshold)
        rooms = self._rooms(call, threshold, list(map(size_of, call.messages)))
        return self._replace_results(call, rooms, {}) if rooms else None

    def _bound_data(self, call: ToolCall, threshold: int) -> Steps[None]:
        """Blocks of data are written as text only once, and not on the event loop."""
        data = {i: one.content for i, one in enumerate(call.messages) if has_data(one.content)}
        texts = yield Blocking(lambda: {index: text_of(one) for index, one in data.items()})
        sizes = [len(texts[i]) if i in texts else size_of(m) for i, m in enumerate(call.messages)]
        yield from self._replace_results(call, self._rooms(call, threshold, sizes), texts)

    def _rooms(self, call: ToolCall, threshold: int, sizes: list[int]) -> dict[int, int]:
        """By index, the size of the preview of each message that is to be stored."""
        calls, rooms = len(results.calls_of_turn(call.request)), {}
        for index, size in enumerate(sizes):
            room, limit = self.preview_chars, threshold
            # Sub-agents run in parallel as a rule, and each answer is what the lead has paid for.
            is_shared = index == call.own and calls > 1 and call.name not in DELEGATING_TOOLS
            if is_shared and self.turn_limit is not None:
                start = partial(_Turn, self.turn_limit, calls, room)
                share = self._turn.get(call.request.runtime, start).take(size, limit)
                room = min(room, share)
                limit = limit if size > limit else max(share, SMALLEST_PREVIEW)
            if size > limit:
                rooms[index] = min(room, limit)
        if self.observes and call.own in rooms:
            call.report("output", "stored")
        return {} if self.observes else rooms

    def view(self, call: ModelCall, message: ToolMessage) -> Outcome[BaseMessage | None]:
        """Bounds a result that came with the history, or that was changed after it passed us."""
        if message.name == READ_OUTPUT or self.observes:
            return None
        fields, limit = message.additional_kwargs, self.threshold_for(message.name or "")
        room = None
        if limit is not None:
            has_passed = results.OUTPUT_REF in fields or results.RECEIPT in fields
            most = max(limit, self.preview_chars) + _NOTES if has_passed else limit
            if size_of(message) > most:
                room = min(self.preview_chars, limit)
        if room is None and results.OUTPUT_REF not in fields:
            return None
        return self._view_stored(call, message, room)

    def store(self, text: str, runtime: Any) -> Steps[str | None]:
        if self.observes:
            return None
        try:
            ref: str = yield Blocking(self._put, text, runtime)
        except OutputError:
            return None
        return ref

    def load(self, ref: str, runtime: Any) -> str:
        return self.storage_for(runtime).get(ref)

    def allow_reading(self, ref: str) -> None:
        self.readable.in_tree.add(ref)

    def limit_pages(self, chars: int | None) -> None:
        self.readable.most_chars = chars and max(chars, SMALLEST_PREVIEW)

    def _replace_results(
        self, call: ToolCall, rooms: dict[int, int], texts: dict[int, str]
    ) -> Steps[None]:
        for index, room in rooms.items():
            message, text = call.messages[index], texts.get(index)
            call.messages[index] = yield from self._replace(call, message, room, text)
            if index == call.own:
                call.output_ref = call.messages[index].additional_kwargs[results.OUTPUT_REF]
                call.report("output", "stored" if call.output_ref else "cut")

    def _view_stored(
        self, call: ModelCall, message: ToolMessage, room: int | None
    ) -> Steps[ToolMessage | None]:
        ref, request = message.additional_kwargs.get(results.OUTPUT_REF), call.request
        if isinstance(ref, str) and ref not in self.readable.in_tree:
            # A history that is passed back in has an output's placeholders, but not their values.
            storage = self.storage_for(request.runtime)
            yield from call.run.redaction.relearn(lambda: storage.get(ref), request.messages)
        try:
            return None if room is None else (yield from self._view_large(call, message, room))
        except PIIBlockedError:
            if not any(message is older for older in call.messages[slice(*call.older_messages())]):
                raise
            call.run.emit(GuardActed("pii_blocked", "withheld"))
            return results.edited(message, content=with_text(message.content, _WITHHELD))

    def _view_large(self, call: ModelCall, message: ToolMessage, room: int) -> Steps[ToolMessage]:
        """State keeps such a result whole, so each invocation meets it again."""
        if not (message.id and call.run.invocation):
            return (yield from self._replace(call, message, room))
        previews = self._previews = self._previews or Previews(call.run, self.preview)
        content = message.content
        text = (yield Blocking(text_of, content)) if has_data(content) else text_of(content)
        if known := previews.find(message.id, text, room):
            previews.keep(message.id, known)
            return self._as_stored(call, message, known.ref, with_text(content, known.shown))
        view = yield from self._replace(call, message, room, text)
        if ref := view.additional_kwargs[results.OUTPUT_REF]:
            previews.keep(message.id, Preview(text, room, ref, text_of(view.content), monotonic()))
        return view

    def _replace(
        self, call: Call, message: ToolMessage, room: int, text: str | None = None
    ) -> Steps[ToolMessage]:
        """`text` is the message's, if that is known already."""
        room = max(room, SMALLEST_PREVIEW)
        ref, edited = yield Blocking(self._store_and_preview, call, message, room, text)
        return self._as_stored(call, message, ref, edited)

    def _as_stored(
        self, call: Call, message: ToolMessage, ref: str | None, content: Content
    ) -> ToolMessage:
        if ref:
            self.readable.add(ref, call.writes)
        return results.edited(
            message,
            content=content,
            additional_kwargs=message.additional_kwargs | {results.OUTPUT_REF: ref},
        )

    def _store_and_preview(
        self, call: Call, message: ToolMessage, room: int, known: str | None
    ) -> tuple[str | None, Content]:
        """The reference, unless storing failed, and the message's new content."""
        text, storage = known or text_of(message.content), self.storage_for(call.request.runtime)
        output, is_stored = OpenOutput(text), False
        ref, sha256 = output.text.digest()
        if isinstance(call, ToolCall) and message.content is call.whole_content:
            call.stored = StoredContent(text, sha256)

        # This is called only once the text has been redacted, so a blocked value is never stored.
        def describe(redacted: str) -> str:
            nonlocal is_stored
            try:
                path, is_stored = storage.put(ref, text), True
                output.stamp = storage.stamp(ref) if storage.stamps_show_changes else None
                where = f"{ref} (file {path})" if path else ref
                head = f"[{len(text):,} characters, stored as {where}. Use read_output for more.]\n"
            except OutputError as error:
                logger.warning("A large tool output could not be stored: %s", error)
                head = (
                    f"[{len(text):,} characters, which could not be stored: {error!s:.150} Only "
                    "this preview is left. Call the tool again for a smaller part.]\n"
                )
            left = max(room - len(head), SMALLEST_PREVIEW // 2)
            if is_stored and message.name in OUTCOME_TOOLS:
                most = (self.threshold_for(message.name) or room) - len(head)
                if shown := preview_outcomes(redacted, most, room, self.preview):
                    return head + shown
            return head + self.preview(redacted, left)[:left]

        content = with_text(message.content, call.run.redaction.preview(output, describe))
        if not is_stored:
            return None, content
        self.open_outputs.keep(self.readable.owner, ref, output)
        return ref, content

    def _put(self, text: str, runtime: Any) -> str:
        ref = _native.output_reference(text)
        self.storage_for(runtime).put(ref, text)
        return ref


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
