import tomllib
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]


@pytest.fixture
def suite(pytester, monkeypatch):
    """Runs tests with only our plugin, found by the entry point that the project declares."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    ((name, module),) = project["entry-points"]["pytest11"].items()
    record = pytester.mkdir("declared-1.dist-info")
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: declared\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[pytest11]\n{name} = {module}\n")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(source):
        pytester.makepyfile(source)
        return pytester.runpytest_subprocess("-p", name, "-W", "error")

    return run


def test_an_unrelated_suite_pays_for_nothing(suite):
    result = suite("""
        import sys

        def test_imports():
            loaded = {m for m in sys.modules if m.startswith(("deerflow", "lang", "pydantic"))}
            assert loaded == {"deerflow_core", "deerflow_core._pytest_plugin"}
    """)
    result.assert_outcomes(passed=1)


def test_the_fixtures(suite):
    result = suite("""
        from langchain.agents import create_agent
        from deerflow_core.testing import assert_called, tool_call

        def fetch() -> str:
            "Fetches."
            return "a long page " * 2000

        def test_outputs(scripted_model, make_harness, tmp_path):
            model = scripted_model([tool_call("fetch"), "quiet"], usage=(5, 1))
            agent = create_agent(model, [fetch], middleware=[make_harness(model=model)])
            assert_called(agent.invoke({"messages": ["only passing"]}), "fetch")
            assert "task" in model.requests[0].tool_names
            assert any(path.is_file() for path in (tmp_path / "outputs").rglob("*"))
            assert make_harness(tool_output=False).tool_output is None

        def test_fails(scripted_model, make_harness):
            model = scripted_model([tool_call("fetch"), "ok"])
            agent = create_agent(model, [fetch], middleware=[make_harness()])
            assert_called(agent.invoke({"messages": ["please deploy"]}), "deploy")
    """)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        [
            "E*Expected 'deploy' to run. It ran 0 times*",
            "E*lead*fetch*success*",
            "*scripted models*",
            "model 1 (scripted), requests: 2",
            "  human: please deploy",
            "  ai: fetch({})",
        ]
    )
    result.stdout.no_fnmatch_line("*only passing*")
    result.stdout.no_fnmatch_line("*assertions.py*")
