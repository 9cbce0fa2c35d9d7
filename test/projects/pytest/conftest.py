import os

import pytest


@pytest.fixture
def rank():
    return int(os.environ["RANK"])


@pytest.fixture
def total(world, device):
    """All-reduces a value, and returns the sum."""
    import torch

    def total(value, dtype=torch.float32):
        tensor = torch.full((4,), value, dtype=dtype, device=device)
        torch.distributed.all_reduce(tensor)
        return tensor[0].item()

    return total
