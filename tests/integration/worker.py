"""A worker whose whole memory is in PostgreSQL: `worker.py sync|async DATABASE start|resume`."""

import asyncio
import sys

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.store.postgres import AsyncPostgresStore, PostgresStore

from deerflow_core import Harness, ReceiptMiddleware, RunJournal, TokenBudgetMiddleware

mode, database, action = sys.argv[1:]
given = {"messages": [("user", "Tell both owners.")]} if action == "start" else None
options = {"config": {"configurable": {"thread_id": "1"}}, "durability": "sync"}


@tool
def read_log(name: str) -> str:
    """Returns a log."""
    print(f"read {name}", flush=True)
    return "".join(f"line {n} of {name}.keller@fastmail.com\n" for n in range(2000))


@tool
def mail(to: str) -> str:
    """Sends a mail."""
    print(f"mailed {to}", flush=True)
    return "Sent."


def build(saver, store, journal):
    model = ChatOpenAI(model="gpt-4.1", max_retries=0)
    harness = Harness(
        model=model,
        journal=journal,
        receipts=ReceiptMiddleware(key=b"shared by the workers"),
        token_budget=TokenBudgetMiddleware(run_limit=1_000_000, warn_at=0.01),
    )
    return create_agent(
        model, [read_log, mail], middleware=[harness], checkpointer=saver, store=store
    )


def work(journal):
    with (
        PostgresSaver.from_conn_string(database) as saver,
        PostgresStore.from_conn_string(database) as store,
    ):
        build(saver, store, journal).invoke(given, **options)


async def awork(journal):
    async with (
        AsyncPostgresSaver.from_conn_string(database) as saver,
        AsyncPostgresStore.from_conn_string(database) as store,
    ):
        await build(saver, store, journal).ainvoke(given, **options)


with RunJournal(database) as journal:
    work(journal) if mode == "sync" else asyncio.run(awork(journal))
