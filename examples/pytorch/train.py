"""Fits a line with DistributedDataParallel, each rank on data of its own."""

import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    has_gpu = torch.cuda.is_available()
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu")
    if has_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if has_gpu else "gloo")
    torch.manual_seed(dist.get_rank())

    line = torch.nn.Linear(1, 1, bias=False).to(device)
    model = DistributedDataParallel(line)
    for _ in range(30):
        x = torch.randn(64, 1, device=device)
        model.zero_grad()
        torch.nn.functional.mse_loss(model(x), 3 * x).backward()
        with torch.no_grad():
            line.weight -= 0.2 * line.weight.grad
    print(f"slope {line.weight.item():.2f}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
