"""What a training step and a small all-reduce take, with calls watched or not."""

import time
from typing import Callable

import torch
import torch.distributed as dist
from sums import DEVICE


def publish(name: str, turn: Callable[[], object], count: int) -> None:
    for _ in range(count // 10):
        turn()
    started_at = time.perf_counter()
    for _ in range(count):
        turn()
    if dist.get_rank() == 0:
        print("figure", name, (time.perf_counter() - started_at) / count * 1000)


def test_steps(world: None) -> None:
    layers = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(4)))
    model = torch.nn.parallel.DistributedDataParallel(layers.to(DEVICE))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    batch, small = torch.randn(32, 1024, device=DEVICE), torch.zeros(1024, device=DEVICE)

    def train() -> float:
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        return float(loss.item())

    def reduce() -> float:
        dist.all_reduce(small)
        return float(small[0].item())

    publish("stepMs", train, 50)
    publish("smallMs", reduce, 300)
