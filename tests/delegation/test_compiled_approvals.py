"""A compiled sub-agent with middleware of ours is held to the approvals of the agents above it."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langgraph.types import Command

import features
import own_graphs
from deerflow_core import Harness, RunReport, SubAgentMiddleware, SubAgentRegistry
from deerflow_core.testing import tool_call
from teams import GO, NO_GUARDS, THREAD, compiled, plays, resume, saving, task, worker

SEND = tool_call("send_email", to="boss")
RULE = {"send_email": True}


def decide(kind, **fields):
    return {"decisions": [{"type": kind, **fields}]}


def only(*specs, **options):
    return SubAgentMiddleware(
        subagents=SubAgentRegistry(specs, general_purpose=False, bash=False), **options
    )


class Office:
    """A lead, a compiled sub-agent, and `depth` levels under that. The last plays `turns`."""

    def __init__(self, depth, turns=(SEND,), own=(), **harness):
        self.sent = []

        @tool
        def send_email(to: str) -> str:
            """Sends an email."""
            self.sent.append(to)
            return "sent"

        self.tool = send_email
        self.model = plays(*turns, "done")
        if depth == 0:
            middleware = [Harness(middleware=own, **harness)]
            self.child = create_agent(self.model, [send_email], middleware=middleware)
            return
        boss = plays(task(agent="mailer"), "done")
        specs = [worker(self.model, send_email, name="mailer"), worker(boss)]
        middleware = [Harness(subagents=only(*specs, max_depth=2), middleware=own, **harness)]
        self.child = create_agent(
            boss if depth == 1 else plays(task(), "done"), middleware=middleware
        )

    def lead(self, rule=RULE, place="inside", **options):
        approvals, ours = HumanInTheLoopMiddleware(rule, **options), only(compiled(self.child))
        middleware = {
            "inside": lambda: [Harness(subagents=ours, middleware=[approvals])],
            "outside": lambda: [Harness(subagents=ours), approvals],
            "alone": lambda: [ours, approvals],
        }[place]()
        return create_agent(plays(task(), "done"), middleware=middleware, **saving())

    def results(self):
        return [m.text for m in self.model.requests[-1].messages if isinstance(m, ToolMessage)]


EDIT = {"name": "send_email", "args": {"to": "team"}}
DECISIONS = [
    (decide("approve"), ["boss"], "sent"),
    (decide("edit", edited_action=EDIT), ["team"], "sent"),
    (decide("reject", message="Not now."), [], "Not now."),
    pytest.param(
        decide("respond", message="I told her."), [], "I told her.", marks=features.responses
    ),
]
every_depth = pytest.mark.parametrize("depth", [0, 1, 2])


@every_depth
@pytest.mark.parametrize("place", ["inside", "outside", "alone"])
@pytest.mark.parametrize(("answer", "sent", "result"), DECISIONS)
def test_each_decision_holds(run, depth, place, answer, sent, result):
    office = Office(depth)
    agent = office.lead(place=place)
    (asked,) = run(agent, GO, THREAD)["__interrupt__"]
    assert asked.value["action_requests"][0]["args"] == {"to": "boss"}
    assert asked.value["subagent"]["name"] == ("mailer" if depth else "worker")
    assert office.sent == []
    state = run(agent, Command(resume=answer), THREAD)
    assert "__interrupt__" not in state
    assert office.sent == sent
    assert result in office.results()[0]
    assert RunReport.from_state(state).total_tokens == 220 * (depth + 2)


@every_depth
@features.conditional_approvals
def test_when_decides_which_calls_are_asked_about(run, depth):
    office = Office(depth, [[SEND, tool_call("send_email", to="me")]])
    rule = {"allowed_decisions": ["approve"], "when": lambda r: r.tool_call["args"]["to"] != "me"}
    agent = office.lead({"send_email": rule})
    state = run(agent, GO, THREAD)
    assert (len(state["__interrupt__"]), office.sent) == (1, ["me"])
    run(agent, resume(state, decide("approve")), THREAD)
    assert office.sent == ["me", "boss"]


@every_depth
def test_nobody_is_asked_twice(run, depth):
    office = Office(depth, own=[HumanInTheLoopMiddleware(RULE)])
    agent = office.lead()
    run(agent, GO, THREAD)
    state = run(agent, Command(resume=decide("edit", edited_action=EDIT)), THREAD)
    assert ("__interrupt__" in state, office.sent) == (False, ["team"])


@every_depth
@features.conditional_approvals
def test_a_childs_own_rule_cannot_loosen_the_leads(run, depth):
    never = {"send_email": {"allowed_decisions": ["approve"], "when": lambda request: False}}
    office = Office(depth, own=[HumanInTheLoopMiddleware(never)])
    assert "__interrupt__" in run(office.lead(), GO, THREAD)


@every_depth
def test_a_harness_with_no_guards_is_held_too(run, depth):
    office = Office(depth, **NO_GUARDS)
    assert "__interrupt__" in run(office.lead(), GO, THREAD)


@every_depth
def test_one_answer_does_not_cover_the_next_call(run, depth):
    office = Office(depth, [SEND, SEND])
    agent = office.lead()
    run(agent, GO, THREAD)
    state = run(agent, Command(resume=decide("approve")), THREAD)
    assert office.sent == ["boss"]
    run(agent, resume(state, decide("reject")), THREAD)
    assert office.sent == ["boss"]


@every_depth
@features.per_call_approvals
def test_middleware_that_asks_for_each_call(run, depth):
    office = Office(depth)
    agent = office.lead(interrupt_mode="per_call")
    assert run(agent, GO, THREAD)["__interrupt__"][0].value["type"] == "tool_approval"
    run(agent, Command(resume={"type": "edit", "edited_action": EDIT}), THREAD)
    assert office.sent == ["team"]


@every_depth
def test_the_guards_judge_an_edited_call(run, depth):
    office = Office(depth, permissions={"deny": ["send_email"]})
    agent = office.lead()
    run(agent, GO, THREAD)
    run(agent, Command(resume=decide("edit", edited_action=EDIT)), THREAD)
    assert office.sent == []


@every_depth
@pytest.mark.parametrize("rule", ["deny", "ask"])
def test_the_leads_permissions_hold(run, depth, rule):
    office = Office(depth)
    harness = Harness(subagents=only(compiled(office.child)), permissions={rule: ["send_email"]})
    agent = create_agent(plays(task(), "done"), middleware=[harness], **saving())
    state = run(agent, GO, THREAD)
    assert ("__interrupt__" in state, office.sent) == (rule == "ask", [])


@pytest.mark.parametrize("between", ["built", "compiled"])
def test_the_rule_reaches_a_compiled_agent_at_any_depth(run, between):
    office = Office(1)
    inner, boss = compiled(office.child, name="inner"), plays(task(agent="inner"), "done")
    if between == "built":
        ours = only(worker(boss, interrupt_on={}), inner, max_depth=2)
    else:
        ours = only(compiled(create_agent(boss, middleware=[only(inner)])))
    middleware = [Harness(subagents=ours), HumanInTheLoopMiddleware(RULE)]
    agent = create_agent(plays(task(), "done"), middleware=middleware, **saving())
    run(agent, GO, THREAD)
    assert office.sent == []
    state = run(agent, Command(resume=decide("approve")), THREAD)
    assert ("__interrupt__" in state, office.sent) == (False, ["boss"])


@every_depth
def test_new_input_over_the_pause_keeps_the_usage(run, depth):
    agent = Office(depth).lead()
    run(agent, GO, THREAD)
    report = RunReport.from_state(run(agent, "again", THREAD))
    assert report.thread_tokens - report.total_tokens == 110 * (depth + 2)


@every_depth
def test_in_a_deep_agent(run, depth):
    deepagents = pytest.importorskip("deepagents", exc_type=ImportError)
    office = Office(depth)
    agent = deepagents.create_deep_agent(
        plays(task(), "done"),
        middleware=[Harness(subagents=only(compiled(office.child)), pii_redaction=False)],
        interrupt_on=RULE,
        **saving(),
    )
    run(agent, GO, THREAD)
    assert office.sent == []
    run(agent, Command(resume=decide("approve")), THREAD)
    assert office.sent == ["boss"]


@pytest.mark.parametrize("build", [own_graphs.by_hand, own_graphs.react])
def test_a_graph_of_ones_own_as_the_child(run, build):
    office = Office(0, [[SEND, tool_call("send_email", to="me")]])
    office.child = build(Harness(), office.model, [office.tool])
    agent = office.lead()
    state = run(agent, GO, THREAD)
    decisions = {"boss": decide("edit", edited_action=EDIT), "me": decide("reject")}
    while asked := state.get("__interrupt__"):
        answer = decisions.pop(asked[0].value["action_requests"][0]["args"]["to"])
        state = run(agent, Command(resume={asked[0].id: answer}), THREAD)
    assert (decisions, office.sent) == ({}, ["team"])
