"""Runs each of a user's guards as one stage, in the lead and in every sub-agent."""

import copy
import inspect
import re
from collections.abc import Iterable
from typing import Any, Self

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp

from deerflow_core._core import results
from deerflow_core._core.background import Await
from deerflow_core._core.calls import Ask, Call, Refuse, ToolCall
from deerflow_core._core.run import Part, Run
from deerflow_core._core.stage import Stage, StageFactory, ToolDecision
from deerflow_core._core.steps import Steps
from deerflow_core._errors import ConfigError
from deerflow_core._guards.custom.guard import Guard, GuardDecision, GuardedCall

# The report explains the verdicts under these names as those of our own guards.
_TAKEN_NAMES = {
    "budget",
    "history",
    "human",
    "loops",
    "output",
    "permissions",
    "pii",
    "receipts",
    "shell",
    "task",
    "tool",
}
# A method with such a name was meant as a hook, but would never be called.
_NOT_A_HOOK = re.compile(
    r"(?!(before|after)_tool$)a?(before|after|wrap)_(tool|model|agent)(_call)?"
)


class CustomGuards(StageFactory):
    """The guards that one `Harness` was given."""

    _role = "judge"
    _kind = "guards"
    _holds_in_compiled_agents = True

    def __init__(self, guards: Iterable[Guard]) -> None:
        if not isinstance(guards, Iterable):
            raise TypeError(f"guards must be a list, not {type(guards).__name__}")
        self.guards = tuple(guards)
        for index, guard in enumerate(self.guards):
            if isinstance(guard, type):
                raise TypeError(f"guards[{index}] is the class {guard.__name__}; pass an instance")
            if not isinstance(guard, Guard):
                raise TypeError(f"guards[{index}] is {type(guard).__name__}, not a Guard")
            cls, name = type(guard), _name_of(guard)
            if method := next(filter(_NOT_A_HOOK.fullmatch, dir(cls)), None):
                raise ConfigError(
                    f"{cls.__name__}.{method} would never be called. A guard has only before_tool "
                    "and after_tool, and each may be async."
                )
            if cls.before_tool is Guard.before_tool and cls.after_tool is Guard.after_tool:
                raise ConfigError(f"{cls.__name__} has neither before_tool nor after_tool")
            if not (isinstance(name, str) and name and name.isprintable()) or name in _TAKEN_NAMES:
                raise ConfigError(f"{cls.__name__} cannot be named {name!r}. Choose another name.")

    @property
    def name(self) -> str:
        return " + ".join(map(_name_of, self.guards))

    def _start(self, call: Call) -> list[Stage]:
        return call.run.part(_InForce).start(self.guards)

    def _for_child(self, run: Run) -> Self | None:
        return self if run.part(_InForce).guards else None


class _InForce(Part):
    """The guards that hold for one agent: its own, and those of every agent above it."""

    def __init__(self, run: Run) -> None:
        task = run.task or run.outer_task
        self.guards: dict[int, Guard] = dict(task.parent.part(_InForce).guards) if task else {}
        self._names: list[str] = []  # Of the guards that have a stage.

    def start(self, own: Iterable[Guard]) -> list[Stage]:
        """Adds `own`, and returns a stage for each guard that has none yet."""
        self.guards |= {id(guard): guard for guard in own}
        stages: list[Stage] = []
        for guard in list(self.guards.values())[len(self._names) :]:
            name = _name_of(guard)
            stages.append(_CustomStage(guard, name, namesakes=self._names.count(name)))
            self._names.append(name)
        return stages


class _CustomStage(Stage):
    """`namesakes` is the number of guards before this one that have the same name."""

    def __init__(self, guard: Guard, name: str, *, namesakes: int) -> None:
        self._guard = guard
        self._name = name
        # A name is printable, so the line break keeps this apart from any other guard's name.
        self._identity = f"{name}\n{namesakes}" if namesakes else name
        # The calls whose tool had run by the time that `after_tool` raised.
        self._done_but_failed: set[tuple[str | None, str]] = set()

    def before_tool(self, call: ToolCall) -> Steps[ToolDecision]:
        if (call.step_id, call.id) in self._done_but_failed:  # Outer middleware is retrying it.
            call.report(self._name, "refused")
            return Refuse(f"The tool ran, and then {self._name} failed. It was not run again.")
        return (yield from self._or_failure(call, self._judge(call), has_run=False))

    def after_tool(self, call: ToolCall) -> Steps[None]:
        is_repeat = (call.step_id, call.id) in self._done_but_failed
        if not is_repeat and type(self._guard).after_tool is not Guard.after_tool:
            yield from self._or_failure(call, self._show_result(call), has_run=not call.is_refused)

    def _or_failure(
        self, call: ToolCall, steps: Steps[ToolDecision], *, has_run: bool
    ) -> Steps[ToolDecision]:
        """What `steps` give. If they raise, the call fails, and a tool yet to run is refused."""
        try:
            return (yield from steps)
        except GraphBubbleUp:
            raise
        except Exception as error:
            self._fail(call, error, has_run=has_run)
            return Refuse(f"Not run, because {self._name} failed.")

    def _fail(self, call: ToolCall, error: Exception, *, has_run: bool) -> None:
        if has_run:
            self._done_but_failed.add((call.step_id, call.id))
        call.report(self._name, f"raised:{type(error).__name__}")
        if call.run.task or call.run.outer_task:
            # The lead sees only the error's text, and must know whether to delegate again.
            outcome = "had already run" if has_run else "was not run"
            cause = error
            error = RuntimeError(f"The tool {call.name} {outcome}. {self._name} raised {cause!r}.")
            error.__cause__ = cause
        call.fail(error)

    def _judge(self, call: ToolCall) -> Steps[ToolDecision]:
        name, seen = self._name, _as_seen(call)
        decision = yield from _finished(self._guard.before_tool(seen))
        # Letting the call through would be the wrong way to fail.
        if decision is None and seen._decisions:
            action = seen._decisions[-1].action
            raise TypeError(f"{name}.before_tool called call.{action}(), but did not return it")
        if decision is None:
            call.report(name, "pass")
            return None
        if not isinstance(decision, GuardDecision):
            raise TypeError(
                f"{name}.before_tool must return None, call.refuse(reason) or call.ask(reason), "
                f"not a {type(decision).__name__}"
            )
        if decision.action == "ask":
            call.report(name, "asked")
            return Ask(guard=self._identity, reason=f"{name}: {decision.reason}")
        call.report(name, "refused")
        return Refuse(f"Refused by {name}, and not run. {decision.reason}")

    def _show_result(self, call: ToolCall) -> Steps[None]:
        if call.error is not None:
            result = results.refusal(call.request.tool_call, repr(call.error))
        else:
            result = call.returned or ToolMessage("", tool_call_id=call.id, name=call.name)
            result = results.edited(result, content=copy.deepcopy(call.whole_content))
        seen = _as_seen(call)
        returned = yield from _finished(self._guard.after_tool(seen, result))
        if returned is not None or seen._decisions:
            raise TypeError(f"{self._name}.after_tool cannot change a result, or refuse a call.")


def _name_of(guard: Guard) -> str:
    return getattr(guard, "name", type(guard).__name__)


def _as_seen(call: ToolCall) -> GuardedCall:
    run = call.run
    return GuardedCall(
        name=call.name,
        args=copy.deepcopy(call.args),  # A change must not get past the guards that have judged.
        agent=run.outer_task.info.agent if run.outer_task else run.agent,
        id=call.id,
        context=getattr(call.request.runtime, "context", None),
    )


def _finished(result: Any) -> Steps[Any]:
    """What a hook returned, or if it is an async function, what awaiting that gives."""
    return (yield Await(result)) if inspect.isawaitable(result) else result
