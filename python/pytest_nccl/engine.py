"""JSON lines to and from the engine. src/frontends/pytest/front.ts is the other end."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
from typing import TYPE_CHECKING, Any

import pytest

from .node import describe_start

if TYPE_CHECKING:
    from _vitest_nccl.protocol import FromFront, Stop


class EngineLost(pytest.exit.Exception):  # type: ignore[name-defined,misc]
    """pytest ends its session for this, and prints no traceback."""


class Engine:
    """`vitest-nccl pytest` is the engine of the pytest that it starts. Otherwise this starts one."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        if "VITEST_NCCL_ENGINE_FD" in variables:
            self._socket = socket.socket(fileno=int(os.environ.pop("VITEST_NCCL_ENGINE_FD")))
            self._socket.set_inheritable(False)
            self._socket.setblocking(True)
        else:
            self._socket, theirs = socket.socketpair()
            with theirs:
                self._start(theirs.fileno(), variables)
        self._lines = self._socket.makefile("rb")
        self._asked: int | None = None

    def _start(self, descriptor: int, variables: dict[str, str]) -> None:
        command, variables = describe_start("pytest/main.js", variables)
        command.append(str(descriptor))
        try:
            self._process = subprocess.Popen(command, env=variables, pass_fds=[descriptor])
        except FileNotFoundError as error:
            message = "--nccl-ranks and --nccl-gpus need Node 20.19 or later on the PATH."
            raise pytest.UsageError(message) from error

    def _post(self, envelope: dict[str, object]) -> None:
        # If the engine is gone, the next read says so.
        with contextlib.suppress(OSError):
            self._socket.sendall(f"{json.dumps(envelope)}\n".encode())

    def tell(self, message: FromFront) -> None:
        self._post({"method": message[0], "parameters": message[1:]})

    def receive(self) -> tuple[str, Any]:
        """The next message's method and parameter."""
        try:
            line = self._lines.readline()
        except ConnectionError:
            line = b""
        if not line.endswith(b"\n"):
            message = "The engine of vitest-pool-nccl ended before the run had."
            raise EngineLost(message, pytest.ExitCode.INTERNAL_ERROR)
        envelope = json.loads(line)
        self._asked = envelope.get("id")
        return envelope["method"], envelope["parameters"][0]

    def answer(self, stop: Stop | None) -> None:
        """Says whether to go no further, after a message that may or may not have asked."""
        if self._asked is not None:
            self._post({"id": self._asked, "value": stop})
        elif stop:
            self.tell(("stop", stop))

    def close(self) -> None:
        """Returns once no process of the run is left."""
        self._lines.close()
        self._socket.close()
        if self._process:
            self._process.wait()
