"""Lets a fused node resume at the hook that stopped, without running the earlier ones again.

Nothing is written while all goes well. When a hook interrupts or raises, the updates of the hooks
that finished are stored beside the checkpoint, outside the state.
"""

from collections.abc import Sequence
from typing import Any

from langgraph.channels import Topic, UntrackedValue
from langgraph.types import Overwrite

from deerflow_core._errors import StateError
from deerflow_core._fusion.draft import Draft, is_replaced, overwrite
from deerflow_core._host.graph import OVERWRITE, PendingWrites
from deerflow_core._host.node import RunningNode

VERSION = 1


def save(node: RunningNode, draft: Draft, stopped_at: str, counts: list[int]) -> None:
    """Records `draft`, and that the member named `stopped_at` runs next."""
    channels = draft.channels
    # Untracked values are never stored, and often cannot be.
    updates: list[list[list[Any]]] = [
        [
            [key, {OVERWRITE: value.value} if isinstance(value, Overwrite) else value]
            for key, value in update
            if not isinstance(channels[key], UntrackedValue)
        ]
        for update in draft.updates
    ]
    reduced = {
        key: draft.state[key]
        for update in updates
        for key, _ in update
        if not is_replaced(channels[key]) and not isinstance(channels[key], Topic)
    }
    node.leave_note(
        {
            "version": VERSION,
            "next": stopped_at,
            "counts": counts,
            "updates": updates,
            "goto": draft.goto,
            "reduced": reduced,
            "caller_writes": len(node.caller_writes()),
        }
    )


def replay(node: RunningNode, draft: Draft, names: Sequence[str]) -> int:
    """Brings `draft` and `node` to where the last attempt stopped. Returns that hook's position."""
    for note in reversed(node.notes()):
        if note.get("version") != VERSION:
            raise StateError(
                f"This run was paused with a journal of version {note.get('version')!r}, and this "
                f"release reads version {VERSION}. Resume it with the release that paused it."
            )
        if note["next"] in names:
            break
    else:
        return 0
    updates = [[(key, value) for key, value in update] for update in note["updates"]]
    _yield_to_caller(updates, node.caller_writes()[note["caller_writes"] :], note["reduced"], draft)
    for update in updates:
        draft.add(update)
    draft.goto += note["goto"]
    node.skip_parts(note["counts"])
    return names.index(note["next"])


def _yield_to_caller(
    updates: list[PendingWrites], later: PendingWrites, reduced: dict[str, Any], draft: Draft
) -> None:
    """Rewrites `updates` so that those of a resuming `Command` count as having come after them."""
    for key in dict(later).keys() & draft.channels.keys():
        channel = draft.channels[key]
        if key not in reduced and not is_replaced(channel):
            continue
        updates[:] = [[write for write in update if write[0] != key] for update in updates]
        if key in reduced:
            scratch = channel.copy()
            scratch.update([overwrite(channel, reduced[key])])
            scratch.update([value for written, value in later if written == key])
            updates[-1].append((key, overwrite(channel, scratch.get())))
