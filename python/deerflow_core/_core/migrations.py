"""Rebuilds the stored question of a thread that paused in a release which did not store them.

In that release only the shell guard could ask, and its interrupt had only the batched shape.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from deerflow_core._core.calls import Ask
from deerflow_core._core.state import Record

_GUARD = "shell"
_HEADING = "This command needs approval.\n"


def unstored_question(
    call: Mapping[str, Any], waiting: Sequence[Ask], interrupt: Any, answers: Sequence[Any]
) -> Record:
    """The next question about `call`, or an empty record if `interrupt` is not from that release.

    Args:
        interrupt: The value with which the step last paused.
        answers: Those that the step had been given by then.
    """
    match interrupt:
        case {"action_requests": [{"name": name, "args": args, "description": str(text)}]}:
            if name != call["name"] or not text.startswith(_HEADING) or "type" in interrupt:
                return {}
        case _:
            return {}
    question: Record = {"guards": [_GUARD], "subject": "command"}
    if args == call["args"]:
        return question | {"reasons": [text.removeprefix(_HEADING)], "answer_index": len(answers)}
    # The open question is about an edit, which answered the question before it.
    reasons = [one.reason for one in waiting if one.guard == _GUARD]
    for index, answer in enumerate(answers if reasons else ()):
        match answer:
            case {"decisions": [{"edited_action": {"args": edited}}]} if edited == args:
                return question | {"reasons": reasons, "answer_index": index}
    return {}
