"""Counts and limits the model calls of a child that our guards do not run inside."""

from collections.abc import Iterable
from typing import Any, NamedTuple
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import LLMResult

from deerflow_core._core import usage
from deerflow_core._core.results import TASK_ID
from deerflow_core._delegation.task import Stop, Task
from deerflow_core._engines.tokens import TokenCounter
from deerflow_core._host.pregel import drop_unsent_events


class _Call(NamedTuple):
    """A model call that has started."""

    model: str | None = None
    reserved: tuple[int, int] = (0, 0)
    counted: int | None = None
    request: Any = None
    is_turn: bool = False


class Watch(BaseCallbackHandler):
    raise_error = True
    run_inline = True
    ignore_chain = True
    ignore_retriever = True
    ignore_custom_event = True

    def __init__(self, task: Task) -> None:
        self._task = task
        self._budget: Any = task.parent.guards.get("budget")
        self._started: dict[UUID, _Call] = {}
        self.turns = 0

    def on_tool_start(self, *args: Any, **kwargs: Any) -> None:
        self._task.check()

    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> None:
        self.on_chat_model_start(serialized, [prompts], **kwargs)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[Any]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        try:
            self._admit(messages, run_id, kwargs)
        except BaseException:
            drop_unsent_events()
            raise

    def _admit(self, messages: list[list[Any]], run_id: UUID, kwargs: dict[str, Any]) -> None:
        task, metadata = self._task, kwargs.get("metadata") or {}
        task.check()
        # A call by its own sub-agent, or for a middleware's summary, is spend but no turn.
        is_turn = metadata.get(TASK_ID, task.id) == task.id and (
            task.definition.runnable is not None or metadata.get("langgraph_node") == "model"
        )
        if is_turn:
            task.check_turn(self.turns)
        name, account = metadata.get("ls_model_name") or task.model_name, task.parent.tree.account
        request = (messages[0], (kwargs.get("invocation_params") or {}).get("tools"))
        reserved: tuple[int, int] | None = (0, 0)
        counted = None
        if account.is_capped(task.id):
            counted = self._count(*request)
            reserved = account.reserve(task.id, name or "", counted)
        if reserved is None:
            raise Stop("token_capped")
        self.turns += is_turn
        self._started[run_id] = _Call(name, reserved, counted, request, is_turn)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        name, reserved, counted, request, is_turn = self._started.pop(run_id, _Call())
        first = response.generations[0][0] if any(response.generations) else None
        reply = getattr(first, "message", None) or AIMessage(first.text if first else "")
        used = usage.reported(reply)
        if used is None and request and (self._budget or counted):
            used = (counted or self._count(*request), self._count([reply], None), 0)
        used = used or (0, 0, 0)
        self._task.parent.tree.account.settle(
            self._task.id, name or "", reserved, counted, used[:2]
        )
        key = reply.id if reply.id and reply.id not in self._task.watched else run_id.hex
        self._book(key, name, used)
        if is_turn:
            self._task.replies.append(reply)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._cancel(run_id)

    def release(self) -> None:
        """Frees what was reserved for calls that a cancellation cut short."""
        for run_id in list(self._started):
            self._cancel(run_id)

    def read(self, messages: Iterable[BaseMessage]) -> None:
        """Books replies that no callback told of: made before a pause, or on another machine."""
        task = self._task
        for index, message in enumerate(messages):
            key = message.id or str(index)
            if isinstance(message, AIMessage) and key not in task.watched:
                self.turns += 1
                name = message.response_metadata.get("model_name") or task.model_name
                self._book(key, name, usage.reported(message) or (0, 0, 0))
        task.parent.recall(task.id, task.usage())

    def check_next(self, reply: BaseMessage) -> None:
        """Stops a remote child that has no turn left, or no room for another call like its last."""
        task, account = self._task, self._task.parent.tree.account
        task.check_turn(self.turns)
        if account.is_capped(task.id):
            reserved = account.reserve(task.id, "", sum((usage.reported(reply) or ())[:2]))
            if reserved is None:
                raise Stop("token_capped")
            account.settle(task.id, "", reserved, None, None)

    def top_up(self, spent: dict[str, Any]) -> None:
        """Books what a child's own report shows beyond what we saw, such as its sub-agents."""
        seen = self._task.usage()
        sent, received = (max(spent[key] - seen[key], 0) for key in usage.COUNTS[:2])
        if sent or received:
            self._book("unseen", self._task.model_name, (sent, received, 0))
            self._task.parent.recall(self._task.id, self._task.usage())

    def _cancel(self, run_id: UUID) -> None:
        if started := self._started.pop(run_id, None):
            self._task.parent.tree.account.settle(self._task.id, "", started.reserved, None, None)

    def _count(self, messages: list[Any], tools: Any) -> int:
        counter = self._budget.counter if self._budget else TokenCounter()
        return int(counter.count_messages(messages, tools=tools))

    def _book(self, key: str, model: str | None, used: tuple[int, int, int]) -> None:
        task, tree = self._task, self._task.parent.tree
        record = usage.call_record(f"{task.id}:{key}", f"subagent:{task.name}", model, used)
        task.watched[key] = record
        if tree.journal is not None:
            tree.journal._record_usage(tree.run_id, task.id, [record])
