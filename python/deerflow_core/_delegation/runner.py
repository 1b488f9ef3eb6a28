"""Runs one child under the supervisor, and follows its state step by step."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol
from langgraph.pregel.remote import RemoteGraph

from deerflow_core._core import usage
from deerflow_core._core.events import TaskAdvanced, TaskStarted
from deerflow_core._core.results import TASK_ID
from deerflow_core._core.run import CURRENT_TASK
from deerflow_core._core.state import RUN, checked
from deerflow_core._core.steps import Either, Steps, adrive, drive
from deerflow_core._delegation.answer import as_message
from deerflow_core._delegation.callback import UsageCallback
from deerflow_core._delegation.fork.history import inherited_part
from deerflow_core._delegation.remote import RemoteTask
from deerflow_core._delegation.specs import remembers
from deerflow_core._delegation.supervise import (
    Outcome,
    SuspendedError,
    arun_supervised,
    run_in_background,
    run_supervised,
)
from deerflow_core._delegation.task import Delegation
from deerflow_core._guards.budget.spending import Spending
from deerflow_core._guards.permissions.callback import PermissionsCallback
from deerflow_core._guards.permissions.stage import policies_for
from deerflow_core._host.graph import child_namespace
from deerflow_core._host.subgraphs import keeping_finished_calls, subgraph_config
from deerflow_core._host.tools import needs_loop


class Runner:
    """The child follows its parent's mode: its loop under `ainvoke`, a thread under `invoke`."""

    def __init__(self, task: Delegation) -> None:
        self._task = task
        self._child = child = task.agent
        self._given = dict(task.given)
        self._callback = None if task.is_guarded else UsageCallback(task)
        self._announced: set[object] = set()
        config, info = keeping_finished_calls(task.config), task.info
        own: RunnableConfig = {
            "run_name": info.agent,
            "tags": [f"subagent:{info.agent}"],
            "metadata": {
                "lc_agent_name": info.agent,
                "lc_tool_call_id": info.tool_call_id,  # an older ToolNode does not set it
                TASK_ID: info.id,
            },
            "configurable": {"ls_agent_type": "subagent"},
        }
        if self._callback:
            policies = policies_for(task)
            checks = [PermissionsCallback(task, child, policies)] if policies else []
            own["callbacks"] = [self._callback, *checks]
        if isinstance(child, PregelProtocol):  # A graph keeps its own recursion limit.
            self._config = subgraph_config(child, config, own)
        else:
            self._config = merge_configs(config, own)
        if remembers(child) and (place := child_namespace(config, info.agent, info.id)):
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
            if self._callback:
                self._callback.release()
            spending = self._task.parent.part(Spending)
            # The answer to an item of a batch goes into no request of its lead's.
            reader = None if self._task.info.item else spending.tab
            spending.account.release(self._task.info.id, reader)

    def _run(self) -> Any:
        if self._task.is_compiled and needs_loop(self._child):
            return run_in_background(self._arun, self._task.ticket)
        return drive(self._follow(asynchronous=False))

    async def _arun(self) -> Any:
        return await adrive(self._follow(asynchronous=True))

    def _follow(self, *, asynchronous: bool) -> Steps[Any]:
        task, child = self._task, self._child
        CURRENT_TASK.set(task)  # This thread or asyncio task has a context of its own.
        if inherited := var_child_runnable_config.get():
            var_child_runnable_config.set(keeping_finished_calls(inherited))
        yield from task.emit(TaskStarted(task.info))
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
            yield from self._observe(state, read=task.resumed or not task.counted_calls)
        if self._callback and isinstance(state, Mapping) and (run := checked(RUN, state.get(RUN))):
            self._callback.top_up(usage.tree_total(run))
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
        if isinstance(child, Pregel) and self._task.is_compiled:
            options["output_keys"] = child.output_channels
        stream: Any = (child.astream if asynchronous else child.stream)(given, config, **options)
        state, is_first = {}, True
        try:
            while (chunk := (yield Either(next, anext, stream, None))) is not None:
                if isinstance(chunk, Mapping) and "__interrupt__" in chunk:
                    continue
                # The first state of a resumed child holds all that it did before the pause.
                state, was_first, is_first = chunk, is_first, False
                unheard = self._task.resumed or not is_local or not self._task.counted_calls
                yield from self._observe(
                    state, read=unheard, quietly=was_first and self._task.resumed
                )
                self._task.check()
                self._task.holds_answer &= was_first
                if self._task.must_suspend():
                    raise SuspendedError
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
        messages = self._own_messages(raw)
        if self._callback and read:
            self._callback.read(messages)
        yield from self._announce(messages, quietly=quietly)
        # No callback precedes a remote model call, so the caps fall on a reply that asks for more.
        is_remote = isinstance(self._child, PregelProtocol) and not isinstance(self._child, Pregel)
        if self._callback and is_remote and messages and getattr(messages[-1], "tool_calls", None):
            self._callback.check_next(messages[-1])

    def _own_messages(self, raw: Any) -> list[BaseMessage]:
        """Those from the brief on. A remote thread may hold earlier tasks."""
        messages = [
            m if isinstance(m, BaseMessage) else as_message(m)
            for m in (raw if isinstance(raw, list | tuple) else [raw])
        ]
        brief = self._task.brief.id
        start = next((i for i, message in enumerate(messages) if message.id == brief), None)
        return messages[len(inherited_part(messages)) if start is None else start :]

    def _announce(self, messages: Sequence[BaseMessage], *, quietly: bool) -> Steps[None]:
        """Tells the observers of each reply and tool result once."""
        task, announced = self._task, self._announced
        for index, message in enumerate(messages):
            key = message.id or index
            if key not in announced and isinstance(message, AIMessage | ToolMessage):
                announced.add(key)
                if not quietly and not task.ticket.ended:
                    yield from task.emit(
                        TaskAdvanced(task.info, task.usage(), message, len(announced))
                    )
