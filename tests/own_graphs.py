"""Graphs that `create_agent` did not build, with pretend tools."""

import re
import warnings

from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent, tools_condition
from langgraph.prebuilt.chat_agent_executor import AgentState
from langgraph_supervisor import create_supervisor

from deerflow_core.testing import ScriptedModel, tool_call

EMAIL = "maria.keller@fastmail.com"
MAIL = f"Mail {EMAIL}"


def shell_tool(ran):
    @tool
    def bash(command: str) -> str:
        """Pretends to run a command."""
        ran.append(command)
        return "".join(f"line {n}: {EMAIL}\n" for n in range(2000 if command == "cat" else 1))

    return bash


def bash(command):
    return tool_call("bash", command=command)


def task(description="Work."):
    return tool_call("task", subagent_type="general-purpose", description=description)


def hidden(request):
    return re.search(r"\[EMAIL_\w+\]", request.text)[0]


def mail(request):
    return bash(f"mail {hidden(request)}")


def read(request):
    return tool_call("read_output", ref=re.search(r"stored as (\w+)", request.text)[1])


def model_node(model):
    async def acall(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    return RunnableLambda(lambda state: {"messages": [model.invoke(state["messages"])]}, acall)


def loop(schema, think, act, **options):
    """The usual two nodes, under unusual names."""
    return (
        StateGraph(schema)
        .add_node("think", think)
        .add_node("act", act)
        .add_edge(START, "think")
        .add_conditional_edges("think", tools_condition, {"tools": "act", END: END})
        .add_edge("act", "think")
        .compile(**options)
    )


def by_hand(harness, model, tools, **options):
    think = model_node(harness.wrap_model(model).bind_tools(tools))
    return loop(harness.extend_state(MessagesState), think, harness.tool_node(tools), **options)


def quietly(build, *args, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(create_react_agent|AgentState)")
        return build(*args, **options)


def react(harness, model, tools, **options):
    wrapped, schema = harness.wrap_model(model), harness.extend_state(AgentState)
    node = harness.tool_node(tools)
    return quietly(create_react_agent, wrapped, node, state_schema=schema, **options)


def supervisor(harness, model, tools, workers=None, parallel=False, **options):
    return quietly(
        create_supervisor,
        workers or [react(harness, ScriptedModel([]), [], name="idle")],
        model=harness.wrap_model(model),
        tools=harness.tool_node(tools),
        state_schema=harness.extend_state(AgentState),
        parallel_tool_calls=parallel,
    ).compile(**options)


BUILDERS = [by_hand, react, supervisor]
