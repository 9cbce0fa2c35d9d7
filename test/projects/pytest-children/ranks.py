"""What the children run. Few import PyTorch, which takes seconds."""

import ctypes
import os
import sys
import time

# PyTorch 2.4 can hang or abort at exit if one of Gloo's threads is the last to hold a tensor.
TENSORS = []


def join(rank, path):
    import torch
    import torch.distributed as dist

    has_gpu = torch.cuda.is_available()
    if has_gpu:
        torch.cuda.set_device(rank)
    backend = "nccl" if has_gpu else "gloo"
    dist.init_process_group(backend, init_method=f"file://{path}", rank=rank, world_size=2)


def total(value, dtype="float32"):
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tensor = torch.full((4,), value, dtype=getattr(torch, dtype), device=device)
    TENSORS.append(tensor)
    torch.distributed.all_reduce(tensor)
    return tensor[0].item()


def misbehave(rank, fault):
    print(f"pid {os.getpid()}")
    assert total(1) == 2
    if rank == 1:
        if fault == "raise":
            raise ValueError("the batch is empty")
        if fault == "segfault":
            ctypes.string_at(0)
        if fault == "sleep":
            time.sleep(1000)
        if fault == "return":
            return
    total(1, "int32" if (rank, fault) == (1, "dtype") else "float32")


def run(index, path, fault):
    # The rank that it joins with counts, and not the launcher's number.
    rank = 1 - index if fault == "raise" else index
    if (rank, fault) == (1, "return"):
        lock_until_exit(path)
    join(rank, path)
    try:
        misbehave(rank, fault)
    finally:
        # If rank 0 left first, mp.spawn would stop rank 1 in the middle of its exit.
        if (rank, fault) == (0, "return"):
            lock_until_exit(path)


def lock_until_exit(path):
    import fcntl

    fcntl.flock(os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)


if __name__ == "__main__":
    own = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["RANK"])
    join(own, sys.argv[1])
    misbehave(own, sys.argv[2])
