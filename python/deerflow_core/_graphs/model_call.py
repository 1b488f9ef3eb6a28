"""One call of a wrapped model: it becomes a `ModelRequest`, and the response becomes its reply."""

import inspect
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import ensure_config, var_child_runnable_config
from langchain_core.tools import BaseTool

from deerflow_core._core import results
from deerflow_core._core.calls import CURRENT_CALL, ModelCall, SideRequest
from deerflow_core._core.closing import STAND_IN
from deerflow_core._core.stage import Middleware
from deerflow_core._core.steps import Either, Steps, adrive, drive, setting
from deerflow_core._errors import TokenBudgetError
from deerflow_core._fusion.draft import is_replaced
from deerflow_core._fusion.wraps import take_commands
from deerflow_core._graphs.pieces import Pieces
from deerflow_core._host import graph
from deerflow_core._host.invocation import enclosing, runtime_of
from deerflow_core._host.subclasses import attachment_of
from deerflow_core._host.tool_nodes import state_values
from deerflow_core._host.tools import tool_name


@dataclass(frozen=True, kw_only=True)
class Wrapping:
    """What a wrapped model carries.

    Attributes:
        model: The model as the user gave it.
        own_tools: The harness's tools. The hook itself adds `task`, if it `delegates`.
        tools: The user's, or `None` if `bind_tools` has not been called.
        options: The other arguments of `bind_tools`.
        binding: What `bind_tools` of the plain model returned for those two.
        is_structured: Whether this copy is the one inside `with_structured_output`.
    """

    harness: Middleware
    pieces: Pieces
    model: BaseChatModel
    own_tools: Sequence[BaseTool]
    delegates: bool
    tools: Sequence[Any] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    binding: Runnable[Any, Any] | None = None
    is_structured: bool = False
    _latest: list[tuple[list[Any], Runnable[Any, Any]]] = field(default_factory=list, init=False)

    def __deepcopy__(self, memo: object) -> "Wrapping":
        """A copy of a wrapped model still belongs to the same harness and its tool nodes."""
        return self

    def without_own(self, tools: Sequence[Any]) -> list[Any]:
        return [tool for tool in tools if not any(tool is own for own in self.own_tools)]

    def rebound(self, model: BaseChatModel, tools: list[Any], **options: Any) -> Runnable[Any, Any]:
        """`model.bind_tools`, which is slow. The user has bound once, so we do not at each call."""
        key = [model, *tools, *options, *options.values()]
        for known, binding in self._latest:
            if len(known) == len(key) and all(map(operator.is_, known, key)):
                return binding
        binding = model.bind_tools(tools, **options)
        self._latest[:] = [(key, binding)]
        return binding

    def has_bound(self, tools: Sequence[Any]) -> bool:
        return self.tools is not None and list(map(tool_name, tools)) == list(
            map(tool_name, self.tools)
        )

    def is_agents(self, tools: Sequence[Any] | None) -> bool:
        """Whether calls of these tools go to one of the harness's nodes, which can run ours too."""
        if tools and not self.pieces.served().keys().isdisjoint(map(tool_name, tools)):
            return True
        # An agent whose only tools are handoffs and ours.
        is_bare = tools is not None and all(isinstance(tool, BaseTool) for tool in tools)
        return is_bare and bool(self.pieces.nodes)


def guarded_call(
    wrapping: Wrapping, given: Any, config: RunnableConfig | None, settings: dict[str, Any]
) -> Steps[AIMessage]:
    """`settings` are the keyword arguments of `invoke`, and so also those of `bind`."""
    config, plain = ensure_config(config), wrapping.binding or wrapping.model
    outer = CURRENT_CALL.get()
    inner = attachment_of(outer.model) if isinstance(outer, ModelCall) and outer.is_sent else None
    if isinstance(inner, Wrapping) and inner.model is wrapping.model:
        # This is the model of a guarded agent, such as a sub-agent, and the guards have run.
        invoke = (lambda: plain.invoke(given, config, **settings),)
        reply: AIMessage = yield Either(*invoke, lambda: plain.ainvoke(given, config, **settings))
        return reply

    exchange = _Exchange(wrapping, given, config, settings)
    wrapping.pieces.check_at_model(config, exchange.tools or (), wrapping.delegates)
    harness = wrapping.harness
    with setting(var_child_runnable_config, config), setting(CURRENT_CALL, None):
        result = yield Either(
            lambda: harness.wrap_model_call(exchange.request, lambda r: drive(exchange.send(r))),
            lambda: harness.awrap_model_call(exchange.request, lambda r: adrive(exchange.send(r))),
        )
    return exchange.reply(result)


class _Exchange:
    def __init__(
        self, wrapping: Wrapping, given: Any, config: RunnableConfig, settings: dict[str, Any]
    ) -> None:
        self._wrapping, self._config, self._settings = wrapping, config, dict(settings)
        self._options = options = dict(wrapping.options)
        self._binding = wrapping.binding or wrapping.model
        self.tools = wrapping.tools
        if "tools" in settings:  # They were bound with `bind`, in the provider's own format.
            self.tools, options = self._settings.pop("tools"), self._settings
            self._options, self._settings = options, {}
            self._binding = wrapping.model.bind(**settings)
        self._is_structured = wrapping.is_structured
        self._choice = options.pop("tool_choice", None)

        messages = results.as_messages(given)
        system = messages[0] if messages and isinstance(messages[0], SystemMessage) else None
        state = state_values(config)
        if not isinstance(state.get("messages"), list):
            state["messages"] = messages
        # Middleware and sub-agents expect the tool that a node has made of a function.
        served = wrapping.pieces.served()
        tools: list[Any] = [
            served.get(tool_name(one), one) if inspect.isroutine(one) else one
            for one in self.tools or ()
        ]
        self._offered = tools
        is_agents = not self._is_structured and wrapping.is_agents(self.tools)
        taken = set(map(tool_name, tools))
        ours = [tool for tool in wrapping.harness.tools if is_agents and tool.name not in taken]
        self.request = (ModelRequest if is_agents else SideRequest)(
            model=wrapping.model,
            system_message=system,
            messages=messages[1:] if system else messages,  # type: ignore[arg-type]
            tools=[*ours, *tools],
            tool_choice=self._choice,
            state=state,  # type: ignore[arg-type]
            runtime=runtime_of(config),
        )

    def send(self, request: ModelRequest[Any]) -> Steps[ModelResponse[Any]]:
        """Calls the provider. Unless a hook has changed the tools, the user's binding is used."""
        # Even in a closing turn, a structured response has to come as the call that is forced.
        choice = self._choice if self._is_structured else request.tool_choice
        tools, model = self._offered, self._binding
        is_same = len(tools) == len(request.tools) and all(map(operator.is_, tools, request.tools))
        if not (is_same and choice is self._choice and request.model is self._wrapping.model):
            options = self._options | ({} if choice is None else {"tool_choice": choice})
            model = request.model
            if request.tools:
                model = self._wrapping.rebound(request.model, request.tools, **options)
        system = [request.system_message] if request.system_message else []
        messages, settings = [*system, *request.messages], self._settings | request.model_settings
        call = CURRENT_CALL.get()
        if isinstance(call, ModelCall) and (sent := (outermost := next(call.layers())).sent):
            # What the user has bound is not in the request, and a fork must send it too.
            outermost.sent = sent._replace(settings=self._options | settings)
        reply = yield Either(
            lambda: model.invoke(messages, **settings), lambda: model.ainvoke(messages, **settings)
        )
        if not self._is_structured:
            return ModelResponse([reply])
        # In this form the guards restore the parsed object, and a closing turn keeps the calls.
        answers = [ToolMessage("", tool_call_id=call["id"] or "") for call in reply.tool_calls]
        return ModelResponse([reply, *answers], reply.additional_kwargs.get("parsed") or ())

    def reply(self, result: Any) -> AIMessage:
        """The message for the node. What else the hooks have returned goes into the state."""
        commands: list[Any] = []
        response = take_commands(result, commands)
        at = max(n for n, message in enumerate(response.result) if isinstance(message, AIMessage))
        # A hook puts the history's messages that it has rewritten ahead of the reply.
        rewritten, reply = response.result[:at], cast(AIMessage, response.result[at])
        if self._is_structured and reply.response_metadata.get(STAND_IN):
            raise TokenBudgetError(
                f"A guard stopped the run before a structured reply. {reply.text}"
            )
        if self._is_structured and response.structured_response:
            fields = reply.additional_kwargs | {"parsed": response.structured_response}
            reply = results.edited(reply, additional_kwargs=fields)
        writes = [write for command in commands for write in graph.writes_of(command)]
        if rewritten:
            writes.append(("messages", rewritten))
        if writes and (channels := graph.channels(self._config)):

            def unless_replaced(made: graph.PendingWrites) -> graph.PendingWrites:
                taken = {key for key, _ in made if key in channels and is_replaced(channels[key])}
                return [(key, value) for key, value in writes if key in channels.keys() - taken]

            next(enclosing(self._config))[0].write_as_step_ends(unless_replaced)
        return reply
