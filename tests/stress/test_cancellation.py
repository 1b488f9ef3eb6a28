"""A run is cancelled at every turn of the event loop after a tool returns, and then resumed."""

import asyncio
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool

from deerflow_core import Harness, RunReport
from deerflow_core.testing import tool_call
from support import results
from teams import THREAD, plays, saving


@pytest.mark.parametrize("streamed", ["values", "messages"])
def test_a_result_and_its_receipt_are_saved_together_or_not_at_all(streamed):
    async def attempt(turns):
        def cancel_after(turns):
            if turns:
                asyncio.get_running_loop().call_soon(cancel_after, turns - 1)
            else:
                first.cancel()

        @tool
        async def fetch() -> str:
            """Fetches."""
            calls.append(1)
            if len(calls) == 1:
                cancel_after(turns)
            return "fetched"

        async def listen():
            given = {"messages": [("user", "go")]}
            async for _ in agent.astream(given, THREAD, stream_mode=streamed):
                pass

        model, calls = plays(tool_call("fetch"), "done"), []
        agent = create_agent(model, [fetch], middleware=[Harness()], **saving())
        first = asyncio.create_task(listen())
        with suppress(asyncio.CancelledError):
            await first
        state = await agent.ainvoke(None, THREAD)
        assert [message.text for message in results(state)] == ["fetched"], turns
        assert len(RunReport.from_state(state).receipts) == 1, turns
        return len(calls)

    # Both sides of the moment at which the step is saved.
    assert {asyncio.run(attempt(turns)) for turns in range(24)} == {1, 2}
