"""An agent set up by a DeerFlow config.yaml, with DeerFlow's task arguments and events.

    python examples/deerflow_config/main.py
    python examples/deerflow_config/main.py --model openai:gpt-5

Without --model a script stands in for the model, so that no key is needed.
"""

import argparse
import asyncio
import json
from pathlib import Path

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.tools import tool

from deerflow_core import Harness, RunReport
from deerflow_core.testing import ScriptedModel, tool_call

SALES = {"north": {"revenue": 500, "cost": 300}, "south": {"revenue": 800, "cost": 600}}
QUESTION = "What are the margins of the north and the south? Have an analyst work out each."


@tool
def sales(region: str) -> str:
    """Returns the revenue and cost of a region: north or south."""
    return json.dumps(SALES.get(region.lower(), "There is no such region."))


def script(request):
    last = request.messages[-1]
    if "task" in request.tool_names:
        if last.type == "human":
            return [
                tool_call("task", description=f"{r} margin", prompt=r, subagent_type="analyst")
                for r in SALES
            ]
        return "\n".join(message.text for message in request.messages if message.type == "tool")
    if last.type == "human":
        return [tool_call("read_skill", name="margins"), tool_call("sales", region=last.text)]
    figures = json.loads(last.text.splitlines()[0])
    return f"{request.messages[1].text}: {1 - figures['cost'] / figures['revenue']:.0%}"


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", help="a real model, as provider:name")
    name = parser.parse_args().model

    model = init_chat_model(name) if name else ScriptedModel(script)
    harness = Harness.from_config(Path(__file__).with_name("config.yaml"), model=model)
    agent = create_agent(model, [sales], middleware=[harness])

    given = {"messages": [("user", QUESTION)]}
    async for mode, chunk in agent.astream(given, stream_mode=["custom", "values"]):
        if mode == "values":
            state = chunk
        else:
            print(chunk["type"], chunk["task_id"], chunk.get("usage") or "")
    print(f"\n{state['messages'][-1].text}\n\n{RunReport.from_state(state)}")


if __name__ == "__main__":
    asyncio.run(main())
