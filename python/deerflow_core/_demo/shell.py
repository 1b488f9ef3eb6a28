"""A shell tool that can only look: a few programs, run without a shell, on paths in the folder."""

import os
import shlex
import shutil
import subprocess

from deerflow_core._demo.folder import MAX_SECONDS, Folder, FolderError

# The options that neither write, follow links nor name further files.
PROGRAMS = {"ls": "1AadhlrSt", "wc": "clmw", "du": "achks"}
USAGE = "; ".join(f"{program} [-{letters}] [PATH...]" for program, letters in PROGRAMS.items())


def run(folder: Folder, command: str) -> str:
    program, options, paths = _parse(folder, command)
    # The user's PATH is not searched, because it may include the surveyed directory.
    executable = shutil.which(program, path=os.defpath) if os.name == "posix" else None
    if executable is None:
        raise FolderError(f"This system has no {program}.")
    try:
        done = subprocess.run(
            [executable, *options, "--", *paths],
            cwd=folder.root,
            env={"LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=MAX_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise FolderError(f"{program} was stopped after {MAX_SECONDS:g} seconds.") from None
    output = done.stdout.decode(errors="replace")
    if done.returncode:
        raise FolderError(f"{program} exited with {done.returncode}.\n{output}")
    return output or "(no output)"


def _parse(folder: Folder, command: str) -> tuple[str, list[str], list[str]]:
    unsupported = FolderError(f"This shell has no pipes, redirects or globs, and only: {USAGE}")
    try:
        program, *words = shlex.split(command)
    except ValueError:
        raise unsupported from None
    if program not in PROGRAMS:
        raise unsupported
    end = words.index("--") if "--" in words else len(words)
    options = [word for word in words[:end] if word.startswith("-")]
    if not all(len(o) > 1 and set(o[1:]) <= set(PROGRAMS[program]) for o in options):
        raise unsupported
    paths = []
    for name in [word for word in words[:end] if not word.startswith("-")] + words[end + 1 :]:
        path = folder.resolve(name)
        if not path.exists():
            raise FolderError(f"No such file: {name}. {unsupported}")
        if program == "wc" and not path.is_file():
            raise FolderError(f"Not a regular file: {name}")
        relative = str(path.relative_to(folder.root))
        paths.append("./-" if relative == "-" else relative)
    return program, options, paths
