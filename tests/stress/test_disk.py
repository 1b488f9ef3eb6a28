"""The operating system itself refuses the writes.

Where this user may have a mount namespace, the disk is a small tmpfs that no other process sees.
Elsewhere it is a limit on file size, and a folder without write permission.
"""

import asyncio
import logging.handlers
import os
import resource
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from langchain.agents import create_agent

from deerflow_core import (
    Harness,
    JournalError,
    OutputError,
    OutputStore,
    RunJournal,
    RunReport,
    ToolOutputMiddleware,
)
from deerflow_core.testing import ScriptedModel, tool_call
from stress.rig import isolated
from stress.world import export_of
from support import results, returning

NAMESPACE = ("unshare", "--user", "--map-root-user", "--mount")
NOBODY = 65534


def can_mount(folder):
    command = [*NAMESPACE, "mount", "-t", "tmpfs", "none", folder]
    return shutil.which("unshare") and not subprocess.run(command, capture_output=True).returncode


@contextmanager
def full(disk, mounted):
    if mounted:
        with suppress(OSError), open(disk / "filler", "wb", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))
        os.truncate(disk / "filler", (disk / "filler").stat().st_size - 4096)  # A write can start.
        yield
        (disk / "filler").unlink()
    else:
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        yield
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def read_only(disk, mounted):
    if mounted:
        subprocess.run(["mount", "-o", "remount,bind,ro", disk], check=True)
        yield
        subprocess.run(["mount", "-o", "remount,bind,rw", disk], check=True)
    else:
        modes = {path: path.stat().st_mode for path in (disk, *disk.rglob("*"))}
        for path, mode in modes.items():
            path.chmod(mode & 0o555)
        yield
        for path, mode in modes.items():
            path.chmod(mode)


def faults(folder, mounted):
    disk = Path(folder)
    if mounted:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", disk], check=True)
    log = logging.handlers.BufferingHandler(10**6)
    logging.getLogger("deerflow_core").addHandler(log)
    journal, store = RunJournal(disk / "runs.db"), OutputStore(disk / "outputs")
    harness = Harness(journal=journal, tool_output=ToolOutputMiddleware(directory=store.directory))

    def run(page):
        """The reference of the output, from a run that must end well either way."""
        model = ScriptedModel([tool_call("fetch", page=page), "done"], usage=(10, 1))
        agent = create_agent(model, [returning(export_of)], middleware=[harness])
        given = {"messages": [("user", "go")]}
        state = agent.invoke(given) if page % 2 else asyncio.run(agent.ainvoke(given))
        (receipt,) = ledger = RunReport.from_state(state).receipts
        ledger.verify()
        (result,) = results(state)
        assert state["messages"][-1].text == "done"
        assert "amount" in result.text
        assert len(result.text) < 5000
        assert ("could not be stored" in result.text) == (receipt.output_ref is None)
        return receipt.output_ref

    kept, causes = {page: run(page) for page in (0, 1)}, []
    if not mounted and os.geteuid() == 0:
        # Permissions do not bind root.
        journal.close()
        for path in (disk, *disk.rglob("*")):
            os.chown(path, NOBODY, NOBODY)
        os.seteuid(NOBODY)
    for page, fault in ((2, full), (6, read_only)):
        journal.close()
        with fault(disk, mounted):
            assert (run(page), run(page + 1)) == (None, None)
            with pytest.raises(OutputError, match="could not be written") as raised:
                store.put(export_of(page))
            causes.append(str(raised.value))
            with pytest.raises(JournalError, match="not saved"):
                journal.close()
            assert all(store.get(ref) == export_of(number) for number, ref in kept.items())
        kept[page] = run(page)
        assert {path.stem for path in store.directory.glob("v1/*")} == set(kept.values())
    journal.flush()
    assert [run.status for run in journal.runs()] == ["completed"] * len(kept)
    assert log.buffer
    assert not any("owner-" in record.getMessage() for record in log.buffer)
    if os.geteuid() != os.getuid():
        os.seteuid(os.getuid())
    return causes


def test_a_full_or_read_only_disk_ends_no_run_and_damages_nothing():
    with tempfile.TemporaryDirectory() as folder:
        mounted = bool(can_mount(folder))
        causes = isolated(faults, folder, mounted, through=NAMESPACE if mounted else ())
    expected = ["No space left", "Read-only"] if mounted else ["too large", "Permission denied"]
    assert all(words in cause for words, cause in zip(expected, causes, strict=True)), causes
    print(*causes, sep="\n")
