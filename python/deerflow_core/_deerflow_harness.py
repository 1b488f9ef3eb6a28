"""The harness that DeerFlow builds from one line of its `config.yaml`."""

import threading
import warnings
from collections.abc import Sequence
from typing import Any

from deerflow_core._config.harness import section_options
from deerflow_core._core.calls import Call
from deerflow_core._core.run import CURRENT_TASK
from deerflow_core._core.setup import RunSetup
from deerflow_core._core.stage import Stage, StageFactory
from deerflow_core._delegation.hosted import HostedTasks
from deerflow_core._errors import ConfigError
from deerflow_core._harness import Harness
from deerflow_core._host import deerflow
from deerflow_core._support.yaml_file import Section

# DeerFlow's clients read the reply from the token stream.
_DEFAULTS = {"pii_redaction": {"restore_streams": True}}
# These options change the settings of several guards, which the file then changes in turn.
_SHARED_OPTIONS = frozenset({"preset", "workspace"})

_lock = threading.Lock()
_latest: tuple[object, dict[str, Any]] = (None, {})


class DeerFlowHarness(Harness):
    """The guards for DeerFlow's lead and its own sub-agents, as one tree.

    List `deerflow_core.compat:DeerFlowHarness` under `extensions.middlewares`. The settings come
    from the `deerflow_core` section of the same file.

    Args:
        options: Those of `Harness`, for a subclass to pass. They win over the file.
    """

    def __init__(self, **options: Any) -> None:
        if options.keys() & {"model", "subagents"}:
            raise ConfigError("DeerFlow runs the sub-agents, so leave out `model` and `subagents`.")
        section, unguarded = deerflow.settings()
        shared = {key: value for key, value in options.items() if key in _SHARED_OPTIONS}
        options = _options_of(section, shared) | options
        is_redacting = options["pii_redaction"] and options.get("mode") != "observe"
        self._side_calls = _SideCallWarning(unguarded if is_redacting else [])
        self._hosted_tasks = HostedTasks()
        super().__init__(**options)

    def consume_stop_reason(self, run_id: object = None) -> str | None:
        """DeerFlow asks this as a sub-agent ends, to tell the lead that its work was cut short."""
        task = CURRENT_TASK.get()
        return task.run_record().stop_reason if task else None

    def _internal_guards(self) -> tuple[Sequence[StageFactory], Sequence[StageFactory]]:
        inner = [*self._inner_guards(), self._hosted_tasks, self._side_calls]
        guards = [*inner, *self._guards]
        return [RunSetup(guards, observers=self._observers(), is_child=True)], inner


def _options_of(section: Section, given: dict[str, Any]) -> dict[str, Any]:
    """DeerFlow builds a harness for each run and each task. They share one journal and engines."""
    global _latest
    key = (section.file.absolute(), section.contents(), given)
    with _lock:
        if key != _latest[0]:
            _latest = (key, section_options(section, given, _DEFAULTS))
        return _latest[1]


class _SideCallWarning(StageFactory):
    """Warns as a lead first runs, since DeerFlow builds a harness for each sub-agent too."""

    _role = "watch"
    name = ""

    def __init__(self, features: list[str]) -> None:
        self._features = features

    def _start(self, call: Call) -> Sequence[Stage]:
        features, self._features = self._features, []
        if features and call.run.task is None:
            warnings.warn(
                f"DeerFlow's model calls for {', '.join(features)} do not pass through middleware, "
                "so they see personal data and are outside the token budget. In config.yaml, turn "
                "each off or give it a model that may see that data.",
                stacklevel=1,
            )
        return ()
