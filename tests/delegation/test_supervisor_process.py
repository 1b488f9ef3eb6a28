"""Exit, fork, Ctrl-C and leaks, each in a process of its own."""

import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import asyncio, os, signal, sys, threading, time, warnings
from deerflow_core._native import live_tasks
from deerflow_core._delegation.supervise import *

warnings.simplefilter("error", ResourceWarning)

class LoopWithoutReaders(asyncio.SelectorEventLoop):
    def add_reader(self, *args):
        raise NotImplementedError

def ticket(timeout=None):
    return Supervisor(None).submit(timeout)

def use_everything(loop_factory=None):
    nap = lambda: asyncio.sleep(60)
    assert run_supervised(ticket(60), lambda: 1).value == 1
    assert run_in_background(lambda: asyncio.sleep(0, 2), ticket(60)) == 2
    with asyncio.Runner(loop_factory=loop_factory) as runner:
        assert runner.run(arun_supervised(ticket(0.001), nap)).state == "timed_out"

def ctrl_c():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
"""

AGENT = """
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from deerflow_core.testing import ScriptedModel, tool_call

def lead(calls, work, *extra_tools, **options):
    supervisor, states = Supervisor(2), []

    @tool
    def task() -> str:
        "Delegates."
        states.append(run_supervised(supervisor.submit(None), work).state)
        return states[-1]

    first = [tool_call(each.name) for each in extra_tools] + [tool_call("task")] * calls
    model = ScriptedModel([[dict(call) for call in first], "done"], usage=None)
    return create_agent(model, [task, *extra_tools], **options), states

GO = {"messages": [("user", "go")]}
"""


def python(*parts):
    code = PRELUDE + "".join(map(textwrap.dedent, parts))
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_exit_is_silent_with_tasks_pending_and_finishing():
    # Each forked child makes a full interpreter exit, without paying for the imports again.
    code = """
        import gc
        gc.freeze()

        def spawn(target):
            threading.Thread(target=target, daemon=True).start()

        def busy():
            supervisor = Supervisor(3)
            nap = lambda: asyncio.sleep(0.001)
            def sync():
                while True:
                    task = supervisor.submit(0.002)
                    run_supervised(task, lambda: run_in_background(nap, task))
            async def many():
                tasks = (arun_supervised(supervisor.submit(0.001), nap) for _ in range(300))
                await asyncio.gather(*tasks)
            for _ in range(4):
                spawn(sync)
            spawn(lambda: run_supervised(ticket(60), threading.Event().wait))
            spawn(lambda: asyncio.run(many()))
            spawn(lambda: asyncio.Runner(loop_factory=LoopWithoutReaders).run(many()))
            time.sleep(0.03)
            return [ticket(number / 1000) for number in range(1, 150)]

        for _ in range(EXITS):
            if (child := os.fork()) == 0:
                pending = busy()
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
        print("clean")
    """
    assert python("EXITS = 10", code) == "clean"


def test_a_loop_closes_silently_over_abandoned_work():
    code = """
        import gc

        async def stubborn():
            try:
                await asyncio.sleep(60)
            except asyncio.CancelledError:
                await asyncio.sleep(60)

        loop = asyncio.new_event_loop()
        print(loop.run_until_complete(arun_supervised(ticket(0.05), stubborn)).state)
        loop.close()
        del loop
        gc.collect()
    """
    assert python(code) == "timed_out"


def test_everything_works_after_fork():
    code = """
        warnings.simplefilter("ignore", DeprecationWarning)
        use_everything()
        supervisor = Supervisor(1)
        held = supervisor.submit(60)
        if (child := os.fork()) == 0:
            assert (live_tasks(), held.state) == (0, "cancelled")
            assert run_supervised(supervisor.submit(60), lambda: 3).value == 3
            use_everything()
            sys.exit()
        use_everything()
        print(os.waitpid(child, 0)[1], held.state)
    """
    assert python(code) == "0 running"


def test_threads_descriptors_and_tasks_do_not_pile_up():
    code = """
        import gc

        def census():
            for thread in threading.enumerate():
                if thread.name in ("deerflow-task", "deerflow-idle", "deerflow-waker"):
                    thread.join(20)
            return len(os.listdir("/dev/fd")), threading.active_count(), live_tasks()

        def rounds(count):
            for _ in range(count):
                use_everything()
                use_everything(LoopWithoutReaders)
            gc.collect()
            return census()

        async def queue(count):
            supervisor = Supervisor(1)
            async def work():
                return len(os.listdir("/dev/fd"))
            tasks = (arun_supervised(supervisor.submit(60), work) for _ in range(count))
            return max(outcome.value for outcome in await asyncio.gather(*tasks))

        assert rounds(2) == rounds(40)
        assert asyncio.run(queue(2)) == asyncio.run(queue(500))
        print(live_tasks())
    """
    assert python(code) == "0"


def test_nothing_blocks_the_loop():
    code = """
        from blockbuster import blockbuster_ctx

        async def main():
            supervisor = Supervisor(1)
            tasks = (arun_supervised(supervisor.submit(0.01), asyncio.Event().wait) for _ in "ab")
            return [outcome.state for outcome in await asyncio.gather(*tasks)]

        for factory in (None, LoopWithoutReaders):
            with asyncio.Runner(loop_factory=factory) as runner, blockbuster_ctx():
                assert runner.run(main()) == ["timed_out"] * 2
        print("quiet")
    """
    assert python(code) == "quiet"


def test_ctrl_c_on_the_waiting_thread():
    code = """
        task = ticket()
        try:
            run_supervised(task, lambda: (time.sleep(0.05), ctrl_c(), threading.Event().wait()))
        except KeyboardInterrupt:
            print(task.state)
    """
    assert python(code) == "cancelled"


def test_ctrl_c_stops_a_graph_and_no_other():
    code = """
        def nested(agent):
            graph = StateGraph(MessagesState).add_node("agent", agent)
            graph.add_node("idle", lambda _: {})
            return graph.set_entry_point("agent").set_entry_point("idle").compile()

        drivers = {
            "invoke": lambda agent, config: agent.invoke(GO, config),
            "stream": lambda agent, config: list(agent.stream(GO, config, stream_mode="custom")),
            "subgraph": lambda agent, config: nested(agent).invoke(GO, config),
        }
        release = threading.Event()
        bystander, spared = lead(3, release.wait)
        other = threading.Thread(target=bystander.invoke, args=(GO,), daemon=True)
        other.start()

        for name, drive in drivers.items():
            # One call runs in the tool node's pool; twelve overflow the graph's.
            for calls in (1, 3, 12):
                first = threading.Lock()
                def work():
                    if first.acquire(blocking=False):
                        time.sleep(0.1)
                        ctrl_c()
                    threading.Event().wait()
                agent, states = lead(calls, work)
                try:
                    drive(agent, {"max_concurrency": 4})
                except KeyboardInterrupt:
                    assert states == ["cancelled"] * calls, (name, states)
                else:
                    sys.exit(f"{name} went on")

        release.set()
        other.join()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        print(spared, live_tasks())
    """
    assert python(AGENT, code) == f"{['completed'] * 3} 0"


def test_a_task_whose_turn_comes_after_ctrl_c_never_starts():
    code = """
        @tool
        def slow() -> str:
            "Holds the graph's only thread."
            time.sleep(0.1)
            ctrl_c()
            time.sleep(0.3)
            return ""

        started = []
        agent, states = lead(2, lambda: started.append(1), slow)
        try:
            agent.invoke(GO, {"max_concurrency": 1})
        except KeyboardInterrupt:
            print(states, started)
    """
    assert python(AGENT, code) == f"{['cancelled'] * 2} []"


@pytest.mark.parametrize(
    ("sibling", "state"),
    [
        ("interrupt('may I?')", "completed"),
        ("1 / 0", "completed"),
        ("get_stream_writer()(1)", "cancelled"),
    ],
)
def test_closing_a_stream_cancels_and_a_siblings_trouble_does_not(sibling, state):
    code = f"""
        from contextlib import closing, suppress
        from langgraph.config import get_stream_writer
        from langgraph.types import interrupt

        running = threading.Event()

        @tool
        def sibling() -> str:
            "Acts while the task runs."
            running.wait()
            return str({sibling})

        def work():
            running.set()
            time.sleep({0.2 if state == "completed" else 90})

        agent, states = lead(1, work, sibling, checkpointer=InMemorySaver())
        stream = agent.stream(GO, {{"configurable": {{"thread_id": "1"}}}}, stream_mode="custom")
        with suppress(ZeroDivisionError), closing(stream):
            next(stream, None)
        print(*states)
    """
    assert python(AGENT, code) == state
