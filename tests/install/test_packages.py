import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEERFLOW_LOCK = Path(__file__).with_name("deerflow-lock.txt")
# Every case runs on the oldest dependencies here, and on the newest under `make test`.
CASES = 2

pytestmark = pytest.mark.timeout(1800)


def check_demo(env):
    folder = env.folder / "surveyed"
    folder.mkdir()
    (folder / "plans.txt").write_text("TODO: water the ferns\nAsk maria.silva@gmail.com\n")
    shown = env.read("deerflow-core", "demo", folder)
    assert "plans.txt" in shown
    assert "water the ferns" in shown
    assert "maria.silva" not in shown
    code = "from deerflow_core import _native as n; print(n.DEBUG_BUILD, n.__file__)"
    assert env.read("python", "-c", code).startswith(f"False {env.folder}")


def test_the_wheel_is_portable_typed_and_small(wheel):
    platform = "manylinux" if sys.platform == "linux" else ""
    assert f"-cp311-abi3-{platform}" in wheel.name
    assert wheel.stat().st_size < 10_000_000
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT / "python", text=True).split()
    assert "deerflow_core/py.typed" in tracked
    shipped = {name for name in names if ".dist-info/" not in name}
    assert shipped == {*tracked, "deerflow_core/_native.abi3.so"}
    assert any(name.endswith("/licenses/LICENSE") for name in names)


def test_the_sdist_is_small_and_holds_nothing_built(sdist):
    assert sdist.stat().st_size < 10_000_000
    with tarfile.open(sdist) as archive:
        names = [name.partition("/")[2] for name in archive.getnames()]
    assert {"Cargo.lock", "LICENSE", "src/lib.rs"} <= set(names)
    assert not [name for name in names if re.search(r"^(target|dist|\.venv)|\.(so|pyc)$", name)]


def test_python_3_13_with_the_newest_dependencies(environment, wheel, unpacked):
    env = environment("3.13")
    env.install(wheel)
    check_demo(env)
    env.check_suite(unpacked, cases=CASES)


def test_python_3_11_with_the_oldest_dependencies(environment, wheel, unpacked, floors):
    env = environment("3.11")
    env.install(wheel, *(f"{name}=={version}" for name, version in floors.items()))
    check_demo(env)
    env.check_suite(unpacked)


def test_python_3_12_with_deerflows_lock_which_stays_as_it_is(environment, wheel, unpacked):
    env = environment("3.12")
    env.install("--no-deps", "--requirements", DEERFLOW_LOCK)
    locked = env.installed()
    # DeerFlow's project has this override, since it locks a websockets that LangGraph rules out.
    overrides = env.folder / "overrides.txt"
    overrides.write_text(f"websockets=={locked['websockets']}\n")
    env.install("--overrides", overrides, wheel)
    assert env.installed().items() ^ locked.items() == {("deerflow-core", wheel.as_uri())}
    check_demo(env)
    env.check_suite(unpacked, "--overrides", overrides, "--constraints", DEERFLOW_LOCK, cases=CASES)


def test_pip_installs_from_a_git_url(environment):
    env = environment("3.11")
    # The same profile and folder as in CI's other builds, so that only our own crate is compiled.
    env.env.setdefault("CARGO_TARGET_DIR", str(ROOT / "target"))
    env.env |= {"CARGO_PROFILE_RELEASE_LTO": "off", "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "16"}
    pip = (sys.executable, "-m", "pip", "--python", env.bin / "python")
    env.run(*pip, "install", "--quiet", "--no-compile", "--no-cache-dir", f"git+{ROOT.as_uri()}")
    check_demo(env)


def test_a_debug_build_warns_on_import(tmp_path):
    env = {**os.environ, "PYO3_BUILD_EXTENSION_MODULE": "1", "PYO3_PYTHON": sys.executable}
    command = ["cargo", "rustc", "--quiet", "--lib", "--features=python", "--message-format=json"]
    if sys.platform == "darwin":
        command += ["--", "-Clink-arg=-undefined", "-Clink-arg=dynamic_lookup"]
    messages = subprocess.check_output(command, cwd=ROOT, env=env, text=True).splitlines()
    files = [file for line in messages for file in json.loads(line).get("filenames", ())]
    library = next(file for file in files if re.search(r"libdeerflow_core\.(so|dylib)$", file))
    package = shutil.copytree(ROOT / "python", tmp_path / "python") / "deerflow_core"
    shutil.copy(library, package / "_native.abi3.so")
    command = [sys.executable, "-c", "from deerflow_core import Redactor"]
    done = subprocess.run(command, cwd=package.parent, capture_output=True, text=True, check=True)
    assert "RuntimeWarning: deerflow-core was built in debug mode" in done.stderr
