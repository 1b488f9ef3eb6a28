"""Brings `.venv` up to date for a Makefile target: `prepare.py [--no-build] [GROUP...]`.

Each step is stamped with a hash of its inputs, so it runs again only when their content changes.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def run(*command: str | Path, hint: str = "") -> None:
    path = f"{VENV / 'bin'}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "VIRTUAL_ENV": str(VENV), "PATH": path}
    env |= {"PIP_QUIET": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    env.pop("CONDA_PREFIX", None)  # maturin refuses to choose between two environments
    # On stderr, so that a target's own output can be piped.
    if subprocess.run(command, cwd=ROOT, env=env, stdout=sys.stderr).returncode:
        sys.exit(f"Failed: {' '.join(map(str, command))}\n{hint}".rstrip())


def digest(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()


def is_stamped(stamp: Path, value: str) -> bool:
    return stamp.exists() and stamp.read_text() == value


def create() -> None:
    if not PYTHON.exists():
        run(sys.executable, "-m", "venv", "--clear", "--without-pip", VENV)
    if not any(VENV.glob("lib/*/site-packages/pip")):
        hint = "On Debian and Ubuntu, Python's venv module is the package python3-venv."
        run(PYTHON, "-m", "ensurepip", "--default-pip", hint=hint)


def requirements(group: str) -> list[str]:
    return [
        requirement
        for entry in PYPROJECT["dependency-groups"][group]
        for requirement in (
            [entry] if isinstance(entry, str) else requirements(entry["include-group"])
        )
    ]


def install(groups: list[str]) -> None:
    wanted = [*PYPROJECT["build-system"]["requires"], *PYPROJECT["project"]["dependencies"]]
    wanted += [requirement for group in groups for requirement in requirements(group)]
    stamp = VENV / "-".join([".installed", *groups])
    if not is_stamped(stamp, digest(wanted)):
        print(f"Installing into .venv: {', '.join(['dependencies', *groups])}", file=sys.stderr)
        run(PYTHON, "-m", "pip", "install", "--no-compile", *wanted)
        stamp.write_text(digest(wanted))


def build() -> None:
    # Data tables beside the code are compiled in too.
    compiled = sorted(
        file for kind in ("rs", "toml", "txt") for file in ROOT.glob(f"src/**/[!.]*.{kind}")
    )
    files = [ROOT / "Cargo.toml", ROOT / "Cargo.lock", *compiled]
    sources = digest(
        [(file, file.read_bytes()) for file in files],
        [PYPROJECT["project"].get(key) for key in ("scripts", "entry-points", "dependencies")],
        PYPROJECT["tool"]["maturin"],
        sorted(item for item in os.environ.items() if item[0].startswith("CARGO_PROFILE_RELEASE")),
    )

    def state() -> str:
        # The binary counts too, since another tool may have replaced or removed it.
        binaries = ROOT.glob("python/deerflow_core/_native*.so")
        return digest(sources, sorted((file, file.stat().st_mtime_ns) for file in binaries))

    stamp = VENV / ".built"
    if not is_stamped(stamp, state()):
        print("Building the extension. The first build takes a few minutes.", file=sys.stderr)
        run(PYTHON, "-m", "maturin", "develop", "--release")
        stamp.write_text(state())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="a dependency group")
    parser.add_argument("--no-build", action="store_true", help="leave the extension alone")
    arguments = parser.parse_args()
    if not shutil.which("cargo"):
        sys.exit("Rust is needed, and cargo is not on the PATH. See https://rustup.rs.")
    create()
    install(arguments.groups)
    if not arguments.no_build:
        build()


if __name__ == "__main__":
    main()
