from pathlib import Path

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda

from deerflow_core import ConfigError, SubAgentConfig, SubAgentRegistry
from deerflow_core._delegation.specs import UNSET

CONFIG = Path(__file__).parents[1] / "fixtures/subagents/config.yaml"
MINE = {"name": "mine", "description": "d"}
CUSTOM = "subagents:\n  custom_agents:\n    a:\n      description: d\n      system_prompt: p\n"


def agents(registry):
    return {agent.name: agent for agent in registry._definitions()}


@pytest.fixture
def from_text(tmp_path, monkeypatch):
    monkeypatch.delenv("DEER_FLOW_SKILLS_PATH", raising=False)

    def load(text, *specs, **options):
        (tmp_path / "config.yaml").write_text(text)
        return SubAgentRegistry.from_config(tmp_path / "config.yaml", specs, **options)

    return load


def test_built_ins_come_first_and_can_be_replaced_or_turned_off():
    assert SubAgentRegistry([MINE]).names == ["general-purpose", "bash", "mine"]
    assert SubAgentRegistry([MINE], general_purpose=False, bash=False).names == ["mine"]
    own = [MINE, SubAgentConfig("bash", "own"), SubAgentConfig("general-purpose", "own")]
    registry = SubAgentRegistry(own, general_purpose=False)
    assert registry.names == ["general-purpose", "bash", "mine"]
    assert registry.get("bash").description == "own"
    assert not agents(registry)["bash"].needs_shell


def test_bash_takes_only_shell_and_file_tools():
    bash = agents(SubAgentRegistry())["bash"]
    wanted = [{"name": name} for name in ("execute", "terminal", "edit_file", "str_replace")]
    assert bash.needs_shell and bash.select_tools([*wanted, {"name": "send_email"}]) == wanted


@pytest.mark.parametrize("name", ["mine", "bash"])
def test_a_repeated_name(name):
    registry = SubAgentRegistry([{**MINE, "name": name}])
    with pytest.raises(ConfigError, match="used twice"):
        registry.register(SubAgentConfig(name, "again"))
    assert registry.get(name).description == "d"


def test_mistakes_in_code():
    with pytest.raises(TypeError, match="list of sub-agents"):
        SubAgentRegistry(MINE)
    with pytest.raises(ConfigError, match="Did you mean 'mine'"):
        SubAgentRegistry([MINE]).get("mien")
    with pytest.raises(ConfigError, match="overrides: there is no sub-agent 'mien'"):
        SubAgentRegistry([MINE], overrides={"mien": {"max_turns": 1}})
    compiled = {**MINE, "runnable": RunnableLambda(lambda state: state)}
    with pytest.raises(ConfigError, match="model: cannot be set for a runnable"):
        SubAgentRegistry([compiled], overrides={"mine": {"model": "m"}})


def test_layers_of_a_deerflow_config():
    registry = SubAgentRegistry.from_config(CONFIG, [MINE])
    assert registry._max_per_run == 12
    assert {
        a.name: (a.max_turns, a.timeout_seconds, a.token_limit, a.output_limit, a.warn_at)
        for a in registry._definitions()
    } == {
        "general-purpose": (120, 1200, 400_000, None, 0.7),
        "bash": (120, 300, None, None, None),
        "mine": (UNSET, UNSET, 400_000, None, 0.7),
        "analyst": (80, UNSET, 50_000, 10_000, 0.8),
        "writer": (UNSET, UNSET, 400_000, None, 0.7),
    }
    assert registry.get("analyst") == SubAgentConfig(
        "analyst",
        "Answers questions about the café's sales",
        "Work from the data.\nShow your queries.\n",
        tools=["bash", "read_file"],
        disallowed_tools=["task", "ask_clarification", "present_files"],
        skills=["sql"],
        model="small",
        max_turns=80,
        token_limit=50_000,
    )
    assert (registry.get("writer").skills, registry.get("bash").skills) == (["charts", "sql"], [])


def test_overrides_win_over_the_file():
    overrides = {"analyst": {"max_turns": None, "token_limit": None, "model": "inherit"}}
    analyst = agents(SubAgentRegistry.from_config(CONFIG, overrides=overrides))["analyst"]
    assert (analyst.max_turns, analyst.output_limit, analyst.model) == (None, None, None)


@pytest.mark.parametrize(
    "text", ["", "subagents:", "subagents:\n  agents:\n    bash:\n  custom_agents:", "x: $NOT_SET"]
)
def test_a_file_that_sets_nothing(from_text, text):
    registry = from_text(text)
    assert registry.names == ["general-purpose", "bash"] and registry._max_per_run is UNSET
    assert agents(registry)["bash"].timeout_seconds is UNSET


def test_a_budget_that_was_not_enabled_warns(from_text):
    with pytest.warns(UserWarning, match="subagents.token_budget: has no effect"):
        registry = from_text("subagents: {token_budget: {max_tokens: 5000}}")
    assert registry.get("bash").token_limit is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subagents: {timeout: 1}", "subagents.timeout: .*Did you mean 'timeout_seconds'"),
        ("sub_agents: {}", "sub_agents: .*Did you mean 'subagents'"),
        ("subagents:\ncustom_agents: {}", "custom_agents: belongs under `subagents`"),
        ("subagents: {agents: {bsh: {}}}", "subagents.agents: .*Did you mean 'bash'"),
        ("subagents: {agents: {bash: {max_turns: 0}}}", "agents.bash.max_turns: .*at least 1"),
        ("subagents: {custom_agents: [a]}", "custom_agents: expected a section"),
        (CUSTOM.replace("system_prompt", "system-prompt"), "required. Is 'system-prompt' a typo"),
        (CUSTOM + "      skills: [x]", "custom_agents.a.skills: there is no skill 'x'"),
        (CUSTOM + "    a: {}", "custom_agents.a: is given twice, on lines 3 and 6"),
        ("skills: {path: absent}", "skills.path: there is no skills folder"),
        ("subagents: {token_budget: {warn_threshold: 80}}", "warn_threshold: expected at most 1"),
        (
            CUSTOM + "      model: m\nmodels: [{name: m, use: 'mine.models:Chat', model: x}]",
            r"models\[0\].use: .*models=\{'m': model\}",
        ),
    ],
)
def test_errors_name_the_file_key_and_cause(from_text, text, message):
    with pytest.raises(ConfigError, match=rf"config\.yaml: .*{message}"):
        from_text(text)


def test_the_mapping_of_models_comes_first():
    model = FakeListChatModel(responses=["x"])
    registry = SubAgentRegistry.from_config(CONFIG, models={"small": model})
    assert registry._model(agents(registry)["analyst"]) is model
    assert registry._model(agents(registry)["writer"]) is None


def test_a_model_from_the_file_is_made_once_at_first_use(from_text, monkeypatch):
    registry = from_text(
        CUSTOM + "      model: m\n"
        "models:\n"
        "  - {name: other, use: 'mine:Chat', api_key: $NOT_SET}\n"
        "  - name: m\n"
        "    use: langchain_anthropic:ChatAnthropic\n"
        "    model: small-1\n"
        "    api_key: $SMALL_MODEL_KEY\n"
        "    max_tokens: 900\n"
        "    max_retries: 5\n"
        "    supports_vision: true\n"
        "    when_thinking_enabled: {thinking: {type: enabled}}\n"
        "    when_thinking_disabled: {thinking: {type: disabled}}\n",
        model_settings={"max_retries": 1},
    )
    agent = agents(registry)["a"]
    with pytest.raises(ConfigError, match=r"models\[1\].api_key: .*SMALL_MODEL_KEY is not set"):
        registry._model(agent)
    monkeypatch.setenv("SMALL_MODEL_KEY", "k")
    model = registry._model(agent)
    assert (model.model, model.max_tokens, model.max_retries) == ("small-1", 900, 1)
    assert (model.thinking, model.model_kwargs) == ({"type": "disabled"}, {})
    assert registry._model(agent) is model


def test_other_names_go_to_init_chat_model():
    registry = SubAgentRegistry(
        [{**MINE, "model": "anthropic:small-1"}, SubAgentConfig("typo", "d", model="fsat")],
        models={"fast": FakeListChatModel(responses=["x"])},
        model_settings={"api_key": "k", "max_tokens": 7},
    )
    assert registry._model(agents(registry)["mine"]).max_tokens == 7
    with pytest.raises(ConfigError, match=r"sub-agent 'typo': model: .*Did you mean 'fast'"):
        registry._model(agents(registry)["typo"])
