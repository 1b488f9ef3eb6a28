"""Where the middleware keeps outputs: a directory, the graph's store or a Deep Agents backend."""

import base64
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from langgraph.errors import GraphBubbleUp
from langgraph.store.base import BaseStore

from deerflow_core import _native
from deerflow_core._engines.output import MAX_AGE_SECONDS, MAX_BYTES, OutputStore, checked_limits
from deerflow_core._errors import OutputError, OutputNotFoundError

logger = logging.getLogger("deerflow_core")


class Storage(Protocol):
    """Keeps texts by reference. Both methods block, and every failure is an `OutputError`."""

    def put(self, ref: str, text: str) -> str | None:
        """Stores `text`. Returns the path at which the agent's file tools reach it, if any."""

    def get(self, ref: str) -> str:
        """The text, checked against `ref`. Raises `OutputNotFoundError` if it is gone."""


class DirectoryStorage:
    """An `OutputStore`, whose directory a sandbox may see at the path `visible_as`."""

    def __init__(self, store: OutputStore, visible_as: str | None = None) -> None:
        self.store = store
        self.visible_as = visible_as

    def put(self, ref: str, text: str) -> str | None:
        stored = self.store.put(text)
        if self.visible_as is None:
            return None
        return f"{self.visible_as.rstrip('/')}/{_native.output_path(stored)}"

    def get(self, ref: str) -> str:
        return self.store.get(ref)


_VERSION = 1
_TEXTS = ("deerflow_core", "outputs", "texts")
_SIZES = ("deerflow_core", "outputs", "sizes")
_LISTING_PAGE = 1000
# Kept beside the store, since a `GraphStorage` may last for only one call.
_retentions: WeakKeyDictionary[BaseStore, dict[object, _native.OutputRetention]]
_retentions = WeakKeyDictionary()


class GraphStorage:
    """A LangGraph store, which any worker can read.

    Each output is two items: its text, and a small record that pruning lists in its place.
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
        limits = checked_limits(max_bytes, max_age_seconds)
        self._retention = _native.OutputRetention(*limits)
        # A store that cannot be hashed keeps its estimate for this object's life only.
        with suppress(TypeError):
            known = _retentions.setdefault(store, {})
            self._retention = known.setdefault(limits, self._retention)

    def put(self, ref: str, text: str) -> None:
        _check_form(ref)
        size, item = _encode(text)
        if self._max_bytes is not None and size > self._max_bytes:
            raise OutputError(
                f"The output has {size} bytes, and the store's limit is {self._max_bytes}."
            )
        now = time.time()
        with _translated("The graph's store could not be written"):
            # The record goes first, so that a crash leaves no text that pruning cannot find.
            record = {"version": _VERSION, "bytes": size, "stored_at": now}
            self.store.put(_SIZES, ref, record, index=False)
            self.store.put(_TEXTS, ref, item, index=False)
        if self._retention.record(size, now):
            try:
                self._sweep(ref, now)
            except OutputError as error:
                logger.warning("%s", error)

    def get(self, ref: str) -> str:
        _check_form(ref)
        with _translated("The graph's store could not be read"):
            item = self.store.get(_TEXTS, ref)
        if item is None:
            raise _not_found(ref)
        if item.value.get("version") != _VERSION:
            raise OutputError(f"The output {ref} was stored by another version of deerflow-core.")
        try:
            text = item.value.get("text")
            return _verified(ref, base64.b64decode(item.value["base64"]) if text is None else text)
        except (KeyError, TypeError, ValueError):
            raise _corrupt(ref) from None

    def _sweep(self, written: str, now: float) -> None:
        with _translated("The graph's store could not be pruned"):
            entries, offset = {}, 0
            while items := self.store.search(
                _SIZES, limit=_LISTING_PAGE, offset=offset, refresh_ttl=False
            ):
                offset += len(items)
                for item in items:
                    if item.namespace == _SIZES and item.value.get("version") == _VERSION:
                        entries[item.key] = (item.key, item.value["bytes"], item.value["stored_at"])
            for ref in self._retention.victims(list(entries.values()), written, now):
                self.store.delete(_TEXTS, ref)
                self.store.delete(_SIZES, ref)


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

    def put(self, ref: str, text: str) -> str:
        path = self._path(ref)
        # `write` and `read` would change line ends and refuse lone surrogates.
        with _translated("The backend could not be written"):
            (response,) = self.backend.upload_files([(path, text.encode("utf-8", "surrogatepass"))])
        if response.error:
            raise OutputError(f"The backend could not be written: {response.error!s:.200}.")
        return path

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
