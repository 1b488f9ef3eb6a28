import random

import pytest

from deerflow_core import ConfigError
from deerflow_core._support.yaml_file import MAX_BYTES, load


@pytest.fixture
def config(tmp_path):
    def write(content):
        path = tmp_path / "config.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path)

    return write


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_encodings_and_line_ends(config, encoding, newline):
    text = "prompt: |\n  café\n  研究\n".replace("\n", newline)
    assert config(text.encode(encoding)).text("prompt", None) == "café\n研究\n"


@pytest.mark.parametrize("value", ["café", "é", "“Größe” – 5 €"])
def test_a_windows_1252_file(config, value):
    assert config(f"b: {value}".encode("cp1252")).text("b", None) == value


@pytest.mark.parametrize(
    "text", ["", "# nothing\n", "---\n", "a:\n", "a: {}", "a: []", "a: ~", "a:\n  b:\n---\n"]
)
def test_empty_files_and_sections_give_defaults(config, text):
    assert config(text).section("a").integer("b", 7) == 7


@pytest.mark.parametrize(
    "written", ["200000", "200_000", '"200000"', "' 200_000 '", "2e5", "200000.0", "0200000"]
)
def test_numbers(config, written):
    value = config(f"n: {written}").integer("n", None)
    assert value == 200_000 and type(value) is int


def test_booleans_and_text_that_looks_like_something_else(config):
    root = config('a: "False"\nb: yes\nc: 0\nname: no\nmodel: 1.10\nlist: [on, 007]\nline: x, y')
    assert [root.boolean(key, None) for key in "abc"] == [False, True, False]
    assert (root.text("name", None), root.text("model", None)) == ("no", "1.10")
    assert (root.texts("list", None), root.texts("line", None)) == (["on", "007"], ["x", "y"])


def test_plain_data_keeps_quoted_text(config):
    root = config("a: {b: [1, 0.5, '2', true, null, x]}")
    assert root.value("a") == {"b": [1, 0.5, "2", True, None, "x"]}


def test_anchors_and_merges(config):
    section = config("base: &b {x: 1, y: 2}\nuse:\n  y: 3\n  <<: *b").section("use")
    assert (section.integer("x", None), section.integer("y", None)) == (1, 3)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("1.5", "expected a whole number, got '1.5'"),
        ("true", "expected a whole number, got 'true'"),
        ("1,500", "expected a whole number"),
        ("15:00", "expected a whole number"),
        (".inf", "expected a whole number"),
        ("9" * 5000, "expected a whole number"),
        ("[1]", "got a list"),
        ("0", "expected at least 1"),
        ("11", "expected at most 10"),
        ("1\n  n: 2", "is given twice, on lines 2 and 3"),
        ("!!python/name:os.getcwd", "tag .* is not supported"),
        ("$DEERFLOW_TEST_UNSET", "DEERFLOW_TEST_UNSET is not set"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_value_names_file_key_and_cause(config, written, cause):
    root = config(f"a:\n  n: {written}")  # a section that nobody reads may hold anything
    with pytest.raises(ConfigError, match=rf"config\.yaml: a\.n: .*{cause}"):
        root.section("a").integer("n", None, minimum=1, maximum=10)


def test_environment_values_are_read_but_never_shown(config, monkeypatch):
    monkeypatch.setenv("SOME_KEY", "hush")
    root = config("key: $SOME_KEY\nprice: $5 each")
    assert (root.text("key", None), root.text("price", None)) == ("hush", "$5 each")
    with pytest.raises(ConfigError, match=r"got '\$SOME_KEY'$"):
        root.integer("key", None)


def test_a_leftover_key_gets_the_nearest_name(config):
    root = config("max_turn: 3")
    root.integer("max_turns", None)
    with pytest.raises(ConfigError, match=r"max_turn: unknown key\. Did you mean 'max_turns'"):
        root.finish()


def aliases(template, levels):
    lines = (f"a{n}: &a{n} " + template.replace("*", f"*a{n - 1}") for n in range(1, levels))
    return "a0: &a0 x\n" + "\n".join(lines)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a:\n\tb: 1", "line 2 .*not tabs"),
        ("a: 'open\n", "not valid YAML"),
        ("a: \x07", "control character"),
        ("```yaml\na: 1\n```", "line 1 .*code fence"),
        ("a:\xa01\nb: 2", "no-break space"),
        ("a:\n\xa0\xa0b: 2", "line 2: .*no-break space"),
        ("- a", "top level"),
        ("a: 1\n---\nb: 2", "2 YAML documents"),
        (b"a: 1\nb: \x81\xff", "line 2 is not UTF-8"),
        ("a: " + "[" * 70 + "]" * 70, "deeper than 64"),
        ("a: " + "[" * 100_000, "(deeper than 64|nesting depth)"),  # libyaml may refuse it first
        (aliases("[*]", 100), "deeper than 64"),
        (aliases("[*, *, *, *]", 30), "aliases expanded"),
        ("a: &a [*a]", "no finished anchor"),
        ("#" * (MAX_BYTES + 1), "larger than"),
    ],
    ids=lambda value: value[:16],
)
def test_unusable_files(config, content, cause):
    with pytest.raises(ConfigError, match=rf"config\.yaml: .*{cause}"):
        config(content)


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.yaml: cannot be read"):
        load(tmp_path / "absent.yaml")
    with pytest.raises(ConfigError, match="not a regular file"):
        load(tmp_path)


def test_any_text_loads_or_gives_a_config_error(config):
    rng = random.Random(3)
    pieces = ["a", ": ", "\n", "  ", "- ", "[", "]", "{", "}", "&x ", "*x", "<<", "? ", "'", "1"]
    pieces += ["!t ", "|", "---", ",", '"\\ud800"', "%", "\0", "a: ", "\nb: "]
    loaded = 0
    for _ in range(1000):
        try:
            root = config("".join(rng.choices(pieces, k=rng.randrange(10))))
            loaded += bool([root.value(key) for key in root])
        except ConfigError as error:
            assert "config.yaml" in str(error)
    assert loaded > 20
