"""Lines that fit a terminal or a pipe."""

import os
import re
import shutil
import sys
import textwrap

from deerflow_core._support.terminal import printable
from deerflow_core._support.words import fit

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}
_ASCII = str.maketrans("─│├└×…", "-||`x~")


class Screen:
    def __init__(self) -> None:
        self.columns = min(max(shutil.get_terminal_size((100, 24)).columns, 60), 100)
        self._has_colour = (
            sys.stdout.isatty()
            and not os.environ.get("NO_COLOR")
            and os.environ.get("TERM", "dumb") != "dumb"
        )
        self._is_unicode = (sys.stdout.encoding or "utf").lower().startswith("utf")

    def line(self, text: str = "", style: str | None = None) -> None:
        """One line, cut to fit."""
        self._write(fit(text, self.columns), style)

    def paragraph(self, text: str, style: str | None = None) -> None:
        """Text wrapped to fit, with its own line ends and indents."""
        for line in text.expandtabs(4).split("\n"):
            line = printable(line.rstrip())
            indent = re.sub(r"\S.*", "", line)[: self.columns // 2]
            wrapped = textwrap.wrap(
                line, self.columns, subsequent_indent=indent, break_on_hyphens=False
            )
            for part in wrapped or [""]:
                self._write(part, style)

    def heading(self, title: str) -> None:
        self.line()
        self._write(f"── {title} ".ljust(self.columns, "─"), "bold")

    def _write(self, text: str, style: str | None) -> None:
        text = text if self._is_unicode else text.translate(_ASCII)
        if style and self._has_colour:
            text = f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
        print(text, flush=True)
