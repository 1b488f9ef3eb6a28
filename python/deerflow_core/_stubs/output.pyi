from os import PathLike
from typing import Any, final

def is_output_reference(name: str) -> bool: ...
def output_page(
    text: str, arguments: dict[str, Any], max_chars: int
) -> tuple[str, int | None, str]:
    """The body, the next cursor and the status line."""

def output_path(reference: str) -> str:
    """Where an output lies below its store's directory."""

def output_reference(text: str) -> str: ...
def output_synopsis(text: str, max_chars: int) -> tuple[str, str, list[str] | None, int | None]:
    """The kind, the preview, the columns and the rows."""

@final
class OutputDirectory:
    def __new__(
        cls, directory: str | PathLike[str], max_bytes: int | None, max_age_seconds: float | None
    ) -> OutputDirectory: ...
    def put(self, text: str) -> str: ...
    def get(self, reference: str) -> str: ...
    def prune(self) -> tuple[int, int]: ...

@final
class OutputRetention:
    def __new__(cls, max_bytes: int | None, max_age_seconds: float | None) -> OutputRetention: ...
    def record(self, bytes: int, now: float) -> bool: ...
    def victims(
        self, entries: list[tuple[str, int, float]], written: str | None, now: float
    ) -> list[str]: ...
