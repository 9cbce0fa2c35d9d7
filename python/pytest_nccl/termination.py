"""Takes SIGTERM for Ctrl-C, so that a CI job that is cancelled still shows where the ranks stood."""

from __future__ import annotations

import signal
import sys
import threading
import time
from typing import Any

DEFAULTS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}
# `timeout` signals its child and then the child's group. The second would cut pytest's summary short.
SAME_SIGNAL_SECONDS = 0.25


class Termination:
    def __init__(self) -> None:
        self._is_terminated = False
        self._first_at: float | None = None
        is_main = threading.current_thread() is threading.main_thread()
        self._ours = [
            number
            for number, default in DEFAULTS.items()
            if is_main and signal.getsignal(number) is default
        ]
        for number in self._ours:
            signal.signal(number, self._interrupt)

    def _interrupt(self, number: int, _: object) -> None:
        __tracebackhide__ = True
        self._is_terminated |= number == signal.SIGTERM
        if self._first_at is None:
            self._first_at = time.monotonic()
        elif time.monotonic() - self._first_at < SAME_SIGNAL_SECONDS:
            return
        raise KeyboardInterrupt(*(["SIGTERM"] if number == signal.SIGTERM else []))

    def end(self) -> None:
        """If SIGTERM has come, this process now dies of it, as plain pytest would have."""
        for number in self._ours:
            signal.signal(number, DEFAULTS[number])
        if self._is_terminated:
            sys.stdout.flush()
            signal.raise_signal(signal.SIGTERM)
