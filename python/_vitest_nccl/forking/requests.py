"""A request for a fork, and how it travels. native/process/fork_client.cc sends them too.

The server greets. The client sends a byte with the descriptors, and then fields that each end in a
zero. The answer is + and the fork's id, or - and why there is none.
"""

from __future__ import annotations

import fcntl
import os
import socket
import struct
import sys
from dataclasses import dataclass

from .. import probe
from . import system

MOST_DESCRIPTORS = 250
# A client may hang, or be stopped.
PATIENCE_SECONDS = 20


@dataclass
class Request:
    folder: str
    # For each number that the fork is to have, the descriptor in this process.
    descriptors: dict[int, int]
    command: list[str]
    variables: dict[str, str]

    @property
    def variables_of_fork(self) -> dict[str, str]:
        """A fork has its server's hash seed. The request's is for a process that starts afresh."""
        variables = dict(self.variables)
        probe.drop_pools_seed(variables)
        return variables

    def close(self) -> None:
        for descriptor in self.descriptors.values():
            os.close(descriptor)

    def move_above(self, descriptor: int) -> int:
        """To where none of the fork's numbers is."""
        moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, max(self.descriptors) + 1)
        os.close(descriptor)
        return moved

    def apply(self) -> None:
        """This process takes the folder, descriptors, variables and command line."""
        moved = {number: self.move_above(each) for number, each in self.descriptors.items()}
        for number, descriptor in moved.items():
            os.dup2(descriptor, number)
            os.close(descriptor)
        os.chdir(self.folder)
        os.environ.clear()
        os.environ.update(self.variables_of_fork)
        getattr(sys, "orig_argv", [])[:] = self.command


def listen(address: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{address}")
    listener.listen(socket.SOMAXCONN)
    return listener


def _check_peer(connection: socket.socket) -> None:
    """Any user can reach an abstract socket."""
    _, user, _ = struct.unpack(
        "iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    )
    if user != os.geteuid():
        raise ConnectionRefusedError


def _read_rest(connection: socket.socket) -> str:
    return os.fsdecode(b"".join(iter(lambda: connection.recv(1 << 16), b"")))


def receive(connection: socket.socket) -> Request:
    """Raises if the client is a stranger, or has given up."""
    _check_peer(connection)
    connection.settimeout(PATIENCE_SECONDS)
    connection.sendall(b"?")
    _, given, _, _ = socket.recv_fds(connection, 1, MOST_DESCRIPTORS)
    try:
        folder, numbers, *rest = _read_rest(connection).split("\0")
        end = rest.index("")
        entries = (entry.partition("=") for entry in rest[end + 1 : rest.index("", end + 1)])
        variables = {name: value for name, _, value in entries if name}
        return Request(
            folder, dict(zip(map(int, numbers.split(",")), given)), rest[:end], variables
        )
    except BaseException:
        for descriptor in given:
            os.close(descriptor)
        raise


def send(address: str, descriptors: list[int], command: list[str]) -> str:
    """Returns the answer."""
    variables = [f"{name}={value}" for name, value in system.read_variables().items()]
    fields = [os.getcwd(), ",".join(map(str, descriptors)), *command, "", *variables, ""]
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE_SECONDS)
        connection.connect(f"\0{address}")
        _check_peer(connection)
        connection.recv(1)
        connection.settimeout(None)
        socket.send_fds(connection, [b"\0"], descriptors)
        connection.sendall(os.fsencode("".join(f"{field}\0" for field in fields)))
        connection.shutdown(socket.SHUT_WR)
        return _read_rest(connection)
