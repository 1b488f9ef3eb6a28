"""The task table and the task log of version 1.

In the fixture, task `a` has begun, and task `b` has ended without being collected.
"""

import json
from pathlib import Path

from langchain_core.messages import messages_from_dict

from background import crew, leading, outcomes, start, wait
from deerflow_core import RunReport
from deerflow_core._host.checkpointers import as_writes, new_page, page_address, records_of
from deerflow_core.testing import tool_call
from teams import THREAD, ask, brief_of, plays, resume, saving, worker

FIXTURE = Path(__file__).parents[1] / "fixtures" / "background-tasks-v1.json"


def stored():
    def as_message(value):
        return messages_from_dict([value])[0] if value.keys() == {"type", "data"} else value

    return json.loads(FIXTURE.read_text(), object_hook=as_message)


def test_a_paused_run_goes_on_from_the_stored_records(run):
    child = plays(lambda request: f"did {brief_of(request)}")
    follow_up = tool_call("update_async_task", task_id="call_b", message="more")
    lead = leading(tool_call("ask"), wait(), follow_up, wait(), "done")
    agent = crew(worker(child), lead, tools=[ask], agent=saving())
    paused, saver, old = run(agent, "go", THREAD), agent.checkpointer, stored()

    last, key = saver.get_tuple(THREAD), "deerflow_private"
    values, this_run = last.checkpoint["channel_values"], {"run_id": paused["deerflow_run"]["id"]}
    values[key]["task_table"] = {name: one | this_run for name, one in old["task_table"].items()}
    versions = {key: last.checkpoint["channel_versions"][key]}
    saver.put(last.parent_config, last.checkpoint, last.metadata, versions)
    for namespace, records in old["logs"].items():
        page = saver.put(page_address("1", namespace), *new_page())
        for name, record in records.items():
            saver.put_writes(page, as_writes(record), name)

    state = run(agent, resume(paused, "yes"), THREAD)
    assert sorted(one["result"] for one in outcomes(state)) == ["Echoed.", "did a", "did more"]
    assert [one.text for one in child.requests[-1].messages[-2:]] == ["Echoed.", "more"]
    report = RunReport.from_state(state)
    assert report.total_tokens == 110 * (len(lead.requests) + 4)
    assert "echo" in [one.tool_name for one in report.receipts]
    report.receipts.verify()


def test_new_records_have_the_same_fields(run):
    agent = crew(worker(plays("ok")), leading(start(), "done"), agent=saving())
    run(agent, "go", THREAD)
    saver, old = agent.checkpointer, stored()
    private = saver.get_tuple(THREAD).checkpoint["channel_values"]["deerflow_private"]
    (entry,) = private["task_table"].values()
    assert all(one.keys() == entry.keys() for one in old["task_table"].values())
    new = records_of(saver.get_tuple(page_address("1", f"deerflow_task_{entry['id']}")))
    for records in old["logs"].values():
        assert all(record.keys() == new[name].keys() for name, record in records.items())
