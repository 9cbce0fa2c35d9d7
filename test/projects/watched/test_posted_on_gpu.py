"""NCCL's receive is a kernel, which runs from the first case until the teardown sends."""

import pytest
import torch
import torch.distributed as dist


@pytest.fixture(scope="module", params=["alone", "batch"])
def listener(request, world, device):
    group, x = dist.new_group(), torch.ones(2, device=device)

    def post():
        function = dist.isend if world.rank() else dist.irecv
        if request.param == "alone":
            return function(x, 1 - world.rank(), group)
        return dist.batch_isend_irecv([dist.P2POp(function, x, 1 - world.rank(), group)])[0]

    # The first transfer blocks until both have connected.
    post().wait()
    x.fill_(world.rank()).tolist()
    work = None if world.rank() else post()
    yield
    (work or post()).wait()
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("turn", range(2))
def test_nothing(listener, turn):
    pass
