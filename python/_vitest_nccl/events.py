"""Where this process's events go. src/shared/protocol/process-events.ts has their types."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

folder = ""
# Set in a process that has a channel of its own to Node, which is sooner than the file.
send: Callable[[dict[str, Any]], None] | None = None

# For a process that has no folder, the files that it is to take as being there.
switches: set[str] = set()

# Tests may replace these.
_open, _write, _close, getpid = os.open, os.write, os.close, os.getpid


def quietly(action: Callable[[], object]) -> None:
    """The program must run the same, with or without the probe."""
    try:
        action()
    except Exception:
        pass


def start_thread(work: Callable[[], object]) -> None:
    """It does not show in a test that counts threads, and takes none of the program's signals."""
    import _thread

    signals: Any = __import__("_signal")
    earlier = signals.pthread_sigmask(signals.SIG_BLOCK, signals.valid_signals())
    try:
        _thread.start_new_thread(work, ())
    finally:
        signals.pthread_sigmask(signals.SIG_SETMASK, earlier)


def has_file(name: str) -> bool:
    return name in switches or os.access(f"{folder}/{name}", os.F_OK)


def open_file(name: str) -> int:
    return _open(f"{folder}/{name}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)


def append(name: str, line: str) -> None:
    """In one write, so that the lines of several processes never mix."""
    descriptor = open_file(name)
    try:
        _write(descriptor, f"{line}\n".encode())
    finally:
        _close(descriptor)


def append_json(name: str, value: object) -> None:
    import json

    append(name, json.JSONEncoder().encode(value))


def record(event: dict[str, Any]) -> None:
    """It is about this process, unless it names another."""
    quietly(lambda: append_json("events", {"pid": getpid(), **event}))


def report(event: dict[str, Any]) -> None:
    if send:
        send({"pid": getpid(), **event})
    else:
        record(event)
