"""Streamed tokens: restored on request, and redacted where the model's output is."""

import asyncio
import functools
import json
import operator
import random

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from pydantic import BaseModel

import features
from deerflow_core import (
    Harness,
    PIIBlockedError,
    PIIRedactionMiddleware,
    Redactor,
    SubAgent,
    restore_stream,
)
from deerflow_core.testing import ScriptedModel, tool_call
from pii_agents import ANA, CARD, RUI, TOKEN, build, everything, placeholders, recorder, seen


def restored(run, agent, text, **options):
    given, options = {"messages": [("user", text)]}, {"stream_mode": "messages"} | options
    if run.mode == "sync":
        return list(restore_stream(agent.stream(given, **options)))

    async def collect():
        return [item async for item in restore_stream(agent.astream(given, **options))]

    return asyncio.run(collect())


def replies(pairs):
    """Each streamed reply, put together."""
    by_id = {}
    for message, _ in pairs:
        if isinstance(message, AIMessage):
            by_id.setdefault(message.id, []).append(message)
    return [functools.reduce(operator.add, pieces) for pieces in by_id.values()]


def echo(request):
    return f"To {seen(request, 'EMAIL')} with {seen(request, 'SECRET')} [EMA"


@pytest.mark.parametrize("harness", [False, True])
@pytest.mark.parametrize(
    ("options", "pairs"),
    [
        ({}, list),
        ({"subgraphs": True}, lambda items: [pair for _, pair in items]),
        ({"version": "v2"}, lambda items: [item["data"] for item in items]),
        (
            {"stream_mode": ["updates", "messages"], "subgraphs": True},
            lambda items: [data for _, mode, data in items if mode == "messages"],
        ),
    ],
)
def test_tokens_are_restored_in_every_form_of_stream(run, harness, options, pairs):
    agent, model = build([echo], harness=harness)
    chunks = pairs(restored(run, agent, f"{ANA} {TOKEN}", **options))
    (reply,) = replies(chunks)
    assert reply.text == f"To {ANA} with {seen(model.requests[0], 'SECRET')} [EMA"
    assert [chunk.chunk_position for chunk, _ in chunks] == [None] * (len(chunks) - 1) + ["last"]
    assert chunks[0][0].text == "To " and chunks[0][1]["langgraph_node"] == "model"


@pytest.mark.parametrize("restore_streams", [False, True])
def test_without_the_helper_the_option_decides(run, restore_streams):
    agent, _ = build([echo, echo], restore_streams=restore_streams)
    restored(run, agent, f"{ANA} {TOKEN}")
    (reply,) = replies(run.stream(agent, f"{ANA} {TOKEN}", stream_mode="messages"))
    assert (ANA in reply.text) == restore_streams and TOKEN not in reply.text


def test_a_model_that_does_not_stream_is_restored_too(run):
    send, _ = recorder()
    script = [lambda r: tool_call("send", value=seen(r, "EMAIL")), echo]
    model = ScriptedModel(script, disable_streaming=True)
    agent = create_agent(model, [send], middleware=[PIIRedactionMiddleware()])
    call, answer = replies(restored(run, agent, f"{ANA} {TOKEN}"))
    assert call.tool_calls[0]["args"] == {"value": ANA} and answer.text.startswith(f"To {ANA} ")


def test_sub_agents_tokens_are_restored(run):
    child = ScriptedModel(lambda request: f"child {seen(request, 'EMAIL')}")
    spec = SubAgent(name="helper", description="Helps", system_prompt="Help", model=child)

    def delegate(request):
        briefs = placeholders(request.text)
        return [tool_call("task", description=brief, subagent_type="helper") for brief in briefs]

    lead = ScriptedModel([delegate, lambda request: f"lead {seen(request, 'EMAIL')}"])
    agent = create_agent(lead, middleware=[Harness(subagents=[spec])])
    items = restored(run, agent, f"{ANA} {RUI}", subgraphs=True)
    texts = {reply.text for reply in replies(pair for _, pair in items)}
    assert texts == {"", f"child {ANA}", f"child {RUI}", f"lead {ANA}"}


def test_a_retried_call_is_edited_once(run):
    model = ScriptedModel([ConnectionError(), lambda r: f"{seen(r, 'EMAIL')} {RUI}"])
    retry = ModelRetryMiddleware(initial_delay=0, jitter=False, retry_on=(ConnectionError,))
    agent = create_agent(model, middleware=[retry, PIIRedactionMiddleware(redact_output=True)])
    assert [reply.text for reply in replies(restored(run, agent, ANA))] == [
        f"{ANA} [REDACTED_EMAIL]"
    ]


def test_leaving_the_helper_closes_the_stream():
    agent, _ = build([echo])
    stream = agent.stream({"messages": [("user", f"{ANA} {TOKEN}")]}, stream_mode="messages")
    wrapped = restore_stream(stream)
    next(wrapped)
    wrapped.close()
    assert next(stream, None) is None


@pytest.mark.parametrize("given", [[], {"messages": []}, "text", None])
def test_the_helper_refuses_what_has_already_run(given):
    with pytest.raises(TypeError, match="before it is read"):
        restore_stream(given)


class Provider(ScriptedModel):
    """Streams reasoning, text and a call as a provider's client does, cut at random."""

    style: str
    seed: int

    def _stream(self, messages, stop=None, run_manager=None, **options):
        reply = self._generate(messages, **options).generations[0].message
        rng = random.Random(self.seed)

        def pieces(text):
            while text:
                cut = rng.randrange(1, 9)
                yield text[:cut]
                text = text[cut:]

        def chunk(blocks, extra, **fields):
            if self.style == "blocks":
                return AIMessageChunk([blocks], **fields)
            return AIMessageChunk(extra.pop("content", ""), additional_kwargs=extra, **fields)

        chunks = [
            chunk({"type": "thinking", "thinking": p, "index": 0}, {"reasoning_content": p})
            for p in pieces(reply.text)
        ]
        chunks.append(chunk({"type": "thinking", "signature": "signed", "index": 0}, {}))
        for p in pieces(reply.text):
            chunks.append(chunk({"type": "text", "text": p, "index": 1}, {"content": p}))
        for call in reply.tool_calls:
            head = {"name": call["name"], "id": call["id"], "index": 2}
            block = head | {"type": "tool_use", "input": {}}
            chunks.append(chunk(block, {}, tool_call_chunks=[head | {"args": ""}]))
            for p in pieces(json.dumps(call["args"])):
                block = {"type": "input_json_delta", "partial_json": p, "index": 2}
                raw = {"tool_calls": [{"index": 2, "function": {"arguments": p}}]}
                chunks.append(chunk(block, raw, tool_call_chunks=[{"args": p, "index": 2}]))
        yield from (ChatGenerationChunk(message=one) for one in chunks)

    async def _astream(self, *args, **options):
        for chunk in self._stream(*args, **options):
            yield chunk


def reasoning(reply):
    return reply.additional_kwargs.get("reasoning_content") or reply.content[0]["thinking"]


providers = pytest.mark.parametrize(
    ("style", "seed"), [(style, seed) for style in ("blocks", "text") for seed in range(4)]
)


@providers
def test_calls_stay_valid_json_and_reasoning_stays_signed(run, style, seed):
    name, (send, _) = 'Ana "Q\\" Lima', recorder()

    def turn(request):
        text = " ".join(placeholders(request.text))
        return AIMessage(text, tool_calls=[tool_call("send", value=text.split())])

    model = Provider([turn, "ok"], style=style, seed=seed)
    guard = PIIRedactionMiddleware(
        redactor=Redactor(terms=[name]), restore_to={"send": ["term", "secret"]}
    )
    agent = create_agent(model, [send], middleware=[guard])
    reply, _ = replies(restored(run, agent, f"{name}, {ANA}, {TOKEN}"))
    term, email, secret = placeholders(model.requests[0].text)
    assert reply.text == f"{name} {ANA} {secret}"
    assert reasoning(reply) == f"{term} {email} {secret}"
    assert json.loads(reply.tool_call_chunks[0]["args"]) == {"value": [name, email, secret]}


@providers
@pytest.mark.parametrize("helper", [False, True])
def test_the_model_s_own_values_reach_no_stream(run, style, seed, helper):
    send, sent = recorder()

    def turn(request):
        email = seen(request, "EMAIL")
        call = tool_call("send", value=[email, "joão@example.net", 4111111111111111])
        return AIMessage(f"{email} and {RUI}, card {CARD} \ud800 {TOKEN}", tool_calls=[call])

    model = Provider([turn, "ok"], style=style, seed=seed)
    agent = create_agent(model, [send], middleware=[PIIRedactionMiddleware(redact_output=True)])
    pairs = restored(run, agent, ANA) if helper else run.stream(agent, ANA, stream_mode="messages")
    reply, _ = replies(pairs)
    email = ANA if helper else seen(model.requests[0], "EMAIL")
    hidden = "and [REDACTED_EMAIL], card [REDACTED_CREDIT_CARD] \ud800 [REDACTED_SECRET]"
    assert reply.text == f"{email} {hidden}" and reasoning(reply).endswith(hidden)
    assert not any(piece in repr(reply) for piece in ("example.net", "4111 ", "41111", TOKEN[:9]))
    assert reply.tool_calls[0]["args"]["value"][0] == email
    assert sent == [[ANA, "joão@example.net", "4111111111111111"]]


def test_redacted_output_still_streams_as_it_is_written(run):
    agent, _ = build([f"Write to {RUI} soon.\n" * 20], redact_output=True)
    texts = [chunk.text for chunk, _ in run.stream(agent, stream_mode="messages") if chunk.text]
    assert len(texts) >= 20 and "".join(texts) == "Write to [REDACTED_EMAIL] soon.\n" * 20


def test_redacted_output_is_what_the_history_holds(run):
    send, sent = recorder()

    def turn(request):
        text = f"{seen(request, 'EMAIL')} {RUI}"
        logprobs = {"logprobs": {"content": [{"token": RUI}]}}
        calls = [tool_call("send", value=text)]
        return AIMessage(text, tool_calls=calls, response_metadata=logprobs)

    agent, model = build([turn, "ok"], [send], redact_output=True)
    reply = run(agent, ANA)["messages"][1]
    assert reply.text == f"{ANA} [REDACTED_EMAIL]" and RUI not in repr(reply) + everything(model)
    assert reply.tool_calls[0]["args"]["value"].startswith(f"{ANA} [EMAIL_")
    assert sent == [f"{ANA} {RUI}"]


def test_a_structured_response_is_redacted(run):
    class Answer(BaseModel):
        ours: str
        theirs: str
        phone: str

    script = [lambda r: tool_call("Answer", ours=seen(r, "EMAIL"), theirs=RUI, phone="4155550132")]
    agent, _ = build(script, agent={"response_format": ToolStrategy(Answer)}, redact_output=True)
    result = run(agent, ANA)
    expected = Answer(ours=ANA, theirs="[REDACTED_EMAIL]", phone="[REDACTED_PHONE]")
    assert result["structured_response"] == expected
    assert RUI not in repr(result) and "4155550132" not in repr(result)


def test_a_blocked_value_ends_the_stream_and_the_run():
    redactor = Redactor(strategy={"credit_card": "block"})
    agent, _ = build([f"Fine.\nUse {CARD}\nMore.\n"], redactor=redactor, redact_output=True)
    texts = []
    with pytest.raises(PIIBlockedError):
        for chunk, _ in agent.stream({"messages": [("user", "go")]}, stream_mode="messages"):
            texts.append(chunk.text)
    assert "".join(texts) == "Fine.\n"


def test_output_is_redacted_by_a_python_detector(run):
    redactor = Redactor(patterns={"badge": r"B-\d{4}"})
    agent, _ = build(["Your badge is B-7731."], redactor=redactor, redact_output=True)
    (reply,) = replies(run.stream(agent, stream_mode="messages"))
    assert reply.text == "Your badge is [REDACTED_BADGE]."


@features.event_streams
@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_the_event_protocol_gets_the_reply_whole():
    agent, _ = build([lambda r: f"{seen(r, 'EMAIL')} {RUI}"], redact_output=True)
    stream = agent.stream_events({"messages": [("user", ANA)]}, version="v3")
    assert ["".join(message.text) for message in stream.messages] == [f"{ANA} [REDACTED_EMAIL]"]
