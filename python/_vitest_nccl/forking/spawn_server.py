"""A server for the children that multiprocessing spawns. pytest's process starts it, in spawn.py."""

from __future__ import annotations

import json
import os
import socket
import sys
import time
from typing import NoReturn

from . import hidden, server, system
from .preload import Preload
from .requests import Request

LISTENER_FD = 3


def _run_child(
    preload: Preload, request: Request, connection: socket.socket, owner: int
) -> NoReturn:
    """The child ends as `python -c` would, by unwinding to the interpreter."""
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


def main() -> None:
    """The server's arguments are its settings, and then the entries of the suite's sys.path."""
    settings, *sys.path = sys.argv[1:]
    owner = os.getppid()
    # A pipe of the suite's would never close while this process held it.
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > LISTENER_FD:
            os.closerange(descriptor, descriptor + 1)
    listener = socket.socket(fileno=LISTENER_FD)
    preload = Preload(json.loads(settings))
    forked = server.serve(listener, preload)
    if forked:
        _run_child(preload, *forked, owner)
    os._exit(0)
