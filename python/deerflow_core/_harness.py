"""The standard stack, in one middleware."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self, TypeVar, cast, overload

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from deerflow_core._config.guards import GUARDS
from deerflow_core._config.harness import harness_options
from deerflow_core._core.events import LEAD, Observer
from deerflow_core._core.middleware import GuardMiddleware
from deerflow_core._core.run import Run
from deerflow_core._core.setup import RunSetup
from deerflow_core._core.stage import Middleware, StageFactory
from deerflow_core._core.state import RUN, GuardState
from deerflow_core._core.thread_cache import DEFAULT_BYTES
from deerflow_core._delegation.lead import TaskToolOffer
from deerflow_core._delegation.middleware import SubAgentMiddleware
from deerflow_core._delegation.registry import SubAgentRegistry
from deerflow_core._delegation.specs import Spec
from deerflow_core._engines.shell import workspace_path
from deerflow_core._errors import ConfigError
from deerflow_core._fusion.dispatcher import Dispatcher, flattened
from deerflow_core._graphs.model import wrap
from deerflow_core._graphs.model_call import Wrapping
from deerflow_core._graphs.pieces import Pieces, refuse_node_hooks
from deerflow_core._graphs.schema import extended
from deerflow_core._graphs.tool_node import GuardedToolNode
from deerflow_core._guards.archive.stage import LongThreads
from deerflow_core._guards.budget.middleware import TokenBudgetMiddleware
from deerflow_core._guards.context.middleware import ContextMiddleware
from deerflow_core._guards.custom.guard import Guard
from deerflow_core._guards.custom.stage import CustomGuards
from deerflow_core._guards.history.repair import HistoryRepair
from deerflow_core._guards.loops.middleware import LoopGuardMiddleware
from deerflow_core._guards.output.middleware import ToolOutputMiddleware
from deerflow_core._guards.permissions.middleware import Permissions, PermissionsMiddleware
from deerflow_core._guards.permissions.sources import options_of
from deerflow_core._guards.permissions.stage import INHERITED
from deerflow_core._guards.pii.middleware import PIIRedactionMiddleware
from deerflow_core._guards.receipts.middleware import ReceiptMiddleware
from deerflow_core._guards.shell.middleware import ShellGuardMiddleware
from deerflow_core._observers.journal import RunJournal
from deerflow_core._observers.journal.observer import JournalObserver
from deerflow_core._presets import Preset, Settings, combine, settings_of
from deerflow_core._support.options import Size, check, create, without_replaced

_LATER_NAMES = ("archive", "context", "permissions", "workspace")
StateT = TypeVar("StateT")
ModelT = TypeVar("ModelT", bound=Runnable[Any, Any])

_PEOPLE_SHOWN = (
    "The PIIRedactionMiddleware or Redactor that you gave replaces the settings of "
    "preset='support', so the model will see names and addresses. To keep those settings, give "
    "your options as a dict, as in pii_redaction={'allow': ['*@acme.com']}, or give your Redactor "
    "the types that you want."
)


class Harness(Dispatcher):
    """Delegation and all the guards, for an agent and every sub-agent under it.

    Each guard is `True` for the preset's settings or else its defaults, `False`, a dict of options
    that change those, or a configured instance. The attribute of the same name holds the
    instance, or `None`.

    Args:
        model: The model that sub-agents inherit. With neither this nor `subagents`, there is no
            `task` tool.
        preset: The settings that we recommend for a `"coding"` or a `"support"` agent. An instance
            given for a guard replaces the preset's settings for that guard.
        workspace: The project's folder. A write outside it and the temporary folders asks, and the
            shell guard takes commands to start there.
        permissions: It may also be the path of Claude Code's settings file, that file's content, or
            a list of Deep Agents' `FilesystemPermission`. With no rules, no workspace and no preset
            that has settings for it, this guard is left out. Under `"coding"`, an instance needs
            its own `on_secret="ask"` to keep the preset's check for secrets.
        subagents: Specs, a `SubAgentRegistry`, or a configured `SubAgentMiddleware`.
        middleware: Your own, for the whole tree. It runs outside the guards, so they check
            whatever it adds or rewrites.
        guards: Your own `Guard`s, which judge each tool call of the whole tree after ours have.
        journal: Where to record runs, tasks and usage.
        archive: Move older receipts and placeholders out of a thread's checkpoints, so that those
            do not grow with its age. By default it is on with a preset, and off without.
        cache_bytes: The most memory for remembering threads from one turn to the next. Harnesses
            with the same value share it.
        mode: With `"observe"`, nothing is changed, and the report says what would have been.
        timings: Measure each hook, for `timings()`.
    """

    state_schema = GuardState
    archive: bool
    workspace: str | None
    permissions: PermissionsMiddleware | None
    receipts: ReceiptMiddleware | None
    token_budget: TokenBudgetMiddleware | None
    context: ContextMiddleware | None
    loop_guard: LoopGuardMiddleware | None
    pii_redaction: PIIRedactionMiddleware | None
    shell_guard: ShellGuardMiddleware | None
    tool_output: ToolOutputMiddleware | None

    def __init__(
        self,
        *,
        model: BaseChatModel | str | None = None,
        preset: Preset | None = None,
        workspace: str | os.PathLike[str] | None = None,
        subagents: Iterable[Spec] | SubAgentRegistry | SubAgentMiddleware | None = None,
        middleware: Iterable[Middleware] = (),
        guards: Iterable[Guard] = (),
        journal: RunJournal | None = None,
        shell_guard: bool | ShellGuardMiddleware | Mapping[str, Any] = True,
        permissions: bool | Permissions | None = True,
        pii_redaction: bool | PIIRedactionMiddleware | Mapping[str, Any] = True,
        token_budget: bool | TokenBudgetMiddleware | Mapping[str, Any] = True,
        loop_guard: bool | LoopGuardMiddleware | Mapping[str, Any] = True,
        receipts: bool | ReceiptMiddleware | Mapping[str, Any] = True,
        tool_output: bool | ToolOutputMiddleware | Mapping[str, Any] = True,
        context: bool | ContextMiddleware | Mapping[str, Any] = True,
        archive: bool | None = None,
        cache_bytes: int = DEFAULT_BYTES,
        timings: bool = False,
        mode: Literal["enforce", "observe"] = "enforce",
    ) -> None:
        given = dict(locals())
        workspace = None if workspace is None else workspace_path(workspace)
        self._expose("workspace", workspace)
        settings = settings_of(preset, workspace)
        given["permissions"] = _permissions(permissions, settings)
        self.preset = preset
        self.mode = check("mode", Literal["enforce", "observe"], mode)
        self._observes = mode == "observe"
        if self._observes and (model is not None or subagents):
            raise ConfigError(
                'Harness(mode="observe") adds no tools, so it cannot delegate. Leave out `model` '
                "and `subagents` until you enforce."
            )
        if journal is not None and not isinstance(journal, RunJournal):
            raise TypeError(f"journal must be a RunJournal, not a {type(journal).__name__}")
        self.journal = journal
        archive = preset is not None if archive is None else check("archive", bool, archive)
        self._expose("archive", archive)
        cache_bytes = check("cache_bytes", Size, cache_bytes)
        self._long_threads = LongThreads(archives=archive, cache_bytes=cache_bytes)
        self._custom_guards = CustomGuards(guards)
        self.guards = self._custom_guards.guards
        self._own = tuple(middleware)
        for one in flattened(self._own):
            if isinstance(one, GuardMiddleware | Guard):
                option = one._kind if isinstance(one, GuardMiddleware) else "guards"
                name = type(one).__name__
                raise ConfigError(f"Pass {name} as Harness({option}=...), not in `middleware`.")
        self._guards: list[GuardMiddleware] = []
        for option, cls in GUARDS.items():
            guard = _guard(option, cls, given[option], settings.get(option, {}))
            guard = guard._in_workspace(workspace) if guard and workspace else guard
            guard = guard._for_observing() if guard and self._observes else guard
            self._expose(option, guard)
            if guard is not None:
                self._guards.append(guard)
                self._own = tuple(map(guard._around, self._own))
        is_given = preset == "support" and (
            isinstance(pii_redaction, PIIRedactionMiddleware)
            or (isinstance(pii_redaction, Mapping) and pii_redaction.get("redactor") is not None)
        )
        if is_given and self.pii_redaction and self.pii_redaction.redactor._has_default_types:
            warnings.warn(_PEOPLE_SHOWN, stacklevel=2)
        self.subagents = _delegation(model, subagents)
        if self.subagents:
            self._guards.append(self.subagents)
            _check_reach_of_guards(self.subagents, self.guards)
        super().__init__([*self._own, *self._guards], timings=timings)
        if self.subagents:  # `TaskToolOffer` adds its tools to each request instead.
            offered = set(map(id, self.subagents._delegating_tools()))
            self.tools = [tool for tool in self.tools if id(tool) not in offered]
        if self._observes:
            ours = {id(tool) for guard in self._guards for tool in guard.tools}
            self.tools = [tool for tool in self.tools if id(tool) not in ours]
        self._pieces = Pieces()

    @classmethod
    def from_config(
        cls,
        path: str | os.PathLike[str],
        *,
        model: BaseChatModel | str | None = None,
        models: Mapping[str, BaseChatModel] | None = None,
        dialect: Literal["deepagents", "deerflow"] | None = None,
        **options: Any,
    ) -> Self:
        """Builds a harness from a YAML file: ours, or a DeerFlow `config.yaml` as it is.

        Args:
            models: Chat models by the names that the file uses.
            dialect: By default the file's, else `"deerflow"` if it has a `subagents` section.
            options: Those of the constructor, which win over the file. Specs in `subagents` join
                the file's agents.
        """
        return cls(**harness_options(path, models, dialect, {"model": model, **options}))

    def extend_state(self, schema: type[StateT]) -> type[StateT]:
        """The state schema for a graph of your own: `schema` with the guards' keys added.

        All guarded agents inside such a graph, subgraphs included, share one run and its report.
        """
        return cast("type[StateT]", extended(schema, self.state_schema))

    @overload
    def wrap_model(self, model: str) -> BaseChatModel: ...
    @overload
    def wrap_model(self, model: ModelT) -> ModelT: ...
    def wrap_model(self, model: Runnable[Any, Any] | str) -> Any:
        """A copy of `model` for a graph of your own, each of whose calls passes the guards.

        If it is bound to the tools of a `tool_node`, it is offered `task` and `read_output` too.
        """
        refuse_node_hooks(self._stack.members, self.middleware)
        self._pieces.has_wrapped_a_model = True
        shared: dict[str, Any] = {"harness": self, "pieces": self._pieces}
        shared |= {"own_tools": self._own_tools(), "delegates": self.subagents is not None}
        return wrap(model, lambda plain: Wrapping(model=plain, **shared))

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """A `ToolNode` for a graph of your own, which runs `tools` and ours under the guards.

        Args:
            options: `name`, `tags`, `handle_tool_errors` and `messages_key`, as for `ToolNode`.
        """
        refuse_node_hooks(self._stack.members, self.middleware)
        if isinstance(tools, ToolNode) or options.keys() & {"wrap_tool_call", "awrap_tool_call"}:
            raise TypeError(
                "tool_node takes a list of tools. Put hooks of your own in Harness(middleware=...)."
            )
        check, observes = self._pieces.check_at_tools, self.mode == "observe"
        node = GuardedToolNode(self, tools, self._own_tools(), check, options, observes=observes)
        self._pieces.nodes.add(node)
        return node

    def _expose(self, name: str, value: object) -> None:
        """A subclass that was written for the first release may have its own use for a name."""
        if name not in _LATER_NAMES or not (name in vars(self) or hasattr(type(self), name)):
            setattr(self, name, value)

    def _own_tools(self) -> list[BaseTool]:
        return [*self.tools, *(self.subagents._delegating_tools() if self.subagents else ())]

    def _internal_guards(self) -> tuple[Sequence[StageFactory], Sequence[StageFactory]]:
        inner = self._inner_guards()
        setup = RunSetup([*inner, *self._guards], middleware=self._own, observers=self._observers())
        if self.subagents is None:
            return [setup], inner
        return [setup, TaskToolOffer(self.subagents._delegating_tools())], inner

    def _inner_guards(self) -> list[StageFactory]:
        return [HistoryRepair(), self._long_threads, INHERITED, self._custom_guards]

    def _observers(self) -> list[Callable[[Run], Observer]]:
        return [] if self.journal is None else [partial(JournalObserver, self.journal)]


def _check_reach_of_guards(subagents: SubAgentMiddleware, guards: Sequence[Guard]) -> None:
    for agent in subagents.registry._definitions() if guards else ():
        if agent.name == LEAD:
            raise ConfigError(
                f"`guards` would take the sub-agent {LEAD!r} for the lead. Rename it."
            )
        if agent.runnable is not None and RUN not in getattr(agent.runnable, "channels", ()):
            warnings.warn(
                f"The sub-agent {agent.name!r} is a runnable of your own, so `guards` do not see "
                "its tool calls unless it is built with create_agent(..., middleware=[Harness()]).",
                stacklevel=3,
            )


def _guard(
    option: str, cls: type[GuardMiddleware], given: object, settings: dict[str, Any]
) -> GuardMiddleware | None:
    if given is False:
        return None
    if given is True:
        return create(cls, **settings) if settings else cls()
    if isinstance(given, Mapping):
        return create(cls, **combine(without_replaced(cls, settings, given), given))
    if not isinstance(given, cls):
        wanted = f"True, False, a dict or a {cls.__name__}"
        raise TypeError(f"{option} must be {wanted}, not a {type(given).__name__}")
    return given


def _permissions(given: object, settings: Settings) -> object:
    """That option in one of the forms that every guard's may have."""
    if given is True or given is None:
        return "permissions" in settings
    is_final = given is False or isinstance(given, PermissionsMiddleware)
    return given if is_final else options_of(given)


def _delegation(
    model: BaseChatModel | str | None,
    subagents: Iterable[Spec] | SubAgentRegistry | SubAgentMiddleware | None,
) -> SubAgentMiddleware | None:
    if isinstance(subagents, SubAgentMiddleware):
        return subagents if model is None or subagents.model else subagents._with_model(model)
    if model is None and not subagents:
        return None
    return SubAgentMiddleware(subagents=subagents or (), model=model)
