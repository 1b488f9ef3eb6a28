"""The standard stack, in one middleware."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel

from deerflow_core._config.harness import harness_options
from deerflow_core._core.middleware import Guard
from deerflow_core._core.pipeline import Pipeline
from deerflow_core._core.policy import Policy
from deerflow_core._core.state import GuardState
from deerflow_core._delegation.approvals import flattened
from deerflow_core._delegation.lead import TaskTool
from deerflow_core._delegation.middleware import SubAgentMiddleware
from deerflow_core._delegation.registry import SubAgentRegistry
from deerflow_core._delegation.specs import Spec
from deerflow_core._errors import ConfigError
from deerflow_core._fusion.dispatcher import Dispatcher
from deerflow_core._guards.budget.middleware import TokenBudgetMiddleware
from deerflow_core._guards.loops.middleware import LoopGuardMiddleware
from deerflow_core._guards.output.middleware import ToolOutputMiddleware
from deerflow_core._guards.pii.middleware import PIIRedactionMiddleware
from deerflow_core._guards.receipts.middleware import ReceiptMiddleware
from deerflow_core._guards.shell.middleware import ShellGuardMiddleware
from deerflow_core._observers.journal import RunJournal

_OPTIONS: dict[str, type[Guard]] = {
    "receipts": ReceiptMiddleware,
    "token_budget": TokenBudgetMiddleware,
    "loop_guard": LoopGuardMiddleware,
    "pii_redaction": PIIRedactionMiddleware,
    "shell_guard": ShellGuardMiddleware,
    "tool_output": ToolOutputMiddleware,
}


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
        middleware: Iterable[AgentMiddleware[Any, Any, Any]] = (),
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
        self._own = tuple(middleware)
        for one in flattened(self._own):
            if isinstance(one, Guard):
                option = next(
                    (o for o, cls in _OPTIONS.items() if isinstance(one, cls)), "subagents"
                )
                raise ConfigError(f"Pass {one.name} as Harness({option}=...), not in `middleware`.")
        self._guards = []
        for option, cls in _OPTIONS.items():
            guard = _guard(option, cls, given[option])
            setattr(self, option, guard)
            self._guards += [guard] if guard else []
        if self.pii_redaction:
            self._own = tuple(map(self.pii_redaction._cover, self._own))
        self.subagents = _delegation(model, subagents)
        delegation = [self.subagents] if self.subagents else []
        super().__init__([*self._own, *self._guards, *delegation], timings=timings)
        self.tools = [
            tool for tool in self.tools if not any(tool is d.tools[0] for d in delegation)
        ]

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

    def _outer_layers(self) -> Sequence[Any]:
        delegation = [self.subagents] if self.subagents else []
        layers: list[Any] = [
            Policy(
                [*self._guards, *delegation], shared=self._own, repairs=True, journal=self.journal
            )
        ]
        if not self._guards:
            layers.append(Pipeline(()))
        return layers + [TaskTool(one) for one in delegation]


def _guard(option: str, cls: type[Guard], given: object) -> Guard | None:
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
