import asyncio
import copy
import gc
import operator
import pickle
import threading
import weakref
from dataclasses import dataclass
from typing import Annotated, NotRequired
from unittest.mock import MagicMock

import langsmith
import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents import middleware as lc
from langchain.agents.middleware.types import OmitFromInput, PrivateStateAttr
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.errors import GraphRecursionError, InvalidUpdateError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

import features
from deerflow_core import ConfigError, Dispatcher
from deerflow_core.testing import ScriptedModel, tool_call


@tool
def echo(text: str) -> str:
    """Repeats the text."""
    return text


class Trail(AgentState):
    trail: NotRequired[Annotated[list, operator.add]]


class Marker(lc.AgentMiddleware):
    state_schema = Trail

    def __init__(self, mark):
        self.mark = mark

    @property
    def name(self):
        return self.mark

    def before_model(self, state, runtime):
        return {"trail": [f"{self.mark} in"]}

    def after_model(self, state, runtime):
        return {"trail": [f"{self.mark} out"]}


class Passing(lc.AgentMiddleware):
    def wrap_model_call(self, request, handler):
        return handler(request)

    async def awrap_model_call(self, request, handler):
        return await handler(request)


def hook(kind, name, result, **options):
    """A decorator-made middleware that returns `result`, or `result(state)`."""
    decorator = getattr(lc, kind)(name=name, **options)
    return decorator(lambda state, runtime: result(state) if callable(result) else result)


def agent(*middleware, script=("done",), tools=(), **options):
    return create_agent(ScriptedModel(script, usage=None), tools, middleware=middleware, **options)


def nodes(graph):
    return set(graph.nodes) - {START, "model"}


def texts(result):
    return [message.content for message in result["messages"]]


def test_each_kind_of_hook_is_one_node_and_unused_hooks_are_none():
    fused = Dispatcher([Marker("a"), Marker("b"), Passing()])
    assert nodes(agent(fused)) == {"Dispatcher.before_model", "Dispatcher.after_model"}
    assert nodes(agent(Dispatcher([Passing()]))) == set()
    assert nodes(agent(Dispatcher([]))) == set()


def test_nested_dispatchers_are_flattened(run):
    a, b, c = map(Marker, "abc")
    fused = Dispatcher([a, Dispatcher([Dispatcher([b]), c])])
    assert fused.middleware == (a, b, c)
    assert run(agent(fused))["trail"] == ["a in", "b in", "c in", "c out", "b out", "a out"]


def test_tools_and_transformers_are_contributed():
    todo, pii = lc.TodoListMiddleware(), lc.PIIMiddleware("email", apply_to_output=True)
    fused = Dispatcher([Dispatcher([todo]), pii])
    assert fused.tools == list(todo.tools)
    assert fused.transformers == tuple(getattr(pii, "transformers", ()))
    todo.transformers = (print,)
    assert Dispatcher([Dispatcher([todo]), pii]).transformers == (print, *fused.transformers)


@pytest.mark.parametrize("hidden_first", [True, False])
def test_a_key_is_hidden_only_where_every_schema_hides_it(hidden_first):
    class Hidden(AgentState):
        shared: NotRequired[Annotated[int, PrivateStateAttr]]
        secret: NotRequired[Annotated[int, PrivateStateAttr]]

    class Shown(AgentState):
        shared: NotRequired[Annotated[int, OmitFromInput]]

    stack = [hook("before_model", s.__name__, None, state_schema=s) for s in (Hidden, Shown)]
    stack = stack if hidden_first else stack[::-1]
    for graph in (agent(*stack), agent(Dispatcher(stack))):
        assert set(graph.builder.input_schema.__annotations__) == {"messages"}
        assert {"shared", "secret"} & set(graph.output_channels) == {"shared"}


def test_the_agents_own_reducer_applies_between_hooks_even_if_it_works_in_place(run):
    class Own(AgentState):
        trail: Annotated[list, operator.iadd]

    look = hook("before_model", "look", lambda state: {"trail": [len(state["trail"])]})
    graph = agent(Dispatcher([Marker("a"), look]), state_schema=Own)
    assert run(graph)["trail"] == ["a in", 1, "a out"]


def test_hooks_are_given_what_their_signatures_ask_for(run):
    class Asking(lc.AgentMiddleware):
        def before_model(self, state, config: RunnableConfig, store: BaseStore):
            store.put(("users",), config["configurable"]["user"], {})

    store = InMemoryStore()
    graph = agent(Dispatcher([Marker("a"), Asking()]), store=store)
    run(graph, "go", {"configurable": {"user": "ann"}})
    assert store.get(("users",), "ann") is not None


def test_one_sided_hooks_fail_as_they_do_unfused():
    @lc.before_model
    async def only_async(state, runtime):
        return None

    @lc.wrap_model_call
    def only_sync(request, handler):
        return handler(request)

    with pytest.raises(TypeError, match="No synchronous function"):
        agent(Dispatcher([Marker("a"), only_async])).invoke({"messages": []})
    with pytest.raises(NotImplementedError, match="awrap_model_call"):
        asyncio.run(agent(Dispatcher([Passing(), only_sync])).ainvoke({"messages": []}))


def test_every_form_of_result_is_taken(run):
    @dataclass
    class Update:
        trail: list

    results = [
        Update(["object"]),
        Command(update=[("trail", ["pair"]), ("trail", ["pair"])], goto="__end__"),
        [Command(update={"trail": ["command"]}), {"trail": ["dict"]}],
    ]
    stack = [hook("before_model", f"h{i}", r, state_schema=Trail) for i, r in enumerate(results)]
    expected = ["object", "pair", "pair", "command", "dict"]
    assert run(agent(Dispatcher(stack)))["trail"] == run(agent(*stack))["trail"] == expected


@pytest.mark.parametrize("result", ["text", [("trail", [])], object()])
def test_a_result_that_is_no_update_is_an_error(run, result):
    with pytest.raises(InvalidUpdateError, match="Expected dict"):
        run(agent(Dispatcher([hook("before_model", "bad", result), Marker("a")])))


def test_a_command_for_the_parent_graph_ends_the_node(run):
    leave = hook("before_model", "leave", Command(graph=Command.PARENT, goto="elsewhere"))
    never = hook("before_model", "never", lambda state: pytest.fail("ran after the command"))
    parent = StateGraph(MessagesState).add_node("agent", agent(Dispatcher([leave, never])))
    parent.add_node("elsewhere", lambda state: {"messages": [AIMessage("elsewhere")]})
    assert texts(run(parent.add_edge(START, "agent").compile())) == ["go", "elsewhere"]


@pytest.mark.parametrize("tools", [[], [echo]])
def test_an_undeclared_jump_counts_only_where_langchain_follows_it(run, tools):
    def again(state):
        return {"jump_to": "model"} if len(state["messages"]) == 2 else None

    stack = [
        hook("after_model", "undeclared", again),
        hook("after_model", "declared", None, can_jump_to=["model"]),
    ]
    fused, plain = (
        texts(run(agent(*middleware, script=["one", "two"], tools=tools)))
        for middleware in ([Dispatcher(stack)], stack)
    )
    assert fused == plain == ["go", "one", "two"][: 3 if tools else 2]


def test_an_endless_jump_meets_the_recursion_limit(run):
    spin = hook("before_model", "spin", {"jump_to": "model"}, can_jump_to=["model"])
    with pytest.raises(GraphRecursionError):
        run(agent(Dispatcher([Marker("a"), spin])), "go", {"recursion_limit": 20})


def test_the_messages_stream_shows_every_hooks_messages(run):
    def adding(name):
        def wrap(_, request, handler):
            command = Command(update={"messages": [HumanMessage(f"{name} wrap")]})
            return lc.ExtendedModelResponse(lc.ModelResponse([AIMessage("hi")]), command)

        async def awrap(_, request, handler):
            await handler(request)
            return wrap(_, request, None)

        body = {
            "before_model": lambda _, state, runtime: {"messages": [HumanMessage(name)]},
            "wrap_model_call": lambda _, request, handler: handler(request) and wrap(_, request, 0),
            "awrap_model_call": awrap,
        }
        return type(name, (lc.AgentMiddleware,), body)()

    def streamed(*middleware):
        return [m.content for m, _ in run.stream(agent(*middleware), stream_mode="messages")]

    stack = [adding("a"), adding("b")]
    assert streamed(Dispatcher(stack)) == streamed(*stack)
    assert {"a", "b", "a wrap", "b wrap"} <= set(streamed(*stack))


def test_a_hook_can_be_called_outside_a_graph():
    look = hook("before_model", "look", lambda state: {"seen": state["trail"]}, state_schema=Seen)
    result = Dispatcher([Marker("a"), look]).before_model({"messages": [], "trail": ["0"]}, None)
    assert result == {"trail": ["a in"], "seen": ["0", "a in"]}


class Seen(Trail):
    seen: NotRequired[list]


class Custom(Dispatcher):
    state_schema = Seen
    tools = (echo,)

    def __init__(self, *marks):
        self.calls = 0
        super().__init__([*map(Marker, marks), lc.ToolRetryMiddleware()])

    def before_model(self, state, runtime):
        super().before_model(state, runtime)
        return {"trail": ["own"], "seen": ["own"]}

    def wrap_tool_call(self, request, handler):
        self.calls += 1
        return super().wrap_tool_call(request, handler)

    async def awrap_tool_call(self, request, handler):
        self.calls += 1
        return await super().awrap_tool_call(request, handler)


@pytest.mark.parametrize("nested", [False, True])
def test_a_subclasss_hooks_run_as_the_first_member(run, nested):
    custom = Custom("a")
    assert (custom.name, type(custom).__name__) == ("Custom", "Custom")
    assert isinstance(custom, Custom)
    script = [tool_call("echo", text="hi"), "done"]
    result = run(agent(Dispatcher([custom]) if nested else custom, script=script))
    assert result["trail"] == ["own", "a in", "a out"] * 2
    assert (result["seen"], custom.calls, texts(result)[2]) == (["own"], 1, "hi")


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
def test_a_copy_runs_on_its_own_attributes(run, clone):
    original = Custom("a")
    twin = clone(original)
    result = run(agent(twin, script=[tool_call("echo", text="hi"), "done"]))
    assert result["trail"][:2] == ["own", "a in"]
    assert (twin.calls, original.calls) == (1, 0)
    assert (twin.middleware[0] is original.middleware[0]) == (clone is copy.copy)


def test_a_dispatcher_pickles_if_its_members_do(run):
    limit = lc.ModelCallLimitMiddleware(run_limit=0)
    twin = pickle.loads(pickle.dumps(Dispatcher([Dispatcher([limit])], name="Mine", timings=True)))
    assert "limit" in texts(run(agent(twin)))[-1]
    assert list(twin.timings()) == ["ModelCallLimitMiddleware.before_model"]
    assert twin.name == "Mine"


def test_classes_made_for_stacks_are_shared_and_do_not_pile_up():
    assert type(Dispatcher([Marker("a")])) is type(Dispatcher([Marker("b"), Marker("c")]))
    first = weakref.ref(type(type("Once", (Dispatcher,), {})([])))
    for _ in range(300):
        type("Once", (Dispatcher,), {})([])
    gc.collect()
    assert first() is None


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (Passing(), TypeError, "must be a list"),
        ([Passing], TypeError, r"middleware\[0\] is the class Passing; pass an instance"),
        ([Passing(), print], TypeError, r"middleware\[1\] is .*, not an AgentMiddleware"),
        ([Passing(), Dispatcher([Passing()])], ConfigError, "two middleware are named Passing"),
    ],
)
def test_a_bad_list_is_refused(given, error, message):
    with pytest.raises(error, match=message):
        Dispatcher(given)


def test_explain_gives_the_plan():
    fused = Dispatcher([Marker("a"), Passing(), lc.ModelCallLimitMiddleware(run_limit=1)])
    assert fused.explain().splitlines() == [
        "Dispatcher: 3 middleware; graph nodes: 2 (unfused: 4)",
        "before_model: one node",
        "  1. a",
        "  2. ModelCallLimitMiddleware (can jump to end)",
        "wrap_model_call: outermost first",
        "  1. Passing",
        "after_model: one node",
        "  1. ModelCallLimitMiddleware",
        "  2. a",
    ]


def test_timings_charge_each_hook_for_its_own_time_only(run, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("deerflow_core._fusion.timings.perf_counter", lambda: clock[0])

    def spend(seconds, result=None):
        clock[0] += seconds
        return result

    class Slow(lc.AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return spend(2, handler(request))

        async def awrap_model_call(self, request, handler):
            return spend(2, await handler(request))

    node = hook("before_model", "node", lambda state: spend(1))
    fused = Dispatcher([node, Passing(), Slow()], timings=True)
    graph = agent(fused, script=lambda request: spend(100, "done"))
    run(graph)
    run(graph)
    assert list(fused.timings(reset=True).items()) == [
        ("Slow.wrap_model_call", (2, 4.0)),
        ("node.before_model", (2, 2.0)),
        ("Passing.wrap_model_call", (2, 0.0)),
    ]
    assert fused.timings() == {}
    with pytest.raises(ConfigError, match="timings=True"):
        Dispatcher([]).timings()


@features.trace_policies
def test_traces_show_each_member_under_its_own_policy(run):
    class Quiet(Passing, Marker):
        trace_policy = lc.TracePolicy(process_inputs=lc.omit_payload)

    client = MagicMock(spec=langsmith.Client)
    with langsmith.tracing_context(enabled=True, client=client):
        run(agent(Dispatcher([Marker("loud"), Passing(), Quiet("quiet")])), "private words")
    spans = {c.kwargs["name"]: c.kwargs.get("inputs") for c in client.create_run.call_args_list}
    wrap = "wrap_model_call" if run.mode == "sync" else "awrap_model_call"
    for name in ("loud.before_model", f"Passing.{wrap}"):
        assert "private words" in str(spans[name])
    for name in ("quiet", "Dispatcher"):
        assert not spans[f"{name}.before_model"]
        assert not spans[f"{name}.{wrap}"]


def test_one_dispatcher_serves_many_threads_at_once():
    together = threading.Barrier(4, timeout=30)
    mine = hook("before_model", "mine", lambda state: {"trail": texts(state)}, state_schema=Trail)
    wait = hook("before_model", "wait", lambda state: {"trail": [together.wait() * 0]})
    graph = agent(Dispatcher([mine, wait]), script=lambda request: "done")
    results = graph.batch([{"messages": [str(n)]} for n in range(4)], {"max_concurrency": 4})
    assert [result["trail"] for result in results] == [[str(n), 0] for n in range(4)]
