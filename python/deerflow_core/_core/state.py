"""Our keys in graph state. `docs/reference/state.md` describes the format."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, NotRequired, Self

from langchain.agents.middleware.types import AgentState, OmitFromInput, PrivateStateAttr
from langgraph.channels import BaseChannel

from deerflow_core._core.moved_hooks import check_resume
from deerflow_core._errors import StateError
from deerflow_core._host.invocation import Invocation, being_loaded
from deerflow_core._native import FieldsMethods

VERSION = 1
RUN = "deerflow_run"
RECEIPTS = "deerflow_receipts"
PRIVATE = "deerflow_private"
KEYS = (RUN, RECEIPTS, PRIVATE)
# How much of a task's description and error its record keeps.
SUMMARY_CHARS = 200

Record = dict[str, Any]


class Fields(FieldsMethods, BaseChannel[Record, Record, Record]):
    """A record. A write replaces `field`, and with `+field` extends a list or updates a dict.

    LangGraph copies every channel twice a step, and its own reducer channel is slow to copy.

    `run_holder` keeps the invocation's `Run`. LangGraph builds each invocation's channels afresh
    and drops them however it ends. That spares us a registry of runs, and ids to key one by.
    """

    __slots__ = ("run_holder", "value")

    def __init__(self, typ: Any, key: str = "", value: Record | None = None) -> None:
        self.typ = typ
        self.key = key
        self.value = value or {}
        self.run_holder: list[Any] = []

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fields)

    @property
    def ValueType(self) -> Any:
        return self.typ

    UpdateType = ValueType

    def from_checkpoint(self, checkpoint: object) -> Self:
        loaded = type(self)(
            self.typ, self.key, checkpoint if isinstance(checkpoint, dict) else None
        )
        if self.key == RUN and (invocation := being_loaded()):
            loaded.start(invocation)
        return loaded

    def start(self, invocation: Invocation) -> None:
        """Runs as an invocation starts. No hook of ours is sure to run at all after that."""
        if invocation.is_resuming:
            check_resume(invocation)


def checked(key: str, record: object) -> Record:
    """`record`, if this release can read it. A missing one reads as empty."""
    if not record:
        return {}
    if not isinstance(record, dict):
        raise StateError(f"{key} in the graph's state is a {type(record).__name__}, not a dict")
    if record.get("version") != VERSION:
        raise StateError(
            f"{key} in the graph's state has format version {record.get('version')!r}, and this "
            f"release reads version {VERSION}. Upgrade deerflow-core."
        )
    return record


class Saved(NamedTuple):
    """Our three records."""

    run: Record
    receipts: Record
    private: Record


def saved(channels: Mapping[str, object], key: str) -> Record:
    """One of our records, as it stood when this step began. `read_state` has checked it."""
    channel = channels.get(key)
    return channel.value if isinstance(channel, Fields) else {}


def read_state(channels: Mapping[str, object]) -> Saved:
    return Saved(*(checked(key, saved(channels, key)) for key in KEYS))


def apply_writes(values: Mapping[str, Any], writes: Iterable[tuple[str, Any]]) -> Saved:
    """Our records in a checkpoint's `values`, once its pending `writes` have been made."""
    channels = {key: Fields(dict).from_checkpoint(values.get(key)) for key in KEYS}
    for key, value in writes:
        if key in channels:
            channels[key].update([value])
    return read_state(channels)


class Writes(dict[str, Any]):
    """One step's update. Each key is written once, so the `updates` stream keeps its shape."""

    def record(self, key: str) -> Record:
        record: Record = self.setdefault(key, {"version": VERSION})
        return record

    def extend(self, key: str, field: str, items: Sequence[Any]) -> None:
        if items:
            self.record(key).setdefault("+" + field, []).extend(items)

    def include(self, key: str, field: str, entries: Mapping[str, Any]) -> None:
        if entries:
            self.record(key).setdefault("+" + field, {}).update(entries)

    def add(self, writes: Mapping[str, Record]) -> None:
        """Adds other writes to our keys."""
        for key, fields in writes.items():
            for field, value in fields.items():
                if not field.startswith("+"):
                    self.record(key)[field] = value
                else:
                    (self.include if isinstance(value, dict) else self.extend)(
                        key, field[1:], value
                    )


class GuardState(AgentState[Any]):
    """An agent's state, with our keys."""

    deerflow_run: NotRequired[Annotated[dict[str, Any], Fields, OmitFromInput]]
    deerflow_receipts: NotRequired[Annotated[dict[str, Any], Fields, OmitFromInput]]
    deerflow_private: NotRequired[Annotated[dict[str, Any], Fields, PrivateStateAttr]]
