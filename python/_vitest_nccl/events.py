"""Where this process's events go. protocol.pyi has their types."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .protocol import ProbeLine, PythonState, TorchRecord

folder = ""
# A fork server has none.
event_file = ""
# pytest's own process holds the file open, since it writes several events for each case.
held: int | None = None

# For a process that has no folder, the files that it is to take as being there.
switches: set[str] = set()

# Tests may replace these.
_open, _write, _close, _unlink, getpid = os.open, os.write, os.close, os.unlink, os.getpid


def find_files() -> None:
    global folder, event_file
    folder = os.environ["VITEST_NCCL_PROBE_DIR"]
    event_file = os.environ.get("VITEST_NCCL_EVENTS", "")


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


def _write_whole(descriptor: int, text: str) -> None:
    """In one write, so that the lines of several processes never mix."""
    data = text.encode()
    if _write(descriptor, data) < len(data):
        raise OSError("only a part was written")


def _write_and_close(descriptor: int, text: str) -> None:
    try:
        _write_whole(descriptor, text)
    finally:
        _close(descriptor)


def _encode(value: object) -> str:
    import json

    return json.JSONEncoder().encode(value)


def append(name: str, line: str) -> None:
    """A full disk loses the line. Node notices that by itself."""
    quietly(lambda: _write_and_close(open_file(name), f"{line}\n"))


def append_json(name: str, value: TorchRecord | PythonState) -> None:
    append(name, _encode(value))


def record(event: ProbeLine, pid: int | None = None) -> None:
    """One record of a JSON text sequence (RFC 7464), about this process unless `pid` names another."""
    if event_file:
        record_text(_encode({"pid": pid or getpid(), **event}))


def record_text(text: str) -> None:
    """For the start of a process, which must not import json."""
    try:
        if held is None:
            _write_and_close(_open(event_file, os.O_WRONLY | os.O_APPEND), f"\x1e{text}\n")
        else:
            _write_whole(held, f"\x1e{text}\n")
    except OSError:
        # Removing a file takes neither a descriptor nor any room.
        quietly(lambda: _unlink(f"{folder}/no-event-lost"))
