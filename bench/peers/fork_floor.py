"""Imports once, forks two ranks of pytest and waits for their exit, with no checks or report."""

import gc
import os
import socket
import sys
import time

import pytest
import torch.distributed as dist

# The store is here, as under torchrun: a rank that is refused pauses for up to a second.
listener = socket.create_server(("127.0.0.1", 0))
host, port = listener.getsockname()
os.environ.update(
    WORLD_SIZE="2", MASTER_ADDR=host, MASTER_PORT=str(port), TORCHELASTIC_USE_AGENT_STORE="True"
)
gc.freeze()
forked_at = time.perf_counter()
for rank in range(2):
    if os.fork() == 0:
        os.environ["RANK"] = str(rank)
        sys.exit(pytest.main(sys.argv[1:]))
store = dist.TCPStore(host, port, is_master=True, master_listen_fd=listener.fileno())
statuses = [os.wait()[1] for _ in range(2)]
print("figure forkedSeconds", time.perf_counter() - forked_at, flush=True)
# A fork server is killed, and does not run PyTorch's destructors.
os._exit(any(statuses))
