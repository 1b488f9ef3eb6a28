"""The running node, through LangGraph's private keys: its interrupts, answers and counters."""

import copy
import itertools
import threading
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph import errors, types
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from deerflow_core._host.graph import (
    INTERRUPT,
    RESUME,
    RESUMING,
    RETURN,
    PendingWrites,
    is_answer,
    pregel_loop,
    writes_of,
)
from deerflow_core._host.names import private, unsupported

# The id under which a caller's `Command` is stored among a step's pending writes.
_CALLER = "00000000-0000-0000-0000-000000000000"
_ERROR = "__error__"
# LangGraph stores a write to this key, and applies it to no channel.
_FILLER = "__no_writes__"
COUNTERS = ("interrupt_counter", "call_counter", "subgraph_counter")
# A config key, followed by the id of a `CallTask`. It has the questions that it last asked.
QUESTIONS = "__deerflow_questions:"
_NUMBERS_INTERRUPTS = hasattr(types, "_interrupt_id")
_CLAIMS = threading.Lock()


def interrupt_id(namespace: str, answered: int) -> str:
    """The id that newer releases give a task's question after so many answers."""
    return Interrupt.from_ns(None, f"{namespace}|{answered}" if answered else namespace).id


def as_node(function: Callable[..., Any] | None, afunction: Callable[..., Any] | None) -> Any:
    """A runnable that calls a hook as a graph does, filling in `config`, `store` and the like."""
    return private("langgraph._internal._runnable", "RunnableCallable")(
        function, afunction, trace=False
    )


def is_invalid_resume(error: BaseException) -> bool:
    """Whether an interrupt's answer was refused, and can be given again."""
    check = getattr(errors, "is_invalid_resume", None)
    return check is not None and bool(check(error))


def take_answers(config: RunnableConfig, asked: Sequence[str]) -> dict[str, Any]:
    """What the caller has answered to interrupts that the running node raised under these ids."""
    configurable = config["configurable"]
    if (by_id := configurable.get("__pregel_resume_map")) is not None:
        return {key: by_id[key] for key in asked if key in by_id}

    answer = pregel_loop(
        config,
        "the caller's answer",
        lambda _: configurable["__pregel_scratchpad"].get_null_resume(True),
    )
    if answer is None:
        return {}
    forget_callers_answer(config)
    return {asked[0]: answer}


def answers_to_last_pause(config: RunnableConfig) -> dict[str, Any]:
    """The same for all the interrupts with which the running node last paused, if it has."""
    asked = RunningNode(config)._interrupts() if may_have_paused(config) else []
    return take_answers(config, [one.id for one in asked]) if asked else {}


def forget_callers_answer(config: RunnableConfig) -> None:
    """An answer without an id stays stored after its use, and would go to the next question."""

    def forget(loop: Any) -> None:
        while "__pregel_call" in loop.config["configurable"]:
            loop = pregel_loop(loop.config, "the outermost graph", lambda outer: outer)
        _forget_answer(loop)

    pregel_loop(config, "the caller's answer", forget)


def _forget_answer(loop: Any) -> None:
    """Stores an empty answer, for which LangGraph stores all the caller's writes again.

    A checkpointer knows a write by its position. Older releases put the answer ahead of the updates
    that came with it. Without a filler in its place they would move, and one would be stored twice.
    """
    given = loop.input
    has_id = "__pregel_resume_map" in loop.config["configurable"]
    count = len(writes_of(given)) if is_answer(given) and not has_id else 0
    if count and "_deerflow_filled" not in vars(loop) and _stores_answer_first(loop):
        loop._deerflow_filled = True
        pending = loop.checkpoint_pending_writes
        updates = [at for at, w in enumerate(pending) if w[0] == _CALLER and w[1] != RESUME]
        if len(updates) >= count:  # Otherwise the step that took them has ended.
            pending.insert(updates[-count], (_CALLER, _FILLER, None))
    loop.put_writes(_CALLER, [(RESUME, None)])


def _stores_answer_first(loop: Any) -> bool:
    trial = copy.copy(loop)
    trial.checkpoint_pending_writes, trial.durability = [], "exit"  # So nothing is stored.
    trial.put_writes(_CALLER, [(RESUME, None), (_FILLER, None)])
    return bool(trial.checkpoint_pending_writes[0][1] == RESUME)


def may_have_paused(config: RunnableConfig) -> bool:
    """Whether the graph is resuming, or an answer waits. `RunningNode` is slower to ask."""
    configurable = config.get("configurable", {})
    if "checkpoint_ns" not in configurable:
        return False
    if configurable.get(RESUMING):
        return True
    try:
        pad = configurable["__pregel_scratchpad"]
        return bool(pad.resume) or pad.get_null_resume() is not None
    except (KeyError, AttributeError):
        raise unsupported("the answers to a node's interrupts") from None


class RunningNode:
    """The running node, divided into parts that pause and resume as separate nodes would.

    LangGraph matches answers, `task` results and subgraph checkpoints to a node's calls by
    counting them. To start at a later part, the counts of the parts before it must be restored.
    """

    __slots__ = (
        "_answered",
        "_config",
        "_counters",
        "_has_asked",
        "_id",
        "_loop",
        "_pad",
        "_pending",
        "_stale",
    )

    def __init__(self, config: RunnableConfig) -> None:
        self._config = config["configurable"]
        pregel_loop(config, "the running task", self._attach)

    def _attach(self, loop: Any) -> None:
        self._loop = loop
        self._id: str = self._config["__pregel_task_id"]
        self._pad = self._config["__pregel_scratchpad"]
        self._pending: list[tuple[str, str, Any]] = loop.checkpoint_pending_writes[:]
        if questions := self._config.get(QUESTIONS + self._id):
            self._pending.append((self._id, INTERRUPT, questions))
        self._counters = [getattr(self._pad, name) for name in COUNTERS]
        self.counts()
        self._stale = self._answered = False
        self._has_asked = False  # Whether a part that has ended asked a question.
        if self._pending:
            self._stale = bool(self._written(self._id, INTERRUPT, _ERROR))
            self._answered = any(v is not None for v in self._written(_CALLER, RESUME))

    def _written(self, task_id: str, *keys: str) -> list[Any]:
        return [value for task, key, value in self._pending if task == task_id and key in keys]

    def _interrupts(self) -> list[Interrupt]:
        """Those with which the node last paused."""
        return [one for many in self._written(self._id, INTERRUPT) for one in many]

    @property
    def steps_left(self) -> int:
        """How many more steps the recursion limit allows."""
        return int(self._pad.stop - self._pad.step)

    def caller_writes(self) -> PendingWrites:
        """The updates that callers have sent in a `Command` during this step, oldest first."""
        writes = ((key, value) for task, key, value in self._pending if task == _CALLER)
        return [write for write in writes if write[0] not in (RESUME, _FILLER)]

    def notes(self) -> list[Any]:
        """What `leave_note` stored in earlier attempts at this node, oldest first."""
        notes: list[Any] = []
        while self._pending and (note := self._written(self._note_id(len(notes)), RETURN)):
            notes += note
        return notes

    def leave_note(self, note: Any) -> None:
        """Stores `note` with the checkpoint, as the result of a `task` that no stream shows."""
        self._loop.put_writes(self._note_id(len(self.notes())), [(RETURN, note)])
        if self._answered:
            # A stored answer outlives its use, and would go to the next part that asks.
            _forget_answer(self._loop)

    def leave_named_note(self, name: str, note: Any) -> None:
        """Stores `note` in the same way, under a name."""
        self._loop.put_writes(self._note_id(name), [(RETURN, note)])

    def named_note(self, name: str) -> Any:
        """That note, or None if there is none."""
        notes = self._written(self._note_id(name), RETURN)
        return notes[-1] if notes else None

    def note_before_pause(self, name: str) -> Any:
        """The same, but None unless the node has been paused."""
        return self.named_note(name) if self._written(self._id, INTERRUPT) else None

    def first_note(self, name: str, note: Any) -> Any:
        """Stores `note` unless the node has one of this name. Returns the one that stands."""
        with _CLAIMS:
            self._pending = self._loop.checkpoint_pending_writes[:]
            if earlier := self._written(self._note_id(name), RETURN):
                return earlier[0]
            self.leave_named_note(name, note)
        return note

    def collect_answers(self) -> int:
        """Takes the caller's new answer, as `interrupt` would. Returns how many the node has."""
        if (answer := self._pad.get_null_resume(True)) is not None:
            self._pad.resume.append(answer)
        return len(self._pad.resume)

    def open_interrupt(self) -> tuple[Any, list[Any]]:
        """The value with which the node last paused, and the answers that it had by then."""
        asked = self._interrupts()
        if not asked:
            return None, []
        # A new answer that was given by id is in the list already.
        is_listed = asked[-1].id in (self._config.get("__pregel_resume_map") or {})
        return asked[-1].value, self._pad.resume[: -1 if is_listed else None]

    def _note_id(self, name: int | str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"deerflow-core:{self._id}:{name}"))

    def skip_subgraphs(self, count: int) -> None:
        """Carries on as if the node had started at least `count` subgraphs."""
        for _ in range(count - self.counts()[2]):
            self._pad.subgraph_counter()

    def counts(self) -> list[int]:
        """How many interrupts, tasks and subgraphs the node has started."""
        counts = [0, 0, 0]
        for index, counter in enumerate(self._counters):
            if counter._counter is not None:
                counts[index] = counter()
                counter._counter = itertools.count(counts[index]).__next__
        return counts

    def end_part(self) -> list[int]:
        """Keeps whatever resumed this part from the next one. Returns `counts()`."""
        counts = self.counts()
        self._has_asked = counts[0] > 0
        if self._stale:
            self._stale = False
            self._config.pop(RESUMING, None)
            del self._pad.resume[counts[0] :]
            if self._answered:
                self._pad.get_null_resume(True)
        return counts

    def number_interrupts(self, error: BaseException) -> None:
        """Gives a later part's question an id of its own, so that no earlier answer fits it.

        Newer releases do this themselves. Older ones have one id for all of a node's questions.
        """
        if _NUMBERS_INTERRUPTS or not (self._has_asked and isinstance(error, GraphInterrupt)):
            return
        for question in error.args[0]:
            if question.id == self._interrupt_id(0):
                question.id = self._interrupt_id(len(self._pad.resume))

    def _interrupt_id(self, answered: int) -> str:
        return interrupt_id(self._config["checkpoint_ns"], answered)

    def skip_parts(self, counts: Sequence[int]) -> None:
        """Carries on from the end of the part for which `end_part` returned `counts`."""
        for counter, count in zip(self._counters, counts, strict=True):
            counter._counter = itertools.count(count).__next__
        if not counts[0]:
            return
        self._has_asked = True
        answers, by_id = self._pad.resume, self._config.get("__pregel_resume_map") or {}
        asked = {one.id for one in self._interrupts()}
        first = self._interrupt_id(0)
        if first in by_id and asked.isdisjoint(by_id):
            # LangGraph lets a node's first id answer any of its questions. That id is spent.
            answers.pop()
        if len(answers) < counts[0]:
            # Replaying a checkpoint forgets its answers, but later ones still need their places.
            answers[:0] = [None] * (counts[0] - len(answers))
            self._config["__pregel_send"]([(RESUME, answers[:])])
        if not _NUMBERS_INTERRUPTS and (own := self._interrupt_id(len(answers))) in by_id:
            answers.append(by_id[own])
