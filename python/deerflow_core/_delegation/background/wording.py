"""What a lead is told about its background tasks. The replies have Deep Agents' shapes."""

import json
from collections.abc import Sequence
from typing import Any

from deerflow_core._core import own_tool, results
from deerflow_core._delegation.background.table import Entry, Status
from deerflow_core._delegation.finished import Finished
from deerflow_core._guards.receipts.stage import caveat

_GUIDANCE = """

## Background tasks
`start_async_task` starts a sub-agent and returns at once, so that you can work meanwhile. \
When an outcome is there, a `wait_async_tasks` call is made for you, so never poll. \
When you have nothing else to do, call `wait_async_tasks` yourself. Cancel a task whose \
result you no longer need."""
_OF_SERVERS = """ Background tasks of {names} run on a server, and go on after your answer. \
Do not wait for those if the user can do without the result for now: you are told it in a later \
turn."""

FILTERS = ["running", "pending", "waiting", "success", "error", "timeout", "cancelled", "all"]
_ID = {"type": "string", "description": "The task's id, exactly as you were given it"}
_IDS = {"type": "array", "items": {"type": "string"}}

# For each tool: its description, its required arguments and its optional ones.
TOOLS: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    own_tool.START_TASK: (
        "Start one of the sub-agents that `task` lists, in the background, and get the task's id "
        "at once. The brief must stand alone, as for `task`. You are told the outcome later.",
        {
            "description": {"type": "string", "description": "The whole brief"},
            "subagent_type": {"type": "string", "description": "The sub-agent's name"},
        },
        {},
    ),
    own_tool.CHECK_TASK: (
        "Get a task's status, and its result if it has ended. It does not wait.",
        {"task_id": _ID},
        {},
    ),
    own_tool.UPDATE_TASK: (
        "Send a message to a task's sub-agent, which keeps its conversation. A running task stops "
        "what it is doing and takes the message. A finished one, also from `task`, takes it as a "
        "follow-up. Either way it goes on in the background, under the same id.",
        {"task_id": _ID, "message": {"type": "string", "description": "What to tell or ask it"}},
        {},
    ),
    own_tool.CANCEL_TASK: (
        "Stop a background task. What it has done so far is not undone.",
        {"task_id": _ID},
        {},
    ),
    own_tool.LIST_TASKS: (
        "List your tasks, with the id, the sub-agent and the status of each.",
        {},
        {"status_filter": {"type": "string", "enum": FILTERS, "description": "By default, all"}},
    ),
    own_tool.WAIT_FOR_TASKS: (
        "Wait for background tasks to end, and get their results.",
        {},
        {
            "task_ids": _IDS | {"description": "By default, all whose outcome you lack"},
            "until": {
                "type": "string",
                "enum": ["all", "any"],
                "description": "Whether all of them must have ended (the default), or any one",
            },
            "timeout_seconds": {
                "type": "number",
                "description": "The longest wait. The tasks go on running after it",
            },
        },
    ),
}

_NOTES = {
    "pending": "It is waiting for its turn to run.",
    "waiting": "It is waiting for a person to answer.",
}
WAITING_ON_SERVER = (
    "It is waiting for a person, who answers on the task's own thread. You cannot answer for them."
)
MAY_HAVE_STARTED = "It may have started all the same, and you will be told. task_id: "
_LOST = "Its result is no longer stored."
_STOPPED = "It was stopped, since the run that started it had ended."


def guidance(agents_on_servers: Sequence[str]) -> str:
    names = ", ".join(f"`{name}`" for name in agents_on_servers)
    return _GUIDANCE + (_OF_SERVERS.format(names=names) if names else "")


def described(entry: Entry, status: Status, finished: Finished | None) -> dict[str, Any]:
    """One task, as `check_async_task` and `wait_async_tasks` show it."""
    shown: dict[str, Any] = {"status": status, "task_id": entry.id, "thread_id": entry.id}
    shown["agent"], notes = entry.agent, [_NOTES.get(status)]
    if finished is not None and finished.result is not None:
        shown["result"] = finished.result
        notes.append(caveat(finished.message.additional_kwargs.get(results.EXECUTION)))
    elif finished is not None:
        shown["error"] = finished.message.text
    elif not entry.is_open:
        notes.append(_STOPPED if status == "cancelled" else _LOST)
    if note := " ".join(filter(None, [*notes, *(finished.notes if finished else ())])):
        shown["note"] = note
    return shown


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def listing(tasks: list[tuple[Entry, Status]]) -> str:
    lines = (f"- task_id: {e.id}  agent: {e.agent}  status: {status}" for e, status in tasks)
    if not tasks:
        return "No async subagent tasks tracked."
    return "\n".join([f"{len(tasks)} tracked task(s):", *lines])
