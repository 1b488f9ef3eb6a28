"""Sub-agents that start from their parent's conversation.

`tests/integration/test_fork_prefix.py` compares their requests with the parent's, byte for byte.
"""

import json
import random
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
)
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool, tool
from langgraph.types import Command

from deerflow_core import (
    ConfigError,
    Harness,
    PIIRedactionMiddleware,
    RunJournal,
    RunReport,
    StateError,
    SubAgentConfig,
    SubAgentMiddleware,
    SubAgentRegistry,
)
from deerflow_core.testing import ScriptedModel, tool_call
from teams import (
    THREAD,
    answers,
    both_stacks,
    compiled,
    echo,
    every_stack,
    plays,
    saving,
    saying,
    statuses,
    task,
    team,
    tokens,
)

EMAIL = "maria.keller@fastmail.com"
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})
FIXTURE = Path(__file__).parents[1] / "fixtures" / "fork-request-v1.json"


def twin(model=None, **fields):
    spec = {"name": "worker", "description": "Works", "mode": "fork"}
    return spec | ({"model": model} if model else {}) | fields


def busy_lead():
    """It says something and calls a tool before it forks."""
    return plays(saying("The lead's words.", tool_call("echo", text="seen")), task(), "done")


def noting(name, ran, **options):
    def note(text: str = "") -> str:
        ran.append((name, text))
        return "Noted."

    return StructuredTool.from_function(note, name=name, description="Notes", **options)


def texts(request):
    return [message.text for message in request.messages]


class Edits(AgentMiddleware):
    def __init__(self, change):
        self._change = change

    def wrap_model_call(self, request, handler):
        return handler(self._change(request))

    async def awrap_model_call(self, request, handler):
        return await handler(self._change(request))


@every_stack
def test_a_fork_sees_the_conversation_and_then_its_brief(run, stack):
    child, lead = plays(tool_call("echo", text="own"), "answer"), busy_lead()
    spec = twin(child, system_prompt="Be terse.")
    agent = team(spec, stack=stack, lead=lead, tools=[echo], agent={"system_prompt": "Lead."})
    state = run(agent)
    parents, (first, second) = lead.requests[1], child.requests
    assert texts(first)[:-1] == texts(parents)
    assert first.tool_names == parents.tool_names
    assert re.search(r"(?s)fork.*Be terse\..*work", first.messages[-1].text)
    assert texts(second)[: len(first.messages)] == texts(first)
    assert [(one.text, tokens(one)) for one in answers(state)] == [("answer", 220)]
    assert RunReport.from_state(state).usage.total_tokens == 550
    assert len(state["messages"]) == 6


def test_a_fork_has_its_parents_model_and_not_that_of_other_sub_agents(run):
    lead, other = ScriptedModel([task(), "answer", "done"]), ScriptedModel([])
    assert answers(run(team(twin(), lead=lead, model=other)))[0].text == "answer"


def test_a_fork_needs_no_snapshot(run):
    asks = tool_call("task", prompt="work", subagent_type="worker", context_mode="snapshot")
    child, lead = plays("answer"), plays(asks, "done")
    run(team(twin(child), lead=lead, dialect="deerflow"))
    assert texts(child.requests[0])[:-1] == texts(lead.requests[0])


def test_only_a_roster_with_a_fork_says_who_sees_the_conversation(run):
    leads = [plays("done"), plays("done")]
    for lead, mode in zip(leads, ("isolated", "fork"), strict=True):
        run(team(twin(mode=mode), lead=lead))
    plain, forking = (str(lead.requests[0].tools) + lead.requests[0].text for lead in leads)
    assert "conversation" not in plain
    assert forking.count("worker: Works (A fork:") == forking.count("A fork:") == 2


@both_stacks
@pytest.mark.parametrize("name", ["task", "ask_clarification", "present_files", "handoff", "added"])
def test_a_tool_that_is_only_the_parents_is_shown_and_refuses(run, ran, stack, name):
    tools = [noting("ask_clarification", ran), noting("present_files", ran)]
    tools.append(noting("handoff", ran, metadata={"__handoff_destination": "other"}))
    added = noting("added", ran)
    adds = Edits(lambda request: request.override(tools=[*request.tools, added]))
    child = plays(task() if name == "task" else tool_call(name), "answer")

    def stacked(ours):
        return [adds, Harness(subagents=ours) if stack == "harness" else ours]

    state = run(team(twin(child), stack=stacked, tools=tools))
    assert name in child.requests[0].tool_names
    refusal = child.requests[1].messages[-1]
    assert refusal.status == "error"
    assert f"only the agent that started you can use {name}" in refusal.text
    assert (ran, len(RunReport.from_state(state).tasks)) == ([], 1)


@both_stacks
def test_a_fork_of_a_lead_without_tools_is_refused_too(run, stack):
    child = plays(task(), "answer")
    assert answers(run(team(twin(child), stack=stack)))[0].text == "answer"
    assert child.requests[1].messages[-1].text.startswith("Not run: you are a fork")


@pytest.mark.parametrize("outside", [True, False])
def test_a_tool_that_was_hidden_from_the_parent_does_not_run(run, ran, outside):
    hides = Edits(lambda r: r.override(tools=[t for t in r.tools if t.name != "hidden"]))
    child = plays(tool_call("hidden"), "answer")

    def stack(ours):
        return [hides, Harness(subagents=ours)][:: 1 if outside else -1]

    run(team(twin(child), stack=stack, tools=[echo, noting("hidden", ran)]))
    assert ("hidden" in child.requests[0].tool_names, ran) == (False, [])


@pytest.mark.parametrize("form", ["dict", "config", "denied", "option"])
def test_a_spec_that_narrows_the_tools_is_shown_them_all(run, ran, form):
    kept, other = noting("kept", ran), noting("other", ran)
    child, lead = plays([tool_call("kept"), tool_call("other")], "answer"), plays(task(), "done")
    spec = {
        "dict": twin(child, tools=[kept]),
        "config": SubAgentConfig("worker", "Works", model=child, mode="fork", tools=["kept"]),
        "denied": SubAgentConfig(
            "worker", "", model=child, mode="fork", disallowed_tools=["other"]
        ),
        "option": twin(child),
    }[form]
    ours = SubAgentMiddleware(subagents=[spec], tools=[kept] if form == "option" else None)
    run(create_agent(lead, [other, kept], middleware=[Harness(subagents=ours)]))
    assert child.requests[0].tool_names == lead.requests[0].tool_names
    assert ran == [("kept", "")]


def test_a_specs_own_tools_come_last_and_run(run, ran):
    child, lead = plays(tool_call("own"), "answer"), plays(task(), "done")
    run(team(twin(child, tools=[noting("own", ran)]), lead=lead, tools=[echo]))
    assert child.requests[0].tool_names == [*lead.requests[0].tool_names, "own"]
    assert ran == [("own", "")]


@pytest.mark.parametrize("narrows", [False, True])
def test_a_providers_tool_cannot_refuse_so_it_is_left_out(run, narrows):
    search, child = {"type": "web_search_20250305", "name": "web_search"}, plays("answer")
    run(team(twin(child, **({"tools": []} if narrows else {})), tools=[search]))
    assert child.requests[0].tool_names.count("web_search") == int(not narrows)


def test_a_registered_tool_keeps_the_providers_definition(run, ran):
    native = {"type": "text_editor_20250728", "name": "editor"}
    swaps = Edits(
        lambda r: r.override(tools=[native if t.name == "editor" else t for t in r.tools])
    )
    child = plays(tool_call("editor"), "answer")
    tools = [noting("editor", ran)]
    run(team(twin(child), stack=lambda ours: [Harness(subagents=ours), swaps], tools=tools))
    assert (child.requests[0].tools[-1], ran) == (native, [("editor", "")])


def test_another_model_gets_no_settings_or_breakpoints_of_the_parents(run):
    mark = {"cache_control": {"type": "ephemeral"}}
    prompt = SystemMessage([{"type": "text", "text": "Lead.", **mark}])
    caches = Edits(lambda request: request.override(system_message=prompt, model_settings=mark))
    child = plays("answer", model_name="other")
    run(team(twin(child), stack=lambda ours: [Harness(subagents=ours), caches]))
    assert child.requests[0].messages[0].content == [{"type": "text", "text": "Lead."}]
    assert "cache_control" not in child.requests[0].options


def test_a_specs_middleware_may_change_the_prompt_and_is_redacted(run):
    def more(request):
        first = request.messages[0].model_copy(update={"content": f"From {EMAIL}"})
        prompt = SystemMessage(f"{request.system_message.text} Ask {EMAIL}")
        return request.override(system_message=prompt, messages=[first, *request.messages[1:]])

    child = plays("answer")
    run(team(twin(child, middleware=[Edits(more)])))
    assert re.search(r"(?s)Ask \[EMAIL_.*From \[EMAIL_", child.requests[0].text)


def test_a_guard_that_only_the_fork_has_covers_the_conversation(run):
    child = plays("answer")
    spec = twin(child, middleware=[PIIRedactionMiddleware()])
    run(team(spec, stack="alone", agent={"system_prompt": f"Serve {EMAIL}"}), f"Mail {EMAIL}")
    assert EMAIL not in child.requests[0].text


def test_a_placeholder_that_the_lead_has_miscopied_is_refused(run, ran):
    lead = plays(task("Mail [EMAIL_a7p9t5qs]"), "done")
    child = plays(tool_call("mail", text="[EMAIL_a7p9t5qs]"), "answer")
    run(team(twin(child), lead=lead, tools=[noting("mail", ran)]), f"Mail {EMAIL}")
    assert ran == []


@pytest.mark.parametrize("mode", ["fork", "isolated"])
def test_a_placeholder_in_the_leads_prompt_still_works_after_a_task(run, ran, mode):
    def mail(request):
        return tool_call("mail", text=re.search(r"\[EMAIL_\w+\]", request.text)[0])

    spec, lead = twin(plays("answer"), mode=mode), plays(task(), mail, "done")
    run(team(spec, lead=lead, tools=[noting("mail", ran)], agent={"system_prompt": EMAIL}))
    assert ran == [("mail", EMAIL)]
    assert lead.requests[0].messages[0].text == lead.requests[2].messages[0].text


def test_the_trees_approvals_and_guards_hold(run, ran):
    @tool
    def bash(command: str) -> str:
        """Pretends to run a command."""
        ran.append(command)
        return ""

    def stack(ours):
        return [Harness(subagents=ours, middleware=[HumanInTheLoopMiddleware({"mail": True})])]

    child = plays(tool_call("bash", command="rm -rf /"), tool_call("mail"), "answer")
    agent = team(twin(child), stack=stack, tools=[bash, noting("mail", ran)], agent=saving())
    (asked,) = run(agent, "go", THREAD)["__interrupt__"]
    assert (asked.value["subagent"]["name"], ran) == ("worker", [])
    assert tokens(answers(run(agent, APPROVE, THREAD))[0]) == 330
    assert ran == [("mail", "")]


def test_approvals_outside_the_harness_are_no_way_round(run):
    registry = SubAgentRegistry([twin()], general_purpose=False)
    middleware = [HumanInTheLoopMiddleware({"echo": True}), Harness(subagents=registry)]
    with pytest.raises(ConfigError, match="without them: worker"):
        run(create_agent(plays("done"), [echo], middleware=middleware))


def test_the_budget_counts_the_inherited_conversation(run):
    child = plays("answer")
    state = run(team(twin(child, token_limit=2000)), "many words " * 3000)
    assert (statuses(state), child.requests) == (["failed"], [])


def test_a_fork_evicts_what_it_has_inherited_when_its_context_fills(run):
    def big(n):
        return tool_call("echo", text=f"{n} words " * 500)

    child = plays(big(3), big(4), big(5), "answer", usage=None)
    lead = plays(big(1), task(), "done", usage=None)

    def stack(ours):
        return [Harness(subagents=ours, context={"limit": 6000})]

    run(team(twin(child), stack=stack, lead=lead, tools=[echo]))
    assert ["1 words " * 400 in child.requests[at].text for at in (0, -1)] == [True, False]


def test_a_summariser_leaves_the_first_request_and_shortens_later_ones(run):
    writer = ScriptedModel(lambda request: "Summary.")
    summariser = SummarizationMiddleware(writer, trigger=("messages", 4), keep=("messages", 2))
    child = ScriptedModel([tool_call("echo", text="own"), "answer"])
    lead = ScriptedModel([tool_call("echo", text="seen"), task(), "done"])

    def stack(ours):
        return [Harness(subagents=ours, middleware=[summariser])]

    state = run(team(twin(child), stack=stack, lead=lead, tools=[echo]))
    assert texts(child.requests[0])[:-1] == texts(lead.requests[1])
    assert "Summary." in child.requests[1].text
    assert answers(state)[0].text == "answer"


def test_the_parents_turns_count_towards_neither_limit_nor_loop(run):
    child = plays(*[lambda _: tool_call("echo", text="same")] * 2, "answer")
    lead = plays(*[lambda _: tool_call("echo", text="same")] * 2, task(), "done")
    state = run(team(twin(child, max_turns=4), lead=lead, tools=[echo]))
    assert "LOOP" not in child.requests[-1].text
    assert answers(state)[0].text == "answer"


def broken(request):
    raise RuntimeError("down")


@both_stacks
@pytest.mark.parametrize("kind", ["built", "graph", "runnable"])
@pytest.mark.parametrize("end", ["failed", "timed_out", "silent", "capped"])
def test_the_parents_words_are_never_the_forks_work(run, stack, kind, end):
    child = plays(broken if end == "failed" else "", delay=1 if end == "timed_out" else 0)
    limits = {"timeout_seconds": 0.1 if end == "timed_out" else None}
    limits |= {"token_limit": 1} if end == "capped" else {}
    graph = create_agent(child, [])
    spec = {
        "built": twin(child, **limits),
        "graph": compiled(graph, mode="fork", **limits),
        "runnable": compiled(RunnableLambda(graph.invoke), mode="fork", **limits),
    }[kind]
    events, state = [], {}

    agent = team(spec, stack=stack, lead=busy_lead(), tools=[echo])
    for mode, chunk in run.stream(agent, stream_mode=["custom", "values"]):
        events, state = ([*events, chunk], state) if mode == "custom" else (events, chunk)
    (answer,) = answers(state)
    assert not re.search("lead's words|seen", f"{answer!r}{events}")
    assert tokens(answer) == (110 if end == "silent" else 0)


def test_the_journal_has_only_the_forks_own_messages(run, tmp_path):
    with RunJournal(tmp_path / "journal.db") as journal:
        spec = twin(plays("answer"))
        agent = team(
            spec,
            stack=lambda ours: [Harness(subagents=ours, journal=journal)],
            lead=busy_lead(),
            tools=[echo],
        )
        (done,) = RunReport.from_state(run(agent)).tasks
        transcript = journal.transcript(done.id)
    assert (len(transcript), done.description) == (2, "work")


@pytest.mark.parametrize("own_harness", [False, True])
def test_a_compiled_fork_keeps_its_prompt_and_gets_the_redacted_history(run, ran, own_harness):
    def mail(request):
        return tool_call("mail", text=re.search(r"\[EMAIL_\w+\]", request.text)[0])

    child, lead = plays(mail, "answer"), busy_lead()
    middleware = [Harness()] if own_harness else []
    graph = create_agent(child, [noting("mail", ran)], system_prompt="Own.", middleware=middleware)
    state = run(team(compiled(graph, mode="fork", max_turns=3), lead=lead, tools=[echo]), EMAIL)
    assert texts(child.requests[0])[0].startswith("Own.")
    assert texts(child.requests[0])[1:-1] == texts(lead.requests[1])[1:]
    assert (ran[0][1] == EMAIL) == own_harness
    assert [(one.text, tokens(one)) for one in answers(state)] == [("answer", 220)]


def test_a_runnable_that_drops_the_brief_is_not_credited_with_the_parents_replies(run):
    drops = RunnableLambda(lambda state: {"messages": state["messages"][:-1]})
    state = run(team(compiled(drops, mode="fork"), lead=busy_lead(), tools=[echo]))
    assert not re.search("lead's words|seen", answers(state)[0].text)
    assert tokens(answers(state)[0]) == 0


def paused_before_the_fork(run, spec, lead, given=EMAIL, middleware=()):
    """Returns a function that builds the paused agent anew, as another process would."""
    saver = saving() | {"system_prompt": f"Serve {EMAIL}."}

    def stack(ours):
        asking = HumanInTheLoopMiddleware({"task": True})
        return [Harness(subagents=ours, middleware=[asking, *middleware])]

    def build():
        return team(spec, stack=stack, lead=lead, tools=[echo], agent=saver, model=lead)

    run(build(), given, THREAD)
    return build


def saved_request(agent):
    return agent.get_state(THREAD).values["deerflow_private"]["fork"]


@pytest.mark.parametrize("seed", range(8))
def test_a_resumed_fork_gets_the_very_messages_that_are_not_stored_twice(run, seed):
    rng = random.Random(seed)
    words = ["plain ", "é\U0001f600 ", '"q"\\', "\n", "[x]", " ".join(map(str, range(300)))]

    def text():
        return "".join(
            rng.choices([*words, f" a{rng.random()}@fastmail.com "], k=rng.randint(1, 30))
        )

    messages = [kind(text()) for _ in range(6) for kind in (HumanMessage, AIMessage)]
    child, lead = plays("answer"), plays(task(), "done")
    given = {"messages": [*messages, HumanMessage(text())]}
    build = paused_before_the_fork(run, twin(child), lead, given)
    record = json.dumps(saved_request(build())["messages"])
    assert len(record) < len(lead.requests[0].text) / 4
    assert "fastmail" not in record
    run(build(), APPROVE, THREAD)
    assert texts(child.requests[0])[:-1] == texts(lead.requests[0])


@pytest.mark.parametrize("kind", ["built", "compiled"])
@pytest.mark.parametrize("change", ["history", "record"])
def test_without_its_parents_request_a_fork_starts_from_the_state(run, kind, change):
    child = plays("answer")
    spec = twin(child) if kind == "built" else compiled(create_agent(child, []), mode="fork")
    agent = paused_before_the_fork(run, spec, busy_lead())()
    first = agent.get_state(THREAD).values["messages"][0]
    update = {
        "history": {"messages": [HumanMessage(f"Edited {EMAIL}", id=first.id)]},
        "record": {"deerflow_private": {"version": 1, "fork": None}},
    }[change]
    state = run(agent, Command(resume=APPROVE.resume, update=update), THREAD)
    (request,) = child.requests
    assert statuses(state) == ["completed"]
    assert [type(one) for one in request.messages[-3:]] == [AIMessage, ToolMessage, HumanMessage]
    assert ("Edited" in request.text, EMAIL in request.text) == (change == "history", False)
    assert ("Serve [EMAIL_" in request.text) == (kind == "built")


def test_settings_that_may_hold_credentials_are_not_saved(run):
    settings = {"extra_headers": {"x-key": "k3y"}, "temperature": 0}
    server = {"type": "mcp", "server_label": "a", "authorization": "k3y"}
    adds = Edits(lambda r: r.override(model_settings=settings, tools=[*r.tools, server]))
    agent = paused_before_the_fork(run, twin(), plays(task()), middleware=[adds])()
    assert "k3y" not in str(saved_request(agent))
    assert saved_request(agent)["settings"] == {"temperature": 0}


def test_nothing_is_saved_for_a_task_that_is_no_fork(run):
    lead = ScriptedModel([task(agent="general-purpose"), "answer", "done"])
    agent = team(twin(), lead=lead, agent=saving())
    run(agent, "go", THREAD)
    assert "fork" not in agent.get_state(THREAD).values["deerflow_private"]


@pytest.mark.parametrize("version", [1, 2])
def test_the_stored_format(run, version):
    stored = json.loads(FIXTURE.read_text())
    child, lead = plays("answer"), plays({**task(), "id": "call-1"}, "done")
    given = {"messages": [HumanMessage(stored["thread"][0], id="first")]}
    agent = paused_before_the_fork(run, twin(child), lead, given)()
    record = stored["fork"] | {"version": version}
    resume = Command(resume=APPROVE.resume, update={"deerflow_private": {"fork": record}})
    if version == 2:
        with pytest.raises(StateError, match="version 2"):
            run(agent, resume, THREAD)
        return
    run(agent, resume, THREAD)
    assert texts(child.requests[0])[:-1] == stored["sent"]
    assert child.requests[0].tool_names == ["task", "read_output", "echo"]


def test_a_fork_cannot_have_skills_and_takes_none_of_the_registrys(tmp_path):
    (tmp_path / "sql").mkdir()
    (tmp_path / "sql" / "SKILL.md").write_text("---\nname: sql\ndescription: Queries\n---\nGo.")
    for spec in (twin(skills=[tmp_path]), SubAgentConfig("w", "", skills=["sql"], mode="fork")):
        with pytest.raises(ConfigError, match="skills: a fork has its parent's system prompt"):
            SubAgentRegistry([spec], skills_path=tmp_path)
    found = SubAgentRegistry([SubAgentConfig("w", "", mode="fork")], skills_path=tmp_path).get("w")
    assert (found.mode, found.skills) == ("fork", [])


def test_a_config_file_can_make_a_fork(tmp_path):
    agent = "{description: d, system_prompt: p, mode: fork}"
    (path := tmp_path / "config.yaml").write_text(f"subagents:\n  custom_agents:\n    w: {agent}")
    assert SubAgentRegistry.from_config(path).get("w").mode == "fork"


def test_a_subclass_may_have_its_own_use_for_the_name_mode():
    @dataclass
    class Field(SubAgentConfig):
        mode: str = "fork"

    class Attribute(SubAgentConfig):
        mode = "fork"

    class Property(SubAgentConfig):
        mode = property(lambda self: "fork")

    class Assigned(SubAgentConfig):
        def __post_init__(self):
            self.mode = "fast"
            super().__post_init__()

    class Plain(SubAgentConfig):
        pass

    for spec in (Field("w", ""), Attribute("w", ""), Property("w", ""), Assigned("w", "")):
        assert spec.mode != "isolated"
        assert SubAgentRegistry([spec]).get("w").mode == "isolated"
    assert SubAgentRegistry([Plain("w", "", mode="fork")]).get("w").mode == "fork"
    with pytest.raises(ConfigError, match="mode: expected"):
        SubAgentConfig("w", "", mode="frok")
