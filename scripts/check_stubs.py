"""Runs stubtest on the extension's stubs.

stubtest compares a signature only in the module that defines the name, and the files in `_stubs`
have no modules. So each gets one here, which holds the native objects of the names that it defines.
"""

import ast
import sys
import tempfile
from pathlib import Path
from types import ModuleType

from mypy import stubtest

from deerflow_core import _native


def stand_in(stub: Path) -> str:
    module = ModuleType(f"deerflow_core._stubs.{stub.stem}")
    for node in ast.parse(stub.read_text(encoding="utf-8")).body:
        match node:
            case ast.Assign(targets=[ast.Name("__all__")]):
                vars(module)["__all__"] = ast.literal_eval(node.value)
            case ast.ClassDef(name) | ast.FunctionDef(name) | ast.AnnAssign(ast.Name(name)):
                if hasattr(_native, name):
                    setattr(module, name, getattr(_native, name))
    sys.modules[module.__name__] = module
    return module.__name__


def main() -> int:
    stubs = sorted(Path(_native.__file__).with_name("_stubs").glob("[!_]*.pyi"))
    modules = [_native.__name__, *map(stand_in, stubs)]
    with tempfile.NamedTemporaryFile("w") as allowed:
        # pyo3 writes this list. A name in it that has no stub is still an error.
        print(f"{_native.__name__}.__all__", file=allowed, flush=True)
        options = [*modules, "--allowlist", allowed.name, *sys.argv[1:]]
        return stubtest.test_stubs(stubtest.parse_options(options))


if __name__ == "__main__":
    sys.exit(main())
