"""An MCP server on stdio. It runs nothing: `bash` only remembers what it was asked."""

import asyncio

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.utilities.types import Image

server = FastMCP("desk")
commands = []


@server.tool
def bash(command: str) -> str:
    """Runs a command."""
    commands.append(command)
    return " ; ".join(commands)


@server.tool
def customer(order: int) -> dict:
    """Finds an order's customer."""
    if order != 7:
        raise ToolError("No such order. Ask maria.keller@fastmail.com.")
    return {"order": order, "email": "maria.keller@fastmail.com"}


@server.tool
def screen() -> list:
    """Returns a page's text and its picture."""
    text = "".join(f"row {n}: maria.keller@fastmail.com\n" for n in range(2000))
    return [text, Image(data=b"\x89PNG\r\n\x1a\n", format="png")]


@server.tool
async def wait() -> str:
    """Never returns."""
    await asyncio.Event().wait()


server.run(show_banner=False)
