"""`deerflow-core doctor`, on the installed LangChain and on ones that are broken on purpose."""

import importlib.util
import inspect
import os
import signal
import subprocess
import sys
from importlib import metadata

import pytest
from langchain.agents import factory
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.language_models import chat_models
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel, _loop, _messages

from deerflow_core._cli import main
from deerflow_core._cli.doctor import runner
from deerflow_core._cli.doctor.check import Check, expect

CHECKS = {one.test.__name__: one for one in runner.find_checks()}
HAS_PER_CALL = "interrupt_mode" in inspect.signature(HumanInTheLoopMiddleware).parameters
UNAVAILABLE = {
    *([] if HAS_PER_CALL else ["after_a_per_call_edit"]),
    *(n for n in CHECKS if n.startswith("deep_") and not importlib.util.find_spec("deepagents")),
}


@pytest.fixture
def doctor(monkeypatch, capsys):
    """Runs the command with only the given checks. Returns its status and its output."""

    # A check that is stuck must fail its test, and not end pytest's process.
    monkeypatch.setattr("deerflow_core._cli.doctor._exit_now", sys.exit)

    def run(*checks):
        monkeypatch.setattr(runner, "find_checks", lambda: list(checks))
        return main(["doctor"]), capsys.readouterr().out

    return run


def command(setup):
    program = f"import sys\n{setup}\nfrom deerflow_core._cli import main\nsys.exit(main())"
    return [sys.executable, "-c", program, "doctor"]


def in_a_process(folder, setup, *arguments, **variables):
    places = dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME"], str(folder))
    paths = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    return subprocess.run(
        [*command(setup), *arguments],
        env={**os.environ, **places, **paths, **variables},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=100,
    )


NO_WAY_OUT = """
import os

def forbid(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.system"):
        print(event, arguments, file=sys.stderr, flush=True)
        os._exit(9)

sys.addaudithook(forbid)
"""


def test_all_works_with_no_network_no_process_and_no_file(tmp_path):
    tracing = dict.fromkeys(
        ["LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "LANGCHAIN_TRACING"], "true"
    )
    done = in_a_process(tmp_path, NO_WAY_OUT, **tracing)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    for name, one in CHECKS.items():
        assert f"{'skipped' if name in UNAVAILABLE else 'works':9}{one.claim}" in done.stdout
    assert f"langgraph {metadata.version('langgraph')}" in " ".join(done.stdout.split())
    assert list(tmp_path.iterdir()) == []


def tool_hooks_are_skipped(patch):
    def unwrapped(request, handler):
        return handler(request)

    patch.setattr(factory, "_chain_tool_call_wrappers", lambda wrappers: unwrapped)


def model_hooks_are_skipped(patch):
    patch.setattr(factory, "_chain_model_call_handlers", lambda handlers: None)
    patch.setattr(factory, "_chain_async_model_call_handlers", lambda handlers: None)


def overrides_are_lost(*names):
    def fault(patch):
        override = factory.ModelRequest.override

        def forgetful(request, **changes):
            return override(request, **{k: v for k, v in changes.items() if k not in names})

        patch.setattr(factory.ModelRequest, "override", forgetful)

    fault.__name__ = f"overrides_of_{'_and_'.join(names)}_are_lost"
    return fault


def requests_take_their_messages_from_state(patch):
    init = factory.ModelRequest.__init__

    def forgetful(request, **fields):
        init(request, **fields | {"messages": fields.get("state", fields)["messages"]})

    patch.setattr(factory.ModelRequest, "__init__", forgetful)


def edits_wait_outside_the_state(patch):
    """The guards then judge the model's call, and the middleware runs the reviewer's."""
    review, key, edits = HumanInTheLoopMiddleware, "hitl_edited_tool_calls", {}
    if "wrap_tool_call" not in vars(review):
        pytest.skip("this version writes an edit into the message")
    after_model, wrap_tool_call = review.after_model, review.wrap_tool_call

    def keep(self, state, runtime):
        update = after_model(self, state, runtime) or {}
        edits.update(update.pop(key, None) or {})
        return update

    def apply(self, request, handler):
        state = {**request.state, key: {**edits, **(request.state.get(key) or {})}}
        return wrap_tool_call(self, request.override(state=state), handler)

    patch.setattr(review, "after_model", keep)
    patch.setattr(review, "wrap_tool_call", apply)


def hooks_lose_their_owners(patch):
    node = factory.RunnableCallable

    def anonymous(hook):
        return hook and (lambda state, runtime: hook(state, runtime))

    def make(function, afunction=None, **options):
        is_hook = inspect.ismethod(function)
        return node(anonymous(function) if is_hook else function, afunction, **options)

    patch.setattr(factory, "RunnableCallable", make)


def the_summariser_keeps_another_model(patch):
    construct = SummarizationMiddleware.__init__

    def init(self, model, **options):
        construct(self, model, **options)
        self._create_summary = lambda messages: model.invoke(messages).text

    patch.setattr(SummarizationMiddleware, "__init__", init)


def streams_use_another_handler(patch):
    handler = _messages.StreamMessagesHandler
    patch.setattr(handler, "__copy__", lambda self: handler(self.stream, False), raising=False)
    patch.setattr(handler, "__setattr__", set_only_once, raising=False)


def set_only_once(self, name, value):
    vars(self).setdefault(name, value)


def callbacks_hear_of_no_model(patch):
    manager = chat_models.CallbackManager
    patch.setattr(manager, "configure", classmethod(lambda cls, *_, **__: cls([])))


def pending_writes_are_lost(patch):
    put = InMemorySaver.put_writes

    def put_writes(self, config, writes, *more, **options):
        put(self, config, [write for write in writes if write[0] != "__return__"], *more, **options)

    patch.setattr(InMemorySaver, "put_writes", put_writes)


def checkpoints_lose_private_state(patch):
    put = InMemorySaver.put

    def lossy(self, config, checkpoint, *more):
        values = {k: v for k, v in checkpoint["channel_values"].items() if k != "deerflow_private"}
        return put(self, config, {**checkpoint, "channel_values": values}, *more)

    patch.setattr(InMemorySaver, "put", lossy)


def jumps_are_ignored(patch):
    patch.setattr(factory, "_get_can_jump_to", lambda *_: [])


def the_loop_has_no_exit_stack(patch):
    patch.setattr(_loop.ExitStack, "push", lambda self, callback: callback)


def steps_end_by_another_method(patch):
    end = _loop.PregelLoop.after_tick
    hidden = property(lambda loop: lambda: end(loop), lambda loop, hook: None)
    patch.setattr(_loop.PregelLoop, "after_tick", hidden)


def channels_are_loaded_from_further_away(patch):
    load = _loop.channels_from_checkpoint

    def distant(*args, depth=8, **options):
        return distant(*args, depth=depth - 1, **options) if depth else load(*args, **options)

    patch.setattr(_loop, "channels_from_checkpoint", distant)


# Each fault in LangChain or LangGraph, and the checks that must notice it.
FAULTS = {
    tool_hooks_are_skipped: """
        in_the_lead in_a_sub_agent after_an_edit after_a_per_call_edit own_guard question receipts
        large_output approval_in_a_sub_agent deep_guards parallel_calls_in_a_sub_agent permissions
    """,
    model_hooks_are_skipped: "budget_of_the_tree",
    requests_take_their_messages_from_state: "round_trip round_trip_in_a_sub_agent deep_guards",
    overrides_are_lost("tool_choice", "tools"): "loop structured_closing_turn",
    edits_wait_outside_the_state: "after_an_edit",
    hooks_lose_their_owners: "approval_outside_the_harness approval_in_a_dispatcher deep_approvals",
    the_summariser_keeps_another_model: "summariser",
    streams_use_another_handler: "streams",
    callbacks_hear_of_no_model: "budget_of_a_compiled_graph",
    pending_writes_are_lost: "fused_hooks own_subgraph own_parallel_calls",
    steps_end_by_another_method: "own_graph",
    channels_are_loaded_from_further_away: "own_graph moved_approval",
    checkpoints_lose_private_state: "checkpoint",
    jumps_are_ignored: "fused_jump",
    the_loop_has_no_exit_stack: "journal",
    overrides_are_lost("system_message"): "deep_memory",
}
CASES = [(fault, name) for fault, names in FAULTS.items() for name in names.split()]


@pytest.mark.parametrize(("fault", "name"), CASES)
def test_a_fault_fails_its_check(doctor, monkeypatch, fault, name):
    if name in UNAVAILABLE:
        pytest.skip("the check is not available here")
    fault(monkeypatch)
    status, output = doctor(CHECKS[name])
    assert status == 1
    assert f"FAILS    {CHECKS[name].claim}\n           sync: " in output


def test_every_check_can_fail():
    assert len(CHECKS) == len(runner.find_checks()), "two checks have the same name"
    assert {name for _, name in CASES} == set(CHECKS), "list each check under one of FAULTS"


def test_a_fault_in_async_code_alone_is_found(doctor, monkeypatch):
    monkeypatch.setattr(Pregel, "ainvoke", None)
    status, output = doctor(CHECKS["in_the_lead"])
    assert status == 1 and "async: TypeError at " in output


def test_a_failure_does_not_stop_the_other_checks(doctor):
    wrong = Check("Wrong.", lambda probe: expect("the text\x1b", 1, 2))
    status, output = doctor(wrong, CHECKS["in_the_lead"])
    assert status == 1
    assert "sync: the text\\x1b: expected 2, found 1" in output and "2 passed, 1 failed" in output


def test_what_is_not_installed_is_no_failure(doctor, monkeypatch):
    monkeypatch.setitem(sys.modules, "deepagents", None)
    status, output = doctor(CHECKS["deep_guards"])
    assert status == 0 and "not installed: deepagents" in output and "1 skipped" in output


def test_versions_are_compared_with_the_requirements(doctor, monkeypatch):
    required = ["langchain<1", "langgraph>=1,<99", "absent>=2", "pyyaml<1 ; extra == 'more'"]
    monkeypatch.setattr(metadata, "requires", lambda name: required)
    status, output = doctor()
    lines = {line.split()[0]: line.split(maxsplit=1)[1] for line in output.splitlines() if line}
    assert lines["langchain"].endswith("is outside the supported range, <1")
    assert lines["langgraph"] == metadata.version("langgraph")
    assert lines["absent"] == "not installed (required: absent>=2)"
    assert status == 0 and "pyyaml" not in lines


def test_it_reports_when_langchain_cannot_be_imported(tmp_path):
    done = in_a_process(tmp_path, "sys.modules['langchain_core'] = sys.modules['packaging'] = None")
    assert (done.returncode, done.stderr) == (1, "")
    assert metadata.version("langchain") in done.stdout
    assert "FAILS    LangChain, LangGraph and the guards can be imported." in done.stdout
    assert "ModuleNotFoundError" in done.stdout and "langchain_core" in done.stdout


HANGS = """
import threading
from concurrent.futures import ThreadPoolExecutor
from langgraph.pregel import Pregel
from deerflow_core._cli.doctor import runner

def hang(*_):
    print("hanging", flush=True)
    ThreadPoolExecutor().submit(threading.Event().wait).result()

Pregel.invoke = hang
runner.find_checks()
"""


def test_a_check_that_hangs_ends_the_command(tmp_path):
    done = in_a_process(tmp_path, HANGS, "--timeout", "2")
    assert (done.returncode, done.stderr) == (1, "")
    assert "no result after 2 s" in done.stdout
    assert done.stdout.count("an earlier check is stuck") == len(CHECKS) - 1
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_one_ctrl_c_ends_a_check_that_hangs(tmp_path):
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    options = {"stdout": subprocess.PIPE, "text": True, "env": {**os.environ, "TMPDIR": tmp_path}}
    with subprocess.Popen(command(handler + HANGS), **options) as process:
        try:
            assert "hanging\n" in process.stdout
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("given", ["0", "-1", "nan", "inf", "soon"])
def test_a_bad_timeout_is_misuse(given, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["doctor", "--timeout", given])
    assert "seconds above 0" in capsys.readouterr().err
