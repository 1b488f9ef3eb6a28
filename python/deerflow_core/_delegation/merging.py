"""What the tasks of a tool step leave for their lead's next model step to write."""

from typing import cast

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.ai import UsageMetadata, add_usage

from deerflow_core._core import results, usage
from deerflow_core._core.calls import ModelCall
from deerflow_core._core.state import PRIVATE, RUN, Record, saved
from deerflow_core._delegation.state import overwritten
from deerflow_core._host import graph

# On a result of a background tool, the ids of the tasks that its call has collected.
COLLECTED = "subagent_task_ids"
_ATTRIBUTED = "subagent_token_usage_attributed"


def write_deferred(call: ModelCall, deferred: Record) -> None:
    """Writes the values that parallel tasks left for keys with no reducer."""
    call.writes.record(PRIVATE)["parked"] = {}
    # Those of a run that ended first must not replace what the caller has sent since.
    if saved(call.channels, RUN).get("id") != call.run.record.id:
        return
    # Whatever has written such a key since, or does so in this step, is the later writer.
    plain = {key: value for key, value in deferred.items() if overwritten(value) is value}
    stale = [key for key in plain if graph.written_after(call.config, key, PRIVATE)]
    deferred = {key: value for key, value in deferred.items() if key not in stale}
    graph.drop_if_rewritten(call.config, plain)
    call.writes.update(deferred)
    call.state = {**call.state, **{key: overwritten(value) for key, value in deferred.items()}}


def merge_usage(call: ModelCall) -> None:
    """Adds the last turn's tasks to the usage of the message that collected them, as DeerFlow does.

    This is done one step late, since summarisers read the latest message's usage as the size of
    the context.
    """
    spent: dict[str | None, list[Record]] = {}
    for task in saved(call.channels, RUN).get("tasks", ()):
        # A task shares the list of its batch, or of its parent, whose record comes before its own.
        owner = task.get("batch") or task.get("parent_id")
        spent[task["id"]] = spent.setdefault(owner, []) if owner else []
        spent[task["id"]].append(task["usage"])
    marked: list[BaseMessage] = []
    used: list[Record] = []
    for message in reversed(call.thread if spent else ()):
        fields = message.additional_kwargs
        if isinstance(message, ToolMessage):
            ids = fields.get(COLLECTED) or [fields.get(results.TASK_ID)]
            tasks = [record for one in ids for record in spent.get(one, ())]
            if tasks and not fields.get(_ATTRIBUTED):
                used += tasks
                marked.append(
                    results.edited(message, additional_kwargs=fields | {_ATTRIBUTED: True})
                )
        elif isinstance(message, AIMessage):
            counts = cast(UsageMetadata, usage.total(used).counts())
            merged = add_usage(message.usage_metadata, counts)
            rewritten = [results.edited(message, usage_metadata=merged), *marked]
            # Without ids, the rewritten messages would be added and not replace these.
            if marked and all(one.id for one in rewritten):
                call.writes["messages"] = rewritten
            return
