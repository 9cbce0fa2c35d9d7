"""Turns a fork of the server into pytest's process, under a reaper of its own."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
from typing import TYPE_CHECKING

from .. import events
from ..worker.channel import Channel
from . import server, spawn, system
from .hidden import HiddenModules
from .requests import Request

if TYPE_CHECKING:
    from ..protocol import ServerSettings

LIFELINE_FD = 5


class ForkedRank:
    """Only the fork returns from making one. It has no thread yet."""

    def __init__(self, settings: ServerSettings) -> None:
        self.channel: Channel | None = None
        self._settings = settings
        preload, self._request, connection = server.run(settings)
        _part_from_reaper(self._request, connection, settings["reaper"])
        self._pid = os.getpid()
        sys.argv[1:] = []
        preload.seeds.renew()
        system.restart_probes({"type": "forked", "reaper": os.getppid()})
        self._hidden = HiddenModules(preload, self._start_afresh)

    def end_collection(self, world_size: int) -> None:
        """From here on the cases run in lockstep, and this process cannot start again."""
        if not self._hidden.are_imported:
            self._start_afresh("the suite had not imported PyTorch when its cases were collected")
        if self._settings["servesSpawn"] and self.channel:
            spawn.serve(self._settings, world_size, self.channel)

    def _start_afresh(self, reason: str) -> None:
        # A child that the suite has forked has no way to.
        if os.getpid() != self._pid or not self.channel:
            return
        self.channel.hand_back()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{events.folder}/ask.{self._pid}")
        os.chdir(self._request.folder)
        variables = {**self._request.variables, "VITEST_NCCL_UNFORKED": reason}
        os.execvpe(self._request.command[0], self._request.command, variables)


def _part_from_reaper(request: Request, connection: socket.socket, reaper: str) -> None:
    """The client waits for as long as the reaper holds the connection."""
    os.setsid()
    connection.sendall(b"+")
    held = request.move_above(connection.detach())
    request.apply()
    pid = os.fork()
    if pid:
        os.set_inheritable(held, True)
        os.execve(reaper, ["reaper", "--adopt", str(pid)], {})
    system.prctl(system.SET_DEATH_SIGNAL, signal.SIGKILL)
    os.close(held)
    os.close(LIFELINE_FD)
