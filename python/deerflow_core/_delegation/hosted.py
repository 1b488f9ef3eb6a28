"""Sub-agents that DeerFlow's own `task` tool runs, as tasks of the lead's run.

DeerFlow gives each sub-agent a harness of its own, and runs it in a copy of the tool call's
context. That harness finds its task there, and so joins the lead's placeholders, budget and ledger.
"""

import logging
import os
import time
from collections.abc import Sequence

from deerflow_core._core.calls import Call, ModelCall, ToolCall
from deerflow_core._core.events import TaskEnded, TaskInfo
from deerflow_core._core.own_tool import TASK_TOOL
from deerflow_core._core.run import CURRENT_TASK, Run, Task, TaskLimits, TaskResult
from deerflow_core._core.stage import Stage, StageFactory
from deerflow_core._core.steps import Steps, run_effects
from deerflow_core._delegation.delegate import absorb
from deerflow_core._delegation.uncollected import UncollectedTasks
from deerflow_core._guards.budget.spending import Spending
from deerflow_core._guards.permissions.stage import InForce
from deerflow_core._host import deerflow

logger = logging.getLogger("deerflow_core")

_NO_LIMITS = TaskLimits(max_turns=None, timeout_seconds=None, tokens=(None,) * 3, warn_at=None)


class HostedTask(Task):
    def check(self, turns_taken: int | None = None) -> None:
        """The host keeps the deadline and the turns, and stops the sub-agent by itself."""


class HostedTasks(StageFactory):
    _role = "delegate"
    name = ""

    def _start(self, call: Call) -> Sequence[Stage]:
        call.run.prompt_keys |= deerflow.PROMPT_KEYS
        call.run.part(InForce).covers_hosted_agents = True
        return [_HostedStage(call.run), UncollectedTasks(call.run)]


class _HostedStage(Stage):
    def __init__(self, run: Run) -> None:
        # For each running call: its task, and the task in which the call itself is made.
        self._running: dict[object, tuple[HostedTask, Task | None]] = {}

    def after_model(self, call: ModelCall) -> None:
        if reason := call.run.record.stop_reason:
            deerflow.announce_stop(call.request.runtime, reason)

    def before_tool(self, call: ToolCall) -> None:
        if call.name != TASK_TOOL or not isinstance(agent := call.args.get("subagent_type"), str):
            return
        run = call.run
        description = run.redaction.redact_for_log(str(call.args.get("description", "")))
        info = TaskInfo(
            f"t{os.urandom(8).hex()[:15]}", agent, call.id, description, None, time.time()
        )
        task = HostedTask(
            info=info,
            parent=run,
            limits=_NO_LIMITS,
            is_compiled=False,
            is_guarded=True,
            had_tools=True,
        )
        run.part(Spending)
        for part in run.parts:
            part.start_child(task)
        # After a person's edit, this runs a second time for the same call.
        _, outer = self._running.get(call.key, (None, CURRENT_TASK.get()))
        self._running[call.key] = (task, outer)
        CURRENT_TASK.set(task)

    def after_tool(self, call: ToolCall) -> Steps[None]:
        if (task := self._leave(call)) is None or call.is_refused:
            return
        result = call.returned
        status, reason, error = deerflow.task_outcome(result.additional_kwargs if result else {})
        if call.error is not None:
            status, error = "failed", repr(call.error)
        if task.run is None and status == "completed":
            logger.warning(
                "The sub-agent %r did not join its lead's run. Either it has no DeerFlowHarness, "
                "or it was not run in a copy of the task call's context.",
                task.info.agent,
            )
        answer = result.text if result else ""
        reason = reason or task.run_record().stop_reason
        duration = time.time() - task.info.started_at
        ended = TaskEnded(task.info, task.usage(), duration, status, reason, error, answer, answer)
        yield from run_effects(call.run.emit(ended))
        handed_back = TaskResult(task=task, answer=answer, stop_reason=reason)
        absorb(handed_back, ended, call, task.info.started_at)
        task.forget_run()
        call.report("task", reason or status)
        call.child_receipts = handed_back.receipts
        call.notes += handed_back.notes

    def tool_failed(self, call: ToolCall) -> None:
        """A cancelled call has no `after_tool`. With other layers, `call` is the outermost's."""
        for key, (task, _) in list(self._running.items()):
            if task.info.tool_call_id == call.id:
                del self._running[key]
                duration = time.time() - task.info.started_at
                call.run.emit(TaskEnded(task.info, task.usage(), duration, "cancelled"))

    def _leave(self, call: ToolCall) -> HostedTask | None:
        task, outer = self._running.pop(call.key, (None, None))
        if task is not None:
            CURRENT_TASK.set(outer)
            spending = call.run.part(Spending)
            spending.account.release(task.info.id, spending.tab)
        return task
