"""Moves large tool results out of context, and reads them back on demand."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from langgraph.store.base import BaseStore

from deerflow_core._core.calls import Call
from deerflow_core._core.middleware import GuardMiddleware
from deerflow_core._core.own_tool import DELEGATING_TOOLS
from deerflow_core._engines.open_outputs import CACHE_BYTES, OpenOutputs
from deerflow_core._engines.output import (
    MAX_AGE_SECONDS,
    MAX_BYTES,
    DirectoryStorage,
    OutputStore,
    synopsis,
)
from deerflow_core._errors import ConfigError
from deerflow_core._guards.output.read_tool import PAGE_CHARS, ReadOutput
from deerflow_core._guards.output.readable import Readable
from deerflow_core._guards.output.stage import SMALLEST_PREVIEW, OutputStage
from deerflow_core._guards.output.storage import BackendStorage, GraphStorage, Storage
from deerflow_core._support.options import Count, Limit, Size, check, checks_options

_READ_FILE = 80_000


class ToolOutputMiddleware(GuardMiddleware):
    """Stores a large result, and leaves the model a synopsis and the `read_output` tool.

    Outputs go to `directory` or `backend` if given, else to the graph's store if it has one,
    else to the user's cache folder. Override `threshold_for` to choose what is stored, and
    `preview` for what stands in its place.

    Args:
        directory: Where to store outputs.
        visible_as: The path at which the agent's sandbox sees `directory`.
        backend: A Deep Agents backend, so that the agent's file tools reach each output.
        threshold: A result of more characters than this is stored.
        tool_thresholds: The same by tool name. `read_file` and `task` have 80,000 unless given.
        exempt_tools: Tools whose results always pass whole.
        turn_limit: The most characters of all of one turn's parallel results.
        preview_chars: The most characters that stand in for a stored result.
        page_chars: The most characters in a reply of `read_output`.
        max_bytes: The store's size, past which the oldest outputs go.
        max_age_seconds: How long an output is kept.
        cache_bytes: The most memory for the outputs that were stored or read last.
    """

    _role = "store"
    _kind = "tool_output"

    @checks_options
    def __init__(
        self,
        *,
        directory: str | os.PathLike[str] | None = None,
        visible_as: str | None = None,
        backend: Any = None,
        threshold: Limit = 12_000,
        tool_thresholds: Mapping[str, int | None] | None = None,
        exempt_tools: Iterable[str] = (),
        turn_limit: Limit = 100_000,
        preview_chars: Count = 4000,
        page_chars: Count = PAGE_CHARS,
        max_bytes: int | None = MAX_BYTES,
        max_age_seconds: float | None = MAX_AGE_SECONDS,
        cache_bytes: Size = CACHE_BYTES,
    ) -> None:
        super().__init__()
        larger = threshold and max(threshold, _READ_FILE)
        self._thresholds: dict[str, int | None] = dict.fromkeys(
            ("read_file", *DELEGATING_TOOLS), larger
        )
        self._thresholds |= tool_thresholds or {}
        self._thresholds |= dict.fromkeys(exempt_tools)
        for name, value in self._thresholds.items():
            check(f"tool_thresholds[{name!r}]", Limit, value)
        for name, size in (("preview_chars", preview_chars), ("page_chars", page_chars)):
            if size < SMALLEST_PREVIEW:
                raise ConfigError(f"{name} must be at least {SMALLEST_PREVIEW}, not {size}")
        if backend is not None and directory is not None:
            raise ConfigError("give either a directory or a backend, not both")
        if visible_as is not None and directory is None:
            raise ConfigError("visible_as is the sandbox's path for `directory`, which is missing")
        self._threshold = threshold
        self._turn_limit = turn_limit
        self._preview_chars = preview_chars
        self._limits: dict[str, Any] = {"max_bytes": max_bytes, "max_age_seconds": max_age_seconds}
        self._chosen = backend is not None or directory is not None
        self._storage: Storage = (
            DirectoryStorage(OutputStore(directory, **self._limits), visible_as)
            if backend is None
            else BackendStorage(backend)
        )
        self._open = OpenOutputs(cache_bytes)
        self.tools = [ReadOutput(self._storage_for, self._open, page_chars).as_tool()]

    def threshold_for(self, tool_name: str) -> int | None:
        """The most characters of this tool's result that pass whole. `None` exempts it."""
        return self._thresholds.get(tool_name, self._threshold)

    def preview(self, text: str, max_chars: int) -> str:
        """What the model sees of a stored `text`, in which personal data is already hidden."""
        return str(synopsis(text, max_chars=max_chars))

    def load(self, ref: str, *, store: BaseStore | None = None) -> str:
        """The whole text of a stored output. `store` is the graph's, if it has one.

        Raises:
            OutputNotFoundError: It has been pruned, or was stored elsewhere.
        """
        return self._storage_in(store).get(ref)

    def _start(self, call: Call) -> list[OutputStage]:
        call.run.outputs = stage = OutputStage(
            readable=call.run.part(Readable),
            storage_for=self._storage_for,
            open_outputs=self._open,
            threshold_for=self.threshold_for,
            preview=self.preview,
            preview_chars=self._preview_chars,
            turn_limit=self._turn_limit,
            observes=call.observes,
        )
        return [stage]

    def _storage_for(self, runtime: Any) -> Storage:
        return self._storage_in(getattr(runtime, "store", None))

    def _storage_in(self, store: BaseStore | None) -> Storage:
        if store is None or self._chosen:
            return self._storage
        return GraphStorage(store, **self._limits)
