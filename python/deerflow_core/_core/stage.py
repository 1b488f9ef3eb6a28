"""The guard interface. `docs/architecture.md` shows how to add a guard."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeVar

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import BaseMessage

from deerflow_core import _native
from deerflow_core._core.calls import (
    Ask,
    Call,
    ModelCall,
    Notice,
    Postpone,
    Reconsider,
    Refuse,
    Stop,
    ToolCall,
)
from deerflow_core._core.faults import log_fault
from deerflow_core._core.run import Part, Run
from deerflow_core._core.steps import Steps
from deerflow_core._errors import ConfigError

T = TypeVar("T")
# A hook returns its result at once, or returns steps that wait for something and then give it.
Outcome: TypeAlias = T | Steps[T]
ModelDecision: TypeAlias = Notice | Stop | Postpone | Reconsider | None
ToolDecision: TypeAlias = Refuse | Ask | None
Middleware: TypeAlias = AgentMiddleware[Any, Any, Any]
# `src/dispatch/order.rs` says what each role is for, and where it stands.
Role: TypeAlias = Literal[
    "setup",
    "delegate",
    "trim",
    "store",
    "watch",
    "record",
    "repair",
    "conceal",
    "fit",
    "limit",
    "judge",
]


class Stage(Part):
    """One guard's part in one agent's run. Only the hooks that a subclass overrides are called."""

    # By default a stage stands where its guard does.
    role: ClassVar[Role | None] = None
    # The class of the messages that `view` is given.
    viewed: ClassVar[type[BaseMessage]] = BaseMessage

    def prepare_request(self, call: ModelCall) -> None:
        """Adds to the tools or the system prompt, before anything is redacted or counted."""

    def view(self, call: ModelCall, message: Any) -> Outcome[BaseMessage | None]:
        """What the model is to see of a new message, or `None` to leave it as it is."""

    def before_model(self, call: ModelCall) -> Outcome[ModelDecision]:
        """Decides on a request, whose messages are in `call.history`."""

    def after_model(self, call: ModelCall) -> Outcome[None]:
        """Reads or replaces `call.response`. If that is `None`, the hook must not wait."""

    def before_tool(self, call: ToolCall) -> Outcome[ToolDecision]:
        """Decides on a tool call. It is called again if a person edits the arguments."""

    def after_tool(self, call: ToolCall) -> Outcome[None]:
        """Reads or edits the result. It is also called after a refusal or an error."""

    def tool_failed(self, call: ToolCall) -> None:
        """Keeps what it needs of `call.writes`, which are dropped since the step has raised."""


class StageFactory:
    """A guard as the core knows it: shared by all runs, and able to start its stages in each.

    Users subclass the guards, so these names are private, to keep them out of the way.
    """

    _role: ClassVar[Role]
    # Guards of one kind do the same job. For a public guard, this is its option in `Harness`.
    _kind: ClassVar[str | None] = None
    # What a second guard of this kind does. If it only adds checks, a spec may bring its own.
    _second: ClassVar[Literal["adds checks", "conflicts", "counts twice"]] = "conflicts"
    # The name of the messages in which this guard gives the model notices.
    _notice_name: ClassVar[str | None] = None
    # Whether this guard also runs in a compiled sub-agent that has any middleware of ours.
    _holds_in_compiled_agents: ClassVar[bool] = False
    # Whether this guard's layer is the first that a sub-agent's calls meet.
    _opens_child = False

    @property
    def name(self) -> str:
        return type(self).__name__

    def _start(self, call: Call) -> Sequence[Stage | _native.NativeStage]:
        """This guard's stages for `call.run`, of which `call` is the first to need them."""
        raise NotImplementedError

    def _edits(self, run: Run) -> object:
        """What its edits to a history's text depend on. They are reused while this stays equal."""
        return None

    def _for_child(self, run: Run) -> Self | None:
        """The guard under which the sub-agents of `run` work, if they need one."""
        return self

    def _delegated_tools(self) -> set[str]:
        """The names of the tools that this guard's sub-agents have of their own."""
        return set()

    def _around(self, middleware: Middleware) -> Middleware:
        """Someone else's middleware, or a copy of it that cannot get round this guard."""
        return middleware


class ActiveGuards(Part):
    """The guards that a run has met. Its sub-agents work under the same ones."""

    def __init__(self, run: Run) -> None:
        self.by_kind: dict[str, StageFactory] = {}
        # The middleware that the user gave to `Harness`, which sub-agents get too.
        self.middleware: Sequence[Middleware] = ()
        self._stages: dict[int, list[tuple[str, Stage | _native.NativeStage]]] = {}

    def start(self, guards: Sequence[StageFactory], call: Call) -> _native.Stages:
        """The stages of these guards."""
        self.meet(guards, call)
        return _native.Stages([s for guard in guards for s in self._stages[id(guard)]], base=Stage)

    def meet(self, guards: Sequence[StageFactory], call: Call) -> None:
        """Starts each guard once, however many layers it is in."""
        with call.run.lock:
            for guard in guards:
                first = self.by_kind.setdefault(guard._kind, guard) if guard._kind else guard
                if first is not guard and guard._second == "counts twice":
                    raise ConfigError(
                        f"This agent has both {first.name} and {guard.name}, which would count "
                        "everything twice. Keep one. Harness has its own, unless it is given "
                        f"yours as Harness({guard._kind}=...)."
                    )
            for guard in guards:
                if id(guard) not in self._stages:
                    self._stages[id(guard)] = [
                        (stage.role or guard._role, call.run.add(stage))
                        if isinstance(stage, Stage)
                        else (guard._role, stage)
                        for stage in _started(guard, call)
                    ]


def _started(guard: StageFactory, call: Call) -> Sequence[Stage | _native.NativeStage]:
    try:
        return guard._start(call)
    except Exception as error:
        if not call.observes:
            raise
        log_fault(call.run, error)
        return ()
