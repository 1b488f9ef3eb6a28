"""Judges the commands of each tool call, explains the verdicts and logs them."""

import json
import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, NamedTuple

from langchain.agents.middleware.types import ToolCallRequest

from deerflow_core._core.calls import Ask, ModelCall, Refuse, ToolCall
from deerflow_core._core.commands import ShellTools, commands_in, joined
from deerflow_core._core.services import Redaction
from deerflow_core._core.stage import Stage, ToolDecision
from deerflow_core._engines.pii import Redactor
from deerflow_core._engines.shell import Classification, ShellClassifier
from deerflow_core._guards.shell.actions import Actions, strictest

_EXCERPT = 200
_FINDINGS_SHOWN = 5
_NOBODY_TO_ASK = (
    "Command blocked, and not run. It needs a person's approval, which an agent with no "
    "checkpointer cannot ask for. Take a safer way, or tell the user what to run."
)

audit = logging.getLogger("deerflow_core.shell")
# Without a handler, Python would print each refusal to the host's stderr.
audit.addHandler(logging.NullHandler())


class _Judged(NamedTuple):
    command: str
    """As it would run."""
    written: str
    """As the model wrote it. Only this form is fit to show."""
    found: Classification


class ShellStage(Stage):
    def __init__(
        self,
        *,
        tools: ShellTools,
        classifier: ShellClassifier,
        judge: Callable[[str, ToolCallRequest], Classification],
        actions: Actions,
    ) -> None:
        self._tools = tools
        self._classifier = classifier
        self._judge = judge
        self._actions = actions
        self._offered: list[Any] = []

    def prepare_request(self, call: ModelCall) -> None:
        if call.tools != self._offered:
            self._offered = list(call.tools)
            self._tools.warn_of_unguarded(call.tools)

    def before_tool(self, call: ToolCall) -> ToolDecision:
        if call.name not in self._tools.names:
            return None
        request, findings, is_clean = call.request, [], True
        keys = self._tools.command_keys(call.name, request.tool, call.args)
        for given in commands_in(call.args, keys):
            command = given if isinstance(given, str) else joined(given)
            findings.append((command, found := self._judge(command, request)))
            is_clean = is_clean and found.verdict == "pass"
        if findings and is_clean:
            call.report("shell", "pass")
        if is_clean and not audit.isEnabledFor(logging.INFO):
            return None
        written = commands_in(request.tool_call["args"], keys)
        judged = [
            _Judged(command, original if isinstance(original, str) else command, found)
            for (command, found), original in zip(findings, written, strict=True)
        ]
        return self._decide(call, judged)

    def _decide(self, call: ToolCall, judged: list[_Judged]) -> ToolDecision:
        flagged = [one for one in judged if one.found.verdict != "pass"]
        for *_, found in flagged:
            rules = dict.fromkeys(f.rule for f in found.findings if f.verdict == found.verdict)
            for rule in rules or ["unnamed"]:
                call.report("shell", f"{found.verdict}:{rule}")
        by_verdict = strictest(self._actions.for_verdict(one.found) for one in flagged)
        action = strictest([by_verdict, *(self._actions.for_losses(one.found) for one in flagged)])
        why = "" if action == "allow" else _explain(call.run.redaction, flagged)
        if action == "ask":
            log = partial(self._log, call, judged)
            refusal = None if by_verdict == "ask" else Refuse(f"{_NOBODY_TO_ASK}\n{why}")
            return Ask(
                guard="shell", reason=why, subject="command", on_outcome=log, otherwise=refusal
            )
        self._log(call, judged, action)
        if action == "note":
            call.notes.append(f"Warning: this command was run, but is risky.\n{why}")
        return Refuse(f"Command blocked, and not run.\n{why}") if action == "refuse" else None

    def _log(self, call: ToolCall, judged: Sequence[_Judged], action: str) -> None:
        run, redact = call.run, _default_redactor().redact
        action = f"would {action}" if call.observes and action != "allow" else action
        for _, written, found in judged:
            level = logging.INFO if found.verdict == "pass" else logging.WARNING
            if not audit.isEnabledFor(level):
                continue
            shown = self._classifier._without_passwords(written)
            record = {
                "timestamp": datetime.now(UTC).isoformat(),
                "thread_id": None if run.thread_id is None else redact(str(run.thread_id)),
                "agent": run.agent,
                "tool": call.name,
                "tool_call_id": call.request.tool_call["id"],
                "command": "[withheld]"
                if shown is None
                else redact(run.redaction.redact_for_log(shown)),
                "verdict": str(found.verdict),
                "rules": [finding.rule for finding in found.findings],
                "action": action,
            }
            audit.log(level, "%s", json.dumps(record), extra={"shell_audit": record})


def _explain(redaction: Redaction, flagged: Sequence[_Judged]) -> str:
    lines = []
    # The list is cut short, and must keep what a command was stopped for.
    for command, written, found in sorted(flagged, key=lambda one: one.found.verdict != "block"):
        whole = redaction.redact_for_log(written)
        ranked = sorted(found.findings, key=lambda f: (f.verdict != "block", not f.destructive))
        for finding in ranked[:_FINDINGS_SHOWN]:
            # A span that cuts a value in two would show the part that no detector knows.
            part = redaction.redact_for_log(command[finding.start : finding.end])
            part = part if part in whole else whole
            part = part if len(part) <= _EXCERPT else part[:_EXCERPT] + "…"
            lines.append(f"- {finding.rule}: `{part}`. {finding.reason} {finding.hint}".rstrip())
    return "\n".join(lines[: 2 * _FINDINGS_SHOWN])


@cache
def _default_redactor() -> Redactor:
    return Redactor()
