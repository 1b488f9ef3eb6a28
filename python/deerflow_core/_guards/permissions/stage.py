"""Holds each tool call to an agent's own policy, and to that of every agent above it."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from deerflow_core._core.calls import Ask, Call, Refuse, ToolCall
from deerflow_core._core.own_tool import TASK_TOOL, UPDATE_TASK, OwnTool, task_id_in
from deerflow_core._core.run import Part, Run, Task
from deerflow_core._core.stage import Stage, StageFactory, ToolDecision
from deerflow_core._core.state import PRIVATE, saved
from deerflow_core._core.steps import Steps
from deerflow_core._core.unfinished import TASK_TABLE
from deerflow_core._engines.permissions import Objection
from deerflow_core._guards.permissions.explaining import DENIED, UNANSWERED, explain
from deerflow_core._guards.permissions.policy import Policy
from deerflow_core._guards.permissions.requests import Seen, describe
from deerflow_core._host.deep_agents import takes_subagent_type

GUARD = "permissions"


class InForce(Part):
    """The policies that hold for one agent, from the lead's to its own. All must allow a call."""

    def __init__(self, run: Run) -> None:
        task = run.task or run.outer_task
        self.policies = policies_for(task) if task else []
        # How many of them have a stage.
        self.started = 0
        # Whether the sub-agents that the host's own `task` tool starts are under them too.
        self.covers_hosted_agents = False

    def start(self, own: Iterable[Policy]) -> list[Stage]:
        """Adds `own`, and returns a stage for the policies that have none yet."""
        self.policies += [policy for policy in own if policy not in self.policies]
        first, self.started = self.started, len(self.policies)
        return [_PermissionsStage(self.policies[:], first)] if first < self.started else []


def policies_for(task: Task) -> list[Policy]:
    own = [task.permissions] if isinstance(task.permissions, Policy) else []
    return [*task.parent.part(InForce).policies, *own]


class _Inherited(StageFactory):
    """Judges the calls of a sub-agent that has no `PermissionsMiddleware`."""

    _role = "judge"
    _kind = "inherited_permissions"
    _holds_in_compiled_agents = True
    name = ""

    def _start(self, call: Call) -> list[Stage]:
        run = call.run
        return run.part(InForce).start(()) if run.task or run.outer_task else []

    def _for_child(self, run: Run) -> Self | None:
        return self if run.part(InForce).policies else None


INHERITED = _Inherited()


def objections_to(seen: Seen, policies: Sequence[Policy], first: int = 0) -> Steps[list[Objection]]:
    """The strictest objections of the policies from the `first` on.

    A policy knows the project and the mapped tools of those before it.
    """
    found: list[Objection] = []
    mapped: dict[str, Mapping[str, str]] = {}
    project = None
    for index, policy in enumerate(policies):
        mapped = {**mapped, **policy.tool_arguments}
        if index >= first:
            secrets = policy.config.on_secret != "allow"
            request, root, directory = describe(seen, mapped, secrets=secrets)
            found += yield from policy.decide(request, policy.site(root, directory, project))
        project = policy.workspace or project or policy.project
    return [one for one in found if one.verdict == "deny"] or found


class _PermissionsStage(Stage):
    def __init__(self, policies: Sequence[Policy], first: int) -> None:
        self._policies = policies
        self._first = first

    def before_tool(self, call: ToolCall) -> Steps[ToolDecision]:
        run, written = call.run, call.request.tool_call["args"]
        is_hosted = run.part(InForce).covers_hosted_agents
        args = _with_agent(call) if call.name == UPDATE_TASK else call.args
        seen = Seen(call.name, call.request.tool, args, written, run.shell_tools, is_hosted)
        found = yield from objections_to(seen, self._policies, self._first)
        for verdict in dict.fromkeys(f"{one.verdict}:{one.rule or one.cause}" for one in found):
            call.report(GUARD, run.redaction.redact_for_log(verdict))
        if not found:
            call.report(GUARD, "pass")
            _warn_of_host_agent(call)
            return None
        advice = explain(found, seen, run.redaction, advises=True)
        if found[0].verdict == "deny":
            return Refuse(f"{DENIED}\n{advice}")
        return Ask(
            # An approval covers only the stage that asked for it.
            guard=f"{GUARD}\n{self._first}" if self._first else GUARD,
            reason=explain(found, seen, run.redaction, advises=False),
            otherwise=Refuse(f"{UNANSWERED}\n{advice}"),
        )


def _with_agent(call: ToolCall) -> Mapping[str, Any]:
    """The arguments of a follow-up, with the sub-agent that it would start again."""
    wanted = task_id_in(call, call.args.get("task_id"))
    for entry in reversed(saved(call.channels, PRIVATE).get(TASK_TABLE, {}).values()):
        if wanted in (entry["id"], entry["tool_call_id"]):
            return {**call.args, "subagent_type": entry["agent"]}
    return call.args


def _warn_of_host_agent(call: ToolCall) -> None:
    """Warns if the call starts a sub-agent that no policy reaches. A `Harness` does so itself."""
    tool, run = call.request.tool, call.run
    if call.name != TASK_TOOL or run.setups or run.task or isinstance(tool, OwnTool | None):
        return
    if takes_subagent_type(tool):
        warnings.warn(
            "PermissionsMiddleware does not hold in the sub-agents of the host's task tool. Use "
            "Harness(model=..., permissions=...), which runs general-purpose itself.",
            stacklevel=1,
        )
