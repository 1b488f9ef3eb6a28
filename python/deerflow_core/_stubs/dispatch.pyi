from collections.abc import Sequence
from typing import Any, Literal, TypeVar, final

from .budget import Account
from .pii import Redactor, Vault
from .shell import ShellClassifier
from .tokens import TokenCounter

__all__ = ["Agent", "History", "Opened", "Pipeline", "Prepared"]

_T = TypeVar("_T")

@final
class Agent:
    """One agent, for one invocation."""

    def __new__(
        cls, name: str, tab: str, is_child: bool, account: Account, vault: Vault
    ) -> Agent: ...
    def load(self, values: dict[str, Any], memory: str | None, same_run: bool) -> None: ...
    def learn(self, values: dict[str, Any]) -> None: ...
    def memory(self) -> str: ...
    def unsaved_values(self, saved: dict[str, Any], all: bool) -> dict[str, Any]: ...
    def value_types(self, start: int) -> dict[str, int]: ...
    def has_values(self) -> bool: ...
    def calls_host(self, redactor: Redactor) -> bool: ...
    @staticmethod
    def scrub(redactor: Redactor, value: _T, *, blocks: bool = False) -> _T: ...
    def hide(self, redactor: Redactor, value: _T, *, blocks: bool = False) -> _T: ...
    def restore(self, value: _T, kept: Sequence[str], known: int, *, json: bool = False) -> _T: ...
    def reveal(self, redactor: Redactor, value: _T, kept: Sequence[str], known: int) -> _T: ...
    def veil(self, redactor: Redactor, text: str) -> tuple[str, Vault] | None: ...
    def adopt(self, scratch: Vault, shown: str) -> None: ...
    def read(
        self, redactor: Redactor | None, text: str, arguments: dict[str, Any], max_chars: int
    ) -> str: ...

@final
class History:
    """The last request of one agent, with the work done on each message."""

    def update(self, messages: list[Any]) -> list[int]: ...
    def clear(self) -> None: ...
    def show(self, index: int, view: object) -> None: ...
    def tokens(self, counter: TokenCounter) -> int: ...

@final
class Prepared:
    @property
    def messages(self) -> list[Any]: ...
    @property
    def repaired(self) -> bool: ...
    @property
    def evict(self) -> list[int]: ...
    @property
    def looping(self) -> Literal["warn", "close"] | None: ...
    @property
    def budget(self) -> tuple[Literal["warn", "close", "stop"], int, int] | None: ...

@final
class Opened:
    @property
    def id(self) -> str: ...

@final
class Pipeline:
    """The native stages of neighbouring guards."""

    def __new__(
        cls,
        *,
        receipts: tuple[bytes | None] | None = None,
        budget: tuple[TokenCounter, float, bool, int | None] | None = None,
        loops: tuple[int, int, float] | None = None,
        pii: Redactor | None = None,
        shell: ShellClassifier | None = None,
    ) -> Pipeline: ...
    def before_model(
        self,
        agent: Agent,
        history: History,
        request: tuple[str, bool, int],
        turn: tuple[object, Sequence[object]] | None,
        may_evict: bool,
    ) -> Prepared: ...
    def after_model(
        self, agent: Agent, prepared: Prepared, model: str, used: tuple[int, int] | None
    ) -> None: ...
    def before_tool(
        self,
        agent: Agent,
        arguments: _T,
        withheld: Sequence[str] | None,
        command_keys: Sequence[str],
    ) -> tuple[Opened | None, _T, bool, list[str], list[tuple[str, str]]]: ...
    def after_tool(
        self,
        agent: Agent,
        opened: Opened,
        call: tuple[str, str, object],
        result: tuple[str, object, object],
        guards: tuple[Sequence[tuple[str, str]], str | None, Sequence[str] | None],
    ) -> tuple[str, dict[str, Any]]: ...
