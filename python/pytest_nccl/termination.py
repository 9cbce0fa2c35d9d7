"""Takes SIGTERM for Ctrl-C, so that a CI job that is cancelled still shows where the ranks stood."""

from __future__ import annotations

import signal
import sys
import threading


class Termination:
    def __init__(self) -> None:
        self._has_come = False
        is_main = threading.current_thread() is threading.main_thread()
        self._is_ours = is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        if self._is_ours:
            signal.signal(signal.SIGTERM, self._interrupt)

    def _interrupt(self, *_: object) -> None:
        self._has_come = True
        raise KeyboardInterrupt("SIGTERM")

    def end(self) -> None:
        """If the signal has come, this process now dies of it, as plain pytest would have."""
        if self._is_ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if self._has_come:
            sys.stdout.flush()
            signal.raise_signal(signal.SIGTERM)
