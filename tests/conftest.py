import asyncio

import pytest

from teams import Gate

pytest.register_assert_rewrite("server_cases")


class Driver:
    """Runs a graph through its sync or its async API, so that one test covers both."""

    def __init__(self, mode):
        self.mode = mode

    def __call__(self, agent, given="go", config=None, **options):
        if self.mode == "sync":
            return agent.invoke(self._input(given), config, **options)
        return asyncio.run(agent.ainvoke(self._input(given), config, **options))

    def stream(self, agent, given="go", config=None, **options):
        if self.mode == "sync":
            return list(agent.stream(self._input(given), config, **options))

        async def collect():
            return [chunk async for chunk in agent.astream(self._input(given), config, **options)]

        return asyncio.run(collect())

    @staticmethod
    def _input(given):
        return {"messages": [("user", given)]} if isinstance(given, str) else given


@pytest.fixture(params=["sync", "async"])
def run(request):
    return Driver(request.param)


@pytest.fixture
def ran():
    """For a pretend tool to note its calls in."""
    return []


@pytest.fixture(autouse=True)
def _private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.opened.set()
