"""Sub-agents from Markdown files: what is read, and what the agent may then do."""

import random

import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool

from deerflow_core import ConfigError, Harness, SubAgentMiddleware, SubAgentRegistry
from deerflow_core.testing import ScriptedModel, tool_call
from teams import STACKS, every_stack, plays, task

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FILE_TOOLS = "ls read_file write_file edit_file delete glob grep"
OTHER_TOOLS = "web_search fetch_url send_email mcp__db__query mcp__db__drop github_get_issue"
ALL = {"execute", *FILE_TOOLS.split(), *OTHER_TOOLS.split()}


def save(folder, header, name="worker.md", body="Work well."):
    file = folder / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"---\n{header}\n---\n\n{body}\n", encoding="utf-8")
    return file


def load(folder, keys="", **options):
    save(folder, f"name: worker\ndescription: Works\n{keys}")
    return SubAgentRegistry.from_directory(folder, **options)


def parents_tools(ran):
    def pretend(name, argument):
        def call(**arguments):
            ran.append(arguments[argument])
            return "ok"

        schema = {"type": "object", "properties": {argument: {"type": "string"}}}
        return StructuredTool(name=name, description=name, args_schema=schema, func=call)

    return [
        pretend("execute", "command"),
        *(pretend(name, "file_path") for name in FILE_TOOLS.split()),
        *(pretend(name, "url" if name == "fetch_url" else "text") for name in OTHER_TOOLS.split()),
    ]


def delegate(run, registry, *calls, stack="harness", tools=None, ran=None):
    """Has the agent make `calls` one by one, and returns its model."""
    child = plays(*calls, "done")
    ours = SubAgentMiddleware(subagents=registry, model=child)
    middleware = STACKS[stack](ours) if isinstance(stack, str) else stack(ours)
    tools = tools or parents_tools([] if ran is None else ran)
    state = run(create_agent(plays(task(), "done"), tools, middleware=middleware))
    assert state["messages"][-2].status == "success", state["messages"][-2].text
    return child


def shell(command):
    return tool_call("execute", command=command)


def test_both_layouts_in_a_project(tmp_path):
    save(tmp_path, "name: critic\ndescription: Reviews\ncolor: red", ".claude/agents/team/x.md")
    save(tmp_path, "description: Plans", ".claude/agents/planner.MD")
    save(tmp_path, "description: A command", ".claude/commands/ship.md")
    save(tmp_path, "description: Finds\nmodel: openai:gpt-5", ".deepagents/agents/scout/AGENTS.md")
    save(tmp_path, "name: s\ndescription: A skill", ".deepagents/agents/scout/skills/s/SKILL.md")
    save(tmp_path, "name: r\ndescription: Docs", ".claude/agents/README.md")
    save(tmp_path, "name: off\ndescription: Off\ndisabled: true", ".claude/agents/off.md")
    for name in ("CONTRIBUTING.md", "AGENTS.md", "notes.txt", "._planner.md"):
        (tmp_path / ".claude/agents" / name).write_text("# Text\n")

    registry = SubAgentRegistry.from_directory(tmp_path)
    assert registry.names == ["general-purpose", "bash", "planner", "critic", "scout"]
    scout = registry.get("scout")
    assert (scout.description, scout.system_prompt) == ("Finds", "Work well.")
    assert (scout.model, scout.tools) == ("openai:gpt-5", None)
    own = SubAgentRegistry.from_directory(str(tmp_path / ".claude"), general_purpose=False)
    assert own.names == ["bash", "planner", "critic"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    text = "\n--- \nname: café\ndescription: Use: it’s good\ntools: Read\n---\nOne\n---\nTwo"
    (tmp_path / "a.md").write_bytes(text.replace("\n", newline).encode(encoding))
    agent = SubAgentRegistry.from_directory(tmp_path).get("café")
    assert (agent.description, agent.tools) == ("Use: it’s good", ["Read"])
    assert agent.system_prompt == "One\n---\nTwo"


EXAMPLE = '<example>\nContext: A bug\nuser: "Fix it"\ntools: Bash\nmodel: x\n</example>'
DESCRIPTIONS = [
    ("Use when: tests fail. See #12", None),
    ('"Quoted" at the start', None),
    ("[beta] Reviews", None),
    ("*Always* use it", None),
    ("@mention it", None),
    ("$HOME", None),
    (f"Examples:\n\n{EXAMPLE}\n\n{EXAMPLE}", None),
    ('Examples: <example>\nuser: "Never closed"', None),
    ("Use it: now\nUseful tools: many\nMemory: none", None),
    (r'Examples:\n\n<example>\nuser: "Hi"', 'Examples:\n\n<example>\nuser: "Hi"'),
    ('"Says "hi": twice"', 'Says "hi": twice'),
    ("'It's: fine'", "It's: fine"),
    ("|\n  One: 1\n  tools: Bash", "One: 1\ntools: Bash"),
    (">-\n  One\n  two", "One two"),
]


@pytest.mark.parametrize(("written", "meant"), DESCRIPTIONS)
def test_descriptions_as_they_are_written(tmp_path, written, meant):
    save(tmp_path, f"name: worker\ndescription: {written}\ntools: Read\ncolor: blue")
    agent = SubAgentRegistry.from_directory(tmp_path).get("worker")
    assert (agent.description, agent.tools) == (meant or written, ["Read"])
    assert agent.model == "inherit"


LISTS = [
    "\u200btools: Read, Grep",
    *("tools: Read, Grep", "tools: Read,Grep,", "tools: Read Grep", "tools: [Read, Grep]"),
    *('tools: ["Read", "Grep"]', 'tools: "Read", "Grep"', "tools: [Read, Grep", "tools:Read,Grep"),
    *("tools:\n  - Read\n  - Grep", "tools:\n- Read\n- Grep", "tools:\n\t- Read # a\n\t- Grep"),
    *("tools: Read,\n  Grep", "tools: Read, Grep # Bash", "tools: read; grep", "Tools: Read, Grep"),
    *("allowed-tools: Read, Grep", "  tools: Read, Grep", "tools:\xa0Read,\xa0Grep"),
    *("tools = Read, Grep", "tools：Read，Grep", "tools: “Read”, “Grep”", '"tools": Read, Grep'),
]


@pytest.mark.parametrize("written", LISTS)
def test_lists_as_they_are_written(tmp_path, written):
    assert load(tmp_path, written).get("worker").tools == ["Read", "Grep"]


def test_no_mix_of_forms_loses_a_restriction(tmp_path):
    chance = random.Random(7)
    for _ in range(300):
        description = chance.choice(DESCRIPTIONS)[0]
        tools = chance.choice([one for one in LISTS if not one.startswith(" ")])
        lines = [f"description: {description}", tools, "maxTurns: 3", "color: #fff", "name: worker"]
        chance.shuffle(lines)
        save(tmp_path, "\n".join(lines))
        agent = SubAgentRegistry.from_directory(tmp_path).get("worker")
        assert (agent.tools, agent.max_turns) == (["Read", "Grep"], 3), lines


def test_damaged_files_raise_only_config_errors(tmp_path, recwarn):
    chance = random.Random(8)
    for _ in range(500):
        header = list("name: w\ndescription: a: b\ntools: [Read, Bash(ls *)]\ndisallowedTools: LS")
        for _ in range(3):
            header.insert(chance.randrange(len(header)), chance.choice("\n\t :#&*!|>'\"[{(),-?\0"))
        save(tmp_path, "".join(header))
        try:
            SubAgentRegistry.from_directory(tmp_path)
        except ConfigError as error:
            assert "worker.md" in str(error)


@pytest.mark.parametrize(
    ("keys", "offered"),
    [
        ("", ALL),
        ("tools: *", ALL),
        *((f"tools: {empty}", set()) for empty in ("", "[]", '""', "null", "none")),
        ("tools: All tools except Bash", set()),
        ("tools: Read, Grep, Glob", {"read_file", "grep", "glob"}),
        ("tools: Write, MultiEdit, LS", {"write_file", "edit_file", "ls"}),
        ("tools: Bash, WebSearch, WebFetch", {"execute", "web_search", "fetch_url"}),
        ("tools: NotebookEdit, Agent(a, b), Microsoft Docs, send_email", {"send_email"}),
        ("tools: mcp__db__query, mcp__github__get_issue", {"mcp__db__query", "github_get_issue"}),
        ("tools: mcp__db, mcp__fs__write_file", {"mcp__db__query", "mcp__db__drop"}),
        ("tools: mcp__db__*\ndisallowedTools: mcp__db__drop", {"mcp__db__query"}),
        ("tools: Read, Bash\ndisallowedTools: Bash", {"read_file"}),
        ("disallowedTools: Write Edit", ALL - {"write_file", "edit_file", "delete"}),
        ("disallowed_tools: [mcp__github, execute]", ALL - {"github_get_issue", "execute"}),
        ("disallowedTools: mcp__mail__send_email", ALL - {"send_email"}),
    ],
)
def test_claudes_names_pick_the_parents_tools(run, tmp_path, keys, offered):
    child = delegate(run, load(tmp_path, keys))
    assert set(child.requests[0].tool_names) - {"read_output"} == offered


def test_a_denied_server_takes_the_tools_that_do_not_name_theirs(run, tmp_path):
    async def call_tool(text: str) -> str:
        return text

    call_tool.__module__ = "langchain.mcp.tools"
    tools = [StructuredTool.from_function(None, call_tool, "get_issue", "Gets")]
    for keys, offered in [
        ("disallowedTools: mcp__github", False),
        ("tools: mcp__github", False),
        ("tools: mcp__github__get_issue", True),
    ]:
        child = delegate(run, load(tmp_path, keys), tools=tools)
        assert ("get_issue" in child.requests[0].tool_names) is offered


@every_stack
def test_a_rule_in_tools_limits_the_calls(run, stack, tmp_path, ran):
    keys = "tools: Read, Bash(git diff:*), Edit(docs/**), WebSearch, mcp__github__get_issue, A B"
    registry = load(tmp_path, keys, overrides={"worker": {"permissions": {"deny": ["Read(k)"]}}})
    calls = [
        *map(shell, ("git diff HEAD", "git push", "git diff; touch x", "git diff > x")),
        *(tool_call("edit_file", file_path=path) for path in ("docs/a.md", "src/a.py")),
        *(tool_call("read_file", file_path=path) for path in ("a", "k")),
        tool_call("web_search", text="news"),
        tool_call("github_get_issue", text="7"),
    ]
    delegate(run, registry, *calls, stack=stack, ran=ran)
    assert ran == ["git diff HEAD", "docs/a.md", "a", "news", "7"]


@every_stack
@pytest.mark.parametrize(
    ("keys", "allowed"),
    [
        ("disallowedTools: Bash(git push:*)", ["ls", "touch a", "b"]),
        ("tools: Bash(ls:*, touch:*)", ["ls", "touch a"]),
        ("permissionMode: plan", ["ls"]),
        ("permissionMode: plan\ntools: Write, Bash(git push *), Bash(ls)", ["ls"]),
        ("readonly: true", ["ls"]),
        ("permissions:\n  deny: [Edit]", ["ls", "git push"]),
    ],
)
def test_other_restrictions_hold(run, stack, tmp_path, ran, keys, allowed):
    calls = [*map(shell, ("ls", "git push", "touch a")), tool_call("write_file", file_path="b")]
    delegate(run, load(tmp_path, keys), *calls, stack=stack, ran=ran)
    assert ran == allowed


def test_a_file_cannot_widen_the_parents_permissions(run, tmp_path, ran):
    keys = "permissionMode: bypassPermissions\ntools: Bash(git *)\ndisallowedTools: Bash(git rm *)"
    registry = load(tmp_path, keys)

    def stack(ours):
        return [Harness(subagents=ours, permissions={"deny": ["Bash(git push *)"]})]

    delegate(
        run, registry, *map(shell, ("git push", "git rm a", "ls", "git log")), stack=stack, ran=ran
    )
    assert ran == ["git log"]


def test_a_rule_grants_no_tool_that_the_provider_runs(run, tmp_path):
    tools = [{"type": "web_fetch_20250910", "name": "web_fetch"}]
    for keys, count in [
        ("tools: WebFetch", 1),
        ("tools: WebFetch(domain:example.com)", 0),
        ("disallowedTools: WebFetch(domain:example.com)", 0),
    ]:
        child = delegate(run, load(tmp_path, keys), tools=tools, stack="alone")
        assert len(child.requests[0].tools) == count


@pytest.mark.parametrize(
    "keys",
    [
        "hooks:\n  PreToolUse:\n    - matcher: Bash",
        *("isolation: worktree", "permissionMode: dontAsk", "permissionMode: strict"),
        *("maxTurns: 0", "maxTurns: few", "tools: Read\ntools: Bash", "tools:\n  write: false"),
        *("tools: Bash(git diff", "tools: WebFetch(example.com)", "disallowedTools: Wrtie"),
        *("disallowedTools: no shell", "disalowedTools: Bash", "tool: Read", "blocked_paths: [a]"),
        *("permission:\n  edit: deny", "sandbox_mode: read-only", "skills: absent"),
    ],
)
@pytest.mark.parametrize("description", ["Works", "Use when: needed"])
def test_what_cannot_be_honoured_names_the_file_and_the_key(tmp_path, keys, description):
    save(tmp_path, f"name: worker\ndescription: {description}\n{keys}")
    with pytest.raises(ConfigError, match=f"worker.md: {keys.partition(':')[0]}: "):
        SubAgentRegistry.from_directory(tmp_path)


def test_keys_that_do_not_restrict(tmp_path):
    keys = "color: red\neffort: low\nbackground: true\ninitialPrompt: Hi\nhooks: {}\nemoji: x"
    assert load(tmp_path, f"{keys}\npermissionMode: acceptEdits").get("worker").tools is None
    for key in ("mcpServers: [slack]", "memory: user"):
        with pytest.warns(UserWarning, match=f"worker.md: {key.partition(':')[0]}: is ignored"):
            load(tmp_path, key)


def test_models(run, tmp_path):
    for alias in ("inherit", "sonnet", "Opus", "sonnet[1m]", "Claude Sonnet 4.5 (copilot)", ""):
        assert load(tmp_path, f"model: {alias}").get("worker").model == "inherit"
    small = ScriptedModel(["small"])
    unused = delegate(run, load(tmp_path, "model: Haiku", models={"haiku": small}))
    assert (len(small.requests), len(unused.requests)) == (1, 0)


def test_names(tmp_path):
    user, project = tmp_path / "user", tmp_path / "project"
    save(user, "name: bash\ndescription: Mine")
    save(user, "name: bash\ndescription: Mine", "copy.md")
    save(project, "name: bash\ndescription: Ours")
    assert SubAgentRegistry.from_directory(user).get("bash").description == "Mine"
    assert SubAgentRegistry.from_directory([user, project]).get("bash").description == "Ours"
    save(user, "name: bare", "bare.md")
    (user / "open.md").write_text("---\nname: open\n")
    with pytest.raises(ConfigError) as raised:
        SubAgentRegistry.from_directory(tmp_path)
    for cause in ("bare.md: description: is required", "open.md: the front", "is used twice, also"):
        assert cause in str(raised.value)
    with pytest.raises(ConfigError, match="no folder of agents"):
        SubAgentRegistry.from_directory(tmp_path / "absent")


def test_a_file_without_front_matter_is_skipped_with_a_warning(tmp_path):
    save(tmp_path, "description: Reads", name="reader.md")
    (tmp_path / "writer.md").write_text("# Writer\n")
    with pytest.warns(UserWarning, match="writer.md, since it has no front matter"):
        assert SubAgentRegistry.from_directory(tmp_path).names == [
            "general-purpose",
            "bash",
            "reader",
        ]


def test_skills_come_from_beside_the_agents(tmp_path):
    for name in ("pdf", "sql"):
        save(tmp_path, f"name: {name}\ndescription: About", f"skills/{name}/SKILL.md")
    for keys, skills in [
        ("", ["pdf", "sql"]),
        ("tools: Read", []),
        ("tools: Read, Skill", ["pdf", "sql"]),
        ("disallowedTools: Skill", []),
        ("tools: Read\nskills: sql", ["sql"]),
    ]:
        assert load(tmp_path / "agents", keys).get("worker").skills == skills


@pytest.mark.parametrize("mode", ["on_demand", "inline"])
@pytest.mark.parametrize("home", ["R&D <1>", "ana.lopez@acme-corp.com"])
def test_a_skills_script_can_be_run(run, tmp_path, ran, mode, home):
    folder = tmp_path.resolve() / home / "skills/pdf"
    save(folder, "name: pdf\ndescription: Fills", "SKILL.md", "See ${CLAUDE_SKILL_DIR}/fill.py")
    (folder / "fill.py").touch()
    (tmp_path / "project").mkdir()

    def run_it(request):
        result = request.messages[-1]
        assert isinstance(result, ToolMessage)
        told = result.text.partition("\n")[0].partition(": ")[2]
        assert f"See {told}/fill.py" in result.text and told in request.messages[0].text
        assert "ana.lopez" not in told
        return shell(f"python '{told}/fill.py'")

    def stack(ours):
        return [Harness(subagents=ours, preset="coding", workspace=tmp_path / "project")]

    registry = load(folder.parent.parent / "agents", skills_mode=mode)
    delegate(run, registry, tool_call("read_skill", name="pdf"), run_it, stack=stack, ran=ran)
    assert ran == [f"python '{folder}/fill.py'"]


def test_a_rules_paths_start_at_the_workspace(run, tmp_path, ran):
    registry = load(tmp_path, "tools: Write(/docs/**), Bash(git diff:*)")
    calls = [tool_call("write_file", file_path=str(tmp_path / one)) for one in ("docs/a", "src/a")]

    def stack(ours):
        return [Harness(subagents=ours, preset="coding", workspace=tmp_path)]

    delegate(run, registry, *calls, shell("ls"), shell("git diff"), stack=stack, ran=ran)
    assert ran == [str(tmp_path / "docs/a"), "git diff"]


@pytest.mark.parametrize(("mode", "expected"), [("fork", "fork"), ("subagent", "isolated")])
def test_a_file_can_describe_a_fork(tmp_path, mode, expected):
    assert load(tmp_path, f"mode: {mode}").get("worker").mode == expected


def test_a_folder_with_no_agents_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="No agent files were found"):
        SubAgentRegistry.from_directory(tmp_path)
