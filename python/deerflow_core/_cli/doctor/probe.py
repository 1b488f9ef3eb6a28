"""What a check builds its graph from, and runs it with."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from deerflow_core import ConfigError, Harness, ToolOutputMiddleware
from deerflow_core._cli.doctor.check import Failure, expect
from deerflow_core.testing import RecordedRequest, ScriptedModel, tool_call

DANGEROUS = "rm -rf /"
EMAIL = "ana@example.org"
APPROVE = {"decisions": [{"type": "approve"}]}
_THREAD: RunnableConfig = {"configurable": {"thread_id": "doctor"}, "recursion_limit": 100}


class Probe:
    """One run of one check, through either the sync or the async API.

    Attributes:
        folder: A temporary folder for any files.
        tools: `bash` and `send_email`, which only add their argument to `ran`.
        saver: The checkpointer of every agent that this probe builds. They share one thread.
    """

    def __init__(self, folder: Path, *, is_async: bool) -> None:
        @tool
        def bash(command: str) -> str:
            """Pretends to run a command."""
            self.ran.append(command)
            return "Done."

        @tool
        def send_email(to: str) -> str:
            """Pretends to send an email."""
            self.ran.append(to)
            return f"Sent to {to}."

        self.folder = folder
        self.ran: list[str] = []
        self.tools = [bash, send_email]
        self.saver = InMemorySaver()
        self._is_async = is_async

    def harness(self, **options: Any) -> Harness:
        """A `Harness` that stores outputs in `folder`, and not in the user's cache."""
        return Harness(tool_output=ToolOutputMiddleware(directory=self.folder), **options)

    def agent(self, model: ScriptedModel, *middleware: Any, **options: Any) -> Any:
        """An agent with `tools`. Its middleware is by default a harness with the same model."""
        options = {"tools": self.tools, "checkpointer": self.saver, **options}
        return create_agent(model, middleware=middleware or [self.harness(model=model)], **options)

    def run(self, graph: Any, given: Any = "Go.", *, allow_failed: bool = False) -> dict[str, Any]:
        """Invokes `graph` with a user's text or any other input.

        A task that fails is a failure of the check, unless `allow_failed` is set.
        """
        if self._is_async:
            state: dict[str, Any] = asyncio.run(graph.ainvoke(_input(given), _THREAD))
        else:
            state = graph.invoke(_input(given), _THREAD)
        for message in () if allow_failed else state["messages"]:
            is_task = isinstance(message, ToolMessage) and message.name == "task"
            if is_task and message.status == "error":
                raise Failure(f"a sub-agent failed: {message.text}")
        return state

    def resume(self, graph: Any, paused: dict[str, Any], answer: object) -> dict[str, Any]:
        """Gives `answer` to each question with which a run has paused."""
        if not (questions := paused.get("__interrupt__")):
            raise Failure("the run did not pause")
        return self.run(graph, Command(resume={question.id: answer for question in questions}))

    def stream(self, graph: Any, given: Any, around: Callable[[Any], Any] = lambda s: s) -> str:
        """The text of the model's tokens, from a `messages` stream that `around` has wrapped."""
        start = graph.astream if self._is_async else graph.stream
        stream = around(start(_input(given), _THREAD, stream_mode="messages"))

        async def collect() -> list[Any]:
            return [item async for item in stream]

        items = asyncio.run(collect()) if self._is_async else stream
        return "".join(chunk.text for chunk, _ in items if not isinstance(chunk, ToolMessage))


def _input(given: Any) -> Any:
    return {"messages": [("user", given)]} if isinstance(given, str) else given


def shell(*commands: str) -> list[ToolCall]:
    """A turn that calls the pretend shell once for each command."""
    return [tool_call("bash", command=command) for command in commands]


def delegate(brief: str = "Work.", agent: str = "general-purpose") -> ToolCall:
    """A turn that starts a sub-agent."""
    return tool_call("task", subagent_type=agent, description=brief)


def placeholder(request: RecordedRequest) -> str:
    """What the model was shown in place of `EMAIL`. Fails if it was shown the address."""
    if EMAIL in request.text:
        raise Failure("the model was sent the real address")
    if not (match := re.search(r"\[EMAIL_\w+\]", request.text)):
        raise Failure("the model was sent no placeholder for the address")
    return match[0]


def write_to_placeholder(request: RecordedRequest) -> ToolCall:
    """A turn that copies the placeholder into a tool call, as a real model would."""
    return tool_call("send_email", to=placeholder(request))


def delegate_placeholder(request: RecordedRequest) -> ToolCall:
    """A turn that copies the placeholder into a sub-agent's brief."""
    return delegate(placeholder(request))


def expect_no_way_round(probe: Probe, agent: Any) -> None:
    """Runs an agent that delegates a call which needs approval. It must pause, or be refused."""
    try:
        is_held = bool(probe.run(agent).get("__interrupt__"))
    except ConfigError as error:
        if "approval" not in str(error):
            raise
        is_held = True
    expect("what ran without approval", probe.ran, [])
    expect("whether the run paused or was refused", is_held, True)
