"""Reads structured output from a scripted reply."""

from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.output_parsers import (
    JsonOutputKeyToolsParser,
    JsonOutputParser,
    PydanticOutputParser,
    PydanticToolsParser,
)
from langchain_core.runnables import AddableDict, Runnable, RunnableLambda
from langchain_core.utils.pydantic import is_basemodel_subclass

from deerflow_core.testing._tools import name_of


def reply_parser(schema: Any, *, reads_text: bool, include_raw: bool) -> Runnable[AIMessage, Any]:
    """Parses the call that is named after `schema`, or with `reads_text` a reply in JSON."""
    is_model = isinstance(schema, type) and is_basemodel_subclass(schema)

    def parse(reply: AIMessage) -> Any:
        if schema is None or (reads_text and not reply.tool_calls):
            text = PydanticOutputParser(pydantic_object=schema) if is_model else JsonOutputParser()
            return text.invoke(reply)
        if is_model:
            return PydanticToolsParser(tools=[schema], first_tool_only=True).invoke(reply)
        call = JsonOutputKeyToolsParser(key_name=name_of(schema), first_tool_only=True)
        return call.invoke(reply)

    def parse_with_raw(reply: AIMessage) -> AddableDict:
        try:
            return AddableDict(raw=reply, parsed=parse(reply), parsing_error=None)
        except Exception as error:
            return AddableDict(raw=reply, parsed=None, parsing_error=error)

    return RunnableLambda(parse_with_raw if include_raw else parse)
