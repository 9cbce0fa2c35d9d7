import time
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def work(rank, path):
    dist.init_process_group("gloo", f"file://{path}", rank=rank, world_size=2)
    group = dist.new_group(timeout=timedelta(seconds=2))
    time.sleep(1000 * rank)
    dist.all_reduce(torch.ones(1), group=group)


def test_own_timeout(tmp_path):
    mp.spawn(work, (tmp_path / "store",), nprocs=2)
