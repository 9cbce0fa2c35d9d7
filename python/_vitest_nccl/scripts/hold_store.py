"""Holds PyTorch's store for a launched program, as torchrun's agent does.

Its arguments are the probe's folder, the port, and the entries of rank 0's sys.path.
_vitest_nccl/probe/store.py is the other side.
"""

from __future__ import annotations

import importlib
import os
import signal
import sys
import time

PAUSE_SECONDS = 0.005


def main(folder: str, port: str, *path: str) -> None:
    sys.path[:] = path
    distributed = importlib.import_module("torch.distributed")
    # Until then the port is the program's, which may open a store there in its own way.
    while not os.path.exists(f"{folder}/store-wanted"):
        time.sleep(PAUSE_SECONDS)
    store = distributed.TCPStore("localhost", int(port), is_master=True, wait_for_workers=False)
    with open(f"{folder}/store-open", "w"):
        pass
    while store:
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
