"""Runs one child under the supervisor, and follows its state step by step."""

from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol
from langgraph.pregel.remote import RemoteGraph

from deerflow_core._core import usage
from deerflow_core._core.results import TASK_ID
from deerflow_core._core.scope import TASK
from deerflow_core._core.state import RUN, checked
from deerflow_core._core.steps import Either, Steps, adrive, drive
from deerflow_core._delegation.answer import as_message
from deerflow_core._delegation.bridge import needs_loop
from deerflow_core._delegation.events import Events
from deerflow_core._delegation.remote import RemoteTask
from deerflow_core._delegation.specs import remembers
from deerflow_core._delegation.supervise import (
    Outcome,
    arun_supervised,
    run_in_background,
    run_supervised,
)
from deerflow_core._delegation.task import Task
from deerflow_core._delegation.watch import Watch


class Runner:
    """The child follows its parent's mode: its loop under `ainvoke`, a thread under `invoke`."""

    def __init__(
        self,
        task: Task,
        child: Runnable[Any, Any],
        given: dict[str, Any],
        config: RunnableConfig,
        events: Events,
    ) -> None:
        self._task = task
        self._child = child
        self._given = given
        self._events = events
        self._watch = None if task.guarded else Watch(task)
        own: RunnableConfig = {
            "run_name": task.name,
            "tags": [f"subagent:{task.name}"],
            "metadata": {
                "lc_agent_name": task.name,
                "lc_tool_call_id": task.call_id,  # an older ToolNode does not set it
                TASK_ID: task.id,
            },
            "configurable": {"ls_agent_type": "subagent"},
        }
        if self._watch:
            own["callbacks"] = [self._watch]
        # A graph joins its config with its parent's by itself, and keeps its own recursion limit.
        self._config = own if isinstance(child, PregelProtocol) else merge_configs(config, own)
        if remembers(child) and (place := config.get("configurable", {}).get("checkpoint_ns")):
            # LangGraph names its memory after the node alone, which every such agent shares.
            place += f"|agent-{quote(task.name, safe='')}:{task.id}"
            self._config["configurable"] = {
                **config["configurable"],
                **own["configurable"],
                "checkpoint_ns": place,
            }
        self._remote = RemoteTask(task, child, own) if isinstance(child, RemoteGraph) else None

    def supervise(self) -> Steps[Outcome[Any]]:
        ticket = self._task.ticket
        try:
            outcome: Outcome[Any] = yield Either(
                lambda: run_supervised(ticket, self._run),
                lambda: arun_supervised(ticket, self._arun),
            )
            return outcome
        finally:
            if self._remote:
                self._remote.stop()
            if self._watch:
                self._watch.release()
            self._task.parent.tree.account.release(self._task.id, self._task.parent.tab)

    def _run(self) -> Any:
        if self._task.definition.runnable is not None and needs_loop(self._child):
            return run_in_background(self._arun, self._task.ticket)
        return drive(self._follow(asynchronous=False))

    async def _arun(self) -> Any:
        return await adrive(self._follow(asynchronous=True))

    def _follow(self, *, asynchronous: bool) -> Steps[Any]:
        task, child = self._task, self._child
        TASK.set(task)  # This thread or asyncio task has a context of its own.
        yield from self._events.send("started", description=task.description)
        if not isinstance(child, Pregel):
            task.check()
        if self._remote:
            state = yield from self._remote.follow(
                self._given,
                partial(self._stream, child, asynchronous),
                partial(self._observe, read=True, quietly=True),
                asynchronous,
            )
        elif isinstance(child, PregelProtocol):
            state = yield from self._stream(child, asynchronous, self._given, self._config, {})
        else:
            state = yield Either(child.invoke, child.ainvoke, self._given, self._config)
            # Whatever graph is inside it may have paused, and is not heard from again.
            yield from self._observe(state, read=task.resumed or not task.watched)
        if self._watch and isinstance(state, Mapping) and (run := checked(RUN, state.get(RUN))):
            self._watch.top_up(usage.tree_total(run))
        return state

    def _stream(
        self,
        child: Any,
        asynchronous: bool,
        given: Any,
        config: RunnableConfig,
        options: dict[str, Any],
    ) -> Steps[Any]:
        options["stream_mode"] = "values"
        is_local = isinstance(child, Pregel)
        if isinstance(child, Pregel) and self._task.definition.runnable is not None:
            options["output_keys"] = child.output_channels
        stream: Any = (child.astream if asynchronous else child.stream)(given, config, **options)
        state, is_first = {}, True
        try:
            while (chunk := (yield Either(next, anext, stream, None))) is not None:
                if isinstance(chunk, Mapping) and "__interrupt__" in chunk:
                    continue
                # The first state of a resumed child holds all that it did before the pause.
                state, was_first, is_first = chunk, is_first, False
                unheard = self._task.resumed or not is_local or not self._task.watched
                yield from self._observe(
                    state, read=unheard, quietly=was_first and self._task.resumed
                )
                self._task.check()
        except GeneratorExit:
            raise
        except BaseException:
            yield Either(lambda: stream.close(), lambda: stream.aclose())
            raise
        return state

    def _observe(self, state: Any, *, read: bool, quietly: bool = False) -> Steps[None]:
        raw = state.get("messages") if isinstance(state, Mapping) else None
        if raw is None or self._task.ticket.ended:
            return
        self._task.state = state
        messages = [
            m if isinstance(m, BaseMessage) else as_message(m)
            for m in (raw if isinstance(raw, list | tuple) else [raw])
        ]
        # A remote thread may hold earlier tasks.
        brief = self._task.brief.id
        start = next((i for i, message in enumerate(messages) if message.id == brief), 0)
        if self._watch and read:
            self._watch.read(messages[start:])
        yield from self._events.progress(messages[start:], quietly=quietly)
        # No callback precedes a remote model call, so the caps fall on a reply that asks for more.
        is_remote = isinstance(self._child, PregelProtocol) and not isinstance(self._child, Pregel)
        if self._watch and is_remote and messages and getattr(messages[-1], "tool_calls", None):
            self._watch.check_next(messages[-1])
