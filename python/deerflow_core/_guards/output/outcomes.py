"""Previews a result that has the outcomes of background tasks, so that no answer hides another."""

import json
from collections.abc import Callable

from deerflow_core._core.own_tool import CHECK_TASK, WAIT_FOR_TASKS

OUTCOME_TOOLS = frozenset({CHECK_TASK, WAIT_FOR_TASKS})
_SHORTEST = 200


def preview_outcomes(
    text: str, room: int, preview_chars: int, preview: Callable[[str, int], str]
) -> str | None:
    """The same JSON, with a preview in place of each answer that does not fit its share of `room`.

    It is `None` if the text is not that JSON, or has too many tasks for the room.
    """
    try:
        document = json.loads(text)
        tasks = {f"/tasks/{at}": task for at, task in enumerate(document.get("tasks", ()))}
        answers = [
            (task, key, answer, f"{pointer}/{key}")
            for pointer, task in (tasks or {"": document}).items()
            for key in ("result", "error")
            if isinstance(answer := task.get(key), str)
        ]
    except (ValueError, RecursionError, AttributeError, TypeError):
        return None
    for task, key, _, _ in answers:
        task[key] = ""
    spare = room - len(_as_json(document))
    # The shortest come first, so that the others get the room that those do not need.
    answers.sort(key=lambda one: len(one[2]))
    for done, (task, key, answer, pointer) in enumerate(answers):
        share, size = spare // (len(answers) - done), len(_as_json(answer))
        if size > share:
            head = f"[A preview. read_output has all {len(answer):,} characters at {pointer}]\n"
            # In JSON, a quote or a line break takes two characters.
            chars = min(preview_chars, share * len(answer) // size - 2 * len(head))
            if chars < _SHORTEST:
                return None
            answer = head + preview(answer, chars)[:chars]
        task[key] = answer
        spare -= len(_as_json(answer))
    shown = _as_json(document)
    return shown if len(shown) <= room else None


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
