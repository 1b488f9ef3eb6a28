"""Reading a directory that may hold anything, without leaving it, changing it or hanging."""

import os
import re
import stat
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from deerflow_core._support.encoding import detect_encoding
from deerflow_core._support.words import counted

MAX_ENTRIES = 50_000
MAX_FILE_BYTES = 2_000_000
MAX_SCAN_BYTES = 64_000_000
MAX_SECONDS = 10.0
SKIPPED = frozenset(
    {".git", ".hg", ".svn", "target", "node_modules", ".venv", "venv", "__pycache__"}
    | {".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
)

_SNIFF_BYTES = 8192
# Without O_NONBLOCK, opening a file that has just become a FIFO would wait for a writer.
_OPEN_FLAGS = sum(getattr(os, f"O_{flag}", 0) for flag in ("NOFOLLOW", "NONBLOCK", "BINARY"))


class FolderError(Exception):
    """A request that the folder turns down. The message is for the model."""


class File(NamedTuple):
    name: str
    path: str
    size: int


@dataclass
class Listing:
    """The files that were found, and notes that say what was left out."""

    files: list[File] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Contents(NamedTuple):
    texts: list[tuple[File, str]]
    notes: list[str]


class Folder:
    """A directory. Names are relative to it, with whatever cannot be printed spelled as `\\xNN`."""

    def __init__(self, root: str) -> None:
        self.root = Path(os.path.realpath(root))
        self.closed = threading.Event()
        self._listings: dict[Path, Listing] = {}
        self._read: tuple[Listing, Contents] | None = None
        self._walking, self._reading = threading.Lock(), threading.Lock()

    def resolve(self, name: str) -> Path:
        """The real path of `name`, which must lie inside the directory."""
        try:
            path = Path(os.path.realpath(self.root / unescape(name)))
        except ValueError:
            raise FolderError("That is not a possible file name.") from None
        if not path.is_relative_to(self.root):
            raise FolderError("That path leads outside the directory.")
        return path

    def listing(self, name: str) -> Listing:
        """The files under a folder. It is walked once, so that all agents see the same files."""
        top = self.resolve(name)
        with self._walking:
            if top not in self._listings:
                self._listings[top] = self._walk(top)
            return self._listings[top]

    def contents(self, name: str) -> Contents:
        """The text files under a folder. The last result is cached for the next agent."""
        listing = self.listing(name)
        with self._reading:
            if self._read is None or self._read[0] is not listing:
                notes = list(listing.notes)
                self._read = listing, Contents(list(self._texts(listing.files, notes)), notes)
            return self._read[1]

    def check_open(self) -> None:
        if self.closed.is_set():
            raise FolderError("The survey was stopped.")

    def _texts(self, files: list[File], notes: list[str]) -> Iterator[tuple[File, str]]:
        left = MAX_SCAN_BYTES
        missed: Counter[str] = Counter()
        deadline = time.monotonic() + MAX_SECONDS
        for done, file in enumerate(files):
            if left <= 0 or self._is_over(deadline):
                limit = f"{MAX_SCAN_BYTES:,} bytes" if left <= 0 else f"{MAX_SECONDS:g} seconds"
                rest = counted(len(files) - done, "file")
                notes.append(f"Cut short: reading stopped after {limit}, with {rest} unread.")
                break
            try:
                # Files of /proc claim to be empty, and reading some of them has effects.
                text = read_text(file.path) if file.size else ""
            except (OSError, FolderError):
                missed["unreadable file"] += 1
                continue
            if text is None:
                missed["binary file"] += 1
                continue
            left -= min(file.size, MAX_FILE_BYTES)
            missed["large"] += file.size > MAX_FILE_BYTES
            yield file, text
        if large := missed.pop("large", 0):
            notes.append(
                f"Cut short: only the first {MAX_FILE_BYTES:,} bytes of "
                f"{counted(large, 'large file')} were read."
            )
        if missed:
            notes.append(f"Not read: {_tally(missed)}.")

    def _is_over(self, deadline: float) -> bool:
        self.check_open()
        return time.monotonic() > deadline

    def _walk(self, top: Path) -> Listing:
        if not top.is_dir():
            raise FolderError("That is not a folder.")
        found, device = Listing(), top.stat().st_dev
        missed: Counter[str] = Counter()
        skipped: set[str] = set()
        prefix = len(os.path.join(self.root, ""))
        deadline = time.monotonic() + MAX_SECONDS
        # Breadth first, so that a walk that is cut short has seen the top levels.
        folders = deque([str(top)])
        for seen, entry in enumerate(_entries(folders, missed)):
            if seen == MAX_ENTRIES or self._is_over(deadline):
                found.notes.append(
                    f"Cut short: the listing stopped after {seen:,} entries, nearest the top "
                    "first. Every figure covers only those."
                )
                break
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError:
                missed["unreadable file"] += 1
                continue
            if stat.S_ISREG(status.st_mode):
                name = escape(entry.path[prefix:].replace(os.sep, "/"))
                found.files.append(File(name, entry.path, status.st_size))
            elif stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", False):
                missed["symbolic link"] += 1
            elif not stat.S_ISDIR(status.st_mode):
                missed["special file"] += 1
            elif entry.name in SKIPPED:
                skipped.add(f"{entry.name}/")
            elif status.st_dev not in (device, 0):  # Windows gives 0 here.
                missed["mounted file system"] += 1
            else:
                folders.append(entry.path)
        found.files.sort(key=lambda file: (file.name.count("/"), file.name))
        if left_out := [*sorted(skipped), *([_tally(missed)] if missed else [])]:
            found.notes.append(f"Left out: {', '.join(left_out)}.")
        return found


def _entries(folders: deque[str], missed: Counter[str]) -> Iterator[os.DirEntry[str]]:
    while folders:
        try:
            with os.scandir(folders.popleft()) as entries:
                yield from entries
        except OSError:
            missed["unreadable folder"] += 1


def _tally(counts: Counter[str]) -> str:
    return ", ".join(counted(count, noun) for noun, count in sorted(counts.items()))


def read_text(path: str | Path, limit: int = MAX_FILE_BYTES) -> str | None:
    """A regular file's text with LF line ends, or `None` if it is binary.

    Past `limit` bytes it ends with a whole line, since half a secret would not be recognised.
    """
    if not stat.S_ISREG(os.lstat(path).st_mode):
        raise FolderError("That is not a regular file.")
    with open(os.open(path, os.O_RDONLY | _OPEN_FLAGS), "rb") as file:
        data = file.read(min(limit, _SNIFF_BYTES)) or b""
        if "\0" in data.decode(detect_encoding(data, is_partial=True), "replace"):
            return None
        data += file.read(limit - len(data)) or b""
        is_whole = not file.read(1)
    text = data.decode(detect_encoding(data, is_partial=not is_whole), "replace")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return text if is_whole else text[: text.rfind("\n") + 1]


def is_text(path: str) -> bool:
    try:
        return read_text(path, _SNIFF_BYTES) is not None
    except (OSError, FolderError):
        return False


def escape(name: str) -> str:
    if name.isprintable() and "\\" not in name:
        return name
    return "".join(
        c if c.isprintable() and c != "\\" else "".join(f"\\x{b:02x}" for b in os.fsencode(c))
        for c in name
    )


def unescape(name: str) -> str:
    return re.sub(
        r"(?:\\x[0-9a-f]{2})+", lambda m: os.fsdecode(bytes.fromhex(m[0].replace("\\x", ""))), name
    )
