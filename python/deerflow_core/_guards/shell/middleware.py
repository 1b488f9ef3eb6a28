"""Judges shell commands before they run."""

import json
import logging
import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any, Literal

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.tools import BaseTool, Tool
from langgraph.types import interrupt

from deerflow_core._core.layer import ToolFrame
from deerflow_core._core.middleware import Guard, engine, flag, names, one_of
from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.scope import Scope
from deerflow_core._engines.pii import Redactor
from deerflow_core._engines.shell import Classification, ShellClassifier
from deerflow_core._errors import ConfigError

SHELL_TOOLS = ("bash", "shell", "execute", "terminal")
_ARGUMENTS = ("command", "cmd", "commands")
_EXCERPT = 200
_FINDINGS_SHOWN = 5

audit = logging.getLogger("deerflow_core.shell")
# Without a handler, Python would print each refusal to the host's stderr.
audit.addHandler(logging.NullHandler())

# Each command as it would run, and as the model wrote it. Only the second is fit to show.
Judged = list[tuple[str, str, Classification]]


class ShellGuardMiddleware(Guard):
    """Refuses dangerous shell commands, and adds a note to the results of risky ones.

    It guards against mistakes, and is no sandbox. Override `judge` for a policy in Python.

    Args:
        classifier: The rules. By default, the standard ones.
        tool_names: The tools that run commands.
        argument: The argument that holds the command, for all of them or by tool name. By
            default, whichever of `command`, `cmd` and `commands` the tool has.
        on_block: `"refuse"` the call, or `"ask"` a human.
        on_warn: Run it with a `"note"`, `"allow"` it silently, `"ask"` or `"refuse"`.
        audit_only: Judge and log every command, but let all run unremarked.
    """

    _stage = "shell"

    def __init__(
        self,
        *,
        classifier: ShellClassifier | None = None,
        tool_names: Iterable[str] = SHELL_TOOLS,
        argument: str | Mapping[str, str] | None = None,
        on_block: Literal["refuse", "ask"] = "refuse",
        on_warn: Literal["note", "allow", "ask", "refuse"] = "note",
        audit_only: bool = False,
    ) -> None:
        super().__init__()
        one_of("on_block", on_block, ("refuse", "ask"))
        one_of("on_warn", on_warn, ("note", "allow", "ask", "refuse"))
        self.classifier = engine("classifier", classifier, ShellClassifier)
        self._tool_names = names("tool_names", tool_names)
        self._arguments = _arguments(argument, self._tool_names)
        self._tool_names |= self._arguments.keys()
        # A default name may belong to a tool that is no shell, unless `argument` lists it.
        listed = argument if isinstance(argument, Mapping) else ()
        self._maybe_shells = frozenset(SHELL_TOOLS).difference(listed)
        self._actions = {"pass": "allow", "warn": on_warn, "block": on_block}
        self._audit_only = flag("audit_only", audit_only)
        self._seen: set[str] = set()

    def judge(self, command: str, request: ToolCallRequest) -> Classification:
        """The verdict on one command, with its placeholders restored."""
        return self.classifier.classify(command)

    def _native_stage(self) -> object:
        return self.classifier

    def _command_keys(self, request: ToolCallRequest) -> Sequence[str]:
        name, given = request.tool_call["name"], request.tool_call["args"]
        if name not in self._tool_names:
            return ()
        tool, named = request.tool, self._arguments.get(name)
        may_be_sql = name == "execute" and name in self._maybe_shells
        if isinstance(tool, Tool) and tool.args_schema is None and not may_be_sql:
            # It takes one string, under any key.
            return list(given)
        candidates: Sequence[str] = _ARGUMENTS if named is None else (named,)
        if named is not None and name in self._maybe_shells and not _takes(tool, named):
            # The argument was named for another tool, which must not leave this one open.
            candidates = (named, *_ARGUMENTS)
        if present := [key for key in candidates if given.get(key) is not None]:
            return present
        if given.get("restart") is True or tool is None:
            return ()
        declared = [key for key in candidates if key in _schemas(tool)]
        if not declared and name not in self._maybe_shells:
            raise ConfigError(
                f"ShellGuardMiddleware guards the tool {name!r}, which has no argument "
                f"{' or '.join(map(repr, candidates))}. Name its command with `argument=`."
            )
        return declared[:1]

    def _warn_of_unguarded(self, tools: Sequence[Any]) -> None:
        for tool in tools:
            if not isinstance(tool, BaseTool) or tool.name in self._seen:
                continue
            self._seen.add(tool.name)
            if tool.name in self._tool_names or isinstance(tool, OwnTool):
                continue
            fields = [_schemas(tool).get(key) for key in ("command", "cmd") if _takes(tool, key)]
            if any(map(_is_free_text, fields)):
                warnings.warn(
                    f"The tool {tool.name!r} takes a command, and is not guarded. If it runs a "
                    "shell, add it to ShellGuardMiddleware(tool_names=...).",
                    stacklevel=1,
                )

    def _decide(
        self,
        frame: ToolFrame,
        request: ToolCallRequest,
        keys: Sequence[str],
        commands: list[tuple[str, str]],
    ) -> tuple[str | None, list[str], dict[str, Any] | None]:
        """The refusal, the notes for the result, and the arguments if a human edited them."""
        verdicts, scope = frame.attempt.verdicts, frame.scope
        is_native = (
            type(self).judge is ShellGuardMiddleware.judge
            and type(self.classifier).classify is ShellClassifier.classify
        )
        all_pass = is_native and all(verdict == "pass" for _, verdict in commands)
        if all_pass and not audit.isEnabledFor(logging.INFO):
            verdicts.append(("shell", "pass"))
            return None, [], None

        written = _as_written(request, keys)
        judged = [
            (command, given if isinstance(given, str) else command, self.judge(command, request))
            for (command, _), given in zip(commands, written, strict=True)
        ]
        flagged = [one for one in judged if one[2].verdict != "pass"]
        actions = {"allow" if self._audit_only else self._actions[f.verdict] for *_, f in judged}
        action: str = next(a for a in ("refuse", "ask", "note", "allow") if a in actions)
        for *_, found in flagged:
            rules = dict.fromkeys(f.rule for f in found.findings if f.verdict == found.verdict)
            verdicts += [("shell", f"{found.verdict}:{rule}") for rule in rules or ["unnamed"]]
        if not flagged:
            verdicts.append(("shell", "pass"))

        refusal, notes, edited = None, [], None
        if action == "refuse":
            refusal = f"Command blocked, and not run.\n{_explain(scope, flagged)}"
        elif action == "note":
            notes = [f"Warning: this command was run, but is risky.\n{_explain(scope, flagged)}"]
        elif action == "ask":
            action, refusal, edited = _ask(request, _explain(scope, flagged))
            verdicts.append(("human", action))
        for _, given, found in judged:
            _log(frame, request, self.classifier, given, found, action)
        return refusal, notes, edited


def _arguments(given: Any, tool_names: Iterable[str]) -> dict[str, str]:
    """The command's argument, for each tool whose argument was named."""
    if given is None:
        return {}
    by_tool = dict(given) if isinstance(given, Mapping) else dict.fromkeys(tool_names, given)
    if not all(isinstance(name, str) and name for pair in by_tool.items() for name in pair):
        raise ConfigError(f"argument must be a name, or a mapping of tools to names, not {given!r}")
    return by_tool


def _as_written(request: ToolCallRequest, keys: Sequence[str]) -> list[Any]:
    """What the call holds for each command that the engine judged."""
    written: list[Any] = []
    for key in keys:
        given = request.tool_call["args"].get(key)
        written += (
            given if key == "commands" and isinstance(given, list | tuple) and given else [given]
        )
    return written


def _schemas(tool: BaseTool) -> Mapping[str, Any]:
    """The JSON schema of each argument that the model can give."""
    if isinstance(tool.args_schema, dict):
        # `tool.args` raises if there are no properties, as with many MCP tools.
        return tool.args_schema.get("properties") or {}
    return tool.args


def _takes(tool: BaseTool | None, argument: str) -> bool:
    if tool is None:
        return False
    # Building a tool's JSON schema is slow, and few tools have the fields that we look for.
    return argument in (getattr(tool.args_schema, "model_fields", None) or _schemas(tool))


def _is_free_text(schema: object) -> bool:
    """False for an editor's `command`, which is one of a few fixed words."""
    if not isinstance(schema, Mapping):
        return schema is True
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return any(map(_is_free_text, choices))
    return schema.get("type") != "null" and not schema.keys() & {"enum", "const", "$ref"}


def _explain(scope: Scope, flagged: Judged) -> str:
    lines = []
    # The list is cut short, and must keep what a command was blocked for.
    for command, written, found in sorted(flagged, key=lambda one: one[2].verdict != "block"):
        whole = scope.quotable(written)
        for finding in found.findings[:_FINDINGS_SHOWN]:
            # A span that cuts a value in two would show the part that no detector knows.
            part = scope.quotable(command[finding.start : finding.end])
            part = part if part in whole else whole
            part = part if len(part) <= _EXCERPT else part[:_EXCERPT] + "…"
            lines.append(f"- {finding.rule}: `{part}`. {finding.reason} {finding.hint}".rstrip())
    return "\n".join(lines[: 2 * _FINDINGS_SHOWN])


def _ask(request: ToolCallRequest, why: str) -> tuple[str, str | None, dict[str, Any] | None]:
    """Pauses as `HumanInTheLoopMiddleware` does. Returns the decision, refusal and edit."""
    name, given = request.tool_call["name"], request.tool_call["args"]
    allowed = ["approve", "edit", "reject"]
    description = f"This command needs approval.\n{why}"
    answer = interrupt(
        {
            "action_requests": [{"name": name, "args": given, "description": description}],
            "review_configs": [{"action_name": name, "allowed_decisions": allowed}],
        }
    )
    match answer:
        case {"decisions": [{"type": "approve"}]}:
            return "approved", None, None
        case {"decisions": [{"type": "edit", "edited_action": {"args": dict(edited)} as action}]}:
            if action.get("name", name) == name:
                return "edited", None, edited
        case {"decisions": [{"type": "reject"} as decision]}:
            reason = decision.get("message") or "Do not try it again."
            return "rejected", f"A person rejected this command, and it was not run. {reason}", None
    # Raising would wedge the thread, since LangGraph replays the same answer at each resume.
    return _ask(
        request, f"{why}\nAnswer with one decision: approve, reject, or edit its arguments."
    )


@cache
def _redactor() -> Redactor:
    return Redactor()


def _log(
    frame: ToolFrame,
    request: ToolCallRequest,
    classifier: ShellClassifier,
    command: str,
    found: Classification,
    action: str,
) -> None:
    level = logging.INFO if found.verdict == "pass" else logging.WARNING
    if not audit.isEnabledFor(level):
        return
    scope, shown = frame.scope, classifier._without_passwords(command)
    record = {
        "timestamp": datetime.now(UTC).isoformat(),
        "thread_id": None if scope.thread_id is None else _redactor().redact(str(scope.thread_id)),
        "agent": scope.name,
        "tool": request.tool_call["name"],
        "tool_call_id": request.tool_call["id"],
        "command": "[withheld]" if shown is None else _redactor().redact(scope.quotable(shown)),
        "verdict": str(found.verdict),
        "rules": [finding.rule for finding in found.findings],
        "action": action,
    }
    audit.log(level, "%s", json.dumps(record), extra={"shell_audit": record})
