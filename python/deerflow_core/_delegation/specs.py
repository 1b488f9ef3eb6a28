"""The ways to describe a sub-agent, and the one form that they all become."""

import enum
import inspect
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, Final, Literal, NotRequired, Protocol, TypeAlias, TypedDict, cast, get_args

from langchain.agents.middleware import AgentMiddleware, InterruptOnConfig
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as as_tool
from langgraph.pregel.remote import RemoteGraph

from deerflow_core._delegation.prompts import FORK_NOTE
from deerflow_core._delegation.server_graph import ServerGraph
from deerflow_core._errors import ConfigError
from deerflow_core._guards.permissions.middleware import (
    Permissions,
    PermissionsMiddleware,
    permissions_from,
)
from deerflow_core._host.approvals import check_rule
from deerflow_core._host.tools import tool_name
from deerflow_core._support.yaml_file import suggest


class Unset(enum.Enum):
    """A limit that a spec leaves to the middleware. `None` lifts the limit instead."""

    UNSET = "UNSET"


UNSET: Final = Unset.UNSET
Tool: TypeAlias = BaseTool | dict[str, Any]
Folder: TypeAlias = str | os.PathLike[str]
Mode: TypeAlias = Literal["isolated", "fork"]


class _Default(int):
    """Reads as a number, and still shows that nobody chose it."""


class _DefaultText(str):
    """The same for a text."""


_ISOLATED = cast(Mode, _DefaultText("isolated"))
# In a list of denied tools, this leaves it to `max_depth` whether the sub-agent may delegate.
TASK_BY_DEFAULT: Final = _DefaultText("task")


class _BaseSpec(TypedDict):
    name: str
    description: str
    mode: NotRequired[Mode]
    max_turns: NotRequired[int | None]
    timeout_seconds: NotRequired[float | None]
    token_limit: NotRequired[int | None]
    permissions: NotRequired[Permissions | None]


class SubAgent(_BaseSpec):
    """A sub-agent that is built for you, in the form that Deep Agents uses.

    Without `tools` or `model` it has the parent's. `skills` lists folders that hold skills.
    `max_turns` and `timeout_seconds` replace the middleware's limits, and `None` lifts them.
    With `mode="fork"` it starts from the parent's conversation.
    """

    system_prompt: NotRequired[str]
    tools: NotRequired[Sequence[Tool | Callable[..., Any]]]
    model: NotRequired[str | BaseChatModel]
    middleware: NotRequired[Sequence[AgentMiddleware[Any, Any, Any]]]
    interrupt_on: NotRequired[Mapping[str, bool | InterruptOnConfig]]
    skills: NotRequired[Sequence[Folder | tuple[Folder, str]]]
    response_format: NotRequired[Any]


class CompiledSubAgent(_BaseSpec):
    """A sub-agent that you built: any runnable whose input and result have `messages`."""

    runnable: Runnable[Any, Any]


@dataclass
class SubAgentConfig:
    """A sub-agent that picks from the parent's tools by name, in the form that DeerFlow uses.

    Args:
        tools: The names of the parent's tools that it may use. `None` allows all.
        disallowed_tools: Names taken away again. If you list `task`, it never delegates.
        skills: The names of the registry's skills that it gets. `None` gives all.
        model: A chat model, its name, or `"inherit"` for the parent's.
        max_turns: Model calls per task. If not given, the middleware's limit applies.
        timeout_seconds: Seconds per task, likewise. `None` lifts either limit.
        token_limit: Tokens per task.
        permissions: As for `Harness`. They hold beside the parent's, so they can only narrow those.
        mode: With `"fork"` it starts from the parent's conversation, and not only from its brief.
    """

    name: str
    description: str
    system_prompt: str | None = None
    _: KW_ONLY
    tools: Sequence[str] | None = None
    disallowed_tools: Sequence[str] | None = field(default_factory=lambda: [TASK_BY_DEFAULT])
    skills: Sequence[str] | None = None
    model: str | BaseChatModel = "inherit"
    max_turns: int | None = _Default(50)
    timeout_seconds: float | None = _Default(900)
    token_limit: int | None = None
    permissions: Permissions | None = None
    mode: Mode = _ISOLATED

    def __setattr__(self, name: str, value: object) -> None:
        # Our default must not hide a subclass's own attribute or property of that name.
        if not (isinstance(value, _DefaultText) and _has_own(self, name)):
            super().__setattr__(name, value)

    def __post_init__(self) -> None:
        define(self)


# Any mapping is taken, because a type checker sees neither Deep Agents' spec types nor a dict in an
# unannotated variable as one of our two dict types. `define` checks the keys.
Spec: TypeAlias = SubAgentConfig | Mapping[str, object]


class ToolPicker(Protocol):
    """Picks from the parent's tools by lists that are written in another product's terms."""

    @property
    def allowed(self) -> Sequence[object] | None: ...

    @property
    def denied(self) -> Sequence[object]: ...

    def __call__(self, tools: Sequence[Tool]) -> list[Tool]: ...

    def denies(self, tool: Tool) -> bool: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Definition:
    """A checked spec. It hashes by identity, so it can key a cache."""

    name: str
    description: str
    system_prompt: str = ""
    runnable: Runnable[Any, Any] | None = None
    tools: tuple[Tool, ...] | None = None
    allowed_tools: tuple[str, ...] | None = None
    disallowed_tools: tuple[str, ...] = ()
    # An agent file's lists, which pick among the tools that the two fields above leave.
    tool_lists: ToolPicker | None = None
    model: BaseChatModel | str | None = None
    middleware: tuple[AgentMiddleware[Any, Any, Any], ...] = ()
    interrupt_on: dict[str, bool | InterruptOnConfig] | None = None
    response_format: Any = None
    # Its own folders, or None for the registry's; then the names to take, or None for all.
    skill_sources: tuple[Path, ...] | None = ()
    skill_names: tuple[str, ...] | None = None
    max_turns: int | Unset | None = UNSET
    timeout_seconds: float | Unset | None = UNSET
    token_limit: int | None = None
    input_limit: int | None = None
    output_limit: int | None = None
    warn_at: float | None = None  # a fraction of each limit
    needs_shell: bool = False
    permissions: PermissionsMiddleware | None = None
    is_fork: bool = False
    # Once a fork is compiled, its spec's system prompt, which goes into its brief.
    instructions: str = ""

    @property
    def listing(self) -> str:
        """What the lead is told of this agent."""
        return f"{self.description} {FORK_NOTE}" if self.is_fork else self.description

    def denies(self, tool: Tool) -> bool:
        """Whether this is a tool that neither it nor any task below it may have."""
        lists = self.tool_lists
        return tool_name(tool) in self.disallowed_tools or bool(lists and lists.denies(tool))

    @property
    def may_delegate(self) -> bool:
        """Whether it gets our `task` tool where `max_depth` leaves room below it."""
        added = (tool for one in self.middleware for tool in getattr(one, "tools", ()))
        denied = (name for name in self.disallowed_tools if not isinstance(name, _DefaultText))
        taken = {*denied, *map(tool_name, (*(self.tools or ()), *added))}
        is_listed = self.allowed_tools is None or "task" in self.allowed_tools
        return self.runnable is None and is_listed and "task" not in taken

    def select_tools(self, inherited: Iterable[Tool]) -> list[Tool]:
        """Its own tools if it has any, else those of the parent's that it may use."""
        if self.tools is not None:
            return list(self.tools)
        if self.tool_lists is not None:
            inherited = self.tool_lists(list(inherited))
        return [
            tool
            for tool in inherited
            if (name := tool_name(tool)) != "task"
            and name not in self.disallowed_tools
            and (self.allowed_tools is None or name in self.allowed_tools)
        ]


def remembers(runnable: object) -> bool:
    """Whether this is a graph that keeps one state for all its calls in a thread."""
    return getattr(runnable, "checkpointer", None) is True


def define(spec: Spec) -> Definition:
    """Checks a spec of any kind."""
    if not isinstance(spec, SubAgentConfig | Mapping):
        raise TypeError(
            "a sub-agent is a SubAgent or CompiledSubAgent dict, or a SubAgentConfig; "
            f"got {type(spec).__name__}"
        )
    values: Mapping[str, Any] = vars(spec) if isinstance(spec, SubAgentConfig) else spec
    label = f"sub-agent {values['name']!r}" if "name" in values else "sub-agent"
    if isinstance(spec, SubAgentConfig):
        # A subclass may have fields of its own.
        keys = _CONFIG.keys() - {key for key in ("permissions", "mode") if _has_own(spec, key)}
        if type(spec) is not SubAgentConfig and values.get("mode") not in get_args(Mode):
            keys.discard("mode")  # Its constructor has set an attribute of that name.
        fields = _check(label, {key: values[key] for key in _CONFIG if key in keys}, _CONFIG)
        fields["skill_sources"] = None
    elif "graph_id" in values:
        fields = _on_server(label, values)
    elif "runnable" in values:
        if extra := [key for key in values if key in _DECLARED and key not in _COMPILED]:
            raise ConfigError(
                f"{label}: {extra[0]}: has no effect beside `runnable`. Set it where the "
                "runnable is built."
            )
        fields = _check(label, values, _COMPILED)
    else:
        fields = _check(label, values, _DECLARED)
    if fields.get("permissions") and isinstance(fields.get("runnable"), RemoteGraph):
        raise ConfigError(f"{label}: permissions: cannot reach a server. Set them there.")
    for key in ("name", "description"):
        if key not in fields:
            raise ConfigError(f"{label}: {key}: is required")
    return Definition(**fields)


def _on_server(label: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a spec with `graph_id`."""
    if extra := [key for key in values if key in _DECLARED and key not in _ON_SERVER]:
        raise ConfigError(
            f"{label}: {extra[0]}: has no effect beside `graph_id`. Set it in the server's graph."
        )
    fields = _check(label, values, _ON_SERVER)
    server = {key: fields.pop(key) for key in _SERVER if key in fields}
    return fields | {"runnable": ServerGraph(**server)}


def _has_own(spec: SubAgentConfig, name: str) -> bool:
    """A subclass that was written for the first release may have its own use for that name."""
    subclasses = takewhile(lambda cls: cls is not SubAgentConfig, type(spec).__mro__)
    return any(name in vars(cls) or name in inspect.get_annotations(cls) for cls in subclasses)


def check_override(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The `Definition` fields that one agent's overrides replace."""
    return _check(f"overrides[{name!r}]", values, _OVERRIDE)


# For each key: the field that it fills, if any, and the function that checks its value.
_Rules: TypeAlias = Mapping[str, tuple[str | None, Callable[[Any], Any]]]


def _check(label: str, values: Mapping[str, Any], rules: _Rules) -> dict[str, Any]:
    fields = {}
    for key, value in values.items():
        if key not in rules:
            cause = f"unknown key. {suggest(key, rules)}"
            cause = (
                "needs a `graph_id` beside it." if key in _SERVER and rules is _DECLARED else cause
            )
            raise ConfigError(f"{label}: {key}: {cause}")
        target, check = rules[key]
        try:
            checked = check(value)
        except ValueError as error:
            raise ConfigError(f"{label}: {key}: {error}") from None
        if target:
            fields[target] = checked
    return fields


def _expect(value: Any, kind: Any, words: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"expected {words}, got {type(value).__name__}")
    return value


def _list(value: Any, kind: Any, words: str) -> tuple[Any, ...]:
    if isinstance(value, str | bytes | Mapping | BaseTool) or not isinstance(value, Iterable):
        raise ValueError(f"expected a list of {words}, got {type(value).__name__}")
    return tuple(_expect(item, kind, words) for item in value)


def _optional(check: Callable[[Any], Any], default: Any = None) -> Callable[[Any], Any]:
    return lambda value: default if value is None else check(value)


def _text(value: Any) -> str:
    return str(_expect(value, str, "text"))


def _name(value: Any) -> str:
    if not value or _text(value) != value.strip() or not value.isprintable():
        raise ValueError("expected one line of text, with no space at either end")
    return _text(value)


def _names(value: Any) -> tuple[str, ...]:
    return _list(value, str, "names")


def _count(value: Any) -> int | Unset:
    if isinstance(value, _Default):
        return UNSET
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise ValueError(f"expected a whole number from 1 up, or None for no limit, got {value!r}")
    return value


def _seconds(value: Any) -> float | Unset:
    if isinstance(value, _Default):
        return UNSET
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise ValueError(f"expected a number above 0, or None for no limit, got {value!r}")
    return value


def _is_fork(mode: Any) -> bool:
    if mode not in get_args(Mode):
        raise ValueError(f"expected 'isolated' or 'fork', got {mode!r}")
    return bool(mode == "fork")


def _model(value: Any) -> Any:
    # Any runnable passes, since configurable models and fallbacks are not BaseChatModels.
    _expect(value, str | Runnable, "a chat model or its name")
    if isinstance(value, str) and not value.strip():
        raise ValueError("is empty. Use 'inherit' for the parent's model.")
    return None if isinstance(value, str) and value == "inherit" else value


def _tools(value: Any) -> tuple[Tool, ...]:
    tools: dict[str, Tool] = {}
    for item in _list(value, object, "tools"):
        if isinstance(item, str):
            raise ValueError(
                f"{item!r} is a name, not a tool. To pick the parent's tools by name, use "
                "SubAgentConfig."
            )
        if not isinstance(item, BaseTool | dict):
            function = _expect(item, Callable, "a tool, a function or a provider's tool dict")
            try:
                item = as_tool(function)
            except ValueError as error:
                raise ValueError(f"{getattr(item, '__name__', item)}: {error}") from None
        # Providers' dicts may share a type, as several MCP servers do.
        key = item.name if isinstance(item, BaseTool) else str(id(item))
        if tools.setdefault(key, item) is not item:
            raise ValueError(f"two tools are named {key!r}")
    return tuple(tools.values())


def _interrupts(value: Any) -> dict[str, Any]:
    for name, setting in _expect(value, Mapping, "a dict by tool name").items():
        _expect(name, str, "a tool's name")
        _expect(setting, bool | Mapping, f"True, False or an InterruptOnConfig for {name!r}")
        check_rule(name, setting)
    return dict(value)


def _folders(value: Any) -> tuple[Path, ...]:
    # Deep Agents also takes (folder, label) pairs.
    sources = _list(value, str | os.PathLike | tuple, "folders")
    paths = (item[0] if isinstance(item, tuple) and item else item for item in sources)
    return tuple(Path(_expect(path, str | os.PathLike, "folders")) for path in paths)


# These errors quote no value, since an address or a header may hold a key.
def _url(value: Any) -> str:
    if not re.fullmatch(r"https?://[^\s/]+(/\S*)?", _text(value), re.IGNORECASE):
        raise ValueError("expected an address that starts with http:// or https://")
    return _text(value)


def _headers(value: Any) -> dict[str, str]:
    for name, text in _expect(value, Mapping, "a dict of texts").items():
        if not (_text(text).isascii() and text.isprintable() and text == text.strip()):
            raise ValueError(f"{name}: expected one line of ASCII, with no space at either end")
    return {_name(name): text for name, text in value.items()}


def _strategy(value: Any) -> str:
    if value not in ("interrupt", "enqueue"):
        raise ValueError(f"expected 'interrupt' or 'enqueue', got {value!r}")
    return str(value)


_IDENTITY: _Rules = {"name": ("name", _name), "description": ("description", _text)}
_LIMITS: _Rules = {
    "max_turns": ("max_turns", _optional(_count)),
    "timeout_seconds": ("timeout_seconds", _optional(_seconds)),
    "token_limit": ("token_limit", _optional(_count)),
    "permissions": ("permissions", _optional(permissions_from)),
}
_OVERRIDE: _Rules = {
    **_LIMITS,
    "model": ("model", _optional(_model)),
    "skills": ("skill_names", _optional(_names)),
}
_CONFIG: _Rules = {
    **_IDENTITY,
    **_OVERRIDE,
    "mode": ("is_fork", _optional(_is_fork, False)),
    "system_prompt": ("system_prompt", _optional(_text, "")),
    "tools": ("allowed_tools", _optional(_names)),
    "disallowed_tools": ("disallowed_tools", _optional(_names, ())),
}
_COMPILED: _Rules = {
    **_IDENTITY,
    **_LIMITS,
    "mode": _CONFIG["mode"],
    "runnable": (
        "runnable",
        lambda value: _expect(value, Runnable, "a compiled graph or Runnable"),
    ),
}
_SERVER: _Rules = {
    "graph_id": ("graph_id", _name),
    "url": ("url", _optional(_url)),
    "headers": ("headers", _optional(_headers)),
    "webhook": ("webhook", _optional(_text)),
    "update_strategy": ("update_strategy", _optional(_strategy, "interrupt")),
    "notify_parent": (None, _optional(lambda value: _expect(value, bool, "True or False"))),
}
_ON_SERVER: _Rules = {**_IDENTITY, **_LIMITS, "mode": _COMPILED["mode"], **_SERVER}
_DECLARED: _Rules = {
    **_COMPILED,
    "system_prompt": _CONFIG["system_prompt"],
    "model": _CONFIG["model"],
    "tools": ("tools", _optional(_tools)),
    "middleware": (
        "middleware",
        _optional(lambda value: _list(value, AgentMiddleware, "AgentMiddleware instances"), ()),
    ),
    "interrupt_on": ("interrupt_on", _optional(_interrupts)),
    "skills": ("skill_sources", _optional(_folders, ())),
    "response_format": ("response_format", lambda value: value),
}
