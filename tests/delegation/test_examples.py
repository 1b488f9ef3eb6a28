"""The examples of delegation, run as a user runs them."""

import runpy
import sys
from pathlib import Path

import pytest

from teams import plays

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch, capsys):
    def example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return example


def test_deep_research_reads_the_docs_by_default(example):
    shown = example("deep_research.py")
    assert shown.count("task_completed") == 3
    assert "No line matches" not in shown
    assert "bad citation" not in shown


def test_deep_research_in_a_folder(example, tmp_path):
    (tmp_path / "bees.md").write_text("Notes\nBees dance to give directions.")
    (tmp_path / "owls.txt").write_text("Owls hunt by ear.")
    shown = example("deep_research.py", "bees owls", "--folder", tmp_path)
    assert "- bees.md:2: Bees dance to give directions." in shown
    assert "- owls.txt:1: Owls hunt by ear." in shown


def test_the_deerflow_config(example):
    shown = example("deerflow_config/main.py")
    assert "Task Succeeded. Result: north: 40%\nTask Succeeded. Result: south: 25%" in shown
    assert shown.count("tools: read_skill ×1, sales ×1") == 2


@pytest.mark.parametrize(
    "name", ["deep_research.py", "deerflow_config/main.py", "background_and_batch.py"]
)
def test_a_flag_chooses_the_model(example, monkeypatch, name):
    monkeypatch.setattr(
        "langchain.chat_models.init_chat_model", lambda asked: plays(f"I am {asked}")
    )
    assert "I am acme:large" in example(name, "--model", "acme:large")


def test_background_tasks_and_a_batch(example):
    shown = example("background_and_batch.py")
    assert "Rated 200 of 200 tickets." in shown
    assert "200 tickets rated, 40 of them urgent. The outage began at 09:14." in shown
    assert "@" not in shown
