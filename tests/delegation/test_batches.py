"""`batch_task` in a run that neither pauses nor fails."""

import json
import random
import re
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.store.memory import InMemoryStore

import own_graphs
from background import Notes, note
from batches import batch, crew, exporting, last_ref, lines_of, of_last_output, parrot, summaries
from deerflow_core import (
    Harness,
    OutputStore,
    PermissionsMiddleware,
    PIIRedactionMiddleware,
    Redactor,
    RunJournal,
    RunReport,
    SubAgentMiddleware,
    TokenBudgetMiddleware,
    ToolOutputMiddleware,
    _native,
)
from deerflow_core.testing import ScriptedModel, assert_never_saw, tool_call
from teams import (
    GUARDED,
    THREAD,
    answers,
    both_stacks,
    brief_of,
    by_brief,
    compiled,
    echo,
    every_stack,
    plays,
    saving,
    task,
    team,
    worker,
)


def harness(**options):
    return lambda ours: [Harness(subagents=ours, **options)]


def numbers(count):
    return [str(number) for number in range(count)]


def test_it_is_offered_only_on_request():
    lead = plays("done")
    team(worker(parrot()), lead=lead).invoke({"messages": "go"})
    assert "batch_task" not in [*lead.requests[0].tool_names, lead.requests[0].text]


def test_the_schema_suits_gemini_and_strict_openai():
    (_, offered) = SubAgentMiddleware(batch=True).tools
    strict = convert_to_openai_tool(offered, strict=True)["function"]["parameters"]
    assert strict["required"] == ["subagent_type", "prompt", "items"]
    assert json.dumps(strict).count('"object"') == 1
    gemini = pytest.importorskip("langchain_google_genai._function_utils", exc_type=ImportError)
    (declared,) = gemini.convert_to_genai_function_declarations([offered])
    items = declared.function_declarations[0].parameters.properties["items"]
    assert items.model_dump(exclude_none=True).keys() == {"any_of"}
    assert [one.type.value for one in items.any_of] == ["ARRAY", "STRING"]


@every_stack
def test_each_item_is_a_task_and_the_results_are_in_order(run, stack):
    lead = plays(batch(numbers(12), "Do {item}."), "done")
    state = run(crew(parrot(), lead=lead, stack=stack))

    assert [
        (one["index"], one["item"], one["status"], one["result"]) for one in lines_of(state)
    ] == [(n, str(n), "completed", f"did Do {n}.") for n in range(12)]
    assert summaries(state)[0].text.startswith("Batch ended. 12 items: 12 completed, 0 failed.")
    report = RunReport.from_state(state)
    assert [(one.item, one.status) for one in report.tasks] == [(n, "completed") for n in range(12)]
    assert [one.id for one in report.tasks] == [one["task_id"] for one in lines_of(state)]
    assert report.total_tokens == 110 * 14
    assert lead.requests[0].tool_names == lead.requests[1].tool_names
    assert _native.live_tasks() == 0


@pytest.mark.parametrize(
    ("given", "briefs"),
    [
        (["{item}", "{0} \\1"], ["{item}", "{0} \\1"]),
        ([1, 2.5, True, None], ["1", "2.5", "true", "null"]),
        ([{"city": "Zürich"}, ["a", 1]], ['{"city": "Zürich"}', '["a", 1]']),
        (' ["a", {"b": 1}]', ["a", '{"b": 1}']),
        ('{"b": 1}\n{"b": 2}', ['{"b": 1}', '{"b": 2}']),
        (["same", "same"], ["same", "same"]),
        (["a\u2028b\nc", "\ud800"], ["a\u2028b\nc", "\ud800"]),
    ],
)
def test_only_the_item_goes_into_the_prompt(given, briefs):
    state = crew(parrot(), batch(given, '{"x": {y}} {item}|{item}')).invoke({"messages": "go"})
    assert [one["result"] for one in lines_of(state)] == [
        f'did {{"x": {{y}}}} {brief}|{brief}' for brief in briefs
    ]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"prompt": "No place."}, "must hold {item}"),
        ({"prompt": 3}, "needs the argument 'prompt'"),
        ({"subagent_type": "nobody"}, "Unknown subagent type 'nobody'"),
        ({"itmes": []}, "no argument 'itmes'"),
        ({"items": []}, "no items"),
        ({"items": None}, "must be a list"),
        ({"items": "a, b"}, "must be a list"),
        ({"items": {"a": 1}}, "must be a list"),
        ({"items": '["a", '}, "not valid JSON at line 1"),
        ({"items": "[" * 100_000}, "nested too deeply"),
        ({"items": "out_" + "0" * 20}, "No output with that reference"),
        ({"items": numbers(4)}, "there are 4 items, and the limit is 3"),
    ],
)
def test_a_wrong_call_starts_nothing(run, arguments, said):
    call, child = batch(["a"]), parrot()
    state = run(crew(child, call | {"args": call["args"] | arguments}, max_batch_items=3))
    (message,) = summaries(state)
    assert message.status == "error"
    assert said in message.text
    assert not child.requests
    assert RunReport.from_state(state).receipts[0].status == "refused"


@both_stacks
def test_items_do_not_count_towards_the_limits_on_tasks(run, stack):
    turns = [batch(numbers(5)), task("beside")], task("later"), task("too many"), batch(["x"])
    state = run(crew(parrot(), *turns, stack=stack, max_per_run=2, max_per_response=1))
    assert [one.status for one in answers(state)] == ["success", "success", "error"]
    assert [one.status for one in summaries(state)] == ["success", "success"]


def test_batches_and_tasks_share_the_slots(run):
    running, most, lock, pair = set(), [], threading.Lock(), threading.Barrier(2)

    @tool
    def work(name: str) -> str:
        """Works."""
        with lock:
            running.add(name)
            most.append(len(running))
        if len(most) <= 2:
            pair.wait(20)
        running.remove(name)
        return "ok"

    child = plays(lambda request: tool_call("work", name=brief_of(request)), "ok")
    calls = [batch(numbers(6), "a{item}"), batch(numbers(6), "b{item}"), task()]
    state = run(crew(worker(child, work), calls, max_concurrent=2))
    assert (len(most), max(most)) == (13, 2)
    assert [len(lines_of(state, at)) for at in (0, 1)] == [6, 6]


@both_stacks
def test_a_failure_stops_no_other_item(run, stack, gate):
    scripts = {"bad": [RuntimeError("no such city")], "slow": [tool_call("wait")]}
    child = by_brief(lambda brief: scripts.get(brief, ["fine"]))
    items = ["a", "bad", " ", "slow", "b"]
    state = run(crew(worker(child, gate.tool), batch(items), stack=stack, timeout_seconds=1))

    statuses = [one["status"] for one in lines_of(state)]
    assert statuses == ["completed", "failed", "failed", "timed_out", "completed"]
    text = summaries(state)[0].text
    assert "5 items: 2 completed, 2 failed, 1 timed out." in text
    assert '- 1: "bad" -> "Task failed. Error: no such city"' in text


def test_the_summary_is_short_whatever_the_size_and_shows_each_kind_of_failure():
    def reply(state):
        number = int(state["messages"][0].text[:3])
        if number % 2:
            raise ValueError("the rare one" if number == 199 else f"row {number} " + "bad " * 500)
        return {"messages": [AIMessage("long\nBatch ended. " * 500)]}

    items = [f"{number:03} " + "item " * 100 for number in range(200)]
    state = crew(compiled(RunnableLambda(reply)), batch(items)).invoke({"messages": "go"})
    text = summaries(state)[0].text
    assert len(text) < 5000
    assert "100 completed, 100 failed" in text
    assert "the rare one" in text
    assert "\nBatch ended." not in text
    assert lines_of(state)[0]["result"].count("long") == 500


ROWS = [{"id": str(n), "city": f'St. "{n}", Old\nTown', "size": "big"} for n in range(1, 8)]
PLAIN = [row | {"city": f"Town {row['id']}"} for row in ROWS]


def table(rows, separator, quoted=False, edge="", end="\n"):
    def cell(text):
        return '"{}"'.format(text.replace('"', '""')) if quoted else text

    lines = [rows[0].keys(), *(row.values() for row in rows)]
    return "".join(edge + separator.join(map(cell, line)) + edge + end for line in lines)


def markdown(rows):
    head, rest = table(rows, " | ", edge="|").split("\n", 1)
    return f"# Towns\n\n{head}\n|---|:--|--:|\n{rest}\nThat is all.\nGoodbye.\n"


def numbered(text):
    return "".join(f"{n:6}\t{line}\n" for n, line in enumerate(text.splitlines(), 1))


OUTPUTS = {
    "csv": (table(ROWS, ",", quoted=True), ROWS),
    "excel": ("\ufeff" + table(PLAIN, ";", end=";\r\n") + "\r\n", PLAIN),
    "tsv": (table(PLAIN, "\t"), PLAIN),
    "markdown": (markdown(PLAIN), PLAIN),
    "markdown with a pipe": (
        markdown([*PLAIN, {"id": "8", "city": '"a" \\| b', "size": ""}]),
        [*PLAIN, {"id": "8", "city": '"a" | b', "size": ""}],
    ),
    "one column": (
        "url\nhttp://a.test/1\nhttp://a.test/2\n",
        [{"url": f"http://a.test/{n}"} for n in (1, 2)],
    ),
    "odd names": (
        "n,,n,m\n1,a,2,3\n4,b,5,6,7\n8,c,9,0\n",
        [
            {"n": "1", "column_2": "a", "n_3": "2", "m": "3"},
            {"n": "4", "column_2": "b", "n_3": "5", "m": "6", "column_5": "7"},
            {"n": "8", "column_2": "c", "n_3": "9", "m": "0"},
        ],
    ),
    "a usual name": ("name\nann\nbob\n", [{"name": "ann"}, {"name": "bob"}]),
    "a list": ("http://a.test/1\nhttp://a.test/2\n", ["http://a.test/1", "http://a.test/2"]),
    "names like its cells": ("q1,text\nq2,so it is\n", [{"q1": "q2", "text": "so it is"}]),
    "a log": ("".join(f"line {n}\n" for n in range(9)), "not a table"),
    "no header": ("1\t2\t3\n4\t5\t6\n7\t8\t9\n", [list("123"), list("456"), list("789")]),
    "a listing": (numbered(table(PLAIN, ",")), PLAIN),
    "array": (json.dumps(ROWS, indent=2), ROWS),
    "wrapped array": (json.dumps({"total": 7, "rows": ROWS}), ROWS),
    "lines": ("\r\n\n".join(map(json.dumps, ROWS)), ROWS),
    "lines of plain values": ('"a"\n2\nNaN\n', ["a", 2, "NaN"]),
    "damaged lines": ('{"a": 1}\n{"a": \n{"a": 3}\n', "not valid JSON at line"),
    "two arrays": ('{"a": [1], "b": [2]}', "several arrays"),
    "prose": ("Nothing was found, sorry.\nTry again later.\n", "not a table"),
}


def storing(**options):
    return harness(tool_output=ToolOutputMiddleware(tool_thresholds={"export": 1}, **options))


@pytest.mark.parametrize("name", OUTPUTS)
def test_items_come_from_a_stored_output(name):
    text, expected = OUTPUTS[name]
    turns = tool_call("export"), of_last_output()
    agent = crew(parrot(), *turns, stack=storing(), tools=[exporting(text)])
    state = agent.invoke({"messages": "go"})
    if isinstance(expected, str):
        assert expected in summaries(state)[0].text
    else:
        assert [one["item"] for one in lines_of(state)] == expected


@pytest.mark.parametrize("seed", range(10))
def test_a_table_reads_back_as_it_was_written(seed):
    rng = random.Random(seed)
    pieces = ["a", "é", '"', ",", ";", "\t", "\n", "|", "#", "{item}", "7", " "]

    def cell():
        return "x" + "".join(rng.choices(pieces, k=rng.randrange(4))) + "y"

    rows = [{"id": str(n), "first": cell(), "second": cell()} for n in range(15)]
    export = exporting(table(rows, rng.choice(",\t;"), quoted=True, end=rng.choice(["\n", "\r\n"])))
    spec = compiled(RunnableLambda(lambda _: {"messages": [AIMessage("ok")]}))
    agent = crew(spec, tool_call("export"), of_last_output(), stack=storing(), tools=[export])
    assert [one["item"] for one in lines_of(agent.invoke({"messages": "go"}))] == rows


def test_another_threads_output_is_refused(run):
    ref = OutputStore().put('["a", "b"]')
    state = run(crew(parrot(), batch(ref)))
    assert "No output with that reference" in summaries(state)[0].text


class BrokenStore(InMemoryStore):
    def batch(self, ops):
        raise OSError("down")


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("stack", "store", "is_stored"),
    [
        ("harness", None, True),
        ("harness", InMemoryStore, True),
        (lambda ours: [ours, ToolOutputMiddleware()], None, True),
        (lambda ours: [ToolOutputMiddleware(), ours], None, True),
        ("harness", BrokenStore, False),
        ("alone", None, False),
        (harness(tool_output=False), None, False),
    ],
)
def test_the_results_can_be_read_and_batched_again(run, stack, store, is_stored, count):
    def read(request):
        return tool_call("read_output", ref=last_ref(request), pointer="/0/item" * (count > 1))

    lead = plays(batch([[n] for n in range(count)]), read, of_last_output("again {item}"), "done")
    state = run(crew(parrot(), lead=lead, stack=stack, agent={"store": store and store()}))

    first, second = summaries(state)
    assert lead.requests[0].tool_names.count("read_output") == 1
    assert state["messages"][4].status == "success"
    assert "[0]" in state["messages"][4].text
    assert (first.artifact is None) == is_stored
    assert f"{count} completed" in second.text
    assert "did again {" in second.text


def test_a_later_turn_reads_the_results(run):
    lead = ScriptedModel([batch(["a"]), "done", of_last_output(), "done"])
    agent = crew(parrot(), lead=lead, agent=saving())
    run(agent, "go", THREAD)
    assert lines_of(run(agent, "more", THREAD))[0]["item"]["result"] == "did a"


@pytest.mark.parametrize("form", ["csv", "lines", "list"])
def test_a_sub_agents_model_gets_placeholders_and_its_tools_get_values(run, form, ran):
    password = 'x9"Tq\\7zLp!'
    people = [
        {"full_name": name, "email": f"{name.split()[0].lower()}@fastmail.com", "password": word}
        for name, word in [("Maria Keller", password), ("Jonas Brandt", "Zk4$mm81qPw")]
    ]

    @tool
    def send(values: list[str]) -> str:
        """Sends."""
        ran.append(values)
        return "sent"

    def hidden(request):
        return list(json.loads(brief_of(request)).values())

    child = plays(lambda r: tool_call("send", values=hidden(r)), lambda r: f"Told {hidden(r)[1]}.")
    text = table(people, ",", quoted=True) if form == "csv" else "\n".join(map(json.dumps, people))
    turns = [batch(people)] if form == "list" else [tool_call("export"), of_last_output()]
    lead = plays(*turns, lambda request: tool_call("read_output", ref=last_ref(request)), "done")
    stack = harness(
        tool_output=ToolOutputMiddleware(tool_thresholds={"export": 1}),
        pii_redaction=PIIRedactionMiddleware(
            redactor=Redactor(types=["email", "person", "secret"])
        ),
    )
    agent = crew(worker(child, send), lead=lead, stack=stack, tools=[exporting(text)])
    *events, (_, state) = run.stream(agent, stream_mode=["custom", "values"])

    assert sorted(ran) == sorted(list(person.values()) for person in people)
    assert [(one["item"], one["result"]) for one in lines_of(state)] == [
        (person, f"Told {person['email']}.") for person in people
    ]
    for value in ("Keller", "Brandt", "@fastmail.com", "7zLp", "mm81qPw"):
        assert_never_saw(child, value)
        assert value not in "".join(one.text for one in lead.requests[-1].messages[-3::2])
        assert not any(value in str(e) for _, e in events if e.get("type") == "task_started")


def test_a_blocked_value_fails_its_item_and_is_not_stored(run):
    card = "4539 1488 0343 6467"
    pii = PIIRedactionMiddleware(redactor=Redactor(strategy={"credit_card": "block"}))
    child = by_brief(lambda brief: [f"It is {card}." if brief == "b" else "fine"])
    state = run(crew(child, batch(["a", "b"]), stack=harness(pii_redaction=pii)))
    assert state["messages"][-1].text == "done"
    assert lines_of(state)[0]["result"] == "fine"
    assert card not in str(lines_of(state))


@pytest.mark.parametrize("stack", GUARDED)
def test_the_calls_receipt_commits_to_those_of_all_items(run, stack):
    child = plays(lambda request: tool_call("echo", text=brief_of(request)), "ok")
    state = run(crew(worker(child, echo), batch(numbers(9)), stack=stack))
    report = RunReport.from_state(state)
    report.receipts.verify()
    *own, last = report.receipts
    assert [one.task for one in own] == [one.id for one in report.tasks]
    assert (last.tool_name, last.status) == ("batch_task", "success")
    assert last.output_ref == summaries(state)[0].additional_kwargs["deerflow_output_ref"]
    assert last.children


def test_items_run_under_the_shell_guard_and_the_permissions(run, ran):
    child = plays(lambda request: own_graphs.bash(brief_of(request)), "ok")
    stack = harness(permissions=PermissionsMiddleware(deny=["Bash(git push:*)"]))
    spec = worker(child, own_graphs.shell_tool(ran))
    run(crew(spec, batch(["ls", "rm -rf /", "git push"]), stack=stack))
    assert ran == ["ls"]


@pytest.mark.parametrize("rule", ["Agent(worker)", "Task", "task"])
def test_a_rule_against_delegating_holds_for_batches(run, rule):
    child = parrot()
    run(crew(child, batch(["a"]), stack=harness(permissions=PermissionsMiddleware(deny=[rule]))))
    assert not child.requests


def test_progress_and_each_items_events_stream(run):
    heard = []

    class Listener(BaseCallbackHandler):
        def on_custom_event(self, name, data, **_):
            heard.append(name)

    child = by_brief(lambda brief: [RuntimeError("no")] if brief == "2" else ["ok"])
    agent = crew(child, batch(numbers(4)) | {"id": "c"})
    events = run.stream(agent, config={"callbacks": [Listener()]}, stream_mode="custom")

    progress = [one for one in events if one["type"] == "batch_progress"]
    assert [one["completed"] + one["failed"] for one in progress] == [0, 1, 2, 3, 4]
    assert progress[-1] == {
        "type": "batch_progress",
        "batch_id": "c",
        "subagent_type": "worker",
        "total": 4,
        "completed": 3,
        "failed": 1,
    }
    (failed,) = [one for one in events if one["type"] == "task_failed"]
    assert (failed["task_id"], failed["batch_id"], failed["item"]) == ("c:2", "c", 2)
    assert sorted(heard) == sorted(one["type"] for one in events)


def test_each_item_has_a_row_in_the_journal(run, tmp_path):
    with RunJournal(f"sqlite:///{tmp_path}/journal.db") as journal:
        report = RunReport.from_state(
            run(crew(parrot(), batch(numbers(5)), stack=harness(journal=journal)))
        )
        rows = journal.run(report.run_id).tasks
        assert {(one.id, one.status) for one in rows} == {(t.id, "completed") for t in report.tasks}
        assert journal.transcript(report.tasks[3].id)[-1].text == "did 3"


def test_each_items_changes_to_state_are_merged_in_order(run):
    child = plays(lambda request: tool_call("note", text=brief_of(request)), "ok")
    state = run(crew(worker(child, note), batch(numbers(10)), agent={"state_schema": Notes}))
    assert state["notes"] == numbers(10)


def test_the_items_usage_is_merged_in_the_deerflow_dialect(run):
    state = run(crew(parrot(), batch(numbers(3)), dialect="deerflow"))
    assert state["messages"][1].usage_metadata["total_tokens"] == 110 * 4


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("cap", [6000, 15_000])
def test_a_spent_budget_stops_the_batch_and_the_lead_is_told(run, cap, is_compiled):
    child = plays(tool_call("echo", text="x"), "ok", usage="counted")
    spec = compiled(create_agent(child, [echo])) if is_compiled else worker(child, echo)
    lead = plays(tool_call("export"), of_last_output(), "done", usage=(100, 10))
    stack = harness(
        token_budget=TokenBudgetMiddleware(run_limit=cap),
        tool_output=ToolOutputMiddleware(tool_thresholds={"export": 1}),
    )
    export = exporting(json.dumps([f"item {n}" for n in range(1000)]))
    state = run(crew(spec, lead=lead, stack=stack, tools=[export]))

    report, statuses = RunReport.from_state(state), [one["status"] for one in lines_of(state)]
    started = len(report.tasks)
    assert statuses[started:] == ["not_started"] * (1000 - started)
    assert statuses.count("completed") >= max(started - 1, 1)
    assert f"token budget is spent: index {started}-999." in lead.requests[-1].text
    assert cap / 3 < report.total_tokens <= cap
    assert (report.stop_reason, state["messages"][-1].text) == ("token_capped", "done")


def test_a_budget_that_suffices_is_not_used_up_by_answers_that_the_lead_never_reads(run):
    stack = harness(token_budget=TokenBudgetMiddleware(run_limit=20_000))
    state = run(crew(parrot(), batch(numbers(100)), stack=stack))
    assert "100 completed" in summaries(state)[0].text
    assert RunReport.from_state(state).stop_reason is None


def test_an_items_own_cap_stops_no_other(run):
    stack = harness(token_budget=TokenBudgetMiddleware(run_limit=10**6, subagent_limit=2000))
    state = run(crew(parrot(), batch(["long " * 5000, "a", "b"]), stack=stack, max_concurrent=1))
    assert [one["status"] for one in lines_of(state)] == ["failed", "completed", "completed"]


def test_a_thousand_items_take_three_calls_and_few_tokens_of_the_lead():
    rows = [{"id": str(n), "review": f"Review number {n} is long."} for n in range(1000)]
    spec = compiled(RunnableLambda(lambda _: {"messages": [AIMessage("positive " * 50)]}))
    lead = plays(tool_call("export"), of_last_output("Rate {item}"), "done", usage="counted")
    state = crew(spec, lead=lead, tools=[exporting(table(rows, ","))]).invoke({"messages": "go"})

    report = RunReport.from_state(state)
    assert (len(lines_of(state)), report.lead_usage.calls) == (1000, 3)
    assert report.lead_usage.input_tokens < 6000
    assert "1,000 items of a batch: 0-999" in str(report)
    assert len(str(report).splitlines()) < 20
    assert re.search(r"<b>1,000</b><span[^>]*>tasks", report.to_html())
    assert [one["item"] for one in report.to_dict()["tasks"]] == list(range(1000))


def test_the_report_groups_items_by_how_they_ended():
    child = by_brief(lambda n: [RuntimeError(f"no {int(n) % 3}")] if int(n) > 6 else ["ok"])
    text = str(RunReport.from_state(crew(child, batch(numbers(14))).invoke({"messages": "go"})))
    assert "7 items of a batch: 0-6\n" in text
    assert "7 items of a batch: 7-13; the commonest of 3 errors is shown" in text
    assert "Problems (1):\n  2. worker: failed: no 1" in text


def test_an_observing_harness_stores_nothing_and_loses_nothing(run):
    ours = SubAgentMiddleware(subagents=[worker(parrot())], batch=True)
    lead = plays(batch(["a"]), of_last_output(), "done")
    state = run(create_agent(lead, middleware=[Harness(mode="observe"), ours]))
    assert summaries(state)[0].artifact
    assert lines_of(state)[0]["item"]["result"] == "did a"


def test_each_item_of_a_fork_starts_from_the_leads_conversation(run):
    def reply(request):
        if "Rate " in (last := request.messages[-1]).text and last.type == "human":
            return f"saw {request.messages[1].text}"
        return "done" if last.type == "tool" else batch(["a", "b"], "Rate {item}")

    spec = {"name": "worker", "description": "Works", "mode": "fork"}
    state = run(crew(spec, lead=ScriptedModel(reply)), "the secret word")
    assert [one["result"] for one in lines_of(state)] == ["saw the secret word"] * 2


def test_items_may_delegate(run):
    child = by_brief(lambda brief: ["ok"] if brief == "part" else [task("part"), "ok"])
    state = run(crew(child, batch(numbers(6)), max_depth=2, max_concurrent=2))
    report = RunReport.from_state(state)
    assert [one.item for one in report.tasks] == [one for n in range(6) for one in (n, None)]
    assert report.total_tokens == 110 * 20
    assert "6 items of a batch: 0-5; with 6 tasks below them" in str(report)


@pytest.mark.parametrize("build", [*own_graphs.BUILDERS, "deep agent"])
def test_it_works_in_other_graphs(run, build):
    child = plays(tool_call("echo", text="x"), "ok")
    lead = plays(batch(numbers(3)), of_last_output(), "done")
    ours = Harness(subagents=SubAgentMiddleware(subagents=[worker(child, echo)], batch=True))
    if build == "deep agent":
        build = pytest.importorskip("deepagents", exc_type=ImportError).create_deep_agent
        agent = build(ours.pii_redaction.protect(lead), [echo], middleware=[ours])
    else:
        agent = build(ours, lead, [echo])
    state = run(agent)
    report = RunReport.from_state(state)
    report.receipts.verify()
    assert [one["item"]["result"] for one in lines_of(state)] == ["ok"] * 3
    assert (report.total_tokens, len(report.receipts)) == (110 * 15, 8)


@pytest.mark.parametrize("store", [None, InMemoryStore()], ids=["folder", "graph's store"])
def test_the_results_can_be_loaded_wherever_they_are(run, store):
    call = tool_call("batch_task", subagent_type="worker", prompt="Do {item}", items=["a", "b"])
    harness = Harness(subagents=SubAgentMiddleware(subagents=[worker(plays("ok"))], batch=True))
    agent = create_agent(plays(call, "done"), middleware=[harness], store=store)
    ref = run(agent)["messages"][-2].additional_kwargs["deerflow_output_ref"]
    lines = harness.tool_output.load(ref, store=agent.store).splitlines()
    assert [json.loads(line)["item"] for line in lines] == ["a", "b"]
