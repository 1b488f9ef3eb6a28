"""A lead that has an outage looked into in the background, while a batch rates 200 tickets.

    python examples/background_and_batch.py
    python examples/background_and_batch.py --model anthropic:claude-haiku-4-5

Without --model a script stands in for the model, so that no key is needed. The tools, guards and
sub-agents are the real ones either way. A real model is called once for each ticket.
"""

import argparse
import json
import re
import time

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.tools import tool

from deerflow_core import Harness, RunReport, SubAgent, SubAgentMiddleware
from deerflow_core.testing import ScriptedModel, tool_call

REQUEST = (
    "Have the investigator find out in the background when the outage began. Meanwhile, export the "
    "tickets and rate them all in one batch. Then tell me how many are urgent."
)
COMPLAINTS = ["I cannot log in.", *["Please send me a copy of last month's invoice."] * 4]


@tool
def export_tickets() -> str:
    """Returns today's tickets as CSV."""
    rows = (f"{n},customer{n}@fastmail.com,{COMPLAINTS[n % 5]}\n" for n in range(200))
    return "id,email,text\n" + "".join(rows)


@tool
def read_logs() -> str:
    """Returns today's errors. It is slow."""
    time.sleep(1)
    return "09:14 ERROR the login service cannot reach its database"


def script(request):
    last, asked = request.messages[-1], request.messages[1].text
    if asked.startswith("Rate"):
        return "urgent" if "log in" in asked else "routine"
    if "read_logs" in request.tool_names:
        return tool_call("read_logs") if last.type == "human" else f"At {last.text[:5]}."
    # The lead goes by the results that it has, since it cannot know when the outage's will come.
    results = {one.name: one for one in request.messages if one.type == "tool"}
    if not results:
        brief = {"subagent_type": "investigator", "description": "When did the outage begin?"}
        return [tool_call("start_async_task", **brief), tool_call("export_tickets")]
    if "batch_task" not in results:
        table = re.search(r"stored as (\w+)", results["export_tickets"].text)[1]
        return tool_call("batch_task", subagent_type="rater", prompt="Rate: {item}", items=table)
    if "read_output" not in results:
        ratings = results["batch_task"].additional_kwargs["deerflow_output_ref"]
        return tool_call("read_output", ref=ratings, search="urgent", context=0)
    if "wait_async_tasks" not in results:
        return tool_call("wait_async_tasks")
    urgent = results["read_output"].text.count('"urgent"')
    (outage,) = json.loads(results["wait_async_tasks"].text)["tasks"]
    return (
        f"200 tickets rated, {urgent} of them urgent. The outage began {outage['result'].lower()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", help="a real model, as provider:name")
    name = parser.parse_args().model
    model = init_chat_model(name) if name else ScriptedModel(script)

    investigator: SubAgent = {
        "name": "investigator",
        "description": "Finds causes in the logs",
        "system_prompt": "Read the logs, and answer in one sentence.",
        "tools": [read_logs],
    }
    rater: SubAgent = {
        "name": "rater",
        "description": "Rates one ticket",
        "system_prompt": "Answer with one word: urgent or routine.",
        "tools": [],
    }
    subagents = SubAgentMiddleware(subagents=[investigator, rater], background=True, batch=True)
    harness = Harness(model=model, subagents=subagents)
    agent = create_agent(model, [export_tickets], middleware=[harness])

    given = {"messages": [("user", REQUEST)]}
    for mode, chunk in agent.stream(given, stream_mode=["custom", "values"]):
        if mode == "values":
            state = chunk
        elif chunk["type"] == "batch_progress" and chunk["completed"] % 50 == 0:
            print(f"Rated {chunk['completed']} of {chunk['total']} tickets.")
        elif chunk["subagent_type"] == "investigator" and chunk["type"] != "task_running":
            print("The investigator:", chunk["type"])
    print(f"\n{state['messages'][-1].text}\n\n{RunReport.from_state(state)}")


if __name__ == "__main__":
    main()
