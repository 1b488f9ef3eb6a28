"""Asks a person about a tool call, and holds the call to their answer.

A paused call runs again from its start, and the guards may then decide differently. LangGraph knows
an answer only by its place among the node's answers. So each question is stored beside the
checkpoint, with that place. It must be answered even if no guard asks any more, and an approval
covers only the arguments and the guards' reasons that the person saw.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from langchain.agents.middleware.types import ToolCallRequest

from deerflow_core._core.calls import Ask, Refuse, ToolCall
from deerflow_core._core.migrations import unstored_question
from deerflow_core._core.run import Part, Run
from deerflow_core._core.state import VERSION, Record, checked
from deerflow_core._host import approvals
from deerflow_core._host.graph import checkpointer
from deerflow_core._host.node import RunningNode, forget_callers_answer
from deerflow_core._host.tool_nodes import calls_of_running_node

_HOW_TO_ANSWER = (
    'Answer with one decision: {"type": "approve"}, {"type": "reject"}, or {"type": "edit", '
    '"edited_action": {"args": {...}}}.'
)
_ONE_AT_A_TIME = (
    "This call was not run. It needs a person's approval, and only one call of a reply can get "
    "that here. Make it again, alone."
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
        self.given: dict[tuple[str | None, str], dict[str, list[_Answer]]] = {}
        # By step, how it last paused. This is read before any new answer is taken.
        self.pauses: dict[str | None, tuple[Any, list[Any]]] = {}


class Reviews:
    """The questions that one layer puts about one attempt at a call, in order.

    Args:
        depth: That layer's place, counted from the outside. By default it is the call's own.
    """

    def __init__(self, call: ToolCall, depth: int | None = None) -> None:
        self._call = call
        self._node = RunningNode(call.config)
        name = f"question:{call.id}:{depth or len(list(call.layers()))}"
        written = repr(call.request.tool_call)
        known = call.run.part(_Answers)
        self._pause = known.pauses.setdefault(call.step_id, self._node.open_interrupt())
        forms = known.given.setdefault((call.step_id, name), {})
        self._answers = forms.setdefault(written, [])
        self._name = f"{name}:{list(forms).index(written)}"
        self._answers_used = 0

    def arguments_shown(self) -> dict[str, Any] | None:
        """Those of the first question, if middleware has given the call others since then."""
        question, call = self._stored(0), self._call.request.tool_call
        is_changed = question.get("name") == call["name"] and question["args"] != call["args"]
        return question["args"] if is_changed else None

    def decide(
        self, request: ToolCallRequest, questions: Sequence[Ask]
    ) -> Refuse | dict[str, Any] | None:
        """Returns a refusal, the edited arguments, or `None` if the call may go on."""
        waiting = questions
        while answer := self._next_answer(request, waiting):
            if answer.outcome != "refuse":
                self._call.report("human", answer.outcome)
            if answer.effect is not None:
                settle(questions, answer.outcome)
                return answer.effect
            waiting = [one for one in waiting if one.guard not in answer.guards]
        settle(questions, "approved")
        return None

    def _next_answer(self, request: ToolCallRequest, waiting: Sequence[Ask]) -> _Answer | None:
        if self._answers_used == len(self._answers):
            question = self._stored(len(self._answers))
            if waiting and not question and not self._may_ask():
                return _Answer([], "refuse", Refuse(_ONE_AT_A_TIME))
            if not (question := question or self._store(request, waiting)):
                return None
            outcome, effect = self._ask(request, question)
            if question["name"] == request.tool_call["name"] or isinstance(effect, Refuse):
                self._answers.append(_Answer(question["guards"], outcome, effect))
            else:  # The person allowed a call of another tool.
                self._answers.append(_Answer([], outcome, None))
        self._answers_used += 1
        return self._answers[self._answers_used - 1]

    def _may_ask(self) -> bool:
        """Calls that share a node could take each other's answers, so only the first may ask."""
        config = self._call.config
        if checkpointer(config) is None or calls_of_running_node(config) in (None, 1):
            return True
        asker = {"version": VERSION, "call": self._call.id}
        return checked("A note of who asks", self._node.first_note("asker", asker)) == asker

    def _stored(self, number: int) -> Record:
        return checked("A stored question", self._node.note_before_pause(f"{self._name}:{number}"))

    def _store(self, request: ToolCallRequest, waiting: Sequence[Ask]) -> Record:
        """Stores the next question and returns it. If there is none, the record is empty."""
        call, (interrupt, answers) = request.tool_call, self._pause
        is_unanswered = "judge" in self._call.roles and self._node.counts()[0] <= len(answers)
        details = unstored_question(call, waiting, interrupt, answers) if is_unanswered else {}
        if waiting and not details:
            details = {
                "guards": [one.guard for one in waiting],
                "subject": waiting[0].subject,
                "reasons": [one.reason for one in waiting],
                # Whatever has been answered so far was an answer to something else.
                "answer_index": self._node.collect_answers(),
            }
            if details["answer_index"]:
                forget_callers_answer(self._call.config)
        if not details:
            return {}
        question = {"version": VERSION, "name": call["name"], "args": call["args"], **details}
        self._node.leave_named_note(f"{self._name}:{len(self._answers)}", question)
        return question

    def _ask(
        self, request: ToolCallRequest, question: Record
    ) -> tuple[str, Refuse | dict[str, Any] | None]:
        """The outcome of one question, with the refusal or the edited arguments."""
        call = request.tool_call | {"name": question["name"], "args": question["args"]}
        subject = question["subject"]
        description = text = "\n".join([f"This {subject} needs approval.", *question["reasons"]])
        # Whoever asked for the answers that are passed over will ask again, after this question.
        for _ in range(self._node.counts()[0], question["answer_index"]):
            approvals.ask(call, description)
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
            # Raising would wedge the thread, since LangGraph replays the answer at each resume.
            description = f"{text}\n{_HOW_TO_ANSWER}"


def settle(questions: Sequence[Ask], outcome: str) -> None:
    """Tells the guards that asked what became of their questions."""
    for question in questions:
        if question.on_outcome is not None:
            question.on_outcome(outcome)
