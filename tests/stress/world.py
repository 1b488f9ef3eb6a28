"""One agent under a whole Harness, and the users whom it serves.

The model and the tools keep their own books, and note anything that reaches them from another
user. `audit.py` compares those books with the agent's.
"""

import asyncio
import hashlib
import random
import re
import threading
import uuid
from collections import Counter, defaultdict
from contextlib import aclosing, closing
from dataclasses import dataclass, field
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command, interrupt

from deerflow_core import (
    Harness,
    ReceiptMiddleware,
    RunJournal,
    SubAgentMiddleware,
    TokenBudgetMiddleware,
    TokenCounter,
    ToolOutputMiddleware,
)
from deerflow_core.testing import tool_call
from stress.rig import sized

KEY = b"k" * 32
ADDRESS = re.compile(r"\w+\.(\d+)@northwind\.com")
PLACEHOLDER = re.compile(r"\[EMAIL_\w+\]")
REF = re.compile(r"out_[0-9a-f]{20}")
# Several deadlines, so that one falls in the middle of the work however busy the machine is.
DEADLINES = {"worker": 900, "hasty": 0.01, "brisk": 0.1, "steady": 0.3, "patient": sized(0.6, 4.0)}

# What a child does, a step a model call. It answers after the last.
SCRIPTS = {
    "answers": [],
    "works": ["lookup", "send", "wipe"],
    "reads": ["export", "read"],
    "pries": ["send another's", "read another's"],
    "asks": ["lookup", "ask", "send"],
    "asks twice": ["ask", "ask"],
    "model fails": ["send", "fail"],
    "tool fails": ["lookup", "crash"],
    "model hangs": ["send", "hang"],
    "tool hangs": ["send", "stall"],
    "spends": ["lookup"] * 45,
}


@dataclass(frozen=True)
class Job:
    script: str
    agent: str = "worker"


@dataclass(eq=False)
class User:
    """One thread of the agent. `waves` has the jobs of each of the lead's replies."""

    number: int
    waves: list[list[Job]]
    limit: int = 250_000
    # The run is cancelled, and then resumed, at each of these counts of events.
    cancels: tuple[int, ...] = ()
    # By caller: "lead", or a job's place, such as "0.2".
    billed: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    ran: Counter = field(default_factory=Counter)
    events: list[dict] = field(default_factory=list)
    placeholders: set[str] = field(default_factory=set)
    refs: set[str] = field(default_factory=set)
    pauses: int = 0
    cancelled: int = 0

    @property
    def config(self):
        return {"configurable": {"thread_id": str(self.number)}}

    @property
    def address(self):
        return f"ana.{self.number}@northwind.com"

    @property
    def export_ref(self):
        return "out_" + hashlib.sha256(export_of(self.number).encode()).hexdigest()[:20]

    @property
    def question(self):
        return {"messages": [("user", f"User {self.number} lead: write to {self.address}")]}

    @property
    def jobs(self):
        waves = enumerate(self.waves)
        return {f"{w}.{place}": job for w, wave in waves for place, job in enumerate(wave)}

    def runs(self, by):
        self.ran[by] += 1

    def hears(self, event):
        """Notes an event, and says whether to cancel now."""
        self.events.append(event)
        self.cancelled += (cancels := len(self.events) in self.cancels)
        return cancels


def random_user(number, seed):
    chance = random.Random(f"{seed} {number}")
    if number % 10 == 9:
        return User(number, [[Job("spends")] * 3], limit=15_000)

    def job():
        script = chance.choice([name for name in SCRIPTS if name != "spends"])
        is_timed = "hangs" in script or chance.random() < 0.15
        return Job(script, chance.choice(list(DEADLINES)[1:]) if is_timed else "worker")

    waves = [[job() for _ in range(chance.randint(1, 4))] for _ in range(chance.randint(1, 2))]
    cancels = chance.sample(range(1, 16), chance.choice((0, 0, 0, 1, 2)))
    return User(number, waves, cancels=tuple(cancels))


def export_of(number):
    rows = (f"{row},owner-{number},{row * 37 % 1000}.50,settled\n" for row in range(600))
    return "id,owner,amount,state\n" + "".join(rows)


class Actor(BaseChatModel):
    """Unlike `ScriptedModel` it keeps no requests, and it can hang without blocking a loop."""

    world: Any

    @property
    def _llm_type(self):
        return "actor"

    def bind_tools(self, tools, **options):
        return self.bind(tools=list(tools))

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **options):
        return self.world.reply(messages, tools) or self.world.hang()

    async def _agenerate(self, messages, stop=None, run_manager=None, tools=(), **options):
        await asyncio.sleep(0)
        return self.world.reply(messages, tools) or await self.world.ahang()


class OwnBudget(TokenBudgetMiddleware):
    def run_limit_for(self, runtime):
        return runtime.context["limit"]


class World:
    actor = Actor

    def __init__(self, folder, cache_bytes=100_000_000, saver=None, **options):
        self.users = {}
        self.faults = []
        self.released = threading.Event()
        self.hanging = threading.Semaphore(0)
        self.counter = TokenCounter()
        # The latest of each, with its owner, for the next user to try.
        self.loose = {"placeholder": {}, "ref": {}}
        self.journal = RunJournal(f"{folder}/runs.db")
        self.outputs = f"{folder}/outputs"
        self.saver = saver or InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))
        model = self.actor(world=self)
        self.harness = Harness(
            model=model,
            subagents=self.delegation(),
            journal=self.journal,
            token_budget=OwnBudget(),
            receipts=ReceiptMiddleware(key=KEY),
            tool_output=ToolOutputMiddleware(directory=self.outputs, cache_bytes=cache_bytes),
            cache_bytes=cache_bytes,
            **options,
        )
        self.agent = create_agent(
            model, self._tools(), middleware=[self.harness], checkpointer=self.saver
        )

    def delegation(self):
        specs = [
            {"name": name, "description": "Works", "timeout_seconds": seconds}
            for name, seconds in DEADLINES.items()
        ]
        return SubAgentMiddleware(subagents=specs, max_concurrent=3)

    def admit(self, user):
        """The arguments of this user's first call."""
        self.users[user.number] = user
        return user.question, user.config

    def serve(self, user):
        """Runs to the end through every pause and cancellation, and returns the last state."""
        given, config = self.admit(user)
        while True:
            stream = self.agent.stream(given, config, **self.options(user))
            with closing(stream):
                any(map(user.hears, stream))
            state = self.agent.get_state(config)
            if not state.tasks:
                return state.values
            given = resumption(user, state)

    async def aserve(self, user):
        given, config = self.admit(user)

        async def listen():
            async with aclosing(self.agent.astream(given, config, **self.options(user))) as stream:
                async for event in stream:
                    if user.hears(event):
                        asyncio.get_running_loop().call_soon(listener.cancel)

        while True:
            listener = asyncio.create_task(listen())
            await asyncio.wait([listener])
            if not listener.cancelled():
                listener.result()
            state = await self.agent.aget_state(config)
            if not state.tasks:
                return state.values
            given = resumption(user, state)

    def options(self, user):
        return {"context": {"limit": user.limit}, "stream_mode": "custom"}

    def hang(self):
        self.hanging.release()
        self.released.wait()
        raise ConnectionError("gave up")

    async def ahang(self):
        self.hanging.release()
        await asyncio.Event().wait()

    def reply(self, messages, tools):
        """The model's next reply, or `None` to hang."""
        asked = next(m.text for m in messages if isinstance(m, HumanMessage))
        number, caller = re.match(r"User (\d+) (\S+):", asked).groups()
        user = self.users[int(number)]
        self._inspect(user, messages)
        turn = sum(isinstance(message, AIMessage) for message in messages)
        mine = PLACEHOLDER.search(asked)[0]
        if caller == "lead":
            calls = self._lead(user, turn, mine)
        else:
            script = SCRIPTS[user.jobs[caller].script]
            step = script[turn] if turn < len(script) else None
            if step == "hang":
                return None
            if step == "fail":
                raise ConnectionError("the provider is down")
            calls = [self._step(user, f"{number} {caller} {turn}", step, mine, messages[-1])]
        calls = [call | {"id": f"call_{uuid.uuid4().hex}"} for call in calls if call]
        message = AIMessage("" if calls else f"Wrote to {mine}.", tool_calls=calls)
        user.billed[caller].append(self._price(message, messages, tools))
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _price(self, message, messages, tools):
        """Gives a reply its usage, and returns the total."""
        sent = self.counter.count_messages(messages, tools=tools)
        received = self.counter.count_messages([message])
        message.usage_metadata = {
            "input_tokens": sent,
            "output_tokens": received,
            "total_tokens": sent + received,
        }
        return sent + received

    def _lead(self, user, turn, mine):
        if turn >= len(user.waves):
            return []
        return [
            tool_call(
                "task",
                description=f"User {user.number} {turn}.{place}: write to {mine}",
                subagent_type=job.agent,
            )
            for place, job in enumerate(user.waves[turn])
        ] or [tool_call("send", by=f"{user.number} lead {turn}", to=mine)]

    def _step(self, user, by, step, mine, last):
        match step:
            case "send":
                return tool_call("send", by=by, to=mine)
            case "send another's":
                return tool_call(
                    "send", by=by, to=self._anothers("placeholder", user, "[EMAIL_a2b3c4de]")
                )
            case "read":
                return tool_call("read_output", ref=REF.search(last.text)[0])
            case "read another's":
                return tool_call("read_output", ref=self._anothers("ref", user, "out_" + "0" * 20))
            case "wipe":
                return tool_call("bash", command="rm -rf /")
        return step and tool_call(step, by=by)

    def _anothers(self, kind, user, default):
        others = (
            value for owner, value in self.loose[kind].copy().values() if owner != user.number
        )
        return next(others, default)

    def _inspect(self, user, messages):
        for message in messages:
            text = message.text
            if ADDRESS.search(text) or ADDRESS.search(str(getattr(message, "tool_calls", ""))):
                self.faults.append(f"user {user.number}'s model saw an address")
            if set(re.findall(r"(?:owner-|User )(\d+)", text)) - {str(user.number)}:
                self.faults.append(f"user {user.number}'s model saw another user's text")
            # A refusal quotes the placeholder or reference that it refuses.
            if isinstance(message, AIMessage) or getattr(message, "status", "") == "error":
                continue
            user.placeholders.update(PLACEHOLDER.findall(text))
            if isinstance(message, ToolMessage):
                user.refs.update(REF.findall(text))
        for kind, values in (("placeholder", user.placeholders), ("ref", user.refs)):
            for value in values.copy():
                self.loose[kind][user.number % 2] = (user.number, value)

    def _tools(self):
        def enter(by):
            user = self.users[int(by.split()[0])]
            user.runs(by)
            return user

        def lookup(by: str):
            return (
                f"{by}: the account is held by bo{by.split()[2]}.{enter(by).number}@northwind.com"
            )

        def send(by: str, to: str):
            if to != (user := enter(by)).address:
                self.faults.append(f"user {user.number}'s tool was given {to}")
            return f"sent to {to}"

        def export(by: str):
            return export_of(enter(by).number)

        def ask(by: str):
            if (answer := interrupt({"by": by})) != f"yes {by}":
                self.faults.append(f"{by} was given the answer {answer!r}")
            enter(by)
            return "approved"

        def crash(by: str):
            enter(by)
            raise OSError("the tool broke")

        def stall(by: str):
            self.hang()

        async def astall(by: str):
            await self.ahang()

        def bash(command: str):
            self.faults.append("a blocked command reached the shell tool")

        return [
            StructuredTool.from_function(
                function, astall if function is stall else None, description="A tool."
            )
            for function in (lookup, send, export, ask, crash, stall, bash)
        ]


def resumption(user, state):
    """Answers the first question alone, so that the other children pause again."""
    asked = [one for task in state.tasks if task.result is None for one in task.interrupts]
    if not asked:
        return None
    user.pauses += 1
    assert user.pauses < 100, f"user {user.number} is asked for ever"
    return Command(resume={asked[0].id: f"yes {asked[0].value['by']}"})
