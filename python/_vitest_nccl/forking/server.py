"""The loop that answers requests for forks, and the process that runs it for a whole Vitest."""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
import sys
from typing import Any

from .. import bytecode, events
from . import requests
from .preload import Preload
from .requests import Request

TO_NODE_FD = 4
# The first forks must not wait for what they may never need.
IDLE_SECONDS = 1


def _reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def serve(
    listener: socket.socket, preload: Preload, when_idle: list[str]
) -> tuple[Request, socket.socket] | None:
    """Returns in each fork, which must answer. In the server it returns None, once it is stale."""
    has_served = False
    while True:
        _reap()
        is_import_due = has_served and when_idle and not preload.obstacle
        if not select.select([listener], [], [], IDLE_SECONDS if is_import_due else None)[0]:
            preload.load(when_idle.pop(0), is_imported_by_all=False)
            continue
        connection, _ = listener.accept()
        with contextlib.suppress(OSError, ValueError):
            request = requests.receive(connection)
            is_stale = preload.is_stale
            reason = (
                "the installed packages had changed"
                if is_stale
                else preload.obstacle or preload.find_difference(request.variables)
            )
            if not reason and os.fork() == 0:
                listener.close()
                return request, connection
            has_served = True
            request.close()
            if reason:
                connection.sendall(os.fsencode(f"-{reason[:900]}"))
            if is_stale:
                connection.close()
                return None
        connection.close()


def run(settings: dict[str, Any]) -> tuple[Preload, Request, socket.socket]:
    """Returns in each fork. src/parent/pytest/fork-servers.ts has the type of `settings`."""
    bytecode.bypass_for_imports()
    if settings["watchesCalls"]:
        events.switches.add("watch-calls")
    # What every fork imports first.
    __import__("_vitest_nccl.session")
    preload = Preload(settings["modules"], settings["readByLibraries"])
    for name in preload.modules:
        if not preload.obstacle:
            preload.load(name)
    listener = requests.listen(settings["address"])
    if not settings.get("isRestart"):
        ready = {"obstacle": preload.obstacle, "variablesRead": sorted(preload.variables_read)}
        with open(TO_NODE_FD, "w") as node:
            print(json.dumps(ready), file=node)
    forked = serve(listener, preload, settings["whenIdle"])
    if forked:
        return (preload, *forked)
    # Its reaper would kill the forks that are running if it exited.
    again = [sys.executable, sys.argv[0], json.dumps({**settings, "isRestart": True})]
    os.execve(sys.executable, again, preload.first_variables)
