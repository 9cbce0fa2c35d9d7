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
# A process that writes many events holds the file open. This is its descriptor and its inode.
_held: tuple[int, int] | None = None
LOWEST_PRIVATE_FD = 100

# For a process that has no folder, the files that it is to take as being there.
switches: set[str] = set()

# Tests may replace these.
_open, _write, _close, _unlink, getpid = os.open, os.write, os.close, os.unlink, os.getpid
_stat, _stat_path = os.fstat, os.stat


def find_files() -> None:
    global folder, event_file
    folder = os.environ["VITEST_NCCL_PROBE_DIR"]
    event_file = os.environ.get("VITEST_NCCL_EVENTS", "")


def take_descriptor(descriptor: int) -> int:
    """Moves it to where no test will look, and no program that a test starts will inherit it."""
    import fcntl

    try:
        moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, LOWEST_PRIVATE_FD)
    finally:
        _close(descriptor)
    os.set_blocking(moved, True)
    return moved


def hold_file() -> None:
    """Opening the file takes several times as long as writing an event."""
    global _held
    if event_file and _find_held() is None:
        descriptor = take_descriptor(_open(event_file, os.O_WRONLY | os.O_APPEND))
        _held = descriptor, _stat(descriptor).st_ino


def _find_held() -> int | None:
    """The program may have closed the descriptor, and then opened a file of its own there."""
    global _held
    held = _held
    try:
        if held and _stat(held[0]).st_ino == held[1]:
            return held[0]
    except OSError:
        pass
    _held = None
    return None


def quietly(action: Callable[[], object]) -> None:
    """The program must run the same, with or without the probe."""
    try:
        action()
    except Exception:
        pass


def start_thread(work: Callable[[], object]) -> None:
    """The thread does not show in a test that counts threads, and takes none of the program's signals."""
    import _thread

    signals: Any = __import__("_signal")
    earlier = signals.pthread_sigmask(signals.SIG_BLOCK, signals.valid_signals())
    try:
        _thread.start_new_thread(work, ())
    finally:
        signals.pthread_sigmask(signals.SIG_SETMASK, earlier)


def has_file(name: str) -> bool:
    return name in switches or os.access(f"{folder}/{name}", os.F_OK)


def size_of(name: str) -> int:
    try:
        return _stat_path(f"{folder}/{name}").st_size
    except OSError:
        return 0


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


def encode(value: object) -> str:
    import json

    return json.JSONEncoder().encode(value)


def append(name: str, line: str) -> None:
    """A full disk loses the line. Node notices that by itself."""
    quietly(lambda: _write_and_close(open_file(name), f"{line}\n"))


def append_json(name: str, value: TorchRecord | PythonState) -> None:
    append(name, encode(value))


def record(event: ProbeLine, pid: int | None = None) -> None:
    """One record of a JSON text sequence (RFC 7464), about this process unless `pid` names another."""
    if event_file:
        record_text(encode({"pid": pid or getpid(), **event}))


def record_text(text: str) -> None:
    """For the start of a process, which must not import json, and for what is written often."""
    if not event_file:
        return
    try:
        held = _find_held()
        if held is None:
            _write_and_close(_open(event_file, os.O_WRONLY | os.O_APPEND), f"\x1e{text}\n")
        else:
            _write_whole(held, f"\x1e{text}\n")
    except OSError:
        # Removing a file takes neither a descriptor nor any room.
        quietly(lambda: _unlink(f"{folder}/no-event-lost"))
