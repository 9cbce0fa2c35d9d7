"""Says what the main thread waits for, where its stack alone does not: a key, a lock, or children."""

from __future__ import annotations

import os
import sys
import time

from .. import hooks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, ModuleType
    from typing import Any

    from ..protocol import OutsideWait

# Each of these functions has a parameter `timeout`, in seconds.
WAITS_FOR_CHILDREN = {
    ("multiprocessing/pool.py", "wait"),
    ("multiprocessing/pool.py", "next"),
    ("multiprocessing/process.py", "join"),
    ("futures/_base.py", "result"),
    ("futures/_base.py", "wait"),
    ("futures/_base.py", "as_completed"),
}
# These locks try again and again, so the kernel does not list them as waiting. Each has the path in this attribute.
POLLED_LOCKS = {
    ("filelock/_api.py", "acquire"): "lock_file",
    ("utils/file_baton.py", "wait"): "lock_file_path",
}
MOST_KEYS = 8

# Tests may replace this.
_now = time.monotonic


def watch_store(c10d: ModuleType) -> None:
    """`describe_wait` reads these functions' variables from the stack.

    By each function's name and first parameter, pybind11 knows that it is no override.
    """
    kind = c10d.Store
    wait_in_store, get_from_store = kind.wait, kind.get

    def wait(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__, started_at = True, _now()  # noqa: F841
        return wait_in_store(self, *args, **kwargs)

    def get(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__, started_at = True, _now()  # noqa: F841
        return get_from_store(self, *args, **kwargs)

    kind.wait, kind.get = wait, get


def _is_ranks_own(store: Any) -> bool:
    """Whether the store is the one on MASTER_PORT or the default group's, under any prefix."""
    c10d = sys.modules[hooks.C10D]

    def unwrap(each: Any) -> Any:
        return unwrap(each.underlying_store) if isinstance(each, c10d.PrefixStore) else each

    store = unwrap(store)
    if hasattr(store, "port") and str(store.port) == os.environ.get("MASTER_PORT"):
        return True
    return bool(c10d.is_initialized()) and store is unwrap(c10d._get_default_store())


def _describe_store_wait(variables: dict[str, Any]) -> OutsideWait:
    given: list[Any] = [*variables["args"], *variables["kwargs"].values()]
    keys, *rest = given
    timeout = rest[0] if rest else variables["self"].timeout
    return {
        "type": "store",
        "keys": [str(key) for key in (keys if isinstance(keys, list) else [keys])[:MOST_KEYS]],
        "isRanksOwn": _is_ranks_own(variables["self"]),
        "waitedMs": (_now() - variables["started_at"]) * 1000,
        "timeoutMs": timeout.total_seconds() * 1000 or None,
    }


def _describe_frame(frame: FrameType) -> OutsideWait | None:
    code = frame.f_code
    place = ("/".join(code.co_filename.split("/")[-2:]), code.co_name)
    if frame.f_globals is globals():
        return _describe_store_wait(frame.f_locals)
    if place in POLLED_LOCKS:
        path = os.path.abspath(getattr(frame.f_locals["self"], POLLED_LOCKS[place]))
        return {"type": "lock", "path": path, "isPolling": True}
    if place in WAITS_FOR_CHILDREN:
        seconds = frame.f_locals["timeout"]
        return {"type": "children", "timeoutMs": None if seconds is None else seconds * 1000}
    return None


def describe_wait() -> OutsideWait | None:
    """The search looks no further out than the user's innermost frame, or the start of a forked child."""
    import threading

    from ..paths import is_project_file

    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and not is_project_file(frame.f_code.co_filename):
        if frame.f_code.co_name == "_bootstrap":
            return None
        try:
            found = _describe_frame(frame)
        except (AttributeError, KeyError, TypeError, ValueError):
            # The frame is only beginning, or its release has other names.
            return None
        if found:
            return found
        frame = frame.f_back
    return None
