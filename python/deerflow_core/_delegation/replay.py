"""Keeps a task that was stopped from starting again when its call is replayed.

A hook may retry a failed task, or ask a person about it, and then pause. LangGraph resumes by
running the call from its start, which would take the child on from its last checkpoint, and hand
it an answer that was meant for another question.
"""

from langchain_core.runnables import RunnableConfig

from deerflow_core._delegation.answer import final_answer
from deerflow_core._delegation.result import Ending
from deerflow_core._delegation.task import Delegation
from deerflow_core._errors import StateError
from deerflow_core._host.graph import checkpointer
from deerflow_core._host.node import RunningNode

VERSION = 1
_FIELDS = ("status", "stop_reason", "error", "abandoned")


def remember(config: RunnableConfig, task: Delegation, end: Ending) -> None:
    """Stores how `task` was stopped, beside the checkpoint and outside the state."""
    if checkpointer(config) is not None:
        note = {field: getattr(end, field) for field in _FIELDS}
        note |= {"version": VERSION, "calls": dict(task.counted_calls)}
        node = RunningNode(config)
        node.leave_named_note(task.info.id, note | {"subgraphs": node.counts()[2]})


def recall(config: RunnableConfig, task: Delegation) -> None:
    """Sets `task.earlier_end`, if it was stopped before the pause that its call resumes from."""
    if not task.resumed or checkpointer(config) is None:
        return
    note = RunningNode(config).note_before_pause(task.info.id)
    if note is not None and note.get("version") != VERSION:
        raise StateError(
            f"This run was paused with a task's record of version {note.get('version')!r}, and "
            f"this release reads version {VERSION}. Resume it with the release that paused it."
        )
    task.earlier_end, task.is_replayed = note, note is not None


def ending(config: RunnableConfig, task: Delegation) -> Ending | None:
    """The earlier ending again, with the work that the child's checkpoint has."""
    if (note := task.earlier_end) is None:
        return None
    task.counted_calls = dict(note["calls"])
    # The next attempt's child finds its checkpoint by counting the graphs run before it.
    RunningNode(config).skip_subgraphs(note["subgraphs"])
    answer = final_answer(task.state or {"messages": []}, brief_id=task.brief.id, finished=False)
    return Ending(answer=answer, **{field: note[field] for field in _FIELDS})
