"""Asks a person about a tool call, and holds the call to their answer.

A paused call runs again from its start, and the guards may then decide differently. So each
question is stored beside the checkpoint. It must be answered even if no guard asks any more, and an
approval covers only the guards whose reasons the person saw.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain.agents.middleware.types import ToolCallRequest

from deerflow_core._core.calls import Ask, Refuse, ToolCall
from deerflow_core._core.run import Part, Run
from deerflow_core._core.state import VERSION, Record, checked
from deerflow_core._host import approvals
from deerflow_core._host.node import RunningNode

_HOW_TO_ANSWER = (
    'Answer with one decision: {"type": "approve"}, {"type": "reject"}, or {"type": "edit", '
    '"edited_action": {"args": {...}}}.'
)


class _Answer(NamedTuple):
    """`effect` is the refusal, the edited arguments, or `None` for an approval."""

    guards: list[str]
    outcome: str
    effect: Refuse | dict[str, Any] | None


class _Answers(Part):
    """What people have answered in this invocation, so that a retry does not ask them again."""

    def __init__(self, run: Run) -> None:
        # By call and layer, and then by arguments, since a retry may change those.
        self.given: dict[tuple[str, str], dict[str, list[_Answer]]] = {}


class Reviews:
    """The questions that one layer puts about one attempt at a call, in order."""

    def __init__(self, call: ToolCall) -> None:
        self._call = call
        self._node = RunningNode(call.config)
        name, written = f"question:{call.id}:{len(list(call.layers()))}", call.request.tool_call
        forms = call.run.part(_Answers).given.setdefault((call.step_id, name), {})
        self._answers = forms.setdefault(repr(written), [])
        self._name = f"{name}:{list(forms).index(repr(written))}"
        self._answers_used = 0

    def decide(
        self, request: ToolCallRequest, questions: Sequence[Ask]
    ) -> Refuse | dict[str, Any] | None:
        """Returns a refusal, the edited arguments, or `None` if the call may go on."""
        waiting = questions
        while answer := self._next_answer(request, waiting):
            self._call.report("human", answer.outcome)
            if answer.effect is not None:
                settle(questions, answer.outcome)
                return answer.effect
            waiting = [one for one in waiting if one.guard not in answer.guards]
        settle(questions, "approved")
        return None

    def _next_answer(self, request: ToolCallRequest, waiting: Sequence[Ask]) -> _Answer | None:
        if self._answers_used == len(self._answers):
            if not (question := self._next_question(waiting)):
                return None
            self._answers.append(_Answer(question["guards"], *_ask(request, question)))
        self._answers_used += 1
        return self._answers[self._answers_used - 1]

    def _next_question(self, waiting: Sequence[Ask]) -> Record:
        """The question that was asked at this point before the pause, or else a new one."""
        name = f"{self._name}:{len(self._answers)}"
        question = checked("A stored question", self._node.note_before_pause(name))
        if waiting and not question:
            question = {
                "version": VERSION,
                "guards": [one.guard for one in waiting],
                "subject": waiting[0].subject,
                "reasons": [one.reason for one in waiting],
            }
            self._node.leave_named_note(name, question)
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
