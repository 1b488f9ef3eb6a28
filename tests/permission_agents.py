"""Agents whose pretend tools only record their calls. No command here is ever run."""

from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from deerflow_core.testing import tool_call
from support import THREAD, build, results


def pretend(name, ran):
    def record(**arguments):
        ran.append(arguments)
        return "ran"

    schema = {"type": "object", "properties": {}, "additionalProperties": True}
    return StructuredTool(name=name, description="Pretends.", args_schema=schema, func=record)


def outcome_of(state):
    if "__interrupt__" in state:
        return "ask"
    return "deny" if results(state)[-1].text.startswith("Permission denied") else "allow"


def decided(guard, tool, /, **arguments):
    """What becomes of one call when a person could be asked."""
    ran = []
    script = [tool_call(tool, **arguments), "done"]
    agent, _ = build(script, [pretend(tool, ran)], [guard], checkpointer=InMemorySaver())
    outcome = outcome_of(agent.invoke({"messages": [("user", "go")]}, THREAD))
    assert bool(ran) == (outcome == "allow")
    return outcome


def by_command(guard, allow=(), ask=(), deny=()):
    """Checks that each command is decided as its list says."""
    lists = {"allow": allow, "ask": ask, "deny": deny}
    expected = {command: outcome for outcome, commands in lists.items() for command in commands}
    assert {one: decided(guard, "bash", command=one) for one in expected} == expected
