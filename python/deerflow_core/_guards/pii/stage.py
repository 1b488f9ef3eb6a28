"""Redacts each request, and restores values in replies and in tools' arguments."""

import warnings
from functools import partial
from typing import Any

from deerflow_core._core import results
from deerflow_core._core.calls import ModelCall, Refuse, ToolCall, starts_with_prompt
from deerflow_core._core.events import GuardActed
from deerflow_core._core.own_tool import DELEGATING_TOOLS, READ_OUTPUT, OwnTool
from deerflow_core._core.run import Run
from deerflow_core._core.stage import Outcome, Stage
from deerflow_core._core.steps import Blocking, Steps, run_effects
from deerflow_core._guards.pii import lookalikes, models, stream
from deerflow_core._guards.pii.commands import Commands
from deerflow_core._guards.pii.formats import Formats
from deerflow_core._guards.pii.placeholders import Placeholders
from deerflow_core._guards.pii.policy import Policy
from deerflow_core._guards.pii.reply import Reply
from deerflow_core._guards.pii.restore import RESTORING
from deerflow_core._guards.pii.schemas import SchemaCall
from deerflow_core._guards.pii.tool_names import warn_of_unmatched
from deerflow_core._host import deep_agents

_UNCOVERED = (
    "Deep Agents' summarisation calls the model outside PIIRedactionMiddleware, so it would see "
    "real values. Use create_deep_agent(pii.protect(model), ...), where pii is this middleware "
    "or harness.pii_redaction."
)
# It shows no whole placeholder, because a model might copy the example into a tool call.
_EXPLANATION = (
    "Personal data and secrets are shown to you as placeholders of the form [TYPE_id]. Each stands "
    "for a real value. Copy one exactly, brackets included, wherever you would write that value: "
    "tools receive the real value. Never invent or alter a placeholder, or ask for what it hides."
)


class RedactionStage(Stage):
    def __init__(self, run: Run, policy: Policy) -> None:
        self._placeholders = placeholders = run.part(Placeholders)
        self._vault, self._conversation = placeholders.vault, placeholders.conversation
        self._policy = policy
        self._restores_everything = policy._restores_everything()
        # Users' detectors may be slow, so they are kept off the event loop.
        self._is_slow = policy.redactor._has_detectors
        self._has_intercepted = False
        self._with_prompt = results.PromptAddition()
        self._plain_model: object = None
        self._fingerprints: dict[object, int] = {}
        self._structured: dict[object, SchemaCall] = {}
        # By state key, the host's value and its redacted form.
        self._prompt_values: dict[str, tuple[Any, Any]] = {}

    def prepare_request(self, call: ModelCall) -> None:
        if self._policy.explain_placeholders and not call.observes:
            call.system = self._with_prompt(call.system, _EXPLANATION)

    def before_model(self, call: ModelCall) -> Steps[None]:
        policy, history = self._policy, call.history
        redact = partial(
            self._conversation.redact_request,
            older=call.older_messages(),
            has_prompt=starts_with_prompt(call.messages),
            shown=self._shown_results(call) if policy.show_secrets_from else (),
        )
        views = history.messages() if call.already_sent else []
        if self._is_slow or history.new_characters() > results.LARGE:
            fingerprint, blocked, too_deep = yield Blocking(redact, policy.redactor, history)
        else:
            fingerprint, blocked, too_deep = redact(policy.redactor, history)
        self._fingerprints[call.key] = fingerprint
        if views:
            _keep_as_sent(call, views)
        if blocked:
            call.run.emit(GuardActed("pii_blocked", "withheld", blocked))
        if too_deep:
            call.run.emit(GuardActed("history", "withheld", too_deep))
        if call.observes:
            return
        if not call.is_reconsidered:
            if not call.run.prompt_keys.isdisjoint(call.state):
                call.state = self._with_redacted_prompt_values(call.state, call.run.prompt_keys)
            if call.model is not self._plain_model:
                self._check_model(call)
        has_values, reader = len(self._vault) > 0, RESTORING.get()
        restores = policy.restore_streams or reader is not None
        if policy.redact_output or (restores and has_values):
            self._has_intercepted = True
            stream.intercept(reply := self._reply(call.run, restores=restores))
            if reader is not None:
                reader.expect(call.step_id, reply)
        if has_values:
            self._fit_schemas(call)

    def _fit_schemas(self, call: ModelCall) -> None:
        has_schema = call.request.response_format is not None
        if has_schema or call.request.model_settings.get("strict"):
            validates = has_schema and self._policy.restore_replies
            reply = self._reply(call.run, restores=True) if validates else None
            structured = SchemaCall(Formats(self._conversation), reply)
            self._structured[call.key], call.adapt = structured, structured.adapt

    def after_model(self, call: ModelCall) -> Outcome[None]:
        if self._has_intercepted:
            stream.release()
        policy, fingerprint = self._policy, self._fingerprints.pop(call.key, None)
        if fingerprint is not None and call.usage is not None:
            self._conversation.mark_sent(fingerprint)
        if policy._unmatched and call.run.task is None and call.run.outer_task is None:
            warn_of_unmatched(call, policy._unmatched)
        structured = self._structured.pop(call.key, None)
        has_work = policy.redact_output or len(self._vault)
        if call.response is None or not has_work:
            return None
        if structured:
            call.response = structured.as_written(call.response)
        if self._vault.has_unused:
            for message in call.response.result:
                self._conversation.note_used([message.content, getattr(message, "tool_calls", ())])
        reply = self._reply(call.run, restores=policy.restore_replies)
        if self._is_slow:
            return run_effects([Blocking(self._edit_reply, call, reply)])
        self._edit_reply(call, reply)
        return None

    def before_tool(self, call: ToolCall) -> Refuse | None:
        if isinstance(call.request.tool, OwnTool):
            if call.name in DELEGATING_TOOLS:
                # A sub-agent has only its brief to tell a lookalike by.
                self._miscopied(
                    call, self._conversation.restore_for_tool(call.args, withheld=())[1]
                )
            return None
        withheld = () if self._restores_everything else self._withheld(call.name)
        restored, unknown = self._conversation.restore_for_tool(call.args, withheld=withheld)
        if unknown and (miscopied := self._miscopied(call, unknown)):
            call.report("pii", "unresolved")
            return Refuse(
                f"{lookalikes.UNKNOWN} {', '.join(miscopied[:10])}. "
                "Copy each placeholder exactly as you were given it, and do not invent one."
            )
        if restored is call.args:
            return None
        shells, known = call.run.shell_tools, len(self._vault)
        commands = Commands(self._conversation, shells, kept=withheld, known=known)
        if commands.keys(call.name, call.args):
            restored = commands.restore(call.name, call.args)
        if commands.refusal is None:
            call.args = restored
            return None
        call.report("pii", "unquotable")
        return Refuse(
            f"Not run: this command cannot be given the exact value of {commands.refusal}. Put the "
            "placeholder in an argument of its own, or in an environment variable that the program "
            "reads, as in NAME='placeholder' program."
        )

    def _miscopied(self, call: ToolCall, unknown: list[str]) -> list[str]:
        """The `unknown` placeholders, less those that came from a user or a tool as they are."""
        placeholders, run = self._placeholders, call.run
        if unknown:
            placeholders.lookalikes |= lookalikes.given_in(
                results.history_of(call.request),
                self._vault,
                is_child=bool(run.task or run.outer_task),
                trusts_previews=not placeholders.has_lost_previews,
            )
        given = placeholders.lookalikes
        return [one for one in dict.fromkeys(unknown) if lookalikes.id_of(one) not in given]

    def _shown_results(self, call: ModelCall) -> list[int]:
        tools = self._policy.show_secrets_from
        return [i for i, m in enumerate(call.messages) if m.type == "tool" and m.name in tools]

    def _check_model(self, call: ModelCall) -> None:
        policy = self._policy
        protector = models.guard_of(call.model)
        if protector is policy:
            # This request is redacted already, and a second pass could change its cached prefix.
            call.model = models.unprotected(call.model)
        else:
            self._plain_model = call.model
        is_exposed = protector is None and deep_agents.SUMMARY_KEY in call.channels
        if is_exposed and call.run.task is None and not policy._has_warned:
            policy._has_warned = True
            warnings.warn(_UNCOVERED, UserWarning, stacklevel=1)

    def _with_redacted_prompt_values(
        self, state: dict[str, Any], keys: frozenset[str]
    ) -> dict[str, Any]:
        """Each is redacted once, so that a value learned later does not change the prompt."""
        state = dict(state)
        for key in keys.intersection(state):
            given, redacted = self._prompt_values.get(key, (None, None))
            if given != state[key]:
                redacted = self._conversation.redact_prompt(self._policy.redactor, state[key])
                self._prompt_values[key] = (state[key], redacted)
            state[key] = redacted
        return state

    def _edit_reply(self, call: ModelCall, reply: Reply) -> None:
        call.response = call.response and reply.response(call.response)

    def _reply(self, run: Run, *, restores: bool) -> Reply:
        has_read_output = run.outputs.is_available

        def withheld(tool_name: str) -> list[str]:
            # That tool searches what the model sees, so its calls keep their placeholders.
            if tool_name == READ_OUTPUT and has_read_output:
                return list(self._conversation.types())
            return [] if self._restores_everything else self._withheld(tool_name)

        return Reply(
            self._policy,
            self._conversation,
            withheld,
            shells=run.shell_tools,
            known=len(self._vault),
            restores=restores,
            for_caller=run.hands_calls_back,
        )

    def _withheld(self, tool_name: str) -> list[str]:
        """The types whose real values this tool does not get."""
        types = self._conversation.types()
        return [kind for kind in types if not self._policy.may_restore(tool_name, kind)]


def _keep_as_sent(call: ModelCall, views: list[Any]) -> None:
    """Undoes a second redaction of what the model has had already, which would hide nothing.

    A value that was learned later may occur there, and replacing it would break the prompt cache.
    """
    redacted = call.history.messages()
    for index in call.already_sent:
        # A repair may have moved or dropped messages.
        is_in_place = index < len(views) and views[index].id == call.messages[index].id
        if is_in_place and redacted[index] is not views[index]:
            call.history.show(index, views[index])


class ShownSecretsStage(Stage):
    """Notes a named tool's secrets as it returns, since a preview hides them from the request."""

    def __init__(self, run: Run, policy: Policy) -> None:
        self._placeholders = run.part(Placeholders)
        self._policy = policy
        # By call, how many values the vault held before the tool ran.
        self._known: dict[object, int] = {}

    def before_tool(self, call: ToolCall) -> None:
        if call.name in self._policy.show_secrets_from:
            self._known[call.key] = len(self._placeholders.vault)

    def after_tool(self, call: ToolCall) -> Outcome[None]:
        known = self._known.pop(call.key, None)
        if known is None or call.whole_content is None:
            return None
        show = partial(self._placeholders.conversation.show_secrets, known=known)
        return run_effects([Blocking(show, self._policy.redactor, call.whole_content)])
