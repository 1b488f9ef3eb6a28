"""One call of the `task` tool: it starts a task, waits for it, and turns it into a result."""

from typing import Any

from deerflow_core._core import results
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.steps import Steps
from deerflow_core._delegation import delegate, refusals, result, roster, snapshot
from deerflow_core._delegation.acceptance.criteria import criteria_in, with_criteria
from deerflow_core._delegation.background.board import Board
from deerflow_core._delegation.background.server.tasks import ServerTasks, is_on_server
from deerflow_core._delegation.deerflow_fields import with_evidence
from deerflow_core._delegation.finished import Finished, deliver
from deerflow_core._delegation.settings import Settings
from deerflow_core._host.threads import add_threads

# Calls beyond these wait in the pool's own queue, which takes no thread.
_QUEUED_THREADS = 64


def run_task(settings: Settings, call: ToolCall, arguments: dict[str, Any]) -> Steps[Any]:
    request = call.request
    agents = roster.agents(settings, call)
    if refusal := refusals.refusal(settings, call, arguments, agents):
        refusals.report(call, refusal)
        message = result.refused_message(request.tool_call, refusal.text, settings.dialect)
        call.is_refused, call.whole_content = True, message.content
        return message

    agent = agents[arguments["subagent_type"]]
    brief = arguments.get("prompt") or arguments["description"]
    description = label if (label := arguments.get("description") or "").strip() else brief
    criteria = criteria_in(arguments.get("acceptance_criteria")) or ()
    # A fork has the conversation anyway.
    needs_snapshot = arguments.get("context_mode") == "snapshot" and not agent.is_fork
    past = (yield from snapshot.take(call)) if needs_snapshot else None
    child = yield from roster.child(settings, call, agent)
    calls, slots = len(results.calls_of_turn(request)), settings.max_concurrent
    if calls > 1 and call.config.get("max_concurrency") is None:
        # Under `invoke` each task, running or queued, blocks a thread of a pool sized by CPUs.
        add_threads(call.config, calls if slots is None else min(calls, slots + _QUEUED_THREADS))
    task = delegate.start(
        settings,
        call,
        child,
        call_id=call.id,
        description=description,
        brief=with_criteria(settings.brief(agent.name, brief, request), criteria),
        state=request.state,
        stream_writer=getattr(request.runtime, "stream_writer", None),
        past=past,
    )
    collected = yield from delegate.collect(task, call)
    finished = Finished.of(task, collected, {})
    if settings.dialect == "deerflow":
        finished = yield from with_evidence(finished, criteria, task, collected)
    call.notes += finished.notes
    if settings._has_background:
        yield from call.run.part(Board).remember(call, task, finished)
        if is_on_server(agent):
            call.run.part(ServerTasks).remember(call, task, finished)
        call.notes.append(f"[task_id: {task.info.id}]")
    return deliver(call, [finished], finished.message)
