"""Goes wrong on rank 1, in the way that its argument names."""

import atexit
import os
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist

fault, rank = sys.argv[1], int(os.environ["RANK"])
has_gpu = torch.cuda.is_available()
if has_gpu:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
backend, device = ("nccl", "cuda") if has_gpu else ("gloo", "cpu")


def fail_if(name):
    if rank == 1 and fault == name:
        raise ValueError("the batch is empty")


if rank == 1 and fault == "early-exit":
    sys.exit(0)
dist.init_process_group(backend)
x = torch.ones(4, device=device)
dist.all_reduce(x)

if fault == "dtype":
    # PyTorch 2.4 can abort at exit if one of Gloo's threads is the last to hold a tensor.
    dist.all_reduce(held := x.to(torch.int32 if rank == 1 else torch.float32))
elif fault == "finally":
    try:
        fail_if(fault)
        dist.all_reduce(x)
        x.tolist()
    finally:
        dist.barrier()
elif fault in ("own-timeout", "wait"):
    group = dist.new_group(timeout=timedelta(seconds=2)) if fault == "own-timeout" else None
    dist.all_reduce(x, group=group)
    print("ready")
    if rank == 1:
        time.sleep(1000)
    dist.all_reduce(x, group=group, async_op=True).wait()
elif fault == "atexit":
    atexit.register(dist.barrier)
    fail_if(fault)
    dist.all_reduce(x)
elif fault == "made-again":
    dist.destroy_process_group()
    store = dist.FileStore("store", 2)
    dist.init_process_group(backend, store=store, rank=rank, world_size=2)
    fail_if(fault)
    dist.all_reduce(x)
elif fault == "broken-pipe":
    x.tolist()
    if rank == 1:
        raise BrokenPipeError(32, "Broken pipe")
    time.sleep(1000)
x.tolist()
