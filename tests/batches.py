"""What the tests of batches share."""

import json
import re
from collections import Counter

from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool

from deerflow_core import OutputStore
from deerflow_core.testing import tool_call
from teams import brief_of, plays, team, turn_of, worker


def batch(items, prompt="{item}", agent="worker"):
    return tool_call("batch_task", subagent_type=agent, prompt=prompt, items=items)


def last_ref(request):
    return re.findall(r"stored as (out_\w+)", request.text)[-1]


def of_last_output(prompt="{item}"):
    return lambda request: batch(last_ref(request), prompt)


def exporting(text):
    """A tool, `export`, that returns this text."""
    return StructuredTool.from_function(lambda: text, name="export", description="Exports")


def parrot():
    return plays(lambda request: f"did {brief_of(request)}")


def crew(spec, *turns, **options):
    """A lead that plays `turns`, and then says "done". `spec` may be just the worker's model."""
    spec = spec if isinstance(spec, dict | list) else worker(spec)
    lead = options.pop("lead", None) or plays(*turns, "done")
    return team(spec, lead=lead, batch=True, **options)


def summaries(state):
    return [m for m in state["messages"] if isinstance(m, ToolMessage) and m.name == "batch_task"]


def lines_of(state, at=-1):
    message = summaries(state)[at]
    text = message.artifact or OutputStore().get(message.additional_kwargs["deerflow_output_ref"])
    return [json.loads(line) for line in text.splitlines()]


def turns_of(model):
    return Counter((brief_of(request), turn_of(request)) for request in model.requests)
