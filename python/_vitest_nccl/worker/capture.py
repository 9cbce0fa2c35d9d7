"""Keeps what pytest captures in files that the engine follows, so that a crash loses none of it."""

from __future__ import annotations

import contextlib
import io
import logging
import os
import sys
from typing import Any

import pytest

from .. import events, hooks
from .plugin import Wrapper

# The engine frees what lies further back. src/shared/process/growing-file.ts has the same number.
MOST_READ = 4 << 20
COMPARED_BYTES = 256


class _FollowedFile(io.FileIO):
    """pytest empties its file after each phase. This one only grows, and hides what has been read."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{events.folder}/{name}.{os.getpid()}", "a+")
        self._stat, self._read_at = os.fstat, os.pread
        status = os.fstat(self.fileno())
        self._start = self._read_to = status.st_size
        self._changed_at, self._hidden_end = status.st_mtime_ns, self._find_hidden_end()
        os.register_at_fork(after_in_child=lambda: self._leave_to_parent(name))

    def _leave_to_parent(self, name: str) -> None:
        """A forked child's sys.stdout is this file. It follows the child's descriptor to the child's own."""
        descriptor = 1 if name == "stdout" else 2
        with contextlib.suppress(OSError, ValueError):
            if os.readlink(f"/proc/self/fd/{descriptor}").endswith(f"/{name}.{os.getpid()}"):
                os.dup2(descriptor, self.fileno(), inheritable=False)

    def read(self, size: int | None = -1) -> bytes:
        status = self._stat(self.fileno())
        if self._was_emptied(status):
            self._start, self._hidden_end = 0, b""
        self._read_to, self._changed_at = status.st_size, status.st_mtime_ns
        start = max(self._start, self._read_to - MOST_READ)
        length = self._read_to - start
        return self._read_at(self.fileno(), length, start) if length > 0 else b""

    def seek(self, offset: int, whence: int = 0) -> int:
        return 0

    def truncate(self, size: int | None = None) -> int:
        self._start = self._read_to
        self._hidden_end = self._find_hidden_end()
        return 0

    def _was_emptied(self, status: os.stat_result) -> bool:
        """A shell's `> /dev/stderr` opens the file anew and empties it, and may write the same again."""
        # The engine changes a longer file too, as it frees the disk.
        has_not_grown = status.st_size == self._read_to <= MOST_READ
        is_rewritten = has_not_grown and status.st_mtime_ns != self._changed_at
        return is_rewritten or self._find_hidden_end() != self._hidden_end

    def _find_hidden_end(self) -> bytes:
        length = min(self._start, COMPARED_BYTES)
        return self._read_at(self.fileno(), length, self._start - length) if length else b""


class Capture:
    def __init__(self) -> None:
        self._make_file: object = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_load_initial_conftests")
    def pytest_before_capture(self) -> Wrapper:
        if hooks.CAPTURE.check():
            capture: Any = sys.modules["_pytest.capture"]
            names = iter(("stdout", "stderr"))
            self._make_file = capture.TemporaryFile
            capture.TemporaryFile = lambda **_: _FollowedFile(next(names))
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self) -> None:
        """The global capture has begun. That of capfd must have ordinary files."""
        if self._make_file:
            setattr(sys.modules["_pytest.capture"], "TemporaryFile", self._make_file)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        plugin: Any = session.config.pluginmanager.get_plugin("logging-plugin")
        if not (plugin and hooks.LOG_RECORDS.check(plugin=plugin)):
            return
        format_record, name = plugin.report_handler.format, f"records.{os.getpid()}"

        def format_and_keep(record: logging.LogRecord) -> str:
            text: str = format_record(record)
            events.append(name, text)
            return text

        plugin.report_handler.format = format_and_keep
