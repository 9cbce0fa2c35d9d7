"""Has the children that multiprocessing spawns forked from servers, which pytest's process starts.

Children that are alive together come from different servers, so that their hash seeds and addresses
differ. Each fork is orphaned at once, and pytest's process adopts it. So it is a child like any other.
"""

from __future__ import annotations

import json
import os
import sys
import threading
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .. import events, hooks
from ..imports import install_when_imported
from ..worker.channel import Channel
from . import forkserver, requests, system
from .children import imports_torch_first, is_alive
from .spawn_server import LISTENER_FD

if TYPE_CHECKING:
    from ..protocol import ServerSettings

START_SERVER = "from _vitest_nccl.forking.spawn_server import main; main()"

_servers: SpawnServers | None = None
_launching = threading.local()


@dataclass
class _Server:
    address: str
    children: list[int] = field(default_factory=list)

    def count_children(self) -> int:
        self.children = list(filter(is_alive, self.children))
        return len(self.children)


def _describe_environment(index: int) -> dict[str, str]:
    """A server's probes have nowhere to write. src/engine/world/hash-seeds.ts says which seeds it may have."""
    variables = {**system.read_variables(), "VITEST_NCCL_PROBE_DIR": os.devnull}
    variables.pop("VITEST_NCCL_EVENTS", None)
    if not variables.get("PYTHONHASHSEED") and "VITEST_NCCL_HASH_SEEDS" in variables:
        seed = str(int(variables["VITEST_NCCL_HASH_SEEDS"]) - 2 - index)
        variables.update(PYTHONHASHSEED=seed, VITEST_NCCL_HASH_SEED=seed)
    return variables


class SpawnServers:
    """The servers start with the first child, so a file that spawns none has none."""

    def __init__(self, settings: ServerSettings, world_size: int, channel: Channel) -> None:
        self._settings, self._world_size, self._channel = settings, world_size, channel
        self._owner = os.getpid()
        self._lock = threading.Lock()
        self._servers: list[_Server] = []
        self._inheritance: list[object] = []

    def spawn(self, command: list[str], descriptors: list[int]) -> int | None:
        """The child's id, unless it must be a fresh process."""
        if os.getpid() != self._owner or len(descriptors) > requests.MOST_DESCRIPTORS:
            return None
        with self._lock:
            try:
                answer = self._ask(command, descriptors)
            except OSError:
                answer = ""
        if answer is None:
            return None
        if answer.startswith("+"):
            return int(answer[1:])
        self._channel.tell(("unforked", answer[1:] or "the fork server did not answer"))
        return None

    def _start(self, interpreter: list[str], index: int) -> _Server:
        server = _Server(f"{self._settings['address']}.{self._owner}.{index}")
        command = [
            *interpreter,
            "-c",
            START_SERVER,
            json.dumps(self._settings),
            *map(str, sys.path),
        ]
        with requests.listen(server.address) as listener, open(os.devnull, "r+") as null:
            targets = {**dict.fromkeys((0, 1, 2), null.fileno()), LISTENER_FD: listener.fileno()}
            moves = [(os.POSIX_SPAWN_DUP2, each, to) for to, each in targets.items()]
            variables = _describe_environment(index)
            pid = os.posix_spawn(command[0], command, variables, file_actions=moves)
        events.record({"type": "helper"}, pid)
        return server

    def _ask(self, command: list[str], descriptors: list[int]) -> str | None:
        """None for a child beyond the number of ranks, such as a Manager's."""
        if not self._servers:
            self._inheritance = system.describe_inheritance()
            for index in range(min(self._world_size, self._settings["mostServers"])):
                self._servers.append(self._start(command[: command.index("-c")], index))
        if system.describe_inheritance() != self._inheritance:
            return "-the suite has changed its limits, cores or signals"
        server = min(self._servers, key=_Server.count_children)
        if server.children and len(self._servers) >= self._world_size:
            return None
        was_subreaper = system.is_subreaper()
        system.prctl(system.SET_SUBREAPER, 1)
        try:
            answer = requests.send(server.address, descriptors, command)
        finally:
            system.prctl(system.SET_SUBREAPER, was_subreaper)
        if answer.startswith("+"):
            server.children.append(int(answer[1:]))
        return answer


def _serve_launches(popen: ModuleType) -> None:
    launch, spawn_fresh = popen.Popen._launch, popen.util.spawnv_passfds

    def _launch(self: Any, process: Any) -> None:
        _launching.may_fork = imports_torch_first(process)
        launch(self, process)

    def spawnv_passfds(path: Any, args: list[Any], passfds: list[int]) -> Any:
        is_child = args[-1] == "--multiprocessing-fork" and os.fsdecode(path) == sys.executable
        if _servers and is_child and getattr(_launching, "may_fork", False):
            descriptors = sorted({0, 1, 2, *map(int, passfds)})
            pid = _servers.spawn(list(map(os.fsdecode, args)), descriptors)
            if pid:
                return pid
        return spawn_fresh(path, args, passfds)

    popen.Popen._launch, popen.util.spawnv_passfds = _launch, spawnv_passfds


def serve(settings: ServerSettings, world_size: int, channel: Channel) -> None:
    global _servers
    _servers = SpawnServers(settings, world_size, channel)
    install_when_imported("multiprocessing.popen_spawn_posix", hooks.FORKED_SPAWN, _serve_launches)
    install_when_imported(
        "multiprocessing.popen_forkserver",
        hooks.FORKSERVER,
        lambda popen: forkserver.serve(popen, settings, channel),
    )
