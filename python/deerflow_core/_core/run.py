"""One agent's run, and the tasks that it hands to sub-agents.

A `Run` lasts for one invocation, and is rebuilt from the graph's state at the first hook of each.
Whatever must last longer is saved at each step.
"""

from __future__ import annotations

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar, cast

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig

from deerflow_core._core import usage
from deerflow_core._core.commands import ShellTools
from deerflow_core._core.events import LEAD, Event, ModelUsed, Observer, TaskInfo
from deerflow_core._core.record import RunRecord
from deerflow_core._core.services import OpenWork, OutputKeeper, Redaction, UsageEstimator
from deerflow_core._core.shared_state import SharedState
from deerflow_core._core.stamps import stamps_in
from deerflow_core._core.state import (
    PRIVATE,
    RECEIPTS,
    RUN,
    Fields,
    Record,
    Saved,
    Writes,
    read_state,
)
from deerflow_core._core.steps import Effect, Once, Steps
from deerflow_core._core.unfinished import UnfinishedCall
from deerflow_core._host import approvals, deep_agents, graph
from deerflow_core._host.invocation import Invocation, enclosing, running
from deerflow_core._native import History, MessageCache, Stages, Ticket

PartT = TypeVar("PartT", bound="Part")
# It is given a tool call and the steps that make that call, and returns the call's result.
Review = Callable[[Any, Callable[[], Steps[Any]]], Steps[Any]]
TURN_CAPPED = "turn_capped"
CURRENT_TASK: ContextVar[Task | None] = ContextVar("deerflow_core.task", default=None)


class Part:
    """Typed state that a guard keeps for the length of a run, and loads in its constructor.

    A part must not keep the run itself. That would be a cycle, and each method is given the run.
    """

    # Whether `save` is called after tool calls too, and not only after model calls.
    saves_after_tools: ClassVar[bool] = False
    # Whether all the agents that share a graph's state have one such part between them.
    is_shared: ClassVar[bool] = False

    def __init__(self, run: Run) -> None:
        """Loads this part's state from `run.saved`, and from the same part of `run.parent`."""

    def recover(self, call: UnfinishedCall) -> None:
        """Takes in what was saved by one call of a tool step that did not finish."""

    def save(self, step: Step) -> None:
        """Adds what has changed to `step.writes`."""

    def start_child(self, task: Task) -> None:
        """Prepares for a sub-agent that is about to start."""

    def absorb(self, result: TaskResult, step: Step) -> None:
        """Takes back what a sub-agent that has ended leaves for this part."""


class Step:
    """A model call or a tool call, as far as saving state is concerned."""

    run: Run
    config: RunnableConfig
    step_id: str | None
    """Names this run of a graph node, also after a resume or a retry. `None` outside a graph."""
    graph_channels: graph.Channels
    channels: graph.Channels
    """The graph's channels, with the live copy of ours if the run has a `SharedState`."""
    writes: Writes
    is_model_call: ClassVar[bool] = False

    @property
    def is_resumed(self) -> bool:
        """Whether an earlier invocation has begun this tool step."""
        resumed_at = self.run.resumed_at
        return resumed_at is not None and resumed_at == graph.current_checkpoint(self.config)


class DetachedStep(Step):
    """Collects what a task writes when it ends outside the call that started it."""

    def __init__(
        self, run: Run, config: RunnableConfig, channels: graph.Channels, step_id: str | None = None
    ) -> None:
        self.run, self.config, self.step_id, self.writes = run, config, step_id, Writes()
        self.graph_channels = self.channels = channels


class LayerState:
    """One layer's stages in one run, and the history that they work on."""

    def __init__(self, stages: Stages, cache: MessageCache | None) -> None:
        self.stages = stages
        self.cache = cache
        # A call takes one out while it runs, since a hook around ours may make two calls at once.
        self.histories: list[History] = []


class Run:
    """One agent's part of a run.

    Attributes:
        task: The task that this agent works on, or `None` for a lead.
        parent: The run of the agent that handed out that task.
        outer_task: For a compiled sub-agent with guards of its own, the task that it works on.
            Such an agent leads a tree of its own, with its own budget and ledger.
        review: That of its task or its outer task.
        limited_by: The task whose limit on turns holds for this agent.
        conversation_id: The same in each run of a conversation that the caller passes back in.
        shared: The state that it shares with the other agents of a graph, if it does.
        resumed: Whether the run began in an earlier invocation.
        checkpointer: That of a lead whose state it saves. Only then is `invocation` set.
        archives: Whether it moves older records from its state to the thread's archive.
        resumed_at: The checkpoint of the tool step at which this invocation began, if it did.
    """

    def __init__(
        self,
        channels: graph.Channels,
        config: RunnableConfig,
        messages: Sequence[BaseMessage] | None,
        task: Task | None,
        shared: SharedState | None = None,
    ) -> None:
        """`messages` is the history at a model hook, and `None` at a tool hook."""
        nonce = os.urandom(12).hex()
        if shared:
            shared.begin(nonce)
        self.saved: Saved = read_state(shared.channels if shared else channels)
        # The shared state keeps this run, and its graph's channel keeps it.
        self.shared: SharedState | None = shared and weakref.proxy(shared)
        self.task = task
        self.parent: Run | None = task.parent if task else None
        self.depth: int = self.parent.depth + 1 if self.parent else 0
        outer = None if task else CURRENT_TASK.get()
        self.outer_task = outer if outer and outer.is_compiled else None
        self.review: Review | None = getattr(task or self.outer_task, "review", None)
        self.limited_by = task or (outer if outer and not outer.is_guarded else None)
        self.agent = task.info.agent if task else LEAD
        self.thread_id = config.get("configurable", {}).get("thread_id")
        self.checkpointer = None
        if not (task or outer) and (shared or RUN in channels):
            self.checkpointer = graph.checkpointer(config)
        self.invocation: Invocation | None = None
        if self.checkpointer is not None:
            self.invocation = shared.invocation if shared else running(config)
        self.archives = False
        self.conversation_id = getattr(messages[0], "id", None) if messages else None
        self.resumed_at = graph.current_checkpoint(config) if messages is None else None
        if shared:
            self.resumed, self.record = shared.resumed, shared.record
        else:
            self.resumed = "id" in self.saved.run and (bool(task) or _resumes(config, messages))
            new_id = task.info.id if task else nonce
            self.record = RunRecord(self.saved, None if self.resumed else new_id)
        # Each is the id of the message before it, its name and its text.
        self.notices: list[list[Any]] = list(self.saved.private.get("notices", ()))
        # Without a checkpointer, the replies say how to repeat the text of earlier requests.
        for stamp in stamps_in(messages) if messages and not self.saved.run else ():
            self.conversation_id = stamp.conversation or self.conversation_id
            self.notices += map(list, stamp.notices)
        self.notices_loaded = len(self.notices)
        # The stacks that have started their observers. A protected model may be called before that.
        self.setups: list[object] = []
        self.early_events: list[Event] = []
        self.meter: Any = None
        # Whether the caller runs the tools that the model calls. The first model call finds out.
        self.hands_calls_back = False
        # Whether each model call notes its request as it is `sent`.
        self.keeps_requests = False
        self.observers: list[Observer] = self.parent.observers if self.parent else []
        self.reported_status: str | None = None
        # Outside a graph there are no channels to tell by.
        self.has_approvals = not channels or approvals.has_approvals(channels)
        if channels and self.has_approvals:
            approvals.verify_edits()
        # Fields of a tool's message that start with one of these are ours, and cannot be forged.
        self.reserved_prefixes: tuple[str, ...] = ()
        # The state keys whose values the host adds to a request after our hooks have run.
        self.prompt_keys = deep_agents.PROMPT_KEYS

        # What each shell guard that has started knows of the tools that run commands.
        self.shell_tools: list[ShellTools] = []

        self.redaction = Redaction()
        self.outputs = OutputKeeper()
        self.estimator = UsageEstimator()
        self.open_work = OpenWork()

        self.recovery = Once()
        self.layers: dict[object, LayerState] = {}
        self.lock: threading.RLock = shared.lock if shared else threading.RLock()
        self.parts: list[Part] = []
        self.parts_that_save: list[Part] = []
        self._parts_by_class: dict[type[Part], Part] = {}
        self._unfinished: list[UnfinishedCall] = []
        self._call_keys = map(f"{nonce}:{{}}".format, itertools.count())
        self._step_writes: tuple[object, Writes] = (None, Writes())

    def part(self, kind: type[PartT]) -> PartT:
        """This run's one part of this class, which is made at first use."""
        if kind not in self._parts_by_class:
            with self.lock:
                if kind not in self._parts_by_class:
                    made = self.shared.parts if self.shared and kind.is_shared else {}
                    made[kind] = self._parts_by_class[kind] = self.add(made.get(kind) or kind(self))
        return cast(PartT, self._parts_by_class[kind])

    def add(self, part: PartT) -> PartT:
        """Has the run call `part`'s methods from now on."""
        for call in self._unfinished:
            part.recover(call)
        self.parts.append(part)
        if type(part).save is not Part.save:
            self.parts_that_save.append(part)
        return part

    def recover(self, calls: Iterable[UnfinishedCall]) -> None:
        """Shows these calls to each part, also to those that are made later."""
        with self.lock:
            for call in calls:
                self._unfinished.append(call)
                for part in self.parts:
                    part.recover(call)

    def emit(self, event: Event) -> list[Effect]:
        """Tells the record and the observers. Returns what they would like to be waited for."""
        with self.lock:
            self.record.apply(event)
        return notify(self.observers, event) if self.observers else []

    def book(self, used: usage.TokenUsage, *, is_turn: bool = True) -> None:
        """Counts one of this agent's turns, or else a side call."""
        info = self.task.info if self.task else None
        self.emit(event := ModelUsed(next(self._call_keys), used, info, is_turn))
        if not self.layers and not self.setups:
            self.early_events.append(event)

    def save_shared(self, step: Step) -> None:
        """Moves all that a call has changed of our state from its writes to the shared state."""
        assert self.shared is not None
        with self.lock:
            for part in self.parts_that_save:
                if step.is_model_call or part.saves_after_tools:
                    part.save(step)
            self.record.save(self.shared.channels[RUN].value, step.writes)
            self.shared.save(step.writes)
            for key in (RUN, RECEIPTS):  # An agent in a subgraph returns these, for a report.
                if type(own := step.graph_channels.get(key)) is Fields:
                    own.value = self.shared.channels[key].value

    def step_writes(self, step: object) -> Writes:
        """A model step's writes. A retry around our hook discards its result, but not these."""
        if step is None or step != self._step_writes[0]:
            self._step_writes = (step, Writes())
        return self._step_writes[1]


def notify(observers: Iterable[Observer], event: Event) -> list[Effect]:
    return [effect for observer in observers if (effect := observer(event)) is not None]


def _resumes(config: RunnableConfig, messages: Sequence[BaseMessage] | None) -> bool:
    """Whether a lead's invocation goes on with the saved run, instead of starting a new one."""
    if messages is None or (messages and isinstance(messages[-1], ToolMessage)):
        return True
    # A hook, a tool or a reviewer may have put a message behind the results, or behind a draft.
    reply = next((m for m in reversed(messages) if isinstance(m, AIMessage)), None)
    return graph.written_since_input(config, RUN) and (
        bool(reply and reply.tool_calls) or graph.is_continued(config)
    )


def open_run(
    channels: graph.Channels,
    config: RunnableConfig,
    messages: Sequence[BaseMessage] | None,
    *,
    is_child: bool,
) -> Run:
    """This invocation's run. A graph without our keys gets a new one at every hook."""
    private = channels.get(PRIVATE)
    holder: list[Run] = private.run_holder if isinstance(private, Fields) else []
    if holder:
        return holder[0]
    task = CURRENT_TASK.get() if is_child else None
    task = task if task and task.is_guarded else None
    if task is None and (found := SharedState.around(config)):
        return _shared_run(found[0], channels, config, messages)
    # If parallel tool calls each make one, the first to be appended is used by all.
    holder.append(Run(channels, config, messages, task))
    if holder[0].task is not None:
        holder[0].task.run = holder[0]
    return holder[0]


def run_of_node(config: RunnableConfig) -> Run | None:
    """The run of the graph whose node has this config, for code that is outside our wrap hooks."""
    channels, task = graph.channels(config), CURRENT_TASK.get()
    if PRIVATE not in channels and not SharedState.around(config):
        return None
    channel = channels.get("messages")
    messages = channel.get() if channel is not None and channel.is_available() else []
    # Calls that await their results belong to a run that is being resumed.
    is_waiting = bool(messages and getattr(messages[-1], "tool_calls", None))
    is_child = task is not None and task.is_guarded and task.run is None
    return open_run(channels, config, None if is_waiting else messages, is_child=is_child)


def _shared_run(
    shared: SharedState,
    channels: graph.Channels,
    config: RunnableConfig,
    messages: Sequence[BaseMessage] | None,
) -> Run:
    """The run of the agent whose graph this is. An agent in a subgraph is named after its node."""
    path = next(enclosing(config))[0].path[len(shared.invocation.path) :]
    with shared.lock:
        if path not in shared.runs:
            shared.runs[path] = run = Run(channels, config, messages, None, shared)
            run.agent = path[-1] if path else LEAD
        return cast(Run, shared.runs[path])


class StopTask(BaseException):
    """Ends a sub-agent from inside. Retry middleware would swallow an `Exception`."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True, kw_only=True)
class TaskLimits:
    """What one task may use. `warn_at` is a share of each token limit."""

    max_turns: int | None
    timeout_seconds: float | None
    tokens: tuple[int | None, int | None, int | None]
    """The most tokens in all, of input and of output."""
    warn_at: float | None


@dataclass(eq=False, kw_only=True)
class Task:
    """One piece of work that a sub-agent does for `parent`."""

    info: TaskInfo
    parent: Run
    limits: TaskLimits
    is_compiled: bool
    """Whether the user built the sub-agent, so that we know nothing of what is inside."""
    is_guarded: bool
    """Whether our guards run inside the sub-agent. If not, a callback counts its model calls."""
    had_tools: bool
    is_fork: bool = False
    """Whether the sub-agent starts from its parent's conversation."""
    permissions: object = None
    """The policy that the sub-agent's spec adds to those of its parent."""
    earlier_receipts: Sequence[str] = ()
    """The receipts of the history that the sub-agent starts from, which it may cite."""
    may_delegate: bool = False
    """Whether the sub-agent may start tasks that belong to its parent's tree."""
    review: Review | None = None
    """Holds each tool call to the approval rules that the sub-agent's own graph lacks."""
    closed_receipts: list[str] = field(default_factory=list)
    """Those of this invocation. A sub-agent that is stopped in a step has some that state lacks."""
    ticket: Ticket = field(init=False)
    is_replayed: bool = False
    """Whether it was stopped in an earlier invocation, and now only loads its state."""
    run: Run | None = None
    """A guarded sub-agent's run. In the middle of a step, this is ahead of `state`."""
    state: Mapping[str, Any] = field(default_factory=dict)
    counted_calls: dict[str, Record] = field(default_factory=dict)
    """The model calls that the callback has counted, by the id of their reply."""
    counted_turns: int = 0
    """How many of those, and of those in progress, are the sub-agent's own turns."""
    has_closed = False
    """Whether its last allowed turn has been made a closing turn."""
    _record: RunRecord | None = None
    _read: tuple[Record, RunRecord] | None = None
    """The saved run that `run_record` last read, and what it made of it."""

    def check(self, turns_taken: int | None = None) -> None:
        """Keeps a task that has ended from starting anything, or one with no turn left a turn."""
        if self.ticket.ended:
            raise StopTask("abandoned")
        if self.is_replayed:
            raise StopTask("replayed")
        most = self.limits.max_turns
        if turns_taken is not None and most is not None and turns_taken >= most:
            raise StopTask(TURN_CAPPED)

    def is_on_last_turn(self) -> bool:
        """Whether the next turn is the last of several that the task may take."""
        taken = self.run.record.turns if self.run else self.counted_turns
        return taken > 0 and taken + 1 == self.limits.max_turns

    def saved(self, key: str) -> Record:
        """One of our records in the sub-agent's latest state."""
        record = self.state.get(key)
        return record if isinstance(record, dict) else {}

    def run_record(self) -> RunRecord:
        if self.run is not None:
            return self.run.record
        if self._record is not None:
            return self._record
        run, read = self.saved(RUN), self._read
        if read is None or read[0] != run:
            record = RunRecord(Saved(run, {}, {}), None if "id" in run else self.info.id)
            self._read = read = run, record
        return read[1]

    def forget_run(self) -> None:
        """Keeps only the run's record. The run refers back to this task, which is a cycle."""
        self._record, self.run = self.run_record(), None

    def calls(self) -> list[Record]:
        """The usage of each model call so far, those before a pause included."""
        return list(self.run_record().calls if self.is_guarded else self.counted_calls.values())

    def usage(self) -> usage.TokenUsage:
        return self.run_record().usage if self.is_guarded else usage.total(self.calls())


@dataclass(kw_only=True)
class TaskResult:
    """What a task that has ended hands back. Parts fill in the last three fields."""

    task: Task
    answer: str
    stop_reason: str | None
    receipts_below: Sequence[str] = ()
    """Those of the tasks that it had started, which it may not have taken back before it ended."""
    receipts: list[str] | None = None
    execution: Record | None = None
    notes: list[str] = field(default_factory=list)
