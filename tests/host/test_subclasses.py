"""What we rely on to swap the class of a model or a summariser for a subclass."""

import copy
import re

import pytest
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import BaseChatModel

from deerflow_core import Harness, StateError
from deerflow_core._host.subclasses import (
    MODEL_ENTRIES,
    SUMMARY_METHODS,
    attachment_of,
    copy_as,
    original_class,
    subclass_of,
)
from deerflow_core.testing import ScriptedModel
from support import build

CHAT = {"messages": [("user", "I am maria.keller@fastmail.com"), ("ai", "Hello."), ("user", "go")]}


def summariser(model, cls=SummarizationMiddleware):
    return cls(model, trigger=("messages", 3), keep=("messages", 1))


def test_a_summariser_calls_its_model_only_through_the_summary_methods(run):
    def create(self, messages, *args, **options):
        return f"sync summary of {len(messages)}"

    async def acreate(self, messages, *args, **options):
        return f"async summary of {len(messages)}"

    model = ScriptedModel([])
    methods = dict(zip(SUMMARY_METHODS, (create, acreate), strict=True))
    swapped = copy_as(summariser(model), subclass_of(SummarizationMiddleware, methods), None)
    agent, lead = build(["Done."], middleware=[swapped])
    run(agent, CHAT)
    assert f" {run.mode} summary of 2" in " ".join(lead.requests[0].text.split())
    assert model.requests == []


@pytest.mark.parametrize("name", SUMMARY_METHODS)
def test_a_summariser_whose_summary_method_has_gone_is_an_error(run, monkeypatch, name):
    class Fresh(SummarizationMiddleware):
        """No subclass of this class has been made and cached yet."""

    monkeypatch.delattr(SummarizationMiddleware, name)
    model = ScriptedModel(["Summary."])
    with pytest.raises(StateError, match=rf"Fresh\.{name} in langchain \d"):
        harness = Harness(subagents=False, middleware=[summariser(model, Fresh)])
        run(build(["Done."], middleware=[harness])[0], CHAT)
    assert model.requests == []


def test_a_swapped_summariser_keeps_the_name_of_its_node():
    original = summariser(ScriptedModel([]))
    swapped = copy_as(original, subclass_of(SummarizationMiddleware, {}), "attached")
    assert swapped.name == original.name
    assert (attachment_of(swapped), attachment_of(original)) == ("attached", None)


def test_pydantic_lets_a_copy_of_a_model_change_its_class(run):
    original = ScriptedModel(["Done."])
    cls = subclass_of(ScriptedModel, {"bind_tools": lambda self, tools: "overridden"})
    swapped = copy_as(original, cls, "attached")
    assert swapped.bind_tools([]) == "overridden"
    assert run(swapped, ["go"]).text == "Done."
    assert type(original) is original_class(swapped) is original_class(original) is ScriptedModel


def test_pydantic_copies_a_private_attachment_and_never_serialises_it():
    original = ScriptedModel([])
    swapped = copy_as(original, subclass_of(ScriptedModel, {}), "attached")
    for twin in (swapped, swapped.model_copy(), copy.deepcopy(swapped)):
        assert attachment_of(twin) == "attached"
    assert attachment_of(original) is None
    assert "attached" not in f"{swapped!r} {swapped.model_dump()} {swapped.to_json()}"


def test_every_way_to_call_a_chat_model_is_an_entry_or_leads_to_one():
    calls = {name for name in vars(BaseChatModel) if re.match("a?(invoke|generate|stream)", name)}
    assert calls - {*MODEL_ENTRIES} == {"invoke", "ainvoke", "generate_prompt", "agenerate_prompt"}
