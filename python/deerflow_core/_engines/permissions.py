"""The records that the permission engine takes. `src/permissions/mod.rs` describes each field."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

Verdict = Literal["allow", "ask", "deny"]
Paths = Literal["real", "virtual", "stored", "either"]
# An edit gives the file's content away, and so does a move. A filter is a search's glob.
PathUse = Literal["read", "filter", "search", "copy", "write", "edit", "delete", "move"]


class RuleList(NamedTuple):
    verdict: Verdict
    rules: Sequence[str]
    is_lenient: bool = False


class OrderedRule(NamedTuple):
    verdict: Verdict
    writes: bool
    path: str


class PolicyConfig(NamedTuple):
    lists: Sequence[RuleList]
    ordered: Sequence[OrderedRule]
    default: Verdict
    on_secret: Verdict
    read_only: bool
    allows_reads: bool
    allows_edits: bool
    directories: Sequence[str]
    home: str
    temporary: str


class Request(NamedTuple):
    """What one tool call would do."""

    names: Sequence[str]
    kind: Literal["unknown", "known", "opaque", "helper"]
    commands: Sequence[str] = ()
    files: Sequence[tuple[PathUse, str]] = ()
    hosts: Sequence[str] = ()
    arguments: Sequence[str] = ()
    has_secret: bool = False


class Site(NamedTuple):
    """Where a call is made. A relative folder starts at the current directory."""

    projects: Sequence[str]
    start: str
    paths: Paths
    is_confined: bool


class Objection(NamedTuple):
    verdict: Verdict
    cause: str
    """One of rule, default, read-only, workspace, secret and unreadable."""
    rule: str
    subject: str
