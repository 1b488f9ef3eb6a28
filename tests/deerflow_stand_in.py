"""A small host that builds and runs agents the way DeerFlow does.

It makes each agent's middleware from a class with no arguments. Its `task` tool runs a sub-agent on
another thread's event loop, in a copy of the call's context and without a checkpointer.
"""

import asyncio
import contextvars
import copy
from concurrent.futures import ThreadPoolExecutor

from langchain.agents import create_agent
from langchain.agents.middleware import AgentState, wrap_model_call
from langchain.tools import ToolRuntime
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command

from deerflow_core.compat import DeerFlowHarness
from deerflow_core.testing import tool_call


class ThreadState(AgentState):
    summary_text: str


@wrap_model_call
async def add_summary(request, handler):
    """In a sub-agent, this stands inside the configured middleware."""
    summary = [HumanMessage(text) for text in [request.state.get("summary_text")] if text]
    return await handler(request.override(messages=[*request.messages, *summary]))


def delegate(prompt="Work.", description="Look"):
    return tool_call("task", description=description, prompt=prompt, subagent_type="worker")


def lead(model, tools, *, cls=DeerFlowHarness, summary="", copies_context=True, **options):
    async def work(prompt):
        harness = cls()
        agent = create_agent(
            model,
            tools,
            middleware=[harness, add_summary],
            state_schema=ThreadState,
            checkpointer=False,
        )
        given = {
            "messages": [SystemMessage("Work."), HumanMessage(prompt)],
            "summary_text": summary,
        }
        try:
            state = await agent.ainvoke(given)
        except Exception as error:
            return "Task failed.", {"subagent_status": "failed", "subagent_error": str(error)}
        reason = harness.consume_stop_reason("run")
        fields = {"subagent_status": "completed", "subagent_stop_reason": reason}
        return f"Task Succeeded. Result: {state['messages'][-1].text}", fields

    @tool
    def task(description: str, prompt: str, subagent_type: str, runtime: ToolRuntime) -> Command:
        """Delegates."""
        context = contextvars.copy_context() if copies_context else contextvars.Context()
        with ThreadPoolExecutor(1) as pool:
            text, fields = pool.submit(context.run, asyncio.run, work(prompt)).result()
        result = ToolMessage(text, tool_call_id=runtime.tool_call_id, additional_kwargs=fields)
        return Command(update={"messages": [result]})

    # DeerFlow copies each middleware if it keeps messages as deltas.
    middleware = [copy.copy(cls())]
    return create_agent(model, [*tools, task], middleware=middleware, **options)
