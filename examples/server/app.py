"""A support desk on LangGraph Server. The lead has a sub-agent in its process, and a remote one.

    pip install deerflow-core langchain-openai "langgraph-cli[inmem]"
    OPENAI_API_KEY=... langgraph dev --n-jobs-per-worker 4

The server brings the checkpointer and the store. Set MAILER_URL to run the mailer elsewhere.
"""

import os

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.chat_models import init_chat_model
from langchain_core.tools import tool
from langgraph.pregel.remote import RemoteGraph
from langgraph_sdk import get_client

from deerflow_core import (
    CompiledSubAgent,
    Harness,
    PIIRedactionMiddleware,
    SubAgent,
    TokenBudgetMiddleware,
)

model = init_chat_model(os.environ.get("AGENT_MODEL", "openai:gpt-4.1"), stream_usage=True)


@tool
def read_log(order: int) -> str:
    """Returns an order's delivery log."""
    attempts = (f"attempt {n}: mail to maria.keller@fastmail.com bounced" for n in range(1, 1001))
    return "\n".join([f"order {order}", *attempts])


@tool
def refund(order: int) -> str:
    """Refunds an order."""
    return f"Order {order} is refunded."


@tool
def send_letter(order: int, text: str) -> str:
    """Posts a letter to an order's customer."""
    return f"A letter of {len(text)} characters about order {order} is in the post."


mailer = create_agent(
    model,
    [read_log, send_letter],
    system_prompt="You write to customers, briefly and kindly.",
    middleware=[Harness(middleware=[HumanInTheLoopMiddleware({"send_letter": True})])],
)

lead = create_agent(
    model,
    [read_log, refund],
    system_prompt="You run a support desk.",
    middleware=[
        Harness(
            model=model,
            subagents=[
                SubAgent(name="analyst", description="Finds what went wrong with an order."),
                CompiledSubAgent(
                    name="mailer",
                    description="Writes to the customer of an order.",
                    # With no URL, the client calls the server that it runs in.
                    runnable=RemoteGraph(
                        "mailer", client=get_client(url=os.environ.get("MAILER_URL"), api_key=None)
                    ),
                ),
            ],
            middleware=[HumanInTheLoopMiddleware({"refund": True})],
            pii_redaction=PIIRedactionMiddleware(restore_streams=True),
            token_budget=TokenBudgetMiddleware(run_limit=200_000),
        )
    ],
)
