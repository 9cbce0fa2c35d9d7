"""What mpiexec starts for each rank. It hands its place in the MPI world to that rank's pytest.

It then stays, since mpiexec would answer its end by killing the rank's peers before they have given
their stacks. Its argument is the world's address. _vitest_nccl/worker/mpi.py is the other side.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import struct
import sys

RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PMI_ID", "SLURM_PROCID")


def _accept_own_user(listener: socket.socket) -> socket.socket:
    """Any user can reach an abstract socket."""
    while True:
        connection, _ = listener.accept()
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if struct.unpack("iII", peer)[1] == os.geteuid():
            return connection
        connection.close()


def main(address: str) -> None:
    rank = next(filter(None, map(os.environ.get, RANK_VARIABLES)), None)
    if rank is None:
        sys.exit(
            f"The launcher set none of {', '.join(RANK_VARIABLES)}, so it is not one of MPI's."
        )
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0{address}.{rank}")
        listener.listen()
        os.write(1, f"{address} {rank} {socket.gethostname()}\n".encode())
        with _accept_own_user(listener) as connection:
            # MPICH's launcher is reached through a descriptor, and Open MPI's by an address.
            descriptors = [int(os.environ["PMI_FD"])] if "PMI_FD" in os.environ else []
            socket.send_fds(connection, [b" "], descriptors)
            connection.sendall(json.dumps(dict(os.environ)).encode())
    signal.pause()


if __name__ == "__main__":
    main(sys.argv[1])
