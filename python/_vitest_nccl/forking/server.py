"""The loop that answers requests for forks, and the server that runs it for one rank."""

from __future__ import annotations

import contextlib
import json
import os
import socket
from typing import TYPE_CHECKING

from ..worker.channel import TO_NODE_FD
from . import requests
from .preload import Preload
from .requests import Request

if TYPE_CHECKING:
    from ..protocol import ServerMessage, ServerSettings


def _reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _tell_node(message: ServerMessage) -> None:
    with open(TO_NODE_FD, "w", closefd=False) as node:
        print(json.dumps(message), file=node)


def serve(listener: socket.socket, preload: Preload) -> tuple[Request, socket.socket] | None:
    """Returns in each fork, which must answer. In the server it returns None, once it is stale."""
    with listener:
        is_stale = False
        while not is_stale:
            _reap()
            connection, _ = listener.accept()
            with contextlib.suppress(OSError, ValueError):
                request = requests.receive(connection)
                is_stale = preload.is_stale
                reason = (
                    "the installed packages had changed"
                    if is_stale
                    else preload.obstacle or preload.find_difference(request.variables_of_fork)
                )
                if not reason and os.fork() == 0:
                    return request, connection
                request.close()
                if reason:
                    connection.sendall(os.fsencode(f"-{reason[:900]}"))
            connection.close()
    return None


def run(settings: ServerSettings) -> tuple[Preload, Request, socket.socket]:
    """Returns in each fork."""
    # What every fork imports first.
    __import__("_vitest_nccl.worker.session")
    preload = Preload(settings)
    listener = requests.listen(settings["address"])
    read = preload.variables_read.describe()
    _tell_node({"type": "ready", "obstacle": preload.obstacle, "variablesRead": read})
    forked = serve(listener, preload)
    if forked:
        return (preload, *forked)
    _tell_node({"type": "stale"})
    # This server's reaper would kill the forks that are running if it exited first.
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)
