"""Has the children of multiprocessing's forkserver come from a second one, which has imported PyTorch.

Both start at the same moment, so a child has the variables that it would have had.
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .. import events
from ..worker.channel import Channel
from .children import imports_torch_first, is_alive, is_pool_of_torch_user

if TYPE_CHECKING:
    from ..protocol import ServerSettings

USUAL_PRELOAD = ["__main__"]
PAUSE_SECONDS = 0.005

# Tests may replace this.
_sleep = time.sleep


def file_of(owner: int, name: str) -> Path:
    """The server reads its `settings` from one, and writes its `obstacle` to another."""
    return Path(events.folder, f"forkserver-{name}.{owner}")


class _Servers:
    def __init__(self, module: Any, settings: ServerSettings, channel: Channel) -> None:
        self._plain, self._ours = module._forkserver, module.ForkServer()
        self._settings, self._channel = settings, channel
        self._owner = os.getpid()
        self._lock = threading.Lock()
        # The pid of the plain server beside which ours was started.
        self._plain_pid: int | None = None

    def choose(self, wants_torch: bool) -> Any:
        """A suite that preloads modules itself, or has started its server anew, gets that server."""
        if os.getpid() != self._owner or self._plain._preload_modules != USUAL_PRELOAD:
            return self._plain
        with self._lock:
            is_first = self._plain._forkserver_pid is None and self._plain_pid is None
            self._plain.ensure_running()
            if is_first:
                self._start()
        is_current = self._plain._forkserver_pid == self._plain_pid
        return self._ours if wants_torch and is_current and self._is_usable() else self._plain

    def _start(self) -> None:
        self._plain_pid = self._plain._forkserver_pid
        file_of(self._owner, "settings").write_text(json.dumps(self._settings))
        self._ours.set_forkserver_preload([*USUAL_PRELOAD, "_vitest_nccl.forking.in_forkserver"])
        self._ours.ensure_running()

    def _is_usable(self) -> bool:
        answer, pid = file_of(self._owner, "obstacle"), self._ours._forkserver_pid
        while is_alive(pid) and not answer.exists():
            _sleep(PAUSE_SECONDS)
        obstacle = answer.read_text() if is_alive(pid) else "the fork server had ended"
        if obstacle:
            self._channel.tell(("unforked", obstacle))
        return not obstacle


def serve(popen: ModuleType, settings: ServerSettings, channel: Channel) -> None:
    module: Any = sys.modules["multiprocessing.forkserver"]
    servers, launching = _Servers(module, settings, channel), threading.local()
    launch = popen.Popen._launch

    def _launch(self: Any, process: Any) -> None:
        launching.wants_torch = imports_torch_first(process) or is_pool_of_torch_user(process)
        launch(self, process)

    def connect_to_new_process(descriptors: list[int]) -> Any:
        server = servers.choose(getattr(launching, "wants_torch", False))
        return server.connect_to_new_process(descriptors)

    popen.Popen._launch, module.connect_to_new_process = _launch, connect_to_new_process
