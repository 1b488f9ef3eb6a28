"""The installed versions, compared with the requirements in this package's metadata."""

import platform
import re
from importlib import metadata

from deerflow_core._native import __version__

_ALWAYS_SHOWN = ("langchain", "langchain-core", "langgraph", "langgraph-checkpoint", "deepagents")


def version_lines() -> list[str]:
    """One line for each package that the guards depend on."""
    try:
        declared, note = metadata.requires("deerflow-core") or [], ""
    except metadata.PackageNotFoundError:
        declared, note = [], "has no package metadata, so its requirements are unknown"
    # A requirement with a marker belongs to an extra.
    matches = (re.fullmatch(r"([\w.-]+)\s*([^;]*)", requirement) for requirement in declared)
    required = {match[1]: match[2] for match in matches if match}
    rows = [("deerflow-core", __version__, note), ("Python", platform.python_version(), "")]
    rows += [_row(name, required.get(name)) for name in sorted({*_ALWAYS_SHOWN, *required})]
    return [f"{name:21} {version:9} {remark}".rstrip() for name, version, remark in rows]


def _row(name: str, required: str | None) -> tuple[str, str, str]:
    try:
        version = metadata.version(name)
    except metadata.PackageNotFoundError:
        return name, "not installed", "" if required is None else f"(required: {name}{required})"
    return name, str(version), _remark(version, required) if required else ""


def _remark(version: str, required: str) -> str:
    try:
        # LangChain depends on this package, so only a broken installation lacks it.
        from packaging.specifiers import SpecifierSet
        from packaging.version import Version

        is_supported = SpecifierSet(required).contains(Version(version), prereleases=True)
    except (ImportError, TypeError, ValueError):
        return f"could not be compared with the supported range, {required}"
    return "" if is_supported else f"is outside the supported range, {required}"
