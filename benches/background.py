"""How soon a lead that waits for a background task takes its next step, beside a blocking task."""

import asyncio
import statistics
import time

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from subagents import GIVEN, USAGE, Model
from timing import Row, duration, show

from deerflow_core import Harness, SubAgentMiddleware

ROUNDS = 60
BRIEF = {"description": "Work.", "subagent_type": "worker"}
# This is long enough for the lead to be waiting when the task ends.
WORK_SECONDS = 0.03


class Lead(Model):
    """Makes one of `calls` in each turn, then answers."""

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.answered_at = time.perf_counter(), time.process_time()
        turn = sum(message.type == "ai" for message in messages)
        reply = AIMessage("ok", tool_calls=self.calls[turn : turn + 1], usage_metadata=USAGE)
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Worker(Model):
    def _generate(self, messages, stop=None, run_manager=None, **options):
        time.sleep(WORK_SECONDS)
        return super()._generate(messages)

    async def _agenerate(self, messages, stop=None, run_manager=None, **options):
        await asyncio.sleep(WORK_SECONDS)
        return super()._generate(messages)


def delays(calls: dict[str, dict], loop: asyncio.Runner | None, saves: bool) -> list[float]:
    """The wall time from the sub-agent's last reply to the lead's next model call."""
    lead = Lead(calls=[{"name": name, "args": args, "id": name} for name, args in calls.items()])
    worker = Worker(calls=[])
    spec = {"name": "worker", "description": "Works", "model": worker}
    harness = Harness(
        subagents=SubAgentMiddleware(subagents=[spec], background="task" not in calls)
    )
    agent = create_agent(
        lead, middleware=[harness], checkpointer=InMemorySaver() if saves else None
    )
    found = []
    for thread in range(ROUNDS):
        config = {"configurable": {"thread_id": thread}}
        state = loop.run(agent.ainvoke(GIVEN, config)) if loop else agent.invoke(GIVEN, config)
        assert len(state["messages"]) == 2 * len(calls) + 2
        found.append(lead.answered_at[0] - worker.answered_at[0])
    return found


def row(loop: asyncio.Runner | None, saves: bool) -> Row:
    ours = delays({"start_async_task": BRIEF, "wait_async_tasks": {}}, loop, saves)
    blocking = delays({"task": BRIEF}, loop, saves)
    case = (
        f"from the task's last reply to the lead's next model call, {'async' if loop else 'sync'}"
    )
    return Row(
        "Harness",
        case + ", with a checkpointer" * saves,
        statistics.median(ours),
        "a blocking task",
        statistics.median(blocking),
        f"median wall time; nine in ten within {duration(statistics.quantiles(ours, n=10)[-1])}",
    )


def measure() -> list[Row]:
    with asyncio.Runner() as loop:
        return [row(mode, saves) for mode in (None, loop) for saves in (False, True)]


if __name__ == "__main__":
    show(measure())
