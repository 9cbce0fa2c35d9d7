"""Cases named test_wrong_* compute wrong values, and assert nothing of them."""

import pytest
import torch
import torch.distributed as dist


def image(device, is_channels_last):
    values = torch.arange(24.0, device=device).reshape(1, 2, 3, 4)
    return values.contiguous(memory_format=torch.channels_last) if is_channels_last else values


def test_wrong_layout(world, device):
    x = image(device, world.rank() == 1)
    dist.all_reduce(x)
    print("sums are", "right" if x.equal(2 * image(device, False)) else "wrong")


def test_same_layout(world, device):
    x = image(device, True)
    dist.all_reduce(x)
    assert x.equal(2 * image(device, False))


def test_bytes(world, device):
    values = torch.arange(4.0, device=device)
    x = torch.zeros(16, dtype=torch.uint8, device=device) if world.rank() else values
    dist.broadcast(x, 0)
    assert x.view(torch.float32).equal(values)


def test_wrong_dtype_of_the_same_size(world, device):
    x = torch.ones(4, dtype=torch.int32 if world.rank() else torch.float32, device=device)
    dist.broadcast(x, 0)
    x.tolist()


def test_skips_in_our_words():
    pytest.skip("not run: needs InfiniBand")
