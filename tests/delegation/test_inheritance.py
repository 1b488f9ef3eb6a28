"""What a child gets from its parent: model, tools, middleware, context and guards."""

from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, TodoListMiddleware
from langchain.tools import ToolRuntime
from langchain_core.tools import tool
from langgraph.store.memory import InMemoryStore

from deerflow_core import (
    ConfigError,
    Harness,
    ReceiptMiddleware,
    RunReport,
    ShellGuardMiddleware,
    SubAgentConfig,
    SubAgentMiddleware,
    SubAgentRegistry,
    ToolOutputMiddleware,
)
from deerflow_core._delegation import children
from deerflow_core.testing import tool_call
from teams import (
    GUARDED,
    THREAD,
    answers,
    both_stacks,
    brief_of,
    by_brief,
    echo,
    plays,
    saving,
    statuses,
    task,
    team,
    worker,
)

ran = []


@tool
def bash(command: str) -> str:
    """Notes the command. Nothing is run."""
    ran.append(command)
    return "ok"


@pytest.fixture(autouse=True)
def _forget():
    ran.clear()


class Tools(AgentMiddleware):
    def __init__(self, change):
        self.change = change

    def wrap_model_call(self, request, handler):
        return handler(request.override(tools=self.change(request.tools)))

    async def awrap_model_call(self, request, handler):
        return await handler(request.override(tools=self.change(request.tools)))


def child_tools(model):
    (request,) = [r for r in model.requests if brief_of(r) == "work"]
    return [name for name in request.tool_names if name != "read_output"]


def delegating(agent):
    return by_brief({"go": [task(agent=agent), "done"], "work": ["ok"]})


@both_stacks
@pytest.mark.parametrize(
    ("agent", "tools"), [("general-purpose", ["echo", "bash"]), ("bash", ["bash"])]
)
def test_built_ins_have_the_leads_model_and_tools(run, stack, agent, tools):
    model = delegating(agent)
    assert statuses(run(team([], lead=model, tools=[echo, bash], stack=stack))) == ["completed"]
    assert child_tools(model) == tools


def test_without_a_model_or_sub_agents_there_is_no_task_tool(run):
    model = plays("hi")
    run(create_agent(model, [echo], middleware=[Harness()]))
    assert "task" not in model.requests[0].tool_names


def test_the_middlewares_model_and_tools_replace_the_leads(run):
    model = plays("ok")
    run(team([], task(agent="general-purpose"), tools=[bash], model=model))
    assert child_tools(model) == ["bash"]

    model = plays("ok")
    ours = SubAgentMiddleware(tools=[echo])
    lead = plays(task(agent="general-purpose"), "done")
    run(create_agent(lead, [bash], middleware=[Harness(model=model, subagents=ours)]))
    assert child_tools(model) == ["echo"]
    assert ours.model is None


def test_a_config_picks_tools_by_name_and_reads_its_skills(run, tmp_path):
    (tmp_path / "sql").mkdir()
    (tmp_path / "sql/SKILL.md").write_text(
        "---\nname: sql\ndescription: Queries\n---\nName columns."
    )
    child = plays(tool_call("read_skill", name="sql"), lambda r: r.messages[-1].text)
    config = SubAgentConfig(
        "worker", "Works", tools=["echo", "bash"], disallowed_tools=["bash"], model="small"
    )
    registry = SubAgentRegistry([config], models={"small": child}, skills_path=tmp_path)
    agent = create_agent(
        plays(task(), "done"), [echo, bash], middleware=[Harness(subagents=registry)]
    )

    assert "Name columns." in answers(run(agent))[0].text
    assert child.requests[0].tool_names == ["echo", "read_skill", "read_output"]


@pytest.mark.parametrize("where", ["before", "inside", "after", "before alone", "after alone"])
def test_a_tool_hidden_from_the_lead_is_not_inherited(run, where):
    hide = Tools(lambda tools: [one for one in tools if one.name != "bash"])
    stacks = {
        "before": lambda ours: [hide, Harness(subagents=ours)],
        "inside": lambda ours: [Harness(subagents=ours, middleware=[hide])],
        "after": lambda ours: [Harness(subagents=ours), hide],
        "before alone": lambda ours: [hide, ours],
        "after alone": lambda ours: [ours, ReceiptMiddleware(), hide],
    }
    model = delegating("general-purpose")
    run(team([], lead=model, tools=[echo, bash], stack=stacks[where]))
    assert child_tools(model) == ["echo"]


def test_a_providers_tool_is_inherited_and_its_secret_is_not_saved(run):
    remote = {"type": "mcp", "server_label": "docs", "authorization": "hunter" + "2"}
    model = delegating("general-purpose")
    agent = team([], lead=model, tools=[{"type": "web_search"}, remote], agent=saving())
    run(agent, config=THREAD)
    assert child_tools(model) == ["web_search", "mcp"]
    assert "hunter2" not in repr(agent.get_state(THREAD).values)


def test_a_tool_offered_under_a_providers_definition_still_runs(run):
    native = {"type": "bash_20250124", "name": "bash"}
    swap = Tools(lambda tools: [native if one.name == "bash" else one for one in tools])
    model = by_brief(
        {"go": [task(agent="bash"), "done"], "work": [tool_call("bash", command="ls"), "ok"]}
    )
    run(team([], lead=model, tools=[bash], stack=lambda ours: [swap, Harness(subagents=ours)]))
    assert ran == ["ls"]


def test_harness_middleware_is_for_the_whole_tree(run):
    todos = [{"content": "look", "status": "pending"}]
    child = plays(tool_call("write_todos", todos=todos), "ok")
    state = run(
        team(
            worker(child, echo),
            stack=lambda ours: [Harness(subagents=ours, middleware=[TodoListMiddleware()])],
        )
    )
    assert child.requests[1].messages[-1].status == "success"
    assert "todos" not in state


@dataclass
class User:
    name: str


@both_stacks
def test_context_store_and_config_reach_the_childs_tools(run, stack):
    @tool
    def who(runtime: ToolRuntime[User]) -> str:
        """Says who asks."""
        colour = runtime.store.get(("likes",), runtime.context.name).value["colour"]
        return f"{colour} {runtime.config['configurable']['tenant']}"

    store = InMemoryStore()
    store.put(("likes",), "kim", {"colour": "green"})
    child = plays(tool_call("who"), lambda request: request.messages[-1].text.partition("\n")[0])
    agent = team(worker(child, who), stack=stack, agent={"store": store, "context_schema": User})
    state = run(agent, config={"configurable": {"tenant": "acme"}}, context=User("kim"))
    assert answers(state)[0].text == "green acme"


@both_stacks
def test_a_child_is_compiled_once_for_each_parent(run, stack, monkeypatch):
    built = []

    def counting(*args, **options):
        built.append(options["name"])
        return create_agent(*args, **options)

    monkeypatch.setattr(children, "create_agent", counting)
    ours = SubAgentMiddleware(model=plays("ok"))
    middleware = [ours if stack == "alone" else Harness(subagents=ours)]
    lead = plays([task(str(n), "general-purpose") for n in range(8)], "done")
    first, second = (create_agent(lead, [one], middleware=middleware) for one in (echo, bash))
    assert not built
    for agent in (first, first, second, first):
        assert statuses(run(agent)) == ["completed"] * 8
    assert built == ["general-purpose"] * 2


@pytest.mark.parametrize("stack", GUARDED)
def test_a_child_runs_under_its_parents_guards(run, stack):
    def mail(request):
        address = brief_of(request).split()[-1]
        return [tool_call("bash", command=f"echo {address}"), tool_call("bash", command="rm -rf /")]

    child = plays(mail, lambda request: f"Told {brief_of(request).split()[-1]}")
    lead = plays(lambda request: task(brief_of(request)), "done")
    state = run(team(worker(child, bash), lead=lead, stack=stack), "Tell ana@example.org")

    assert ran == ["echo ana@example.org"]
    assert not any("ana@" in request.text for request in child.requests + lead.requests)
    assert answers(state)[0].text == "Told ana@example.org"
    receipts = RunReport.from_state(state).receipts
    assert [(r.agent, r.tool_name, r.status) for r in receipts] == [
        ("worker", "bash", "success"),
        ("worker", "bash", "refused"),
        ("lead", "task", "success"),
    ]
    receipts.verify()


def test_the_lead_can_read_an_output_that_its_child_stored(run, tmp_path):
    @tool
    def dump() -> str:
        """Returns much."""
        return "line\n" * 20_000 + "the end"

    child = plays(
        tool_call("dump"), lambda r: r.messages[-1].additional_kwargs["deerflow_output_ref"]
    )
    read = lambda r: tool_call("read_output", ref=r.messages[-1].text)  # noqa: E731
    output = ToolOutputMiddleware(directory=tmp_path)
    state = run(
        team(
            worker(child, dump),
            lead=plays(task(), read, "done"),
            stack=lambda ours: [Harness(subagents=ours, tool_output=output)],
        )
    )
    assert len(child.requests[1].text) < 20_000
    assert state["messages"][-2].status == "success"
    assert "line\nline" in state["messages"][-2].text


@both_stacks
def test_a_spec_adds_a_guard_of_its_own(run, stack):
    class NoLs(ShellGuardMiddleware):
        pass

    child = plays(tool_call("bash", command="rm -rf /"), "ok")
    state = run(team(worker(child, bash, middleware=[NoLs()]), stack=stack))
    assert not ran
    assert RunReport.from_state(state).total_tokens == 440


def test_a_second_guard_that_would_count_twice_is_an_error(run):
    with pytest.raises(ConfigError, match="already runs under"):
        run(team(worker(plays("ok"), middleware=[ReceiptMiddleware()])))
