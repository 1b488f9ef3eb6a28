"""The state between the hooks of one node: their updates, through the graph's real reducers."""

import copy
from collections.abc import Mapping
from typing import Any

from langgraph.channels import (
    AnyValue,
    BaseChannel,
    BinaryOperatorAggregate,
    EphemeralValue,
    LastValue,
    Topic,
    UntrackedValue,
)
from langgraph.constants import END
from langgraph.errors import InvalidUpdateError
from langgraph.graph import add_messages
from langgraph.types import Command, Overwrite, Send

from deerflow_core._host.graph import Channels, PendingWrites, is_overwrite, writes_of
from deerflow_core._host.message_ids import fix_message_ids

Channel = BaseChannel[Any, Any, Any]


def is_transient(channel: Channel | None) -> bool:
    """Whether a value lasts for one step only."""
    kind = type(channel)
    if kind is Topic:
        return not channel.accumulate  # type: ignore[union-attr]
    return kind is EphemeralValue or kind is AnyValue


def is_replaced(channel: Channel) -> bool:
    """Whether a write replaces the value, rather than going through a reducer."""
    return isinstance(channel, LastValue | UntrackedValue) or is_transient(channel)


def overwrite(channel: Channel, value: Any) -> Any:
    """The write that sets `channel` to `value`."""
    # An empty channel takes its first write as it is, even an `Overwrite`.
    return Overwrite(value) if channel.is_available() else value


def parse(result: Any) -> tuple[PendingWrites, list[Any], Command[Any] | None]:
    """A hook's result as writes, `goto` targets, and any command for the parent graph."""
    if isinstance(result, dict):
        return list(result.items()), [], None
    several = isinstance(result, list | tuple) and any(isinstance(r, Command) for r in result)
    writes: PendingWrites = []
    goto: list[Any] = []
    for part in result if several else [result]:
        if isinstance(part, Send):
            goto.append(part)
        elif isinstance(part, Command):
            if part.graph == Command.PARENT:
                return [], [], part
            writes += writes_of(part)
            goto += [part.goto] if isinstance(part.goto, str | Send) else part.goto
        elif part is not None:
            # A dict, or an object with annotated fields.
            fields = writes_of(Command(update=part))
            if isinstance(part, list | tuple) or "__root__" in dict(fields):
                raise InvalidUpdateError(f"Expected dict, got {type(part).__name__}")
            writes += fields
    return writes, [target for target in goto if target != END], None


class Draft:
    """Takes one update a hook, as the graph would take one a step."""

    __slots__ = ("_copies", "_transient", "channels", "goto", "state", "updates")

    def __init__(self, channels: Channels, state: Mapping[str, Any]) -> None:
        self.channels = channels
        self.state = dict(state)
        self.updates: list[PendingWrites] = []
        self.goto: list[Any] = []
        self._copies: dict[str, Channel] = {}
        self._transient = [key for key in state if is_transient(channels.get(key))]

    def add(self, writes: PendingWrites, *, seen: bool = True) -> None:
        """Takes a hook's writes. Unless they will be `seen`, `state` may be left behind."""
        known, plain = [], not self._transient
        for write in writes:
            if (channel := self.channels.get(write[0])) is not None:
                known.append(write)
                plain = plain and type(channel) is LastValue
        if plain:
            self.state.update(known)
        elif seen or any(key in self._copies for key, _ in known):
            self._apply(known)
        self.updates.append(known)

    def _apply(self, writes: PendingWrites) -> None:
        fix_message_ids(self.channels, writes)
        step: dict[str, list[Any]] = {key: [] for key in self._transient}
        for key, value in writes:
            step.setdefault(key, []).append(value)
        state = self.state.copy()
        self._transient = []
        for key, values in step.items():
            channel = self._copies.get(key)
            if channel is None:
                channel = self._copies[key] = _copy(self.channels[key])
            channel.update(values)
            if not channel.is_available():
                state.pop(key, None)
                continue
            state[key] = channel.get()
            if is_transient(channel):
                self._transient.append(key)
        self.state = state

    def result(self) -> dict[str, Any] | list[Command[Any]] | None:
        """What the node returns, so that one step ends where a step for each hook would."""
        merged: dict[str, list[Any]] = {}
        repeated = set()
        for update in self.updates:
            step: dict[str, list[Any]] = {}
            for key, value in update:
                step.setdefault(key, []).append(value)
            for key, values in step.items():
                channel = self.channels[key]
                if is_transient(channel) and update is not self.updates[-1]:
                    continue
                if key in merged and not is_replaced(channel):
                    merged[key] += values
                    repeated.add(key)
                else:
                    merged[key] = values
        for key in repeated:
            # Within one step, whatever follows an `Overwrite` is dropped.
            if any(map(is_overwrite, merged[key])):
                merged[key] = [overwrite(self.channels[key], self.state[key])]
        # Dicts, because the `messages` stream does not look inside a list of pairs.
        rounds: list[dict[str, Any]] = [{}]
        for key, values in merged.items():
            rounds += [{} for _ in range(len(values) - len(rounds))]
            for writes, value in zip(rounds, values, strict=False):
                writes[key] = value
        if len(rounds) == 1 and not self.goto:
            return rounds[0] or None
        commands: list[Command[Any]] = [Command(update=writes) for writes in rounds]
        return [*commands, Command(goto=self.goto)] if self.goto else commands


def _copy(channel: Channel) -> Channel:
    twin = channel.copy()
    # A reducer that works in place must not reach the real value.
    if (
        isinstance(twin, BinaryOperatorAggregate)
        and twin.operator is not add_messages
        and isinstance(twin.value, list | dict | set)
    ):
        twin.value = copy.copy(twin.value)
    return twin
