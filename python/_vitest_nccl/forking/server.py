"""The loop that answers requests for forks, and the process that runs it for a whole Vitest."""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
import sys
from typing import Any, NoReturn

from .. import bytecode, events
from ..imports import when_imported
from . import requests
from .preload import Preload
from .requests import Request

TO_NODE_FD = 4


def _reap() -> None:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _start_successor(
    preload: Preload, modules: list[str], last_variables: dict[str, str]
) -> socket.socket | None:
    """A copy imports more while this process goes on serving. In the copy it returns None, at its turn."""
    ours, theirs = socket.socketpair()
    if os.fork():
        theirs.close()
        return ours
    ours.close()
    for name in modules:
        preload.load(name, is_imported_by_all=False)
        # It must not take over, only to refuse what this process would serve.
        if preload.obstacle or preload.find_difference(last_variables):
            os._exit(0)
    # The server may have started again meanwhile, and then gives no answer.
    with theirs, contextlib.suppress(OSError):
        theirs.sendall(b"+")
        if theirs.recv(1):
            return None
    os._exit(0)


def _retire() -> NoReturn:
    """Its reaper would kill the forks that are running if it exited first."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


def ask_for_when_imported(address: str, modules: list[str]) -> None:
    """Once this process has imported one of them, that server imports them for its later forks."""

    def ask(_module: object) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notice:
            notice.sendto(b"+", socket.MSG_DONTWAIT, f"\0{address}.more")

    for name in modules:
        when_imported(name, ask)


def serve(
    listener: socket.socket, address: str, preload: Preload, on_demand: list[str]
) -> tuple[Request, socket.socket] | None:
    """Returns in each fork, which must answer. In the server it returns None, once it is stale."""
    on_demand = [name for name in on_demand if name not in sys.modules]
    notices: socket.socket | None = None
    successor: socket.socket | None = None
    last_variables = preload.first_variables
    if on_demand:
        notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        notices.bind(f"\0{address}.more")
    while True:
        _reap()
        sources = [each for each in (listener, notices, successor) if each]
        ready, _, _ = select.select(sources, [], [])
        if notices and notices in ready:
            notices.close()
            notices, successor = None, _start_successor(preload, on_demand, last_variables)
            continue
        if successor and successor in ready:
            with successor, contextlib.suppress(OSError):
                if successor.recv(1):
                    successor.sendall(b"+")
                    listener.close()
                    _retire()
            successor = None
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
                for source in sources:
                    source.close()
                if notices:
                    ask_for_when_imported(address, on_demand)
                return request, connection
            request.close()
            if reason:
                connection.sendall(os.fsencode(f"-{reason[:900]}"))
            else:
                last_variables = request.variables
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
    if "listener" in settings:
        listener = socket.socket(fileno=settings["listener"])
    else:
        listener = requests.listen(settings["address"])
        ready = {"obstacle": preload.obstacle, "variablesRead": preload.variables_read.describe()}
        with open(TO_NODE_FD, "w") as node:
            print(json.dumps(ready), file=node)
    forked = serve(listener, settings["address"], preload, settings["onDemand"])
    if forked:
        return (preload, *forked)
    # Clients wait at the same socket meanwhile.
    listener.set_inheritable(True)
    again = [sys.executable, sys.argv[0], json.dumps({**settings, "listener": listener.fileno()})]
    os.execve(sys.executable, again, preload.first_variables)
