"""Asks a person about a tool call, and holds the call to their answer.

A paused call runs again from its start, and the guards may then decide differently. So each
question is stored beside the checkpoint. It must be answered even if no guard asks any more, and an
approval covers only the guards whose reasons the person saw.
"""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware.types import ToolCallRequest

from deerflow_core._core.calls import Ask, Refuse, ToolCall
from deerflow_core._core.state import VERSION, Record, checked
from deerflow_core._host import approvals
from deerflow_core._host.node import RunningNode

_HOW_TO_ANSWER = (
    'Answer with one decision: {"type": "approve"}, {"type": "reject"}, or {"type": "edit", '
    '"edited_action": {"args": {...}}}.'
)


class Reviews:
    """The questions that one layer puts about one call, in order."""

    def __init__(self, call: ToolCall) -> None:
        self._call = call
        self._node = RunningNode(call.config)
        self._asked = 0

    def decide(
        self, request: ToolCallRequest, questions: Sequence[Ask]
    ) -> Refuse | dict[str, Any] | None:
        """Returns a refusal, the edited arguments, or `None` if the call may go on."""
        approved: set[str] = set()
        while question := self._next([one for one in questions if one.guard not in approved]):
            outcome, answer = _ask(request, question)
            self._call.report("human", outcome)
            if answer is not None:
                settle(questions, outcome)
                return answer
            approved.update(question["guards"])
        settle(questions, "approved")
        return None

    def _next(self, waiting: Sequence[Ask]) -> Record:
        """The question that was asked at this point before the pause, or else a new one."""
        name = f"question:{self._call.id}:{len(list(self._call.layers()))}:{self._asked}"
        question = checked("A stored question", self._node.note_before_pause(name))
        if waiting and not question:
            question = {
                "version": VERSION,
                "guards": [one.guard for one in waiting],
                "subject": waiting[0].subject,
                "reasons": [one.reason for one in waiting],
            }
            self._node.leave_named_note(name, question)
        self._asked += bool(question)
        return question


def settle(questions: Sequence[Ask], outcome: str) -> None:
    """Tells the guards that asked what became of their questions."""
    for question in questions:
        if question.on_outcome is not None:
            question.on_outcome(outcome)


def _ask(request: ToolCallRequest, question: Record) -> tuple[str, Refuse | dict[str, Any] | None]:
    """The outcome of one question, with the refusal or the edited arguments."""
    call, subject = request.tool_call, question["subject"]
    text = "\n".join([f"This {subject} needs approval.", *question["reasons"]])
    description = text
    while True:
        match approvals.ask(call, description):
            case {"type": "approve"}:
                return "approved", None
            case {"type": "edit", "edited_action": {"args": dict(edited)} as action}:
                if action.get("name", call["name"]) == call["name"]:
                    return "edited", edited
            case {"type": "reject", **rest}:
                reason = rest.get("message") or "Do not try it again."
                return "rejected", Refuse(
                    f"A person rejected this {subject}, and it was not run. {reason}"
                )
        # Raising would wedge the thread, since LangGraph replays the same answer at each resume.
        description = f"{text}\n{_HOW_TO_ANSWER}"
