"""What one invocation of an agent holds in memory. All that must last is also in graph state."""

from __future__ import annotations

import hmac
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig

from deerflow_core import _native
from deerflow_core._core import usage
from deerflow_core._core.state import PRIVATE, RECEIPTS, RUN, Fields, Record, Writes, checked
from deerflow_core._errors import PIIBlockedError
from deerflow_core._host.pregel import (
    Channels,
    current_checkpoint,
    is_continued,
    written_since_input,
)

if TYPE_CHECKING:
    from deerflow_core._core.middleware import Guard
    from deerflow_core._delegation.task import Task
    from deerflow_core._observers.journal import RunJournal

T = TypeVar("T")
LEAD = "lead"
TASK: ContextVar[Task | None] = ContextVar("deerflow_core.task", default=None)
_SALT_KEY = os.urandom(32)


def saved(channels: Channels, key: str) -> Record:
    """One of our records, as it stood when this step began."""
    channel = channels.get(key)
    return {} if channel is None else checked(key, channel.get())


class Tree:
    """What a lead shares with its sub-agents."""

    def __init__(self, run_id: str, vault: _native.Vault, outputs: set[str]) -> None:
        self.run_id = run_id
        self.vault = vault
        self.outputs = outputs
        self.account = _native.Account()
        self.journal: RunJournal | None = None


class Scope:
    """One agent's part of a run, rebuilt from state at the first hook of each invocation."""

    def __init__(
        self,
        channels: Channels,
        config: RunnableConfig,
        messages: Sequence[BaseMessage] | None,
        task: Task | None,
    ) -> None:
        """`messages` is the history at a model hook, and `None` at a tool hook."""
        run, private = saved(channels, RUN), saved(channels, PRIVATE)
        self.resumed = "id" in run and (
            task is not None
            or messages is None
            or (len(messages) > 0 and isinstance(messages[-1], ToolMessage))
            # A hook, a tool or a reviewer may have put a message behind the results or a draft.
            or (
                written_since_input(config, RUN)
                and (_called_tools(messages) or is_continued(config))
            )
        )
        configurable = config.get("configurable", {})
        self.thread_id = configurable.get("thread_id")
        # The checkpoint of the tool step at which this invocation began, if it began at one.
        self.resumed_at = current_checkpoint(config) if messages is None else None
        self.task = task
        self.name = task.name if task else LEAD
        self.tab = task.id if task else LEAD
        self.salt: str = private.get("salt") or _salt(self.thread_id, messages)
        self.run = dict(run) if self.resumed else self._new_run(run, private, channels)
        self.tree: Tree = task.parent.tree if task else self._plant()
        self.tree.outputs.update(private.get("outputs", ()))
        self.native = _native.Agent(
            self.name, self.tab, task is not None, self.tree.account, self.tree.vault
        )
        self.native.load(private.get("values", {}), run.get("memory"), self.resumed)
        self.recall(self.tab, self.run["usage"])
        for ended in self.run.pop("tasks", ()):
            self.recall(ended["id"], ended["usage"])
        for field in ("links", "memory", "updated_at"):
            self.run.pop(field, None)

        self.guards: dict[str, Guard] = {}
        self.shared: Sequence[Any] = ()
        self.repairs = False
        self.notices: list[list[Any]] = list(private.get("notices", ()))
        self.evicted: dict[str, str] = dict(private.get("evicted", {}))
        self.outputs: dict[str, None] = dict(private.get("outputs", {}))
        # A child's receipts reach its parent from here if it ends in the middle of a step.
        self.receipts: list[str] = []
        # Receipts of attempts that raised, by call id, until a step has a result to save them with.
        self.strays: dict[str | None, list[str]] = {}
        self.held: dict[object, Any] = {}
        self._step: tuple[object, Writes] = (None, Writes())
        self._shared_step: tuple[object, dict[str, Any]] = (None, {})
        self._lock = threading.Lock()
        self._values_counted = 0

    def _new_run(self, last: Record, private: Record, channels: Channels) -> Record:
        earlier = [usage.tree_total(last), *([last["earlier"]] if "earlier" in last else [])]
        return {
            "id": self.task.id if self.task else os.urandom(12).hex(),
            "started_at": time.time(),
            "usage": usage.total(()),
            "earlier": usage.total(earlier),
            "stop_reason": None,
            "guards": {},
            "first_receipt": len(saved(channels, RECEIPTS).get("lines", ())),
            "first_value": len(private.get("values", ())),
        }

    def _plant(self) -> Tree:
        # A compiled child with guards of its own must understand the brief that it is given.
        host = TASK.get()
        if host is not None and host.definition.runnable is not None:
            return Tree(self.run["id"], host.parent.tree.vault, host.parent.tree.outputs)
        return Tree(self.run["id"], _native.Vault(bytes.fromhex(self.salt)), set())

    def recall(self, tab: str, spent: Record) -> None:
        self.tree.account.recall(tab, spent["input_tokens"], spent["output_tokens"])

    def note(self, guard: str, event: str, count: int = 1) -> None:
        """Counts something that a guard did at a model step."""
        guards = self.run["guards"]
        events = guards.get(guard, {})
        self.run["guards"] = guards | {guard: events | {event: events.get(event, 0) + count}}

    def spend(self, model: str | None, used: tuple[int, int, int]) -> None:
        """Books one model call."""
        task, journal = self.task, self.tree.journal
        caller = f"subagent:{self.name}" if task else LEAD
        key = os.urandom(12).hex() if task or journal else ""
        record = usage.call_record(key, caller, model, used)
        self.run["usage"] = usage.total((self.run["usage"], record))
        if task:
            self.run["calls"] = [*self.run.get("calls", ()), record]
        if journal is not None:
            journal._record_usage(self.tree.run_id, task.id if task else None, [record])

    def keep_output(self, ref: str, writes: Writes) -> None:
        """Lets this thread read a stored output from now on."""
        self.tree.outputs.add(ref)
        self.outputs[ref] = None
        writes.include(PRIVATE, "outputs", {ref: None})

    def hide(self, text: str) -> str:
        """`text` as this agent's model would see it."""
        guard: Any = self.guards.get("pii")
        return text if guard is None else self.native.hide(guard.redactor, text)

    def quotable(self, text: str) -> str:
        """`text` hidden for a log or a report, where a blocked value must not end the run."""
        try:
            return self.hide(text)
        except PIIBlockedError:
            return "[withheld]"

    def step_writes(self, step: object) -> Writes:
        """The model step's writes. A retry around our hook discards its result, and not these."""
        if step is None or step != self._step[0]:
            self._step = (step, Writes())
        return self._step[1]

    def of_step(self, runtime: Any, name: str, make: Callable[[], T]) -> T:
        """A value that the parallel calls of one tool step share."""
        step = getattr(getattr(runtime, "execution_info", None), "checkpoint_id", None)
        with self._lock:
            if step is None or step != self._shared_step[0]:
                self._shared_step = (step, {})
            values = self._shared_step[1]
            if name not in values:
                values[name] = make()
            value: T = values[name]
            return value

    def save_values(self, channels: Channels, writes: Writes, *, everything: bool) -> None:
        """Adds the placeholders that state lacks. Parallel tool calls share them out."""
        private = saved(channels, PRIVATE)
        values = self.native.unsaved_values(private.get("values", {}), everything)
        if values:
            writes.include(PRIVATE, "values", values)
            writes.record(PRIVATE)["salt"] = self.salt
        count = len(private.get("values", ())) + len(values)
        if everything and self.task is None and count != self._values_counted:
            self._values_counted = count
            hidden = self.native.value_types(self.run["first_value"])
            self.run["guards"] = self.run["guards"] | {"pii": hidden}

    def save_run(self, channels: Channels, writes: Writes) -> None:
        """Adds what a model step has changed."""
        self.save_values(channels, writes, everything=True)
        run = saved(channels, RUN)
        update = writes.record(RUN)
        if run.get("id") != self.run["id"]:
            update["tasks"] = []
        update.update((field, new) for field, new in self.run.items() if run.get(field, ...) != new)
        update["memory"] = self.native.memory()
        update["updated_at"] = time.time()


def _called_tools(messages: Sequence[BaseMessage]) -> bool:
    """Whether the latest reply did."""
    return next((bool(m.tool_calls) for m in reversed(messages) if isinstance(m, AIMessage)), False)


def _salt(thread_id: object, messages: Sequence[BaseMessage] | None) -> str:
    # A result passed back in without a checkpointer keeps its first id, and so its placeholders.
    first = messages[0].id if messages else None
    if first is None:
        return os.urandom(16).hex()
    return hmac.digest(_SALT_KEY, ascii((thread_id, first)).encode(), "sha256")[:16].hex()


def open_scope(
    channels: Channels,
    config: RunnableConfig,
    messages: Sequence[BaseMessage] | None,
    *,
    child: bool,
) -> Scope:
    """This invocation's scope. A graph without our keys gets a new one at every hook."""
    private = channels.get(PRIVATE)
    held = private.held if isinstance(private, Fields) else {}
    scope: Scope | None = held.get("scope")
    if scope is None:
        task = TASK.get() if child else None
        scope = held.setdefault("scope", Scope(channels, config, messages, task))
        if task is not None:
            task.scope = scope
    return scope
