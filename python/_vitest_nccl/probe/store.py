"""Makes the store on MASTER_PORT last as torchrun's does, which no rank holds.

Without torchrun, rank 0 opens the store and takes it along when it destroys its group or exits.
A pytest process lives until the end of its file, so it only has to keep the store. A launched
program gets a process beside it, scripts/hold_store.py.
"""

from __future__ import annotations

import os
import sys
import time

from .. import events, hooks
from ..imports import before_import, install_when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

THIS_MACHINE = ("127.0.0.1", "::1", "localhost")
# The shortest of PyTorch's own pauses after a refused connection.
LONGEST_WAIT_SECONDS = 0.25
# The holder began to import PyTorch just after this process did.
LONGEST_WAIT_FOR_HOLDER_SECONDS = 60
PAUSE_SECONDS = 0.002
TCP_LISTEN = "0A"

# Tests may replace these.
_now, _sleep, _open = time.monotonic, time.sleep, open

_kept: list[object] = []


def _wait_until(is_so: Callable[[], bool], seconds: float) -> None:
    deadline = _now() + seconds
    while _now() < deadline and not is_so():
        _sleep(PAUSE_SECONDS)


def _is_listening(port: int) -> bool:
    """The store would notice a trial connection, so this reads the kernel's tables."""
    for path in filter(os.path.exists, ("/proc/net/tcp6", "/proc/net/tcp")):
        with _open(path) as table:
            for _, address, _, state, *_ in map(str.split, table):
                if state == TCP_LISTEN and address.endswith(f":{port:04X}"):
                    return True
    return False


def _open_in_holder() -> bool:
    """Says whether the holder now listens."""
    if not events.has_file("store-holder"):
        return False
    os.close(events.open_file("store-wanted"))
    answers = ("store-open", "store-holder-gone")
    _wait_until(lambda: any(map(events.has_file, answers)), LONGEST_WAIT_FOR_HOLDER_SECONDS)
    return events.has_file("store-open") and not events.has_file("store-holder-gone")


def _is_making_world() -> bool:
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "init_process_group":
        frame = frame.f_back
    return bool(frame)


def _keep_worlds_apart(store: Any, rank: int, size: int) -> Any:
    """A later world would otherwise read the addresses that an earlier one left in the store."""
    turn = store.add(f"vitest-nccl/worlds/{size}/{rank}", 1)
    if turn == 1 and events.has_file(f"store-ranks-{size}"):
        return store
    return sys.modules["torch.distributed"].PrefixStore(f"world {turn} of {size}", store)


def _wrap(rendezvous: ModuleType) -> None:
    import functools
    import inspect

    original = rendezvous._create_c10d_store
    signature = inspect.signature(original)

    @functools.wraps(original)
    def create_store(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        given = call.arguments
        port, rank, size = given["port"], given["rank"], given["world_size"]
        has_agent = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
        is_ours = size > 1 and not has_agent and events.has_file(f"store-port-{port}")

        def prepare() -> None:
            if rank != 0 and given["hostname"] in THIS_MACHINE:
                _wait_until(lambda: _is_listening(port), LONGEST_WAIT_SECONDS)
            elif rank == 0 and is_ours and _open_in_holder():
                # Any rank but 0 connects as a client.
                given["rank"] = 1

        events.quietly(prepare)
        store = original(*call.args, **call.kwargs)
        if not is_ours:
            return store
        if given["rank"] == 0 and not _kept:
            _kept.append(store)
        return _keep_worlds_apart(store, rank, size) if _is_making_world() else store

    setattr(rendezvous, "_create_c10d_store", create_store)


def _ask_for_holder() -> None:
    events.record({"type": "mayNeedStore", "python": sys.executable, "path": list(sys.path)})


def watch() -> None:
    if events.has_file("store-holder"):
        before_import("torch", _ask_for_holder)
    install_when_imported("torch.distributed.rendezvous", hooks.STORE, _wrap)
