"""Finds the agent files under a folder, and reads them all."""

import os
import re
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path

from deerflow_core._delegation.agent_files.keys import NoAgentError, read_agent
from deerflow_core._delegation.skills import is_skill, walk
from deerflow_core._delegation.specs import Definition
from deerflow_core._errors import ConfigError
from deerflow_core._support.yaml_file import read_text

_PRODUCTS = (".claude", ".deepagents")
_README = re.compile(r"(?i:readme)(\..*)?|README[-_].*")
_MOST_ERRORS = 20


def agent_folders(path: Path) -> list[Path]:
    """`path`, or the folders of agents in it if it is a project or a product's own folder."""
    path = path.expanduser().absolute()
    if not path.exists():
        raise ConfigError(f"there is no folder of agents at {path}")
    homes = [path] if path.name in _PRODUCTS else [path / name for name in _PRODUCTS]
    found = [home / "agents" for home in homes if (home / "agents").is_dir()]
    # The Markdown files beside `agents` are commands and rules.
    return found if found or path.name in _PRODUCTS else [path]


def skills_beside(folders: list[Path]) -> list[Path]:
    beside = (folder.parent / "skills" for folder in folders if folder.name == "agents")
    return [folder for folder in beside if folder.is_dir()]


def read_folder(root: Path, models: Collection[str]) -> dict[str, tuple[Definition, Path]]:
    """Each agent and its file, by name. One error names every file that cannot be used."""
    agents: dict[str, tuple[Definition, Path]] = {}
    errors = []
    for file in _markdown_files(root):
        try:
            if (agent := read_agent(file, models)) is None:
                continue
            _, first = agents.setdefault(agent.name, (agent, file))
            if first != file and read_text(first) != read_text(file):
                raise ConfigError(f"{file}: name: {agent.name!r} is used twice, also by {first}")
        except NoAgentError as why:
            # Documents have names such as CONTRIBUTING.md. AGENTS.md is one only at the top.
            if not file.stem.isupper() or (file.stem == "AGENTS" and file.parent != root):
                warnings.warn(f"Skipped {file}, since {why}.", stacklevel=3)
        except ConfigError as error:
            errors.append(str(error))
    if len(errors) > _MOST_ERRORS:
        errors[_MOST_ERRORS:] = [f"(and {len(errors) - _MOST_ERRORS} more files)"]
    if errors:
        raise ConfigError("\n".join(errors))
    return agents


def _markdown_files(root: Path) -> Iterator[Path]:
    if not root.is_dir():
        yield root
        return
    for folder, entries in walk(root):
        for name in () if is_skill(entries) else entries:
            stem, suffix = os.path.splitext(name)
            is_markdown = suffix.lower() in (".md", ".markdown") and not (folder / name).is_dir()
            if is_markdown and not _README.fullmatch(stem):
                yield folder / name
