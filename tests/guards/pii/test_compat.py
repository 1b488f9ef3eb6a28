"""`compat.PIIMiddleware`, beside the class that it stands in for."""

import copy
import inspect
import pickle

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as langchain
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import features
from deerflow_core import Dispatcher, Harness, SubAgent, compat
from deerflow_core.compat import PIIDetectionError, PIIMiddleware
from deerflow_core.testing import ScriptedModel, tool_call
from pii_agents import ANA, CARD, RUI, THREAD, everything, recorder

ALL = {"apply_to_output": True, "apply_to_tool_results": True}
TEXTS = {
    "email": f"Mail {ANA}, or Rui.Lima+x@mail.example.co.uk.",
    "credit_card": f"Pay {CARD}, 5555-5555-5555-4444 or 4111111111111111, not 4111111111111112",
    "ip": "From 203.0.113.9 and 2001:db8::8a2e:370:7334 now",
    "mac_address": "Cards 00:1A:2B:3C:4D:b7 and 00-1a-2b-3c-4d-5e",
    "url": "See https://example.org/a?b=1 or www.example.net and example.com/path too",
}
# Ours does what the newest release does. Where an older one does less, the two are not compared.
if not langchain.PIIMiddleware("ip").detector("2001:db8::8a2e:370:7334"):
    TEXTS["ip"] = "From 203.0.113.9 now"


def badge(text):
    start = text.find("B-7731")
    return [{"text": "B-7731", "start": start, "end": start + 6}] if start >= 0 else []


def langchain_reads_blocks():
    """Older releases turn a list of content blocks into one string, and scan that."""
    state = {"messages": [HumanMessage([{"type": "text", "text": ANA}], id="one")]}
    update = langchain.PIIMiddleware("email").before_model(state, None)
    return isinstance(update["messages"][0].content, list)


def outcome(run, middleware, text):
    """What the model was sent and what the thread holds, over two turns."""
    look, _ = recorder("look", f"Found: {text}")
    blocks = [{"type": "text", "text": text}, text, {"type": "image", "file_id": "f"}]
    blocks = blocks if langchain_reads_blocks() else text
    model = ScriptedModel([tool_call("look"), AIMessage(blocks), f"So: {text}"], usage=None)
    agent = create_agent(model, [look], middleware=middleware, checkpointer=InMemorySaver())
    run(agent, text, THREAD)
    result = run(agent, {"messages": [HumanMessage(blocks)]}, THREAD)
    lists = [*(request.messages for request in model.requests), result["messages"]]
    return [[(m.type, m.content) for m in messages] for messages in lists], set(result)


def assert_same(run, text, *rules):
    ours, theirs = (
        outcome(run, [cls(name, **options) for name, options in rules], text)
        for cls in (PIIMiddleware, langchain.PIIMiddleware)
    )
    assert ours == theirs
    return ours[0]


@pytest.mark.parametrize("strategy", ["redact", "mask", "hash"])
@pytest.mark.parametrize("pii_type", TEXTS)
@pytest.mark.parametrize("run", ["sync"], indirect=True)
def test_each_type_has_the_same_forms(run, pii_type, strategy):
    seen = assert_same(run, TEXTS[pii_type], (pii_type, {"strategy": strategy} | ALL))
    assert TEXTS[pii_type] not in repr(seen)


@pytest.mark.parametrize("flags", range(8))
def test_each_flag_covers_the_same_messages(run, flags):
    names = ("apply_to_input", "apply_to_output", "apply_to_tool_results")
    assert_same(run, ANA, ("email", {name: bool(flags >> i & 1) for i, name in enumerate(names)}))


@pytest.mark.parametrize("detector", [badge, r"(?<=badge )B-(\d)\1\d\d"])
@pytest.mark.parametrize(
    ("strategy", "form"),
    [("redact", "[REDACTED_BADGE]"), ("mask", "****7731"), ("hash", "<badge_hash:5d5c7c06>")],
)
def test_custom_detectors(run, detector, strategy, form):
    options = {"detector": detector, "strategy": strategy} | ALL
    seen = assert_same(run, "卡 badge B-7731", ("badge", options))
    assert seen[0] == [("human", f"卡 badge {form}")]


@features.needs(
    langchain.PIIMiddleware.state_schema is not langchain.AgentMiddleware.state_schema,
    "record of the messages that PIIMiddleware has redacted",
)
@pytest.mark.parametrize("strategy", ["mask", "hash"])
def test_a_replacement_is_not_replaced_again(run, strategy):
    assert_same(run, "pin 90817263", ("pin", {"detector": r"\d{4,}", "strategy": strategy}))


@pytest.mark.parametrize("order", [1, -1])
def test_several_rules_apply_in_the_same_order(run, order):
    rules = [("email", {"strategy": "hash"}), ("host", {"detector": r"example\.org"})]
    assert_same(run, f"{ANA} {CARD} example.org", *rules[::order], ("credit_card", ALL))


@pytest.mark.parametrize("place", ["input", "output", "tool_results"])
def test_block_raises_the_same_error(run, place):
    errors = []
    for cls in (PIIMiddleware, langchain.PIIMiddleware):
        flags = {"apply_to_input": False, f"apply_to_{place}": True}
        with pytest.raises(langchain.PIIDetectionError) as raised:
            outcome(run, [cls("email", strategy="block", **flags)], f"{ANA} or {RUI}")
        error = raised.value
        errors.append(
            (str(error), error.pii_type, error.matches, getattr(error, "is_retryable", 0))
        )
    assert errors[0] == errors[1]


def test_the_interface_is_the_same():
    def parameters(cls):
        return [(p.name, p.kind, p.default) for p in inspect.signature(cls).parameters.values()]

    assert parameters(PIIMiddleware) == parameters(langchain.PIIMiddleware)
    ours, theirs = (cls("ip", strategy="mask") for cls in (PIIMiddleware, langchain.PIIMiddleware))
    for name in ("name", "pii_type", "strategy", "apply_to_input", *ALL):
        assert getattr(ours, name) == getattr(theirs, name)
    assert ours.detector(TEXTS["ip"]) == theirs.detector(TEXTS["ip"])
    for name in ("PIIDetectionError", "PIIMatch", "RedactionRule"):
        assert getattr(compat, name) is getattr(langchain.pii, name)
    with pytest.raises(ValueError, match="Unknown PII type: badge"):
        PIIMiddleware("badge")
    with pytest.raises(ValueError, match="Unknown redaction strategy: erase"):
        PIIMiddleware("email", strategy="erase")


def test_changed_attributes_and_copies_take_effect(run):
    rule = PIIMiddleware("badge", detector=badge)
    rule.strategy = "mask"
    for one in (rule, copy.deepcopy(rule), pickle.loads(pickle.dumps(rule))):
        assert outcome(run, [one], "B-7731")[0][0] == [("human", "****7731")]


def supplied_history():
    call = {"name": "send", "args": {"to": ANA}, "id": "c1"}
    nested = {"type": "tool_result", "content": [{"type": "text", "text": ANA}]}
    return [
        AIMessage(ANA, tool_calls=[call]),
        ToolMessage(ANA, tool_call_id="c1"),
        AIMessage("Done"),
        HumanMessage([nested, f"邮箱{ANA}。\ud800"]),
    ]


def test_history_arguments_and_nested_blocks_do_not_leak(run):
    model = ScriptedModel(["ok"], usage=None)
    agent = create_agent(model, middleware=[PIIMiddleware("email", **ALL)])
    run(agent, {"messages": supplied_history()})
    assert ANA not in everything(model)
    (call,) = model.requests[0].messages[0].tool_calls
    assert (call["id"], call["args"]) == ("c1", {"to": "[REDACTED_EMAIL]"})
    agent = create_agent(model, middleware=[PIIMiddleware("email", strategy="block", **ALL)])
    with pytest.raises(PIIDetectionError):
        run(agent, {"messages": [*supplied_history()[:3], HumanMessage("clean")]})


def test_no_stream_shows_a_checked_reply_or_result(run):
    @tool
    def look() -> Command:
        """Looks."""
        return Command(update={"messages": [ToolMessage(RUI, tool_call_id="c")]})

    model = ScriptedModel([{"name": "look", "args": {}, "id": "c"}, f"It is {RUI}"])
    agent = create_agent(model, [look], middleware=[PIIMiddleware("email", **ALL)])
    items = run.stream(agent, ANA, stream_mode=["messages", "updates", "tools"])
    assert "@example" not in repr(items)
    texts = [data[0].text for mode, data in items if mode == "messages"]
    assert texts == ["", "[REDACTED_EMAIL]", "It is [REDACTED_EMAIL]"]
    steps = [step for mode, data in items if mode == "updates" for step in data.items()]
    assert [(node, update["messages"][-1].type) for node, update in steps] == [
        ("model", "ai"),
        ("tools", "tool"),
        ("model", "ai"),
    ]
    assert set(agent.nodes) == {"__start__", "model", "tools"}


def test_in_a_dispatcher(run):
    rules = [PIIMiddleware("email", **ALL), PIIMiddleware("credit_card", strategy="mask")]
    text = f"{ANA} {CARD}"
    assert outcome(run, [Dispatcher(rules)], text) == outcome(run, rules, text)


@pytest.mark.parametrize("pii_redaction", [False, True])
def test_in_a_harness_the_rules_cover_sub_agents(run, pii_redaction):
    look, _ = recorder("look", f"{RUI} {CARD}")
    child = ScriptedModel([tool_call("look"), "Found"])
    spec = SubAgent(name="helper", description="Helps", system_prompt="Help", model=child)
    lead = ScriptedModel([tool_call("task", description="Look", subagent_type="helper"), "Done"])
    rules = [PIIMiddleware("email", **ALL), PIIMiddleware("credit_card", strategy="mask", **ALL)]
    harness = Harness(subagents=[spec], middleware=rules, pii_redaction=pii_redaction)
    result = run(create_agent(lead, [look], middleware=[harness]), f"{ANA} {CARD}")
    hidden = "[REDACTED_EMAIL] **** **** **** 1111"
    assert hidden in child.requests[1].messages[-1].text
    assert result["messages"][0].text == hidden and result["messages"][-1].text == "Done"
