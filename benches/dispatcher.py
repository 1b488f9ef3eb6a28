"""Whole agent runs with a list of middleware, in a `Dispatcher` and as it is."""

import asyncio
from collections.abc import Callable
from typing import Any

from langchain.agents import AgentState, create_agent
from langchain.agents import middleware as lc
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from timing import Row, best, show

from deerflow_core import Dispatcher

STEPS = 25
OUTPUT = ("def handler(event):\n    return event.get('body')\n" * 100)[:4096]


class Model(BaseChatModel):
    """Calls `read` for `STEPS` turns, at next to no cost of its own."""

    @property
    def _llm_type(self) -> str:
        return "bench"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self

    def _generate(self, messages: list[Any], *args: Any, **options: Any) -> ChatResult:
        turn = len(messages) // 2
        call = {"name": "read", "args": {"path": f"{turn}.py"}, "id": f"call-{turn}"}
        reply = AIMessage("", tool_calls=[call]) if turn < STEPS else AIMessage("done")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def read(path: str) -> str:
    """Reads a file."""
    return OUTPUT


class Counted(AgentState[Any]):
    hooks_run: int


class Counting(lc.AgentMiddleware[Any, Any]):
    """Each hook reads the previous one's update, and writes its own."""

    state_schema = Counted

    def before_model(self, state: Any, runtime: Any) -> dict[str, Any]:
        return {"hooks_run": state.get("hooks_run", 0) + 1}

    after_model = before_model


class Wrapping(lc.AgentMiddleware[Any, Any]):
    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        return handler(request)

    wrap_tool_call = wrap_model_call


def several(cls: type, count: int) -> list[Any]:
    return [type(f"{cls.__name__}{index}", (cls,), {})() for index in range(count)]


def guards() -> list[Any]:
    """LangChain's four PII middleware and two call limits."""
    kinds = ("email", "credit_card", "ip", "mac_address")
    return [
        *(lc.PIIMiddleware(kind, apply_to_tool_results=True) for kind in kinds),
        lc.ModelCallLimitMiddleware(run_limit=100),
        lc.ToolCallLimitMiddleware(run_limit=100),
    ]


def runner(middleware: list[Any], how: str) -> Callable[[], Any]:
    saver = InMemorySaver() if how == "checkpointed" else None
    agent = create_agent(Model(), [read], middleware=middleware, checkpointer=saver)
    given: Any = {"messages": [("user", "I am ann@example.com")]}
    config: Any = {"configurable": {"thread_id": "1"}}

    def run() -> Any:
        if saver:
            saver.delete_thread("1")
        if how == "async":
            result = asyncio.run(agent.ainvoke(given, config))
        else:
            result = agent.invoke(given, config)
        return [message.content for message in result["messages"]], result.get("hooks_run")

    return run


def measure() -> list[Row]:
    cases = [
        ("ten with node hooks", several(Counting, 10), "sync", 0.5),
        ("ten with node hooks", several(Counting, 10), "async", 0.5),
        ("ten with node hooks", several(Counting, 10), "checkpointed", 0.5),
        ("LangChain's guards", guards(), "sync", None),
        ("LangChain's guards", guards(), "checkpointed", None),
        ("ten with wrap hooks", several(Wrapping, 10), "sync", None),
        ("one with node hooks", several(Counting, 1), "sync", None),
        ("one with wrap hooks", several(Wrapping, 1), "sync", None),
    ]
    rows = []
    for case, stack, how, target in cases:
        fused, plain = runner([Dispatcher(stack)], how), runner(stack, how)
        if fused() != plain():
            raise AssertionError(f"{case}: the fused run ended differently")
        ours, theirs = best(fused, plain, rounds=4)
        note = f"{ours / theirs:.2f} of the time"
        if target:
            note += f"; target {target} {'met' if ours / theirs <= target else 'MISSED'}"
        label = f"{case}, {how}, {STEPS} tool steps"
        rows.append(Row("dispatcher", label, ours, "the plain list", theirs, note))
    return rows


if __name__ == "__main__":
    show(measure())
