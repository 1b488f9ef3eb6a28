"""What a typed program may write. `scripts/check_doc_types.py` checks this file; nothing runs it.

A line with `type: ignore` is a mistake that mypy must find: strict mode reports an unused ignore.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, assert_type

import deepagents
from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
)
from langchain.chat_models import init_chat_model
from langchain.messages import AIMessage, AnyMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import trim_messages
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel

from deerflow_core import (
    CompiledSubAgent,
    Dispatcher,
    Guard,
    GuardDecision,
    GuardedCall,
    Harness,
    LoopGuardMiddleware,
    PIIRedactionMiddleware,
    ReceiptMiddleware,
    Redactor,
    RunJournal,
    RunReport,
    ShellClassifier,
    ShellGuardMiddleware,
    SubAgent,
    SubAgentConfig,
    SubAgentMiddleware,
    SubAgentRegistry,
    TokenBudgetMiddleware,
    TokenCounter,
    ToolOutputMiddleware,
    compat,
    restore_stream,
)
from deerflow_core.testing import (
    RecordedRequest,
    ScriptedModel,
    assert_called,
    assert_never_saw,
    tool_call,
)


@dataclass
class Caller:
    plan: str


class Answer(BaseModel):
    value: int


class Notes(AgentState[Answer]):
    notes: list[str]


def search(query: str) -> str:
    """Searches."""
    return query


def specs(model: BaseChatModel, remote: deepagents.AsyncSubAgent) -> None:
    graph = create_agent(model, context_schema=Caller, response_format=Answer)
    theirs: deepagents.SubAgent = {"name": "a", "description": "", "tools": [search]}
    compiled: deepagents.CompiledSubAgent = {"name": "b", "description": "", "runnable": graph}
    ours: SubAgent = {"name": "c", "description": "", "middleware": [TodoListMiddleware()]}
    built = CompiledSubAgent(name="d", description="", runnable=graph, max_turns=3)
    plain = {"name": "e", "description": "", "max_turns": 3}
    listed: list[deepagents.SubAgent | deepagents.CompiledSubAgent] = [theirs, compiled]
    Harness(subagents=listed)
    Harness(subagents=[theirs, compiled, remote, ours, built, plain, SubAgentConfig("f", "")])
    Harness(subagents=[{"name": "g", "description": ""}, {"name": "h", "runnable": graph}])
    SubAgentMiddleware(subagents=listed, tools=[search])
    SubAgentRegistry(listed).register(theirs)
    Harness(subagents=["researcher"])  # type: ignore[list-item]
    SubAgent(name="i", description="", max_turns="3")  # type: ignore[typeddict-item]


def agents(model: BaseChatModel, config: RunnableConfig) -> None:
    approvals = HumanInTheLoopMiddleware({"search": True})
    harness = Harness(model=model, middleware=[approvals, ModelCallLimitMiddleware(run_limit=3)])
    agent = create_agent(
        model,
        [search],
        middleware=[TodoListMiddleware(), harness],
        context_schema=Caller,
        state_schema=Notes,
        response_format=Answer,
    )
    deep = deepagents.create_deep_agent(model, middleware=[harness], context_schema=Caller)
    create_agent(model, middleware=[ShellGuardMiddleware(), ReceiptMiddleware(), approvals])
    create_agent(model, middleware=[Dispatcher([LoopGuardMiddleware()])], context_schema=Caller)
    create_agent(model, middleware=[compat.PIIMiddleware("email")], context_schema=Caller)
    deepagents.create_deep_agent(model, middleware=[TokenBudgetMiddleware(run_limit=1)])
    deepagents.SubAgent(name="a", description="", middleware=[harness, ShellGuardMiddleware()])
    guards = [ShellGuardMiddleware(), PIIRedactionMiddleware()]
    create_agent(model, middleware=guards, context_schema=Caller)

    hello: list[AnyMessage | dict[str, Any]] = [HumanMessage("Hello")]
    result = agent.invoke({"messages": hello}, context=Caller("pro"), version="v2")
    assert_type(RunReport.from_state(result).total_tokens, int)
    RunReport.from_state(result.value)
    RunReport.from_state(agent.get_state(config).values)
    RunReport.from_state(deep.invoke({"messages": hello}, context=Caller("pro")))
    assert_called(result, "search")
    RunReport.from_state(agent)  # type: ignore[arg-type]


def options(model: BaseChatModel, folder: Path) -> None:
    pii = PIIRedactionMiddleware(redactor=Redactor(types=["email"]), restore_to={"a": ["email"]})
    summariser = SummarizationMiddleware(pii.protect(model), token_counter=TokenCounter())
    trim_messages([HumanMessage("Hello")], max_tokens=5, token_counter=TokenCounter())
    with RunJournal(folder / "runs.db") as journal:
        Harness(
            model=init_chat_model("openai:gpt-5"),
            middleware=[summariser],
            journal=journal,
            pii_redaction=pii,
            shell_guard=ShellGuardMiddleware(classifier=ShellClassifier(), on_warn="ask"),
            tool_output=ToolOutputMiddleware(directory=folder, tool_thresholds={"search": 10}),
        )
    assert_type(Harness.from_config(folder / "config.yaml", model=model), Harness)
    TokenBudgetMiddleware(run_limit="many")  # type: ignore[arg-type]
    ShellGuardMiddleware(on_warn="shrug")  # type: ignore[arg-type]


async def streams(model: BaseChatModel) -> None:
    agent = create_agent(model, middleware=[Harness()])
    for chunk, metadata in restore_stream(agent.stream(None, stream_mode="messages")):
        print(chunk.text, metadata["langgraph_node"])
    async for chunk, metadata in restore_stream(agent.astream(None, stream_mode="messages")):
        print(chunk.text, metadata["langgraph_node"])
    for part in restore_stream(agent.stream(None, stream_mode="messages", version="v2")):
        if part["type"] == "messages":
            assert_type(part["data"][0], AnyMessage)
    async for part in restore_stream(agent.astream(None, version="v2")):
        assert_type(part["ns"], tuple[str, ...])


class Waiting(Guard):
    name = "waiting"

    async def before_tool(self, call: GuardedCall) -> GuardDecision | None:
        return call.ask("Sure?")

    def after_tool(self, call: GuardedCall, result: ToolMessage) -> None:
        print(result.status)


class Ours(Harness):
    def __init__(self, model: BaseChatModel) -> None:
        super().__init__(model=model, guards=[Waiting()])


def reply(request: RecordedRequest) -> list[ToolCall] | str:
    return [tool_call(name) for name in request.tool_names] or "Done."


def scripts() -> None:
    call = tool_call("search", query="a")
    model = ScriptedModel(
        ["Text", call, [call, call], AIMessage(""), OSError(), reply, lambda one: one.text.upper()]
    )
    other = ScriptedModel(lambda one: call if one.tools else "Done.", usage=(1, 2), name="other")
    create_agent(ScriptedModel(reply), middleware=[Ours(model)])
    assert_never_saw([model, other], "secret")
    assert_type(model.requests[0].tool_names, list[str])
    ScriptedModel([lambda one: one.txet])  # type: ignore[attr-defined]
    ScriptedModel([3])  # type: ignore[list-item]
