"""Gives each call of one `ToolNode` step the private config of a task of its own.

LangGraph hands a node its answers, and finds its subgraphs' checkpoints, by counting. Calls that
run side by side in one node count in any order, so one could take the answer meant for another.
"""

import dataclasses
import uuid
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt

from deerflow_core._host.graph import RESUME, RETURN, SIBLINGS, PendingWrites
from deerflow_core._host.names import unsupported
from deerflow_core._host.node import COUNTERS, QUESTIONS, interrupt_id


class CallTask:
    """One call, with its own namespace, counters, answers and writes.

    Args:
        key: Tells this call from the node's others, in every attempt at the node.

    Attributes:
        answers: Those that it has used, also in earlier attempts.
        questions: The interrupts with which it last paused.
        has_taken_answer: Whether it has used an answer that the caller gave without an id.
    """

    def __init__(self, config: RunnableConfig, key: str) -> None:
        self._node = config["configurable"]
        try:
            node_id, self._pad = self._node["__pregel_task_id"], self._node["__pregel_scratchpad"]
        except KeyError:
            raise unsupported("the running task") from None
        self.id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"deerflow-core:{node_id}:call:{key}"))
        self.namespace = f"{self._node['checkpoint_ns'].rpartition(':')[0]}:{self.id}"
        self.answers: list[Any] = []
        self.questions: list[Interrupt] = []
        self.writes: PendingWrites = []
        self.has_taken_answer = False

    def configurable(self, *, was_shown: bool, unfinished: Sequence[str]) -> dict[str, Any]:
        """What the call is to run with. It gets a new answer only if its question `was_shown`.

        Args:
            unfinished: The namespaces of the node's calls that have no result yet.
        """
        answers, by_id = self.answers[:], self._node.get("__pregel_resume_map") or {}
        # Older releases give all of a task's questions the first id.
        own_ids = (interrupt_id(self.namespace, count) for count in (len(answers), 0))
        answers += [by_id[key] for key in own_ids if was_shown and key in by_id][:1]

        def callers_answer(consume: bool = False) -> Any:
            answer = self._pad.get_null_resume(consume) if was_shown else None
            self.has_taken_answer |= consume and answer is not None
            return answer

        counters = {name: type(getattr(self._pad, name))() for name in COUNTERS}
        pad = dataclasses.replace(
            self._pad, resume=answers, get_null_resume=callers_answer, **counters
        )
        own: dict[str, Any] = self._node | {
            "checkpoint_ns": self.namespace,
            "__pregel_task_id": self.id,
            "__pregel_scratchpad": pad,
            "__pregel_send": self._write,
            QUESTIONS + self.id: self.questions,
            SIBLINGS + self.id: unfinished,
        }
        # A tool may start LangGraph's `task`s, which are numbered within the task that starts them.
        call = own["__pregel_call"]
        parent = call.args[0]()
        self._task = dataclasses.replace(
            parent, id=self.id, config={**parent.config, "configurable": own}
        )
        own["__pregel_call"] = partial(call.func, weakref.ref(self._task), **call.keywords)
        return own

    def _write(self, writes: Sequence[tuple[str, Any]]) -> None:
        for key, value in writes:
            if key == RESUME:
                self.answers = value[:]
            elif key != RETURN:
                self.writes.append((key, value))


def end_call(config: RunnableConfig, result: Any) -> None:
    """Shows a call's result to its writer, as a node would. Some wait for that, or check it."""
    config["configurable"]["__pregel_send"]([(RETURN, [result])])
