"""What the middleware's options say to do about a classification."""

from collections.abc import Iterable
from dataclasses import dataclass

from deerflow_core._engines.shell import Classification, Finding

_STRICTEST_FIRST = ("refuse", "ask", "note", "allow")


@dataclass(frozen=True, kw_only=True)
class Actions:
    """Each is "allow", "note", "ask" or "refuse"."""

    on_block: str = "allow"
    on_warn: str = "allow"
    on_destructive: str = "allow"

    def for_verdict(self, found: Classification) -> str:
        """What `on_block` or `on_warn` asks for."""
        if found.verdict == "block":
            return self.on_block
        warnings = [finding for finding in found.findings if finding.verdict == "warn"]
        return strictest(map(self._for_warning, warnings)) if warnings else self.on_warn

    def for_losses(self, found: Classification) -> str:
        """What `on_destructive` asks for, beyond a note."""
        destroys = any(one.destructive and one.verdict != "pass" for one in found.findings)
        return self.on_destructive if destroys and self.on_destructive != "note" else "allow"

    def _for_warning(self, finding: Finding) -> str:
        # Programs that set `on_warn` rely on it for `git-destructive`, and know no other such rule.
        if finding.destructive and finding.rule != "git-destructive":
            return "note" if self.on_destructive == "note" else "allow"
        # Which hosts may get credentials is for `PermissionsMiddleware` to decide.
        if finding.rule == "send-credentials" and self.on_warn != "allow":
            return "note"
        return self.on_warn


def strictest(actions: Iterable[str]) -> str:
    return min(actions, key=_STRICTEST_FIRST.index, default="allow")
