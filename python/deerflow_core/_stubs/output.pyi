from os import PathLike
from typing import Any, final

def is_output_reference(name: str) -> bool: ...
def output_path(reference: str) -> str:
    """Where an output lies below its store's directory."""

def output_reference(text: str) -> str: ...
def output_synopsis(text: str, max_chars: int) -> tuple[str, str, list[str] | None, int | None]:
    """The kind, the preview, the columns and the rows."""

def output_table(text: str) -> tuple[list[str] | None, list[list[str]]] | None:
    """The names in a table's header, and all its rows. `None` if the text is no table."""

def output_without_gutter(text: str) -> str | None:
    """The file that a text lists with line numbers. `None` if it is no such listing."""

@final
class OutputDirectory:
    def __new__(
        cls, directory: str | PathLike[str], max_bytes: int | None, max_age_seconds: float | None
    ) -> OutputDirectory: ...
    def put(self, reference: str, text: str) -> None: ...
    def get(self, reference: str) -> str: ...
    def prune(self) -> tuple[int, int]: ...

@final
class OutputText:
    def __new__(cls, string: str) -> OutputText: ...
    @property
    def string(self) -> str: ...
    @property
    def memory(self) -> int: ...
    def digest(self) -> tuple[str, bytes]:
        """The text's reference and its SHA-256."""

    def page(self, arguments: dict[str, Any], max_chars: int) -> tuple[str, int | None, str]:
        """The body, the next cursor and the status line."""

@final
class OutputRetention:
    cursor: list[int]
    def __new__(
        cls, max_bytes: int | None, max_age_seconds: float | None, tally: str
    ) -> OutputRetention: ...
    @property
    def tally(self) -> str: ...
    @property
    def outputs(self) -> int: ...
    def add(self, bytes: int) -> None: ...
    def slice(self, bytes: int, now: float) -> int:
        """How many outputs this write must list."""

    def victims(
        self, entries: list[tuple[str, int, float]], is_last: bool, written: str, now: float
    ) -> list[str]: ...
