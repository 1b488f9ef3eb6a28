"""Other people's hooks behave in a `Dispatcher` as they do in a plain list."""

from typing import Any

from langchain.agents import AgentState
from langchain.agents.middleware import AgentMiddleware, ModelCallLimitMiddleware, before_model
from langgraph.types import interrupt

from deerflow_core import Dispatcher
from deerflow_core._cli.doctor.check import check, expect
from deerflow_core._cli.doctor.probe import Probe, shell
from deerflow_core.testing import ScriptedModel


def _asking(name: str, answers: list[str]) -> AgentMiddleware[Any, Any, Any]:
    @before_model(name=name)
    def ask(state: AgentState[Any], runtime: object) -> None:
        answers.append(f"{name} got {interrupt(name)}")

    return ask


@check("Fused hooks resume at the hook that paused, each with its own answer.")
def fused_hooks(probe: Probe) -> None:
    answers: list[str] = []
    hooks = Dispatcher([_asking("first", answers), _asking("second", answers)])
    agent = probe.agent(ScriptedModel(["Done."]), hooks)
    state = probe.run(agent)
    for answer in ("one", "two"):
        state = probe.resume(agent, state, answer)
    expect("the answers", answers, ["first got one", "second got two"])
    expect("the reply", state["messages"][-1].text, "Done.")


@check("A fused hook can end the run, as LangChain's call limit does.")
def fused_jump(probe: Probe) -> None:
    model = ScriptedModel([shell("ls"), shell("pwd"), "Done."])
    probe.run(probe.agent(model, probe.harness(middleware=[ModelCallLimitMiddleware(run_limit=1)])))
    expect("the commands that ran", probe.ran, ["ls"])
