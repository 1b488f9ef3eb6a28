"""Reads permissions from Claude Code's settings, Deep Agents' lists and our config files."""

import difflib
import json
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from deerflow_core import _native
from deerflow_core._engines.permissions import OrderedRule, PolicyConfig, RuleList, Verdict
from deerflow_core._errors import ConfigError
from deerflow_core._support.yaml_file import Section, read_text, suggest

_VERDICTS: tuple[Verdict, ...] = ("allow", "ask", "deny")
_SETTINGS_ONLY = ("defaultMode", "additionalDirectories")
_SETTINGS_KEYS = (*_VERDICTS, *_SETTINGS_ONLY)
_DEEP_AGENTS_MODES: dict[str, Verdict] = {"allow": "allow", "interrupt": "ask", "deny": "deny"}
_NO_RULES = PolicyConfig((), (), "allow", "allow", False, False, False, (), "", "")


class Mode(NamedTuple):
    """What one of Claude Code's permission modes does with a call that no rule matches."""

    default: Verdict
    allows_reads: bool = True
    allows_edits: bool = False
    read_only: bool = False


_MODES = {
    **dict.fromkeys(("default", "manual", "auto", "delegate"), Mode("ask")),
    "acceptEdits": Mode("ask", allows_edits=True),
    "plan": Mode("ask", read_only=True),
    "dontAsk": Mode("deny"),
    "bypassPermissions": Mode("allow"),
}


class Loaded(NamedTuple):
    lists: list[RuleList]
    directories: list[str]
    mode: Mode
    project: str | None


def options_of(given: object) -> dict[str, Any]:
    """The guard's options, from its options, a settings file or its content, or a list of rules."""
    if isinstance(given, str | os.PathLike):
        return {"settings": [given]}
    if isinstance(given, Mapping):
        if "permissions" in given:
            return {"settings": [given]}
        if given.keys() & set(_SETTINGS_ONLY):
            return {"settings": [{"permissions": given}]}
        return dict(given)
    if not isinstance(given, list | tuple):
        raise TypeError(
            "permissions must be a PermissionsMiddleware, a dict of its options, the path of a "
            f"settings file or a list of FilesystemPermission, not a {type(given).__name__}"
        )
    if given and all(isinstance(one, str | os.PathLike) for one in given):
        if rule := next((one for one in given if str(one).endswith(")")), None):
            raise ConfigError(f'Say what a rule decides, as in permissions={{"deny": ["{rule}"]}}')
        return {"settings": given}
    return {"filesystem": given}


def read_option(parent: Section, key: str) -> Any:
    """A config file's `permissions` as plain data. Relative paths start at the file's folder."""
    if (given := parent.value(key)) is None:
        return None
    try:
        options = options_of(given)
    except TypeError as error:
        raise parent.error(key, str(error)) from None

    if parent.is_section(key):
        section = parent.section(key)
        options |= {name: section.texts(name, None) for name in _VERDICTS if name in options}
        options["read_only"] = section.boolean("read_only", None)

    def placed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(placed, value))
        is_path = isinstance(value, str)
        return parent.file.absolute().parent / os.path.expanduser(value) if is_path else value

    paths = ("settings", "workspace", "additional_directories")
    return {k: placed(v) if k in paths else v for k, v in options.items() if v is not None}


def rules_in(name: str, given: object) -> list[str]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    rules: list[Any] = list(given) if is_list else [None]  # type: ignore[call-overload]
    if not all(isinstance(rule, str) for rule in rules):
        raise ConfigError(f"{name} must be a list of strings, not {given!r:.200}")
    return rules


def folders_in(name: str, given: object) -> list[str]:
    items = [given] if isinstance(given, str | os.PathLike) else given
    if isinstance(items, Iterable):
        items = [os.fspath(one) if isinstance(one, os.PathLike) else one for one in items]
    return rules_in(name, items)


def load_settings(given: Any) -> Loaded:
    sources = [given] if isinstance(given, str | os.PathLike | Mapping) else list(given)
    lists: list[RuleList] = []
    directories: list[str] = []
    mode, project = "default", None
    for source in sources:
        file = None if isinstance(source, Mapping) else Path(source).expanduser().absolute()
        content = source if file is None else _json_in(file)
        where = str(file or "settings")
        try:
            section = _permissions_in(content)
            lists += _rule_lists(section, where)
            directories += rules_in("additionalDirectories", section.get(_SETTINGS_ONLY[1], ()))
            mode = section.get("defaultMode", mode)
            if not isinstance(mode, str) or mode not in _MODES:
                raise ConfigError(f"{mode!r} is no defaultMode. {suggest(mode, _MODES)}")
        except ConfigError as error:
            raise ConfigError(f"{where}: {error}") from None
        if file and file.parent.name == ".claude" and file.parent.parent != Path.home():
            project = file.parent.parent.as_posix()
    if mode == "dontAsk":
        lists = [one._replace(verdict="deny") if one.verdict == "ask" else one for one in lists]
    no_mode = Mode("allow", allows_reads=False)
    return Loaded(lists, directories, _MODES[mode] if sources else no_mode, project)


def _json_in(file: Path) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [key for key, _ in pairs if key == "permissions" or key in _VERDICTS]
        if twice := next((key for key in keys if keys.count(key) > 1), None):
            raise ValueError(f"{twice!r} is given twice, so some rules would be lost")
        return dict(pairs)

    text = read_text(file)
    try:
        return json.loads(text, object_pairs_hook=unique)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file}: is not valid JSON: {error}") from None


def _permissions_in(content: Any) -> Mapping[str, Any]:
    """The `permissions` object. Claude Code keeps adding keys, so only a near miss is an error."""
    section = content.get("permissions", {}) if isinstance(content, Mapping) else None
    if not isinstance(section, Mapping):
        raise ConfigError('expected {"permissions": {"allow": […], "deny": […]}}')
    if misplaced := next((key for key in _VERDICTS if key in content), None):
        raise ConfigError(f"{misplaced} belongs under `permissions`")
    for keys, known in ((content, ("permissions",)), (section, _SETTINGS_KEYS)):
        lowered = {name.lower(): name for name in known}
        for key in (str(key) for key in keys if key not in known):
            word = key[:100].strip().lower()
            near = difflib.get_close_matches(word, lowered, n=1, cutoff=0.75)
            if near and abs(len(word) - len(near[0])) <= 2 and not word.startswith(("_", "$", "/")):
                raise ConfigError(f"{key}: unknown key. Did you mean {lowered[near[0]]!r}?")
    return {key: value for key, value in section.items() if value is not None}


def _rule_lists(section: Mapping[str, Any], where: str) -> list[RuleList]:
    """An allow rule that means nothing here is left out, which can only make more calls ask."""
    lists = [
        RuleList(key, rules_in(key, section.get(key, ())), is_lenient=key == "allow")
        for key in _VERDICTS
    ]
    if skipped := _native.PermissionPolicy(_NO_RULES._replace(lists=lists)).skipped:
        lines = "".join(f"\n- {one}" for one in skipped)
        warnings.warn(f"{where}: these rules allow nothing:{lines}", stacklevel=5)
    return lists


def ordered_rules(given: Any) -> list[OrderedRule]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise ConfigError(f"expected a list of FilesystemPermission, not {given!r:.200}")
    rules = []
    for one in given:
        try:
            rules += _ordered(one if isinstance(one, Mapping) else getattr(one, "__dict__", {}))
        except ConfigError as error:
            raise ConfigError(f"the rule {one!r:.200}: {error}") from None
    return rules


def _ordered(fields: Mapping[str, Any]) -> list[OrderedRule]:
    if not {"operations", "paths"} <= fields.keys() <= {"operations", "paths", "mode"}:
        raise ConfigError("expected `operations`, `paths` and an optional `mode`")
    mode, operations = fields.get("mode", "allow"), rules_in("operations", fields["operations"])
    if not isinstance(mode, str) or mode not in _DEEP_AGENTS_MODES:
        raise ConfigError(f"{mode!r} is no mode. {suggest(mode, _DEEP_AGENTS_MODES)}")
    if unknown := set(operations) - {"read", "write"}:
        raise ConfigError(f"{min(unknown)!r} is no operation. Choose from: read, write.")
    return [
        OrderedRule(_DEEP_AGENTS_MODES[mode], operation == "write", path)
        for operation in operations
        for path in rules_in("paths", fields["paths"])
    ]
