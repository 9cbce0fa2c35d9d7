"""Who has made a call: the user's line, and the thread."""

from __future__ import annotations

import os
import sys
import threading
from types import FrameType

from ...paths import is_project_file

_root = os.getcwd() + os.sep

# Tests may replace this.
_get_ident = threading.get_ident


def find_site() -> str:
    """The user's innermost line. Autograd's threads have none, and take the main thread's."""
    frames: list[FrameType | None] = [sys._getframe(1)]
    if _get_ident() != threading.main_thread().ident:
        frames.append(sys._current_frames().get(threading.main_thread().ident or 0))
    for frame in frames:
        while frame:
            path = frame.f_code.co_filename
            if is_project_file(path) or frame.f_code.co_name.startswith("test"):
                return f"{path.removeprefix(_root)}:{frame.f_lineno}"
            frame = frame.f_back
    return "a fixture or library"


def is_background_thread() -> bool:
    """Threads that Python did not start, such as autograd's, act for the main one."""
    ident = _get_ident()
    return ident != threading.main_thread().ident and any(
        thread.ident == ident and type(thread).__name__ != "_DummyThread"
        for thread in threading.enumerate()
    )


def list_c10d_callers() -> list[str]:
    """The functions of torch.distributed that the call has come through. For DDP's C++ there is none."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (
        "/_vitest_nccl/" in frame.f_code.co_filename or "/_dynamo/" in frame.f_code.co_filename
    ):
        frame = frame.f_back
    names = []
    while frame and frame.f_code.co_filename.endswith("/distributed_c10d.py"):
        names.append(frame.f_code.co_name)
        frame = frame.f_back
    return names
