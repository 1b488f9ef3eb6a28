import copy
import dataclasses
import pickle

import pytest
from langchain.agents.middleware import TodoListMiddleware
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool

from deerflow_core import CompiledSubAgent, ConfigError, SubAgent, SubAgentConfig
from deerflow_core._delegation.specs import UNSET, define
from deerflow_core._host.tools import tool_name

BASE = {"name": "a", "description": "d"}
ECHO = RunnableLambda(lambda state: state)


def search(query: str) -> str:
    """Searches."""
    return query


def named(name):
    return StructuredTool.from_function(search, name=name)


def test_a_declared_agent():
    middleware, provider_tool = TodoListMiddleware(), {"type": "web_search"}
    agent = define(
        SubAgent(
            **BASE,
            system_prompt="p",
            tools=[search, provider_tool],
            model="openai:m",
            middleware=[middleware],
            interrupt_on={"search": True},
            response_format=dict,
            mode="isolated",
        )
    )
    own, provided = agent.select_tools([named("other")])
    assert own.invoke({"query": "q"}) == "q" and provided is provider_tool
    assert (agent.system_prompt, agent.model, agent.middleware) == ("p", "openai:m", (middleware,))
    assert (agent.interrupt_on, agent.response_format) == ({"search": True}, dict)


@pytest.mark.parametrize(
    "make", [SubAgent, SubAgentConfig, lambda **keys: CompiledSubAgent(runnable=ECHO, **keys)]
)
def test_a_limit_is_unset_lifted_or_set(make):
    def limits(**keys):
        agent = define(make(**BASE, **keys))
        return agent.max_turns, agent.timeout_seconds, agent.token_limit

    assert limits() == (UNSET, UNSET, None)
    assert limits(max_turns=None, timeout_seconds=None) == (None, None, None)
    assert limits(max_turns=50, timeout_seconds=900, token_limit=9) == (50, 900, 9)


def test_defaults_read_as_numbers_and_stay_unset_in_copies():
    config = SubAgentConfig("a", "d")
    assert (config.max_turns, config.timeout_seconds, config.model) == (50, 900, "inherit")
    for again in (
        copy.deepcopy(config),
        pickle.loads(pickle.dumps(config)),
        dataclasses.replace(config, name="b"),
    ):
        assert define(again).max_turns is UNSET
    config.max_turns = 50
    assert define(config).max_turns == 50


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (BASE, ["x", "y", "web_search", "f"]),
        ({**BASE, "tools": []}, []),
        (SubAgentConfig(**BASE, tools=[]), []),
        (SubAgentConfig(**BASE, tools=["task", "y", "absent"], disallowed_tools=None), ["y"]),
        (SubAgentConfig(**BASE, tools=["x", "y", "f"], disallowed_tools=["y"]), ["x", "f"]),
    ],
)
def test_inherited_tools(spec, expected):
    inherited = [named("task"), named("x"), named("y"), {"type": "web_search"}]
    inherited.append({"type": "function", "function": {"name": "f"}})
    assert [tool_name(tool) for tool in define(spec).select_tools(inherited)] == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"permissions": 1}, "permissions: .* must be a PermissionsMiddleware"),
        ({"mode": "spoon"}, "mode: expected 'isolated' or 'fork'"),
        ({"url": "http://localhost"}, "url: needs a `graph_id`"),
        ({"system_promt": "p"}, "system_promt: .*Did you mean 'system_prompt'"),
        ({"runnable": ECHO, "tools": []}, "tools: has no effect beside `runnable`"),
        ({"runnable": search}, "runnable: expected a compiled graph"),
        ({"tools": ["bash"]}, "tools: .*use SubAgentConfig"),
        ({"tools": named("x")}, "tools: expected a list"),
        ({"tools": [named("x"), named("x")]}, "tools: two tools are named 'x'"),
        ({"tools": [lambda x: x]}, "tools: <lambda>: .*docstring"),
        ({"middleware": [TodoListMiddleware]}, "middleware: expected AgentMiddleware instances"),
        ({"interrupt_on": {"x": "yes"}}, "interrupt_on: expected True, False"),
        ({"skills": "folder"}, "skills: expected a list"),
        ({"model": 3}, "model: expected a chat model"),
        ({"max_turns": 0}, "max_turns: expected a whole number"),
        ({"token_limit": True}, "token_limit: expected a whole number"),
        ({"timeout_seconds": float("nan")}, "timeout_seconds: expected a number"),
    ],
)
def test_nothing_is_ignored(keys, message):
    with pytest.raises(ConfigError, match=f"sub-agent 'a': {message}"):
        define({**BASE, **keys})


def test_required_keys_and_types():
    with pytest.raises(ConfigError, match="description: is required"):
        define({"name": "a"})
    with pytest.raises(ConfigError, match="name: expected one line"):
        define({**BASE, "name": "a\nb"})
    with pytest.raises(ConfigError, match="tools: expected a list of names"):
        SubAgentConfig(**BASE, tools="bash")
    with pytest.raises(TypeError, match="got str"):
        define("researcher")
