"""Sends on what this rank's pytest would show: its terminal, and its warnings."""

from __future__ import annotations

import io
import threading
import warnings
from typing import TYPE_CHECKING, Any, Callable

import pytest

from .. import hooks, terminal
from .channel import Channel
from .plugin import Wrapper

if TYPE_CHECKING:
    from ..protocol import CollectRequest, RankWarning, TerminalText


class _Diversion(io.TextIOBase):
    def __init__(self, write: Callable[[str], object], original: Any) -> None:
        self._write, self._original = write, original

    def write(self, text: str) -> int:
        self._write(text)
        return len(text)

    def flush(self) -> None:
        self._original.flush()

    def close(self) -> None:
        """The original is pytest's."""


def _divert(config: pytest.Config, write: Callable[[str], object]) -> Any:
    """Returns the file that pytest's terminal wrote to, or None if it has no terminal."""
    if not config.pluginmanager.has_plugin("terminalreporter"):
        return None
    writer: Any = config.get_terminal_writer()
    if not hooks.TERMINAL.check(writer=writer):
        return None
    original = writer._file
    writer._file = _Diversion(write, original)
    return original


class Relay:
    def __init__(self, channel: Channel, settings: CollectRequest, is_first: bool) -> None:
        # From the first case on, the user's pytest writes the progress and the summary itself.
        self.is_replayed = False
        self._channel, self._shape, self._is_first = channel, settings["terminal"], is_first
        self._has_terminal = settings["debugger"] == "here"
        self._original: Any = None
        # Under --collect-only, pytest writes a line for each case, and prints nothing between them.
        self._lists_cases = False
        self._warnings: list[RankWarning] = []

    def take_warnings(self) -> list[RankWarning]:
        taken, self._warnings = self._warnings, []
        return taken

    def _write(self, text: str) -> None:
        if not (self._is_first or self._has_terminal):
            return
        module, hook = terminal.find_writing_hook()
        if self.is_replayed and module == terminal.PYTESTS_OWN:
            return
        if self.is_replayed and self._has_terminal:
            self._original.write(text)
        elif self._is_first and self._shape:
            written: TerminalText = {"text": text, "module": module, "hook": hook}
            # What is printed takes another pipe, and only a wait for the answer keeps the two in order.
            is_main = threading.current_thread() is threading.main_thread()
            keeps_order = is_main and not (self.is_replayed or self._lists_cases)
            (self._channel.ask if keeps_order else self._channel.tell)(("wrote", written))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Wrapper:
        if hasattr(config.option, "color"):
            config.option.color = "yes" if self._shape and self._shape["hasMarkup"] else "no"
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        self._lists_cases = config.option.collectonly
        self._original = _divert(config, self._write)
        if self._original and self._shape:
            config.get_terminal_writer().fullwidth = self._shape["width"]

    def pytest_warning_recorded(
        self, warning_message: warnings.WarningMessage, when: str, nodeid: str
    ) -> None:
        self._warnings.append(
            {
                "category": warning_message.category.__name__,
                "message": str(warning_message.message),
                "file": warning_message.filename,
                "line": warning_message.lineno,
                "when": when,
                "nodeId": nodeid,
            }
        )
