"""Saves a parent's request for a run that resumes, as its differences from what state has anyway.

`docs/reference/state.md` describes the format.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import (
    BaseMessage,
    SystemMessage,
    convert_to_messages,
    message_to_dict,
    messages_from_dict,
)
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from deerflow_core._core.sent import SentRequest
from deerflow_core._core.state import VERSION, Record
from deerflow_core._delegation.fork import delta
from deerflow_core._delegation.fork.history import bare
from deerflow_core._delegation.team import CREDENTIALS
from deerflow_core._host.providers import SHAREABLE_SETTINGS


def record_of(
    request: SentRequest, thread: Sequence[Any], registered: Mapping[str, BaseTool]
) -> Record:
    """`thread` holds the messages in the parent's state, and `registered` its graph's tools."""
    settings = {name: v for name, v in request.settings.items() if name in SHAREABLE_SETTINGS}
    tools = (tool for tool in request.tools if not _has_credentials(tool))
    record: Record = {
        "version": VERSION,
        "model": request.model_name,
        "system": request.system and request.system.content,
        "tools": [_tool_entry(tool, registered) for tool in tools],
        "tool_choice": request.tool_choice,
        "settings": settings,
    }
    # Bytes in a message are not JSON. The fork then starts from the messages in state.
    with suppress(TypeError, ValueError):
        record |= _message_entries(convert_to_messages(request.messages or ()), thread)
    return record


def request_in(
    record: Record, thread: Sequence[Any], registered: Mapping[str, BaseTool]
) -> SentRequest:
    """The request, without its model and its `response_format`, which cannot be saved."""
    return SentRequest(
        model=None,
        model_name=record["model"],
        system=None if record["system"] is None else SystemMessage(record["system"]),
        messages=_messages(record, thread),
        tools=[_tool(entry, registered) for entry in record["tools"]],
        tool_choice=record["tool_choice"],
        settings=record["settings"],
        response_format=None,
    )


def _has_credentials(tool: object) -> bool:
    return isinstance(tool, dict) and not CREDENTIALS.isdisjoint(tool)


def _tool_entry(tool: Any, registered: Mapping[str, BaseTool]) -> Record:
    if not isinstance(tool, BaseTool):
        return {"definition": tool if isinstance(tool, dict) else convert_to_openai_tool(tool)}
    entry: Record = {"name": tool.name}
    known = registered.get(tool.name)
    if known is None or known.args_schema is not tool.args_schema:
        known, entry["schema"] = None, convert_to_openai_tool(tool)["function"]["parameters"]
    for field in ("description", "extras"):
        if known is None or getattr(known, field) != getattr(tool, field):
            entry[field] = getattr(tool, field)
    return entry


def _tool(entry: Record, registered: Mapping[str, BaseTool]) -> Any:
    """The tool as the model is to see it. A call never reaches this object."""
    if "definition" in entry:
        return entry["definition"]
    fields: Record = {field: entry[field] for field in ("description", "extras") if field in entry}
    if "schema" not in entry and (known := registered.get(entry["name"])):
        return known.model_copy(update=fields) if fields else known
    schema = entry.get("schema", {"type": "object", "properties": {}})
    return StructuredTool(name=entry["name"], args_schema=schema, **fields)


def _message_entries(sent: Sequence[BaseMessage], thread: Sequence[Any]) -> Record:
    places = {getattr(message, "id", None): index for index, message in enumerate(thread)}
    texts = list(map(_as_text, sent))
    entries: list[Any] = []
    for message, text in zip(sent, texts, strict=True):
        at = places.get(message.id) if message.id else None
        base = "" if at is None else text if thread[at] is message else _as_text(thread[at])
        entries.append(at if base == text else [at, delta.difference(base, text)])
    return {"messages": entries, "sha256": _sha256(texts)}


def _messages(record: Record, thread: Sequence[Any]) -> list[BaseMessage] | None:
    """`None` if they were not saved, or if someone has changed the thread since."""
    texts = []
    try:
        for entry in record["messages"]:
            at, pieces = (entry, None) if isinstance(entry, int) else entry
            base = "" if at is None else _as_text(thread[at])
            texts.append(base if pieces is None else delta.rebuilt(base, pieces))
    except (LookupError, TypeError, ValueError):
        return None
    if _sha256(texts) != record["sha256"]:
        return None
    return messages_from_dict(list(map(json.loads, texts)))


def _as_text(message: BaseMessage) -> str:
    return json.dumps(message_to_dict(bare(message)))


def _sha256(texts: Sequence[str]) -> str:
    return hashlib.sha256("".join(texts).encode()).hexdigest()
