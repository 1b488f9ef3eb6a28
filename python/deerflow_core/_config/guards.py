"""The guards' sections of a config file: our keys, and what DeerFlow's keys mean here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from deerflow_core._config.values import (
    EMPTY,
    Readers,
    boolean,
    build,
    by_name,
    choice,
    count,
    limit,
    number,
    path,
    read,
    seconds,
    secret,
    text,
    texts,
)
from deerflow_core._core.middleware import Guard
from deerflow_core._delegation.config_file import budget_thresholds
from deerflow_core._engines.pii import DEFAULT_TYPES, Redactor
from deerflow_core._engines.shell import ShellClassifier, ShellRule
from deerflow_core._engines.tokens import TokenCounter
from deerflow_core._guards.budget.middleware import TokenBudgetMiddleware
from deerflow_core._guards.loops.middleware import LoopGuardMiddleware
from deerflow_core._guards.output.middleware import ToolOutputMiddleware
from deerflow_core._guards.pii.middleware import PIIRedactionMiddleware
from deerflow_core._guards.receipts.middleware import ReceiptMiddleware
from deerflow_core._guards.shell.middleware import ShellGuardMiddleware
from deerflow_core._support.yaml_file import Section

Options = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class GuardFormat:
    """How one guard is written.

    Attributes:
        option: Its name in `Harness`, and so in the file.
        alias: DeerFlow's name for the section, if it differs.
        switches: The keys that turn it on or off.
        own: Our keys.
        theirs: DeerFlow's keys, each with the option that it sets, or `None` if it sets none.
        translate: Our options from DeerFlow's keys, given the options that our own keys set.
        opt_in: DeerFlow's keys count only beside `enabled: true`.
        disabled: What `enabled: false` leaves, as the value of the option.
    """

    option: str
    create: Callable[..., Guard]
    own: Readers
    alias: str | None = None
    switches: tuple[str, ...] = ("enabled",)
    theirs: Mapping[str, str | None] = field(default_factory=dict)
    translate: Callable[[Section, Options], Options] = lambda section, own: {}
    opt_in: bool = False
    disabled: bool = False

    @property
    def sections(self) -> tuple[str, ...]:
        return (self.option, self.alias) if self.alias else (self.option,)

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.switches, *self.own, *self.theirs)

    def check_keys(self, root: Section) -> None:
        for name in filter(root.is_section, self.sections):
            section = root.section(name)
            section.ignore(*self.keys)
            section.finish()

    def load(self, root: Section, unused: list[str]) -> Guard | bool:
        """The option for `Harness`. Keys that have no effect are added to `unused`."""
        self.check_keys(root)
        name, *shadowed = [name for name in self.sections if name in root] or [self.option]
        unused += [f"{other} (as there is {name})" for other in shadowed]
        if not root.is_section(name):
            return root.boolean(name, True)
        section = root.section(name)
        switches = read(section, dict.fromkeys(self.switches, boolean)).values()
        if not all(switches):
            return self.disabled
        own = read(section, self.own)
        theirs = [key for key in section if key in self.theirs]
        if self.opt_in and theirs and not switches and not own:
            state = "" if self.disabled else ", so that guard is off"
            unused += [f"{name}.{key} (without `enabled: true`{state})" for key in theirs]
            return self.disabled
        unused += [f"{name}.{key}" for key in theirs if self.theirs[key] in (None, *own)]
        return build(section, self.create, self.translate(section, own) | own)


def _take(options: Options, keys: Mapping[str, Any]) -> Options:
    return {key: options.pop(key) for key in keys if key in options}


_VERDICTS = ("pass", "warn", "block")
_RULE: Readers = {
    "args": texts,
    "unless": texts,
    "verdict": choice(*_VERDICTS),
    "reason": text,
    "hint": text,
}


def _rules(parent: Section, key: str) -> list[ShellRule]:
    rules = []
    for rule in parent.sections(key):
        rule.ignore("id", "command")
        options = read(rule, _RULE)
        rule.finish()
        name, command = rule.required_text("id"), rule.required_text("command")
        rules.append(ShellRule(id=name, command=command, **options))
    return rules


def _override(section: Section, key: str) -> Any:
    # A YAML 1.1 tool that rewrites the file turns a bare `off` into `false`.
    return "off" if section.value(key) is False else choice(*_VERDICTS, "off")(section, key)


_CLASSIFIER: Readers = {
    "overrides": by_name(_override),
    "rules": _rules,
    "critical_paths": texts,
    "allow_only": texts,
    "max_length": count,
}


def _shell_guard(**options: Any) -> Guard:
    classifier = ShellClassifier(**_take(options, _CLASSIFIER))
    return ShellGuardMiddleware(classifier=classifier, **options)


def _switch_or_names(section: Section, key: str) -> Any:
    is_switch = str(section.value(key)).lower() in ("true", "false")
    return boolean(section, key) if is_switch else texts(section, key)


def _restore_to(section: Section, key: str) -> Any:
    # An empty mapping names no tool; it must not fall back on the default, which is all.
    value = by_name(_switch_or_names, otherwise=_switch_or_names)(section, key)
    return {} if value is EMPTY and section.is_section(key) else value


_STRATEGY = choice("placeholder", "redact", "mask", "hash", "block")
_REDACTOR: Readers = {
    "types": texts,
    "strategy": by_name(_STRATEGY, otherwise=_STRATEGY),
    "allow": texts,
    "terms": by_name(texts, otherwise=texts),
    "patterns": by_name(text),
    "key": secret,
}
_DETECTORS = {
    "redact_email": ("email",),
    "redact_api_key": ("secret",),
    "redact_credit_card": ("credit_card",),
    "redact_phone": ("phone",),
    "redact_national_id": ("us_ssn", "cn_resident_id", "br_cpf"),
}


def _pii_redaction(**options: Any) -> Guard:
    return PIIRedactionMiddleware(redactor=Redactor(**_take(options, _REDACTOR)), **options)


def _deerflow_pii(section: Section, own: Options) -> Options:
    off = {t for key, types in _DETECTORS.items() if not section.boolean(key, True) for t in types}
    options: Options = {"types": [kind for kind in DEFAULT_TYPES if kind not in off]}
    if "key" not in own and (key := secret(section, "token_secret")) is not EMPTY:
        options["key"] = key
    return options


_CAPS = (
    *("run_limit", "run_input_limit", "run_output_limit"),
    *("thread_limit", "thread_input_limit", "thread_output_limit"),
)
_DEERFLOW_CAPS = {
    "max_tokens": "run_limit",
    "max_input_tokens": "run_input_limit",
    "max_output_tokens": "run_output_limit",
}


def _token_budget(*, encoding: str = "o200k_base", **options: Any) -> Guard:
    return TokenBudgetMiddleware(counter=TokenCounter(encoding), **options)


def _deerflow_budget(section: Section, own: Options) -> Options:
    warn, stop = budget_thresholds(section)
    caps = {ours: section.integer(key, None, minimum=1) for key, ours in _DEERFLOW_CAPS.items()}
    if section.boolean("enabled", False) and not own.keys() & _CAPS:
        caps["run_limit"] = caps["run_limit"] or 200_000
    scaled = {name: cap and max(1, round(cap * stop)) for name, cap in caps.items()}
    return {**scaled, "warn_at": warn / stop}


_NEVER = 2**32 - 1


def _deerflow_loops(section: Section, own: Options) -> Options:
    warn = own.get("warn_after", section.integer("warn_threshold", None, minimum=0))
    stop = own.get("stop_after", section.integer("hard_limit", None, minimum=0))
    # One round is no repetition yet, so the least that a threshold can mean is two.
    stop = max(5, warn or 0) if stop is None else max(stop, 2) if stop else _NEVER
    warn = min(3, stop) if warn is None else max(warn, 2) if warn else stop
    if warn > stop and "warn_threshold" in section:
        raise section.error("warn_threshold", f"must not be above the hard limit, {stop}")
    return {"warn_after": warn, "stop_after": stop}


_SYNOPSIS_CHARS = 1000


def _deerflow_output(section: Section, own: Options) -> Options:
    options: Options = {}
    if (threshold := count(section, "externalize_min_chars")) is not EMPTY:
        options["threshold"] = threshold or None
    if (overrides := by_name(count)(section, "tool_overrides")) is not EMPTY:
        options["tool_thresholds"] = {tool: chars or None for tool, chars in overrides.items()}
    if "preview_head_chars" in section or "preview_tail_chars" in section:
        head = section.integer("preview_head_chars", 2000, minimum=0)
        tail = section.integer("preview_tail_chars", 1000, minimum=0)
        options["preview_chars"] = head + tail + _SYNOPSIS_CHARS
    return options


def _deerflow_receipts(section: Section, own: Options) -> Options:
    modes = {"delegation_only": "subagents", "always": "all"}
    return {"cite": modes[section.text("receipts_render_mode", "delegation_only", choices=modes)]}


GUARDS = (
    GuardFormat(
        option="shell_guard",
        create=_shell_guard,
        own={
            **_CLASSIFIER,
            "tool_names": texts,
            "argument": by_name(text, otherwise=text),
            "on_block": choice("refuse", "ask"),
            "on_warn": choice("note", "allow", "ask", "refuse"),
            "audit_only": boolean,
        },
    ),
    GuardFormat(
        option="pii_redaction",
        create=_pii_redaction,
        own={
            **_REDACTOR,
            "restore_to": _restore_to,
            **dict.fromkeys(("restore_replies", "restore_streams", "redact_output"), boolean),
        },
        theirs={**dict.fromkeys(_DETECTORS, "types"), "token_secret": "key"},
        translate=_deerflow_pii,
        opt_in=True,
    ),
    GuardFormat(
        option="token_budget",
        create=_token_budget,
        own={
            **dict.fromkeys((*_CAPS, "subagent_limit", "context_limit"), limit),
            "warn_at": number,
            "on_limit": choice("close", "raise"),
            "encoding": choice("o200k_base", "cl100k_base"),
        },
        theirs={**_DEERFLOW_CAPS, "warn_threshold": "warn_at", "hard_stop_threshold": "run_limit"},
        translate=_deerflow_budget,
        opt_in=True,
        # In DeerFlow the switch lifts only the lead's cap: sub-agents keep theirs.
        disabled=True,
    ),
    GuardFormat(
        option="loop_guard",
        alias="loop_detection",
        create=LoopGuardMiddleware,
        own={
            "warn_after": count,
            "stop_after": count,
            "polling_seconds": number,
            "exempt_tools": texts,
        },
        theirs={
            "warn_threshold": "warn_after",
            "hard_limit": "stop_after",
            **dict.fromkeys(("window_size", "max_tracked_threads")),
            **dict.fromkeys(("tool_freq_warn", "tool_freq_hard_limit", "tool_freq_overrides")),
        },
        translate=_deerflow_loops,
    ),
    GuardFormat(
        option="receipts",
        alias="verification",
        switches=("enabled", "receipts_enabled"),
        create=ReceiptMiddleware,
        own={"key": secret, "cite": choice("subagents", "all", "none")},
        theirs={"receipts_render_mode": "cite", "judge_enabled": None, "judge_model_name": None},
        translate=_deerflow_receipts,
    ),
    GuardFormat(
        option="tool_output",
        create=ToolOutputMiddleware,
        own={
            "directory": path,
            "visible_as": text,
            "threshold": limit,
            "tool_thresholds": by_name(limit),
            "exempt_tools": texts,
            "turn_limit": limit,
            "preview_chars": count,
            "page_chars": count,
            "max_bytes": limit,
            "max_age_seconds": seconds,
        },
        theirs={
            "externalize_min_chars": "threshold",
            "tool_overrides": "tool_thresholds",
            **dict.fromkeys(("preview_head_chars", "preview_tail_chars"), "preview_chars"),
            **dict.fromkeys(("fallback_max_chars", "fallback_head_chars", "fallback_tail_chars")),
            "storage_subdir": None,
        },
        translate=_deerflow_output,
    ),
)
