"""What we rely on in DeerFlow, which is never imported here."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from deerflow_core._support import yaml_file

SECTION = "deerflow_core"
# The package's name. DeerFlow accepts any section, so these settings would be ignored.
_MISSPELT = "deerflow-core"
SUMMARY_KEY = "summary_text"
# This field marks a message that DeerFlow has added for the model, such as a reminder.
HIDDEN = "hide_from_ui"
# In a sub-agent, DeerFlow adds the values of these state keys to a request after our hooks.
PROMPT_KEYS = frozenset({SUMMARY_KEY, "delegations", "skill_context"})
# The sections of the features that call a model by themselves, with the thread's text.
_SIDE_CALLS = {
    "title": "titles",
    "summarization": "summaries",
    "memory": "memory",
    "suggestions": "suggestions",
}
_STATUSES = {"polling_timed_out": "timed_out"}


def settings() -> tuple[yaml_file.Section, list[str]]:
    """Our section of DeerFlow's config, and the features there that make unguarded model calls.

    DeerFlow is asked for the config that it is running with. Where it is not loaded, as in a test
    of a subclass, the file is read from where DeerFlow would look first.
    """
    path = Path(os.environ.get("DEER_FLOW_CONFIG_PATH") or "config.yaml")
    if (module := sys.modules.get("deerflow.config")) is None:
        root = yaml_file.load(path)
    else:
        config = module.get_app_config()
        values = {name: _switches(getattr(config, name, None)) for name in _SIDE_CALLS}
        values |= {name: getattr(config, name, None) or {} for name in (SECTION, _MISSPELT)}
        root = yaml_file.parse(json.dumps(values, default=str, ensure_ascii=False), path)
    if root.section(_MISSPELT):
        raise root.error(_MISSPELT, f"this section must be called {SECTION}")
    switches = {name: root.section(name).boolean("enabled", True) for name in _SIDE_CALLS}
    # Without a model of its own, a title is cut from the user's message.
    switches["title"] &= root.section("title").value("model_name") is not None
    return root.section(SECTION), [_SIDE_CALLS[name] for name, is_on in switches.items() if is_on]


def _switches(section: Any) -> dict[str, Any]:
    is_enabled = bool(getattr(section, "enabled", True))
    return {"enabled": is_enabled, "model_name": getattr(section, "model_name", None)}


def task_outcome(fields: Mapping[str, Any]) -> tuple[str, str | None, str | None]:
    """The status, stop reason and error in the `additional_kwargs` of a `task` result."""
    status = str(fields.get("subagent_status", "completed"))
    reason, error = fields.get("subagent_stop_reason"), fields.get("subagent_error")
    return _STATUSES.get(status, status), reason and str(reason), error and str(error)


def is_hidden(message: Any) -> bool:
    """A user's answer to a question is not shown either, but it is part of the conversation."""
    fields = message.additional_kwargs
    return bool(fields.get(HIDDEN)) and "human_input_response" not in fields


def announce_stop(runtime: Any, reason: str) -> None:
    """DeerFlow's gateway reads from the run's context why a guard has ended it."""
    if isinstance(context := getattr(runtime, "context", None), dict):
        context["stop_reason"] = reason
