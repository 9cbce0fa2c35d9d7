"""Who has made a call: the user's line, and the thread."""

from __future__ import annotations

import functools
import os
import sys
import threading
from types import FrameType

from ...paths import is_project_file

_root = os.getcwd() + os.sep

# Tests may replace this.
_get_ident = threading.get_ident


def find_site(frame: FrameType | None) -> str:
    """The user's innermost line. Autograd's threads have none, and take the main thread's."""
    while frame:
        code = frame.f_code
        if is_project_file(code.co_filename) or code.co_name[:4] == "test":
            return f"{code.co_filename.removeprefix(_root)}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


def find_main_site() -> str:
    main = threading.main_thread().ident or 0
    site = "" if _get_ident() == main else find_site(sys._current_frames().get(main))
    return site or "a fixture or library"


def is_background_thread() -> bool:
    """Threads that Python did not start, such as autograd's, act for the main one."""
    ident = _get_ident()
    return ident != threading.main_thread().ident and any(
        thread.ident == ident and type(thread).__name__ != "_DummyThread"
        for thread in threading.enumerate()
    )


@functools.lru_cache(maxsize=None)
def _is_between(path: str) -> bool:
    return "/_vitest_nccl/" in path or "/_dynamo/" in path


def find_caller() -> FrameType | None:
    """The frame that has called the hook in which this is."""
    frame = sys._getframe(1).f_back
    while frame and _is_between(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def is_in_c10d(frame: FrameType | None) -> bool:
    """Whether it is one of torch.distributed's functions. The calls of DDP's C++ come through none."""
    return frame is not None and frame.f_code.co_filename.endswith("/distributed_c10d.py")


def is_blocking_transfer(frame: FrameType | None) -> bool:
    while frame and is_in_c10d(frame):
        if frame.f_code.co_name in ("send", "recv"):
            return True
        frame = frame.f_back
    return False


def is_autograds(frame: FrameType | None) -> bool:
    """Whether C++ has made the call in a backward pass. On a GPU that has a thread with no frames."""
    return frame is None or "/torch/autograd/" in frame.f_code.co_filename


def is_asynchronous(frame: FrameType | None, is_transfer: bool) -> bool:
    """Whether the user's code gets the call's Work, and so has to wait for it."""
    if not (frame and is_in_c10d(frame)):
        return False
    return not is_blocking_transfer(frame) if is_transfer else bool(frame.f_locals.get("async_op"))
