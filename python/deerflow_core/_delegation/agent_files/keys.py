"""Turns one agent file into a definition. A key that restricts is honoured, or is an error."""

import difflib
import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from deerflow_core._core.calls import Call
from deerflow_core._core.stage import Stage
from deerflow_core._core.steps import T
from deerflow_core._delegation.agent_files import front_matter
from deerflow_core._delegation.agent_files.tool_lists import Entry, ToolLists, entries_in
from deerflow_core._delegation.builtin import LEAD_ONLY_TOOLS
from deerflow_core._delegation.config_file import given
from deerflow_core._delegation.skills import READ_SKILL
from deerflow_core._delegation.specs import Definition, SubAgentConfig, define
from deerflow_core._errors import ConfigError
from deerflow_core._guards.permissions.middleware import PermissionsMiddleware
from deerflow_core._guards.permissions.sources import read_option
from deerflow_core._guards.permissions.stage import InForce
from deerflow_core._support.yaml_file import Section, read_text, suggest

# Keys are compared in lower case and without separators, so `max_turns` is `maxTurns`.
_SYNONYMS = {"allowedtools": "tools"}
_RESTRICTING = (
    *("tools", "disallowedTools", "permissionMode", "maxTurns", "hooks", "isolation"),
    *("permissions", "readonly", "timeout_seconds", "token_limit"),
)
_SWITCHES = {"disabled": True, "disable": True, "disablemodelinvocation": True, "enabled": False}
_REFUSED = {
    "hooks": "hooks are not run, and one may be there to block a call. Remove the key, and "
    "enforce its checks with `disallowedTools` or a Guard.",
    "isolation": "the agent would work on the lead's files, and not on a copy. Remove the key if "
    "that is acceptable.",
}
# The agent has less without these, so they are no errors.
_NOT_PROVIDED = {
    "mcpservers": "no server is started. Give its tools to the lead.",
    "memory": "the agent remembers nothing between tasks.",
}
_OTHERS = (
    *("name", "description", "model", "skills", "color", "effort", "background", "initialprompt"),
    *("version", "author", "category", "tags", "mode"),
)
# A key that we do not know is taken for a restriction if it has one of these words.
_RESTRICTING_WORD = re.compile(
    r"\b(tools?|permissions?|(dis)?allow(ed|list)?|den(y|ied|ylist)|block(ed|list)|forbid(den)?"
    r"|restrict\w*|sandbox\w*|max|limits?|timeout|budget|approvals?|interrupt|excluded?|hook)\b"
)
# Under each of these the parent's permissions decide, as they do for any sub-agent.
_PARENTS_MODES = ("default", "manual", "auto", "acceptEdits", "bypassPermissions", "inherit")
_MODEL_ALIAS = re.compile(r"(inherit|default|best|sonnet|opus|opusplan|haiku|fable)(\[\w+\])?")


def _plain(key: str) -> str:
    plain = re.sub(r"[-_ ]", "", key).lower()
    return _SYNONYMS.get(plain, plain)


_KNOWN = frozenset({*map(_plain, _RESTRICTING), *_SWITCHES, *_NOT_PROVIDED, *_OTHERS})


class NoAgentError(Exception):
    """The file describes no agent."""


class AgentFilePermissions(PermissionsMiddleware):
    """Each of a file's policies must allow a call. An agent takes one middleware of each name."""

    def __init__(self, guards: Iterable[PermissionsMiddleware]) -> None:
        super().__init__()
        self._policies = [guard._policy for guard in guards]

    def _start(self, call: Call) -> list[Stage]:
        return call.run.part(InForce).start(self._policies)


def read_agent(file: Path, models: Collection[str]) -> Definition | None:
    """The file's agent, or `None` if it is turned off. `models` has the names that were given."""
    found = front_matter.read(read_text(file), file, _is_setting)
    if found is None:
        raise NoAgentError("it has no front matter between two `---` lines at the top")
    header = _Header(found[0])
    if not any(key in header.keys for key in ("name", "description", "tools", "model")):
        raise NoAgentError("its front matter has no name or description")
    section, key = header.section, header.key
    if any(section.boolean(key(name), None) is off for name, off in _SWITCHES.items()):
        return None
    header.check_keys()

    allowed = header.entries("tools") if "tools" in header.keys else None
    lists = ToolLists(allowed, header.entries("disallowedtools"))
    guards = [
        header.at("tools", lists.allowing_guard),
        header.at("disallowedtools", lists.denying_guard),
        header.read_only_guard(),
    ]
    named = {entry.name for entry in allowed or ()} | ({"task"} if lists.offers("Agent") else set())
    # As a plain `str`, `task` is withheld at any depth.
    withheld = [str(name) for name in LEAD_ONLY_TOOLS if name not in named]
    if Entry("Skill") in lists.denied:
        withheld.append(READ_SKILL)
    has_all_skills = "skills" not in header.keys and lists.offers("Skill")
    own_name = file.absolute().parent.name if file.stem.upper() == "AGENTS" else file.stem
    name = section.text(key("name"), own_name.removesuffix(".agent")).strip()
    values: dict[str, Any] = given(
        name=unicodedata.normalize("NFC", name),  # macOS takes the accents in a file's name apart.
        # Claude Code writes the line breaks of a description as a backslash and an `n`.
        description=section.required_text(key("description")).replace("\\n", "\n").strip(),
        system_prompt=found[1],
        disallowed_tools=withheld,
        skills=None if has_all_skills else section.texts(key("skills"), []),
        model=_model(section.text(key("model"), "inherit").strip(), models),
        max_turns=section.integer(key("maxturns"), None, minimum=1),
        timeout_seconds=section.number(key("timeoutseconds"), None, minimum=0.001),
        # Other products have a `mode` too, with values of their own.
        mode="fork" if section.value(key("mode")) == "fork" else None,
        token_limit=section.integer(key("tokenlimit"), None, minimum=1),
        permissions=read_option(section, key("permissions")),
    )
    agent = header.at("", lambda: define(SubAgentConfig(**values)))
    # As middleware, the guards hold even if an override replaces `permissions`.
    middleware = (AgentFilePermissions(filter(None, guards)),) if any(guards) else ()
    return replace(agent, tool_lists=lists, middleware=middleware)


def _model(name: str, models: Collection[str]) -> str:
    """An alias or a display name means the parent's model, unless `models` has it."""
    if known := next((one for one in (name, name.lower()) if one in models), None):
        return known
    return "inherit" if " " in name or _MODEL_ALIAS.fullmatch(name.lower()) else name


def _is_setting(key: str) -> bool:
    """Prose, such as `Useful tools:` or `Memory:`, has a space or a capital where no key does."""
    is_prose = " " in key or key[0].isupper()
    if is_prose:
        return _plain(key) in map(_plain, (*_RESTRICTING, "name", "description"))
    return _plain(key) in _KNOWN or _may_restrict(key)


def _may_restrict(key: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-_]", " ", key).lower()
    near = difflib.get_close_matches(_plain(key)[:100], map(_plain, _RESTRICTING), 1, 0.8)
    return bool(near or _RESTRICTING_WORD.search(words))


class _Header:
    """A file's front matter, whose keys may be spelt in several ways."""

    def __init__(self, section: Section) -> None:
        self.section = section
        self.keys: dict[str, str] = {}
        for written in section:
            first = self.keys.setdefault(_plain(written), written)
            if first != written and _plain(written) in _KNOWN:
                raise section.error(written, f"says the same as {first!r}. Keep one.")

    def key(self, plain: str) -> str:
        """The key as the file spells it."""
        return self.keys.get(plain, plain)

    def at(self, plain: str, function: Callable[[], T]) -> T:
        """Calls `function`, and names the file and the key in its error."""
        try:
            return function()
        except ConfigError as error:
            raise self.section.error(self.key(plain), str(error)) from None

    def check_keys(self) -> None:
        for plain, written in self.keys.items():
            if plain in _REFUSED and self._is_set(written):
                raise self.section.error(written, f"cannot be honoured: {_REFUSED[plain]}")
            if plain in _NOT_PROVIDED and self._is_set(written):
                where = self.section.locate(written)
                warnings.warn(f"{where}: is ignored, so {_NOT_PROVIDED[plain]}", stacklevel=2)
            if plain not in _KNOWN and _may_restrict(written):
                cause = "is not known, and seems to restrict the agent. Remove it, or rename it."
                raise self.section.error(written, f"{cause} {suggest(written, _RESTRICTING)}")

    def entries(self, plain: str) -> tuple[Entry, ...]:
        value = self.section.value(self.key(plain))
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str | None) for item in items):
            raise self.section.error(self.key(plain), "expected names, in a list or with commas")
        # YAML has split `[Agent(a, b)]` at its comma.
        return self.at(plain, lambda: entries_in(", ".join(filter(None, items))))

    def read_only_guard(self) -> PermissionsMiddleware | None:
        key = self.key("permissionmode")
        mode = self.section.text(key, "default").strip()
        if _plain(mode) == "dontask":
            cause = "what the parent's permissions ask about would be asked, and not refused."
            raise self.section.error(key, f"'dontAsk' cannot be honoured: {cause}")
        if _plain(mode) not in ("plan", *map(_plain, _PARENTS_MODES)):
            hint = suggest(mode, ("plan", *_PARENTS_MODES))
            raise self.section.error(key, f"{mode!r:.60} cannot be honoured. {hint}")
        if _plain(mode) == "plan" or self.section.boolean(self.key("readonly"), False):
            return PermissionsMiddleware(read_only=True, allow=["WebSearch", "WebFetch"])
        return None

    def _is_set(self, written: str) -> bool:
        return self.section.value(written) not in (None, False, "", "none", [], {})
