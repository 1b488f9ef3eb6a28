"""Loads the values that a thread has stored, or takes up the vault of its last invocation."""

from collections.abc import Sequence
from typing import Any

from deerflow_core import _native
from deerflow_core._core import archive
from deerflow_core._core.archive import PACKED, Chain, Segment
from deerflow_core._core.loaded_archive import LoadedArchive, load_archive
from deerflow_core._core.run import Run
from deerflow_core._core.state import Record
from deerflow_core._core.steps import drive
from deerflow_core._core.thread_cache import ThreadCache
from deerflow_core._errors import StateError

_FEWEST_PACKED = 2048


class StoredValues:
    """A vault, and one agent's use of it."""

    def __init__(self, vault: _native.Vault, salt: str) -> None:
        self.vault = vault
        self.salt = salt
        self.conversation = _native.Conversation(vault)
        self._chain = Chain()
        self._packed: list[Any] = []
        # Whether the vault has just the older values, each under the placeholder that was saved.
        self._is_sound = True

    @property
    def size(self) -> int:
        return self.vault.size + sum(len(data) for _, data in self._packed)

    def add_older(self, private: Record) -> bool:
        """Takes in what has left `private["values"]`. Returns whether it then has just that."""
        chain, packed = archive.chain_of(private, "values") or Chain(), private.get(PACKED, [])
        known = self._chain.segments
        if known and not chain.has(len(known) - 1, known[-1].id):
            return False
        self._is_sound &= bool(packed[: len(self._packed)] == self._packed)
        for data in older_values(chain.segments[len(known) :], packed[len(self._packed) :]):
            self._is_sound &= self.conversation.add_archived(archive.decode(data, "values"))
        self._chain, self._packed = chain, packed
        return self._is_sound

    def resume(self, private: Record, sent: int) -> bool:
        """Returns whether it then has just what the thread has stored."""
        has_older = self.add_older(private)
        return self.conversation.resume(private.get("values", {}), sent=sent) and has_older


def older_values(segments: Sequence[Segment], packed: Sequence[Any]) -> list[str]:
    """The encoded values of an archive's segments, and of those that are packed in state."""
    return [segment.data for segment in segments] + [data for _, data in packed]


def pack(private: Record, update: Record) -> None:
    """Turns a model step's `update` into one that packs the thread's values, if there are many.

    Every invocation decodes the whole state, and one text costs far less than thousands of lists.
    """
    if len(private.get("values", ())) + len(update.get("+values", ())) >= _FEWEST_PACKED:
        values = private.get("values", {}) | update.pop("+values", {})
        update |= {"values": {}, f"+{PACKED}": [[len(values), archive.encode({"values": values})]]}


def load_values(run: Run, salt: str, above: _native.Vault | None, *, sent: int) -> StoredValues:
    """`above` is the vault of the agent that has delegated to this one."""
    private = run.saved.private
    drive(load_archive(run))  # Async callers have done this already.
    if archive.chain_of(private, "values") is None:
        raise StateError(
            f"{run.part(LoadedArchive).lost['values']} Without the values that were archived, "
            "some could reach the model. To go on all the same, call update_state(config, "
            "{'deerflow_private': {'archived_values': None}}, as_node='model')."
        )
    cache = run.part(ThreadCache) if run.invocation else None
    last: StoredValues | None = cache.find(StoredValues) if cache and run.saved.run else None
    if last and last.salt == salt and last.resume(private, sent):
        return last
    if above is not None:
        # Resuming would take the placeholders of the parent's system prompt from their values.
        joined = StoredValues(above, salt)
        joined.conversation = _native.Conversation(above, values=private.get("values"), sent=sent)
        joined.add_older(private)
        return joined
    stored = StoredValues(_native.Vault(bytes.fromhex(salt)), salt)
    stored.resume(private, sent)
    return cache.keep(StoredValues, stored) if cache else stored
