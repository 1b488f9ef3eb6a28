"""Turns a config file, ours or DeerFlow's, into the options of `Harness`."""

import difflib
import os
import re
import warnings
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from langchain_core.language_models import BaseChatModel

from deerflow_core._config.guards import GuardSection, guard_sections
from deerflow_core._delegation.middleware import SubAgentMiddleware
from deerflow_core._delegation.registry import SubAgentRegistry
from deerflow_core._delegation.specs import define
from deerflow_core._errors import ConfigError
from deerflow_core._observers.journal import RunJournal
from deerflow_core._presets import PRESETS, settings_of
from deerflow_core._support.options import Readers, build, read, readers_of
from deerflow_core._support.yaml_file import Section, load

VERSION = 1
_MODES = ("enforce", "observe")

# DeerFlow has taken the plain names of these two, for limits that reach only the built-ins.
_RENAMED = {"timeout_seconds": "default_timeout_seconds", "max_turns": "default_max_turns"}
# DeerFlow's sections that look like ours, and short forms of ours that difflib would miss.
_LOOKALIKES = ("models", "token_usage")
_SHORT = {
    "budget": "token_budget",
    "loop": "loop_guard",
    "loops": "loop_guard",
    "output": "tool_output",
    "pii": "pii_redaction",
    "shell": "shell_guard",
}
# The first release ignored these at the top level, so a file may have them for someone else.
_PROTECTIVE = ("permissions", "workspace")
_LATER = ("archive", "cache_bytes", "context", "detector_cache_bytes", "keep_turns", *_PROTECTIVE)


@cache
def _registry_readers() -> Readers:
    return readers_of(SubAgentRegistry, without=("specs", "overrides", "models"))


@cache
def _delegation_readers() -> Readers:
    readers = readers_of(SubAgentMiddleware, without=("subagents", "model", "tools"))
    return {_RENAMED.get(name, name): reader for name, reader in readers.items()}


class _File(Section):
    """A top level with a single `subagents` section, whose keys we and the registry share."""

    def __init__(self, root: Section) -> None:
        super().__init__(root._values, root.file)
        given = root if root.is_section("subagents") else Section({}, root.file)
        self._subagents = given.section("subagents")

    def section(self, key: str) -> Section:
        return self._subagents if key == "subagents" else super().section(key)


def harness_options(
    path: str | os.PathLike[str],
    models: Mapping[str, BaseChatModel] | None,
    dialect: str | None,
    given: dict[str, Any],
) -> dict[str, Any]:
    """The file's settings under `given`, which are keyword arguments of `Harness`."""
    unused: list[str] = []
    root = _File(_without_namesakes(load(path), given, unused))
    _check_top_level(root)
    options = _without_delegation(root, given, {}, unused)
    options |= _delegation(root, given["model"], given.get("subagents"), models, dialect, unused)
    _warn_of(unused, root)
    return options


def section_options(
    section: Section, given: dict[str, Any], defaults: Mapping[str, dict[str, Any]]
) -> dict[str, Any]:
    """The settings in a section of a host's file under `given`, for a host that delegates itself.

    `defaults` has options by guard. No key in such a section is anyone else's, so all are checked.
    """
    _check_version(section)
    section.text("mode", None, choices=_MODES)
    section.text("preset", None, choices=PRESETS)
    section.ignore("journal", "timings", "archive", "cache_bytes", "workspace")
    section.ignore(*(name for guard in guard_sections() for name in guard.names))
    section.finish()
    unused: list[str] = []
    options = _without_delegation(section, given, defaults, unused)
    _warn_of(unused, section)
    return options


def _without_delegation(
    root: Section, given: dict[str, Any], defaults: Mapping[str, dict[str, Any]], unused: list[str]
) -> dict[str, Any]:
    options = dict(given)
    if "guards" in root:
        unused.append("guards (pass your own as from_config(guards=...))")
    if "preset" not in given:
        options["preset"] = root.text("preset", None, choices=PRESETS)
    if "workspace" not in given:
        options["workspace"] = root.path("workspace", None)
    settings = settings_of(options["preset"], options["workspace"])
    for guard in guard_sections():
        guard.check_keys(root)
        if guard.option not in given:
            base = settings.get(guard.option, {}) | defaults.get(guard.option, {})
            options[guard.option] = guard.load(root, unused, base)
    if "journal" not in given and (journal := _journal(root)):
        options["journal"] = journal
    if "timings" in root:
        options.setdefault("timings", root.boolean("timings", False))
    options.setdefault("archive", root.boolean("archive", None))
    if (cache_bytes := root.integer("cache_bytes", None, minimum=0)) is not None:
        options.setdefault("cache_bytes", cache_bytes)
    # In a file that others read too, `mode` is ours only if its value looks like one of ours.
    mode = root.value("mode")
    if isinstance(mode, str) and difflib.get_close_matches(mode[:100].lower(), _MODES, cutoff=0.7):
        options.setdefault("mode", root.text("mode", None, choices=_MODES))
    return options


def _warn_of(unused: list[str], root: Section) -> None:
    if unused:
        warnings.warn(f"{root.file}: no effect here: {', '.join(unused)}", stacklevel=4)


def _check_version(root: Section) -> None:
    if (version := root.integer("version", VERSION, minimum=1)) > VERSION:
        raise root.error(
            "version",
            f"this release reads version {VERSION}, not {version}. Upgrade deerflow-core.",
        )


def _without_namesakes(root: Section, given: dict[str, Any], unused: list[str]) -> Section:
    """`root` without what others keep under one of our later names."""
    # A file with a `preset` was written for us, so a mistake must not cost it its permissions.
    later = [key for key in _LATER if "preset" not in root or key not in _PROTECTIVE]
    ours = [key for key in root if key not in later or _has_our_form(root, key, unused)]
    # Any program may have a `workspace`. It is ours only beside one of our later keys.
    if "workspace" in ours and not {"preset", "permissions"} & {*ours, *given}:
        ours.remove("workspace")
        if os.path.isdir(root.path("workspace", "")):
            unused.append("workspace (without `preset` or `permissions: true` beside it)")
    return Section({key: root._values[key] for key in ours}, root.file)


def _has_our_form(root: Section, key: str, unused: list[str]) -> bool:
    guard = next((guard for guard in guard_sections() if guard.option == key), None)
    try:
        if guard and root.is_section(key):
            return _has_only_keys_of(guard, root.section(key), unused)
        if key == "workspace":
            return root.text(key, None) is not None
        if key == "permissions" and isinstance(value := root.value(key), str | list):
            return any(map(_is_source_of_permissions, [value] if isinstance(value, str) else value))
        if key == "cache_bytes":
            return root.integer(key, None, minimum=0) is not None
        return (bool(guard) or key == "archive") and root.boolean(key, None) is not None
    except ConfigError:
        return False


def _is_source_of_permissions(value: object) -> bool:
    """Whether this is the path of a settings file, or one of Deep Agents' rules."""
    if isinstance(value, str):
        return re.search(r"settings[^/]*\.json\Z", value) is not None
    return isinstance(value, dict) and {"operations", "paths"} <= value.keys()


def _has_only_keys_of(guard: GuardSection, section: Section, unused: list[str]) -> bool:
    """A misspelt key counts as the guard's, so that it is reported."""
    keys = guard.keys
    others = [key for key in section if not difflib.get_close_matches(key[:100], keys, cutoff=0.8)]
    if others and any(key in keys and key != "enabled" for key in section):
        unused.append(f"{guard.option} (taken for someone else's, as it has `{others[0][:40]}`)")
    return not others


def _check_top_level(root: Section) -> None:
    """Sections of others are ignored, but a mistake must not pass for one of those."""
    _check_version(root)
    ours = ["version", "preset", "model", "subagents", "journal", "timings", "mode"]
    delegation = (
        *_registry_readers(),
        *_delegation_readers(),
        "custom_agents",
        "max_total_per_run",
    )
    homes = dict.fromkeys(delegation, "subagents")
    for guard in guard_sections():
        ours += [name for name in guard.names if name not in _LATER]
        if guard.option != "permissions":  # The first release let others have all of its keys.
            homes |= dict.fromkeys(guard.keys, guard.option)
    if "preset" in root:
        ours += _PROTECTIVE
        if misplaced := next((key for key in ("allow", "ask", "deny") if key in root), None):
            raise root.error(misplaced, "belongs under `permissions`")
    for key in root:
        if key in ours or key in _LOOKALIKES or key in _LATER:
            continue
        # A key of one plain word could well be somebody else's section.
        if key in homes and ("_" in key or key == "dialect"):
            raise root.error(key, f"belongs under `{homes[key]}`")
        word = re.sub(r"[-\s]", "_", key[:100].strip().lower()).removesuffix("_middleware")
        near = difflib.get_close_matches(word, (*ours, "models"), n=1, cutoff=0.8)
        if meant := _SHORT.get(word) or next(iter(near), None):
            raise root.error(key, f"unknown key. Did you mean {meant!r}?")


def _journal(root: Section) -> RunJournal | None:
    section, key = root, "journal"
    if root.is_section(key):
        section, key = root.section(key), "url"
        section.ignore(key)
        section.finish()
        if not section:
            return None
    elif root.value(key) is None:
        return None
    url = section.required_text(key).strip()
    if url.lower() in ("false", "no", "off"):
        return None
    if url.lower() in ("true", "yes", "on"):
        raise section.error(key, "expected the path of a file, or a postgresql:// URL")
    try:
        journal = RunJournal(url)
    except ConfigError as error:
        raise section.error(key, str(error)) from None
    file = re.sub(r"(?i)^sqlite(?:\+\w+)?:///", "", url)
    if "://" in file:
        return journal
    return RunJournal(root.file.absolute().parent / os.path.expanduser(file))


def _delegation(
    root: Section,
    model: BaseChatModel | str | None,
    given: Any,
    models: Mapping[str, BaseChatModel] | None,
    dialect: str | None,
    unused: list[str],
) -> dict[str, Any]:
    """The `model` and `subagents` of the harness."""
    if isinstance(given, SubAgentMiddleware):
        if dialect not in (None, given.dialect):
            raise ConfigError("Pass dialect= to the SubAgentMiddleware that you give as subagents.")
        model = model or (None if given.model else root.text("model", None))
        return {"model": _model(root, given.registry, model, models), "subagents": given}
    is_on = root.is_section("subagents") or root.boolean("subagents", True)
    model = model or root.text("model", None)
    if given is False or not (given or (is_on and ("subagents" in root or model))):
        return {"model": None, "subagents": None}

    section = root.section("subagents")
    options = read(section, _delegation_readers())
    if isinstance(given, SubAgentRegistry):
        registry = given
    else:
        registry = _registry(root, given or (), models)
    if "max_per_run" in options and "max_total_per_run" in section:
        unused.append("subagents.max_total_per_run")
    if dialect or "subagents" in root:
        options["dialect"] = dialect or options.get("dialect", "deerflow")
    options = {key.removeprefix("default_"): value for key, value in options.items()}
    model = _model(root, registry, model, models)
    create = partial(SubAgentMiddleware, subagents=registry, model=model)
    return {"model": model, "subagents": build(section, create, options)}


def _registry(
    root: Section, specs: Any, models: Mapping[str, BaseChatModel] | None
) -> SubAgentRegistry:
    section = root.section("subagents")
    options = read(section, _registry_readers())
    if isinstance(specs, Mapping | str) or not hasattr(specs, "__iter__"):
        raise TypeError(f"expected a list of sub-agents, got one {type(specs).__name__}")
    custom = section.section("custom_agents")
    defined = [(spec, define(spec)) for spec in specs]
    added = [spec for spec, agent in defined if agent.name not in custom]
    registry = SubAgentRegistry._from_section(root, added, models=models, **options)
    for _, agent in defined:
        if agent.name in custom:
            registry._add(agent)
    return registry


def _model(
    root: Section,
    registry: SubAgentRegistry,
    model: BaseChatModel | str | None,
    models: Mapping[str, BaseChatModel] | None,
) -> BaseChatModel | None:
    """A name is looked up as a sub-agent's would be."""
    if not isinstance(model, str):
        return model
    if models and model in models:
        return models[model]
    try:
        return registry._model(define({"name": "model", "description": "", "model": model}))
    except ConfigError as error:
        cause = str(error).removeprefix("sub-agent 'model': model: ")
        where = root.locate("model") if root.text("model", None) == model else "model"
        raise ConfigError(f"{where}: {cause}") from error
