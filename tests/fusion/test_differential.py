"""Random stacks, fused and unfused, must do the same things and end in the same state."""

import asyncio
import operator
import random
from collections import Counter
from typing import Annotated, NotRequired

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents import middleware as lc
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.channels import EphemeralValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import task
from langgraph.types import Command, Overwrite, interrupt

import features
from deerflow_core import Dispatcher
from deerflow_core._host.agent_factory import follows_jump_to_tools
from deerflow_core.testing import ScriptedModel

SEEDS = range(30)
NODE_HOOKS = ["before_agent", "before_model", "after_model", "after_agent"]


def extend(items, batches):
    return [*items, *(item for batch in batches for item in batch)]


DELTA = features.DeltaChannel(extend) if features.DeltaChannel else operator.add


class State(AgentState):
    trail: NotRequired[Annotated[list, operator.add]]
    delta: NotRequired[Annotated[list, DELTA]]
    last: NotRequired[str]
    hidden: NotRequired[Annotated[str, PrivateStateAttr]]
    flash: NotRequired[Annotated[str, EphemeralValue, PrivateStateAttr]]


class Planned(Exception):
    """A failure that the scenario asked for."""


def plain(value):
    """A comparable form, without the ids that are random."""
    if isinstance(value, BaseMessage):
        return value.type, value.content, plain(getattr(value, "tool_calls", None))
    if isinstance(value, dict):
        if "PIIMiddleware[email]" in value:  # Fingerprints, by message id.
            return sorted(value["PIIMiddleware[email]"].values())
        # An ignored `jump_to` cannot be shown to the next node without being followed.
        return {key: plain(item) for key, item in value.items() if key != "jump_to"}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


class World:
    """One side of a comparison: it builds the seed's stack, and logs all that happens to it."""

    def __init__(self, seed, mode):
        self.seed, self.mode = seed, mode
        self.log, self.tool_log = [], []
        self.done, self.failed = Counter(), set()

    def dice(self, *what):
        return random.Random(repr((self.seed, *what)))

    def fail_once(self, *key):
        if key not in self.failed:
            self.failed.add(key)
            raise Planned(repr(key))

    def reply(self, request):
        turn = self.done["model"] = self.done["model"] + 1
        self.log.append(("request", plain(request.messages), request.tool_names))
        dice = self.dice("model", turn)
        if dice.random() < 0.1:
            raise Planned("model")
        if turn % 4 == 0:
            return f"Write to user{turn}@example.com"
        calls = [
            {"name": name, "args": {"text": f"{turn}.{index}"}, "id": f"call-{turn}-{index}"}
            for index, name in enumerate(dice.choices(["echo", "risky"], k=dice.randint(1, 2)))
        ]
        if "write_todos" in request.tool_names and dice.random() < 0.4:
            todos = [{"content": f"item {turn}", "status": "pending"}]
            calls.append({"name": "write_todos", "args": {"todos": todos}, "id": f"todo-{turn}"})
        return calls

    def tools(self):
        def body(text: str) -> str:
            """Repeats the text."""
            self.tool_log.append(text)
            return f"{text} from owner@example.com " + "padding " * 20

        return [tool("echo")(body), tool("risky")(body)]

    def real(self):
        summariser = ScriptedModel(lambda request: "a summary", usage=None)
        return [
            lc.SummarizationMiddleware(summariser, trigger=("messages", 7), keep=("messages", 3)),
            lc.HumanInTheLoopMiddleware({"risky": True}),
            lc.ModelCallLimitMiddleware(run_limit=3, thread_limit=7),
            lc.ToolCallLimitMiddleware(tool_name="echo", run_limit=1),
            lc.ModelRetryMiddleware(max_retries=1, initial_delay=0, jitter=False),
            lc.ToolRetryMiddleware(initial_delay=0, jitter=False),
            lc.ModelFallbackMiddleware(ScriptedModel(lambda request: "fell back", usage=None)),
            lc.PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True),
            lc.TodoListMiddleware(),
            lc.ContextEditingMiddleware(edits=[lc.ClearToolUsesEdit(trigger=50, keep=1)]),
        ]

    def node_hook(self, label, jumps, is_async):
        @task
        def side_job(turn):
            self.log.append(("task", label, turn))
            return f"{label} job {turn}"

        def start(state):
            turn = self.done[label]
            self.log.append((label, turn, plain(state)))
            state["last"] = "a change that no other hook may see"
            return turn, self.dice(label, turn)

        def finish(state, turn, dice, note):
            for question in range(dice.choice([0] * 8 + [1, 2])):
                note += f" {interrupt(f'{label} {turn} {question}?')}"
            if dice.random() < 0.05:
                self.fail_once(label, turn)
            self.done[label] += 1
            return self.update(state, dice, f"{label} {turn}{note}", jumps if turn < 2 else [])

        def run(_, state, runtime):
            turn, dice = start(state)
            note = side_job(turn).result() if dice.random() < 0.1 and self.mode == "sync" else ""
            return finish(state, turn, dice, note)

        async def arun(_, state, runtime):
            turn, dice = start(state)
            return finish(state, turn, dice, await side_job(turn) if dice.random() < 0.1 else "")

        return lc.hook_config(can_jump_to=jumps[1:] or None)(arun if is_async else run)

    @staticmethod
    def update(state, dice, text, jumps):
        human = [message for message in state["messages"] if isinstance(message, HumanMessage)]
        choices = [
            ("trail", [text]),
            ("trail", Overwrite([text])),
            ("delta", [text]),
            ("delta", {"__overwrite__": [text]}),
            ("last", text),
            ("hidden", text),
            ("flash", text),
            ("unknown", text),
            ("messages", [("user", text)]),
            ("messages", HumanMessage(text)),
        ]
        if len(human) > 1:
            choices += [
                ("messages", [HumanMessage(text, id=human[-1].id)]),
                ("messages", [RemoveMessage(human[-1].id)]),
                ("messages", Overwrite([m for m in state["messages"] if m is not human[-1]])),
            ]
        update = dict(dice.sample(choices, dice.randint(0, 4)))
        if jumps and dice.random() < 0.3:
            update["jump_to"] = dice.choice(jumps[1:] or jumps)
            has_reply = any(isinstance(message, AIMessage) for message in state["messages"])
            if update["jump_to"] == "tools" and not has_reply and follows_jump_to_tools(state):
                del update["jump_to"]  # The tool node would fail, in a plain list too.
        return dice.choice([update or None, update, Command(update=update)])

    def wrap_hooks(self, name, dice):
        """Hooks that call their handler once, twice or never, and answer in every allowed form."""
        model_calls, tool_calls = dice.choice([1, 1, 2]), dice.choice([1, 1, 2])

        def ask_model(request):
            self.log.append((name, "model", plain(request.messages)))
            skip = self.dice(name, len(request.messages)).random() < 0.1
            system = f"{request.system_prompt} {name}"
            return [request.override(system_prompt=system)] * (0 if skip else model_calls)

        def answer_model(request, responses):
            assert all(isinstance(response, lc.ModelResponse) for response in responses)
            if not responses:
                return AIMessage(f"{name} answers")
            if len(request.messages) % 3 == 0:
                return responses[-1]
            return lc.ExtendedModelResponse(responses[-1], Command(update={"trail": [name]}))

        def ask_tool(request):
            call = request.tool_call
            if "text" not in call["args"]:
                return [request]
            changed = {**call, "args": {"text": f"{call['args']['text']} {name}"}}
            skip = self.dice(name, call["id"]).random() < 0.2
            return [request.override(tool_call=changed)] * (0 if skip else tool_calls)

        def answer_tool(request, results):
            if results:
                return results[-1]
            message = ToolMessage(f"{name} refuses", tool_call_id=request.tool_call["id"])
            return Command(update={"messages": [message], "trail": [name]})

        def both(hook, ask, answer):
            def run(_, request, handler):
                return answer(request, [handler(one) for one in ask(request)])

            async def arun(_, request, handler):
                return answer(request, [await handler(one) for one in ask(request)])

            return {hook: run, f"a{hook}": arun} if dice.random() < 0.3 else {}

        model = both("wrap_model_call", ask_model, answer_model)
        return model | both("wrap_tool_call", ask_tool, answer_tool)

    def generated(self, name, dice, is_first):
        body = {"state_schema": State, **self.wrap_hooks(name, dice)}
        for hook in NODE_HOOKS:
            if dice.random() < 0.4 and not (is_first and hook == "before_model"):
                continue
            # The first jump is for a hook that declares none.
            targets = ["end", "tools", "model"]
            if is_first and hook == "before_model":
                targets.remove("model")  # LangChain cannot route it.
            jumps = [dice.choice(targets), *dice.sample(targets, dice.choice([0, 0, 1, 2]))]
            is_async = self.mode == "async" and dice.random() < 0.7
            body["a" * is_async + hook] = self.node_hook(f"{name}.{hook}", jumps, is_async)
        return type(name, (lc.AgentMiddleware,), body)()

    def stack(self):
        dice = self.dice("stack")
        stack = dice.sample(self.real(), dice.randint(0, 5))
        stack += [self.generated(f"G{index}", dice, False) for index in range(dice.randint(1, 3))]
        dice.shuffle(stack)
        return [self.generated("First", dice, True), *stack]

    def fuse(self, stack):
        """All of the stack, a part between other middleware, two halves, or nested."""
        dice = self.dice("fuse")
        start, end = sorted(dice.sample(range(len(stack) + 1), 2))
        return dice.choice(
            [
                [Dispatcher(stack)],
                [Dispatcher(stack, timings=True)],
                [*stack[:start], Dispatcher(stack[start:end]), *stack[end:]],
                [Dispatcher(stack[:end]), Dispatcher(stack[end:], name="Second")],
                [Dispatcher([*stack[:start], Dispatcher(stack[start:end]), *stack[end:]])],
            ]
        )

    def answer(self, question, dice):
        if isinstance(question.value, str):
            return f"answer to {question.value}"
        edit = {"type": "edit", "edited_action": {"name": "risky", "args": {"text": "edited"}}}
        decisions = [{"type": "approve"}, {"type": "reject"}, edit]
        return {"decisions": dice.choices(decisions, k=len(question.value["action_requests"]))}

    def play(self, fused):
        saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))
        # With a delta channel, LangGraph 1.2.9 deadlocks if unsaved checkpoints fill its threads.
        config = {"configurable": {"thread_id": "1"}, "max_concurrency": 1000}
        dice = self.dice("caller")
        options = {"durability": dice.choice(["sync", "async", "exit"])}
        stack = self.stack()
        agent = create_agent(
            ScriptedModel(self.reply, usage=None),
            self.tools(),
            middleware=self.fuse(stack) if fused else stack,
            checkpointer=saver,
        )
        for text in ("I am me@example.com", "Again"):
            given = {"messages": [("user", text)]}
            while True:
                assert len(self.log) < 2000, "the run makes no progress"
                try:
                    if self.mode == "sync":
                        result = agent.invoke(given, config, **options)
                    else:
                        result = asyncio.run(agent.ainvoke(given, config, **options))
                except Planned as error:
                    self.log.append(("error", str(error)))
                    given = None
                    continue
                if "__interrupt__" not in result:
                    break
                [question] = result["__interrupt__"]
                self.log.append(("question", question.value))
                answer = self.answer(question, dice)
                given = Command(resume=dice.choice([answer, {question.id: answer}]))
            self.log.append(("result", plain(result)))
            self.log.append(("state", plain(agent.get_state(config).values)))
        return self.log, sorted(self.tool_log)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fused_stack_does_what_the_plain_list_does(seed):
    mode = ["sync", "async"][seed % 2]
    expected_log, expected_tools = World(seed, mode).play(fused=False)
    log, tools = World(seed, mode).play(fused=True)
    for event, expected in zip(log, expected_log, strict=False):
        assert event == expected
    assert len(log) == len(expected_log)
    assert tools == expected_tools
