"""The first stage of a stack, which tells each run what the stack holds."""

import warnings
from collections.abc import Callable, Sequence

from deerflow_core._core.calls import Call, ModelCall
from deerflow_core._core.events import Observer
from deerflow_core._core.own_tool import TASK_TOOL, OwnTool
from deerflow_core._core.run import Run, notify
from deerflow_core._core.stage import ActiveGuards, Middleware, Stage, StageFactory
from deerflow_core._host.deep_agents import takes_subagent_type


class RunSetup(StageFactory):
    """Stands outside the user's own middleware, so that a retry there loses nothing.

    Args:
        guards: These are all started at the first call, so that each can use the others' services.
        middleware: The user's own middleware, which sub-agents get too.
        observers: Each makes the observer for one run.
    """

    _role = "setup"
    name = ""

    def __init__(
        self,
        guards: Sequence[StageFactory],
        *,
        middleware: Sequence[Middleware] = (),
        observers: Sequence[Callable[[Run], Observer]] = (),
        is_child: bool = False,
    ) -> None:
        self._guards = guards
        self._middleware = middleware
        self._observers = observers
        self._opens_child = is_child

    def start_observers(self, run: Run) -> None:
        """Does so once for a lead's run. A sub-agent has its parent's."""
        with run.lock:
            if run.parent is None and self not in run.setups:
                run.setups.append(self)
                run.observers += [observe(run) for observe in self._observers]
                while run.early_events:
                    notify(run.observers, run.early_events.pop(0))

    def _start(self, call: Call) -> Sequence[Stage]:
        run, active = call.run, call.run.part(ActiveGuards)
        self.start_observers(run)
        active.middleware = self._middleware or active.middleware
        active.meet(self._guards, call)
        delegates = any(guard._role == "delegate" for guard in active.by_kind.values())
        if isinstance(call, ModelCall) and not (delegates or self._opens_child or call.observes):
            _warn_of_host_agents(call)
        return ()


def _warn_of_host_agents(call: ModelCall) -> None:
    hosts = (tool for tool in call.tools if not isinstance(tool, OwnTool))
    if any(getattr(t, "name", None) == TASK_TOOL and takes_subagent_type(t) for t in hosts):
        warnings.warn(
            "This agent has its host's task tool, whose sub-agents, general-purpose included, run "
            "unguarded. Pass model= to Harness, which then runs general-purpose itself.",
            stacklevel=1,
        )
