"""A line for each thing that happens, from the graph's `custom` and `updates` streams."""

import time
from collections.abc import Mapping
from typing import Any

from deerflow_core._core.results import OUTPUT_REF
from deerflow_core._demo.screen import Screen
from deerflow_core._support.words import counted, fit, padded

_PREFIX = 20
_OUTCOME = 18
_STYLES = {"completed": "green", "paused": "yellow"}


class Progress:
    """Shows tool calls as the model wrote them. Streamed results are unredacted and stay hidden."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._start = time.monotonic()
        self._calls: dict[tuple[str, str], Mapping[str, Any]] = {}
        self._started: set[str] = set()

    def task_event(self, event: Mapping[str, Any]) -> None:
        agent, task, kind = event["subagent_type"], event["task_id"], event["type"]
        if kind == "task_running":
            self._message(agent, task, event["message"])
        elif kind == "task_started":
            if task not in self._started:  # It starts again after each approval.
                self._started.add(task)
                self._show(agent, event["description"], "started", None)
        else:
            tokens = counted((event["usage"] or {}).get("total_tokens", 0), "token")
            state = kind.removeprefix("task_").replace("_", " ")
            self._show(agent, tokens, state, _STYLES.get(state, "red"))

    def lead_update(self, update: Mapping[str, Any]) -> None:
        for writes in update.values():
            for one in writes if isinstance(writes, list) else [writes]:
                for message in one.get("messages", ()) if isinstance(one, Mapping) else ():
                    self._message("lead", "", message.model_dump())

    def _message(self, agent: str, task: str, message: Mapping[str, Any]) -> None:
        for call in message.get("tool_calls", ()):
            self._calls[task, call["id"]] = call
        call = self._calls.pop((task, message.get("tool_call_id", "")), None)
        if call is None or (call["name"] == "task" and call["id"] in self._started):
            return
        content = str(message["content"])
        if message["status"] != "success":
            refused = content.startswith(("Command blocked", "A person rejected", "Not run"))
            outcome, style = ("refused", "yellow") if refused else ("failed", "red")
        elif message["additional_kwargs"].get(OUTPUT_REF):
            outcome, style = "large, so stored", "dim"
        else:
            outcome, style = counted(len(content), "character"), "dim"
        self._show(agent, _spelled(call), outcome, style)

    def _show(self, agent: str, what: str, outcome: str, style: str | None) -> None:
        room = self._screen.columns - _PREFIX - _OUTCOME
        middle = padded(fit(" ".join(what.split()), room - 2), room)
        elapsed = time.monotonic() - self._start
        self._screen.line(f"{elapsed:6.2f} s  {agent:<10}{middle}{outcome}", style)


def _spelled(call: Mapping[str, Any]) -> str:
    arguments = call["args"]
    if call["name"] == "bash":
        return f"$ {arguments.get('command', '')}"
    words = [call["name"]]
    for name, value in arguments.items():
        text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
        if name != "ref":
            words.append(text if name in ("path", "words") else f"{name}={text}")
    return " ".join(words)
