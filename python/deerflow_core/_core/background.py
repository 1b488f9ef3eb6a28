"""The one event loop on which a sync run does async work: a sub-agent's tools, or a guard.

Clients that such code keeps between calls are bound to a loop, so it must always be the same one.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
# Closing a loop that came through `fork` would take descriptors off its parent's selector.
_inherited: list[asyncio.AbstractEventLoop | None] = []


class Await:
    """An effect that awaits something; in sync code, on the background loop."""

    def __init__(self, awaitable: Awaitable[Any]) -> None:
        self._awaitable = awaitable

    def run(self) -> Any:
        future = asyncio.run_coroutine_threadsafe(self.arun(), background_loop())
        try:
            return future.result()
        finally:
            future.cancel()

    async def arun(self) -> Any:
        return await self._awaitable


def background_loop() -> asyncio.AbstractEventLoop:
    """This process's loop, started at first use on a daemon thread."""
    global _loop
    with _lock:
        if _loop is None:
            loop = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=(loop,), name="deerflow-loop", daemon=True).start()
            _loop = loop
        return _loop


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    asyncio.set_event_loop(loop)
    # One tool that stops the loop, or exits from a task of its own, must not strand the others.
    while True:
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def _start_afresh() -> None:
    global _lock, _loop
    _inherited.append(_loop)
    _lock, _loop = threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
