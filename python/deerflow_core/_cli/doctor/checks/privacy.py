"""Personal data is kept from models, and restored for tools and for the user."""

from langchain.agents.middleware import SummarizationMiddleware

from deerflow_core import restore_stream
from deerflow_core._cli.doctor.check import check, expect
from deerflow_core._cli.doctor.probe import (
    EMAIL,
    Probe,
    delegate_placeholder,
    placeholder,
    write_to_placeholder,
)
from deerflow_core.testing import ScriptedModel, assert_never_saw


@check("Personal data is kept from the model, and restored for tools and the answer.")
def round_trip(probe: Probe) -> None:
    model = ScriptedModel([write_to_placeholder, placeholder])
    state = probe.run(probe.agent(model, probe.harness()), f"Write to {EMAIL}")
    assert_never_saw(model, EMAIL)
    expect("what the tool got", probe.ran, [EMAIL])
    expect("the answer", state["messages"][-1].text, EMAIL)


@check("Personal data is kept from a sub-agent's model, and restored for its tools.")
def round_trip_in_a_sub_agent(probe: Probe) -> None:
    model = ScriptedModel([delegate_placeholder, write_to_placeholder, placeholder, "Done."])
    probe.run(probe.agent(model), f"Write to {EMAIL}")
    assert_never_saw(model, EMAIL)
    expect("what the tool got", probe.ran, [EMAIL])


@check("Personal data is kept from the summariser.")
def summariser(probe: Probe) -> None:
    writer, model = ScriptedModel(placeholder), ScriptedModel([write_to_placeholder, "Done."])
    summarise = SummarizationMiddleware(writer, trigger=("messages", 3), keep=("messages", 1))
    history = [("user", f"I am {EMAIL}"), ("ai", "Hello."), ("user", "Write to me.")]
    probe.run(probe.agent(model, probe.harness(middleware=[summarise])), {"messages": history})
    assert_never_saw(writer, EMAIL)
    expect("what the tool got", probe.ran, [EMAIL])


@check("Streamed tokens hold placeholders, and restore_stream restores them.")
def streams(probe: Probe) -> None:
    model = ScriptedModel(placeholder)
    agent = probe.agent(model)
    streamed = probe.stream(agent, f"Who is {EMAIL}?")
    expect("the streamed text", streamed, placeholder(model.requests[0]))
    expect("the restored text", probe.stream(agent, "Who?", restore_stream), EMAIL)
