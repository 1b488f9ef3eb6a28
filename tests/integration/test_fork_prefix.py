"""A fork's requests extend its parent's last one, through the providers' own clients."""

import itertools
import json
import re
from contextlib import closing

import pytest
from deepagents import create_deep_agent
from deepagents.backends import StateBackend
from deepagents.middleware import SummarizationMiddleware as DeepSummarization
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.graph import MessagesState
from langgraph.types import Command
from pydantic import BaseModel

from deerflow_core import Harness, RunReport, SubAgentMiddleware
from deerflow_core.testing import ScriptedModel
from fake_anthropic import Messages
from fake_openai import Completions, Responses
from fake_provider import Reply, call
from own_graphs import loop, model_node
from teams import STACKS, THREAD, answers, every_stack, saving, statuses

EMAIL = "maria.keller@fastmail.com"
SECRET = "hV7q" + "Lm2Xw9Tz4Rb8"
PROMPT = f"You work for boss@fastmail.com. The database has password={SECRET} for you."
FORK = {"name": "twin", "description": "Helps", "mode": "fork", "system_prompt": "Be terse."}
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


@pytest.fixture(params=[Completions, Responses, Messages])
def provider(request):
    with closing(request.param()) as server:
        yield server
    assert server.rejections == []
    assert server.script == []


@pytest.fixture
def bash(ran):
    @tool
    def bash(command: str) -> str:
        """Runs a command."""
        ran.append(command)
        if command.startswith("cat"):
            lines = int(command.split()[1])
            return "".join(f"{command}, line {n}: sent to {EMAIL}\n" for n in range(lines))
        return command.removeprefix("echo ") if command.startswith("echo") else f"owner: {EMAIL}"

    return bash


class Adds(AgentMiddleware):
    """Adds to the system prompt, the tools and the messages of each request."""

    def __init__(self, word):
        self.word = word
        self.extra = StructuredTool.from_function(lambda: "", name=word, description="Extra")

    @property
    def name(self):
        return self.word

    def _added(self, request):
        blocks = [
            *request.system_message.content_blocks,
            {"type": "text", "text": f"<{self.word}>"},
        ]
        return request.override(
            system_message=SystemMessage(blocks),
            tools=[*request.tools, self.extra],
            messages=[HumanMessage(f"({self.word})"), *request.messages],
        )

    def wrap_model_call(self, request, handler):
        return handler(self._added(request))

    async def awrap_model_call(self, request, handler):
        return await handler(self._added(request))


def sh(command):
    return call("bash", command=command)


def fork(brief="Check it."):
    return call("task", subagent_type="twin", description=brief)


def settings_of(request):
    return {k: v for k, v in request.body.items() if k not in ("messages", "input")}


def assert_forked(requests):
    """The first of `requests` is the parent's, and the others are its fork's."""
    assert len(requests) > 1
    for earlier, later in itertools.pairwise(requests):
        assert later.prompt[: len(earlier.prompt)] == earlier.prompt
        assert later.extends(earlier)
        assert json.dumps(settings_of(later)) == json.dumps(settings_of(earlier))
    assert len(requests[1].prompt) == len(requests[0].prompt) + 1
    assert "Be terse." in requests[1].last
    assert "Check it." in requests[1].last


def play(run, provider, build, before, own=(), *, resumes=False):
    """The lead takes the turns in `before`, and forks. Returns the state and what was forked.

    With `resumes`, the `task` call waits for approval, and a new agent carries on.
    """
    own = [*own] or [sh("ls"), "Checked."]
    provider.script += [*before, fork(), *own, "Done."]
    saver = saving()

    def agent():
        asking = [HumanInTheLoopMiddleware({"task": True})] if resumes else []
        return build(provider.play(), asking, saver)

    state = run(agent(), f"Write to {EMAIL}.", THREAD)
    if resumes:
        state = run(agent(), APPROVE, THREAD)
    assert statuses(state) == ["completed"]
    forked = provider.requests[len(before) : -1]
    assert_forked(forked)
    return state, forked


def under_harness(tools, *, outer=(), inner=(), shared=(), host=create_agent, agent=(), **options):
    def build(model, asking, saver):
        harness = Harness(model=model, subagents=[FORK], middleware=[*shared, *asking], **options)
        return host(
            harness.pii_redaction.protect(model) if host is create_deep_agent else model,
            tools,
            system_prompt=PROMPT,
            middleware=[*outer, harness, *inner],
            **saver | dict(agent),
        )

    return build


resuming = pytest.mark.parametrize("resumes", [False, True], ids=["at once", "resumed"])


@every_stack
def test_in_every_stack(run, provider, bash, stack):
    def build(model, asking, saver):
        middleware = STACKS[stack](SubAgentMiddleware(subagents=[FORK]))
        return create_agent(model, [bash], system_prompt=PROMPT, middleware=middleware)

    state, _ = play(run, provider, build, [sh("whoami")])
    assert answers(state)[0].text == "Checked."
    assert RunReport.from_state(state).usage.total_tokens == provider.billed


@resuming
@pytest.mark.parametrize("host", [create_agent, create_deep_agent])
def test_placeholders_and_stored_outputs_work_in_the_fork(run, provider, bash, ran, host, resumes):
    def use(request):
        secret = re.search(r"password=(\[\w+\])", request.text)[1]
        address = re.search(r"Write to (\S+\])", request.text)[1]
        return sh(f"login {secret} {address}")

    def read(request):
        return call(
            "read_output", ref=re.search(r"stored as (\w+)", request.text)[1], start_line=700
        )

    build = under_harness([bash], host=host)
    _, forked = play(run, provider, build, [sh("cat 900")], [use, read, "Ok."], resumes=resumes)
    assert ran[-1] == f"login {SECRET} {EMAIL}"
    assert "line 700: sent to [EMAIL_" in forked[-1].last
    assert not any(EMAIL in one.text or SECRET in one.text for one in provider.requests)


@resuming
def test_evictions_notices_and_receipts_stay_as_they_were(run, provider, bash, resumes):
    build = under_harness([bash], context={"limit": 6000}, receipts={"cite": "all"})
    before = [*(sh(f"cat {n}") for n in range(100, 105)), *[sh("pwd")] * 3]

    def cite(request):
        return "Seen " + re.findall(r"\[r\w+ bash\]", request.text)[0]

    state, forked = play(run, provider, build, before, [cite], resumes=resumes)
    guards = RunReport.from_state(state).guards
    assert guards["context"]["evicted"]
    assert guards["loops"]["warned"]
    assert forked[1].text.count("Citations are checked") == 1
    execution = answers(state)[0].additional_kwargs["deerflow_execution"]
    assert (len(execution["cited"]), execution["bad_citations"], execution["calls"]) == (1, [], {})


@resuming
def test_a_value_that_was_learned_late_does_not_change_earlier_messages(
    run, provider, bash, resumes
):
    word = "Zk4" + "pQ9wXm27"
    before = [sh(f"echo {word}"), sh(f"echo password={word}")]
    _, forked = play(
        run, provider, under_harness([bash]), before, [sh(f"echo {word}"), "Ok."], resumes=resumes
    )
    assert word in forked[0].text
    assert word not in forked[-1].last


@resuming
def test_middleware_adds_nothing_twice(run, provider, bash, resumes):
    caching = AnthropicPromptCachingMiddleware(unsupported_model_behavior="ignore")
    build = under_harness(
        [bash],
        outer=[Adds("outer")],
        shared=[Adds("shared"), TodoListMiddleware()],
        inner=[Adds("inner"), caching],
    )
    _, forked = play(run, provider, build, [sh("pwd")], resumes=resumes)
    for word in ("outer", "shared", "inner"):
        assert forked[-1].text.count(f"<{word}>") == forked[-1].text.count(f"({word})") == 1
    assert ("cache_control" in forked[-1].text) == isinstance(provider, Messages)


@resuming
def test_caching_middleware_that_the_fork_inherits(run, provider, bash, resumes):
    caching = AnthropicPromptCachingMiddleware(unsupported_model_behavior="ignore")
    play(run, provider, under_harness([bash], shared=[caching]), [], resumes=resumes)


@resuming
@pytest.mark.parametrize("kind", ["langchain", "deepagents"])
@pytest.mark.parametrize("place", ["outer", "shared"])
def test_a_summary_is_inherited(run, bash, kind, place, resumes):
    options = {"trigger": ("messages", 9), "keep": ("messages", 2)}
    writer = ScriptedModel(lambda request: "All that happened.")
    summariser = (
        SummarizationMiddleware(writer, **options)
        if kind == "langchain"
        else DeepSummarization(writer, backend=StateBackend(), **options)
    )
    with closing(Completions()) as provider:
        build = under_harness([bash], **{place: [summariser]})
        _, forked = play(run, provider, build, [sh(f"echo {n}") for n in range(4)], resumes=resumes)
    assert forked[-1].text.count("All that happened.") == 1
    assert "echo 0" not in forked[-1].text


class Verdict(BaseModel):
    """The outcome."""

    text: str


@resuming
@pytest.mark.parametrize("strategy", [ToolStrategy, ProviderStrategy])
def test_a_fork_answers_in_its_parents_format(run, bash, strategy, resumes):
    def answer(text):
        return (
            call("Verdict", text=text) if strategy is ToolStrategy else json.dumps({"text": text})
        )

    saver = saving()
    build = under_harness([bash], agent={"response_format": strategy(Verdict)})
    asking = [HumanInTheLoopMiddleware({"task": True})] if resumes else []
    with closing(Completions()) as provider:
        model = provider.play(fork(), sh("ls"), answer("fork"), answer("lead"))
        state = run(build(model, asking, saver), f"Write to {EMAIL}.", THREAD)
        if resumes:
            state = run(build(model, asking, saver), APPROVE, THREAD)
    assert_forked(provider.requests[:3])
    assert json.loads(answers(state)[0].text) == {"text": "fork"}
    assert state["structured_response"] == Verdict(text="lead")


def test_several_forks_in_one_reply_each_extend_the_parent(run, provider, bash):
    forks = Reply(calls=[fork(f"Check it. Part {n}").calls[0] for n in range(3)])
    model = provider.play(sh("pwd"), forks, *["Checked."] * 3, "Done.")
    state = run(under_harness([bash])(model, [], {}))
    assert statuses(state) == ["completed"] * 3
    for request in provider.requests[2:5]:
        assert_forked([provider.requests[1], request])
        assert request.text.count("Part ") == 1


def test_a_fork_that_pauses_goes_on_from_its_own_requests(run, provider, bash, ran):
    def use(request):
        return sh("login " + re.search(r"password=(\[\w+\])", request.text)[1])

    provider.script += [sh("cat 900"), fork(), call("pause"), use, "Checked.", "Done."]
    pause = StructuredTool.from_function(lambda: "Go.", name="pause", description="Pauses")
    build, saver = under_harness([bash, pause]), saving()
    for given in ("Go.", APPROVE):
        asking = [HumanInTheLoopMiddleware({"pause": True})]
        state = run(build(provider.play(), asking, saver), given, THREAD)
        assert given is APPROVE or SECRET not in str(list(saver["checkpointer"].list(None)))
    assert_forked(provider.requests[1:-1])
    assert ran[-1] == f"login {SECRET}"
    assert RunReport.from_state(state).usage.total_tokens == provider.billed


@resuming
def test_in_a_graph_of_the_users_own(run, provider, bash, resumes):
    def build(model, asking, saver):
        harness = Harness(model=model, subagents=[FORK])
        bound = harness.wrap_model(model).bind_tools([bash], parallel_tool_calls=False)
        think = model_node((lambda messages: [SystemMessage(PROMPT), *messages]) | bound)
        schema = harness.extend_state(MessagesState)
        pauses = ["act"] if resumes else []
        return loop(schema, think, harness.tool_node([bash]), interrupt_before=pauses, **saver)

    provider.script += [sh("pwd"), fork(), sh("ls"), "Checked.", "Done."]
    saver = saving()
    for given in [f"Write to {EMAIL}.", *[None, None] * resumes]:
        run(build(provider.play(), [], saver), given, THREAD)
    assert_forked(provider.requests[1:-1])


@resuming
def test_in_the_background_and_with_a_follow_up(run, provider, bash, ran, resumes):
    def lead_or_fork(request):
        if "You are now a fork" not in request.text:
            return next(leads)(request)
        forked.append(request)
        return next(forks)

    def follow_up(request):
        task_id = re.search(r"\bt[0-9a-f]{15}\b", request.text)[0]
        return call("update_async_task", task_id=task_id, message="And then?")

    def once_told(answer, turn):
        """Waits, unless the answer has come already."""

        def take(request):
            if answer in request.text:
                return turn(request)
            nonlocal leads
            leads = itertools.chain([take], leads)
            return call("wait_async_tasks")

        return take

    def start(request):
        forked.append(request)
        return call("start_async_task", subagent_type="twin", description="Check it.")

    forked, forks = [], iter([sh("ls"), "FIRST", "SECOND"])
    leads = iter([start, once_told("FIRST", follow_up), once_told("SECOND", lambda _: "Done.")])
    provider.script += [lead_or_fork] * 20
    saver = saving()
    for given in [f"Write to {EMAIL}.", *[APPROVE] * resumes]:
        model, asking = provider.play(), [HumanInTheLoopMiddleware({"bash": resumes})]
        ours = SubAgentMiddleware(subagents=[FORK], background=True)
        middleware = [Harness(model=model, subagents=ours, middleware=asking)]
        agent = create_agent(model, [bash], system_prompt=PROMPT, middleware=middleware, **saver)
        state = run(agent, given, THREAD)
    provider.script.clear()
    assert (state["messages"][-1].text, ran, len(forked)) == ("Done.", ["ls"], 4)
    assert_forked(forked)
    assert forked[-1].text.count("You are now a fork") == 1
    assert RunReport.from_state(state).usage.total_tokens == provider.billed
