"""What a dispatcher knows of each middleware, found as `create_agent` finds it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import (
    Annotated,
    Any,
    NotRequired,
    Required,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

from langchain.agents.middleware import AgentMiddleware
from langchain.agents.middleware.types import OmitFromSchema
from typing_extensions import TypedDict

from deerflow_core._core.layer import Layer
from deerflow_core._core.middleware import GuardMiddleware, overridden_forms
from deerflow_core._core.stage import StageFactory
from deerflow_core._fusion.tracing import shared_policy
from deerflow_core._host.agent_factory import declared_jumps
from deerflow_core._host.tracing import policy_of

NODE_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")
WRAP_HOOKS = ("wrap_model_call", "wrap_tool_call")


@dataclass(frozen=True, kw_only=True)
class Member:
    """One middleware or layer. The native plan reads the fields up to `wraps`."""

    name: str
    internal: bool = False
    role: str | None = None
    kind: str | None = None
    nodes: dict[str, list[str]] = field(default_factory=dict)
    """The node hooks that it has, and the jumps that each declares."""
    wraps: dict[str, bool] = field(default_factory=dict)
    """The wrap hooks that it has, and whether each runs as stages in a shared layer."""
    methods: dict[str, Callable[..., Any]] = field(default_factory=dict)
    """Its bound hooks by name. A node hook may lack its sync or its async form."""
    trace_policy: Any = None
    guard: StageFactory | None = None


def describe(middleware: Any, cls: type | None = None, base: type = AgentMiddleware) -> Member:
    """The hooks in which the middleware's class, or else `cls`, differs from `base`."""
    owner = cls or middleware.__class__
    member = Member(name=middleware.name, trace_policy=policy_of(middleware))
    if is_guard := isinstance(middleware, GuardMiddleware):
        member = replace(member, role=middleware._role, kind=middleware._kind, guard=middleware)
    for hook in (*NODE_HOOKS, *WRAP_HOOKS):
        forms = (hook, f"a{hook}")
        own = {f: getattr(owner, f) for f in forms if getattr(owner, f) is not getattr(base, f)}
        if not own:
            continue
        if hook in WRAP_HOOKS:
            member.wraps[hook] = is_guard and not overridden_forms(middleware, hook)
            # LangChain's own form raises the error that explains what is missing.
            own = {form: own.get(form, getattr(AgentMiddleware, form)) for form in forms}
        else:
            declared = (jumps for f in own.values() if (jumps := declared_jumps(f)) is not None)
            member.nodes[hook] = list(next(declared, ()))
        for form, function in own.items():
            member.methods[form] = (
                function.__get__(middleware) if cls else getattr(middleware, form)
            )
    return member


def describe_internal(guard: StageFactory) -> Member:
    """A guard that is not a middleware, and that a dispatcher adds for itself."""
    wraps = dict.fromkeys(WRAP_HOOKS, True)
    return Member(name=guard.name, internal=True, role=guard._role, wraps=wraps, guard=guard)


def as_layer(group: Sequence[Member], hook: str, kind: type[Layer]) -> Member:
    """One of the plan's layers: a middleware with its own hook, or the stages of some guards."""
    if not group[0].wraps[hook]:
        return group[0]
    layer = kind([member.guard for member in group if member.guard])
    return Member(
        name=" + ".join(member.name for member in group if member.name),
        methods={form: getattr(layer, form) for form in (hook, f"a{hook}")},
        trace_policy=shared_policy([one.trace_policy for one in group if not one.internal]),
    )


@lru_cache(maxsize=128)
def merge_schemas(schemas: tuple[type, ...]) -> type:
    """One schema from which `create_agent` derives what it would from `schemas`."""
    declared: dict[str, list[Any]] = {}
    for schema in schemas:
        for key, hint in get_type_hints(schema, include_extras=True).items():
            declared.setdefault(key, []).append(hint)
    merged = {key: _merge_hints(hints) for key, hints in declared.items()}
    return cast("type", TypedDict("DispatcherState", merged))  # type: ignore[operator]


def _merge_hints(hints: list[Any]) -> Any:
    """The last hint wins, but a key is hidden only where every schema hides it."""
    marks = [[m for m in _unwrap(hint)[2] if isinstance(m, OmitFromSchema)] for hint in hints]
    if len(hints) == 1 or not marks[-1]:
        return hints[-1]
    hidden = OmitFromSchema(
        input=all(any(mark.input for mark in some) for some in marks),
        output=all(any(mark.output for mark in some) for some in marks),
    )
    wrapper, kind, metadata = _unwrap(hints[-1])
    hint = Annotated[(kind, *(hidden if isinstance(m, OmitFromSchema) else m for m in metadata))]  # type: ignore[valid-type]
    return wrapper[hint] if wrapper else hint


def _unwrap(hint: Any) -> tuple[Any, Any, tuple[Any, ...]]:
    """`NotRequired[Annotated[kind, *metadata]]` in its three parts."""
    wrapper = get_origin(hint) if get_origin(hint) in (Required, NotRequired) else None
    inner = get_args(hint)[0] if wrapper else hint
    if get_origin(inner) is not Annotated:
        return wrapper, inner, ()
    return wrapper, get_args(inner)[0], get_args(inner)[1:]
