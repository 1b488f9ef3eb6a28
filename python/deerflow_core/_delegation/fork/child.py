"""Inside a fork: keeps the start of each request as the parent sent it, and refuses its tools."""

from collections.abc import Sequence
from typing import Any, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import BaseMessage, HumanMessage

from deerflow_core._core.calls import Call, ModelCall, Refuse, ToolCall
from deerflow_core._core.events import BRIEF_ID
from deerflow_core._core.run import CURRENT_TASK, Run
from deerflow_core._core.sent import SentRequest
from deerflow_core._core.stage import Stage, StageFactory
from deerflow_core._delegation.fork.history import inherited_part, is_as_sent
from deerflow_core._delegation.nesting import may_delegate
from deerflow_core._delegation.task import Delegation
from deerflow_core._delegation.tool import DelegationTool
from deerflow_core._host.content import noted
from deerflow_core._host.providers import is_claude, model_name, without_cache_breakpoints
from deerflow_core._host.tools import tool_name


class ForkPrefix(AgentMiddleware[Any, Any, Any]):
    """Stands behind the parent's middleware, whose additions are in the parent's request already.

    The spec's own middleware and the guards come after it.
    """

    def wrap_model_call(self, request: Any, handler: Any) -> Any:
        return handler(_with_parents_prefix(request))

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        return await handler(_with_parents_prefix(request))


def _with_parents_prefix(request: ModelRequest[Any]) -> ModelRequest[Any]:
    task = cast(Delegation, CURRENT_TASK.get())
    origin, run = cast(SentRequest, task.origin), cast(Run, task.run)
    if task.parent.resumed and request.system_message and not task.has_learned_prompt:
        # After a resume, the values behind the placeholders in a saved system prompt are not known.
        task.has_learned_prompt = True
        run.redaction.learn_prompt(request.system_message.content)
    is_first = not (run.record.turns or run.resumed)
    history = task.given["messages"] if is_first else request.state["messages"]
    changes: dict[str, Any] = {
        "system_message": origin.system,
        "tools": list(origin.tools),
        "messages": _with_inherited(request.messages, history, is_first),
    }
    if model_name(request.model) == origin.model_name:
        changes["model_settings"] = request.model_settings | dict(origin.settings)
    elif origin.system and not is_claude(request.model):
        changes["system_message"] = without_cache_breakpoints(origin.system)
    # A choice that forced the parent to delegate would keep a fork from ever answering.
    if origin.tool_choice == "auto" and request.tool_choice is None:
        changes["tool_choice"] = origin.tool_choice
    return request.override(**changes)


def _with_inherited(
    messages: Sequence[Any], history: Sequence[BaseMessage], is_first: bool
) -> Sequence[Any]:
    """`messages`, with all before the fork's own as `history` has it."""
    inherited, ids = inherited_part(history), [getattr(one, "id", None) for one in messages]
    if not 0 < len(inherited) < len(history) or history[len(inherited)].id not in ids:
        return messages
    if not is_first and inherited[0].id not in ids:  # Middleware has shortened a long history.
        return messages
    return [*inherited, *messages[ids.index(history[len(inherited)].id) :]]


class _ForkGuard(StageFactory):
    _role = "judge"
    _kind = "fork"
    name = ""

    def _start(self, call: Call) -> list[Stage]:
        return [_ForkStage(call.run)]

    def _for_child(self, run: Run) -> None:
        return None


PREFIX, GUARD = ForkPrefix(), _ForkGuard()


class _ForkStage(Stage):
    """It comes after the other guards' stages."""

    viewed = HumanMessage

    def __init__(self, run: Run) -> None:
        task = cast(Delegation, run.task)
        self._origin = cast(SentRequest, task.origin)
        self._shown = set(map(tool_name, self._origin.tools))
        self._parent_redacts = task.parent.redaction.conditions is not None
        self._brief_id: str | None = None
        self._instructions = ""
        # By `id()`, the inherited messages that are known to be as the parent sent them.
        self._as_sent: dict[int, BaseMessage] = {}

    def prepare_request(self, call: ModelCall) -> None:
        """Moves what the guards have added to the system prompt into the brief."""
        given = call.request.system_message
        text = given.text if given else ""
        added = call.system.text.removeprefix(text) if call.system else ""
        paragraphs = (paragraph.strip() for paragraph in added.split("\n\n"))
        self._instructions = "\n\n".join(one for one in paragraphs if one not in text)
        call.system, call.tools = given, call.request.tools
        # The parent's turns are not this agent's, as the loop guard and a closing turn see them.
        # If the parent is a sub-agent too, its brief is among the inherited messages.
        rest = enumerate(call.thread[(first := len(inherited_part(call.thread))) :], first)
        own = (at for at, one in rest if (one.id or "").startswith(BRIEF_ID))
        if (start := next(own, None)) is not None:
            call.thread, self._brief_id = call.thread[start:], call.thread[start].id
        if self._parent_redacts and model_name(call.model) == self._origin.model_name:
            call.already_sent = self._already_sent(call)

    def view(self, call: ModelCall, message: HumanMessage) -> BaseMessage | None:
        is_brief = self._instructions and self._brief_id and message.id == self._brief_id
        return noted(message, self._instructions) if is_brief else None

    def before_tool(self, call: ToolCall) -> Refuse | None:
        if call.name not in self._shown or _may_use(call):
            return None
        call.report("fork", "refused")
        return Refuse(
            f"Not run: you are a fork, and only the agent that started you can use {call.name}. "
            "Do the work with your other tools, or say in your answer what is needed."
        )

    def _already_sent(self, call: ModelCall) -> list[int]:
        """The indices of the messages that this model has had from the parent, word for word."""
        is_parents = call.system is self._origin.system and self._origin.is_checked
        indices, known, self._as_sent = [0] if call.system and is_parents else [], self._as_sent, {}
        for index, message in enumerate(inherited_part(call.request.messages), bool(call.system)):
            if id(message) in known or is_as_sent(message):
                self._as_sent[id(message)] = message
                indices.append(index)
        return indices


def _may_use(call: ToolCall) -> bool:
    """A fork's graph has only the tools that it may use."""
    if isinstance(call.request.tool, DelegationTool):
        return may_delegate(call.run)
    return call.request.tool is not None
