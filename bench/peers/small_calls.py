"""What a small all-reduce takes on Gloo at one rank, where nearly all of that is time on the CPU.

With the argument `bare` it first adds the least that any watching needs: a Python kernel on
PyTorch's dispatcher, which writes one line for each call.
"""

import os
import sys
import tempfile
import time
from typing import Any

import torch
import torch.distributed as dist

BATCHES, CALLS = 21, 500


def add_bare_kernel(descriptor: int) -> torch.library.Library:
    below = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
    operator = torch.ops.c10d.allreduce_.default

    def kernel(keyset: Any, *args: Any, **kwargs: Any) -> Any:
        os.write(descriptor, b"all_reduce\n")
        return operator.redispatch(keyset & below, *args, **kwargs)

    library = torch.library.Library("c10d", "IMPL")
    library.impl("allreduce_", kernel, "BackendSelect", with_keyset=True)
    return library


def time_batch(tensor: torch.Tensor) -> float:
    started_at = time.perf_counter()
    for _ in range(CALLS):
        dist.all_reduce(tensor)
    return (time.perf_counter() - started_at) / CALLS * 1e6


# With a second core, waking Gloo's thread would hide a part of the kernel's time.
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
with tempfile.TemporaryFile() as file:
    kept = add_bare_kernel(file.fileno()) if sys.argv[1:] == ["bare"] else None
    times = sorted(time_batch(torch.ones(1024)) for _ in range(BATCHES))
print("figure callUs", times[BATCHES // 2])
dist.destroy_process_group()
