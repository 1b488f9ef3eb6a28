"""Tasks that run apart from any call: on threads under `invoke`, on the loop under `ainvoke`."""

import asyncio
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel
from langgraph.types import Interrupt

from deerflow_core._core.calls import CURRENT_CALL
from deerflow_core._core.events import TaskPaused
from deerflow_core._core.run import DetachedStep, Step
from deerflow_core._core.side_calls import METER
from deerflow_core._core.steps import Either, Steps, adrive, drive, run_effects, setting
from deerflow_core._delegation import delegate, result, workers
from deerflow_core._delegation.condition import Condition
from deerflow_core._delegation.finished import Finished
from deerflow_core._delegation.runner import Runner
from deerflow_core._delegation.supervise import Outcome, RunStoppedError, SuspendedError
from deerflow_core._delegation.task import Delegation
from deerflow_core._host import graph
from deerflow_core._host.detached import answers_in, detached_config, open_questions, state_address
from deerflow_core._host.fence import Fence, FencedSaver

logger = logging.getLogger("deerflow_core")

# How long a task that has been stopped is waited for, while it unwinds or its model call returns.
_LINGER_SECONDS = 1.0


class Job:
    """One such task, until it ends or pauses. A task that goes on after a pause is a new job.

    Attributes:
        finished: Is set once the task has ended.
        obstacle: What the waiting call must raise before the task can go on, such as its questions.
        is_done: Whether nothing more will happen, and what was to be kept has been.
    """

    finished: Finished | None = None
    obstacle: BaseException | None = None
    is_done = False

    def __init__(
        self, jobs: "Jobs", task: Delegation, channels: graph.Channels, keep: "Keep"
    ) -> None:
        self.task = task
        self._jobs = jobs
        self._keep = keep
        self._runner = _WatchedRunner(task, jobs.changed)
        self._lock = threading.Lock()
        self._is_async = self._has_paused = False
        # It takes the writes that the collecting call is to make.
        namespace = task.config["configurable"]["checkpoint_ns"]
        self._step = DetachedStep(task.parent, task.config, channels, namespace)

    @property
    def questions(self) -> list[Interrupt]:
        return list(self.obstacle.args[0]) if isinstance(self.obstacle, GraphInterrupt) else []

    @property
    def was_given_answers(self) -> bool:
        return bool(answers_in(self.task.config))

    def cancel(self) -> Steps[None]:
        """Ends the task, unless it has ended. It then has `finished`."""
        self.task.ticket.end("cancelled")
        yield from self._jobs.changed.wait_until(lambda: self.is_done)
        if self.finished is None:  # It was waiting for an answer.
            yield from self._end(Outcome("cancelled"))
            yield from self._kept()

    def cancel_at_once(self) -> Finished:
        """The same, for a caller that may block under `invoke`, and never waits otherwise."""
        # The caller may be outside any node, and LangGraph's stream writer needs a node's config.
        with setting(var_child_runnable_config, self.task.config):
            if not self._is_async:
                drive(self.cancel())
            self.task.ticket.end("cancelled")
            self._end(Outcome("cancelled", abandoned=self._runner.is_working))
        assert self.finished is not None
        return self.finished

    def _start(self) -> Steps[None]:
        # The user's context variables stay. Ours belong to the call that starts this task.
        context = copy_context()
        context.run(CURRENT_CALL.set, None)
        context.run(METER.set, None)
        context.run(var_child_runnable_config.set, self.task.config)

        async def on_this_loop() -> None:
            self._is_async = True
            # A loop holds its tasks only weakly.
            self._running = asyncio.create_task(adrive(self._run()), context=context)

        yield Either(partial(workers.start, lambda: context.run(drive, self._run())), on_this_loop)

    def _run(self) -> Steps[None]:
        try:
            outcome = yield from self._runner.supervise()
            if outcome.state in ("cancelled", "paused"):
                yield from self._jobs.changed.wait_until(self._has_left, _LINGER_SECONDS)
            if outcome.state == "paused":
                yield from self._pause(outcome.error)
            else:
                telling = self._end(outcome)
                self._jobs.changed.notify()
                yield from telling
                yield from self._kept()
        except Exception as error:
            self.obstacle = error
        finally:
            self.is_done = True
            self._jobs.leave(self)

    def _has_left(self) -> bool:
        """A thread is waited for only in a model call, whose tokens would otherwise be lost."""
        match self.task.state.get("messages"):
            case [*_, AIMessage(tool_calls=[_, *_])] if not self._is_async:
                return True
        return not self._runner.is_working

    def _pause(self, cause: BaseException | None) -> Steps[None]:
        """Tells the observers once. With no `cause`, that does not wait for the returned steps."""
        task = self.task
        with self._lock:
            has_paused, self._has_paused = self._has_paused, True
        if has_paused:
            return run_effects(())
        if cause is not None and not isinstance(cause, SuspendedError):
            return self._hold(cause)
        if self._jobs.is_pausing or (cause is not None and not self._jobs.is_stopped):
            return task.emit(TaskPaused(task.info, task.usage(), task.ticket.running_seconds, []))
        return delegate.finish(task, result.ending(task, Outcome("cancelled")))

    def _hold(self, cause: BaseException) -> Steps[None]:
        self.obstacle = yield from delegate.pause(self.task, cause)

    def abandon(self) -> None:
        """Tells the observers now. Later, it could undo what a resumed run has told them."""
        if self.task.ticket.state == "paused":
            with setting(var_child_runnable_config, self.task.config):
                self._pause(None)

    def _end(self, outcome: Outcome[Any]) -> Steps[None]:
        """Sets `finished` at once. A caller that is able to wait runs the returned steps."""
        task = self.task
        with self._lock:
            if self.finished is not None:
                return run_effects(())
            try:
                end = result.ending(task, outcome)
            except ValueError as error:  # The runnable returns no messages.
                end = result.ending(task, Outcome("failed", error=error))
            telling = delegate.finish(task, end)
            collected = delegate.hand_back(task, end, self._step)
            self.obstacle = None
            self.finished = Finished.of(task, collected, dict(self._step.writes))
        return telling

    def _kept(self) -> Steps[None]:
        assert self.finished is not None
        try:
            yield from self._keep(self.task, self.finished)
        except Exception as error:  # A resumed run then finds the end in the task's checkpoint.
            logger.warning("A task's result could not be stored: %s", type(error).__name__)


def raise_obstacles(jobs: Sequence[Job]) -> None:
    """Pauses the run with all these jobs' questions, unless something else has stopped one."""
    for job in jobs:
        if job.obstacle and not job.questions:
            raise job.obstacle
    if questions := [question for job in jobs for question in job.questions]:
        raise GraphInterrupt(questions)


# Stores the end of a task, for an invocation that comes after this one.
Keep = Callable[[Delegation, Finished], Steps[None]]


class _WatchedRunner(Runner):
    """It shows whether the sub-agent's code is running, which it may be after its task's end."""

    is_working = False

    def __init__(self, task: Delegation, changed: Condition) -> None:
        super().__init__(task)
        self._changed = changed

    def load_state(self) -> Steps[None]:
        """A resumed task may be stopped before it has a slot, and must not lose its work then."""
        child, task = self._child, self._task
        if not isinstance(child, Pregel) or child.checkpointer is not None:
            return
        saved = yield Either(child.get_state, child.aget_state, state_address(task.config))
        keys = child.output_channels if task.is_compiled else saved.values
        if isinstance(saved.values, Mapping) and saved.values.get("messages"):
            task.state = {key: value for key, value in saved.values.items() if key in keys}
            if self._callback:
                self._callback.read(self._own_messages(task.state["messages"]))

    def _follow(self, *, asynchronous: bool) -> Steps[Any]:
        self.is_working = True
        try:
            return (yield from super()._follow(asynchronous=asynchronous))
        finally:
            self.is_working = False
            if self._task.ticket.ended:
                self._changed.notify()


class Jobs:
    """Jobs that are stopped together, before the invocation in which they run has returned.

    Attributes:
        changed: Is notified whenever one of them ends or pauses.
        saver: The checkpointer, which they lose when they are stopped.
        is_pausing: Whether they are stopped because their run pauses.
    """

    is_stopped = False
    is_pausing = False

    def __init__(self, config: RunnableConfig) -> None:
        self.changed = Condition()
        self._fence = Fence(self.changed.notify)
        saver = graph.checkpointer(config)
        self.saver = None if saver is None else FencedSaver(saver, self._fence)
        self._live: dict[Job, None] = {}

    def config(
        self, step: Step, namespace: str, answers: Mapping[str, Any] | None
    ) -> RunnableConfig:
        """The config for a job's task. `answers` is `None` unless the task may have begun."""
        return detached_config(step.config, namespace, self.saver, answers)

    def start(self, task: Delegation, channels: graph.Channels, keep: Keep) -> Steps[Job]:
        """Runs a task whose config this object has made."""
        self._live[job := Job(self, task, channels, keep)] = None
        try:
            task.holds_answer = yield from self._is_answered(task.config)
            if task.resumed and self.saver is not None:
                yield from job._runner.load_state()
            if self.is_stopped:
                raise RunStoppedError
            yield from job._start()
        except BaseException:
            delegate.withdraw(task)
            self.leave(job)
            raise
        return job

    def _is_answered(self, config: RunnableConfig) -> Steps[bool]:
        """Whether the config has the answer to a question in its task's last checkpoint."""
        if self.saver is None or not (answers := answers_in(config)):
            return False
        saved = yield Either(self.saver.get_tuple, self.saver.aget_tuple, state_address(config))
        return not open_questions(saved).isdisjoint(answers)

    def leave(self, job: Job) -> None:
        self._live.pop(job, None)
        self.changed.notify()

    def stop(self, *, is_pausing: bool, grace_seconds: float | None) -> Steps[None]:
        """Gives each task that long to reach its next checkpoint, and then abandons its step.

        A step that a person has just approved gets all the time it needs, or it would ask again.
        """
        self.is_stopped, self.is_pausing = True, is_pausing
        self.changed.notify()
        try:
            yield from self._suspend(grace_seconds if self.saver else 0)
        except GeneratorExit:
            raise
        except BaseException:  # The run has been cancelled meanwhile.
            yield from self._close()
            raise
        yield from self._close()

    def _suspend(self, seconds: float | None) -> Steps[None]:
        jobs, wait = list(self._live), self.changed.wait_until
        answered = [job for job in jobs if job.task.holds_answer and seconds != 0]
        others = [job.task for job in jobs if job not in answered]
        try:
            # Queued ones first, or each that stops would hand its slot to the next.
            for task in others:
                if task.ticket.state == "queued" and not task.ticket.running_seconds:
                    task.ticket.end("paused")
            for job in jobs:
                job.task.is_suspended = True
            with suppress(RunStoppedError):  # A graph around this one is being stopped too.
                yield from wait(lambda: not self._live, seconds)
                for task in others:
                    task.ticket.end("paused")
                yield from wait(lambda: all(job.is_done for job in answered))
        finally:
            for job in jobs:
                job.task.ticket.end("paused")

    def _close(self) -> Steps[None]:
        wait = self.changed.wait_until
        try:
            yield from wait(lambda: not self._live, 2 * _LINGER_SECONDS, is_cleanup=True)
        finally:
            self._fence.close()
            for job in list(self._live):
                job.abandon()
        yield from wait(lambda: not self._fence.inside, is_cleanup=True)
