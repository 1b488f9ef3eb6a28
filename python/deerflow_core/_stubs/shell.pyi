from collections.abc import Iterable, Sequence
from typing import Literal, Self, TypeAlias

from typing_extensions import disjoint_base

__all__ = ["Classification", "Finding", "ShellClassifier", "join_argv"]

_Verdict: TypeAlias = Literal["pass", "warn", "block"]

@disjoint_base
class Finding:
    """One rule's match on `command[start:end]`, with what is wrong and a safer alternative."""

    def __new__(
        cls,
        *,
        rule: str,
        verdict: _Verdict,
        start: int = 0,
        end: int = 0,
        reason: str | None = None,
        hint: str | None = None,
        destructive: bool = False,
    ) -> Self: ...
    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, object]]: ...
    @property
    def rule(self) -> str: ...
    @property
    def verdict(self) -> _Verdict: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def reason(self) -> str: ...
    @property
    def hint(self) -> str: ...
    @property
    def destructive(self) -> bool:
        """Whether this part of the command discards data or infrastructure for good."""

@disjoint_base
class Classification:
    """A command's verdict, the findings behind it with the strictest first, and what it would do.

    Built without a `verdict`, it takes the strictest of its findings. Two are equal if their
    verdicts and findings are.
    """

    def __new__(
        cls,
        *,
        verdict: _Verdict | None = None,
        findings: Iterable[Finding] | None = None,
        read_only: bool = False,
        reads: Sequence[str] | None = None,
        writes: Sequence[str] | None = None,
        deletes: Sequence[str] | None = None,
        hosts: Sequence[str] | None = None,
    ) -> Self: ...
    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, object]]: ...
    @property
    def verdict(self) -> _Verdict: ...
    @property
    def findings(self) -> tuple[Finding, ...]: ...
    @property
    def read_only(self) -> bool:
        """Whether it is certain that the command changes nothing, and contacts no host."""

    @property
    def reads(self) -> tuple[str, ...]:
        """The paths that it reads or lists. One on another machine is written `machine:path`."""

    @property
    def writes(self) -> tuple[str, ...]:
        """The paths that it creates or changes."""

    @property
    def deletes(self) -> tuple[str, ...]:
        """The paths that it removes or moves away."""

    @property
    def hosts(self) -> tuple[str, ...]:
        """The hosts that it contacts, in lower case and without ports."""

@disjoint_base
class ShellClassifier:
    def __new__(cls, *_args: object, **_options: object) -> Self: ...
    def _configure(
        self,
        overrides: Sequence[tuple[str, str]],
        rules: Sequence[object],
        critical_paths: Sequence[str],
        allow_only: Sequence[str] | None,
        max_length: int,
        workspace: str | None = None,
        rule_files: Sequence[tuple[str, str]] = ...,
    ) -> None: ...
    def classify(self, command: str) -> Classification:
        """Judges `command` without running it."""

    def _without_passwords(self, command: str) -> str | None: ...
    def _classify_many(self, commands: Sequence[str]) -> list[Classification]: ...

def join_argv(words: Sequence[str]) -> str:
    """The command line that runs these words."""
