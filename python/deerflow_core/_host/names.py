"""Looks up other packages' private names, and says what is missing when one has gone."""

from functools import cache
from importlib import import_module
from importlib.metadata import version
from typing import Any

from langchain.agents.middleware import AgentState

from deerflow_core._errors import ConfigError, StateError


def unsupported(what: str, package: str = "langgraph") -> StateError:
    """The error to raise when `package` no longer has something that we depend on."""
    return StateError(
        f"deerflow-core cannot find {what} in {package} {version(package)}. "
        f"Upgrade deerflow-core, or install a {package} version that it supports."
    )


def too_old(what: str, since: str, package: str = "langchain") -> ConfigError:
    """The error to raise when somebody asks for a feature that `package` gained only later."""
    return ConfigError(
        f"{what} needs {package} {since} or later, and {version(package)} is installed"
    )


@cache
def private(module: str, name: str) -> Any:
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError):
        raise unsupported(f"{module}.{name}", module.partition(".")[0]) from None


def own_state_keys(middleware: Any) -> set[str]:
    """The keys that a middleware class adds to an agent's state."""
    return set(middleware.state_schema.__annotations__) - set(AgentState.__annotations__)
