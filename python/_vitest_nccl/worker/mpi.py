"""Takes this rank's place in the MPI world, from the process that mpiexec has started for it."""

from __future__ import annotations

import json
import os
import socket


def join(address: str) -> None:
    """MPI reads these variables when the suite starts it. scripts/mpi_place.py is the other side."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as rest:
        connection.connect(f"\0{address}.{os.environ['RANK']}")
        _, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
        given: dict[str, str] = json.load(rest)
    # The variables that this process has already are the user's, or the pool's choice for this rank.
    for name in given.keys() - os.environ.copy().keys():
        os.environ[name] = given[name]
    for descriptor in descriptors:
        os.environ["PMI_FD"] = str(descriptor)
