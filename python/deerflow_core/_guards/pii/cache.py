"""Spares users' detectors, which may be slow, the texts that they have already read."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from deerflow_core._engines.pii import Redactor

T = TypeVar("T")
# Texts and their spans, counted together: about 10 MB when full.
_CAPACITY = 50_000


class Remembered(Generic[T]):
    """A detector with its latest results. Texts are kept only as hashes."""

    def __init__(self, detector: Callable[[str], list[T]]) -> None:
        self._detector = detector
        self._results: OrderedDict[bytes, list[T]] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._detector,)

    def __call__(self, text: str) -> list[T]:
        key = hashlib.sha256(text.encode("utf-8", "surrogatepass")).digest()
        with self._lock:
            if key in self._results:
                self._results.move_to_end(key)
                return self._results[key]
        found = self._detector(text)
        with self._lock:
            if key not in self._results and len(found) < _CAPACITY // 10:
                self._results[key] = found
                self._size += 1 + len(found)
                while self._size > _CAPACITY:
                    self._size -= 1 + len(self._results.popitem(last=False)[1])
        return found


def remembering(redactor: Redactor) -> Redactor:
    """`redactor`, or if it has Python detectors a copy that remembers their results."""
    options = redactor._options
    if all(isinstance(detector, Remembered) for detector in options.detectors):
        return redactor
    options = options._replace(detectors=[Remembered(detector) for detector in options.detectors])
    copy = Redactor.__new__(type(redactor))
    copy.__setstate__(vars(redactor) | {"_options": options})
    return copy
