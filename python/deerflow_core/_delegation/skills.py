"""Skills: folders with a `SKILL.md`, put in a child's prompt or read on demand."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from deerflow_core._errors import ConfigError
from deerflow_core._support.yaml_file import parse, read_text, suggest

READ_SKILL = "read_skill"
_MANIFEST = "SKILL.md"
_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
# How skills that were written for other products refer to their own folder.
_FOLDER_VARIABLE = re.compile(r"\$\{CLAUDE_SKILL_DIR\}|\$CLAUDE_SKILL_DIR\b|\{baseDir\}")
_DOCUMENTS = (".md", ".txt")
_MAX_FOLDERS = 20_000
_MAX_LISTED = 200
# DeerFlow's groups. A later one wins a name, so that `custom` can replace `public`.
_GROUPS = {name: rank for rank, name in enumerate(("public", "custom", "integrations", "legacy"))}


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path
    has_files: bool
    has_scripts: bool
    """Whether it has a file that is no document, and so may be there to be run."""

    def whereabouts(self) -> str:
        """The path is not escaped, since the model is to copy it into commands."""
        return f"This skill's folder, where its relative paths start: {self.folder}"


def discover(sources: Iterable[Path]) -> dict[str, Skill]:
    """The skills under these folders, sorted by name. Of two with one name, the later wins."""
    skills = {}
    for source in sources:
        root = source.expanduser()
        if not root.is_dir():
            raise ConfigError(f"there is no skills folder at {root.absolute()}")
        for folder, entries in walk(root):
            if not is_skill(entries):
                continue
            try:
                skill = _read(folder.resolve(), entries)
            except ConfigError as error:
                warnings.warn(f"Skipped a skill. {error}", stacklevel=2)
            else:
                skills[skill.name] = skill
    return dict(sorted(skills.items()))


def _visible(folder: Path) -> list[str]:
    return sorted(name for name in os.listdir(folder) if not name.startswith("."))


def is_skill(entries: Iterable[str]) -> bool:
    """Whether a folder with these entries is a skill."""
    return any(name.lower() == _MANIFEST.lower() for name in entries)


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each visible folder once, with its entries. It follows links, and does not enter a skill."""
    pending, seen = [root], set()
    while pending:
        folder = pending.pop()
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        if len(seen) > _MAX_FOLDERS:
            raise ConfigError(f"{root} has over {_MAX_FOLDERS:,} folders to search")
        try:
            entries = _visible(folder)
        except OSError as error:
            warnings.warn(f"Skipped the folder {folder}: {error.strerror}", stacklevel=2)
            continue
        yield folder, entries
        if not is_skill(entries):
            entries.sort(key=lambda name: _GROUPS.get(name, len(_GROUPS)))
            pending += [folder / name for name in reversed(entries) if os.path.isdir(folder / name)]


def _read(folder: Path, entries: list[str]) -> Skill:
    file = folder / next(name for name in entries if name.lower() == _MANIFEST.lower())
    parts = _FENCE.split(read_text(file), maxsplit=2)
    if len(parts) < 3 or parts[0].strip():
        raise ConfigError(f"{file}: expected front matter between two `---` lines at the top")
    header = parse(parts[0] + parts[1], file)  # with the blank lines, to keep line numbers
    return Skill(
        name=header.required_text("name").strip(),
        description=" ".join(header.required_text("description").split()),
        body=_FOLDER_VARIABLE.sub(lambda _: str(folder), parts[2].strip("\n").rstrip()),
        folder=folder,
        has_files=len(entries) > 1,
        has_scripts=any(
            not name.startswith(".") and not name.lower().endswith(_DOCUMENTS)
            for _, _, names in os.walk(folder)
            for name in names
        ),
    )


def present(skills: Sequence[Skill], *, inline: bool, may_read: bool) -> tuple[str, list[BaseTool]]:
    """The part of a system prompt that gives these skills, and the tools that it mentions."""
    if not skills:
        return "", []
    if inline:
        lines = ["Follow these skills where they fit your task."]
        for skill in skills:
            where = f"{skill.whereabouts()}\n\n" if skill.has_files else ""
            lines.append(f'<skill name="{escape(skill.name)}">\n{where}{skill.body}\n</skill>')
        if not (may_read and any(skill.has_files for skill in skills)):
            return "\n\n".join(lines), []
        lines.append(f"Open any file that a skill refers to with `{READ_SKILL}`.")
        return "\n\n".join(lines), [_reader(skills)]
    lines = [
        f"Skills are instructions for particular kinds of work. If one fits your task, load it "
        f"with `{READ_SKILL}` before you start, and follow it.",
        "<available_skills>",
        *(
            f"<skill><name>{escape(s.name, quote=False)}</name>"
            f"<description>{escape(s.description, quote=False)}</description>"
            + (f"<folder>{s.folder}</folder></skill>" if s.has_files else "</skill>")
            for s in skills
        ),
        "</available_skills>",
    ]
    return "\n".join(lines), [_reader(skills)]


def _reader(skills: Sequence[Skill]) -> BaseTool:
    by_name = {skill.name: skill for skill in skills}

    def read_skill(name: str, path: str = _MANIFEST) -> str:
        """Read a skill's instructions, or another of its files.

        Args:
            name: The skill's name.
            path: A file to read or a folder to list, relative to the skill's folder.
        """
        if name not in by_name:
            raise ToolException(f"There is no skill {name!r}. {suggest(name, by_name)}")
        return _open(by_name[name], path)

    return StructuredTool.from_function(read_skill, parse_docstring=True, handle_tool_error=True)


def _open(skill: Skill, path: str) -> str:
    if path == _MANIFEST:
        text = skill.body or skill.description
        return f"{skill.whereabouts()}\n\n{text}" if skill.has_scripts else text
    missing = ToolException(f"The skill {skill.name!r} has no file {path!r}. Use '.' to list them.")
    try:
        # Links are resolved first, so that none leads out of the folder.
        target = (skill.folder / path).resolve(strict=True)
        if any(part.startswith(".") for part in target.relative_to(skill.folder).parts):
            raise missing
        if target.is_dir():
            names = _visible(target)
            lines = [name + "/" * (target / name).is_dir() for name in names[:_MAX_LISTED]]
            if len(names) > _MAX_LISTED:
                lines.append(f"(and {len(names) - _MAX_LISTED} more)")
            return "\n".join(lines) or "(empty folder)"
    except (OSError, ValueError, RuntimeError):
        raise missing from None
    try:
        return read_text(target) or "(empty file)"
    except ConfigError as error:
        raise ToolException(str(error).replace(str(target), path)) from None
