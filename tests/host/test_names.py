"""Looking up other packages' private names."""

import ast
from importlib.metadata import version
from pathlib import Path

import pytest
from langchain.agents.middleware import AgentMiddleware, TodoListMiddleware

import features
from deerflow_core import StateError, _host
from deerflow_core._host.names import own_state_keys, private

NEEDED_ONLY_WITH = {
    "_node_trace_policy": features.trace_policies,
    "_wrap_trace_kwargs": features.trace_policies,
    "StreamMessagesHandlerV2": features.event_streams,
}


def private_names():
    """The arguments of each call to `private` in `_host`."""
    found = set()
    for path in Path(_host.__file__).parent.glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        constants = {
            node.targets[0].id: node.value
            for node in nodes
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
        }
        for node in nodes:
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "private":
                given = (constants[a.id] if isinstance(a, ast.Name) else a for a in node.args)
                found.add(tuple(map(ast.literal_eval, given)))
    assert found
    return [pytest.param(*one, marks=NEEDED_ONLY_WITH.get(one[1], ())) for one in sorted(found)]


@pytest.mark.parametrize(("module", "name"), private_names())
def test_the_private_name_exists(module, name):
    assert callable(private(module, name))


@pytest.mark.parametrize("module", ["langgraph.pregel", "langgraph.gone"])
def test_a_name_that_has_gone_is_reported_with_its_package_and_version(module):
    with pytest.raises(StateError) as caught:
        private(module, "_gone")
    assert f"{module}._gone in langgraph {version('langgraph')}." in str(caught.value)


def test_a_state_schemas_annotations_tell_a_middlewares_own_keys():
    assert own_state_keys(TodoListMiddleware) == {"todos"}
    assert own_state_keys(AgentMiddleware) == set()
