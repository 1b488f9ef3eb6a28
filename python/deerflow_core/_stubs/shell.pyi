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

@disjoint_base
class Classification:
    """A command's verdict, and the findings behind it with the strictest first.

    Built without a `verdict`, it takes the strictest of its findings.
    """

    def __new__(
        cls, *, verdict: _Verdict | None = None, findings: Iterable[Finding] | None = None
    ) -> Self: ...
    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, object]]: ...
    @property
    def verdict(self) -> _Verdict: ...
    @property
    def findings(self) -> tuple[Finding, ...]: ...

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
    ) -> None: ...
    def classify(self, command: str) -> Classification:
        """Judges `command` without running it."""

    def _without_passwords(self, command: str) -> str | None: ...
    def _classify_many(self, commands: Sequence[str]) -> list[Classification]: ...

def join_argv(words: Sequence[str]) -> str:
    """The command line that runs these words."""
