"""A thread's placeholders: loading them, saving them, and sharing them with sub-agents."""

import hmac
import os
import weakref

from deerflow_core import _native
from deerflow_core._core.events import GuardActed
from deerflow_core._core.run import Part, Run, Step
from deerflow_core._core.state import PRIVATE, Record, Writes, saved
from deerflow_core._core.unfinished import UnfinishedCall
from deerflow_core._engines.pii import Redactor
from deerflow_core._guards.pii.stored import load_values, pack

_SALT_KEY = os.urandom(32)
_MEMORY = "sent"


class Placeholders(Part):
    """It exists without the guard's stage too, since a protected model needs it.

    Attributes:
        vault: The values of the whole tree.
        conversation: This agent's use of the vault.
        lookalikes: The ids in what only looks like a placeholder, and was given to the tree.
        is_kept: Whether the values go into state. Those that are only counted do not.
        has_lost_previews: Whether the history has a stored output whose values state did not have.
    """

    is_shared = True
    saves_after_tools = True
    is_kept = True
    has_lost_previews = False

    def __init__(self, run: Run) -> None:
        record, private = run.record, run.saved.private
        sent = int(record.memory.get(_MEMORY, 0))
        self._salt: str = private.get("salt") or _new_salt(run)
        # A compiled sub-agent with guards of its own must understand its brief too.
        task = run.task or run.outer_task
        above = task.parent.part(Placeholders) if task else None
        self.lookalikes: set[str] = above.lookalikes if above else set()
        self._values = load_values(run, self._salt, above.vault if above else None, sent=sent)
        self.vault: _native.Vault = self._values.vault
        self.conversation = self._values.conversation
        # The vault as it was when this run's values were last counted, and that count.
        self._length, self._had_unused = 0, False
        self._counted = sum(record.guards.get("pii", {}).values())

    def conditions(self, redactor: Redactor) -> object:
        """While this stays equal, a text that `redactor` has redacted would get the same form."""
        return weakref.ref(self._values), redactor._options._replace(salt=b"")

    def recover(self, call: UnfinishedCall) -> None:
        if not call.is_abandoned:
            self.conversation.add(call.saved.private.get("values", {}))

    def save(self, step: Step) -> None:
        if step.is_model_call and self.is_kept:
            step.run.record.memory[_MEMORY] = str(self.conversation.sent)
        if not len(self.vault):
            return
        # A model step saves all that state lacks. Parallel tool calls share the new values out.
        private, run = saved(step.channels, PRIVATE), step.run
        self.add_unsaved(private, step.writes, everything=step.is_model_call)
        if step.is_model_call and PRIVATE in step.writes and run.invocation and not run.archives:
            pack(private, step.writes[PRIVATE])
        is_counted = len(self.vault) == self._length and not self._had_unused
        if step.is_model_call and step.run.task is None and not is_counted:
            self._length, self._had_unused = len(self.vault), self.vault.has_unused
            start = step.run.record.first_value
            counts = self.conversation.count_types(start=start, counted=self._counted)
            for kind, count in counts.items():
                step.run.emit(GuardActed("pii", kind, count))
                self._counted += count

    def add_unsaved(self, private: Record, writes: Writes, *, everything: bool) -> None:
        if not self.is_kept:
            return
        if everything:
            self._values.add_older(private)
        self._include(self.conversation.unsaved(private.get("values", {}), all=everything), writes)

    def new_writes(self, reader: _native.Conversation) -> Writes:
        """Saves the values that the vault has gained since `reader` was made or last used."""
        writes = Writes()
        if self.is_kept:
            self._include(reader.unsaved({}, all=False), writes)
        return writes

    def _include(self, values: Record, writes: Writes) -> None:
        if values:
            writes.include(PRIVATE, "values", values)
            writes.record(PRIVATE)["salt"] = self._salt


def _new_salt(run: Run) -> str:
    # A result passed back in without a checkpointer keeps its first id, and so its placeholders.
    if run.conversation_id is None:
        return os.urandom(16).hex()
    conversation = ascii((run.thread_id, run.conversation_id)).encode()
    return hmac.digest(_SALT_KEY, conversation, "sha256")[:16].hex()
