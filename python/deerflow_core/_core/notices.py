"""Notices to the model. They are in its requests, but never among the thread's messages."""

from collections.abc import Collection, Iterable

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from deerflow_core._core.calls import ModelCall, Notice
from deerflow_core._core.events import GuardActed
from deerflow_core._core.state import PRIVATE

ANSWER_NOW = "No more tools can be used. Give your best answer now, and say what is left undone."


def insert(
    call: ModelCall,
    new: Iterable[Notice],
    names: Collection[str | None],
    messages: list[BaseMessage],
) -> list[BaseMessage]:
    """`messages` with the new notices at the end, and earlier ones of these `names` in place.

    Each stays behind the message that it first followed, which keeps the prompt cache warm.
    """
    run = call.run
    anchor = next((message.id for message in reversed(messages) if message.id), None)
    for notice in new:
        entry = [anchor, notice.name, notice.text]
        if entry not in run.notices:  # After a retry it is there already.
            run.notices.append(entry)
            run.emit(GuardActed(notice.guard, "stopped" if notice.stop_reason else "warned"))
            if anchor is not None:
                call.writes.extend(PRIVATE, "notices", [entry])

    behind: dict[str | None, list[BaseMessage]] = {}
    for anchor, name, text in run.notices:
        if name in names:
            behind.setdefault(anchor, []).append(HumanMessage(text, name=name))
    # Without an id to stand behind, a notice has no place in later requests.
    run.notices[:] = [entry for entry in run.notices if entry[0] is not None]
    last = behind.pop(None, [])
    request: list[BaseMessage] = []
    due: list[BaseMessage] = []
    for message in messages:
        if due and message.id and not isinstance(message, ToolMessage):
            request += due
            due = []
        request.append(message)
        due += behind.pop(message.id, ())
    return request + due + last
