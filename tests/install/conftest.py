"""Tests of the packages in `dist/`, in clean environments. Run them with `make test-install`."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = (sys.executable, "-m", "uv", "--no-config")
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
FLOORS = dict(re.match(r"([\w-]+)>=([\d.]+)", one).groups() for one in DEPENDENCIES)


def output(*command, **options):
    """What a command prints, or nothing if it is missing or fails."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, **options)
    except OSError:
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""


def interpreter(version, scratch):
    """A Python of this version: one that is installed, else conda-forge's, else uv's."""

    def candidates():
        yield sys.executable
        yield f"python{version}"
        if prefix := output("pyenv", "prefix", output("pyenv", "latest", version) or version):
            yield Path(prefix, "bin", "python")
        if shutil.which("micromamba"):
            prefix = scratch / "conda"
            output(
                "micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", f"python={version}"
            )
            yield prefix / "bin" / "python"
        env = {**os.environ, "UV_PYTHON_INSTALL_DIR": str(scratch / "uv")}
        output(*UV, "python", "install", "--no-bin", version, env=env)
        yield output(*UV, "python", "find", "--system", version, env=env)

    probe = "import sys; print('%d.%d' % sys.version_info[:2], sys.executable)"
    for candidate in candidates():
        found, _, path = output(candidate, "-c", probe).partition(" ")
        if found == version:
            return path
    pytest.fail(f"These tests need Python {version}; put python{version} on the PATH.")


class Environment:
    """A new virtual environment, whose commands see nothing of the checkout."""

    def __init__(self, version, folder):
        self.folder = folder
        self.bin = folder / "venv" / "bin"
        hidden = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "PYTEST_CURRENT_TEST")
        self.env = {name: value for name, value in os.environ.items() if name not in hidden}
        self.env["PATH"] = f"{self.bin}{os.pathsep}{os.environ['PATH']}"
        self.run(interpreter(version, folder), "-m", "venv", "--without-pip", folder / "venv")

    def run(self, *command, **options):
        options = {"cwd": self.folder, "env": self.env, "text": True, **options}
        return subprocess.run(command, check=True, stdin=subprocess.DEVNULL, **options).stdout

    def read(self, program, *arguments):
        return self.run(self.bin / program, *arguments, stdout=subprocess.PIPE)

    def install(self, *arguments):
        self.run(*UV, "pip", "install", "--quiet", "--python", self.bin / "python", *arguments)

    def installed(self):
        """The version of each package, by name."""
        command = (*UV, "pip", "freeze", "--quiet", "--python", self.bin / "python")
        lines = self.run(*command, stdout=subprocess.PIPE).splitlines()
        return dict(re.split("==| @ ", line, maxsplit=1) for line in lines)

    def check_suite(self, unpacked, *options, cases=None):
        """Adds the test tools, which may not move what we depend on, and runs the Python tests."""
        versions = self.installed()
        pins = [f"{name}=={versions[name]}" for name in FLOORS]
        self.install("--group", f"{unpacked / 'pyproject.toml'}:test", *pins, *options)
        print("\n" + ", ".join(pins))
        sample = [] if cases is None else [f"--cases={cases}"]
        self.run(self.bin / "python", "-m", "pytest", "-q", "-n", "auto", *sample, cwd=unpacked)


@pytest.fixture
def floors():
    return FLOORS


@pytest.fixture
def environment(tmp_path):
    yield lambda version: Environment(version, tmp_path)
    shutil.rmtree(tmp_path)


def built(pattern):
    files = list((ROOT / "dist").glob(pattern))
    assert len(files) == 1, f"expected one dist/{pattern}; run `make wheel`"
    return files[0]


@pytest.fixture(scope="session")
def wheel():
    return built("deerflow_core-*.whl")


@pytest.fixture(scope="session")
def sdist():
    return built("deerflow_core-*.tar.gz")


@pytest.fixture(scope="session")
def unpacked(sdist, tmp_path_factory):
    """The sdist's files, less the package itself, so that tests can import only the wheel."""
    folder = tmp_path_factory.mktemp("sdist")
    with tarfile.open(sdist) as archive:
        archive.extractall(folder, filter="data")
    (root,) = folder.iterdir()
    shutil.rmtree(root / "python")
    return root
