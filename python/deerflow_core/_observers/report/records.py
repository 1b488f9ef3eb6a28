"""Validates the run's record in a state that may have been through JSON, or been damaged."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    model_validator,
)

from deerflow_core._errors import StateError

_YEAR_9999 = 253_370_764_800


def _whole_float_to_int(value: object) -> object:
    """JSON has one kind of number, so a count of 3 may come back as 3.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Count = Annotated[int, Field(strict=True, ge=0, lt=2**64), BeforeValidator(_whole_float_to_int)]
Seconds = Annotated[float, Field(strict=True, ge=0, lt=_YEAR_9999)]
NestedCounts = dict[str, dict[str, Count]]


class _Saved(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, record: object) -> object:
        """Some servers drop nulls, so a null field is treated as a missing one."""
        if not isinstance(record, Mapping):
            return record
        return {name: value for name, value in record.items() if value is not None}

    @classmethod
    def parse(cls, record: object, key: str) -> Self:
        """Validates the record under a state's `key`. An error names a place, never a value."""
        try:
            return cls.model_validate(record)
        except ValidationError as error:
            problem = error.errors()[0]
        steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"]]
        if problem["type"] == "missing":
            cause = f"{''.join(steps[:-1])} has no {problem['loc'][-1]!r}"
        else:
            cause = f"{''.join(steps)} is invalid. {problem['msg']}"
        raise StateError(f"The state is damaged: {key}{cause}.")


class SavedUsage(_Saved):
    input_tokens: Count
    output_tokens: Count
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    calls: Count


class SavedSideCall(SavedUsage):
    calls: Count = 1


class SavedCitation(_Saved):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, str]

    id: str
    reason: str


class SavedExecution(_Saved):
    calls: NestedCounts = {}
    cited: list[str] = []
    bad_citations: list[SavedCitation] = []
    no_tool_called: StrictBool = False
    had_tools: StrictBool = True


class SavedTask(_Saved):
    id: str
    agent: str
    tool_call_id: str
    description: str
    status: str
    stop_reason: str | None = None
    error: str | None = None
    started_at: Seconds
    duration: Seconds
    usage: SavedUsage
    execution: SavedExecution | None = None
    namespace: str | None = None
    parent_id: str | None = None
    batch: str | None = None
    item: Count | None = None
    redacted_description: str | None = None
    guards: NestedCounts = {}


class SavedRun(_Saved):
    id: str | None = None
    started_at: Seconds | None = None
    updated_at: Seconds = 0.0
    mode: Literal["enforce", "observe"] = "enforce"
    stop_reason: str | None = None
    usage: SavedUsage | None = None
    side_usage: dict[str, SavedSideCall] = {}
    earlier: SavedUsage | None = None
    tasks: list[SavedTask] = []
    guards: NestedCounts = {}
    first_receipt: Count = 0
    links: list[Any] = []


class SavedReceipts(_Saved):
    # A damaged line is accepted here, so that `ReceiptLedger.verify` can name it.
    lines: list[Any] = []


def _fields(message: object) -> Mapping[str, Any]:
    fields = message if isinstance(message, Mapping) else getattr(message, "__dict__", {})
    # LangChain's `dumpd` puts a message's fields under "kwargs".
    is_wrapped = "lc" in fields and isinstance(fields.get("kwargs"), Mapping)
    return fields["kwargs"] if is_wrapped else fields


def _role(fields: Mapping[str, Any]) -> object:
    return fields.get("role", fields.get("type"))


def has_tool_results(messages: object) -> bool:
    return isinstance(messages, list) and any(_role(_fields(m)) == "tool" for m in messages)


def last_answer(messages: object) -> str:
    """The text of the last message, if the model wrote it."""
    fields = _fields(messages[-1] if isinstance(messages, list) and messages else None)
    if _role(fields) not in ("ai", "assistant", "AIMessageChunk"):
        return ""
    content = fields.get("content")
    texts = (
        block.get("text") if isinstance(block, Mapping) and block.get("type") == "text" else block
        for block in (content if isinstance(content, list) else [content])
    )
    return "".join(text for text in texts if isinstance(text, str))
