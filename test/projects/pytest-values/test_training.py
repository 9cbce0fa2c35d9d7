"""Three ranks that train with DDP."""

import os

import pytest
import torch
from torch.distributed.optim import ZeroRedundancyOptimizer

RANK = int(os.environ["RANK"])


@pytest.fixture
def model(world, device):
    return torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1).to(device))


def train(model, forward, optimizer=None, spoilt_step=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), 0.01)
    for step in range(1, 6):
        sample = torch.full((4,), RANK + 1.0, device=model.device)
        if (step, RANK) == (spoilt_step, 2):
            sample[0] = torch.nan
        loss = forward(sample).sum()
        assert RANK != 0 or loss.isfinite()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def test_sample_is_nan(model):
    train(model, model, spoilt_step=3)


def test_nan_is_expected(model):
    train(model, model, spoilt_step=5)


def test_correct(model):
    train(model, model)


def test_sharded_optimizer(model):
    train(model, model, ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.01))


def test_forward_skips_ddp(model):
    # A step moves the bits of two of these up, and of the other two down by as much.
    model.module.weight.data.copy_(torch.tensor([0.75, -0.75, -0.75, 0.75]))
    train(model, model.module)


@pytest.mark.parametrize("gradient", [1.0, RANK + 1.0], ids=["alike", "apart"])
def test_dtensor(world, device, gradient):
    tensors = pytest.importorskip("torch.distributed._tensor")
    mesh = tensors.init_device_mesh(device.type, (3,))

    def replicate(value):
        return tensors.DTensor.from_local(torch.full((2,), value), mesh, run_check=False)

    weight = torch.nn.Parameter(replicate(0.0))
    weight.grad = replicate(gradient)
    torch.optim.SGD([weight], 0.01).step()
