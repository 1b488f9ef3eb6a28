"""The sub-agents on offer, with their settings layered."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self, cast

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from langgraph.pregel.remote import RemoteGraph

from deerflow_core._delegation import config_file
from deerflow_core._delegation.agent_files.folders import agent_folders, read_folder, skills_beside
from deerflow_core._delegation.builtin import BASH, GENERAL_PURPOSE
from deerflow_core._delegation.skills import READ_SKILL, Skill, discover, present
from deerflow_core._delegation.specs import (
    UNSET,
    Definition,
    Folder,
    Spec,
    SubAgentConfig,
    Unset,
    check_override,
    define,
)
from deerflow_core._errors import ConfigError
from deerflow_core._host.tools import tool_name
from deerflow_core._support.yaml_file import Section, load, suggest

_BUILT_INS = {built_in.name: built_in for built_in in (GENERAL_PURPOSE, BASH)}
# Of the `subagents` section, what `Harness.from_config` reads for the middleware.
_MIDDLEWARE_KEYS = (
    *("dialect", "max_concurrent", "max_per_response", "max_per_run", "merge_usage"),
    *("default_timeout_seconds", "default_max_turns", "system_prompt", "task_description"),
    *("background", "pause_grace_seconds", "batch", "max_batch_items", "max_depth"),
)


class SubAgentRegistry:
    """Collects sub-agents. Specs are checked, and skills read, as they are added.

    Args:
        specs: `SubAgent` and `CompiledSubAgent` dicts, and `SubAgentConfig`s. One that has a
            built-in's name takes its place.
        general_purpose: Whether to offer the built-in `general-purpose`.
        bash: Whether to offer the built-in `bash` to a parent that has a shell tool.
        overrides: By agent name, a `model`, `skills` (names), `max_turns`, `timeout_seconds`,
            `token_limit` or `permissions` that wins over all other settings.
        models: Chat models by the names that specs use. Other names go to `init_chat_model`.
        model_settings: Keyword arguments for the models that `init_chat_model` makes.
        skills_path: The folder, or folders, of skills for built-ins and `SubAgentConfig`s.
        skills_mode: `"on_demand"` lists skills in the prompt and adds a `read_skill` tool;
            `"inline"` puts their whole text in the prompt.
    """

    def __init__(
        self,
        specs: Iterable[Spec] = (),
        *,
        general_purpose: bool = True,
        bash: bool = True,
        overrides: Mapping[str, Mapping[str, Any]] | None = None,
        models: Mapping[str, BaseChatModel] | None = None,
        model_settings: Mapping[str, Any] | None = None,
        skills_path: Folder | Iterable[Folder] | None = None,
        skills_mode: Literal["on_demand", "inline"] = "on_demand",
    ) -> None:
        if isinstance(specs, str | os.PathLike):
            raise TypeError(
                "expected a list of sub-agents, got one str or path. For a folder of agent files, "
                "use SubAgentRegistry.from_directory."
            )
        if isinstance(specs, Mapping | SubAgentConfig):
            raise TypeError(f"expected a list of sub-agents, got one {type(specs).__name__}")
        if skills_mode not in ("on_demand", "inline"):
            raise ConfigError(f"skills_mode is 'on_demand' or 'inline', not {skills_mode!r}")
        self._models = dict(models or {})
        for name, model in self._models.items():
            if not isinstance(model, Runnable):
                raise TypeError(f"models[{name!r}] is a {type(model).__name__}, not a chat model")
        if isinstance(skills_path, str | os.PathLike):
            skills_path = [skills_path]
        # A config file's `max_total_per_run`.
        self._max_per_run: int | Unset = UNSET
        self._model_settings = dict(model_settings or {})
        self._inline = skills_mode == "inline"
        self._library = discover(Path(folder) for folder in skills_path or ())
        self._disabled_skills: frozenset[str] = frozenset()
        self._config: Section | None = None
        # The file of each agent that has one.
        self._files: dict[str, Path] = {}
        self._layers = config_file.Layers()
        self._overrides = {
            name: check_override(name, values) for name, values in (overrides or {}).items()
        }
        self._sources: dict[str, Definition] = {}
        self._layered: dict[str, Definition] = {}
        self._skills: dict[str, list[Skill]] = {}
        self._folders: dict[tuple[Path, ...], dict[str, Skill]] = {}
        for built_in, wanted in ((GENERAL_PURPOSE, general_purpose), (BASH, bash)):
            if wanted:
                self._add(built_in)
        for spec in specs:
            self.register(spec)
        self._check_names(self._overrides, "overrides")

    @classmethod
    def from_config(
        cls, path: str | os.PathLike[str], specs: Iterable[Spec] = (), **options: Any
    ) -> Self:
        """Loads the `subagents` section of a DeerFlow `config.yaml`, with its skills and models.

        `specs` and `options` are those of the constructor. Options win over the file.
        """
        return cls._from_section(load(path), specs, **options)

    @classmethod
    def from_directory(
        cls, path: Folder | Iterable[Folder], specs: Iterable[Spec] = (), **options: Any
    ) -> Self:
        """Loads Markdown agent files, as Claude Code and Deep Agents' CLI write them.

        `path` is a folder such as `.claude/agents`, or several, of which a later one wins a name.
        `specs` and `options` are those of the constructor.

        Raises:
            ConfigError: A file is malformed, or restricts its agent in a way that we cannot honour.
        """
        paths = [path] if isinstance(path, str | os.PathLike) else path
        folders = [folder for one in paths for folder in agent_folders(Path(one))]
        options.setdefault("skills_path", skills_beside(folders))
        # Overrides may name the files' agents, so they wait until those are in.
        overrides = options.pop("overrides", None) or {}
        self = cls(specs, **options)
        self._overrides = {name: check_override(name, overrides[name]) for name in overrides}
        for source in list(self._sources.values()):
            self._add(source)
        agents: dict[str, tuple[Definition, Path]] = {}
        for folder in folders:
            agents |= read_folder(folder, self._models)
        if not agents:
            where = ", ".join(map(str, folders or paths))
            warnings.warn(f"No agent files were found in {where}.", stacklevel=2)
        for name, (source, file) in agents.items():
            self._files[name] = file
            self._register(source)
        self._check_names(self._overrides, "overrides")
        return self

    @classmethod
    def _from_section(cls, root: Section, specs: Iterable[Spec] = (), **options: Any) -> Self:
        root.ignore("models", "skills")
        section = root.section("subagents")
        _refuse_misplaced(root)
        layers = config_file.read_layers(section)
        custom = section.section("custom_agents")
        max_per_run = section.integer("max_total_per_run", UNSET, minimum=1)
        section.ignore(*_MIDDLEWARE_KEYS)
        section.finish()
        if "skills_path" not in options:
            folder = options["skills_path"] = config_file.skills_path(root)
            if folder is not None and not folder.expanduser().is_dir():
                raise root.error("skills.path", f"there is no skills folder at {folder}")
        # Overrides may name the file's agents, so they wait until those are in.
        overrides = options.pop("overrides", None) or {}
        self = cls(specs, **options)
        self._max_per_run = max_per_run
        self._config, self._layers = root, layers
        self._overrides = {name: check_override(name, overrides[name]) for name in overrides}
        if self._library:
            self._disabled_skills = config_file.disabled_skills(root)
        for source in list(self._sources.values()):
            self._add(source)
        for name in custom:
            self.register(config_file.read_agent(custom, name))
        self._check_names(layers.agents, section.locate("agents"))
        self._check_names(self._overrides, "overrides")
        return self

    @property
    def names(self) -> list[str]:
        """The agents' names: `general-purpose`, then `bash`, then the rest as they were added."""
        built_ins = [name for name in _BUILT_INS if name in self._layered]
        return built_ins + [name for name in self._layered if name not in _BUILT_INS]

    def register(self, spec: Spec) -> None:
        """Adds an agent. Do so before the registry is given to a middleware."""
        self._register(define(spec))

    def _register(self, source: Definition) -> None:
        if self._sources.get(source.name) not in (None, _BUILT_INS.get(source.name)):
            raise ConfigError(f"{self._locate(source.name)}: the name is used twice")
        self._add(source)

    def get(self, name: str) -> SubAgentConfig:
        """A copy of an agent's settings after layering, with tools and skills by name."""
        if name not in self._layered:
            raise ConfigError(f"there is no sub-agent {name!r}. {suggest(name, self.names)}")
        agent = self._layered[name]
        tools = agent.allowed_tools if agent.tools is None else map(tool_name, agent.tools)
        denied = list(agent.disallowed_tools)
        if lists := agent.tool_lists:
            tools = None if lists.allowed is None else map(str, lists.allowed)
            denied = [*map(str, lists.denied), *denied]
        limits = {key: getattr(agent, key) for key in ("max_turns", "timeout_seconds")}
        return SubAgentConfig(
            name,
            agent.description,
            agent.system_prompt,
            tools=None if tools is None else list(tools),
            disallowed_tools=denied,
            skills=[skill.name for skill in self._skills[name]],
            model="inherit" if agent.model is None else agent.model,
            token_limit=agent.token_limit,
            permissions=agent.permissions,
            mode="fork" if agent.is_fork else "isolated",
            **{key: limit for key, limit in limits.items() if limit is not UNSET},
        )

    def _definitions(self) -> list[Definition]:
        return [self._layered[name] for name in self.names]

    def _model(self, definition: Definition) -> BaseChatModel | None:
        """The agent's model, or None for the parent's. A name is resolved once, at first use."""
        name = definition.model
        if not isinstance(name, str):
            return name
        if name not in self._models:
            entry = self._model_entry(name)
            arguments = config_file.model_arguments(entry) if entry else {"model": name}
            try:
                model = init_chat_model(**arguments | self._model_settings)
            except Exception as error:
                hint = f" {suggest(name, self._models)}" if self._models and not entry else ""
                raise ConfigError(
                    f"{self._locate(definition.name, 'model')}: {name!r} is not in `models`, and "
                    f"init_chat_model could not make it.{hint} Cause: {_reason(error)}"
                ) from error
            self._models.setdefault(name, cast(BaseChatModel, model))
        return self._models[name]

    def _prompt(self, definition: Definition) -> tuple[str, list[BaseTool]]:
        """The system prompt with the agent's skills, and the tools that reading them takes."""
        own = map(tool_name, definition.tools or ())
        no_reader = READ_SKILL in (*definition.disallowed_tools, *own)
        skills = self._skills[definition.name]
        text, tools = present(skills, inline=self._inline or no_reader, may_read=not no_reader)
        return "\n\n".join(filter(None, (definition.system_prompt, text))), tools

    def _add(self, source: Definition) -> None:
        name, layers = source.name, self._layers
        fields = layers.built_ins if source is _BUILT_INS.get(name) else {}
        override = self._overrides.get(name, {})
        lifted = config_file.NO_BUDGET if override.get("token_limit", UNSET) is None else {}
        fields = fields | layers.everyone | layers.agents.get(name, {}) | lifted | override
        if source.runnable is not None:
            for key, target in (("model", "model"), ("skills", "skill_names")):
                if fields.get(target):
                    raise ConfigError(f"{self._locate(name, key)}: cannot be set for a runnable")
        if fields.get("permissions") and isinstance(source.runnable, RemoteGraph):
            raise ConfigError(f"{self._locate(name, 'permissions')}: cannot reach a server")
        agent = replace(source, **fields)
        if isinstance(agent.model, str) and agent.model not in self._models:
            self._model_entry(agent.model)
        try:
            self._skills[name] = self._select_skills(agent)
        except ConfigError as error:
            raise ConfigError(f"{self._locate(name, 'skills')}: {error}") from None
        self._sources[name], self._layered[name] = source, agent

    def _select_skills(self, agent: Definition) -> list[Skill]:
        sources, names = agent.skill_sources, agent.skill_names
        if agent.is_fork and (sources or names):
            raise ConfigError("a fork has its parent's system prompt, so it cannot have its own")
        if agent.is_fork:
            return []
        if sources and sources not in self._folders:
            self._folders[sources] = discover(sources)
        if sources:
            found, disabled = self._folders[sources], frozenset[str]()
        elif sources is None or names:
            found, disabled = self._library, self._disabled_skills
        else:
            return []
        for name in names or ():
            if name not in found:
                hint = suggest(name, found) if found else "None were found; check `skills_path`."
                raise ConfigError(f"there is no skill {name!r}. {hint}")
        wanted = (found.keys() if names is None else set(names)) - disabled
        return [skill for name, skill in found.items() if name in wanted]

    def _model_entry(self, name: str) -> Section | None:
        return None if self._config is None else config_file.model_entry(self._config, name)

    def _check_names(self, names: Iterable[str], where: str) -> None:
        for name in names:
            if name not in self._layered and name not in _BUILT_INS:
                hint = suggest(name, self.names)
                raise ConfigError(f"{where}: there is no sub-agent {name!r}. {hint}")

    def _locate(self, name: str, key: str = "") -> str:
        """Where an agent's setting was made, for an error."""
        if name in self._files and key not in self._overrides.get(name, ()):
            return f"{self._files[name]}: {key or 'name'}"
        if self._config is not None and name not in self._overrides:
            for group in ("agents", "custom_agents"):
                agents = self._config.section("subagents").section(group)
                if name in agents and (not key or key in agents.section(name)):
                    return agents.section(name).locate(key)
        return f"sub-agent {name!r}" + (f": {key}" if key else "")


def _refuse_misplaced(root: Section) -> None:
    """Other sections are ignored, but a misspelt `subagents` must not pass for an absent one."""
    for key in root:
        if key == "custom_agents":
            raise root.error(key, "belongs under `subagents`")
        squeezed = key.lower().replace("_", "").replace("-", "")
        if "subagents" not in root and squeezed in ("subagent", "subagents"):
            raise root.error(key, "unknown key. Did you mean 'subagents'?")


def _reason(error: Exception) -> str:
    # Pydantic's own message quotes its input, which may hold an API key.
    if callable(errors := getattr(error, "errors", None)):
        return "; ".join(" ".join([*map(str, item["loc"]), item["msg"]]) for item in errors())
    return str(error).partition("\n")[0]
