import asyncio
import gc
import random
from itertools import groupby

import pytest

from teams import Gate

pytest.register_assert_rewrite("server_cases")


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, help="run at most this many cases of each test")


def pytest_collection_modifyitems(config, items):
    """Draws the sample for `--cases`. It is the same in every process and every run."""
    if (most := config.getoption("cases")) is None:
        return
    kept = set()
    for name, group in groupby(items, lambda item: item.nodeid.partition("[")[0]):
        cases = list(group)
        kept.update(random.Random(name).sample(cases, min(most, len(cases))))
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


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


@pytest.fixture(autouse=True, scope="module")
def _short_collections():
    """Hides the imported modules, and all that earlier tests keep, from the garbage collector.

    A full collection of them stops every thread for most of a second, which breaks deadlines.
    """
    gc.collect()
    gc.freeze()


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.opened.set()
