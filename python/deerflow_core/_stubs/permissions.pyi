from typing import Literal, TypeAlias, final

__all__ = ["PermissionPolicy"]

# The verdict, its cause, the rule if that is the cause, and what it is about.
_Objection: TypeAlias = tuple[Literal["ask", "deny"], str, str, str]

@final
class PermissionPolicy:
    """`_engines/permissions.py` has the records that it takes."""

    def __new__(cls, config: object) -> PermissionPolicy: ...
    @property
    def skipped(self) -> list[str]:
        """What is wrong with each rule that was left out of a lenient list."""
    def decide(self, call: object, site: object) -> list[_Objection]:
        """The strictest objections to the call. This may wait for the disk."""
    def decide_without_disk(self, call: object, site: object) -> list[_Objection] | None:
        """The same, or `None` if it would have to look at the disk."""
