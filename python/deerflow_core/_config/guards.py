"""The list of guards, and how each one's section of a config file is read."""

from functools import cache
from typing import Any

from deerflow_core._config.deerflow import DEERFLOW_KEYS, DeerFlowKeys
from deerflow_core._core.middleware import GuardMiddleware
from deerflow_core._errors import ConfigError
from deerflow_core._guards.budget.middleware import TokenBudgetMiddleware
from deerflow_core._guards.context.middleware import ContextMiddleware
from deerflow_core._guards.loops.middleware import LoopGuardMiddleware
from deerflow_core._guards.output.middleware import ToolOutputMiddleware
from deerflow_core._guards.permissions.middleware import PermissionsMiddleware
from deerflow_core._guards.permissions.sources import read_option
from deerflow_core._guards.pii.middleware import PIIRedactionMiddleware
from deerflow_core._guards.receipts.middleware import ReceiptMiddleware
from deerflow_core._guards.shell.middleware import ShellGuardMiddleware
from deerflow_core._presets import combine
from deerflow_core._support.options import build, create, read, readers_of
from deerflow_core._support.yaml_file import Section

# By the name of its option in `Harness`, which is also that of its section in a config file.
GUARDS: dict[str, type[GuardMiddleware]] = {
    str(guard._kind): guard
    for guard in (
        ShellGuardMiddleware,
        PermissionsMiddleware,
        PIIRedactionMiddleware,
        TokenBudgetMiddleware,
        LoopGuardMiddleware,
        ReceiptMiddleware,
        ToolOutputMiddleware,
        ContextMiddleware,
    )
}


class GuardSection:
    """One guard's section, which has our keys and may have DeerFlow's."""

    def __init__(self, option: str) -> None:
        self.option = option
        self._readers = readers_of(GUARDS[option])
        self._deerflow = deerflow = DEERFLOW_KEYS.get(option, DeerFlowKeys())
        self.names = (option, deerflow.section) if deerflow.section else (option,)
        self.keys = (*deerflow.switches, *self._readers, *deerflow.options)

    def check_keys(self, root: Section) -> None:
        for name in filter(root.is_section, self.names):
            section = root.section(name)
            section.ignore(*self.keys)
            section.finish()

    def load(
        self, root: Section, unused: list[str], defaults: dict[str, Any]
    ) -> GuardMiddleware | bool:
        """The option for `Harness`. Keys that have no effect are added to `unused`.

        `defaults` are the guard's options from the preset and the host, which the section changes.
        """

        def make(**options: Any) -> GuardMiddleware:
            return create(GUARDS[self.option], **combine(defaults, options))

        deerflow = self._deerflow
        name, *shadowed = [name for name in self.names if name in root] or [self.option]
        unused += [f"{other} (as there is {name})" for other in shadowed]
        if not root.is_section(name):
            return root.boolean(name, True) and (make() if defaults else True)
        section = root.section(name)
        switches = {section.boolean(key, None) for key in deerflow.switches} - {None}
        if False in switches:
            return deerflow.when_disabled
        own = read(section, self._readers)
        theirs = [key for key in section if key in deerflow.options]
        # A guard that a preset configures is not turned off by a key that only adjusts it.
        is_enabled = switches or own or (defaults and not deerflow.when_disabled)
        if deerflow.needs_enabled and theirs and not is_enabled:
            state = "" if deerflow.when_disabled else ", so that guard is off"
            unused += [f"{name}.{key} (without `enabled: true`{state})" for key in theirs]
            return deerflow.when_disabled
        unused += [f"{name}.{key}" for key in theirs if deerflow.options[key] in (None, *own)]
        options = deerflow.translate(section, defaults | own) | own
        return build(section, make, options)


class _PermissionsSection(GuardSection):
    """It may also be the path of a settings file, that file's section, or Deep Agents' list."""

    def __init__(self, option: str) -> None:
        super().__init__(option)
        self.keys = (*self.keys, "settings", "filesystem", "defaultMode", "additionalDirectories")

    def load(
        self, root: Section, unused: list[str], defaults: dict[str, Any]
    ) -> GuardMiddleware | bool:
        if not isinstance(root.value(self.option), dict | list | str):
            return super().load(root, unused, defaults)
        options = read_option(root, self.option)
        if root.is_section(self.option):
            section = root.section(self.option)
            if not section.boolean("enabled", True):
                return False
            options.pop("enabled", None)
        try:
            return create(GUARDS[self.option], **combine(defaults, options))
        except (ConfigError, TypeError) as error:
            raise root.error(self.option, str(error)) from None


@cache
def guard_sections() -> list[GuardSection]:
    return [(_PermissionsSection if one == "permissions" else GuardSection)(one) for one in GUARDS]
