"""The `task` tool, and the calls to it that start no sub-agent."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel

from deerflow_core._core import results
from deerflow_core._core.layer import ToolFrame
from deerflow_core._core.own_tool import OwnTool
from deerflow_core._core.scope import saved
from deerflow_core._core.state import RUN
from deerflow_core._core.steps import Steps, adrive, drive
from deerflow_core._delegation import prompts
from deerflow_core._delegation.specs import Definition, remembers
from deerflow_core._host.pregel import checkpointer
from deerflow_core._support.yaml_file import suggest

if TYPE_CHECKING:
    from deerflow_core._delegation.middleware import SubAgentMiddleware

TASK_TOOL = "task"


class _NothingInjected(BaseModel):
    pass


class DelegationTool(OwnTool):
    """It also works where `ToolNode` does not know it, or knows another tool by its name."""

    def get_input_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        # ToolNode asks at every call of a tool that it does not know.
        return _NothingInjected

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        call = _as_written(input)
        if config is None or _is_observed(call, config):
            return super().invoke(call, config, **kwargs)
        return drive(self._unobserved(call, config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        call = _as_written(input)
        if config is None or _is_observed(call, config):
            return await super().ainvoke(call, config, **kwargs)
        return await adrive(self._unobserved(call, config))

    def _unobserved(self, call: dict[str, Any], config: RunnableConfig) -> Steps[Any]:
        token = var_child_runnable_config.set(config)
        try:
            return (yield from self.steps(self._frame(), call["args"]))
        finally:
            with suppress(ValueError):  # An abandoned generator is closed in another context.
                var_child_runnable_config.reset(token)


def _is_observed(call: Any, config: RunnableConfig) -> bool:
    """If no callback listens, `BaseTool.run` has nothing to do, and it costs more than we do."""
    is_call = isinstance(call, dict) and call.get("type") == "tool_call"
    return not is_call or bool(getattr(config.get("callbacks"), "handlers", True))


def _as_written(call: Any) -> Any:
    """The call without the runtime that ToolNode injects for a host's tool of this name."""
    arguments = call.get("args") if isinstance(call, dict) else None
    if isinstance(arguments, dict) and isinstance(arguments.get("runtime"), ToolRuntime):
        return call | {"args": {k: v for k, v in arguments.items() if k != "runtime"}}
    return call


def mistake(arguments: Mapping[str, Any], dialect: str, agents: Collection[str]) -> str | None:
    """What is wrong with a call's arguments, in words for the model."""
    expected = prompts.ARGUMENTS[dialect]
    for name in arguments:
        if name not in expected:
            return f"task has no argument {name!r:.60}. {suggest(name, expected)}"
    for name in expected:
        value = arguments.get(name)
        if not isinstance(value, str) or not value.strip():
            return f"task needs the argument {name!r}, as text."
    if (wanted := arguments["subagent_type"]) not in agents:
        return f"Unknown subagent type '{wanted:.200}'. Available: {', '.join(agents)}"
    return None


def past_limit(owner: SubAgentMiddleware, frame: ToolFrame, agents: Collection[str]) -> str | None:
    """Decided by the call's place in its reply, so that parallel and resumed calls all agree."""
    request, per_reply, per_run = frame.request, owner.max_per_response, owner.max_per_run

    def places() -> dict[str | None, list[tuple[int, Any]]]:
        calls = (c for c in results.calls_of_turn(request) if c["name"] == TASK_TOOL)
        valid = (c for c in calls if mistake(c["args"], owner.dialect, agents) is None)
        answered = _answered(frame)
        waiting = (call for call in valid if call["id"] not in answered)
        by_id: dict[str | None, list[tuple[int, Any]]] = {}
        for place, call in enumerate(waiting, 1):
            by_id.setdefault(call["id"], []).append((place, call["args"]))
        return by_id

    call = request.tool_call
    found = frame.scope.of_step(request.runtime, "places", places).get(call["id"], [(1, None)])
    # A provider may repeat an id. Calls that cannot be told apart all take the last place.
    place = max((at for at, arguments in found if arguments == call["args"]), default=found[-1][0])
    is_late = per_reply is not None and place > per_reply
    if per_reply is not None and is_late:
        place = per_reply + 1
    if per_run is not None and len(saved(frame.channels, RUN).get("tasks", ())) + place > per_run:
        return (
            f"Not started: this run's limit of {per_run} tasks is reached. Finish with the "
            "results that you have, or do the rest yourself."
        )
    if is_late:
        return (
            f"Not started: the limit is {per_reply} task calls in one reply. Send this one again "
            "in your next."
        )
    return None


def is_taken(frame: ToolFrame, agent: Definition) -> str | None:
    """Two tasks at once would share the one checkpoint of an agent that remembers."""
    if not remembers(agent.runnable) or checkpointer(frame.config) is None:
        return None
    request, answered = frame.request, _answered(frame)
    rivals = (
        call["id"]
        for call in results.calls_of_turn(request)
        if call["name"] == TASK_TOOL
        and call["args"].get("subagent_type") == agent.name
        and call["id"] not in answered
    )
    if next(rivals, request.tool_call["id"]) == request.tool_call["id"]:
        return None
    return f"Not started: {agent.name} takes one task a reply. Send this one again in your next."


def _answered(frame: ToolFrame) -> set[str]:
    """The calls of this reply that were answered before its tools ran, as rejected ones are."""
    answered = set()
    for message in reversed(results.history_of(frame.request)):
        if (call_id := getattr(message, "tool_call_id", None)) is None:
            break
        answered.add(call_id)
    return answered
