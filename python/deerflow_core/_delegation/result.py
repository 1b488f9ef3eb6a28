"""How a task ended, and the tool result that says so in either dialect."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.errors import ParentCommand

from deerflow_core._core import results, usage
from deerflow_core._core.closing import STAND_IN
from deerflow_core._core.run import TURN_CAPPED, StopTask
from deerflow_core._core.state import Record
from deerflow_core._delegation.answer import Answer, final_answer
from deerflow_core._delegation.supervise import Outcome
from deerflow_core._delegation.task import Delegation
from deerflow_core._errors import PIIBlockedError, TokenBudgetError
from deerflow_core._host.agent_factory import is_stop_notice

_CAPS = {
    "token_capped": "token budget",
    TURN_CAPPED: "turn budget",
    "loop_capped": "repeated tool-call loop",
}
_CUT = "\n\n[The sub-agent's answer was cut off, most likely at its output limit. It is not final.]"
PARENT_ENDED = "Cancelled with the task that started it"
_BY_USER = "Cancelled by user"
_ABANDONED = "The call that it was making was abandoned, and may still take effect."


@dataclass(frozen=True)
class Ending:
    status: str
    answer: Answer
    stop_reason: str | None = None
    error: str | None = None
    abandoned: bool = False


def ending(task: Delegation, outcome: Outcome[Any]) -> Ending:
    brief_id, error = task.brief.id, outcome.error
    if outcome.state == "completed":
        answer = final_answer(cast(Any, outcome.value), brief_id=brief_id)
        reason = task.run_record().stop_reason or (TURN_CAPPED if task.has_closed else None)
        last = answer.messages[-1] if answer.messages else None
        if last is not None and last.response_metadata.get(STAND_IN):
            why = _why_stopped(task, reason)
        elif isinstance(last, AIMessage) and is_stop_notice(last):
            why = str(last.text)
        else:
            return Ending("completed", answer, reason)
        partial = final_answer({"messages": answer.messages[:-1]}, brief_id=None, finished=False)
        return Ending("failed", partial, reason, why)

    answer = final_answer(task.state or {"messages": []}, brief_id=brief_id, finished=False)
    if not answer.messages:
        answer = final_answer({"messages": task.replies[:]}, brief_id=None, finished=False)
    if outcome.state == "timed_out":
        late = f"Execution timed out after {task.limits.timeout_seconds:g} seconds"
        return Ending("timed_out", answer, None, late, outcome.abandoned)
    if outcome.state == "cancelled" or (
        isinstance(error, StopTask) and error.reason == "abandoned"
    ):
        why = task.why_cancelled or (PARENT_ENDED if task.info.parent_id else _BY_USER)
        return Ending("cancelled", answer, None, why, outcome.abandoned)
    if isinstance(error, StopTask) and error.reason == TURN_CAPPED:
        last = next((m for m in reversed(answer.messages) if isinstance(m, AIMessage)), None)
        if last is not None and last.text.strip():
            return Ending("completed", answer, error.reason)
        return Ending("failed", answer, error.reason, _why_stopped(task, error.reason))
    if isinstance(error, StopTask | TokenBudgetError):
        return Ending("failed", answer, "token_capped", "Reached the token budget")
    if isinstance(error, PIIBlockedError):
        # Its work holds the value, which would stop the lead too.
        answer = replace(answer, text="")
    if isinstance(error, ParentCommand):
        return Ending("failed", answer, None, "A sub-agent cannot send a Command to its parent")
    return Ending("failed", answer, None, str(error) or type(error).__name__)


def _why_stopped(task: Delegation, reason: str | None) -> str:
    if reason == TURN_CAPPED:
        return f"Reached max_turns={task.limits.max_turns}"
    return f"Reached the {_CAPS.get(reason or '', 'limit')}"


def result_text(end: Ending, dialect: str) -> str:
    """A completed task's result. It is never blank."""
    if end.answer.text:
        return end.answer.text
    if end.answer.blocks:
        return f"The sub-agent answered with {len(end.answer.blocks)} attachment(s), and no text."
    return "No response generated" if dialect == "deerflow" else "The sub-agent gave no answer."


def task_message(task: Delegation, end: Ending, execution: Record | None) -> ToolMessage:
    answer, dialect = end.answer, task.dialect
    spent = task.usage().plus(usage.total(task.calls_below)) if task.calls_below else task.usage()
    fields: dict[str, Any] = {
        "subagent_status": end.status,
        "subagent_token_usage": spent.counts(),
        "subagent_usage_records": [*task.calls(), *task.calls_below],
        results.TASK_ID: task.info.id,
    }
    if execution:
        fields[results.EXECUTION] = execution
    if end.stop_reason:
        fields["subagent_stop_reason"] = end.stop_reason
    if task.info.model_name:
        fields["subagent_model_name"] = task.info.model_name
    if end.status == "completed":
        text = result_text(end, dialect)
        fields["subagent_result_brief"] = shortened(text)
        fields["subagent_result_sha256"] = hashlib.sha256(
            text.encode("utf-8", "surrogatepass")
        ).hexdigest()
        fields["subagent_result_is_final"] = answer.is_final
    else:
        fields["subagent_error"] = shortened(end.error or "")
    # Not every provider takes media in a tool result, so they go beside it.
    artifact = (
        {"blocks": answer.blocks, "artifact": answer.artifact} if answer.blocks else answer.artifact
    )
    return ToolMessage(
        _content(end, dialect),
        tool_call_id=task.info.tool_call_id,
        name="task",
        status="success" if end.status == "completed" else "error",
        artifact=artifact,
        additional_kwargs=fields,
    )


def refused_message(call: Mapping[str, Any], error: str, dialect: str) -> ToolMessage:
    """The result of a call for which no child started."""
    text = f"Task failed. Error: {error}" if dialect == "deerflow" else error
    fields = {"subagent_status": "failed", "subagent_error": shortened(error)}
    return results.edited(results.refusal(call, text), additional_kwargs=fields)


def shortened(text: str) -> str:
    text = text.strip()
    return text if len(text) <= 2000 else f"{text[:1333]}\n...\n{text[-662:]}"


def answer_text(end: Ending) -> str:
    """A completed task's result, with a warning if it may not be the whole answer."""
    text = result_text(end, "deepagents") + (_CUT if end.answer.is_cut else "")
    if cap := _CAPS.get(end.stop_reason or ""):
        return f"{text}\n\n[The sub-agent was stopped ({cap}), so this may be incomplete.]"
    if end.answer.text and not (end.answer.is_final or end.answer.is_cut):
        return f"{text}\n\n[The sub-agent ended with no final message. This is its earlier work.]"
    return text


def _content(end: Ending, dialect: str) -> str:
    cap = _CAPS.get(end.stop_reason or "")
    capped = f" (capped: {cap})" if cap else ""
    if end.status == "completed" and dialect == "deerflow":
        text = result_text(end, dialect) + (_CUT if end.answer.is_cut else "")
        return f"Task Succeeded{capped}. Result: {text}"
    if end.status == "completed":
        return answer_text(end)
    by_user = " by user" * (end.error == _BY_USER)
    head = {"timed_out": "Task timed out", "cancelled": f"Task cancelled{by_user}"}
    parts = [f"{head.get(end.status, f'Task failed{capped}')}. Error: {end.error}"]
    if end.abandoned:
        parts.append(_ABANDONED)
    if end.answer.text:
        parts.append(f"Its work so far:\n{end.answer.text}")
    return "\n\n".join(parts)
