"""Reads an agent file's front matter, which often is not valid YAML.

Claude Code writes a description without quotes, whatever it holds, and reads it back line by line.
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from deerflow_core._errors import ConfigError
from deerflow_core._support.yaml_file import Section, parse

# Blank lines and comments, such as a licence, may stand before the first fence.
_OPENING = re.compile(r"(?:\s|<!--(?s:.*?)-->)*+-{3,}[^\S\n]*\n")
_CLOSING = re.compile(r"^-{3,}[^\S\n]*$", re.MULTILINE)
_KEY = re.compile(r"""([ \t]*+)["']?([A-Za-z][\w -]{0,40}?)["']?[ \t]*+[:：=]""")
_INVISIBLE_START = re.compile(r"^[\u200b-\u200f\u2060\ufeff]+", re.MULTILINE)
_EXAMPLE_TAG = re.compile(r"</?example>")
_BLOCK_MARK = re.compile(r"\A[|>][-+]?[ \t]*\n")


def read(text: str, file: Path, is_setting: Callable[[str], bool]) -> tuple[Section, str] | None:
    """The front matter and the body, or `None` if the file has no front matter.

    `is_setting` tells a key from a line of a description, such as `user: "Hello"`.
    """
    if not (opening := _OPENING.match(text)):
        return None
    if not (closing := _CLOSING.search(text, opening.end())):
        raise ConfigError(f"{file}: the front matter has no closing `---` line")
    header = text[opening.end() : closing.start()].replace("\xa0", " ")
    # What cannot be seen in front of a key must not turn that key into text.
    header = _INVISIBLE_START.sub("", header)
    if "\x1b" in header:
        raise ConfigError(f"{file}: the front matter holds a terminal's colour codes. Remove them.")
    entries = list(_entries(header.split("\n"), is_setting))
    try:
        section = parse(header, file, reads_variables=False)
        # YAML reads a key in an example as a setting. It loses one behind a quote that is left
        # open, and one that is indented by mistake.
        is_sound = all(
            _split(lines)[0] in section and (_is_block(lines) or _has_no_key(lines, is_setting))
            for lines in entries
        )
    except ConfigError:
        is_sound = False
    if not is_sound:
        mended = (part for lines in entries for part in _mended(lines, file, is_setting))
        section = parse("\n".join(mended), file, reads_variables=False)
    return section, text[closing.end() :].strip()


def _entries(lines: list[str], is_setting: Callable[[str], bool]) -> Iterator[list[str]]:
    """The lines of each top-level key. A description goes on until the next setting."""
    quoted = _lines_in_examples(lines)
    entry: list[str] = []
    margin, in_description = None, False
    for number, line in enumerate(lines):
        key = _KEY.match(line)
        if key and margin is None:
            margin = key[1]
        is_key = key and key[1] in ("", margin) and number not in quoted
        if key and is_key and (is_setting(key[2]) or not in_description):
            if entry:
                yield entry
            entry, in_description = [line.lstrip()], key[2].lower() == "description"
        elif entry:
            entry.append(line.removeprefix(margin or ""))
    if entry:
        yield entry


def _lines_in_examples(lines: list[str]) -> set[int]:
    """Only an example that is closed counts, so that an open one cannot swallow `tools`."""
    inside: set[int] = set()
    opened = None
    for number, line in enumerate(lines):
        for tag in _EXAMPLE_TAG.findall(line):
            if tag == "</example>" and opened is not None:
                inside.update(range(opened + 1, number + 1))
            opened = number if tag == "<example>" else None
    return inside


def _split(lines: list[str]) -> tuple[str, str]:
    """An entry's key and the text of its value."""
    key = _KEY.match(lines[0])
    assert key is not None
    return key[2], "\n".join([lines[0][key.end() :].strip(), *lines[1:]]).rstrip()


def _is_block(lines: list[str]) -> bool:
    """Whether the value is quoted, is a block, or starts on the next line as a section does."""
    return _split(lines)[1].startswith(("|", ">", '"', "'", "\n", "#", "{"))


def _has_no_key(lines: list[str], is_setting: Callable[[str], bool]) -> bool:
    return not any((key := _KEY.match(line)) and is_setting(key[2]) for line in lines[1:])


def _is_valid(key: str, value: str, file: Path) -> bool:
    try:
        return len(parse(f"{key}: {value}", file)) == 1
    except ConfigError:
        return False


def _mended(lines: list[str], file: Path, is_setting: Callable[[str], bool]) -> Iterator[str]:
    """An entry as valid YAML. A value that is not valid becomes the text that was written."""
    starts = [0]
    if not (_is_block(lines) and _is_valid(*_split(lines), file)):
        # A setting that is indented by mistake still counts, since it may restrict the agent.
        quoted = _lines_in_examples(lines)
        keys = ((n, _KEY.match(line)) for n, line in enumerate(lines) if n not in quoted)
        starts = [n for n, key in keys if key and (n == 0 or is_setting(key[2]))]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        key, value = _split(lines[start:end])
        if not _is_valid(key, value, file):
            value = _BLOCK_MARK.sub("", value).strip()
            if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
                value = value[1:-1]
            value = json.dumps(value, ensure_ascii=False)
        yield f"{key}: {value}"
