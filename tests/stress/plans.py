"""Random plans for a lead that delegates in every way, and for the tasks below it."""

import itertools
import random
from dataclasses import dataclass, field

TIMED = {"hasty": 0.02, "brisk": 0.15, "steady": 0.4}
UNTIMED = ["worker", "worker", "fork"]
MAX_DEPTH = 3
POOR_LIMIT = 60_000


@dataclass(eq=False)
class Work:
    """One task. Each turn lists what one reply does: a step's name, a `Work`, or a `Move`."""

    name: str
    agent: str = "worker"
    turns: list[list] = field(default_factory=list)
    # Whether a deadline, a failure above it or its lead may stop it.
    is_at_risk: bool = False

    @property
    def steps(self):
        return [step for turn in self.turns for step in turn]

    def tree(self):
        yield self
        for step in self.steps:
            for work in [step] if isinstance(step, Work) else getattr(step, "works", ()):
                yield from work.tree()

    def put_at_risk(self):
        for work in self.tree():
            work.is_at_risk = True


@dataclass
class Move:
    """A call that only a lead can make. `target` is the task that it is about."""

    kind: str
    works: list[Work] = field(default_factory=list)
    target: Work | None = None


class Planner:
    def __init__(self, seed, *, is_poor=False, has_server=False):
        self._chance = random.Random(seed)
        self._names = map("w{}".format, itertools.count())
        self._is_poor = is_poor
        self._has_server = has_server

    def lead(self):
        chance, lead, latest = self._chance, Work("lead"), {}
        for _ in range(chance.randint(2, 4)):
            # A task is known from the reply after its start, and takes one message a reply.
            known = chance.sample(list(latest), len(latest))
            lead.turns.append([self._move(known, latest) for _ in range(chance.randint(1, 3))])
        # An answer does not wait for a task on a server.
        lead.turns += [[Move("wait for all")]] * self._has_server
        return lead

    def _move(self, known, latest):
        """`latest` has the latest attempt at each task that the lead can name."""
        chance = self._chance
        kinds = ["start", "start", "start", "task", "batch", "tool"]
        kinds += ["update", "update", "cancel", "cancel", "check", "wait", "list"] * bool(known)
        match kind := chance.choice(kinds):
            case "start" | "task":
                is_remote = kind == "start" and self._has_server and chance.random() < 0.7
                work = self._work("remote" if is_remote else self._agent(), 1)
                latest[work] = work
                return work if kind == "task" else Move(kind, [work])
            case "batch":
                agent = self._agent()
                return Move(kind, [self._work(agent, 2) for _ in range(chance.randint(2, 6))])
            case "tool":
                return chance.choice(["lookup", "send", "ask"])
            case "wait" | "list":
                return Move(kind)
        target = known.pop()
        if kind != "check":
            latest[target].put_at_risk()
        if kind == "update":
            latest[target] = self._work(target.agent, 1)
        return Move(kind, [latest[target]] * (kind == "update"), target)

    def _agent(self):
        return self._chance.choice(list(TIMED) if self._chance.random() < 0.15 else UNTIMED)

    def _work(self, agent, depth):
        chance, work = self._chance, Work(next(self._names), agent)
        for _ in range(chance.randint(0, 2)):
            if agent == "remote":
                work.turns.append([chance.choice(["lookup", "dawdle"])])
            elif depth < MAX_DEPTH and chance.random() < 0.3:
                turn = [self._work(self._agent(), depth + 1) for _ in range(chance.randint(1, 2))]
                work.turns.append(turn + ["lookup"] * chance.randint(0, 1))
            else:
                work.turns.append([chance.choice(["lookup", "send", "send", "dawdle", "ask"])])
        if self._is_poor:
            work.turns += [["lookup"]] * 8
        elif agent in TIMED and chance.random() < 0.6:
            work.turns.append([chance.choice(["hang", "stall"])])
        elif chance.random() < 0.12:
            work.turns.append([chance.choice(["fail", "crash"])])
        if agent in TIMED or self._is_poor:
            work.put_at_risk()
        return work
