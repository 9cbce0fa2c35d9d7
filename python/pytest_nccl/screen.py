"""The terminal of the user's pytest, which shows what rank 0 has written beside its own lines."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Callable

import pytest
from _vitest_nccl import terminal

if TYPE_CHECKING:
    from _vitest_nccl.protocol import Printed, TerminalText

# A plugin that is loaded here as well writes the same from these, and knows the results of all ranks.
REPLAYED = (
    "pytest_runtest_logstart",
    "pytest_runtest_logreport",
    "pytest_runtest_logfinish",
    "pytest_warning_recorded",
)


class _Gate:
    """Stands for sys.stdout, and leaves to it all but what is written."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._original, self._write = sys.stdout, write

    def write(self, text: str) -> int:
        self._write(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


class Screen:
    def __init__(self) -> None:
        # Until the cases begin, rank 0's terminal is shown in the place of this one.
        self.is_own = False
        self._reporter: Any = None
        self._original = sys.stdout
        self._writers: set[str] = set()
        self._notes_writers = False

    def take_over(self) -> None:
        """Before any plugin is configured, since rank 0 has printed what they would."""
        self._original, sys.stdout = sys.stdout, _Gate(self._write)

    def hand_back(self) -> None:
        sys.stdout = self._original

    def find_reporter(self, config: pytest.Config) -> None:
        self._reporter = config.pluginmanager.get_plugin("terminalreporter")

    def _write(self, text: str) -> None:
        if self._notes_writers:
            self._writers.add(terminal.find_writing_hook()[0])
        if self.is_own:
            self._original.write(text)

    def begin_summary(self) -> None:
        self._notes_writers = True

    def show_written(self, written: TerminalText) -> None:
        is_replayed = written["hook"] in REPLAYED and written["module"] in sys.modules
        if self.is_own and self._reporter and not is_replayed:
            self._reporter.write(written["text"], flush=True)
        elif not self.is_own:
            print(written["text"], end="", file=self._original, flush=True)

    def show_printed(self, printed: Printed) -> None:
        sys.stdout.flush()
        stream = sys.stderr if printed["stream"] == "stderr" else self._original
        print(printed["text"], end="", file=stream, flush=True)

    def show_summary(self, parts: list[Any]) -> None:
        """What a plugin has written here too is left out."""
        writers = set(self._writers)
        for part in parts:
            if "stream" in part:
                self.show_printed(part)
            elif part["module"] not in writers:
                self.show_written(part)
        parts.clear()
