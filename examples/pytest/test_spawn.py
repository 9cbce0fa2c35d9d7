"""A test that starts a rank on each GPU, and that plain pytest skips where there is only one.

vitest-nccl pytest --gpus 2 test_spawn.py
"""

import pytest
import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.nn.parallel import DistributedDataParallel

pytestmark = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs 2 GPUs")


def check_all_reduce(rank, size):
    values = torch.full((1024,), rank + 1.0, device=f"cuda:{rank}")
    dist.all_reduce(values)
    assert values.eq(size * (size + 1) / 2).all()


def check_gradients(rank, size):
    model = DistributedDataParallel(torch.nn.Linear(1, 1).cuda(), device_ids=[rank])
    model(torch.tensor([[float(rank)]]).cuda()).sum().backward()
    assert model.module.weight.grad.item() == pytest.approx((size - 1) / 2)


def run_rank(rank, size, store, check):
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", init_method=f"file://{store}", rank=rank, world_size=size)
    check(rank, size)
    dist.destroy_process_group()


@pytest.mark.parametrize("check", [check_all_reduce, check_gradients])
def test_on_every_gpu(check, tmp_path):
    size = torch.cuda.device_count()
    mp.spawn(run_rank, args=(size, tmp_path / "store", check), nprocs=size)
