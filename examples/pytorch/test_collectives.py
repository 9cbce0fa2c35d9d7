"""An ordinary pytest file for `torchrun -m pytest`."""

import os
from typing import Iterator

import pytest
import torch
import torch.distributed as dist


@pytest.fixture(scope="session")
def device() -> Iterator[torch.device]:
    has_gpu = torch.cuda.is_available()
    if has_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if has_gpu else "gloo")
    yield torch.device("cuda" if has_gpu else "cpu")
    # PyTorch 2.4 can deadlock if a Gloo group is destroyed right after a call on tensors.
    dist.barrier()
    dist.destroy_process_group()


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_all_reduce(device: torch.device, dtype: str) -> None:
    x = torch.ones(4, dtype=getattr(torch, dtype), device=device)
    dist.all_reduce(x)
    assert x.tolist() == [dist.get_world_size()] * 4


def test_broadcast(device: torch.device) -> None:
    x = torch.tensor([dist.get_rank() + 7], device=device)
    dist.broadcast(x, src=0)
    assert x.item() == 7
