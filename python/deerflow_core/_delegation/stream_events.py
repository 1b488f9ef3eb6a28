"""Turns a task's events into those of the `custom` stream. Names and fields are DeerFlow's."""

from collections.abc import Callable
from typing import Any

from langchain_core.callbacks import adispatch_custom_event, dispatch_custom_event
from langchain_core.runnables import RunnableConfig

from deerflow_core._core.events import (
    Event,
    TaskAdvanced,
    TaskEnded,
    TaskInfo,
    TaskPaused,
    TaskStarted,
)
from deerflow_core._core.steps import Effect, Either
from deerflow_core._host.callbacks import is_idle_writer


class StreamObserver:
    """`parent_call_id` is the `task_id` that the events of the task above this one have."""

    def __init__(
        self,
        write: Callable[[Any], None] | None,
        config: RunnableConfig,
        parent_call_id: str | None = None,
    ) -> None:
        self._parent = {} if parent_call_id is None else {"parent_task_id": parent_call_id}
        self._write = None if is_idle_writer(write) else write
        self._config = config

    def __call__(self, event: Event) -> Effect | None:
        if self._write is None and not _has_handlers(self._config):
            return None
        fields: dict[str, Any]
        match event:
            case TaskStarted(task):
                kind, fields = "started", {"description": task.description}
            case TaskAdvanced(task, message=message, number=number):
                kind, fields = "running", {"message": message.model_dump()}
                fields |= {"message_index": number, "total_messages": number}
            case TaskPaused(task, interrupt_ids=[_, *_] as ids):
                kind, fields = "paused", {"interrupt_ids": ids}
            case TaskEnded(task, status="completed" as kind, result=result):
                fields = {"result": result}
            case TaskEnded(task, status=kind, error=error):
                fields = {"error": error}
            case _:
                return None
        data: dict[str, Any] = {"type": f"task_{kind}", "task_id": event_id(task), **self._parent}
        data |= {"subagent_type": task.agent, "model_name": task.model_name, **fields}
        if not isinstance(event, TaskStarted):
            counts = event.usage.counts()
            data |= {"usage": counts if counts["total_tokens"] else None}
        if task.item:
            data |= {"batch_id": task.tool_call_id, "item": task.item.position}
        return send_event(data, self._write, self._config)


def event_id(task: TaskInfo) -> str:
    """The `task_id` in a task's events. The items of a batch share one tool call."""
    return f"{task.tool_call_id}:{task.item.position}" if task.item else task.tool_call_id


def send_event(
    data: dict[str, Any], write: Callable[[Any], None] | None, config: RunnableConfig
) -> Effect | None:
    """Writes to the `custom` stream. The effect tells the callback handlers, if there are any."""
    if write is not None:
        write(data)
    if not _has_handlers(config):
        return None
    return Either(
        lambda: dispatch_custom_event(data["type"], data, config=config),
        lambda: adispatch_custom_event(data["type"], data, config=config),
    )


def _has_handlers(config: RunnableConfig) -> bool:
    return bool(getattr(config.get("callbacks"), "handlers", None))
