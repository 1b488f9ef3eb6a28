"""What a child gets of its parent's state, and which of its changes come back."""

import logging
from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from itertools import chain
from typing import Annotated, Any, NamedTuple, NotRequired, Required, get_origin, get_type_hints

from langchain.agents.middleware.types import AgentState, OmitFromSchema
from langgraph.channels import (
    AnyValue,
    BaseChannel,
    BinaryOperatorAggregate,
    EphemeralValue,
    LastValue,
    Topic,
    UntrackedValue,
)
from langgraph.constants import START
from langgraph.pregel import Pregel
from typing_extensions import TypedDict

from deerflow_core._delegation.values import differences, same, snapshot
from deerflow_core._host.deep_agents import UNSHARED_KEYS
from deerflow_core._host.graph import OVERWRITE, OWN_PREFIXES, Channels
from deerflow_core._host.older import DELTA_CHANNELS

_Channel = BaseChannel[Any, Any, Any]
_logger = logging.getLogger("deerflow_core")

_EXCLUDED = UNSHARED_KEYS | {"messages", "jump_to", "todos", "structured_response"}
_RESERVED = (*OWN_PREFIXES, "deerflow_")
_NO_REDUCER = (LastValue, AnyValue, UntrackedValue)
# What `from_checkpoint` takes for "no value"; LangGraph does not export it.
_EMPTY: Any = LastValue(Any).checkpoint()


class Changes(NamedTuple):
    """A child's changes: those for reducers, and those of which only one can be written a step."""

    update: dict[str, Any]
    deferred: dict[str, Any]


class _Input(dict[str, Any]):
    """A child's input, with a record of it that the child cannot reach."""

    before: dict[str, Any]
    # Keys whose final value may be a bare update, so that a missing item was not removed.
    partial: frozenset[str]


def child_input(state: Any, channels: Channels, runnable: object = None) -> dict[str, Any]:
    """A copy of the shared part of `state`. Pass this very object to `changes`.

    `runnable` is the child, if it was not built on `child_schema`.
    """
    shared = _shared(channels)
    if channels and not shared:
        return {}
    if not isinstance(state, Mapping):
        state = {key: getattr(state, key) for key in shared if hasattr(state, key)}
    keys = [key for key in (shared if channels else _open(tuple(state))) if key in state]
    given = _Input()
    given.before, given.partial = {}, frozenset(() if runnable is None else keys)
    if isinstance(runnable, Pregel) and (schema := _input_schema(runnable.channels)) is not None:
        keys = [key for key in keys if key in _hints(schema)]
        given.partial = frozenset(
            k for k in keys if isinstance(runnable.channels.get(k), LastValue)
        )
    for key in keys:
        if isinstance(shared.get(key), UntrackedValue):  # live objects, such as clients
            given[key] = given.before[key] = state[key]
        else:
            given[key], given.before[key] = snapshot(state[key]), snapshot(state[key])
    return given


def storable_input(given: dict[str, Any], channels: Channels) -> dict[str, Any]:
    """What `child_input` has copied, less the live objects that no checkpoint has either."""
    before = given.before if isinstance(given, _Input) else {}
    return {k: v for k, v in before.items() if not isinstance(channels.get(k), UntrackedValue)}


def restored_input(stored: dict[str, Any], state: Any, channels: Channels) -> dict[str, Any]:
    """The parent's state as `storable_input` has kept it, with the live objects of today's."""
    now = child_input(state, channels)
    return stored | {k: v for k, v in now.items() if isinstance(channels.get(k), UntrackedValue)}


def child_schema(channels: Channels) -> type:
    """A state schema with the parent's shared keys and their reducers."""
    if not (shared := _shared(channels)):
        return AgentState
    fields: dict[str, Any] = dict(get_type_hints(AgentState, include_extras=True))
    for key, channel in shared.items():
        if type(channel) is BinaryOperatorAggregate:
            # `Any` has no empty value, so the parent's value is taken as it is, not reduced.
            fields[key] = NotRequired[
                Annotated[Any, BinaryOperatorAggregate(Any, channel.operator)]
            ]
        elif type(channel) is LastValue:
            fields[key] = NotRequired[Any]
        else:
            kind = channel.typ if isinstance(channel, DELTA_CHANNELS) else Any
            fields[key] = NotRequired[Annotated[kind, channel.from_checkpoint(_EMPTY)]]
    return TypedDict("SubAgentState", fields)  # type: ignore[operator,no-any-return]


def schema_key(channels: Channels) -> Hashable:
    """Equal for graphs with the same `child_schema`. It holds for as long as that schema lives."""
    return tuple(
        (key, type(channel), _identity(channel, channels))
        for key, channel in _shared(channels).items()
    )


def changes(given: dict[str, Any], final: Mapping[str, Any], channels: Channels) -> Changes:
    """What the child changed, as writes that leave its siblings' changes in place."""
    result = Changes({}, {})
    before = given.before if isinstance(given, _Input) else given
    partial = given.partial if isinstance(given, _Input) else ()
    shared = _shared(channels)
    for key in shared if channels else _open(tuple(final)):
        if key not in final or (key in before and same(before[key], final[key])):
            continue
        channel, after = shared.get(key), final[key]
        if isinstance(channel, UntrackedValue):
            # Deferring it would put it in a checkpoint.
            if not channel.guard:
                result.update[key] = after
        elif channel is None:
            result.update[key] = after
        elif isinstance(channel, _NO_REDUCER):
            result.deferred[key] = after
        elif key not in before:
            # The child started from nothing, so all that it has is its own.
            if not (channel.is_available() and _is_initial(after)):
                result.update[key] = after
        elif (update := _update(channel, before[key], after, key in partial)) is not _EMPTY:
            result.update[key] = update
        else:
            _logger.warning("No update to %r gives a sub-agent's value; it is overwritten.", key)
            result.deferred[key] = {OVERWRITE: after}
    return result


def overwritten(deferred: Any) -> Any:
    """The value that a key has once `deferred` is written to it."""
    is_wrapped = isinstance(deferred, dict) and deferred.keys() == {OVERWRITE}
    return deferred[OVERWRITE] if is_wrapped else deferred


def _update(channel: _Channel, before: Any, after: Any, partial: bool) -> Any:
    """The smallest write that takes the channel from `before` to `after`, or `_EMPTY`."""
    tried = []
    for guess in chain(_guesses(before, after, partial), [after]):
        try:
            stored = isinstance(channel, (BinaryOperatorAggregate, *DELTA_CHANNELS))
            trial = channel.from_checkpoint(snapshot(before if stored else channel.checkpoint()))
            trial.update([snapshot(guess)])
            outcome = trial.get()
        except Exception:  # the reducer does not take this shape
            continue
        if same(outcome, after):
            return guess
        tried.append((guess, outcome))
    for guess, outcome in tried:
        if same(outcome, after, loosely=True):
            return guess
    if not partial or not tried:
        return _EMPTY
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        return {k: v for k, v in after.items() if k not in before or not same(before[k], v)}
    return tried[0][0] if isinstance(after, list | tuple) else after


def _guesses(before: Any, after: Any, partial: bool) -> Iterator[Any]:
    try:
        yield from differences(before, after, removals=not partial)
    except Exception:  # a value that holds itself, or that cannot be hashed after all
        return


def _is_initial(value: Any) -> bool:
    return isinstance(value, list | dict | set | tuple | str | int | float) and not value


def _identity(channel: _Channel, channels: Channels) -> Hashable:
    if isinstance(channel, BinaryOperatorAggregate):
        return id(channel.operator)
    return None if type(channel) is LastValue else _input_schema(channels)


@lru_cache(maxsize=256)
def _open(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(key for key in keys if key not in _EXCLUDED and not key.startswith(_RESERVED))


def _shared(channels: Channels) -> dict[str, _Channel]:
    return {key: channels[key] for key in _open(tuple(channels)) if _is_shared(key, channels)}


def _is_shared(key: str, channels: Channels) -> bool:
    channel = channels[key]
    if isinstance(channel, EphemeralValue) or (
        isinstance(channel, Topic) and not channel.accumulate
    ):
        return False
    schema = _input_schema(channels)
    if schema is not None and key in (hints := _hints(schema)):
        return not hints[key]
    # Only these two are built from the whole annotation. For any other channel, a private key
    # looks like one that is merely left out of the input, so both stay with the parent.
    if type(channel) in (LastValue, BinaryOperatorAggregate):
        return not _is_private(channel.typ)
    return schema is None


def _input_schema(channels: Mapping[str, Any]) -> type | None:
    schema = getattr(channels.get(START), "typ", None)
    return schema if isinstance(schema, type) and hasattr(schema, "__annotations__") else None


@lru_cache(maxsize=256)
def _hints(schema: type) -> dict[str, bool]:
    """A schema's keys, and whether each is marked private."""
    hints = get_type_hints(schema, include_extras=True)
    return {key: _is_private(hint) for key, hint in hints.items()}


def _is_private(hint: Any) -> bool:
    marks: list[OmitFromSchema] = []
    while get_origin(hint) in (Annotated, Required, NotRequired):
        marks += [m for m in getattr(hint, "__metadata__", ()) if isinstance(m, OmitFromSchema)]
        hint = hint.__args__[0]
    return any(mark.input for mark in marks) and any(mark.output for mark in marks)
