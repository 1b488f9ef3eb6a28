"""Where the middleware keeps outputs: a directory, the graph's store or a Deep Agents backend."""

import base64
import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from langgraph.errors import GraphBubbleUp
from langgraph.store.base import BaseStore, GetOp, Item
from langgraph.store.memory import InMemoryStore

from deerflow_core import _native
from deerflow_core._engines.open_outputs import Source, file_stamp
from deerflow_core._engines.output import MAX_AGE_SECONDS, MAX_BYTES, checked_limits
from deerflow_core._engines.output import DirectoryStorage as DirectoryStorage
from deerflow_core._errors import OutputError, OutputNotFoundError
from deerflow_core._guards.output.graph_sweep import (
    OLD_RECORDS,
    OUTPUTS,
    RECORD_VERSION,
    TEXTS,
    records_of,
    sweep,
)
from deerflow_core._host.deep_agents import local_root

logger = logging.getLogger("deerflow_core")

_VERSION = 1
_TALLY = "tally"


class Storage(Source, Protocol):
    """Keeps texts by reference."""

    def put(self, ref: str, text: str) -> str | None:
        """Stores `text`. Returns the path at which the agent's file tools reach it, if any."""


class GraphStorage:
    """A LangGraph store, which any worker can read.

    Each output is two items: its text, and a small record that pruning lists in its place. One more
    item is the tally that all the writers share.
    """

    def __init__(
        self,
        store: BaseStore,
        *,
        max_bytes: int | None = MAX_BYTES,
        max_age_seconds: float | None = MAX_AGE_SECONDS,
    ) -> None:
        self.store = store
        self._max_bytes = max_bytes
        self._limits = checked_limits(max_bytes, max_age_seconds)
        # This store hands out the very string that it holds, so a text can be its own stamp.
        self.stamps_show_changes = type(store) is InMemoryStore

    def put(self, ref: str, text: str) -> None:
        _check_form(ref)
        size, item = _encode(text)
        if self._max_bytes is not None and size > self._max_bytes:
            raise OutputError(
                f"The output has {size} bytes, and the store's limit is {self._max_bytes}."
            )
        now = time.time()
        with _translated("The graph's store could not be written"):
            record, old_record = self._records(ref)
            # The record goes first, so that a crash leaves no text that pruning cannot find.
            fields = {"version": RECORD_VERSION, "bytes": size, "stored_at": now}
            self.store.put(records_of(ref), ref, fields, index=False)
            if old_record is not None:
                self.store.delete(OLD_RECORDS, ref)
            self.store.put(TEXTS, ref, item, index=False)
        try:
            self._prune(ref, size, is_new=record is None and old_record is None)
        except OutputError as error:
            logger.warning("%s", error)

    def stamp(self, ref: str) -> object:
        _check_form(ref)
        with _translated("The graph's store could not be read"):
            items = [self.store.get(TEXTS, ref)] if self.stamps_show_changes else self._records(ref)
        return next((dict(item.value) for item in items if item is not None), None)

    def get(self, ref: str) -> str:
        _check_form(ref)
        with _translated("The graph's store could not be read"):
            item = self.store.get(TEXTS, ref)
        if item is None:
            raise _not_found(ref)
        if item.value.get("version") != _VERSION:
            raise OutputError(f"The output {ref} was stored by another version of deerflow-core.")
        try:
            text = item.value.get("text")
            return _verified(ref, base64.b64decode(item.value["base64"]) if text is None else text)
        except (KeyError, TypeError, ValueError):
            raise _corrupt(ref) from None

    def _records(self, ref: str) -> list[Item | None]:
        found: list[Any] = self.store.batch([GetOp(records_of(ref), ref), GetOp(OLD_RECORDS, ref)])
        return found

    def _prune(self, written: str, size: int, *, is_new: bool) -> None:
        with _translated("The graph's store could not be pruned"):
            item, now = self.store.get(OUTPUTS, _TALLY), time.time()
            retention = _native.OutputRetention(*self._limits, json.dumps(item and item.value))
            if is_new:
                retention.add(size)
            if most := retention.slice(size, now):
                sweep(self.store, retention, most, written, now)
            self.store.put(OUTPUTS, _TALLY, json.loads(retention.tally), index=False)


class BackendStorage:
    """A Deep Agents backend, so that the agent's own file tools reach each output.

    The files last as long as the backend keeps them. They go in the folder in which
    Deep Agents tells the model to look for large results.
    """

    def __init__(self, backend: Any) -> None:
        if not (hasattr(backend, "upload_files") and hasattr(backend, "download_files")):
            raise TypeError(
                f"A backend needs upload_files and download_files; got {type(backend).__name__}"
            )
        self.backend = backend
        self.directory = f"{getattr(backend, 'artifacts_root', '').rstrip('/')}/large_tool_results"
        self._root: Path | None = local_root(backend)
        self.stamps_show_changes = self._root is not None

    def put(self, ref: str, text: str) -> str:
        path = self._path(ref)
        # `write` and `read` would change line ends and refuse lone surrogates.
        with _translated("The backend could not be written"):
            (response,) = self.backend.upload_files([(path, text.encode("utf-8", "surrogatepass"))])
        if response.error:
            raise OutputError(f"The backend could not be written: {response.error!s:.200}.")
        return path

    def stamp(self, ref: str) -> object:
        # A backend tells of a file only by sending it, or by listing its whole folder.
        path = self._path(ref)
        return path if self._root is None else file_stamp(self._root / path.lstrip("/"))

    def get(self, ref: str) -> str:
        with _translated("The backend could not be read"):
            (response,) = self.backend.download_files([self._path(ref)])
        if response.error == "file_not_found":
            raise _not_found(ref)
        if response.error or response.content is None:
            raise OutputError(f"The backend could not be read: {response.error!s:.200}.")
        return _verified(ref, response.content)

    def _path(self, ref: str) -> str:
        _check_form(ref)
        return f"{self.directory}/{ref}.txt"


class NoStorage:
    """Stands in for the storage of an agent that has no output guard."""

    stamps_show_changes = True

    def put(self, ref: str, text: str) -> None:
        return None

    def stamp(self, ref: str) -> object:
        return None

    def get(self, ref: str) -> str:
        raise _not_found(ref)


def _encode(text: str) -> tuple[int, dict[str, Any]]:
    """The text's size and its item. PostgreSQL's JSONB holds neither NUL nor a lone surrogate."""
    if "\0" not in text:
        with suppress(UnicodeEncodeError):
            size = len(text) if text.isascii() else len(text.encode())
            return size, {"version": _VERSION, "text": text}
    data = text.encode("utf-8", "surrogatepass")
    return len(data), {"version": _VERSION, "base64": base64.b64encode(data).decode()}


def _verified(ref: str, content: str | bytes) -> str:
    with suppress(UnicodeDecodeError):
        text = content if isinstance(content, str) else str(content, "utf-8", "surrogatepass")
        if _native.output_reference(text) == ref:
            return text
    raise _corrupt(ref)


def _check_form(ref: str) -> None:
    if not _native.is_output_reference(ref):
        raise OutputNotFoundError(
            "That is not an output reference, which is `out_` and 20 hexadecimal digits."
        )


def _not_found(ref: str) -> OutputError:
    return OutputNotFoundError(
        f"The output {ref} is not stored: it was pruned for age or space, or never stored here."
    )


def _corrupt(ref: str) -> OutputError:
    return OutputError(
        f"The output {ref} is corrupt: it was changed or damaged after it was stored."
    )


@contextmanager
def _translated(what: str) -> Iterator[None]:
    try:
        yield
    except (GraphBubbleUp, OutputError):
        raise
    except Exception as error:
        # A driver's message may quote the text or a connection string.
        cause = error.strerror if isinstance(error, OSError) else None
        raise OutputError(f"{what}: {cause or type(error).__name__}.") from error
