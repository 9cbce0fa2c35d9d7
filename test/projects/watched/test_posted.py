"""A receive that one case posts, and that a later one, or with NEVER_SENT nothing, matches."""

import os

import pytest
import torch
import torch.distributed as dist


@pytest.fixture(scope="module")
def listener(world):
    group, x = dist.new_group(backend="gloo"), torch.zeros(2)
    work = None if world.rank() else dist.irecv(x, 1, group)
    yield
    if "NEVER_SENT" in os.environ:
        return
    if work:
        work.wait()
        assert x.tolist() == [1, 1]
    else:
        dist.send(torch.ones(2), 0, group)


@pytest.mark.parametrize("turn", range(2))
def test_sum(listener, device, turn):
    x = torch.ones(2, device=device)
    dist.all_reduce(x)
    assert x.tolist() == [2, 2]
