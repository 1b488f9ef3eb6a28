"""Starting processes, and waiting for them."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import deerflow_core

PATIENCE = 90


def eventually(check, what):
    """The first true value of `check()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def environment(home, **more):
    """None of the developer's keys, proxies or tracing, and no reports to anyone."""
    return {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(Path(deerflow_core.__file__).parents[1]),
        "HOME": str(home),
        "LANGSMITH_TRACING": "false",
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
        "LANGGRAPH_NO_VERSION_CHECK": "true",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        **more,
    }


@contextmanager
def process(command, home, **variables):
    """Runs in `home`, writes to `home/log`, and is killed with its children after the block."""
    home.mkdir(exist_ok=True)
    with (home / "log").open("w") as log:
        started = subprocess.Popen(
            command,
            cwd=home,
            env=environment(home, **variables),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield started
    finally:
        if started.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(started.pid, signal.SIGKILL)
        started.wait(PATIENCE)


@contextmanager
def dev_server(home, **variables):
    """Runs `langgraph dev` on the app in `home`, and gives its address."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload"]
    command += ["--host=127.0.0.1", f"--port={port}", "--n-jobs-per-worker=4"]
    command += ["--server-log-level=INFO"]
    with process(command, home, **variables) as dev:

        def address():
            log = (home / "log").read_text()
            assert dev.poll() is None, log
            # If the port was taken meanwhile, it has chosen another.
            return re.search(r"Uvicorn running on (http://127.0.0.1:\d+)", log)

        yield eventually(address, "the server")[1]
