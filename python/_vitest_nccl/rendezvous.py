"""Spares a rank PyTorch's pause after a refused connection, which lasts up to a second.

torchrun's store listens before any rank starts. Without torchrun rank 0 opens it, and ranks that run
in lockstep often reach it a few milliseconds too early.
"""

from __future__ import annotations

import contextlib
import functools
import time
from types import ModuleType
from typing import Any

THIS_MACHINE = ("127.0.0.1", "::1", "localhost")
# The shortest of PyTorch's own pauses.
LONGEST_WAIT_SECONDS = 0.25
PAUSE_SECONDS = 0.002
TCP_LISTEN = "0A"

# Tests may replace these.
_now, _sleep, _open = time.monotonic, time.sleep, open


def _is_listening(port: int) -> bool:
    """The store would notice a trial connection, so this reads the kernel's tables."""
    for path in ("/proc/net/tcp6", "/proc/net/tcp"):
        with contextlib.suppress(FileNotFoundError), _open(path) as table:
            for _, address, _, state, *_ in map(str.split, table):
                if state == TCP_LISTEN and address.endswith(f":{port:04X}"):
                    return True
    return False


def _wait_for_store(hostname: str, port: int, rank: int, *_others: object) -> None:
    deadline = _now() + LONGEST_WAIT_SECONDS
    while rank != 0 and hostname in THIS_MACHINE and _now() < deadline and not _is_listening(port):
        _sleep(PAUSE_SECONDS)


def watch(rendezvous: ModuleType) -> None:
    original = rendezvous._create_c10d_store

    @functools.wraps(original)
    def create_store(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Exception):
            _wait_for_store(*args)
        return original(*args, **kwargs)

    setattr(rendezvous, "_create_c10d_store", create_store)
