"""A world whose leads follow `plans.py`, while their runs are stopped at random moments.

A moment is a count of the entries in a user's books, which the model and the tools keep.
"""

import asyncio
import json
import logging
import os
import random
import re
import signal
import sys
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import aclosing, closing, contextmanager, suppress
from dataclasses import dataclass, field

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from deerflow_core import Harness, SubAgentMiddleware
from deerflow_core.testing import tool_call
from stand_in_server import StandIn
from stress.plans import MAX_DEPTH, POOR_LIMIT, TIMED, Move, Planner, Work
from stress.world import PLACEHOLDER, Actor, User, World, resumption

SLOTS = 3
BRIEF = re.compile(r"User (\d+) (\w+):")
# The ids of the calls that a model has written start with this.
WRITTEN = "call_by_"
# What a lead does when its user moves on from an unfinished run.
AFTERWARDS = Work("afterwards", turns=[[Move("list")]])

# If a parallel node returns just as a sync graph exits, LangGraph logs that it cannot save it.
logging.getLogger("concurrent.futures").addFilter(
    lambda record: not (record.exc_info and "after shutdown" in str(record.exc_info[1]))
)


class OutageError(ConnectionError):
    """The lead's model fails, and with it the run."""


@dataclass(eq=False, kw_only=True)
class Crew(User):
    """A user whose lead has a plan."""

    plan: Work
    limit: int = 10_000_000
    # The run is stopped at these counts of entries, and the lead's model fails at these turns.
    stops: tuple[int, ...] = ()
    outages: set[int] = field(default_factory=set)
    has_failed: bool = False
    # Whether the first unfinished run gets new input, and whether that has happened.
    moves_on: bool = False
    has_moved_on: bool = False
    stop: Callable[[], object] = lambda: None
    # If it is set, it takes the place of `stop`.
    kill: Callable[[], object] | None = None
    entries: int = 0
    # A file that keeps the books for another process.
    books: object = None
    replies: Counter = field(default_factory=Counter)
    thinking: set[str] = field(default_factory=set)
    lock: threading.RLock = field(default_factory=threading.RLock)

    def __post_init__(self):
        self.works = {work.name: work for work in (*self.plan.tree(), AFTERWARDS)}

    def runs(self, by):
        self.note("ran", by)

    def note(self, *entry):
        with self.lock:
            self.enter(*entry)
            if self.books is not None:
                print(json.dumps(entry), file=self.books, flush=True)
            if self.entries in self.stops:
                (self.kill or self.stop)()

    def enter(self, kind, by, turn=None, tokens=None):
        self.entries += 1
        if kind == "ran":
            self.ran[by] += 1
        elif kind == "billed":
            self.billed[by].append(tokens)
            self.replies[by, turn] += 1
        elif kind == "outage":
            self.outages.discard(turn)
            self.has_failed = True
        elif kind == "moved on":
            self.has_moved_on = True


def random_crew(number, seed, *, has_server=False):
    chance, is_poor = random.Random(f"{seed} {number} faults"), number % 8 == 7 and not has_server
    plan = Planner(f"{seed} {number}", is_poor=is_poor, has_server=has_server).lead()
    size = sum(3 * len(work.turns) + 2 for work in plan.tree())
    return Crew(
        number,
        [],
        plan=plan,
        stops=tuple(chance.sample(range(2, size + 2), chance.choice((0, 0, 1, 2, 3)))),
        outages={chance.randint(1, len(plan.turns))} if chance.random() < 0.2 else set(),
        moves_on=chance.random() < 0.2 and not has_server,
        **{"limit": POOR_LIMIT} if is_poor else {},
    )


class SlowActor(Actor):
    """It takes a while, so that a stop may find it at work. It bills only what it returns."""

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **options):
        with self.world.thinking(messages) as seconds:
            time.sleep(seconds)
        return self.world.reply(messages, tools) or self.world.hang()

    async def _agenerate(self, messages, stop=None, run_manager=None, tools=(), **options):
        with self.world.thinking(messages) as seconds:
            await asyncio.sleep(seconds)
        return self.world.reply(messages, tools) or await self.world.ahang()


class CrewWorld(World):
    actor = SlowActor

    def __init__(self, folder, *, has_server=False, **options):
        self.server = None
        if has_server:
            graph = create_agent(SlowActor(world=self), self._tools(), middleware=[Harness()])
            self.server = StandIn(worker=graph)
        super().__init__(folder, **options)

    def close(self):
        if self.server:
            self.server.close()

    def options(self, user):
        # Otherwise a kill may also lose steps that had ended.
        return super().options(user) | ({"durability": "sync"} if user.kill else {})

    def delegation(self):
        specs = [{"name": "worker"}, {"name": "fork", "mode": "fork"}]
        specs += [{"name": name, "timeout_seconds": seconds} for name, seconds in TIMED.items()]
        if self.server:
            specs.append({"name": "remote", "graph_id": "worker", "url": self.server.url})
        return SubAgentMiddleware(
            subagents=[spec | {"description": "Works"} for spec in specs],
            max_concurrent=SLOTS,
            max_depth=MAX_DEPTH,
            max_per_run=None,
            background=True,
            batch=True,
            # So that a pause repeats nothing, however busy the machine is.
            pause_grace_seconds=None,
        )

    def serve(self, user, attempt=None):
        """Goes on from wherever the thread is. `attempt` makes one invocation."""
        self.admit(user)
        while not self._is_over(user, state := self.agent.get_state(user.config)):
            with suppress(OutageError):
                (attempt or self._stream)(user, self._next_input(user, state))
        return state.values

    def _stream(self, user, given):
        user.stop = (stopped := threading.Event()).set
        with closing(self.agent.stream(given, user.config, **self.options(user))) as stream:
            for event in stream:
                user.events.append(event)
                if stopped.is_set():
                    user.cancelled += 1
                    break

    def invoke_until_ctrl_c(self, user, given):
        """The signal is sent only while the invocation lasts, and once."""

        def press():
            user.stop = lambda: None
            user.cancelled += 1
            os.kill(os.getpid(), signal.SIGINT)

        before = user.cancelled
        with suppress(KeyboardInterrupt):
            try:
                user.stop = press
                user.events += self.agent.stream(given, user.config, **self.options(user))
            finally:
                user.stop = lambda: None
                while user.cancelled > before and not isinstance(
                    sys.exception(), KeyboardInterrupt
                ):
                    time.sleep(0.001)  # The signal is on its way.

    async def aserve(self, user):
        async def listen(given):
            stream = self.agent.astream(given, user.config, **self.options(user))
            async with aclosing(stream):
                async for event in stream:
                    user.events.append(event)

        self.admit(user)
        loop = asyncio.get_running_loop()
        while not self._is_over(user, state := await self.agent.aget_state(user.config)):
            listener = asyncio.create_task(listen(self._next_input(user, state)))
            user.stop = lambda cancel=listener.cancel: loop.call_soon_threadsafe(cancel)
            await asyncio.wait([listener])
            user.stop = lambda: None
            user.cancelled += listener.cancelled()
            with suppress(OutageError, asyncio.CancelledError):
                listener.result()
        return state.values

    def _is_over(self, user, state):
        return bool(state.values.get("messages")) and not state.tasks

    def _next_input(self, user, state):
        if not state.values.get("messages"):
            return user.question
        asked = [message for message in state.values["messages"] if message.type == "human"]
        if user.moves_on and len(asked) == 1:
            user.note("moved on", "lead")
            return {"messages": [("user", f"User {user.number} afterwards: {user.address}")]}
        return resumption(user, state)

    def _place(self, messages):
        """Whose request this is, the turn that it asks for, and the placeholder in its brief."""
        turn = 0
        for message in reversed(messages):
            if isinstance(message, HumanMessage) and (found := BRIEF.search(message.text)):
                user = self.users[int(found[1])]
                return user, user.works[found[2]], turn, PLACEHOLDER.search(message.text)[0]
            # A call that was made for the model has no usage.
            turn += isinstance(message, AIMessage) and bool(message.usage_metadata)
        raise AssertionError("a request has no brief")

    @contextmanager
    def thinking(self, messages):
        user, work, turn, _ = self._place(messages)
        # A thread that has been abandoned holds no slot.
        if not (work.is_at_risk or work.agent == "remote" or work is user.plan or user.cancelled):
            user.thinking.add(work.name)
            if len(user.thinking) > SLOTS and not user.has_moved_on:
                self.faults.append(f"user {user.number} had {user.thinking} at work together")
        user.note("asked", work.name)
        try:
            yield 0.08 if work.turns[turn : turn + 1] == [["dawdle"]] else random.random() / 100
        finally:
            user.thinking.discard(work.name)

    def reply(self, messages, tools):
        user, work, turn, mine = self._place(messages)
        self._inspect(user, messages)
        steps = work.turns[turn] if turn < len(work.turns) else []
        if steps == ["hang"]:
            return None
        if steps == ["fail"]:
            raise ConnectionError("the provider is down")
        if work is user.plan and turn in user.outages:
            user.note("outage", work.name, turn)
            raise OutageError
        calls = [
            self._call(user, f"{user.number} {work.name} {turn}x{at}", step, mine, messages)
            for at, step in enumerate(steps)
        ]
        message = AIMessage("" if calls else f"Done by {work.name}, for {mine}.", tool_calls=calls)
        user.note("billed", work.name, turn, self._price(message, messages, tools))
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _call(self, user, by, step, mine, messages):
        def brief(work):
            return f"User {user.number} {work.name}: write to {mine}"

        def about(work):
            starts = (m for m in messages if isinstance(m, ToolMessage))
            text = "".join(m.text for m in starts if f"_{work.name}_" in m.tool_call_id)
            return (re.findall(r"task_id: ([\w-]+)", text) or ["unknown"])[0]

        match step:
            case Work() as work:
                call = tool_call("task", description=brief(work), subagent_type=work.agent)
            case Move("start", [work]):
                name = "start_async_task"
                call = tool_call(name, description=brief(work), subagent_type=work.agent)
            case Move("batch", works):
                arguments = {"prompt": "{item}", "items": list(map(brief, works))}
                call = tool_call("batch_task", subagent_type=works[0].agent, **arguments)
            case Move("update", [work], target):
                call = tool_call("update_async_task", task_id=about(target), message=brief(work))
            case Move("cancel" | "check" as kind, _, target):
                call = tool_call(f"{kind}_async_task", task_id=about(target))
            case Move("wait"):
                call = tool_call("wait_async_tasks", until="any")
            case Move("wait for all"):
                call = tool_call("wait_async_tasks")
            case Move("list"):
                call = tool_call("list_async_tasks")
            case _:
                call = self._step(user, by, "lookup" if step == "dawdle" else step, mine, None)
        started = work.name if call["name"] in ("task", "start_async_task") else "step"
        return call | {"id": f"{WRITTEN}{started}_{uuid.uuid4().hex}"}
