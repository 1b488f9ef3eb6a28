"""A tool call: checked, then run, then its large output stored and its receipt closed."""

from __future__ import annotations

import dataclasses
import json
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp

from deerflow_core import _native
from deerflow_core._core import results
from deerflow_core._core.layer import Attempt, Handler, ToolFrame
from deerflow_core._core.state import RECEIPTS
from deerflow_core._core.steps import Blocking, Call, Steps

if TYPE_CHECKING:
    from deerflow_core._core.pipeline import Pipeline

_EDITS = "hitl_edited_tool_calls"
_SPENT = "Not run: the token budget is spent."


def guard_tool_call(
    pipeline: Pipeline, frame: ToolFrame, request: ToolCallRequest, handler: Handler
) -> Steps[Any]:
    if pipeline.receipts:
        frame.attempt = Attempt()
        frame.attempt.is_open = True
    attempt, earlier = frame.attempt, frame.results
    attempt.raw = None
    request = _as_reviewed(request)
    opened, request, restored, refusal, notes = _check(pipeline, frame, request)
    call = request.tool_call
    recorder = pipeline
    if refusal is not None:
        attempt.refused = True
        receipts: Any = frame.scope.guards.get("receipts")
        if receipts and not attempt.is_open:
            # In a plain list that guard may stand behind this one, where no refused call comes.
            recorder = receipts._alone
            opened = recorder.native.before_tool(frame.scope.native, call["args"], None, ())[0]
        result: Any = results.refusal(call, refusal)
    else:
        if restored is not call["args"]:
            request = request.override(tool_call={**call, "args": restored})
        if call["id"] in (edits := _edits(request)) and restored != edits[call["id"]]["args"]:
            checked = {call["id"]: {"name": call["name"], "args": restored}}
            request = request.override(state={**request.state, _EDITS: edits | checked})
        try:
            result = yield Call(handler, request)
        except Exception as error:
            if opened and not isinstance(error, GraphBubbleUp):
                attempt.verdicts.append(("tool", f"raised:{type(error).__name__}"))
                _close(pipeline, frame, opened, call, "error", "")
            raise

    found = results.tool_messages(result)
    messages = list(found)
    if frame.results == earlier:
        messages = [results.without_forgeries(frame.scope, message) for message in messages]
    frame.results += 1
    own = next((i for i, m in enumerate(messages) if m.tool_call_id == (call["id"] or "")), None)
    as_returned = None if own is None else messages[own]
    if attempt.raw is None:
        attempt.raw = "" if as_returned is None else as_returned.content

    if pipeline.output:
        for index, message in enumerate(messages):
            messages[index] = yield from pipeline.output._bound(
                frame, request, message, index == own
            )
        notes += attempt.take_notes()
    elif "output" not in frame.scope.guards:
        notes += attempt.take_notes()
    if notes and own is not None:
        content = results.with_note(messages[own].content, "\n\n".join(notes))
        messages[own] = results.edited(messages[own], content=content)
    if recorder.receipts and opened:
        status: str = "refused" if attempt.refused else "success"
        if as_returned is not None and not attempt.refused:
            status = recorder.receipts.status_of(as_returned)
        closing = (recorder, frame, opened, call, status, attempt.raw)
        is_large = results.size_of(attempt.raw) > results.LARGE
        field = (yield Blocking(_close, *closing)) if is_large else _close(*closing)
        if own is not None:
            messages[own] = recorder.receipts._stamp(frame.scope, messages[own], opened.id, field)
    if all(new is old for new, old in zip(messages, found, strict=True)):
        return result
    return (
        messages[0]
        if isinstance(result, ToolMessage)
        else results.with_tool_messages(result, messages)
    )


def _edits(request: ToolCallRequest) -> dict[Any, Any]:
    return (request.state.get(_EDITS) if isinstance(request.state, dict) else None) or {}


def _as_reviewed(request: ToolCallRequest) -> ToolCallRequest:
    """The call as `HumanInTheLoopMiddleware` will make it, if that runs inside the guards."""
    call = request.tool_call
    edit = _edits(request).get(call["id"])
    if edit is None or call not in results.calls_of_turn(request):
        return request
    tool = request.tool
    if edit["name"] != call["name"]:
        tool = next((tool for tool in request.runtime.tools if tool.name == edit["name"]), None)
    edited: Any = {**call, "name": edit["name"], "args": edit["args"]}
    return dataclasses.replace(request, tool=tool, tool_call=edited)


def _check(
    pipeline: Pipeline, frame: ToolFrame, request: ToolCallRequest
) -> tuple[_native.Opened | None, ToolCallRequest, Any, str | None, list[str]]:
    """The receipt, the request (a human may edit it), its restored arguments, refusal and notes."""
    scope, verdicts = frame.scope, frame.attempt.verdicts
    edit: list[str] = []
    while True:
        withheld = pipeline.pii._withheld(scope, request) if pipeline.pii else None
        keys = pipeline.shell._command_keys(request) if pipeline.shell else ()
        opened, restored, exhausted, unresolved, commands = pipeline.native.before_tool(
            scope.native, request.tool_call["args"], withheld, keys
        )
        refusal = None
        notes: list[str] = []
        if exhausted:
            verdicts.append(("budget", "exhausted"))
            refusal = _SPENT
        elif unresolved and pipeline.pii:
            verdicts.append(("pii", "unresolved"))
            refusal = pipeline.pii._refusal(unresolved)
        elif commands and pipeline.shell:
            refusal, notes, edited = pipeline.shell._decide(frame, request, keys, commands)
            if edited is not None:
                request = request.override(tool_call={**request.tool_call, "args": edited})
                edit = [f"A person changed this call's arguments to: {_as_json(edited)}"]
                continue
        return opened, request, restored, refusal, edit + notes


def _as_json(arguments: object) -> str:
    return json.dumps(arguments, ensure_ascii=False, default=str)


def _close(
    pipeline: Pipeline,
    frame: ToolFrame,
    opened: _native.Opened,
    call: Any,
    status: str,
    content: results.Content,
) -> dict[str, Any]:
    attempt = frame.attempt
    attempt.is_open = False
    # A stored output is checked against its receipt, and only its text is stored.
    as_text = isinstance(content, str) or attempt.ref or all(map(results.is_text, content))
    line, field = pipeline.native.after_tool(
        frame.scope.native,
        opened,
        (call["name"] or "", call["id"] or "", call["args"]),
        (status, results.text_of(content) if as_text else content, content),
        (attempt.verdicts, attempt.ref, attempt.children),
    )
    frame.writes.extend(RECEIPTS, "lines", [*(attempt.children or ()), line])
    if frame.scope.task is not None:
        frame.scope.receipts.append(line)
    return field
