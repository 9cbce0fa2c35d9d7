"""Twenty cases that need PyTorch's own class behind a single-rank group.

TORCH_DISTRIBUTED_DEBUG=DETAIL puts a wrapper there, while get_backend() says the same as before.
"""

import pytest
import torch
import torch.distributed as dist


def backend_of(group, device):
    backend = group._get_backend(device)
    wanted = "ProcessGroupNCCL" if device.type == "cuda" else "ProcessGroupGloo"
    # From PyTorch 2.15, "nccl" makes ProcessGroupNCCL2.
    if type(backend).__name__ not in (wanted, f"{wanted}2"):
        raise TypeError(f"Backend is not {wanted}")
    return backend


@pytest.mark.parametrize("count", [1, 7, 64, 1000, 4096])
@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_all_reduce_alone(solo, device, dtype, count):
    backend_of(solo, device)
    values = torch.ones(count, dtype=getattr(torch, dtype), device=device)
    dist.all_reduce(values, group=solo)
    assert values.sum() == count
