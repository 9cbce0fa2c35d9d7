"""The test that every contender runs."""

import os

import torch
import torch.distributed as dist

TESTS = int(os.environ["TESTS"])
BACKEND, DEVICE = ("nccl", "cuda:0") if torch.cuda.is_available() else ("gloo", "cpu")


def share_the_gpu(rank: int) -> None:
    """What the pool's sharing: 'network' sets, so that all contenders use the same transport."""
    os.environ.update(
        NCCL_HOSTID=f"rank-{rank}", NCCL_NET="Socket", NCCL_IB_DISABLE="1", NCCL_MNNVL_ENABLE="0"
    )


def check_sum() -> None:
    x = torch.full((1024,), dist.get_rank() + 1.0, device=DEVICE)
    dist.all_reduce(x)
    assert bool((x.cpu() == 3).all())
