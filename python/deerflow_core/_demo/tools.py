"""The agents' tools. A table has a `total:` line, any `note:` lines, then tab-separated rows."""

import bisect
import functools
import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from deerflow_core._demo import shell
from deerflow_core._demo.folder import MAX_FILE_BYTES, Folder, FolderError, is_text, read_text
from deerflow_core._engines.pii import Redactor, Span
from deerflow_core._support.words import counted

MAX_ROWS = 1000
_LONGEST_LINE = 400


class Tools:
    """Each public method is a tool, and its docstring is what a model reads."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._redactor = Redactor()

    def list_files(self, path: str = ".") -> str:
        """List the files under a folder, largest first: bytes, text or other, path."""
        listing = self._folder.listing(path)
        files = sorted(listing.files, key=lambda file: (-file.size, file.name))
        total = f"{counted(len(files), 'file')}, {sum(file.size for file in files):,} bytes"
        rows = (
            (f"{file.size:,}", "text" if file.size and is_text(file.path) else "other", file.name)
            for file in files[:MAX_ROWS]
        )
        return _table(total, listing.notes, rows, len(files))

    def read_file(self, path: str) -> str:
        """Read a text file."""
        file = self._folder.resolve(path)
        size = file.stat().st_size
        text = read_text(file) if size or not file.is_file() else ""
        if text is None:
            raise FolderError("That is a binary file.")
        if size > MAX_FILE_BYTES:
            return f"{text}[Cut short: the file has {size:,} bytes.]"
        return text or "(empty file)"

    def search(self, words: list[str], path: str = ".") -> str:
        """Find the lines that hold any of these whole words, in this case: line, path, text."""
        if not words or not all(word and "\n" not in word for word in words):
            raise FolderError("Give at least one word, on one line.")
        # The lookbehind comes after the word, so that the search can skip to its first letter.
        pattern = re.compile("|".join(rf"{w}(?<!\w{w})(?!\w)" for w in map(re.escape, words)))
        texts, notes = self._folder.contents(path)
        rows: list[tuple[str, ...]] = []
        lines = files = 0
        for file, text in texts:
            self._folder.check_open()
            hits = list(_lines_with(pattern, text)) if any(w in text for w in words) else []
            lines, files = lines + len(hits), files + bool(hits)
            if shown := hits[: MAX_ROWS - len(rows)]:
                spans = self._redactor.find(text)
                for number, start, end in shown:
                    rows.append((f"{number:,}", file.name, self._line(text, start, end, spans)))
        total = f"{counted(lines, 'line')} in {files:,} of {counted(len(texts), 'text file')}"
        return _table(total, notes, rows, lines)

    def find_sensitive(self, path: str = ".") -> str:
        """Find files with personal data or secrets, secrets first: first line, path, counts."""
        texts, notes = self._folder.contents(path)
        found = []
        everywhere: Counter[str] = Counter()
        for file, text in texts:
            self._folder.check_open()
            if spans := self._redactor.find(text):
                kinds = Counter(span.type for span in spans)
                everywhere.update(kinds)
                first = text.count("\n", 0, spans[0].start) + 1
                row = (f"{first:,}", file.name, _kinds(kinds))
                found.append((not kinds["secret"], -len(spans), file.name, row))
        total = f"{len(found):,} of {counted(len(texts), 'text file')}"
        total += f" ({_kinds(everywhere)})" if found else ""
        return _table(total, notes, (entry[-1] for entry in sorted(found)[:MAX_ROWS]), len(found))

    def bash(self, command: str) -> str:
        """Run one of ls, wc and du in the directory. There are no pipes, redirects or globs."""
        return shell.run(self._folder, command)

    def _line(self, text: str, start: int, end: int, spans: list[Span]) -> str:
        """A line for a search result. It is never cut, since the guard could miss half a value."""
        if end - start > _LONGEST_LINE:
            return f"(a line of {end - start:,} characters)"
        line = text[start:end].replace("\t", " ")
        alone = {(start + span.start, start + span.end) for span in self._redactor.find(line)}
        first = bisect.bisect_right(spans, start, key=lambda span: span.end)
        last = bisect.bisect_left(spans, end, key=lambda span: span.start)
        # Some values are recognised only in their whole file, such as the middle of a private key
        # or a cell under a "phone" heading. The guard would miss them in a single line.
        if any((span.start, span.end) not in alone for span in spans[first:last]):
            return "(a line with personal data or a secret)"
        return line.strip()


def make_tools(folder: Folder) -> dict[str, BaseTool]:
    methods = inspect.getmembers(Tools(folder), inspect.ismethod)
    return {name: _as_tool(method) for name, method in methods if not name.startswith("_")}


def _as_tool(method: Callable[..., str]) -> BaseTool:
    @functools.wraps(method)
    def call(**arguments: object) -> str:
        try:
            return method(**arguments)
        except FolderError as error:
            raise ToolException(str(error)) from None
        except OSError as error:
            raise ToolException(f"{error.strerror}.") from None

    return StructuredTool.from_function(call, handle_tool_error=True)


def _lines_with(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int, int]]:
    """The number, start and end of each line with a match."""
    number, start, end = 1, 0, 0
    while match := pattern.search(text, end):
        number += text.count("\n", start, match.start())
        start = text.rfind("\n", 0, match.start()) + 1
        end = text.find("\n", match.end())
        end = len(text) if end < 0 else end
        yield number, start, end


def _kinds(kinds: Counter[str]) -> str:
    order = sorted(kinds, key=lambda kind: (kind != "secret", -kinds[kind], kind))
    return ", ".join(f"{kind} ×{kinds[kind]:,}" for kind in order)


def _table(total: str, notes: list[str], rows: Iterable[tuple[str, ...]], count: int) -> str:
    lines = [f"total: {total}", *(f"note: {note}" for note in notes), *map("\t".join, rows)]
    if count > MAX_ROWS:
        lines.append(f"({count - MAX_ROWS:,} more rows are counted in the total, and not listed)")
    return "\n".join(lines)
