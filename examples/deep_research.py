"""A lead that splits a question among researchers, who search a folder of text files.

    python examples/deep_research.py
    python examples/deep_research.py --model anthropic:claude-sonnet-4-5 --folder notes "Why ...?"

Without --model a script stands in for the model, so that no key is needed. It treats each word of
the question as a topic. The tools, guards and sub-agents are the real ones either way.
"""

import argparse
from pathlib import Path

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.tools import tool

from deerflow_core import Harness, RunReport, SubAgent, TokenBudgetMiddleware
from deerflow_core.testing import ScriptedModel, tool_call

LEAD = (
    "You answer questions from a folder of documents. Split the question into independent topics, "
    "give each to a researcher, and write one short answer that cites files and lines."
)
RESEARCHER = (
    "Research one topic. Search first, then read what looks relevant. Report only what the files "
    "say, with the file and line for each point."
)


def folder_tools(folder: Path) -> list:
    files = {
        path.relative_to(folder).as_posix(): path
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".md", ".txt", ".rst") and path.is_file()
    }

    @tool
    def search(text: str) -> str:
        """Lists the first 20 lines that hold the text, whatever their case, as file:line: text."""
        hits = [
            f"{name}:{number}: {line.strip()[:200]}"
            for name, path in files.items()
            for number, line in enumerate(path.read_text("utf-8", "replace").splitlines(), 1)
            if text.lower() in line.lower()
        ]
        return "\n".join(hits[:20]) or "No line matches."

    @tool
    def read(name: str) -> str:
        """Returns a whole file, by the name that search gave."""
        if name not in files:
            return f"There is no file {name!r}."
        return files[name].read_text("utf-8", "replace")

    return [search, read]


def script(request):
    last = request.messages[-1]
    if "task" not in request.tool_names:
        if last.type == "human":
            return tool_call("search", text=last.text)
        lines = last.text.splitlines()
        return f"{lines[0]} {lines[-1]}"  # The first hit, and the receipt that it came with.
    if last.type == "human":
        topics = last.text.split()[:10]
        return [tool_call("task", description=t, subagent_type="researcher") for t in topics]
    return "\n".join(f"- {m.text}" for m in request.messages if m.type == "tool")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("question", nargs="?", default="deadline placeholder checkpoint")
    parser.add_argument("--folder", type=Path, default=Path(__file__).parents[1] / "docs")
    parser.add_argument("--model", help="a real model, as provider:name")
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"there is no folder {arguments.folder}")

    model = init_chat_model(arguments.model) if arguments.model else ScriptedModel(script)
    researcher: SubAgent = {
        "name": "researcher",
        "description": "Finds out what the documents say about one topic",
        "system_prompt": RESEARCHER,
        "tools": folder_tools(arguments.folder),
        "max_turns": 12,
    }
    harness = Harness(
        model=model, subagents=[researcher], token_budget=TokenBudgetMiddleware(run_limit=300_000)
    )
    agent = create_agent(model, system_prompt=LEAD, middleware=[harness])

    given = {"messages": [("user", arguments.question)]}
    for mode, chunk in agent.stream(given, stream_mode=["custom", "values"]):
        if mode == "values":
            state = chunk
        elif chunk["type"] != "task_running":
            print(chunk["type"], chunk["task_id"], chunk.get("description", ""))
    print(f"\n{state['messages'][-1].text}\n\n{RunReport.from_state(state)}")


if __name__ == "__main__":
    main()
