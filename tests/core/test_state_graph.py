"""Guards in a graph that is built by hand around `ToolNode`."""

import re

import pytest
from langchain.agents.middleware import ModelRequest, ModelResponse
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

from deerflow_core import (
    ConfigError,
    Harness,
    RunReport,
    ShellGuardMiddleware,
    ToolOutputMiddleware,
)
from deerflow_core.testing import ScriptedModel, tool_call
from own_graphs import EMAIL, shell_tool

THREAD = {"configurable": {"thread_id": "1"}}


@pytest.fixture
def bash(ran):
    return shell_tool(ran)


def graph(state, call_model, tools, guard=None):
    hooks = {name: getattr(guard, name, None) for name in ("wrap_tool_call", "awrap_tool_call")}
    return (
        StateGraph(state)
        .add_node("model", call_model)
        .add_node("tools", ToolNode([*tools, *getattr(guard, "tools", ())], **hooks))
        .add_conditional_edges("model", tools_condition)
        .add_edge("tools", "model")
        .set_entry_point("model")
        .compile(checkpointer=InMemorySaver())
    )


def plainly(model):
    return lambda state: {"messages": [model.invoke(state["messages"])]}


def harnessed(model, bash):
    harness = Harness(model=model)
    tools = [bash, *harness.tools]

    def ask(request):
        bound = request.model.bind_tools(request.tools, tool_choice=request.tool_choice)
        system = [request.system_message] if request.system_message else []
        return ModelResponse([bound.invoke([*system, *request.messages])])

    def call_model(state, runtime):
        request = ModelRequest(
            model=model, tools=tools, messages=state["messages"], state=state, runtime=runtime
        )
        response = harness.wrap_model_call(request, ask)
        return [Command(update={"messages": response.model_response.result}), response.command]

    return graph(harness.state_schema, call_model, [bash], harness)


def read(request):
    return tool_call("read_output", ref=re.search(r"stored as (\w+)", request.text)[1])


def mail(request):
    return tool_call("bash", command="mail " + re.search(r"\[EMAIL_\w+\]", request.text)[0])


def test_the_shell_guard_needs_no_state(run, bash, ran):
    commands = ("rm -rf /", "ls", "git reset --hard")
    model = ScriptedModel([[tool_call("bash", command=one) for one in commands], "Done."])
    agent = graph(MessagesState, plainly(model), [bash], ShellGuardMiddleware(on_warn="ask"))
    assert run(agent, config=THREAD)["__interrupt__"]
    ran.clear()  # One node runs all of a turn's calls, so LangGraph repeats them on resume.
    state = run(agent, Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert sorted(ran) == ["git reset --hard", "ls"]
    assert [m.status for m in state["messages"][2:5]] == ["error", "success", "success"]


def test_large_outputs_need_no_state(run, bash):
    model = ScriptedModel([tool_call("bash", command="cat"), read, "Done."])
    run(graph(MessagesState, plainly(model), [bash], ToolOutputMiddleware()), config=THREAD)
    assert len(model.requests[1].messages[-1].text) < 5000
    assert "line 100:" in model.requests[2].messages[-1].text


def test_our_tool_without_our_hooks_says_what_is_missing(run):
    model = ScriptedModel([tool_call("read_output", ref="out_1")])
    with pytest.raises(ConfigError, match="wrap_tool_call hooks to your ToolNode"):
        run(graph(MessagesState, plainly(model), ToolOutputMiddleware().tools), config=THREAD)


def test_the_whole_harness(run, bash, ran):
    task = tool_call("task", subagent_type="general-purpose", description="Read the log.")
    script = [task, tool_call("bash", command="cat"), lambda r: r.messages[-1].text, read, mail]
    model = ScriptedModel([*script, "Done."], usage=(10, 1))
    state = run(harnessed(model, bash), config=THREAD)
    assert ran == ["cat", f"mail {EMAIL}"]
    assert not any(EMAIL in request.text for request in model.requests)
    assert "line 100:" in model.requests[4].messages[-1].text
    report = RunReport.from_state(state)
    assert report.total_tokens == 66
    assert [r.tool_name for r in report.receipts] == ["bash", "task", "read_output", "bash"]
    report.receipts.verify()


def test_a_protected_model_with_the_tool_hooks(run, bash, ran):
    model = ScriptedModel([tool_call("bash", command="id"), mail, "Done."])
    harness = Harness()
    protected = harness.pii_redaction.protect(model)
    run(graph(harness.state_schema, plainly(protected), [bash], harness), config=THREAD)
    assert ran == ["id", f"mail {EMAIL}"]
    assert not any(EMAIL in request.text for request in model.requests)


def test_parallel_tasks_in_one_node(run, bash, ran):
    def reply(request):
        last = request.messages[-1]
        if last.text == "go":
            return [
                tool_call("task", subagent_type="general-purpose", description=f"echo {n}")
                for n in range(4)
            ]
        return tool_call("bash", command=last.text) if last.type == "human" else "Done."

    report = RunReport.from_state(
        run(harnessed(ScriptedModel(reply, usage=(10, 1)), bash), config=THREAD)
    )
    assert sorted(ran) == [f"echo {n}" for n in range(4)]
    assert [task.total_tokens for task in report.tasks] == [22] * 4
    assert len(report.receipts) == 8
    report.receipts.verify()
