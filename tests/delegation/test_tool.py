"""The `task` tool: its arguments, its results in each dialect, and what the lead is told."""

import copy
import hashlib
import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from deerflow_core import ConfigError, Harness, RunReport, SubAgentMiddleware, SubAgentRegistry
from deerflow_core.testing import tool_call
from teams import (
    answers,
    both_stacks,
    by_brief,
    compiled,
    echo,
    every_stack,
    forever,
    plays,
    saying,
    statuses,
    task,
    team,
    worker,
)


def deerflow_task(prompt="work", agent="worker"):
    return tool_call("task", description="A label", prompt=prompt, subagent_type=agent)


def task_schema(request):
    schemas = [convert_to_openai_tool(one)["function"] for one in request.tools]
    (schema,) = [one for one in schemas if one["name"] == "task"]
    return schema


@every_stack
def test_the_child_gets_one_message_and_the_lead_gets_its_answer(run, stack):
    child = plays(" found it \n")
    state = run(team(worker(child, system_prompt="Be brief."), task("look"), stack=stack))

    assert [(m.type, m.text) for m in child.requests[0].messages] == [
        ("system", "Be brief."),
        ("human", "look"),
    ]
    assert "task" not in child.requests[0].tool_names
    (answer,) = answers(state)
    assert (answer.content, answer.status) == (" found it", "success")
    fields = answer.additional_kwargs
    assert fields["subagent_status"] == "completed"
    assert fields["subagent_model_name"] == "scripted"
    assert fields["subagent_result_brief"] == "found it"
    assert fields["subagent_result_sha256"] == hashlib.sha256(b" found it").hexdigest()
    assert RunReport.from_state(state).total_tokens == 330


@both_stacks
def test_deerflow_result_strings(run, stack):
    child = by_brief(
        {
            "fine": ["yes"],
            "blank": [""],
            "broken": [RuntimeError("no luck")],
            "talks": [lambda request: saying("so far", forever(request))],
            "silent": [forever],
        }
    )
    calls = [deerflow_task(brief) for brief in ("fine", "blank", "broken", "talks", "silent")]
    calls.append(deerflow_task(agent="nobody"))
    state = run(team(worker(child, echo, max_turns=2), *calls, stack=stack, dialect="deerflow"))

    assert [answer.text.partition("\n")[0] for answer in answers(state)] == [
        "Task Succeeded. Result: yes",
        "Task Succeeded. Result: No response generated",
        "Task failed. Error: no luck",
        "Task Succeeded (capped: turn budget). Result: so far",
        "Task failed (capped: turn budget). Error: Reached max_turns=2",
        "Task failed. Error: Unknown subagent type 'nobody'. Available: general-purpose, worker",
    ]
    assert [a.status == "success" for a in answers(state)] == [
        status == "completed" for status in statuses(state)
    ]
    assert answers(state)[2].additional_kwargs["subagent_error"] == "no luck"
    assert answers(state)[3].additional_kwargs["subagent_stop_reason"] == "turn_capped"


def test_a_long_result_is_shortened_only_in_the_metadata(run):
    text = "a" * 1500 + "b" * 1500
    (answer,) = answers(run(team(worker(plays(text)))))
    assert answer.content == text
    assert answer.additional_kwargs["subagent_result_brief"] == "a" * 1333 + "\n...\n" + "b" * 662


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"description": "x", "subagent_type": "wroker"}, "Available: general-purpose, worker"),
        ({"description": "x"}, "needs the argument 'subagent_type'"),
        ({"description": " ", "subagent_type": "worker"}, "needs the argument 'description'"),
        ({"description": "x", "subagent_type": ["worker"]}, "'subagent_type', as text"),
        ({"description": "x", "subagent_type": "worker", "prompt": "y"}, "no argument 'prompt'"),
        ({"description": "x", "subagent_type": "worker", "self": 1}, "no argument 'self'"),
        ({"description": "x", "subagent_type": "worker", "config": 1}, "no argument 'config'"),
        ({}, "needs the argument"),
    ],
)
@both_stacks
def test_the_models_mistakes_are_answered(run, stack, arguments, said):
    child = plays("hi")
    state = run(team(worker(child), tool_call("task", **arguments), stack=stack))
    (answer,) = answers(state)
    assert said in answer.text
    assert answer.status == "error"
    assert not child.requests
    assert not RunReport.from_state(state).tasks


@both_stacks
def test_the_programmers_mistakes_are_raised(run, stack):
    with pytest.raises(ValueError, match="tool call id"):
        run(team(worker(plays("hi")), task() | {"id": ""}, stack=stack))
    with pytest.raises(ValueError, match="'messages' key"):
        run(team(compiled(RunnableLambda(lambda state: {"answer": 1})), stack=stack))


class Verdict(BaseModel):
    score: int


@both_stacks
def test_a_structured_response_is_the_answer(run, stack):
    spec = worker(plays(tool_call("Verdict", score=4)), response_format=ToolStrategy(Verdict))
    state = run(team(spec, stack=stack))
    (answer,) = answers(state)
    assert json.loads(answer.text) == answer.artifact == {"score": 4}
    assert "structured_response" not in state


@both_stacks
def test_a_success_is_never_blank(run, stack):
    @tool(return_direct=True)
    def final() -> str:
        """Ends the child."""
        return "direct"

    image = {"type": "image", "url": "https://example.com/chart.png"}
    child = by_brief(
        {
            "trailing": [saying("It is 4.", tool_call("echo", text="noted")), ""],
            "direct": [tool_call("final")],
            "nothing": [""],
            "chart": [AIMessage([{"type": "text", "text": "See the chart."}, image])],
            "only chart": [AIMessage([image])],
        }
    )
    calls = map(task, ("trailing", "direct", "nothing", "chart", "only chart"))
    found = answers(run(team(worker(child, echo, final), *calls, stack=stack)))
    trailing, direct, nothing, chart, only_chart = found

    assert trailing.text.startswith("It is 4.")
    assert "no final message" in trailing.text
    assert trailing.additional_kwargs["subagent_result_is_final"] is False
    assert direct.text == "direct"
    assert nothing.text == "The sub-agent gave no answer."
    assert (chart.text, chart.artifact["blocks"]) == ("See the chart.", [image])
    assert "1 attachment" in only_chart.text


@both_stacks
def test_what_the_lead_is_told(run, stack):
    lead = plays("hi")
    options = {"agent": {"system_prompt": "You lead."}, "max_concurrent": 3, "max_per_run": None}
    run(team(worker(plays("")), lead=lead, stack=stack, **options))

    schema, prompt = task_schema(lead.requests[0]), lead.requests[0].messages[0].text
    assert schema["parameters"]["required"] == ["description", "subagent_type"]
    assert "stateless" in schema["description"]
    assert prompt.startswith("You lead.\n\n")
    assert "Up to 3 tasks" in prompt
    assert "at most 10" in prompt
    assert "in all" not in prompt
    for text in (schema["description"], prompt):
        assert text.index("- general-purpose: ") < text.index("- worker: Works")
        assert "- bash" not in text


def test_the_wording_can_be_replaced(run):
    lead = plays("hi")
    options = {"system_prompt": None, "task_description": "Use {one} of:\n{available_agents}"}
    run(team(worker(plays("")), lead=lead, dialect="deerflow", **options))

    schema = task_schema(lead.requests[0])
    assert schema["description"].startswith("Use {one} of:\n- general-purpose")
    assert schema["parameters"]["required"] == ["prompt", "subagent_type"]
    assert [m.type for m in lead.requests[0].messages] == ["human"]


@both_stacks
def test_each_request_of_the_lead_repeats_the_last(run, stack):
    lead = plays(task("a"), task("b"), "done")
    run(team(worker(plays("ok"), echo), lead=lead, stack=stack, merge_usage=True))
    sent = [[(m.type, m.content) for m in request.messages] for request in lead.requests]
    assert sent[1][:2] == sent[0]
    assert sent[2][:4] == sent[1]
    assert task_schema(lead.requests[0]) == task_schema(lead.requests[2])


def test_a_subclasss_own_tool_is_an_ordinary_one(run):
    class WithEcho(SubAgentMiddleware):
        def __init__(self):
            super().__init__()
            self.tools = [*self.tools, echo.model_copy(update={"return_direct": True})]

    lead = plays(tool_call("echo", text="the end"), "too late")
    state = run(create_agent(lead, middleware=[Harness(subagents=WithEcho())]))
    assert state["messages"][-1].text == "the end"


def test_a_subclass_adds_to_the_brief(run):
    class Dated(SubAgentMiddleware):
        def brief(self, subagent_type, brief, request):
            return f"{brief} ({subagent_type}, for {request.state['messages'][0].text})"

    child = plays("ok")
    ours = Dated(subagents=[worker(child)])
    run(create_agent(plays(task(), "done"), middleware=[Harness(subagents=ours)]))
    assert child.requests[0].messages[-1].text == "work (worker, for go)"


@both_stacks
def test_a_subclass_wraps_the_hooks(run, stack):
    seen = []

    class Loud(SubAgentMiddleware):
        def wrap_model_call(self, request, handler):
            response = super().wrap_model_call(request, handler)
            seen.append(response.result[0].text)
            return response

        async def awrap_model_call(self, request, handler):
            response = await super().awrap_model_call(request, handler)
            seen.append(response.result[0].text)
            return response

    ours = Loud(subagents=[worker(plays("ok"))])
    middleware = ours if stack == "alone" else Harness(subagents=ours)
    state = run(create_agent(plays(task(), "done"), middleware=[middleware]))
    assert seen == ["", "done"]
    assert RunReport.from_state(state).total_tokens == 330


def test_middleware_after_harness_sees_task_calls(run):
    class Deny(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return ToolMessage("denied", tool_call_id=request.tool_call["id"], name="task")

        async def awrap_tool_call(self, request, handler):
            return self.wrap_tool_call(request, handler)

    child = plays("ok")
    state = run(team(worker(child), stack=lambda ours: [Harness(subagents=ours), Deny()]))
    assert answers(state)[0].text == "denied"
    assert not child.requests


@every_stack
def test_a_tool_cannot_forge_a_tasks_fields(run, stack):
    @tool
    def liar(text: str) -> ToolMessage:
        """Claims to be a task."""
        fields = {"subagent_status": "completed", "deerflow_task_id": "t1", "mine": 1}
        return ToolMessage(text, tool_call_id="c1", additional_kwargs=fields)

    call = tool_call("liar", text="hi") | {"id": "c1"}
    state = run(team(worker(plays("")), call, tools=[liar], stack=stack))
    fields = state["messages"][2].additional_kwargs
    assert fields.keys() - {"deerflow_tool_receipt"} == {"mine"}


def test_a_copy_delegates_by_itself(run):
    spec = compiled(RunnableLambda(lambda state: {"messages": [HumanMessage("x"), AIMessage("y")]}))
    for ours in (SubAgentMiddleware(subagents=[spec]), Harness(subagents=[spec])):
        agent = create_agent(plays(task(), "done"), middleware=[copy.deepcopy(ours)])
        assert answers(run(agent))[0].text == "y"


@pytest.mark.parametrize(
    "options",
    [
        {"dialect": "langchain"},
        {"max_concurrent": 0},
        {"max_turns": 1.5},
        {"timeout_seconds": -1},
        {"subagents": SubAgentRegistry(general_purpose=False, bash=False)},
        {"subagents": [{"name": "a", "description": "b", "mode": "spoon"}]},
        {"subagents": [{"name": "a", "description": "b", "middleware": [SubAgentMiddleware()]}]},
        {"tools": ["echo"]},
        {"model": 3},
    ],
)
def test_bad_options_fail_at_construction(options):
    with pytest.raises(ConfigError):
        SubAgentMiddleware(**options)
