"""pytest fixtures. Every suite loads this file, so it imports nothing of ours until one is used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from deerflow_core import Harness
    from deerflow_core.testing import ScriptedModel

_EXCERPT = 200


@pytest.fixture
def scripted_model(request: pytest.FixtureRequest) -> Iterator[Callable[..., ScriptedModel]]:
    """Makes ScriptedModels. If the test fails, its report shows each one's last request."""
    from deerflow_core.testing import ScriptedModel

    made: list[ScriptedModel] = []

    def make(script: Any, /, **options: Any) -> ScriptedModel:
        made.append(model := ScriptedModel(script, **options))
        return model

    yield make
    lines = [line for number, model in enumerate(made, 1) for line in _describe(number, model)]
    request.node.add_report_section("teardown", "scripted models", "\n".join(lines))


@pytest.fixture
def make_harness(tmp_path: Path) -> Callable[..., Harness]:
    """Makes Harnesses that store large tool outputs in tmp_path / "outputs"."""
    from deerflow_core import Harness, ToolOutputMiddleware

    def make(**options: Any) -> Harness:
        if options.get("tool_output", True) is True:
            options["tool_output"] = ToolOutputMiddleware(directory=tmp_path / "outputs")
        return Harness(**options)

    return make


def _describe(number: int, model: ScriptedModel) -> Iterator[str]:
    from deerflow_core._support.terminal import printable

    yield f"model {number} ({model.model_name}), requests: {len(model.requests)}"
    for request in model.requests[-1:]:
        for message in request.messages:
            calls = (f"{c['name']}({c['args']})" for c in getattr(message, "tool_calls", ()))
            text = " ".join([message.text, *calls]).strip()
            yield printable(f"  {message.type}: {text[:_EXCERPT]}{'…' * (len(text) > _EXCERPT)}")
