"""Serves multiprocessing's spawn from a copy of pytest's process, made before it ran any suite.

Each fork is orphaned at once, and pytest's process adopts it. So it is a child like any other.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from types import ModuleType
from typing import Any, NoReturn

from ..channel import FROM_NODE_FD, TO_NODE_FD, Channel
from ..imports import when_imported
from . import hidden, requests, server, system
from .preload import Preload, top_of
from .requests import Request

_open: SpawnServer | None = None
_launching = threading.local()


class SpawnServer:
    """Only pytest's process returns from making one."""

    def __init__(self, preload: Preload, settings: dict[str, Any]) -> None:
        self._owner = os.getpid()
        self._address = f"{settings['address']}.{self._owner}"
        self._inheritance = system.describe_inheritance()
        self._lock = threading.Lock()
        listener = requests.listen(self._address)
        self.pid = os.fork()
        if self.pid == 0:
            os.close(FROM_NODE_FD)
            os.close(TO_NODE_FD)
            forked = None
            with contextlib.suppress(BaseException):
                forked = server.serve(listener, self._address, preload, settings["onDemand"])
            if not forked:
                os._exit(0)
            _run_child(preload, *forked, self._owner)
        listener.close()
        server.ask_for_when_imported(self._address, settings["onDemand"])

    def open(self, channel: Channel) -> None:
        global _open
        _open, self._channel = self, channel

    def stop(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)

    def spawn(self, command: list[str], descriptors: list[int]) -> int | None:
        """The child's id, unless it must be a fresh process."""
        if os.getpid() != self._owner or len(descriptors) > requests.MOST_DESCRIPTORS:
            return None
        if system.describe_inheritance() != self._inheritance:
            answer = "-the suite has changed its limits, cores or signals"
        else:
            answer = self._ask(command, descriptors)
        if answer.startswith("+"):
            return int(answer[1:])
        self._channel.tell("unforked", answer[1:] or "the fork server did not answer")
        return None

    def _ask(self, command: list[str], descriptors: list[int]) -> str:
        with self._lock:
            was_subreaper = system.is_subreaper()
            system.prctl(system.SET_SUBREAPER, 1)
            try:
                return requests.send(self._address, descriptors, command)
            except OSError:
                return ""
            finally:
                system.prctl(system.SET_SUBREAPER, was_subreaper)


def _run_child(
    preload: Preload, request: Request, connection: socket.socket, owner: int
) -> NoReturn:
    """It ends as `python -c` would, by unwinding to the interpreter."""
    between = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == between:
        time.sleep(0.0005)
    with connection:
        connection.sendall(f"+{os.getpid()}".encode())
    if os.getppid() != owner:
        os._exit(1)
    request.apply()
    system.restart_probes()
    preload.seeds.renew()
    hidden.adopt(preload)
    *_, code, flag = request.command
    sys.argv[:] = ["-c", flag]
    exec(code, {"__name__": "__main__"})  # noqa: S102
    sys.exit(0)


def _imports_torch_first(process: Any) -> bool:
    """Otherwise the child might set variables, and only then import it."""
    target = getattr(process, "_target", None) or type(process)
    name = getattr(target, "__module__", None) or ""
    imported = list(getattr(sys.modules.get(name), "__dict__", {}).values())
    names = [name, *(each.__name__ for each in imported if type(each) is ModuleType)]
    return "torch" in map(top_of, names)


def _serve_launches(popen: ModuleType) -> None:
    launch, spawn_fresh = popen.Popen._launch, popen.util.spawnv_passfds

    def _launch(self: Any, process: Any) -> None:
        _launching.may_fork = _open is not None and _imports_torch_first(process)
        launch(self, process)

    def spawnv_passfds(path: Any, args: list[Any], passfds: list[int]) -> Any:
        is_child = args[-1] == "--multiprocessing-fork" and os.fsdecode(path) == sys.executable
        if _open and is_child and getattr(_launching, "may_fork", False):
            pid = _open.spawn(list(map(os.fsdecode, args)), sorted({0, 1, 2, *map(int, passfds)}))
            if pid:
                return pid
        return spawn_fresh(path, args, passfds)

    popen.Popen._launch, popen.util.spawnv_passfds = _launch, spawnv_passfds


def watch() -> None:
    when_imported("multiprocessing.popen_spawn_posix", _serve_launches)
