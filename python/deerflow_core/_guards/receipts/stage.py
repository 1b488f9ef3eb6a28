"""Opens and closes each tool call's receipt, and chains the receipts into a ledger."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress

from langchain_core.messages import BaseMessage, ToolMessage

from deerflow_core import _native
from deerflow_core._core import archive, results
from deerflow_core._core.calls import ModelCall, ToolCall
from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.run import Run, Step, TaskResult
from deerflow_core._core.stage import Outcome, Stage
from deerflow_core._core.state import RECEIPTS, RUN, Record, saved
from deerflow_core._core.steps import Blocking, run_effects
from deerflow_core._core.unfinished import UnfinishedCall
from deerflow_core._host.content import is_text, noted

_CITE = (
    "Each tool result ends with its receipt id in square brackets. When you say that you did or "
    "found something, cite the receipt just as it is shown. Citations are checked."
)
_NO_TOOLS = (
    "[Unverified: this sub-agent called no tool, so nothing in its answer was looked up or done.]"
)


class ReceiptStage(Stage):
    viewed = ToolMessage

    def __init__(
        self,
        run: Run,
        *,
        signer: _native.ReceiptSigner,
        status_of: Callable[[ToolMessage], str],
        cites: bool,
    ) -> None:
        self._signer = signer
        self._status_of = status_of
        self._cites = cites
        self._with_prompt = results.PromptAddition()
        self._open: dict[object, _native.OpenReceipt] = {}
        # The receipts of attempts that raised, by call id, until a step has a result to save.
        self._unsaved: dict[str, list[str]] = {}
        self._abandoned: list[str] = []
        self._paused_tasks: dict[str, UnfinishedCall] = {}  # By the id of their `task` call.
        self._resumed_tasks: dict[str, UnfinishedCall] = {}  # By their own id.
        # How receipts are cited. Those of earlier invocations are read only as far back as needed.
        self._citations = set(map(_citation, run.task.earlier_receipts if run.task else ()))
        self._earlier = _newest_first(run.saved.receipts)
        self._cited_lines = archive.total_count(run.saved.receipts, "lines")

    def prepare_request(self, call: ModelCall) -> None:
        if self._cites and (
            call.run.task is None or not all(isinstance(tool, OwnTool) for tool in call.tools)
        ):
            call.system = self._with_prompt(call.system, _CITE)

    def view(self, call: ModelCall, message: ToolMessage) -> BaseMessage | None:
        """Adds a result's receipt id, and a warning if it is an answer that nothing backs."""
        fields, view = message.additional_kwargs, message
        if message.status == "success" and (warning := caveat(fields.get(results.EXECUTION))):
            view = noted(view, warning)
        citation = fields.get(results.RECEIPT_ID)
        if isinstance(citation, str) and self._is_in_ledger(call, citation):
            view = noted(view, f"[{citation}]")
        return None if view is message else view

    def before_tool(self, call: ToolCall) -> None:
        self._open[call.key] = self._signer.open(call.request.tool_call["args"])
        call.is_recorded = True
        if self._unsaved:
            call.writes.extend(RECEIPTS, "lines", self._unsaved.pop(call.id, ()))

    def after_tool(self, call: ToolCall) -> Outcome[None]:
        status = "refused" if call.is_refused else "success"
        if (paused := self._paused_tasks.pop(call.id, None)) and call.is_refused:
            call.child_receipts = self._lines_of(paused)  # The task will not hand them back.
        if call.error is not None:
            call.report("tool", f"raised:{type(call.error).__name__}")
            status = "error"
        elif call.returned is not None and not call.is_refused:
            result = call.returned
            if result.content is not call.whole_content or result.name != call.name:
                # A layer further in may have shortened it, and a tool need not name its message.
                result = results.edited(result, content=call.whole_content, name=call.name)
            status = self._status_of(result)
        if len(call.whole_text()) > results.LARGE:
            return run_effects([Blocking(self._close, call, status)])
        self._close(call, status)
        return None

    def tool_failed(self, call: ToolCall) -> None:
        if lines := call.writes.get(RECEIPTS, {}).get("+lines"):
            self._unsaved.setdefault(call.id, []).extend(lines)

    def recover(self, call: UnfinishedCall) -> None:
        if call.is_abandoned:
            self._abandoned += self._lines_of(call)
            return
        if call.task:
            self._resumed_tasks[call.task["id"]] = call
        if call.task_call_id:
            self._paused_tasks[call.task_call_id] = call

    def save(self, step: Step) -> None:
        """Links the receipts of the last tool step, now that their order is known."""
        run, writes = step.run, step.writes
        receipts = saved(step.channels, RECEIPTS)
        ledger = receipts.get("lines", [])
        if self._abandoned:
            known = set(ledger)
            new = [line for line in dict.fromkeys(self._abandoned) if line not in known]
            self._abandoned = []
            writes.extend(RECEIPTS, "lines", new)
            run.record.first_receipt += 0 if run.resumed else len(new)
        while self._unsaved:
            writes.extend(RECEIPTS, "lines", self._unsaved.pop(next(iter(self._unsaved))))
        if run.task is not None:  # The lead links them, once they are in its ledger.
            return
        links = saved(step.channels, RUN).get("links", ())
        if lines := ledger[len(links) :] + writes.get(RECEIPTS, {}).get("+lines", []):
            last = links[-1] if links else archive.pointer_of(receipts, "lines").get("link")
            writes.record(RUN)["+links"] = self._signer.links(last, lines)

    def absorb(self, result: TaskResult, step: Step) -> None:
        """Takes the sub-agent's receipts, and checks its answer's citations against them."""
        task = result.task
        lines = task.saved(RECEIPTS).get("lines", [])
        if task.is_guarded:
            lines = [*lines, *task.closed_receipts, *result.receipts_below]
            # A task that ends soon after it has resumed may not have taken all its calls up again.
            if earlier := self._resumed_tasks.pop(task.info.id, None):
                lines += self._lines_of(earlier)
            lines = list(dict.fromkeys(lines))
        elif lines := archive.lines_of_run(task.saved(RUN), task.saved(RECEIPTS)):
            lines = self._signer.adopt(lines, task.info.agent, task.info.id)
        else:
            return  # Nobody knows what a compiled sub-agent without receipts has done.
        checked, warning = _native.check_citations(result.answer, [*task.earlier_receipts, *lines])
        result.receipts = lines
        result.execution = execution = json.loads(checked) | {"had_tools": task.had_tools}
        if task.earlier_receipts:  # It may cite those, but did not make their calls.
            execution["calls"] = json.loads(_native.check_citations("", lines)[0])["calls"]
        if task.is_fork and self._cites and execution["bad_citations"]:
            # It has seen its parent's receipts and may cite them, but those calls are not its own.
            seen = [*_newest_first(saved(step.channels, RECEIPTS)), *task.earlier_receipts, *lines]
            checked, warning = _native.check_citations(result.answer, seen)
            execution |= {key: json.loads(checked)[key] for key in ("cited", "bad_citations")}
        if warning and execution["bad_citations"]:
            result.notes.append(warning)

    def _lines_of(self, call: UnfinishedCall) -> list[str]:
        lines, task = archive.lines_of_run(call.saved.run, call.saved.receipts), call.compiled_task
        lines = [*lines, *(line for inner in call.inner_calls for line in self._lines_of(inner))]
        return self._signer.adopt(lines, *task) if task else lines

    def _close(self, call: ToolCall, status: str) -> None:
        receipt, task, content = self._open.pop(call.key), call.run.task, call.whole_content or ""
        # A stored output is checked against its receipt, and only its text is stored.
        is_joined = isinstance(content, list) and (call.output_ref or all(map(is_text, content)))
        line, field = receipt.close(
            agent=call.run.agent,
            task=task.info.id if task else None,
            tool_name=call.name or "",
            tool_call_id=call.id,
            status=status,
            output=call.whole_text() if is_joined else content,
            content=content if call.whole_content is None else call.whole_content,
            verdicts=call.verdicts,
            output_ref=call.output_ref,
            children=call.child_receipts,
            known_sha256=call.stored.sha256 if call.stored else None,
        )
        call.writes.extend(RECEIPTS, "lines", lines := [*(call.child_receipts or ()), line])
        if task is not None:
            task.closed_receipts += lines
        if call.own is not None:
            message = call.messages[call.own]
            fields = message.additional_kwargs | {results.RECEIPT: field}
            if self._cites:
                fields[results.RECEIPT_ID] = f"{receipt.id} {field['tool_name']}"
            call.messages[call.own] = results.edited(message, additional_kwargs=fields)

    def _is_in_ledger(self, call: ModelCall, citation: str) -> bool:
        """An id on a message could have come with the history, so only the ledger is believed."""
        receipts = saved(call.channels, RECEIPTS)
        first = max(self._cited_lines - archive.archived_count(receipts, "lines"), 0)
        self._citations.update(map(_citation, receipts.get("lines", ())[first:]))
        self._cited_lines = archive.total_count(receipts, "lines")
        while citation not in self._citations and (line := next(self._earlier, None)) is not None:
            self._citations.add(_citation(line))
        return citation in self._citations


def caveat(execution: object) -> str | None:
    """The warning that goes with a sub-agent's answer, if nothing backs it."""
    match execution:
        case {"no_tool_called": True, "had_tools": True}:
            return _NO_TOOLS
    return None


def _citation(line: str) -> str | None:
    with suppress(ValueError, TypeError, KeyError):  # `verify` names a damaged line.
        return "{id} {tool_name}".format_map(json.loads(line))
    return None


def _newest_first(receipts: Record) -> Iterator[str]:
    yield from reversed(receipts.get("lines", ()))
    for segment in reversed((archive.chain_of(receipts, "lines") or archive.Chain()).segments):
        yield from reversed(archive.decode(segment.data, "lines"))
