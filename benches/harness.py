"""What the guards add to an agent's own cost: 4 KB outputs, a model that answers at once."""

import asyncio
import inspect
import itertools
import statistics
import sys
import threading
import uuid
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelCallLimitMiddleware,
    PIIMiddleware,
    ToolCallLimitMiddleware,
)
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from timing import Row, best, paired, show

import deerflow_core
from deerflow_core import Harness, TokenBudgetMiddleware
from deerflow_core.testing import ScriptedModel, tool_call

SOURCE = inspect.getsource(inspect) + inspect.getsource(statistics)


class PassThrough(AgentMiddleware):
    """Does nothing. It shows what LangChain charges for having the two wrap hooks at all."""

    def wrap_model_call(self, request, handler):
        return handler(request)

    def wrap_tool_call(self, request, handler):
        return handler(request)

    async def awrap_model_call(self, request, handler):
        return await handler(request)

    async def awrap_tool_call(self, request, handler):
        return await handler(request)


STACKS = {
    "bare": lambda model: [],
    "Harness(model=…)": lambda model: [Harness(model=model)],
    "The same, capped": lambda model: [
        Harness(model=model, token_budget=TokenBudgetMiddleware(run_limit=10**12))
    ],
    "Observing": lambda model: [Harness(mode="observe")],
    "An empty middleware": lambda model: [PassThrough()],
    "LangChain's guards": lambda model: [
        *(
            PIIMiddleware(kind, apply_to_tool_results=True)
            for kind in ("email", "credit_card", "ip", "mac_address")
        ),
        ModelCallLimitMiddleware(run_limit=1000),
        ToolCallLimitMiddleware(run_limit=1000),
    ],
}
_offsets = itertools.count(0, 4099)


@tool
def bash(command: str) -> str:
    """Returns 4 KB of source code, different at each call. Nothing is run."""
    start = next(_offsets) % (len(SOURCE) - 4096)
    return SOURCE[start : start + 4096]


class Case:
    def __init__(self, stack: str, steps: int, saves: bool, is_async: bool) -> None:
        def reply(request):
            step = (len(request.messages) - 1) // 2
            return tool_call("bash", command=f"cat src/part_{step}.py") if step < steps else "Done."

        self.model = ScriptedModel(reply, usage=(1000, 20))
        self.saver = InMemorySaver() if saves else None
        self.agent = create_agent(
            self.model, [bash], middleware=STACKS[stack](self.model), checkpointer=self.saver
        )
        self.steps = steps
        self.is_async = is_async

    def __call__(self) -> None:
        self.model.requests.clear()
        if self.saver:
            for held in (self.saver.storage, self.saver.writes, self.saver.blobs):
                held.clear()
        given = {"messages": [("user", "Read the source.")]}
        self.config = {"configurable": {"thread_id": str(uuid.uuid4())}}
        if self.is_async:
            result = asyncio.run(self.agent.ainvoke(given, self.config))
        else:
            result = self.agent.invoke(given, self.config)
        assert len(result["messages"]) == 2 * self.steps + 2

    def checkpoints(self) -> tuple[int, int]:
        """How many the last run saved, and their bytes with those of its writes."""
        saved = [c for thread in self.saver.storage.values() for c in thread[""].values()]
        size = sum(len(checkpoint[1]) + len(metadata[1]) for checkpoint, metadata, _ in saved)
        size += sum(len(blob[1]) for blob in self.saver.blobs.values())
        size += sum(len(w[2][1]) for writes in self.saver.writes.values() for w in writes.values())
        return len(saved), size


class OwnGraphCase(Case):
    """The same run in a `StateGraph`, whose model is bound once."""

    def __init__(self, is_guarded: bool, steps: int, saves: bool) -> None:
        super().__init__("bare", steps, saves, is_async=False)
        schema, model, node = MessagesState, self.model, ToolNode([bash])
        if is_guarded:
            harness = Harness(model=model)
            schema, node = harness.extend_state(schema), harness.tool_node([bash])
            model = harness.wrap_model(model)
        bound = model.bind_tools([bash])
        graph = StateGraph(schema).add_node("tools", node)
        graph.add_node("think", lambda state: {"messages": [bound.invoke(state["messages"])]})
        graph.add_edge(START, "think").add_edge("tools", "think")
        graph.add_conditional_edges("think", tools_condition)
        self.agent = graph.compile(checkpointer=self.saver)


def own_graph(steps: int, saves: bool) -> Row:
    bare, ours = (OwnGraphCase(is_guarded, steps, saves) for is_guarded in (False, True))
    theirs, seconds = paired([best(bare, ours, rounds=1) for _ in range(41)])
    note = f"{seconds / theirs:.2f}× bare"
    if saves:
        (count, size), (bare_count, bare_size) = ours.checkpoints(), bare.checkpoints()
        note += f"; {count} checkpoints (bare {bare_count}), {size / bare_size:.2f}× the bytes"
    what = f"a step of {steps}, sync, {'with' if saves else 'no'} checkpointer"
    return Row("In a StateGraph", what, seconds / steps, "bare graph", theirs / steps, note)


def python_calls(stack: str) -> float:
    """How often one step enters our Python code. A generator counts each time that it resumes."""
    package = Path(deerflow_core.__file__).parent

    def count(steps: int) -> int:
        files = []

        def note(frame, event, _):
            if event == "call":
                files.append(frame.f_code.co_filename)

        case = Case(stack, steps, saves=False, is_async=False)
        case()
        threading.setprofile(note)
        sys.setprofile(note)
        case()
        sys.setprofile(None)
        threading.setprofile(None)
        ours = [Path(file) for file in files if file.startswith(str(package))]
        return sum(not file.is_relative_to(package / "testing") for file in ours)

    return (count(11) - count(1)) / 10


def compare(steps: int, saves: bool, is_async: bool, stacks: list[str], rounds: int) -> list[Row]:
    cases = [Case(stack, steps, saves, is_async) for stack in stacks]
    times = paired([best(*cases, rounds=1) for _ in range(rounds)])
    mode = f"{'async' if is_async else 'sync'}, {'with' if saves else 'no'} checkpointer"
    rows = []
    for stack, case, seconds in list(zip(stacks, cases, times, strict=True))[1:]:
        note = f"{seconds / times[0]:.2f}× bare"
        if saves:
            (count, size), (bare_count, bare_size) = case.checkpoints(), cases[0].checkpoints()
            note += f"; {count} checkpoints (bare {bare_count}), {size / bare_size:.2f}× the bytes"
        elif steps == 25 and not is_async and (calls := python_calls(stack)):
            note += f"; {calls:.0f} calls of our Python functions"
        what = f"a step of {steps}, {mode}"
        rows.append(Row(stack, what, seconds / steps, "bare agent", times[0] / steps, note))
    return rows


def measure(sizes: tuple[int, ...] = (25, 250)) -> list[Row]:
    rows = []
    for steps, saves, is_async in itertools.product(sizes, (False, True), (False, True)):
        is_short = steps <= 25
        stacks = list(STACKS)[: None if is_short else 3]
        rows += compare(steps, saves, is_async, stacks, rounds=41 if is_short else 9)
    return rows + [own_graph(sizes[0], saves) for saves in (False, True)]


if __name__ == "__main__":
    show(measure(tuple(map(int, sys.argv[1:])) or (25, 250)))
