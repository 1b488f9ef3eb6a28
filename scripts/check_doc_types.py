"""Runs `mypy --strict` on the code in the README and the guide, and on `tests/typing`.

The blocks of one page become one module, in which each line keeps its number. Arguments name other
pages to check instead.
"""

import ast
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The names that examples leave to the reader. `tests/test_docs.py` gives them values.
PRELUDE = """
from langchain.agents.middleware import InputAgentState
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver

model: BaseChatModel
small_model: BaseChatModel
tools: list[BaseTool]
search: BaseTool
send_email: BaseTool
key: bytes
checkpointer: BaseCheckpointSaver[str]
config: RunnableConfig
inputs: InputAgentState
"""
_READERS_NAMES = set(re.findall(r"(?m)^(\w+):", PRELUDE))


def code_of(page: Path) -> str:
    """The page, with every line outside its Python blocks left empty."""
    parts = re.split(r"(?ms)(?<=^```python\n)(.*?)(?=^```$)", page.read_text(encoding="utf-8"))
    return "".join(part if at % 2 else "\n" * part.count("\n") for at, part in enumerate(parts))


def names_left_to_the_reader(tree: ast.Module) -> list[str]:
    """The prelude's names that the code reads before it defines them."""
    # Each mention is a line, whether it defines the name, and the name.
    mentions: list[tuple[int, bool, str]] = []
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, context):
                mentions.append((node.lineno, isinstance(context, ast.Store), name))
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.alias(name):
                mentions.append((node.lineno, True, name))
    first = {name: defines for _, defines, name in sorted(mentions, reverse=True)}
    return sorted(name for name in _READERS_NAMES if first.get(name) is False)


def module_of(page: Path) -> str:
    code = code_of(page)
    names = names_left_to_the_reader(ast.parse(code, str(page)))
    # The first line is never code, because a block starts after its fence.
    return f"from prelude import {', '.join(names)}{code}" if names else code


def main() -> int:
    pages = [Path(name).resolve() for name in sys.argv[1:]]
    programs = [] if pages else sorted((ROOT / "tests" / "typing").glob("*.py"))
    pages = pages or [ROOT / "README.md", *sorted((ROOT / "docs" / "guide").glob("*.md"))]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "prelude.pyi").write_text(PRELUDE, encoding="utf-8")
        modules = {Path(folder, f"page_{number}.py"): page for number, page in enumerate(pages)}
        for module, page in modules.items():
            module.write_text(module_of(page), encoding="utf-8")
        command = [sys.executable, "-m", "mypy", "--strict", "--show-absolute-path", folder]
        done = subprocess.run(
            [*command, *programs],
            cwd=ROOT,
            env={**os.environ, "MYPYPATH": str(ROOT / "python")},
            stdout=subprocess.PIPE,
            text=True,
        )
    output = done.stdout
    for module, page in modules.items():
        output = output.replace(str(module), str(page))
    print(output.replace(f"{ROOT}{os.sep}", ""), end="")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
