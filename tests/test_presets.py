import pickle
import warnings

import pytest
from langchain.agents import create_agent

from deerflow_core import (
    ConfigError,
    Harness,
    PIIRedactionMiddleware,
    Redactor,
    RunReport,
    ShellClassifier,
    TokenCounter,
)
from deerflow_core.testing import ScriptedModel, tool_call
from pii_agents import CARD, TOKEN, recorder, seen

PERSON, HOST = "ana.lima@acme.io", "10.1.2.3"
PRESETS = ["coding", "support"]
PEOPLE_TYPES = {"person", "address", "date_of_birth", "bank_account", "id_number"}


def sent(harness, text):
    """The request that the model gets for a user's `text`."""
    model = ScriptedModel(["Done."])
    create_agent(model, middleware=[harness]).invoke({"messages": [("user", text)]})
    return model.requests[0]


def hides(harness, value):
    return value not in sent(harness, f"See {value} now").text


def types_of(harness):
    return set(harness.pii_redaction.redactor._options.types)


@pytest.fixture(scope="module")
def coding():
    return Harness(preset="coding")


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "config.yaml").write_text(text)
        return Harness.from_config(tmp_path / "config.yaml", **options)

    return load


@pytest.mark.parametrize(
    "value",
    [
        *(TOKEN, CARD, "DE89 3704 0044 0532 0130 00", "+44 7911 123456"),
        *("536-22-8145", "529.982.247-25", "11010519491231002X"),
        *(PERSON, "ana@notexample.com", "ana@latest.com", "ana@test.acme.io", "ana@corp.local"),
        *("ana.support@acme.io", "ana-dev@gmail.com", "ana@specialists.io"),
    ],
)
def test_coding_hides_secrets_and_what_belongs_to_a_person(coding, value):
    assert hides(coding, value)


@pytest.mark.parametrize(
    "value",
    [
        *(HOST, "2001:4860:4860::8888", "3c:22:fb:9a:10:b7"),
        *("ana@example.org", "Ana@Mail.EXAMPLE.com", "ana@example.co.uk", "ana@shop.test"),
        *("ana@a.b.invalid", "ana@app.localhost", "ana@yourdomain.com", "user@acme.io"),
        *("noreply@acme.io", "ci-no-reply@acme.io", "Security@acme.io", "postmaster@acme.io"),
        *("a@b.com", "smoke-test@acme.io", "1234+ana@users.noreply.github.com"),
        *("kernel@lists.acme.io", "tool-users@acme.io", "tool@googlegroups.com"),
    ],
)
def test_coding_leaves_what_a_programmer_must_read(coding, value):
    assert hides(Harness(), value)
    assert not hides(coding, value)


@pytest.mark.parametrize(
    "password", ["Admin@" + "20417", "test@" + "Xq7tRw92", "Admin@" + "204.com"]
)
def test_coding_hides_a_password_that_starts_like_a_role_address(coding, password):
    assert password not in sent(coding, f'password = "{password}"').text


def test_support_adds_the_types_for_people():
    assert types_of(Harness(preset="support")) == types_of(Harness()) | PEOPLE_TYPES


@pytest.mark.parametrize("preset", PRESETS)
def test_the_model_is_told_of_placeholders_and_tools_get_the_values(preset):
    send, calls = recorder()
    model = ScriptedModel([lambda request: tool_call("send", value=seen(request, "EMAIL")), "Ok."])
    agent = create_agent(model, [send], middleware=[Harness(preset=preset)])
    agent.invoke({"messages": [("user", f"Mail {PERSON}")]})
    assert "placeholder" in model.requests[0].messages[0].text
    assert calls == [PERSON]
    assert "placeholder" not in sent(Harness(), f"Mail {PERSON}").text


def test_a_sub_agent_has_the_preset():
    delegate = tool_call("task", subagent_type="general-purpose", description=f"Ping {HOST}")
    model = ScriptedModel([delegate, "Up.", "Done."])
    agent = create_agent(model, middleware=[Harness(model=model, preset="coding")])
    agent.invoke({"messages": [("user", "Go")]})
    assert HOST in model.requests[1].text


def test_an_instance_or_false_replaces_the_settings_of_the_preset():
    own = PIIRedactionMiddleware(redactor=Redactor(types=["ip"]))
    harness = Harness(preset="coding", pii_redaction=own)
    assert sent(harness, PERSON).text == sent(Harness(pii_redaction=False), PERSON).text
    assert hides(harness, HOST)
    assert Harness(preset="support", pii_redaction=False).pii_redaction is None


@pytest.mark.parametrize("redactor", [None, Redactor(allow=["*@acme.com"])])
def test_an_instance_that_would_silently_show_people_draws_a_warning(redactor):
    with pytest.warns(UserWarning, match="names and addresses"):
        Harness(preset="support", pii_redaction=PIIRedactionMiddleware(redactor=redactor))


def test_a_dict_changes_only_the_options_that_it_has():
    options = {"allow": [PERSON], "restore_streams": True}
    with warnings.catch_warnings(action="error"):
        harness = Harness(preset="support", pii_redaction=options, token_budget={"run_limit": 9000})
    assert types_of(harness) >= PEOPLE_TYPES and not hides(harness, PERSON) and hides(harness, HOST)
    assert harness.pii_redaction.restore_streams and harness.token_budget.run_limit == 9000
    with pytest.raises(TypeError, match=r"alow.* allow, "):
        Harness(pii_redaction={"alow": [PERSON]})


@pytest.mark.parametrize("preset", [None, "coding"])
@pytest.mark.parametrize(
    ("option", "name", "engine"),
    [
        ("context", "counter", TokenCounter),
        ("token_budget", "counter", TokenCounter),
        ("pii_redaction", "redactor", Redactor),
        ("shell_guard", "classifier", ShellClassifier),
    ],
)
def test_an_engine_in_a_dict_is_used(preset, option, name, engine):
    given = engine()
    assert (
        getattr(getattr(Harness(preset=preset, **{option: {name: given}}), option), name) is given
    )
    with pytest.raises(TypeError, match=name):
        Harness(**{option: {name: "nope"}})


def test_an_engine_in_a_dict_drops_no_option_silently():
    with pytest.raises(ConfigError, match="encoding"):
        Harness(context={"counter": TokenCounter(), "encoding": "cl100k_base"})
    with pytest.warns(UserWarning, match="names and addresses"):
        Harness(preset="support", pii_redaction={"redactor": Redactor()})


def test_a_switch_of_deerflow_s_does_not_turn_the_preset_s_redaction_off(tmp_path):
    (path := tmp_path / "c.yaml").write_text(
        "preset: support\npii_redaction: {redact_phone: false}"
    )
    assert types_of(Harness.from_config(path)) == types_of(Harness(preset="support")) - {"phone"}


@pytest.mark.parametrize("preset", ["Coding", "", True, ["coding"]])
def test_an_unknown_preset_is_an_error(preset):
    with pytest.raises(ConfigError, match="preset must be one of 'coding', 'support', not"):
        Harness(preset=preset)


def test_a_preset_is_pickled_and_explained(coding):
    copy = pickle.loads(pickle.dumps(coding))
    assert (copy.preset, hides(copy, PERSON), hides(copy, HOST)) == ("coding", True, False)
    assert copy.explain() == Harness(permissions={}).explain()


@pytest.mark.parametrize("preset", PRESETS)
def test_observing_with_a_preset_changes_no_request(preset):
    model = ScriptedModel(["Done."])
    agent = create_agent(model, middleware=[Harness(preset=preset, mode="observe")])
    result = agent.invoke({"messages": [("user", PERSON)]})
    assert [message.text for message in model.requests[0].messages] == [PERSON]
    assert RunReport.from_state(result).guards["pii"] == {"email": 1}


@pytest.mark.parametrize("section", ["", "pii_redaction:", "pii_redaction: {enabled: true}"])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_file_names_a_preset(load, preset, section):
    harness = load(f"preset: {preset}\n{section}")
    assert (harness.preset, types_of(harness)) == (preset, types_of(Harness(preset=preset)))
    assert harness.pii_redaction.explain_placeholders


def test_a_section_changes_only_its_keys_and_adds_to_allow(load):
    harness = load(
        "preset: coding\npii_redaction: {allow: ['*@acme.io'], explain_placeholders: no}"
    )
    assert not any(hides(harness, value) for value in (PERSON, HOST, "ana@example.org"))
    assert hides(harness, "ana@acme.org")
    assert not harness.pii_redaction.explain_placeholders
    assert types_of(load("preset: support\npii_redaction: {types: [ip]}")) == {"ip"}
    assert load("preset: support\npii_redaction: false").pii_redaction is None


def test_a_file_takes_the_options_for_placeholders_and_shown_secrets(load):
    text = "pii_redaction: {explain_placeholders: true, show_secrets_from: [reset_link]}"
    guard = load(text).pii_redaction
    assert (guard.explain_placeholders, guard.show_secrets_from) == (True, {"reset_link"})


def test_a_switch_of_deerflow_removes_a_type_from_the_preset(load):
    harness = load("preset: support\npii_redaction: {enabled: true, redact_phone: false}")
    assert types_of(Harness(preset="support")) - types_of(harness) == {"phone"}


def test_the_argument_replaces_the_preset_of_the_file(load):
    text = "preset: support\npii_redaction: {restore_streams: true}"
    assert not hides(load(text, preset="coding"), HOST)
    assert types_of(load(text, preset=None)) == types_of(Harness())


@pytest.mark.parametrize(
    ("text", "message"),
    [("preset: suport", r"config\.yaml.*preset.*support"), ("prest: coding", "mean 'preset'")],
)
def test_a_mistake_in_a_file_is_named(load, text, message):
    with pytest.raises(ConfigError, match=message):
        load(text)
