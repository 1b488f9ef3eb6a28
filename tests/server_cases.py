"""Tasks on a server. These run against a stand-in, and in `integration` against `langgraph dev`.

The module that imports them gives the fixture `server`, whose `url` has `server_graphs`.
"""

import json
import random
import re
from contextlib import closing

import pytest
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import MessagesState, StateGraph
from langgraph.types import Command
from langgraph_sdk import get_sync_client

import own_graphs
from background import outcomes, replies, start, wait
from deerflow_core import Harness, RunJournal, RunReport, TokenBudgetMiddleware
from deerflow_core.testing import ScriptedModel, assert_never_saw, tool_call
from server_graphs import EMAIL
from teams import THREAD, ask, echo, eventually, every_stack, plays, saving, task, team, worker

both_graphs = pytest.mark.parametrize("graph", ["plain", "guarded"])
ECHO = tool_call("echo", text="mine")


class Desk:
    """A lead's thread. Each turn builds its agent anew, as another worker would."""

    def __init__(self, server, run, folder):
        self.url, self.run, self.gate = server.url, run, folder / "gate"
        self.sdk = get_sync_client(url=server.url, api_key=None)
        self.fields, self.options = {}, {"agent": saving()}
        self.build = lambda spec, lead: team(spec, lead=lead, **self.options)
        self.id = self.state = self.lead = None
        self.reports = []

    def agent(self, *turns):
        def play(turn):
            def reply(request):
                self.id = self.id or next(
                    iter(re.findall(r"task_id: ([\w-]+)", request.text)), None
                )
                return turn() if callable(turn) else turn

            return reply

        self.lead = ScriptedModel(list(map(play, turns)), usage=(1, 0))
        spec = {"name": "worker", "description": "Works", "graph_id": "guarded", "url": self.url}
        return self.build(spec | self.fields, self.lead)

    def turn(self, *turns, given="go", config=THREAD):
        """Has the lead play these turns and then answer. Returns the results of its tools."""
        self.state = self.run(self.agent(*turns, "Done."), given, config)
        self.reports.append(RunReport.from_state(self.state))
        messages = self.state["messages"]
        asked = max(at for at, one in enumerate(messages) if isinstance(one, HumanMessage))
        return [one.text for one in messages[asked:] if isinstance(one, ToolMessage)]

    def on_task(self, verb, **arguments):
        return lambda: tool_call(f"{verb}_async_task", task_id=self.id, **arguments)

    def held(self, verb="hold"):
        return start(f"{verb} {self.gate}")

    def at_gate(self, then="Done."):
        """A turn that is played once the task has reached the gate."""

        def turn():
            eventually(self.gate.with_suffix(".entered").exists)
            eventually(lambda: "hold" in str(self.sdk.threads.get_state(self.id)["values"]))
            return then() if callable(then) else then

        return turn

    def runs(self):
        return [run["status"] for run in reversed(self.sdk.runs.list(self.id))]

    def settle(self):
        self.gate.touch()
        eventually(lambda: not {"pending", "running"} & set(self.runs()))

    @property
    def tasks(self):
        """The status and the number of model calls of each task in all the reports."""
        return [(one.status, one.total_tokens / 110) for r in self.reports for one in r.tasks]

    @property
    def remote_receipts(self):
        ledger = self.reports[-1].receipts
        ledger.verify()
        return [one.tool_name for one in ledger if one.task is not None]


@pytest.fixture
def desk(server, run, tmp_path):
    desk = Desk(server, run, tmp_path)
    with closing(desk.sdk):
        yield desk
    desk.gate.touch()


def shown(text):
    (one,) = json.loads(text)["tasks"]
    return one


@every_stack
def test_a_task_outlives_its_run_and_a_later_turn_collects_it_once(desk, stack):
    desk.options["stack"] = stack
    assert desk.turn(desk.held()) == [f"Launched async subagent. task_id: {desk.id}"]
    assert desk.turn(desk.at_gate()) == []
    assert (desk.runs(), desk.tasks) == (["running"], [])
    desk.settle()

    (told,) = desk.turn()
    ids = {"task_id": desk.id, "thread_id": desk.id, "agent": "worker"}
    assert shown(told) == {"status": "success", "result": "FOUND", **ids}
    assert "FOUND" in desk.lead.requests[0].text
    assert desk.turn() == []
    (again,) = desk.turn(desk.on_task("check"))
    assert json.loads(again) == shown(told)
    assert [report.total_tokens for report in desk.reports] == [2, 1, 331, 1, 2]
    assert desk.reports[-1].thread_tokens == 337


def test_receipts_and_usage_reach_the_ledger_and_the_journal(desk, tmp_path):
    with closing(RunJournal(tmp_path / "journal.db")) as journal:
        desk.options["stack"] = lambda ours: [Harness(subagents=ours, journal=journal)]
        desk.turn(start("delegate"), wait())
        (task_report,) = desk.reports[0].tasks
        (row,) = journal.run(desk.reports[0].run_id).tasks
        assert (row.id, row.status, row.result) == (task_report.id, "completed", "FOUND")
        assert row.total_tokens == task_report.total_tokens == 440
        assert journal.transcript(row.id)[0].text == "delegate"
    assert desk.remote_receipts == ["echo", "task"]
    collecting = list(desk.reports[0].receipts)[3]
    assert (collecting.tool_name, collecting.children) == ("wait_async_tasks", 2)
    assert desk.sdk.threads.get(desk.id)["metadata"]["parent_thread_id"] == "1"


def test_collected_usage_counts_towards_the_threads_budget(desk):
    budget = TokenBudgetMiddleware(thread_limit=100_000)
    desk.options["stack"] = lambda ours: [Harness(subagents=ours, token_budget=budget)]
    desk.turn(start("splurge"), wait())
    assert desk.reports[0].stop_reason == "token_capped"


@both_graphs
def test_a_follow_up_has_the_history_and_counts_only_its_own_work(desk, graph):
    desk.fields["graph_id"] = graph
    desk.turn(start("work"), wait())
    updated, *_ = desk.turn(desk.on_task("update", message="work"), wait())
    assert updated == f"Updated async subagent. task_id: {desk.id}"
    desk.turn(desk.on_task("update", message="recall"), wait())
    assert outcomes(desk.state)[-1]["result"].startswith("I was told: work work recall")
    assert desk.tasks == [("completed", 2), ("completed", 2), ("completed", 1)]
    assert desk.remote_receipts == ["echo", "echo"] * (graph == "guarded")


@both_graphs
@pytest.mark.parametrize(("verb", "calls"), [("hold", 2), ("both", 1)])
def test_a_redirected_task_keeps_its_usage_and_a_sound_history(desk, graph, verb, calls):
    desk.fields["graph_id"] = graph

    def redirect():
        if verb == "both":  # One call of the step has its result.
            eventually(lambda: "'tool'" in str(desk.sdk.threads.get_state(desk.id)["values"]))
        return desk.on_task("update", message="recall")()

    desk.turn(desk.held(verb), desk.at_gate(redirect), wait())
    assert [one["result"] for one in outcomes(desk.state)] == [f"I was told: {verb} recall"]
    assert desk.runs() == ["interrupted", "success"]
    assert desk.tasks == [("cancelled", calls), ("completed", 1)]
    assert desk.remote_receipts.count("echo") == (graph == "guarded")


def test_a_task_that_is_redirected_at_once_still_gets_its_brief(desk):
    desk.turn(desk.held(), desk.on_task("update", message="recall"), wait())
    assert [one["result"] for one in outcomes(desk.state)] == ["I was told: hold recall"]


def test_a_queued_follow_up_waits_for_the_work_in_hand(desk):
    desk.fields["update_strategy"] = "enqueue"
    _, queued = desk.turn(desk.held(), desk.at_gate(desk.on_task("update", message="recall")))
    assert queued.startswith("Queued follow-up")
    desk.settle()
    told = shown(*desk.turn())
    assert (told["result"], "FOUND" in told["note"]) == ("I was told: hold recall", True)
    assert (desk.runs(), desk.tasks) == (["success"] * 2, [("completed", 4)])


@both_graphs
def test_cancelling_stops_the_run_and_keeps_its_usage(desk, graph):
    desk.fields["graph_id"] = graph
    desk.turn(desk.held(), desk.at_gate())
    listing = tool_call("list_async_tasks")
    assert desk.turn(listing, desk.on_task("cancel"), tool_call("list_async_tasks")) == [
        f"1 tracked task(s):\n- task_id: {desk.id}  agent: worker  status: running",
        f"Cancelled async subagent task: {desk.id}",
        f"1 tracked task(s):\n- task_id: {desk.id}  agent: worker  status: cancelled",
    ]
    assert desk.turn() == []
    assert (desk.runs(), desk.tasks) == (["interrupted"], [("cancelled", 2)])
    assert desk.remote_receipts == ["echo"] * (graph == "guarded")


def test_a_task_that_has_ended_is_not_cancelled(desk):
    def cancel_late():
        desk.settle()
        return desk.on_task("cancel")()

    desk.turn(desk.held())
    (said,) = desk.turn(cancel_late)
    assert said.startswith("Not cancelled") and "FOUND" in said
    assert desk.tasks == [("completed", 3)]


@both_graphs
def test_a_failed_run_counts_and_can_be_followed_up(desk, graph):
    desk.fields["graph_id"] = graph
    desk.turn(start("fail"), wait(), desk.on_task("update", message="work"), wait())
    failed, _ = outcomes(desk.state)
    assert (failed["status"], "RuntimeError" in failed["error"]) == ("error", True)
    assert desk.tasks == [("failed", 1), ("completed", 2)]
    assert desk.remote_receipts == ["echo", "echo"] * (graph == "guarded")


def test_what_others_do_on_the_server_is_told(desk):
    desk.turn(desk.held(), desk.at_gate())
    desk.sdk.runs.cancel(desk.id, desk.sdk.runs.list(desk.id)[0]["run_id"], wait=True)
    told = shown(*desk.turn())
    assert (told["status"], "on the server" in told["error"]) == ("cancelled", True)

    desk.turn(desk.on_task("update", message=f"hold {desk.gate}"))
    desk.settle()
    desk.sdk.threads.delete(desk.id)
    told = shown(*desk.turn())
    assert (told["status"], "deleted" in told["error"]) == ("error", True)


def test_an_unknown_graph_is_a_failed_launch(desk):
    desk.fields["graph_id"] = "absent"
    (said,) = desk.turn(start("work"))
    assert said.startswith("Failed to launch async subagent 'worker': ") and "absent" in said
    assert desk.turn(tool_call("list_async_tasks")) == ["No async subagent tasks tracked."]


@both_graphs
def test_a_person_answers_on_the_tasks_own_thread(desk, graph):
    desk.fields["graph_id"] = graph
    told = shown(desk.turn(start("ask"), wait())[1])
    assert "__interrupt__" not in desk.state
    (asked,) = told["interrupts"]
    assert (told["status"], asked["value"]) == ("waiting", {"question": "May I?"})
    assert desk.turn() == []
    assert json.loads(*desk.turn(desk.on_task("check"))) == told

    desk.sdk.runs.wait(desk.id, graph, command={"resume": {asked["id"]: "yes"}})
    assert shown(*desk.turn())["result"] == "They said yes"
    assert desk.tasks == [("completed", 3)]


@both_graphs
def test_a_waiting_task_can_be_cancelled_or_redirected(desk, graph):
    desk.fields["graph_id"] = graph
    said = desk.turn(start("ask"), wait(), desk.on_task("update", message="ask"), wait())
    assert "request is dropped" in "".join(said)
    assert desk.turn(desk.on_task("cancel")) == [f"Cancelled async subagent task: {desk.id}"]
    assert desk.tasks == [("cancelled", 2)] * 2


@pytest.mark.parametrize(
    ("limit", "end"),
    [
        ({"timeout_seconds": 0.001}, ("timed_out", None)),
        ({"max_turns": 3}, ("failed", "turn_capped")),
        ({"token_limit": 400}, ("failed", "token_capped")),
    ],
)
def test_a_task_that_is_found_past_a_limit_is_stopped(desk, limit, end):
    desk.turn(desk.held("spin"), desk.at_gate())
    desk.fields |= limit
    desk.turn()
    (ended,) = desk.reports[-1].tasks
    assert (ended.status, ended.stop_reason, ended.total_tokens) == (*end, 330)
    assert desk.runs() == ["interrupted"]


def test_a_result_that_is_collected_after_the_deadline_stands(desk):
    desk.turn(desk.held())
    desk.settle()
    desk.fields["timeout_seconds"] = 0.001
    assert shown(*desk.turn())["result"] == "FOUND"


def test_a_wait_has_a_limit_and_takes_local_tasks_too(desk):
    local = worker(plays("NEAR")) | {"name": "local"}
    desk.build = lambda spec, lead: team([spec, local], lead=lead, **desk.options)
    calls = [desk.held() | {"id": "far"}, start("x", "local") | {"id": "near"}]
    desk.turn(calls, wait(task_ids=["far", "near"], until="any"), wait(timeout_seconds=0.05))
    assert {one["result"] for one in outcomes(desk.state)} == {"NEAR"}
    assert shown(replies(desk.state, "wait_async_tasks")[-1])["task_id"] == desk.id


def test_calls_side_by_side_collect_a_task_once(desk):
    def all_at_once():
        desk.settle()
        return [desk.on_task("check")(), wait(), desk.on_task("cancel")()]

    desk.turn(desk.held(), all_at_once)
    assert desk.tasks == [("completed", 3)]
    assert desk.remote_receipts == ["echo", "hold"]


def test_personal_data_is_hidden_both_ways(desk):
    desk.turn(start("leak"), wait(), desk.on_task("update", message=f"say {EMAIL}"), wait())
    assert "[EMAIL_" in desk.lead.requests[-1].text
    assert EMAIL not in desk.lead.requests[2].text
    assert EMAIL not in desk.sdk.threads.get_state(desk.id)["values"]["messages"][-2]["content"]
    assert_never_saw(desk.lead, EMAIL)


class Crash(BaseException):
    pass


class CrashAfter(AgentMiddleware):
    """Loses the result of the first call of a tool, as a worker's death would."""

    def __init__(self, tool_name):
        self.tool_name = tool_name

    def wrap_tool_call(self, request, handler):
        return self.check(request, handler(request))

    async def awrap_tool_call(self, request, handler):
        return self.check(request, await handler(request))

    def check(self, request, result):
        if request.tool_call["name"] == self.tool_name:
            self.tool_name = None
            raise Crash
        return result


@pytest.mark.parametrize("crash", ["start_async_task", "update_async_task", "wait_async_tasks"])
def test_a_replayed_call_neither_repeats_a_run_nor_counts_one_twice(desk, crash):
    crashing = CrashAfter(crash)
    desk.options["stack"] = lambda ours: [crashing, Harness(subagents=ours)]
    turns = [desk.held(), desk.at_gate(desk.on_task("update", message="work")), wait()]
    with pytest.raises(Crash):
        desk.turn(*turns)
    rest = turns[len(desk.lead.requests) :]
    desk.turn(*rest, given=None)
    assert desk.runs() == ["interrupted", "success"]
    assert desk.tasks == [("cancelled", 2), ("completed", 2)]
    assert desk.remote_receipts == ["echo", "echo"]


@pytest.mark.parametrize("stop", [RuntimeError("down"), tool_call("ask")])
def test_a_run_that_fails_or_pauses_leaves_the_task_running(desk, stop):
    desk.options["tools"] = [ask]
    try:
        desk.turn(desk.held(), desk.at_gate(stop))
    except RuntimeError:
        assert isinstance(stop, RuntimeError)
    assert desk.turn() == []
    desk.settle()
    assert shown(*desk.turn())["result"] == "FOUND"
    assert desk.tasks == [("completed", 3)]


def test_an_outcome_that_an_abandoned_step_has_collected_is_told_and_not_counted_again(desk):
    def collect_and_pause():
        desk.settle()
        return [wait(), tool_call("ask")]

    desk.options["tools"] = [ask]
    desk.turn(desk.held(), collect_and_pause)
    desk.turn()
    assert desk.lead.requests[0].text.count("FOUND") == 1
    assert desk.reports[-1].thread_tokens == 330 + 3
    assert desk.remote_receipts == ["echo", "hold"]


@both_graphs
def test_each_branch_of_a_forked_thread_collects_the_task_once(desk, graph):
    desk.fields["graph_id"] = graph
    desk.turn(desk.held())
    fork = desk.agent().get_state(THREAD).config
    desk.settle()
    desk.turn(desk.on_task("update", message="say other"), wait())
    assert desk.tasks == [("completed", 3), ("completed", 1)]

    desk.reports.clear()
    assert shown(*desk.turn(config=fork))["result"] == "FOUND"
    assert desk.turn() == []
    assert desk.tasks == [("completed", 3)]


def test_without_a_checkpointer_the_answer_waits_for_the_task(desk):
    def answer_early():
        desk.gate.touch()
        return "Too early."

    desk.options["agent"] = {}
    assert shown(desk.turn(desk.held(), answer_early)[1])["result"] == "FOUND"
    assert desk.tasks == [("completed", 3)]


def test_the_same_holds_for_a_lead_whose_state_its_graph_drops(desk):
    lead = ScriptedModel(lambda r: "Done." if "task_id" in r.text else start("work"))
    spec = {"name": "worker", "description": "Works", "graph_id": "plain", "url": desk.url}
    outer = StateGraph(MessagesState).add_node("lead", team(spec, lead=lead))
    state = desk.run(outer.set_entry_point("lead").compile(**saving()), "go", THREAD)
    assert [one["result"] for one in outcomes(state)] == ["FOUND"]


@tool(return_direct=True)
def leave() -> str:
    """Ends the run."""
    return "Gone."


@pytest.mark.parametrize("stop", [RuntimeError("down"), tool_call("leave")])
def test_without_a_checkpointer_the_task_ends_with_the_run(desk, stop):
    desk.options = {"tools": [leave, echo]}
    try:
        desk.turn(desk.held(), desk.at_gate(ECHO), stop)
        assert desk.tasks == [("cancelled", 2)]
    except RuntimeError:
        assert isinstance(stop, RuntimeError)
    assert desk.runs() == ["interrupted"]


def test_without_a_checkpointer_a_waiting_task_does_not_hold_up_the_answer(desk):
    desk.options = {}
    desk.turn(start("ask"), wait())
    assert desk.tasks == [("cancelled", 2)]


@both_graphs
def test_a_blocking_task_runs_on_the_server_and_is_followed_up_there(desk, graph):
    desk.fields["graph_id"] = graph
    assert desk.turn(task("work"))[0].startswith("FOUND")
    desk.turn(desk.on_task("update", message="recall"), wait())
    (told,) = outcomes(desk.state)
    assert told["result"] == "I was told: work recall"
    assert len(desk.sdk.runs.list(told["thread_id"])) == 2
    assert desk.tasks == [("completed", 2), ("completed", 1)]
    assert desk.remote_receipts == ["echo"] * (graph == "guarded")


@both_graphs
@pytest.mark.parametrize("call", [start, task])
def test_a_fork_is_sent_the_conversation_and_pays_only_for_its_own_replies(desk, graph, call):
    desk.fields |= {"graph_id": graph, "mode": "fork"}
    desk.options["tools"] = [echo]
    desk.turn(ECHO, given=f"Mail {EMAIL}")
    desk.turn(call("recall"), wait(), desk.on_task("update", message="recall"), wait())
    last = outcomes(desk.state)[-1]
    assert last["result"].startswith("I was told: Mail go You recall")
    assert EMAIL not in str(desk.sdk.threads.get_state(last["thread_id"])["values"]["messages"])
    assert desk.tasks == [("completed", 1)] * 2
    assert [one.usage.calls for one in desk.reports[-1].tasks] == [1, 1]


def test_a_blocking_task_that_asks_pauses_the_lead(desk):
    desk.turn(task("ask"))
    (asked,) = desk.state["__interrupt__"]
    assert asked.value["subagent"]["name"] == "worker"
    assert desk.turn(given=Command(resume="yes"))[0].startswith("They said yes")
    assert desk.tasks == [("completed", 3)]


def test_one_agent_serves_several_event_loops(desk):
    agent = desk.agent(*[[task("say a"), start("say b")], wait(), "Done."] * 2)
    for _ in range(2):
        report = RunReport.from_state(desk.run(agent, "go", THREAD))
        assert [one.status for one in report.tasks] == ["completed"] * 2


def test_the_stream_has_the_start_and_the_end(desk):
    agent = desk.agent(start("work"), wait(), "Done.")
    events = desk.run.stream(agent, "go", THREAD, stream_mode="custom")
    assert [one["type"] for one in events] == ["task_started", "task_completed"]
    assert (events[1]["task_id"], events[1]["result"]) == (events[0]["task_id"], "FOUND")


def deep_agent(harness, model, tools, **options):
    deepagents = pytest.importorskip("deepagents", exc_type=ImportError)
    return deepagents.create_deep_agent(model, tools, middleware=[harness], **options)


@pytest.mark.filterwarnings("ignore:Deep Agents' summarisation")
@pytest.mark.parametrize("build", [*own_graphs.BUILDERS, deep_agent])
def test_in_other_graphs(desk, build):
    saver = saving()
    desk.build = lambda spec, lead: build(Harness(subagents=[spec]), lead, [echo], **saver)
    desk.turn(desk.held())
    desk.settle()
    assert shown(*desk.turn())["result"] == "FOUND"
    assert desk.turn() == []
    assert (desk.tasks, desk.remote_receipts) == ([("completed", 3)], ["echo", "hold"])


@pytest.mark.parametrize("seed", range(4))
def test_whatever_the_lead_does_each_reply_and_receipt_counts_once(desk, seed):
    chance = random.Random(seed)
    desk.fields["update_strategy"] = chance.choice(["interrupt", "enqueue"])

    def move():
        message = chance.choice(["work", "fail", "say x", "recall"])
        moves = [desk.on_task("update", message=message)] * 3
        return chance.choice([*moves, desk.on_task("cancel"), desk.on_task("check"), wait()])

    desk.turn(start("work"))
    for _ in range(4):
        desk.turn(*(move() for _ in range(chance.randrange(3))))
    desk.turn(desk.on_task("update", message="work"), wait())

    remote = desk.sdk.threads.get_state(desk.id)["values"]
    assert sum(calls for _, calls in desk.tasks) == sum(
        m["type"] == "ai" for m in remote["messages"]
    )
    assert len(desk.remote_receipts) == len(remote["deerflow_receipts"]["lines"])
    ids = [one.id for report in desk.reports for one in report.tasks]
    assert len(ids) == len(set(ids))
