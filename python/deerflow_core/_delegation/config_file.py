"""The parts of a DeerFlow `config.yaml` that describe sub-agents."""

import json
import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deerflow_core._delegation.builtin import LEAD_ONLY_TOOLS
from deerflow_core._delegation.specs import SubAgentConfig, check_override
from deerflow_core._errors import ConfigError
from deerflow_core._guards.permissions.sources import read_option
from deerflow_core._support.yaml_file import Section, read_text

NO_BUDGET = dict.fromkeys(("token_limit", "input_limit", "output_limit", "warn_at"))

# A file never chooses what is imported: `use` only picks one of init_chat_model's providers.
_PROVIDERS = {
    "langchain_anthropic:ChatAnthropic": "anthropic",
    "langchain_aws:ChatBedrock": "bedrock",
    "langchain_aws:ChatBedrockConverse": "bedrock_converse",
    "langchain_deepseek:ChatDeepSeek": "deepseek",
    "langchain_google_genai:ChatGoogleGenerativeAI": "google_genai",
    "langchain_groq:ChatGroq": "groq",
    "langchain_mistralai:ChatMistralAI": "mistralai",
    "langchain_ollama:ChatOllama": "ollama",
    "langchain_openai:AzureChatOpenAI": "azure_openai",
    "langchain_openai:ChatOpenAI": "openai",
    "langchain_xai:ChatXAI": "xai",
}
_NOT_ARGUMENTS = (
    *("name", "display_name", "description", "use", "context_window", "pricing"),
    *("thinking", "when_thinking_enabled", "when_thinking_disabled"),
)


@dataclass
class Layers:
    """Settings laid over definitions, as `Definition` fields, in the order that they apply."""

    built_ins: dict[str, Any] = field(default_factory=dict)
    everyone: dict[str, Any] = field(default_factory=dict)
    agents: dict[str, dict[str, Any]] = field(default_factory=dict)


def read_layers(subagents: Section) -> Layers:
    """The global settings and `agents`."""
    budget = _budget(subagents)
    layers = Layers(_limits(subagents), budget if budget != NO_BUDGET else {})
    agents = subagents.section("agents")
    for name in agents:
        agent = agents.section(name)
        values = given(model=agent.text("model", None), skills=agent.texts("skills", None))
        values |= given(permissions=read_option(agent, "permissions"))
        layers.agents[name] = check_override(name, values | _limits(agent)) | _budget(agent)
        agent.finish()
    return layers


def read_agent(custom_agents: Section, name: str) -> SubAgentConfig:
    """One entry of `custom_agents`."""
    agent = custom_agents.section(name)
    denied = [] if "disallowed_tools" in agent else list(LEAD_ONLY_TOOLS)
    values: dict[str, Any] = {
        "description": agent.required_text("description").strip(),
        "system_prompt": agent.required_text("system_prompt"),
        "tools": agent.texts("tools", None),
        "disallowed_tools": agent.texts("disallowed_tools", denied),
        "skills": agent.texts("skills", None),
        "model": agent.text("model", "inherit"),
        "permissions": read_option(agent, "permissions"),
        "mode": agent.text("mode", "isolated"),
        **_limits(agent),
    }
    agent.finish()
    try:
        return SubAgentConfig(name, **values)
    except ConfigError as error:
        raise agent.error("", str(error)) from None


def skills_path(root: Section) -> Path | None:
    """Where DeerFlow would look for skills."""
    if path := root.section("skills").path("path", None):
        return path
    if variable := os.environ.get("DEER_FLOW_SKILLS_PATH"):
        return Path(variable)
    beside = root.file.parent / "skills"
    return beside if beside.is_dir() else None


def disabled_skills(root: Section) -> frozenset[str]:
    """The skills turned off in the `extensions_config.json` beside the file."""
    file = root.file.parent / "extensions_config.json"
    if not file.exists():
        return frozenset()
    text = read_text(file).strip() or "{}"
    try:
        skills = json.loads(text).get("skills") or {}
        return frozenset(name for name, skill in skills.items() if not skill.get("enabled", True))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file}: is not valid JSON: {error}") from None
    except AttributeError:
        raise ConfigError(f'{file}: expected {{"skills": {{NAME: {{"enabled": …}}}}}}') from None


def model_entry(root: Section, name: str) -> Section | None:
    """The entry of `models` with this name, once it is known that we can build it."""
    entry = next((e for e in root.sections("models") if e.text("name", None) == name), None)
    if entry is not None and (use := entry.required_text("use")) not in _PROVIDERS:
        raise entry.error(
            "use",
            f"{use} is not a class that init_chat_model builds, and a config file cannot import "
            f"code. Build the model yourself and pass models={{{name!r}: model}}.",
        )
    return entry


def model_arguments(entry: Section) -> dict[str, Any]:
    """Arguments for `init_chat_model`, with thinking off as DeerFlow has it for children."""
    keys = (key for key in entry if key not in _NOT_ARGUMENTS and not key.startswith("supports_"))
    arguments = {key: entry.value(key) for key in keys}
    thinking_off = entry.section("when_thinking_disabled")
    return {
        **arguments,
        **{key: thinking_off.value(key) for key in thinking_off},
        "model": entry.required_text("model"),
        "model_provider": _PROVIDERS[entry.required_text("use")],
    }


def budget_thresholds(section: Section) -> tuple[float, float]:
    """The shares of its caps at which a `token_budget` section warns and stops."""
    stop = section.number("hard_stop_threshold", 1.0, minimum=0.001, maximum=1)
    warn = section.number("warn_threshold", min(0.8, stop), minimum=0, maximum=stop)
    return warn, stop


def given(**values: Any) -> dict[str, Any]:
    """The values that are not `None`."""
    return {key: value for key, value in values.items() if value is not None}


def _limits(section: Section) -> dict[str, Any]:
    return given(
        max_turns=section.integer("max_turns", None, minimum=1),
        timeout_seconds=section.number("timeout_seconds", None, minimum=0.001),
    )


def _budget(parent: Section) -> dict[str, Any]:
    section = parent.section("token_budget")
    if not section:
        return {}
    enabled = section.boolean("enabled", None)
    limits = {
        "token_limit": section.integer("max_tokens", 200_000, minimum=1),
        "input_limit": section.integer("max_input_tokens", None, minimum=1),
        "output_limit": section.integer("max_output_tokens", None, minimum=1),
    }
    warn, stop = budget_thresholds(section)
    section.finish()
    if enabled is None:
        warnings.warn(f"{section.locate()}: has no effect without `enabled: true`", stacklevel=2)
    if not enabled:
        return dict(NO_BUDGET)
    scaled = {key: limit and max(1, round(limit * stop)) for key, limit in limits.items()}
    # A threshold of 0 warns at once; the smallest fraction that a budget takes does the same.
    return {**scaled, "warn_at": max(warn / stop, 1e-9)}
