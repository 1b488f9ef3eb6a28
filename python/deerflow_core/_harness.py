"""The standard stack, in one middleware."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self

from langchain_core.language_models import BaseChatModel

from deerflow_core._config.guards import GUARDS
from deerflow_core._config.harness import harness_options
from deerflow_core._core.events import LEAD
from deerflow_core._core.middleware import GuardMiddleware
from deerflow_core._core.setup import RunSetup
from deerflow_core._core.stage import Middleware, StageFactory
from deerflow_core._core.state import RUN, GuardState
from deerflow_core._delegation.lead import TaskToolOffer
from deerflow_core._delegation.middleware import SubAgentMiddleware
from deerflow_core._delegation.registry import SubAgentRegistry
from deerflow_core._delegation.specs import Spec
from deerflow_core._errors import ConfigError
from deerflow_core._fusion.dispatcher import Dispatcher, flattened
from deerflow_core._guards.budget.middleware import TokenBudgetMiddleware
from deerflow_core._guards.custom.guard import Guard
from deerflow_core._guards.custom.stage import CustomGuards
from deerflow_core._guards.history.repair import HistoryRepair
from deerflow_core._guards.loops.middleware import LoopGuardMiddleware
from deerflow_core._guards.output.middleware import ToolOutputMiddleware
from deerflow_core._guards.pii.middleware import PIIRedactionMiddleware
from deerflow_core._guards.receipts.middleware import ReceiptMiddleware
from deerflow_core._guards.shell.middleware import ShellGuardMiddleware
from deerflow_core._observers.journal import RunJournal
from deerflow_core._observers.journal.observer import JournalObserver


class Harness(Dispatcher):
    """Delegation and all the guards, for an agent and every sub-agent under it.

    Each guard is `True` for its defaults, `False`, or a configured instance. The attribute of the
    same name holds the instance, or `None`.

    Args:
        model: The model that sub-agents inherit. With neither this nor `subagents`, there is no
            `task` tool.
        subagents: Specs, a `SubAgentRegistry`, or a configured `SubAgentMiddleware`.
        middleware: Your own, for the whole tree. It runs outside the guards, so they check
            whatever it adds or rewrites.
        guards: Your own `Guard`s, which judge each tool call of the whole tree after ours have.
        journal: Where to record runs, tasks and usage.
        timings: Measure each hook, for `timings()`.
    """

    state_schema = GuardState
    receipts: ReceiptMiddleware | None
    token_budget: TokenBudgetMiddleware | None
    loop_guard: LoopGuardMiddleware | None
    pii_redaction: PIIRedactionMiddleware | None
    shell_guard: ShellGuardMiddleware | None
    tool_output: ToolOutputMiddleware | None

    def __init__(
        self,
        *,
        model: BaseChatModel | str | None = None,
        subagents: Iterable[Spec] | SubAgentRegistry | SubAgentMiddleware | None = None,
        middleware: Iterable[Middleware] = (),
        guards: Iterable[Guard] = (),
        journal: RunJournal | None = None,
        shell_guard: bool | ShellGuardMiddleware = True,
        pii_redaction: bool | PIIRedactionMiddleware = True,
        token_budget: bool | TokenBudgetMiddleware = True,
        loop_guard: bool | LoopGuardMiddleware = True,
        receipts: bool | ReceiptMiddleware = True,
        tool_output: bool | ToolOutputMiddleware = True,
        timings: bool = False,
    ) -> None:
        given = locals()
        if journal is not None and not isinstance(journal, RunJournal):
            raise TypeError(f"journal must be a RunJournal, not a {type(journal).__name__}")
        self.journal = journal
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
            setattr(self, option, guard := _guard(option, cls, given[option]))
            if guard is not None:
                self._guards.append(guard)
                self._own = tuple(map(guard._around, self._own))
        self.subagents = _delegation(model, subagents)
        if self.subagents:
            self._guards.append(self.subagents)
            _check_reach_of_guards(self.subagents, self.guards)
        super().__init__([*self._own, *self._guards], timings=timings)
        if self.subagents:  # `TaskToolOffer` adds that tool to each request instead.
            self.tools = [tool for tool in self.tools if tool is not self.subagents.tools[0]]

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

    def _internal_guards(self) -> tuple[Sequence[StageFactory], Sequence[StageFactory]]:
        inner = [HistoryRepair(), self._custom_guards]
        observers = [] if self.journal is None else [partial(JournalObserver, self.journal)]
        setup = RunSetup([*inner, *self._guards], middleware=self._own, observers=observers)
        return [setup, TaskToolOffer(self.subagents.tools[0])] if self.subagents else [setup], inner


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


def _guard(option: str, cls: type[GuardMiddleware], given: object) -> GuardMiddleware | None:
    if isinstance(given, bool):
        return cls() if given else None
    if not isinstance(given, cls):
        raise TypeError(
            f"{option} must be True, False or a {cls.__name__}, not a {type(given).__name__}"
        )
    return given


def _delegation(
    model: BaseChatModel | str | None,
    subagents: Iterable[Spec] | SubAgentRegistry | SubAgentMiddleware | None,
) -> SubAgentMiddleware | None:
    if isinstance(subagents, SubAgentMiddleware):
        return subagents if model is None or subagents.model else subagents._with_model(model)
    if model is None and not subagents:
        return None
    return SubAgentMiddleware(subagents=subagents or (), model=model)
