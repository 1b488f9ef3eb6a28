"""A task's progress, as events in the `custom` stream. Names and fields are DeerFlow's."""

from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import adispatch_custom_event, dispatch_custom_event
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig

from deerflow_core._core.steps import Either, Steps
from deerflow_core._core.usage import COUNTS
from deerflow_core._delegation.task import Task


class Events:
    def __init__(self, task: Task, runtime: Any, config: RunnableConfig) -> None:
        self._task = task
        self._write = getattr(runtime, "stream_writer", None)
        self._config = config
        self._has_listeners = bool(getattr(config.get("callbacks"), "handlers", None))
        self._shown: set[object] = set()

    def write(self, kind: str, **fields: Any) -> dict[str, Any]:
        """Sends an event to the stream alone, which takes no waiting."""
        task = self._task
        event = {
            "type": f"task_{kind}",
            "task_id": task.call_id,
            "subagent_type": task.name,
            "model_name": task.model_name,
            **fields,
        }
        if kind != "started":
            spent = task.usage()
            event["usage"] = {key: spent[key] for key in COUNTS} if spent["total_tokens"] else None
        if self._write is not None:
            self._write(event)
        return event

    def send(self, kind: str, **fields: Any) -> Steps[None]:
        event, config = self.write(kind, **fields), self._config
        if self._has_listeners:
            yield Either(
                lambda: dispatch_custom_event(event["type"], event, config=config),
                lambda: adispatch_custom_event(event["type"], event, config=config),
            )

    def progress(self, messages: Sequence[BaseMessage], *, quietly: bool = False) -> Steps[None]:
        """Tells of each reply and tool result once."""
        new = [
            (message.id or index, message)
            for index, message in enumerate(messages)
            if (message.id or index) not in self._shown
            and isinstance(message, AIMessage | ToolMessage)
        ]
        for key, message in new:
            self._shown.add(key)
            if not quietly and not self._task.ticket.ended:
                count = len(self._shown)
                yield from self.send(
                    "running",
                    message=message.model_dump(),
                    message_index=count,
                    total_messages=count,
                )
