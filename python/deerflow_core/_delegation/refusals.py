"""The `task` calls that start no sub-agent, and what the model is told of each."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple

from langgraph.pregel.remote import RemoteGraph

from deerflow_core._core import results
from deerflow_core._core.calls import ToolCall
from deerflow_core._core.own_tool import START_TASK, TASK_TOOL, UPDATE_TASK
from deerflow_core._core.run import Part, Run
from deerflow_core._core.steps import PerStep
from deerflow_core._delegation import prompts
from deerflow_core._delegation.acceptance.criteria import criteria_in
from deerflow_core._delegation.allowance import Allowance
from deerflow_core._delegation.arguments import mistake_in
from deerflow_core._delegation.nesting import may_delegate
from deerflow_core._delegation.settings import Settings
from deerflow_core._delegation.specs import Definition, remembers
from deerflow_core._guards.permissions.stage import InForce
from deerflow_core._host.graph import checkpointer

# Each call of one of these starts one task, which counts towards the limits on tasks.
COUNTED_TOOLS = frozenset({TASK_TOOL, START_TASK, UPDATE_TASK})


class Refusal(NamedTuple):
    text: str
    limit: Literal["per_run", "per_reply", "per_batch"] | None = None
    """The limit that the call met, or `None` if it was refused for another reason."""


def refusal(
    settings: Settings,
    call: ToolCall,
    arguments: Mapping[str, Any],
    agents: Mapping[str, Definition],
) -> Refusal | None:
    if not may_delegate(call.run):
        return Refusal("Not started: you cannot delegate. Do this work yourself.")
    if mistake := _mistake(arguments, settings.dialect, agents):
        return Refusal(mistake)
    return of_agent(settings, call, agents, arguments["subagent_type"])


def report(call: ToolCall, refusal: Refusal) -> None:
    call.report("task", "refused")
    if refusal.limit:
        call.report("task_limit", refusal.limit)


def of_agent(
    settings: Settings, call: ToolCall, agents: Mapping[str, Definition], name: str
) -> Refusal | None:
    """Why this call cannot start a task of that agent, if it cannot."""
    agent = agents[name]
    return _past_limit(settings, call, agents) or _is_busy(call, agent) or may_write(call, agent)


def may_write(call: ToolCall, agent: Definition) -> Refusal | None:
    """No policy reaches a graph on a server, so a read-only agent cannot start one."""
    if isinstance(agent.runnable, RemoteGraph) and any(
        policy.config.read_only for policy in call.run.part(InForce).policies
    ):
        return Refusal(f"Not started: this agent may only read, and '{agent.name}' might write.")
    return None


def _mistake(arguments: Mapping[str, Any], dialect: str, agents: Collection[str]) -> str | None:
    """What is wrong with a call's arguments, in words for the model."""
    if (criteria := criteria_in(arguments.get("acceptance_criteria"))) is not None:
        arguments = {k: criteria if k == "acceptance_criteria" else v for k, v in arguments.items()}
    if mistake := mistake_in(TASK_TOOL, arguments, prompts.schema(dialect)):
        return mistake
    if (wanted := arguments["subagent_type"]) not in agents:
        return f"Unknown subagent type '{wanted:.200}'. Available: {', '.join(agents)}"
    return None


class _Verdicts(Part):
    """For each call id of a tool step: the arguments, and the refusal, of the calls with it."""

    def __init__(self, run: Run) -> None:
        self.of_step = PerStep[dict[str | None, list[tuple[Any, Refusal | None]]]]()


def _past_limit(settings: Settings, call: ToolCall, agents: Collection[str]) -> Refusal | None:
    """A reply's calls are decided together and in order, so that parallel calls all agree."""

    def decide() -> dict[str | None, list[tuple[Any, Refusal | None]]]:
        valid = [one for one in _waiting(call) if _is_valid(one, settings.dialect, agents)]
        refusals = _limit(settings, call, [one["id"] for one in valid])
        by_id: dict[str | None, list[tuple[Any, Refusal | None]]] = {}
        for one, refusal in zip(valid, refusals, strict=True):
            by_id.setdefault(one["id"], []).append((one["args"], refusal))
        return by_id

    by_id = call.run.part(_Verdicts).of_step.get(call.request.runtime, decide)
    if call.id not in by_id:  # Middleware has made this call, or has mended it.
        by_id[call.id] = [(call.args, _limit(settings, call, [call.id])[0])]
    # A provider may repeat an id. Calls that cannot be told apart all take the last place.
    found = by_id[call.id]
    return next((one for args, one in reversed(found) if args == call.args), found[-1][1])


def _is_valid(call: Mapping[str, Any], dialect: str, agents: Collection[str]) -> bool:
    """Whether a call of one of `COUNTED_TOOLS` has the arguments to start a task."""
    if call["name"] == TASK_TOOL:
        return not _mistake(call["args"], dialect, agents)
    return call["name"] == UPDATE_TASK or str(call["args"].get("subagent_type")) in agents


def _limit(settings: Settings, call: ToolCall, ids: list[str | None]) -> list[Refusal | None]:
    """The refusal, if any, for each of the calls with these ids."""
    per_reply, per_run = settings.max_per_response, settings.max_per_run
    allowance, in_time = call.run.part(Allowance), ids[:per_reply]
    granted = [True] * len(in_time) if per_run is None else allowance.grant(call, in_time, per_run)
    if len(granted) == len(ids) and all(granted):
        return [None] * len(ids)
    late = used_up = Refusal(
        f"Not started: this run's limit of {per_run} tasks is reached. Finish with the "
        "results that you have, or do the rest yourself.",
        "per_run",
    )
    if per_run is None or not allowance.is_used_up(call, per_run):
        late = Refusal(
            f"Not started: the limit is {per_reply} task calls in one reply. Send this one again "
            "in your next.",
            "per_reply",
        )
    return [None if one else used_up for one in granted] + [late] * (len(ids) - len(granted))


def _is_busy(call: ToolCall, agent: Definition) -> Refusal | None:
    """Two tasks at once would share the one checkpoint of an agent that remembers."""
    if not remembers(agent.runnable) or checkpointer(call.config) is None:
        return None
    rivals = (c["id"] for c in _waiting(call) if c["args"].get("subagent_type") == agent.name)
    if next(rivals, call.id) == call.id:
        return None
    text = f"Not started: {agent.name} takes one task a reply. Send this one again in your next."
    return Refusal(text, "per_reply")


def _waiting(call: ToolCall) -> list[Any]:
    """The reply's calls that start tasks, less any answered already, as rejected ones are."""
    answered = set()
    for message in reversed(results.history_of(call.request)):
        if (call_id := getattr(message, "tool_call_id", None)) is None:
            break
        answered.add(call_id)
    calls = results.calls_of_turn(call.request)
    return [one for one in calls if one["name"] in COUNTED_TOOLS and one["id"] not in answered]
