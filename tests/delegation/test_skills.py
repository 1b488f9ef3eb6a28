import shutil
from pathlib import Path

import pytest
from langchain.agents import create_agent

from deerflow_core import ConfigError, SubAgentConfig, SubAgentRegistry
from deerflow_core.testing import ScriptedModel, tool_call

SKILLS = Path(__file__).parents[1] / "fixtures/subagents/skills"


def write(folder, name, body="Body."):
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: About {name}\n---\n{body}\n")


def prompt(spec=None, **options):
    registry = SubAgentRegistry([spec or SubAgentConfig("a", "d", "Base.")], **options)
    return registry._prompt(registry._definitions()[-1])


def test_a_child_reads_a_listed_skill_on_demand(run):
    text, tools = prompt(skills_path=SKILLS)
    assert text.startswith("Base.\n\n") and "Draws charts" in text and "axes" not in text
    calls = [
        tool_call("read_skill", name="charts"),
        tool_call("read_skill", name="charts", path="."),
        tool_call("read_skill", name="charts", path="references/colours.md"),
        tool_call("read_skill", name="chart"),
    ]
    agent = create_agent(ScriptedModel([calls, "done"], usage=None), tools, system_prompt=text)
    assert [(m.status, m.text) for m in run(agent)["messages"][2:-1]] == [
        ("success", "Label both axes. Colours are in references/colours.md."),
        ("success", "SKILL.md\nreferences/"),
        ("success", "Use blue for totals.\n"),
        ("error", "There is no skill 'chart'. Did you mean 'charts'?"),
    ]


def test_inline_skills_need_the_tool_only_for_other_files():
    only_sql = SubAgentConfig("a", "d", skills=["sql"])
    text, tools = prompt(only_sql, skills_path=SKILLS, skills_mode="inline")
    assert "Name every column" in text and "axes" not in text and tools == []
    text, tools = prompt(skills_path=SKILLS, skills_mode="inline")
    assert "axes" in text and [tool.name for tool in tools] == ["read_skill"]


def test_an_agent_denied_the_tool_gets_its_skills_inline():
    spec = SubAgentConfig("a", "d", disallowed_tools=["read_skill"])
    text, tools = prompt(spec, skills_path=SKILLS)
    assert "axes" in text and "read_skill" not in text and tools == []


def test_a_dict_has_only_its_own_folders_and_the_later_wins(tmp_path):
    spec = {"name": "a", "description": "d"}
    assert prompt(spec, skills_path=SKILLS) == ("", [])
    write(tmp_path / "custom/sql", "sql", "Mine.")
    write(tmp_path / "public/sql", "sql", "Stock.")
    text, _ = prompt({**spec, "skills": [str(SKILLS), (tmp_path, "Own")]}, skills_mode="inline")
    assert "Mine." in text and "Stock." not in text and "Name every" not in text


def test_the_reader_stays_in_the_skills_folder(tmp_path):
    write(tmp_path / "one", "one")
    write(tmp_path / "two", "two", "hush")
    for file in (tmp_path / "outside.txt", tmp_path / "one/.env"):
        file.write_text("hush")
    (tmp_path / "one/link").symlink_to(tmp_path / "outside.txt")
    (tmp_path / "one/loop").symlink_to(tmp_path / "one/loop")
    (tmp_path / "one/picture.png").write_bytes(b"\x89PNG\0\xff")
    _, [reader] = prompt(SubAgentConfig("a", "d", skills=["one"]), skills_path=tmp_path)
    outside = str(tmp_path / "outside.txt")
    for path in ("../outside.txt", outside, "../two/SKILL.md", "..", "link", "loop", ".env", "\0"):
        assert "has no file" in reader.invoke({"name": "one", "path": path})
    assert "no skill" in reader.invoke({"name": "two"})
    assert reader.invoke({"name": "one", "path": "picture.png"}).startswith("picture.png: line 1")


def test_the_walk_follows_links_once_and_stops_at_a_skill(tmp_path):
    root = tmp_path / "skills"
    write(root / "a/b", "deep")
    write(root / "a/b/example", "nested")
    write(root / ".git/c", "hidden")
    write(tmp_path / "elsewhere", "linked")
    (root / "link").symlink_to(tmp_path / "elsewhere")
    (root / "a/cycle").symlink_to(root)
    (root / "loop").symlink_to(root / "loop")
    assert SubAgentRegistry(skills_path=root).get("bash").skills == ["deep", "linked"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tmp_path, encoding):
    text = "--- \r\nname: 2024\r\ndescription: >\r\n  a <b>\r\n  c\r\n---\r\nOne\r\n---\r\nTwo\r\n"
    (tmp_path / "SKILL.md").write_bytes(text.encode(encoding))
    listed, [reader] = prompt(skills_path=tmp_path)
    assert "<description>a &lt;b&gt; c</description>" in listed
    assert reader.invoke({"name": "2024"}) == "One\n---\nTwo"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Title", "expected front matter"),
        ("---\nname: x\n", "expected front matter"),
        ("---\nname: x\n---\n", "description: is required"),
        ("---\nname: x\ndescription: a: b\n---\n", "line 3 is not valid YAML"),
    ],
)
def test_a_malformed_skill_is_skipped_with_a_warning(tmp_path, text, cause):
    write(tmp_path / "good", "good")
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/SKILL.md").write_text(text)
    with pytest.warns(UserWarning, match=f"SKILL.md: {cause}"):
        assert SubAgentRegistry(skills_path=tmp_path).get("bash").skills == ["good"]


def test_a_missing_folder_or_name(tmp_path):
    with pytest.raises(ConfigError, match="sub-agent 'a': skills: there is no skills folder at"):
        prompt({"name": "a", "description": "d", "skills": [tmp_path / "absent"]})
    with pytest.raises(ConfigError, match=r"no skill 'chart'\. Did you mean 'charts'"):
        prompt(SubAgentConfig("a", "d", skills=["chart"]), skills_path=SKILLS)


def test_skills_turned_off_in_deerflow_stay_off(tmp_path):
    shutil.copytree(SKILLS.parent, tmp_path / "app")
    (tmp_path / "app/extensions_config.json").write_text(
        '{\n\t"mcpServers": {"x": {"description": "\\ud83d\\ude00"}},\n'
        '\t"skills": {"sql": {"enabled": false}, "charts": {"enabled": true}}\n}'
    )
    registry = SubAgentRegistry.from_config(tmp_path / "app/config.yaml")
    assert (registry.get("writer").skills, registry.get("analyst").skills) == (["charts"], [])
