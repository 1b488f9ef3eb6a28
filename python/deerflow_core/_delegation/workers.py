"""Threads for sync children. There is no limit to them, since an abandoned one may never return."""

import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

# A new thread is a good part of what a delegation costs, so each waits for another job.
_IDLE_SECONDS = 1.0

Job = Callable[[], None]
_idle: list[SimpleQueue[Job]] = []


def start(job: Job) -> None:
    """Runs `job` on a daemon thread at once. Raises `RuntimeError` if none can be had."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="deerflow-task", daemon=True).start()
    inbox.put(job)


def _serve(inbox: SimpleQueue[Job]) -> None:
    thread, job = threading.current_thread(), inbox.get()
    while True:
        thread.name = "deerflow-task"
        job()
        del job  # It holds its run.
        thread.name = "deerflow-idle"
        _idle.append(inbox)
        try:
            job = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            try:
                _idle.remove(inbox)
                return
            except ValueError:  # Taken just now, so a job is on its way.
                job = inbox.get()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
